"""Sweeps each independent block until its certificate holds."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Ints, SparseStack
from jointggm.runtime.threads import Meter, Progress, Team
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.glasso.certificate import Certificate, certify, error_units, gap_from_determinants
from jointggm.solvers.glasso.schedule import Schedule
from jointggm.solvers.glasso.screening import bundles, components
from jointggm.solvers.glasso.start import Start, first_block, scrambled
from jointggm.solvers.glasso.state import Block, Problem
from jointggm.solvers.glasso.sweep import sweep

_HOPELESS = 1e11  # A variable that the others determine this closely is a combination of them.


class Solution(NamedTuple):
    precision: SparseStack
    gap: float
    error: float  # A bound on each entry's distance from the optimum.
    n_sweeps: int  # Of the block that took most.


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
    progress: Progress = lambda share: None,
    screen: bool = True,
) -> Solution:
    """Solve until no entry can be further than `tol` from the optimum, or for `max_sweeps` sweeps."""
    labels = components(problem) if screen else np.zeros(problem.covariances.shape[1], dtype=np.int64)
    return solve_blocks(labels, partial(_solve_block, problem, tol, max_sweeps, start), team, progress)


def solve_blocks(
    labels: Ints, solver: Callable[[Ints, Team, Progress], Solution], team: Team, progress: Progress
) -> Solution:
    """Share out the variables' independent components, and join the answers."""
    # Neighbours in a file are often linked, and linked columns do badly in one panel.
    blocks = [variables[scrambled(len(variables))] for variables in bundles(labels)]
    total = sum(len(variables) ** 2 for variables in blocks)

    def solve_block(variables: Ints, team: Team) -> Solution:
        return solver(variables, team, lambda done: progress(done * len(variables) ** 2 / total))

    large = total / team.size  # These get the whole team, one after another.
    parts = [solve_block(variables, team) for variables in blocks if len(variables) ** 2 >= large]
    small = [variables for variables in blocks if len(variables) ** 2 < large]
    parts += team.map(lambda variables: solve_block(variables, team.alone()), small)
    return _join(parts, [variables for variables in blocks if len(variables) ** 2 >= large] + small)


def _solve_block(
    problem: Problem, tol: float, max_sweeps: int, start: Start | None, variables: Ints, team: Team, progress: Progress
) -> Solution:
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
    diagonal = np.hstack([part.precision.diagonal for part in parts]).take(np.argsort(np.concatenate(blocks)), axis=1)
    return Solution(
        SparseStack.from_unordered(pairs, values, diagonal),
        gap=sum(part.gap for part in parts),
        error=max(part.error for part in parts),
        n_sweeps=max(part.n_sweeps for part in parts),
    )
