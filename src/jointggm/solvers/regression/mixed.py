"""Mixed neighbourhood selection. For each variable, with y_k = X_k (β + d ∘ b_k) + e_k, it minimises

    −(1/N) log marginal likelihood + Σ_j (l1_j |β_j| + l2_j d_j)

by exact steps in β, in σ² and in each d_j, so the objective never rises. With V_k = I + X_k diag(d²) X_k', all
steps need only T_k = [y X]' V_k⁻¹ [y X], which starts as the Gram matrix and changes by rank one with each d_j.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.group import Group
from jointggm.runtime import memory
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.simd import add_scaled, aligned_empty, aligned_zeros, combine_rows, dot, padded, padded_rows
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.descent.quadratic import minimise
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.variance import best_variance

POPULATION, SCALE, SUBJECTS = range(3)  # The layers of the result. The last is the first of K.
LEAST_NOISE = 1e-6  # As a share of the variable's variance. A duplicated column would drive σ² to zero.
_MARGIN = 0.05  # The last sweep's steps are this share of `tol`.
_PATIENCE = 300_000_000  # The multiplications after which the kernel returns to Python, where Ctrl-C is heard.
_SIZE, _SWEEPS = range(2)


class MixedFit(NamedTuple):
    coefficients: Coefficients
    noise: Floats  # (p,) σ²
    n_sweeps: int  # Of the variable that took most.
    converged: bool


class _Job(NamedTuple):
    grams: Floats  # (K, p, width)
    variances: Floats  # (p,) Pooled.
    n_rows: float
    l1: Floats  # (p, p)
    l2: Floats
    tolerance: float
    max_sweeps: int


class _State(NamedTuple):
    """One variable's model. It is itself at position 0 of the working set, with the coefficient −1."""

    counters: Ints
    noise: Floats  # (1,)
    members: Ints  # By position,
    beta: Floats
    ratios: Floats  # with d².
    buffer: Floats  # For the working set's block of each T_k, and their sum.
    factors: Floats  # (p + 1, width) The rank-one terms of one T_k.
    diagonals: Floats  # (K, width) Of each T_k.
    slopes: Floats  # (K, width) X' V_k⁻¹ (X β − y)
    evidence: Floats  # (2, K) See `variance`.
    gains: Floats  # (width,)


def fit_mixed(
    covariances: Floats,
    n_samples: Floats,
    l1: float | Floats,
    l2: float | Floats,
    tol: float,
    max_sweeps: int,
    team: Team,
    progress: Progress = silent,
) -> MixedFit:
    task = partial(_fit_share, n_samples, l1, l2, tol, max_sweeps)
    coefficients, noise, sweeps, converged = zip(
        *team.split(task, covariances, covariances.shape[1], progress), strict=True
    )
    return MixedFit(Coefficients.stacked(coefficients), np.concatenate(noise), max(sweeps), all(converged))


def _fit_share(
    n_samples: Floats,
    l1: float | Floats,
    l2: float | Floats,
    tol: float,
    max_sweeps: int,
    covariances: Floats,
    share: Ints,
    team: Team,
    progress: Progress,
) -> MixedFit:
    n_groups, size, _ = covariances.shape
    memory.require(2.0 * covariances.nbytes, f"Mixed models of {size:,} variables in {n_groups:,} subjects")
    grams = padded_rows(covariances * n_samples[:, None, None])
    n_rows = float(n_samples.sum())
    variances = grams.diagonal(axis1=1, axis2=2).sum(axis=0) / n_rows
    job = _Job(
        grams, variances, n_rows, np.full((size, size), l1), np.full((size, size), l2), _MARGIN * tol, max_sweeps
    )
    spare = [(_make_state(n_groups, size), make_workspace(1, padded(size))) for _ in range(team.size)]

    def solve(v: int) -> tuple[Ints, Floats, float, int]:
        state, work = tools = spare.pop()
        state.counters[:] = (1, 0)
        state.members[0] = v
        state.noise[0] = variances[v]
        while not _improve(job, state, work):
            team.check()
        kept = slice(1, state.counters[_SIZE])
        members = state.members[kept].copy()
        beta = state.beta[kept]
        ratios = state.ratios[kept]
        values = np.vstack([beta, np.sqrt(ratios), beta - ratios * state.slopes[:, members]]).T
        result = members, values, float(state.noise[0]), int(state.counters[_SWEEPS])
        spare.append(tools)
        progress(1.0 / len(share))
        return result

    members, values, noise, sweeps = zip(*team.map(solve, share.tolist()), strict=True)
    coefficients = Coefficients.joined(np.array(list(map(len, members))), list(members), list(values))
    return MixedFit(coefficients, np.array(noise), max(sweeps), max(sweeps) < max_sweeps)


