"""Turns an iterate into an answer, and proves how near the optimum that is.

One proximal step gives a symmetric Ω with exact zeros and ties, and moves W so that w (W − S) is a
subgradient of the penalty at Ω. Then W is dual feasible, and the duality gap is exactly

    Σ_k w_k [tr(E_k) − log det(I + E_k)],    E_k = Ω_k W_k − I

With r_k² = tr(E_k²) < 1 each bracket is at most −r_k − log(1 − r_k). That bound is tight near the optimum,
and unlike a difference of two objectives it loses nothing to rounding.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.lapack import log_determinant
from jointggm.runtime.simd import LANES, aligned_empty, combine_rows, load, splat, store
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.violators import drop_zeros, find_candidates
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.state import Block, recall, remember
from jointggm.solvers.sparse import Adjacency, is_dominant

# Rounding forbids absolute accuracy in huge entries. Past this size the error is taken relative to it.
_LARGEST_ABSOLUTE = 1e6
_TILE = 16


class Certificate(NamedTuple):
    precision: SparseStack
    gap: float  # Infinite if nothing could be proved.
    error: float  # No entry is further from the optimum; see `error_units`.


def certify(penalty: EdgePenalty, block: Block, team: Team, workspaces: list[Workspace], is_last: bool) -> Certificate:
    return bound(proximal_step(penalty, block, team, workspaces), lambda _: 0.0, block, team, workspaces, is_last)


def proximal_step(penalty: EdgePenalty, block: Block, team: Team, workspaces: list[Workspace]) -> SparseStack:
    """Move Ω and W so that w (W − S) is a subgradient of the penalty at Ω, which it returns."""
    team.run(lambda member: _project(penalty, block, member, team.size, workspaces[member]))
    return columns_as_stack(block)


def bound(
    precision: SparseStack,
    slack: Callable[[SparseStack], float],
    block: Block,
    team: Team,
    workspaces: list[Workspace],
    is_last: bool,
) -> Certificate:
    """W is dual feasible, and `slack` is what the penalty at Ω exceeds its inner product with w (W − S).

    The last iterate gets a gap and is made positive definite, however far it is from the optimum.
    """
    adjacency = Adjacency.of(precision)
    residuals = np.empty(len(block.weights))

    def measure(member: int) -> None:
        buffer = aligned_empty(*block.covariances.shape[1:])
        for k in range(member, len(residuals), team.size):
            residuals[k] = _residual(adjacency, precision.diagonal[k], k, block, workspaces[member], buffer)

    team.run(measure)
    weights = block.weights
    excess = slack(precision)
    total = math.sqrt(weights @ residuals**2 + 4.0 * excess)
    if not total < math.sqrt(weights.min()):
        if not is_last:
            return Certificate(precision, math.inf, math.inf)
        precision, gap = _gap_from_determinants(precision, block.covariances, weights)
        return Certificate(precision, gap + slack(precision), math.inf)
    # The gradient is monotone, so the distances δ_k to the optimum, in the metric of Ω_k, satisfy
    # Σ w δ² / (1 + δ) ≤ Σ w r δ + slack. Entry (i, j) is then off by at most δ_k sqrt(Ω_ii Ω_jj).
    distances = (residuals + total / np.sqrt(weights)) / (2.0 * (1.0 - total / math.sqrt(weights.min())))
    gap = float(weights @ (residuals**2 * (0.5 + residuals / (3.0 * (1.0 - residuals)))))  # ≥ −r − log(1 − r)
    return Certificate(precision, gap + excess, float((distances * error_units(block)).max()))


def error_units(block: Block) -> Floats:
    """What turns each group's relative error into that of an entry, both as it is and with unit variances."""
    standardised = block.diagonal * block.variances[: len(block.sizes)]
    return np.minimum(np.maximum(block.diagonal, standardised).max(axis=0), _LARGEST_ABSOLUTE)


def made_definite(precision: SparseStack) -> tuple[SparseStack, list[float]]:
    """Shrunk as far as it takes to be positive definite, and its log determinants."""
    if not precision.diagonal.min() > 0.0:
        precision = precision._replace(
            diagonal=np.full_like(precision.diagonal, np.abs(precision.diagonal).max() or 1.0)
        )
    # Shrinking the off-diagonal keeps the zeros, the ties and the subgradient.
    while True:
        log_determinants = [log_determinant(matrix) for matrix in precision.to_dense()]
        if not np.isnan(log_determinants).any():
            return precision, log_determinants
        precision = precision._replace(values=0.9 * precision.values)


