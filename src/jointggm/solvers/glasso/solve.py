"""Sweeps each independent block until its certificate holds."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.correlations.gram import Covariances, Gram
from jointggm.correlations.gram import block as dense_block
from jointggm.penalties.group import Group
from jointggm.runtime.threads import Meter, Part, Progress, Team, silent
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.glasso.certificate import Certificate, certify, error_units, gap_from_determinants
from jointggm.solvers.glasso.schedule import Schedule
from jointggm.solvers.glasso.screening import bundles, components, linked
from jointggm.solvers.glasso.start import Start, first_block, scrambled
from jointggm.solvers.glasso.state import Block, Problem
from jointggm.solvers.glasso.sweep import sweep

_HOPELESS = 1e11  # A variable that the others determine this closely is a combination of them.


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
        self.group, self.variable = group, variable


def solve(
    problem: Problem,
    tol: float,
    max_sweeps: int,
    team: Team,
    start: Start | None = None,
    progress: Progress = silent,
    screen: bool = True,
) -> Solution:
    """Solve until no entry can be further than `tol` from the optimum, or for `max_sweeps` sweeps."""
    labels = components(problem, team) if screen else np.zeros(problem.covariances.shape[1], dtype=np.int64)
    solver = partial(_solve_block, problem[1:], tol, max_sweeps, start)
    return solve_blocks(labels, solver, problem.covariances, team, progress)


def solve_on_support(
    covariances: Covariances, k: int, pairs: Ints, tol: float, max_sweeps: int, team: Team
) -> Solution:
    """Group k's maximum likelihood among the matrices that are zero but for these pairs."""
    size = covariances.shape[1]
    support = SparseStack(pairs, np.ones((len(pairs), 1)), np.ones((1, size)))
    solver = partial(_solve_block_on_support, k, support, tol, max_sweeps)
    return solve_blocks(linked(pairs, size), solver, covariances, team, silent)


def solve_blocks(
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
    return _solve_block(settings, tol, max_sweeps, None, own, np.arange(len(variables)), team, progress)


def _solve_block(
    settings: tuple[Any, ...],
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
        if start is not None and start.is_answer:
            return Solution(*_conclude(block, certify(problem.penalty, block, team, _workspaces(block, team))), 0)
        schedule = Schedule(block, stiffness, careful, warm=start is not None and not careful)
        certificate = _iterate(problem, block, schedule, tol, max_sweeps, team, progress)
        n_sweeps += schedule.plan.number
        if certificate is not None:
            return Solution(*certificate, n_sweeps)
    standardised = np.nan_to_num(block.diagonal * block.samples.diagonal(axis1=1, axis2=2).T, nan=np.inf)
    position, group = np.unravel_index(np.argmax(standardised), standardised.shape)
    raise Unbounded(int(group), int(variables[position]))


def _iterate(
    problem: Problem, block: Block, schedule: Schedule, tol: float, max_sweeps: int, team: Team, progress: Progress
) -> Certificate | None:
    """None if the iterates blew up."""
    size, workspaces = len(block.sizes), _workspaces(block, team)
    caution, meter = 1.0, Meter(tol, progress)
    while True:
        n_entries = block.sizes.sum() if schedule.plan.number else 12 * size
        members = team.for_work(n_entries * len(block.weights) * (50 + 0.5 * size))
        sweep(problem.penalty, block, schedule.plan, members, workspaces)
        if not (np.isfinite(block.moves).all() and (block.diagonal * block.variances[:size]).max() < _HOPELESS):
            return None
        schedule.advance()
        # A certificate costs as much as a sweep, so ask for one only when it is likely to hold.
        expected = (
            0.6
            * schedule.change
            * math.sqrt(schedule.rate)
            * float((error_units(block) / np.sqrt(block.weights)).max())
        )
        is_last = schedule.plan.number >= max_sweeps or schedule.has_stalled()
        if expected * caution <= tol or is_last:
            certificate = certify(problem.penalty, block, members, workspaces)
            if certificate.error <= tol or is_last:
                meter.show(0.0)
                return _conclude(block, certificate)
            caution = min(1.2 * certificate.error / max(expected, 1e-300), 10.0 * caution)
        meter.show(max(expected, 2.0 * tol))
        team.check()


def _workspaces(block: Block, team: Team) -> list[Workspace]:
    n_groups, _, width = block.covariances.shape
    return [make_workspace(n_groups, width) for _ in range(team.size)]


def _conclude(block: Block, certificate: Certificate) -> Certificate:
    if certificate.gap < math.inf:
        return certificate
    return Certificate(*gap_from_determinants(certificate.precision, block.covariances, block.weights), math.inf)


def _join(parts: list[Solution], blocks: list[Ints]) -> Solution:
    pairs = np.concatenate([variables[part.precision.pairs] for part, variables in zip(parts, blocks, strict=True)])
    values = np.concatenate([part.precision.values for part in parts])
    places, scores = np.argsort(np.concatenate(blocks)), np.concatenate([part.scores for part in parts])
    diagonal = np.hstack([part.precision.diagonal for part in parts]).take(places, axis=1)
    return Solution(
        SparseStack.from_unordered(pairs, values, diagonal),
        gap=sum(part.gap for part in parts),
        error=max(part.error for part in parts),
        n_sweeps=max(part.n_sweeps for part in parts),
        scores=scores[places] if len(scores) else scores,
    )