def _make_state(n_groups: int, size: int) -> _State:
    width = padded(size)
    beta, ratios, gains = aligned_zeros(3, width)
    diagonals, slopes = aligned_zeros(2, n_groups, width)
    beta[0] = -1.0
    return _State(
        counters=np.zeros(2, dtype=np.int64),
        noise=np.zeros(1),
        members=np.zeros(width, dtype=np.int64),
        beta=beta,
        ratios=ratios,
        buffer=aligned_empty((n_groups + 1) * size * width),
        factors=aligned_empty(size + 1, width),
        diagonals=diagonals,
        slopes=slopes,
        evidence=np.zeros((2, n_groups)),
        gains=gains,
    )


@kernel
def _improve(job: _Job, state: _State, work: Workspace) -> bool:
    """Sweep the working set, and check the other variables, in turn. Returns whether the fit has ended."""
    counters = state.counters
    n_groups = len(job.grams)
    spent = 0
    change = math.inf
    while True:
        size = counters[_SIZE] = _drop_unused(state, counters[_SIZE])
        for k in range(n_groups):
            _expand(job, state, k, size)
        grown = _admit(job, state, size)
        if (grown == size and (change <= job.tolerance or size == 1)) or counters[_SWEEPS] >= job.max_sweeps:
            return True
        if spent > _PATIENCE:
            return False
        blocks = state.buffer[: (n_groups + 1) * grown * padded(grown)].reshape((n_groups + 1, grown, padded(grown)))
        _gather(job, state, blocks)
        for _ in range(min(2 if grown > size else 20, job.max_sweeps - counters[_SWEEPS])):
            change = max(_step_population(job, state, blocks, work), _step_variances(job, state, blocks))
            counters[_SWEEPS] += 1
            spent += blocks.size * grown
            if change <= job.tolerance:
                break
        counters[_SIZE] = grown


@inlined
def _drop_unused(state: _State, size: int) -> int:
    kept = 1
    for m in range(1, size):
        state.members[kept] = state.members[m]
        state.beta[kept] = state.beta[m]
        state.ratios[kept] = state.ratios[m]
        kept += state.beta[m] != 0.0 or state.ratios[m] != 0.0
    return kept


@compiled
def _expand(job: _Job, state: _State, k: int, size: int) -> None:
    """The diagonal of T_k and the slopes, for all variables."""
    gram = job.grams[k]
    diagonal = state.diagonals[k]
    slopes = state.slopes[k]
    count = 0
    combine_rows(gram, state.members[:size], state.beta, slopes)
    for j in range(len(gram)):
        diagonal[j] = gram[j, j]
    for m in range(size):
        if state.ratios[m] > 0.0:
            j = state.members[m]
            factor = state.factors[count]
            for i in range(len(factor)):
                factor[i] = gram[j, i]
            for earlier in range(count):
                add_scaled(factor, -state.factors[earlier, j], state.factors[earlier], len(factor))
            scale = math.sqrt(state.ratios[m] / (1.0 + state.ratios[m] * factor[j]))
            for i in range(len(factor)):
                factor[i] *= scale
                diagonal[i] -= factor[i] ** 2
            add_scaled(slopes, -scale * slopes[j], factor, len(factor))
            count += 1


@compiled
def _admit(job: _Job, state: _State, size: int) -> int:
    """Add the variables that promise most, best first, so that the order of the columns cannot matter."""
    v = state.members[0]
    gains = state.gains
    noise = state.noise[0]
    for j in range(len(job.variances)):
        slope = curvature = 0.0
        for k in range(len(job.grams)):
            slope = slope + state.slopes[k, j]
            curvature = curvature + state.diagonals[k, j]
            state.evidence[0, k] = state.diagonals[k, j]
            state.evidence[1, k] = state.slopes[k, j] ** 2 / noise
        excess = max(abs(slope) - job.n_rows * noise * job.l1[v, j], 0.0)
        gains[j] = best_variance(state.evidence[0], state.evidence[1], job.n_rows * job.l2[v, j], 0.0)[1]
        if excess > 0.1 * job.tolerance * math.sqrt(curvature * job.n_rows * noise):
            gains[j] += excess**2 / (curvature * noise)
    for m in range(size):
        gains[state.members[m]] = 0.0
    for m in range(size, 2 * size + 8):
        best = 0
        for j in range(len(job.variances)):
            best = j if gains[j] > gains[best] else best
        if not gains[best] > 1e-9:
            return m
        state.members[m] = best
        state.beta[m] = 0.0
        state.ratios[m] = 0.0
        gains[best] = 0.0
    return 2 * size + 8