def _gap_from_determinants(precision: SparseStack, covariances: Floats, weights: Floats) -> tuple[SparseStack, float]:
    """Make a point that is far from the optimum positive definite, and take its gap. Rows of W may be padded."""
    size = covariances.shape[1]
    precision, log_determinants = made_definite(precision)
    traces = np.einsum("kij,kij->k", precision.to_dense(), covariances[:, :, :size])
    duals = [log_determinant(matrix.copy()) for matrix in covariances]
    gap = float(weights @ (traces - size - log_determinants - duals))
    return precision, math.inf if math.isnan(gap) else max(gap, 0.0)


def columns_as_stack(block: Block) -> SparseStack:
    """Each pair as the later of its two columns has it."""
    members = block.members[: block.sizes.max()]
    above = (np.arange(len(members))[:, None] < block.sizes) & (members < np.arange(len(block.sizes)))
    positions, columns = np.nonzero(above)
    pairs = np.column_stack([members[positions, columns], columns])
    return SparseStack(pairs, block.values[positions, columns], block.diagonal.T.copy())


def _residual(adjacency: Adjacency, diagonal: Floats, k: int, block: Block, work: Workspace, buffer: Floats) -> float:
    """r_k, or infinity unless Ω_k and W_k are positive definite. Below 1, either is if the other is."""
    squared, is_proved = _measure(adjacency, diagonal, k, block.covariances[k], work.candidates, work.factors, buffer)
    if not abs(squared) < 1.0:
        return math.inf
    if not is_proved:
        np.copyto(buffer, block.covariances[k])
        if math.isnan(log_determinant(buffer)):
            return math.inf
    return math.sqrt(abs(squared))


@kernel
def _project(penalty: EdgePenalty, block: Block, first: int, step: int, work: Workspace) -> None:
    """Take the proximal step on the entries (i, j), i ≤ j, of every `step`-th column."""
    n_groups, n_columns, _ = block.covariances.shape
    for j in range(first, n_columns, step):
        l1 = block.l1[j % len(block.l1)]
        size = recall(block, j, work)
        for k in range(n_groups):
            weight = splat(block.weights[k])
            sample = block.samples[k, j]
            row = block.covariances[k, j]
            for i in range(0, j, LANES):
                store(work.gradient[k], i, weight * (load(sample, i) - load(row, i)))
            for m in range(size):
                work.gradient[k, work.members[m]] = 0.0
        for n in range(find_candidates(penalty, l1, j, work)):
            work.members[size] = work.candidates[n]
            work.x[size] = 0.0
            size += 1
        for m in range(size):
            if work.members[m] < j:
                _project_entry(penalty, block, work.members[m], j, l1[work.members[m]], work.x[m], work)
        remember(block, j, drop_zeros(size, work), work)
        if block.fuse_diagonal:
            _project_entry(penalty, block, j, j, 0.0, block.diagonal[j], work)
        else:
            for k in range(n_groups):
                block.covariances[k, j, j] = block.samples[k, j, j]


@inlined
def _project_entry(penalty: EdgePenalty, block: Block, i: int, j: int, l1: float, x: Floats, work: Workspace) -> None:
    linear = work.prox_linear
    curvature = work.prox_curvature
    for k in range(len(x)):
        curvature[k] = block.weights[k] * block.variances[i, k] * block.variances[j, k]
        linear[k] = curvature[k] * x[k] + block.weights[k] * (block.covariances[k, j, i] - block.samples[k, j, i])
    penalty.prox(linear, curvature, l1, x, work.scratch)
    for k in range(len(x)):
        entry = block.samples[k, j, i] + (linear[k] - curvature[k] * x[k]) / block.weights[k]
        block.covariances[k, j, i] = block.covariances[k, i, j] = entry


@kernel
def _measure(
    adjacency: Adjacency, diagonal: Floats, k: int, covariance: Floats, rows: Ints, factors: Floats, residual: Floats
) -> tuple[float, bool]:
    """r_k², and whether Ω_k was found diagonally dominant."""
    size = len(diagonal)
    for j in range(size):
        rows[0] = j
        factors[0] = diagonal[j]
        count = 1
        for n in range(adjacency.starts[j], adjacency.starts[j + 1]):
            rows[count] = adjacency.columns[n]
            factors[count] = adjacency.values[n, k]
            count += factors[count] != 0.0
        combine_rows(covariance, rows[:count], factors, residual[j])
        residual[j, j] -= 1.0
    factor_costs_more = size**3 > 2000 * len(adjacency.columns)
    return _trace_of_square(residual), factor_costs_more and is_dominant(adjacency, diagonal, k, factors)


@compiled
def _trace_of_square(matrix: Floats) -> float:
    size = len(matrix)
    total = 0.0
    for first in range(0, size, _TILE):
        stop = min(first + _TILE, size)
        for i in range(stop):
            part = 0.0
            for j in range(first, stop):
                part += matrix[i, j] * matrix[j, i]
            total += 2.0 * part if i < first else part
    return total
