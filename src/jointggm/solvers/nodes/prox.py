"""The prox of the l1 term and a node penalty together, and the answer that it gives."""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.runtime import memory
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.certificate import Certificate, bound, error_units
from jointggm.solvers.glasso.state import Block
from jointggm.solvers.nodes.ascent import ascend, make_column, push, take
from jointggm.solvers.nodes.certificate import fit_to_balls, read_primal, slack, write_dual
from jointggm.solvers.nodes.listing import list_entries, no_entries

_MAX_PASSES = 3000
_MAX_REPEATS = 420


class NodePenalty(NamedTuple):
    is_hub: bool
    is_euclidean: bool
    strength: float


class NodeProx:
    """Each solution is the start of the next."""

    def __init__(self, penalty: NodePenalty, block: Block, workspaces: list[Workspace]) -> None:
        size, n_groups = block.diagonal.shape
        memory.require(40.0 * size * n_groups**2, f"A node penalty on {size:,} variables in {n_groups:,} groups")
        ends = np.array(
            [(k, n_groups) for k in range(n_groups)] if penalty.is_hub else [*combinations(range(n_groups), 2)]
        )
        self.mu = np.zeros((size, 1 if penalty.is_hub else len(ends)))
        self.dual = no_entries(ends, penalty.is_euclidean, penalty.strength / 2.0, self.mu)
        self._block = block
        self._workspaces = workspaces
        self._repeats = 0
        self._shortfalls: list[float] = []  # The errors of the certificates that missed their goals.
        self._scratch = [(make_column(len(ends) // self.mu.shape[1], size), np.empty(size)) for _ in workspaces]
        # The bundles of one round share no group, so they can be solved side by side.
        turns = ends.sum(axis=1)[: self.mu.shape[1]] % n_groups
        self._rounds = [np.flatnonzero(turns == turn) for turn in np.unique(turns)]
        # An order that the data decide, and the order of the columns does not.
        self._order = np.argsort(-np.einsum("kij,kij->i", block.samples, block.samples), kind="stable")

    def solve(self, roots: Floats, accuracy: float, max_passes: int, team: Team) -> None:
        """From a gradient step at the block's Ω and W. Entry (i, j) has the steps ``roots[i] * roots[j]``."""
        self.dual = list_entries(self.dual, self._block, roots, self._workspaces[0])
        self._ascend(self._rounds, accuracy, max_passes, team)

    def primal(self) -> Floats:
        """A row for each of ``dual.pairs``, with a last column of zeros."""
        x = np.zeros((len(self.dual.pairs), len(self.dual.pull)))
        read_primal(self.dual, x)
        return x

    def certify(self, tol: float, change: float, team: Team, is_last: bool) -> Certificate:
        """The prox is made no more exact than the last `change` of the iterate warrants."""
        dual = self.dual
        block = self._block
        goal = max(block.weights.min() * (0.6 * tol / error_units(block).max()) ** 2, 0.01 * change**2, 1e-14)
        x, z = self._finish(goal, team)
        write_dual(dual, x, z, block, np.zeros(x.shape[1]))
        is_diagonal = dual.pairs[:, 0] == dual.pairs[:, 1]
        is_edge = ~is_diagonal & x.any(axis=1)
        block.diagonal[dual.pairs[is_diagonal, 0]] = x[is_diagonal, :-1]

        def slack_at(precision: SparseStack) -> float:
            x[is_edge, :-1] = precision.values
            x[is_diagonal, :-1] = precision.diagonal.T[dual.pairs[is_diagonal, 0]]
            return slack(dual, x, z)

        precision = SparseStack(dual.pairs[is_edge], x[is_edge, :-1], block.diagonal.T.copy())
        return bound(precision, slack_at, block, team, self._workspaces, is_last)

    def has_stalled(self) -> bool:
        """Whether the certificates keep missing their goals, and come no nearer."""
        return len(self._shortfalls) > 4 and min(self._shortfalls[-4:]) > 0.5 * min(self._shortfalls[:-4])

    def scores(self, tol: float, team: Team) -> Floats:
        """The norms of V's columns. Where V is not unique, the mean of what two opposite orders find is fair."""
        own = self.mu.copy()
        fair = np.zeros_like(self.mu)
        for _ in range(2):
            self._order = self._order[::-1]
            self.mu[:] = 0.0
            for part in self._rounds:
                self._ascend([part], 0.01 * tol / error_units(self._block).max(), 100, team)
            fair += 0.5 * self.mu
        unit = self.dual.ball if self.dual.is_euclidean else 1.0
        is_optimal = unit * np.abs(own.sum(axis=0) - fair.sum(axis=0)) <= 3.0 * tol  # The sum is unique.
        scores: Floats = unit * np.where(is_optimal & (unit * np.abs(own - fair) > tol), fair, own).sum(axis=1)
        return scores

    def _finish(self, goal: float, team: Team) -> tuple[Floats, Floats]:
        """An x, and a z inside the balls, between which the slack is within `goal` if that can be reached."""
        dual = self.dual
        passes = self._passes(self._rounds, team)
        n_passes = 0
        spent = 0
        errors: list[float] = []
        while True:
            x = self.primal()
            z = dual.z.copy()
            fit_to_balls(dual, z, min(8 + n_passes // 4, 40) * dual.is_euclidean, np.empty(len(self.mu)))
            moved = np.einsum("ln,ln,n->", z - dual.z, z - dual.z, dual.steps[0])
            errors.append(slack(dual, x, z) + 4.0 * moved)
            if not errors[-1] > goal or spent >= _MAX_PASSES:
                self._shortfalls += errors[-1:] if errors[-1] > goal else []
                return x, z
            # Two nodes that share one strong edge trade μ so slowly that z can circle around them for ever.
            if len(self._rounds) > 1 and len(errors) > 2 and errors[-1] > errors[-3]:
                self._repeats = min(4 * self._repeats + 20, _MAX_REPEATS)
            changes = list(islice(passes, 8 + n_passes // 2))
            n_passes += len(changes)
            spent += len(changes) * (1 + self._repeats // 100) if changes[-1] > 1e-15 else _MAX_PASSES

    def _ascend(self, rounds: list[Ints], accuracy: float, max_passes: int, team: Team) -> None:
        for change in islice(self._passes(rounds, team), max_passes):
            if change <= accuracy:
                break

    def _passes(self, rounds: list[Ints], team: Team) -> Iterator[float]:
        """How far each moves the prox. Around cycles of links z creeps, and momentum is stable there and back."""
        dual = self.dual
        streak = 0
        past = np.zeros((2, dual.z.size)) if len(rounds) > 1 else None
        team = team.for_work(20.0 * len(dual.l1) * (len(rounds[0]) - 1))
        if team.size == 1 and dual.z.size < 10_000_000:
            rounds = [np.concatenate(rounds)]
        ways = [(rounds, self._order.copy()), ([part[::-1] for part in rounds[::-1]], self._order[::-1].copy())]

        def run(part: Ints, order: Ints) -> float:
            team.check()
            return sum(
                team.run(lambda n: ascend(dual, part[n :: team.size].copy(), order, self._repeats, *self._scratch[n]))
            )

        while True:
            for parts, order in ways:
                yield math.sqrt(sum(run(part, order) for part in parts))
            if past is not None:
                streak = push(dual.z.reshape(-1), past, streak)
                take(dual, past[1].reshape(dual.z.shape))
