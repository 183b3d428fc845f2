"""Descent on the working set."""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import EdgePenalty, at_variable
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, add_scaled, combine_rows, padded, splat, store
from jointggm.solvers.descent.workspace import GATHER_BELOW, Workspace


@inlined
def rows_for(matrices: Floats, size: int, work: Workspace) -> tuple[Floats, bool]:
    """The matrices that descent on the working set reads: its gathered block, or the whole.

    Also returns whether they are the whole.
    """
    whole = size > GATHER_BELOW * matrices.shape[1]
    for m in range(size):
        work.order[m] = m
        work.slots[m] = work.members[m] if whole else m
    if whole:
        return matrices, True
    gram = work.gram[: len(matrices) * size * padded(size)].reshape((len(matrices), size, padded(size)))
    _gather(matrices, work.members, gram)
    return gram, False


@compiled
def _gather(matrices: Floats, members: Ints, gram: Floats) -> None:
    n_groups, size, stride = gram.shape
    for k in range(n_groups):
        for m in range(size):
            source = matrices[k, members[m]]
            row = gram[k, m]
            store(row, stride - LANES, splat(0.0))
            for n in range(size):
                row[n] = source[np.uint64(members[n])]


@compiled
def multiply(rows: Floats, slots: Ints, size: int, work: Workspace) -> None:
    """Set `work.product` to A_k x_k, where row ``slots[m]`` belongs to position m."""
    for k in range(len(rows)):
        count = 0
        for m in range(size):
            work.candidates[count] = slots[m]
            work.factors[count] = work.x[m, k]
            count += work.x[m, k] != 0.0
        combine_rows(rows[k], work.candidates[:count], work.factors, work.product[k])


@compiled
def descend(penalty: EdgePenalty, rows: Floats, size: int, seed: int, work: Workspace) -> float:
    """Minimise over each K-vector of the working set once. Returns Σ curvature · step²."""
    n_groups, _, stride = rows.shape
    linear = work.prox_linear
    curvature = work.prox_curvature
    new = work.prox_x
    # A factor common to all variables, as in stocks or genes, slows any fixed order by a factor near `size`.
    _shuffle(work.order, size, seed)
    work.penalty_share[:] = 0.0
    change = 0.0
    for position in range(size):
        m = work.order[position]
        x = work.x[m]
        slot = work.slots[m]
        for k in range(n_groups):
            curvature[k] = work.gain[k] * work.diagonal[m, k]
            linear[k] = curvature[k] * x[k] - work.gain[k] * work.product[k, slot] - work.linear[m, k]
            new[k] = x[k]
        at_variable(penalty, work.members[m]).prox(linear, curvature, work.l1[m], new, work.scratch)
        n_moved = 0
        for k in range(n_groups):  # Listed without a branch, since which groups move is unpredictable.
            work.moved[n_moved] = k
            n_moved += new[k] != x[k]
            # A homogeneous function is the inner product of its argument and its subgradient.
            work.penalty_share[k] += (linear[k] - curvature[k] * new[k]) * new[k]
        for n in range(n_moved):
            k = work.moved[n]
            step = new[k] - x[k]
            x[k] = new[k]
            change += curvature[k] * step * step
            add_scaled(work.product[k], step, rows[k, slot], stride)
    return change


@inlined
def _shuffle(order: Ints, size: int, seed: int) -> None:
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for last in range(1, size):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