@inlined
def _gather(job: _Job, state: _State, blocks: Floats) -> None:
    size = blocks.shape[1]
    for k in range(len(job.grams)):
        for m in range(size):
            for n in range(blocks.shape[2]):
                blocks[k, m, n] = job.grams[k, state.members[m], state.members[n]] if n < size else 0.0
        for m in range(size):
            if state.ratios[m] > 0.0:
                _add_variance(blocks[k], m, state.ratios[m], state.slopes[k], state.factors[0])


@compiled
def _add_variance(block: Floats, m: int, increase: float, slopes: Floats, row: Floats) -> None:
    width = block.shape[1]
    for n in range(width):
        row[n] = block[m, n]
    factor = -increase / (1.0 + increase * row[m])
    for n in range(len(block)):
        add_scaled(block[n], factor * row[n], row, width)
    add_scaled(slopes, factor * slopes[m], row, width)


@inlined
def _step_population(job: _Job, state: _State, blocks: Floats, work: Workspace) -> float:
    """A lasso in β, and then σ². Returns the largest step, and leaves the slopes by position."""
    n_groups = len(job.grams)
    size = blocks.shape[1]
    v = state.members[0]
    total = blocks[n_groups]
    total[:] = 0.0
    for k in range(n_groups):
        add_scaled(total, 1.0, blocks[k], total.size)
    work.gain[0] = 1.0 / (job.n_rows * state.noise[0])
    for m in range(size - 1):
        work.order[m] = m
        work.slots[m] = m + 1
        work.x[m, 0] = state.beta[m + 1]
        work.linear[m, 0] = -work.gain[0] * total[0, m + 1]
        work.diagonal[m, 0] = total[m + 1, m + 1]
        work.l1[m] = job.l1[v, state.members[m + 1]]
    minimise(Group(0.0), blocks[n_groups:], size - 1, (0.01 * job.tolerance) ** 2, 1000, work)
    change = squares = 0.0
    for m in range(1, size):
        change = max(change, abs(work.x[m - 1, 0] - state.beta[m]) * _unit(job, state, m))
        state.beta[m] = work.x[m - 1, 0]
    state.beta[size : padded(size)] = 0.0
    for k in range(n_groups):
        for m in range(padded(size)):
            state.slopes[k, m] = dot(blocks[k, m], state.beta, size) if m < size else 0.0
        squares += dot(state.slopes[k], state.beta, size)
    before = state.noise[0]
    state.noise[0] = max(squares / job.n_rows, LEAST_NOISE * job.variances[v])
    return max(change, 0.5 * abs(math.log(state.noise[0] / before)))


@inlined
def _step_variances(job: _Job, state: _State, blocks: Floats) -> float:
    """Each d_j in turn. Returns the largest step in σ d_j, the spread of the coefficient between subjects."""
    n_groups = len(job.grams)
    v = state.members[0]
    change = 0.0
    for m in range(1, blocks.shape[1]):
        current = state.ratios[m]
        for k in range(n_groups):  # As they would be with d_j = 0.
            growth = 1.0 / max(1.0 - current * blocks[k, m, m], 1e-12)
            state.evidence[0, k] = growth * blocks[k, m, m]
            state.evidence[1, k] = (growth * state.slopes[k, m]) ** 2 / state.noise[0]
        price = job.n_rows * job.l2[v, state.members[m]]
        ratio = best_variance(state.evidence[0], state.evidence[1], price, current)[0]
        step = abs(math.sqrt(ratio) - math.sqrt(current)) * math.sqrt(state.noise[0]) * _unit(job, state, m)
        if step > 0.1 * job.tolerance or (ratio > 0.0) != (current > 0.0):
            for k in range(n_groups):
                _add_variance(blocks[k], m, ratio - current, state.slopes[k], state.factors[0])
            state.ratios[m] = ratio
            change = max(change, step)
    return change


@inlined
def _unit(job: _Job, state: _State, m: int) -> float:
    """What turns a coefficient into one between variables of unit variance."""
    return math.sqrt(job.variances[state.members[m]] / job.variances[state.members[0]])
