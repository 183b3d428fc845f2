"""SIMONE's regressions. For each variable i, it minimises over the K vectors b_k

Σ_k w_k [b_k' S_k b_k / 2 − b_k' S_k[:, i]] + Σ_j strength_ij · norm(b_1j..b_Kj),    b_ki = 0
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.coupling import SEPARATE, Coupling
from jointggm.runtime import memory
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.simd import (
    LANES,
    aligned_empty,
    lane_max,
    load,
    magnitude,
    maximum,
    padded,
    padded_rows,
    splat,
    store,
)
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.descent.passes import multiply, rows_for
from jointggm.solvers.descent.quadratic import condition_after, minimise
from jointggm.solvers.descent.violators import admit_violators, drop_zeros, find_candidates
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.regression.coefficients import Coefficients

_MARGIN = 0.15  # The estimated error must be within this share of `tol`.
_PATIENCE = 100_000_000  # The multiplications after which the kernel returns to Python, where Ctrl-C is heard.


class Regressions(NamedTuple):
    coefficients: Coefficients
    residual_variances: Floats  # (K, p)
    gap: float  # Infinite if some edge is free.
    n_passes: int  # Of the regression that took most.


class _Job(NamedTuple):
    samples: Floats  # (K, p, width) S
    variances: Floats  # (width, K)
    weights: Floats
    l1: Floats  # (p or 1, width)
    goal: float  # See `minimise`.
    likeness: Floats  # (p,) Each variable's largest correlation.
    max_passes: int
    start: Coefficients
    sizes: Ints  # From here on, the results for each variable.
    passes: Ints
    gaps: Floats
    residuals: Floats  # (K, p)


def regress(
    covariances: Floats,
    weights: Floats,
    kind: int,
    strengths: float | Floats,
    tol: float,
    max_passes: int,
    team: Team,
    start: Coefficients | None = None,
    progress: Progress = silent,
) -> Regressions:
    task = partial(_regress_share, weights, kind, strengths, tol, max_passes, start)
    coefficients, residuals, gaps, passes = zip(
        *team.split(task, covariances, covariances.shape[1], progress), strict=True
    )
    return Regressions(Coefficients.stacked(coefficients), np.hstack(residuals), sum(gaps), max(passes))


def _regress_share(
    weights: Floats,
    kind: int,
    strengths: float | Floats,
    tol: float,
    max_passes: int,
    start: Coefficients | None,
    covariances: Floats,
    share: Ints,
    team: Team,
    progress: Progress,
) -> Regressions:
    n_groups, size, _ = covariances.shape
    memory.require(covariances.nbytes, f"Regressing {size:,} variables in {n_groups:,} groups")
    least = 0.0 if kind == SEPARATE else float(np.min(strengths))
    l1 = (np.broadcast_to(strengths, np.shape(strengths) or (1, size)) - least) / (
        1 if kind == SEPARATE else n_groups**0.5
    )
    variances = np.ones((padded(size), n_groups))
    variances[:size] = covariances.diagonal(axis1=1, axis2=2).T
    # Accurate both as they are and with unit variances.
    goal = (_MARGIN * tol) ** 2 * float((variances[:size] * weights).min())
    results = np.zeros(size, dtype=np.int64), np.zeros(size, dtype=np.int64), np.zeros(size), np.zeros((n_groups, size))
    start = Coefficients.empty(size, n_groups) if start is None else start
    team = team.for_work(2000.0 * size * n_groups)
    samples = aligned_empty(n_groups, size, padded(size))
    likeness = np.empty((n_groups, size))
    inverse_spreads = variances.T.copy() ** -0.5
    team.for_work(samples.size).map(
        lambda k: _pad(covariances[k], inverse_spreads[k], samples[k], likeness[k]), range(n_groups)
    )
    job = _Job(samples, variances, weights, padded_rows(l1), goal, likeness.max(axis=0), max_passes, start, *results)
    spare = [make_workspace(n_groups, padded(size)) for _ in range(team.size)]

    def solve(variables: Ints) -> list[tuple[Ints, Floats]]:
        work = spare.pop()
        first = int(variables[0])
        parts = []
        while first <= variables[-1]:
            team.check()
            predictors = np.empty(2 * size + 8192, dtype=np.int64)
            values = np.empty((2 * size + 8192, n_groups))
            first, stored = _regress_some(
                Coupling(kind, least), job, first, variables[-1] + 1, predictors, values, work
            )
            parts.append((predictors[:stored], values[:stored]))
        spare.append(work)
        progress(len(variables) / len(share))
        return parts

    batches = np.array_split(share, min(len(share), max(2 * team.size, len(share) // 100)))
    predictors, values = zip(*(part for parts in team.map(solve, batches) for part in parts), strict=True)
    coefficients = Coefficients.joined(job.sizes[share], list(predictors), list(values))
    return Regressions(coefficients, job.residuals[:, share], float(job.gaps.sum()), int(job.passes.max()))


@kernel
def _pad(covariance: Floats, inverse_spreads: Floats, samples: Floats, likeness: Floats) -> None:
    for j in range(len(samples)):
        row = samples[j]
        largest = splat(0.0)
        store(row, len(row) - LANES, splat(0.0))
        for i in range(len(samples)):
            row[i] = covariance[j, i]
        row[j] = 0.0
        for i in range(0, len(row), LANES):
            largest = maximum(largest, magnitude(load(row, i)) * load(inverse_spreads, i))
        row[j] = covariance[j, j]
        likeness[j] = lane_max(largest) * inverse_spreads[j]


@kernel
def _regress_some(
    penalty: Coupling, job: _Job, first: int, stop: int, predictors: Ints, values: Floats, work: Workspace
) -> tuple[int, int]:
    """Returns the first variable that is left, and the number of entries stored."""
    stored = 0
    spent = 0
    n_groups = len(job.weights)
    while first < stop and stored + len(job.sizes) <= len(predictors) and spent < _PATIENCE:
        size = job.start.starts[first + 1] - job.start.starts[first]
        _copy(
            job.start.predictors[job.start.starts[first] :],
            job.start.values[job.start.starts[first] :],
            size,
            work.members,
            work.x,
        )
        size = job.sizes[first] = _regress_one(penalty, job, first, size, work)
        _copy(work.members, work.x, size, predictors[stored:], values[stored:])
        stored = stored + size
        spent = spent + n_groups * size * (len(job.sizes) + size * job.passes[first])
        first += 1
    return first, stored


@inlined
def _copy(predictors: Ints, values: Floats, size: int, to_predictors: Ints, to_values: Floats) -> None:
    for m in range(size):
        to_predictors[m] = predictors[m]
        for k in range(values.shape[1]):
            to_values[m, k] = values[m, k]


@inlined
def _regress_one(penalty: Coupling, job: _Job, i: int, size: int, work: Workspace) -> int:
    """Solve roughly while violators keep coming, and then in full. Returns the number of predictors."""
    l1 = job.l1[i % len(job.l1)]
    rough = 0.0 if size else math.inf
    passes = 0
    for k in range(len(job.weights)):
        work.gain[k] = job.weights[k]
        work.penalty_share[k] = 0.0
    while True:
        final = _prepare(job, i, l1, size, work)
        goal = max(rough, final) if size else final
        taken = minimise(penalty, rows_for(job.samples, size, work)[0], size, goal, job.max_passes - passes, work)
        passes += taken
        size = drop_zeros(size, work)
        _gradient(job, i, size, work)
        if goal == final or passes >= job.max_passes:
            _certify(penalty, job, i, l1, size, work)
        grown, violation = admit_violators(penalty, job.variances, l1, size, work)
        if passes >= job.max_passes or (goal == final and not violation * condition_after(taken) ** 2 > final):
            job.passes[i] = passes
            return size
        # A few more predictors seldom bring others with them.
        rough = 0.0 if size > 0 and grown <= size + 2 + size // 8 else min(rough, 0.003 * violation)
        size = grown


@inlined
def _prepare(job: _Job, i: int, l1: Floats, size: int, work: Workspace) -> float:
    """Returns the final goal. Near twins make a slow direction, which the fast ones would hide."""
    likeness = 0.0
    for m in range(size):
        work.l1[m] = l1[work.members[m]]
        likeness = max(likeness, job.likeness[work.members[m]])
        for k in range(len(job.weights)):
            work.linear[m, k] = -job.weights[k] * job.samples[k, i, work.members[m]]
            work.diagonal[m, k] = job.variances[work.members[m], k]
    return job.goal * min(max(10.0 * (1.0 - likeness), 1e-4), 1.0) ** 2


@inlined
def _gradient(job: _Job, i: int, size: int, work: Workspace) -> None:
    multiply(job.samples, work.members, size, work)
    for k in range(len(job.weights)):
        weight = splat(job.weights[k])
        gradient = work.gradient[k]
        for j in range(0, len(gradient), LANES):
            store(gradient, j, weight * (load(work.product[k], j) - load(job.samples[k, i], j)))
        gradient[i] = 0.0


@compiled
def _certify(penalty: Coupling, job: _Job, i: int, l1: Floats, size: int, work: Workspace) -> None:
    """The duality gap at the residual, shrunk until it is dual feasible."""
    largest = 1.0
    for n in range(find_candidates(penalty, l1, len(l1), work)):
        largest = max(largest, penalty.dual_norm(work.gradient, work.candidates[n], l1[work.candidates[n]]))
    gap = 0.0
    for k in range(len(job.weights)):
        slope = 0.0
        for m in range(size):
            slope += work.x[m, k] * work.gradient[k, work.members[m]]
        residual = max(job.variances[i, k] - work.product[k, i] + slope / job.weights[k], 0.0)
        job.residuals[k, i] = residual
        gap += work.penalty_share[k] + slope / largest + 0.5 * job.weights[k] * residual * (1.0 - 1.0 / largest) ** 2
    job.gaps[i] = abs(gap)
