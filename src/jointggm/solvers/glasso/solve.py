"""Sweeps each independent block until its certificate holds."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.correlations.gram import Covariances, Gram
from jointggm.correlations.gram import block as dense_block
from jointggm.penalties.group import Group
from jointggm.runtime.threads import Meter, Part, Progress, Team, silent
from jointggm.solvers.descent.workspace import make_workspace
from jointggm.solvers.glasso.certificate import Certificate
from jointggm.solvers.glasso.method import Iteration, Method, Setup, Sweeps
from jointggm.solvers.glasso.screening import bundles, components, linked
from jointggm.solvers.glasso.start import Start, first_block, scrambled
from jointggm.solvers.glasso.state import Problem


class Solution(NamedTuple):
    precision: SparseStack
    gap: float
    error: float  # A bound on each entry's distance from the optimum.
    n_sweeps: int  # Of the block that took most.
    scores: Floats = np.empty(0)  # Of the nodes, under a node penalty.


class Unbounded(Exception):
    """The objective falls without limit as one variable's precision grows."""

    def __init__(self, group: int, variable: int) -> None:
        super().__init__(group, variable)
        self.group = group
        self.variable = variable


def solve(
    problem: Problem,
    tol: float,
    max_sweeps: int,
    team: Team,
    start: Start | None = None,
    progress: Progress = silent,
    screen: bool = True,
    make_method: Callable[[Setup], Method] | None = None,
) -> Solution:
    """Solve until no entry can be further than `tol` from the optimum, or for `max_sweeps` sweeps.

    With `make_method`, `problem.penalty` only screens and starts, so it must nowhere be above the true one.
    """
    labels = components(problem, team) if screen else np.zeros(problem.covariances.shape[1], dtype=np.int64)
    solver = partial(_solve_block, problem[1:], make_method, tol, max_sweeps, start)
    return _solve_blocks(labels, solver, problem.covariances, team, progress)


def solve_on_support(
    covariances: Covariances, k: int, pairs: Ints, tol: float, max_sweeps: int, team: Team
) -> Solution:
    """Group k's maximum likelihood among the matrices that are zero but for these pairs."""
    size = covariances.shape[1]
    support = SparseStack(pairs, np.ones((len(pairs), 1)), np.ones((1, size)))
    solver = partial(_solve_block_on_support, k, support, tol, max_sweeps)
    return _solve_blocks(linked(pairs, size), solver, covariances, team, silent)


def _solve_blocks(
    labels: Ints, solver: Part[Covariances, Solution], covariances: Covariances, team: Team, progress: Progress
) -> Solution:
    """Share out the variables' independent components, and join the answers."""
    # Neighbours in a file are often linked, and linked columns do badly in one panel.
    blocks = [variables[scrambled(len(variables))] for variables in bundles(labels)]
    blocks.sort(key=len, reverse=True)
    shares = np.array([len(variables) ** 2 for variables in blocks], dtype=float)
    shares /= shares.sum()
    n_large = int(np.count_nonzero(shares >= 1.0 / team.size))  # These get the whole team, one after another.
    rounds = [*(slice(n, n + 1) for n in range(n_large)), slice(n_large, None)]
    parts = [
        part
        for some in rounds
        for part in team.spread_parts(solver, covariances, blocks[some], shares[some].tolist(), progress)
    ]
    return _join(parts, blocks)


def _solve_block_on_support(
    k: int,
    support: SparseStack,
    tol: float,
    max_sweeps: int,
    covariances: Covariances,
    variables: Ints,
    team: Team,
    progress: Progress,
) -> Solution:
    own = (
        covariances.block(k, variables)[None]
        if isinstance(covariances, Gram)
        else dense_block(covariances[k : k + 1], variables)
    )
    settings = np.ones(1), np.where(support.restricted(variables).to_dense()[0], 0.0, np.inf), Group(0.0)
    return _solve_block(settings, None, tol, max_sweeps, None, own, np.arange(len(variables)), team, progress)


def _solve_block(
    settings: tuple[Any, ...],
    make_method: Callable[[Setup], Method] | None,
    tol: float,
    max_sweeps: int,
    start: Start | None,
    covariances: Covariances,
    variables: Ints,
    team: Team,
    progress: Progress,
) -> Solution:
    """`settings` are the rest of the `Problem`. They travel with each task, and the covariances only once."""
    problem = Problem(covariances, *settings)
    n_sweeps = 0
    for careful in (False, True):
        block, stiffness = first_block(problem, variables, None if careful else start, team)
        workspaces = [make_workspace(len(block.weights), block.samples.shape[2]) for _ in range(team.size)]
        setup = Setup(block, workspaces, stiffness, careful, warm=start is not None and not careful)
        method = make_method(setup) if make_method else Sweeps(problem.penalty, setup)
        if start is not None and start.is_answer:
            return Solution(*method.certify(tol, team, True), 0)
        certificate, count = iterate(method, tol, max_sweeps, team, progress)
        n_sweeps += count
        if certificate is not None:
            return Solution(*certificate, n_sweeps, method.scores(tol, team))
    standardised = np.nan_to_num(block.diagonal * block.samples.diagonal(axis1=1, axis2=2).T, nan=np.inf)
    position, group = np.unravel_index(np.argmax(standardised), standardised.shape)
    raise Unbounded(int(group), int(variables[position]))


def iterate(
    method: Iteration, tol: float, max_steps: int, team: Team, progress: Progress
) -> tuple[Certificate | None, int]:
    """The answer, or None if the iterates blew up, and the number of steps."""
    caution = 1.0
    meter = Meter(tol, progress)
    count = 0
    while not math.isnan(expected := method.step(team)):
        count += 1
        is_last = count >= max_steps or method.has_stalled()
        if expected * caution <= tol or is_last:  # A certificate costs as much as a sweep.
            certificate = method.certify(tol, team, is_last)
            if certificate.error <= tol or is_last:
                meter.show(0.0)
                return certificate, count
            caution = min(1.2 * certificate.error / max(expected, 1e-300), 10.0 * caution)
        meter.show(max(expected, 2.0 * tol))
        team.check()
    return None, count


def _join(parts: list[Solution], blocks: list[Ints]) -> Solution:
    pairs = np.concatenate([variables[part.precision.pairs] for part, variables in zip(parts, blocks, strict=True)])
    values = np.concatenate([part.precision.values for part in parts])
    places = np.argsort(np.concatenate(blocks))
    scores = np.concatenate([part.scores for part in parts])
    diagonal = np.hstack([part.precision.diagonal for part in parts]).take(places, axis=1)
    return Solution(
        SparseStack.from_unordered(pairs, values, diagonal),
        gap=sum(part.gap for part in parts),
        error=max(part.error for part in parts),
        n_sweeps=max(part.n_sweeps for part in parts),
        scores=scores[places] if len(scores) else scores,
    )
