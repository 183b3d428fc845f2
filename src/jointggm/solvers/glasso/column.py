"""One column of every Ω_k, given the covariance estimates W_k of the other variables.

With x_k the column without its diagonal entry d_k, and s_k the same part of S_k, it minimises

    Σ_k w_k [x_k' W_k x_k / (2 d_k) + s_k' x_k + (S_k,jj d_k − log d_k) / 2] + Σ_i (l1_i ‖x_i‖₁ + φ(x_i))
"""

import math

from jointggm.arrays import Floats
from jointggm.penalties.base import EdgePenalty, at_variable, ray_curvature
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, load, splat, store
from jointggm.solvers.descent.momentum import push
from jointggm.solvers.descent.passes import descend, multiply, rows_for
from jointggm.solvers.descent.violators import admit_violators, drop_zeros
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.state import Block, SweepSettings, recall, remember

# While W is still infeasible a column's problem can be unbounded. Capping d acts as a passing ridge.
_MAX_GROWTH = 10.0
_MAX_ROUNDS = 20
_MAX_PASSES = 1000


@compiled
def solve_column(
    penalty: EdgePenalty, block: Block, j: int, settings: SweepSettings, work: Workspace, products: Floats
) -> None:
    """Update column j of Ω from its last solution, and leave W_k x_k in `products`."""
    l1 = block.l1[j % len(block.l1)]
    penalty = at_variable(penalty, j)
    size = recall(block, j, work)
    ceiling = _MAX_GROWTH * max(settings.stiffness, _standardised_diagonal(block, j))
    tolerance = settings.tolerance
    for _ in range(_MAX_ROUNDS):
        _prepare(block, j, l1, size, work)
        rows, whole = rows_for(block.covariances, size, work)
        multiply(rows, work.slots, size, work)
        streak = 0
        stiffness = 1.0
        for n in range(_MAX_PASSES):
            if n >= 2:
                streak, momentum = push(size, rows.shape[2], streak, work)
                _push_diagonal(block, j, momentum, work)
            change = descend(penalty, rows, size, (settings.number * len(block.sizes) + j) * _MAX_PASSES + n, work)
            change += _update_diagonal(penalty, block, j, size, rows.shape[2], ceiling, work)
            if n == 0:
                tolerance = max(tolerance, settings.reduction * change)
            # A pass removes only about 1 / stiffness of the error that is left.
            stiffness = max(0.25 * max(settings.stiffness, _standardised_diagonal(block, j)), 1.0)
            if not change * stiffness > tolerance or (n > 10 and _standardised_diagonal(block, j) > 0.99 * ceiling):
                break
        size = drop_zeros(size, work)
        if not whole or streak > 8:  # Momentum magnifies the rounding in the running product.
            multiply(block.covariances, work.members, size, work)
        _gradient(block, j, products, work)
        size, violation = admit_violators(penalty, block.variances, l1, size, work)
        if not violation * stiffness > 3.0 * tolerance:  # Slight violators wait for the next sweep.
            break
    remember(block, j, size, work)


@inlined
def _push_diagonal(block: Block, j: int, momentum: float, work: Workspace) -> None:
    """Give d the momentum that x has, as far as it stays positive."""
    for k in range(len(block.weights)):
        growth = work.previous_gain[k] / work.gain[k] if momentum > 0.0 else 1.0
        work.previous_gain[k] = work.gain[k]
        block.diagonal[j, k] *= 1.0 + momentum * (1.0 - 1.0 / max(growth, 0.7))
        work.gain[k] = block.weights[k] / block.diagonal[j, k]


@inlined
def _standardised_diagonal(block: Block, j: int) -> float:
    largest = 0.0
    for k in range(len(block.weights)):
        largest = max(largest, block.diagonal[j, k] * block.variances[j, k])
    return largest


@inlined
def _prepare(block: Block, j: int, l1: Floats, size: int, work: Workspace) -> None:
    for m in range(size):
        work.l1[m] = l1[work.members[m]]
    for k in range(len(block.weights)):
        work.gain[k] = block.weights[k] / block.diagonal[j, k]
        for m in range(size):
            work.linear[m, k] = block.weights[k] * block.samples[k, j, work.members[m]]
            work.diagonal[m, k] = block.variances[work.members[m], k]


@inlined
def _gradient(block: Block, j: int, products: Floats, work: Workspace) -> None:
    for k in range(len(block.weights)):
        gain = splat(work.gain[k])
        weight = splat(block.weights[k])
        product = work.product[k]
        sample = block.samples[k, j]
        gradient = work.gradient[k]
        for i in range(0, len(gradient), LANES):
            store(gradient, i, gain * load(product, i) + weight * load(sample, i))
            store(products[k], i, load(product, i))
        gradient[j] = 0.0


@compiled
def _update_diagonal(
    penalty: EdgePenalty, block: Block, j: int, size: int, stride: int, ceiling: float, work: Workspace
) -> float:
    """Minimise over d, then along the ray through (x, d). Returns Σ curvature · step².

    Alternating x and d alone crawls when the other variables nearly determine this one.
    """
    weights = block.weights
    diagonal = block.diagonal[j]
    linear = work.prox_linear
    curvature = work.prox_curvature
    new = work.prox_x
    quadratic = work.gain
    slope = share = 0.0  # Along the ray: of all but the logarithms and the penalty, and of the penalty.
    for k in range(len(weights)):
        q = 0.0
        for m in range(size):
            q += work.x[m, k] * work.product[k, work.slots[m]]
            slope += work.x[m, k] * work.linear[m, k]
        share += work.penalty_share[k]
        quadratic[k] = q = max(q, 0.0)
        variance = block.samples[k, j, j]
        d = diagonal[k]
        new[k] = (1.0 + math.sqrt(1.0 + 4.0 * variance * q)) / (2.0 * variance)
        # The larger of Newton's curvature and the secant's to that minimum keeps a fused step positive.
        curvature[k] = weights[k] * max(2.0 * q / d + 1.0, variance * (d + new[k]) - 1.0) / (d * d)
        linear[k] = curvature[k] * d - weights[k] * (variance - (q / d + 1.0) / d)
    if block.fuse_diagonal:
        at_variable(penalty, j).prox(linear, curvature, 0.0, new, work.scratch)
        for k in range(len(weights)):
            share += 0.5 * (linear[k] - curvature[k] * new[k]) * new[k]
    change = total_weight = 0.0
    for k in range(len(weights)):
        change += 0.5 * curvature[k] * (new[k] - diagonal[k]) ** 2
        slope += 0.5 * weights[k] * (quadratic[k] / new[k] + block.samples[k, j, j] * new[k])
        total_weight += 0.5 * weights[k]
        diagonal[k] = new[k]
    slope += share * (1.0 - ray_curvature(penalty))
    slope = 0.5 * (slope + math.sqrt(slope * slope + 4.0 * abs(share) * ray_curvature(penalty) * total_weight))
    factor = total_weight / max(slope, total_weight * _standardised_diagonal(block, j) / ceiling)
    for k in range(len(weights)):
        diagonal[k] *= factor
        work.gain[k] = weights[k] / diagonal[k]
    _stretch(factor, size, stride, work)
    return change + total_weight * (factor - 1.0) ** 2


@inlined
def _stretch(factor: float, size: int, stride: int, work: Workspace) -> None:
    n_groups = len(work.gain)
    for k in range(n_groups):
        for i in range(0, stride, LANES):
            store(work.product[k], i, splat(factor) * load(work.product[k], i))
    for i in range(0, n_groups * size, LANES):
        store(work.x, i, splat(factor) * load(work.x, i))
