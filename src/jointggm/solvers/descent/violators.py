"""The unknowns outside the working set for which zero is not optimal."""

import math

from jointggm.arrays import Floats
from jointggm.penalties.base import EdgePenalty, at_variable, zero_violation
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.selection import keep_highest
from jointggm.runtime.simd import LANES, lane_max, load, maximum, splat, store
from jointggm.solvers.descent.workspace import Workspace


@compiled
def find_candidates(penalty: EdgePenalty, l1: Floats, length: int, work: Workspace) -> int:
    """List the i < `length` at which, by `work.gradient`, zero may not be optimal."""
    count = 0
    for start in range(0, length, LANES):
        excess = maximum(zero_violation(penalty, work.gradient, start, load(l1, start)), splat(0.0))
        if lane_max(excess) > 0.0:
            store(work.excess, start, excess)
            for i in range(start, min(start + LANES, length)):
                work.candidates[count] = i
                count += work.excess[i] > 0.0
    return count


@inlined
def first_step(penalty: EdgePenalty, i: int, l1: float, work: Workspace) -> float:
    """The squared length of unknown i's step from zero at unit curvature, where a prox is cheapest."""
    step = work.prox_x
    for k in range(len(step)):
        work.prox_linear[k] = -work.gradient[k, i]
        work.prox_curvature[k] = 1.0
        step[k] = 0.0
    at_variable(penalty, i).prox(work.prox_linear, work.prox_curvature, l1, step, work.scratch)
    squares = 0.0
    for k in range(len(step)):
        squares += step[k] * step[k]
    return squares


@compiled
def admit_violators(
    penalty: EdgePenalty, diagonals: Floats, l1: Floats, size: int, work: Workspace
) -> tuple[int, float]:
    """Add the worst violators to the working set, which about doubles at most.

    Reads `work.gradient`, in which the caller has zeroed what must not join. Returns the new size, and
    an estimate of Σ curvature · step² over all violators.
    """
    n_groups = len(work.gain)
    for m in range(size):
        for k in range(n_groups):
            work.gradient[k, work.members[m]] = 0.0
    count = 0
    total = 0.0
    for n in range(find_candidates(penalty, l1, len(l1), work)):
        i = work.candidates[n]
        least = math.inf
        for k in range(n_groups):
            least = min(least, work.gain[k] * diagonals[i, k])
        work.factors[count] = first_step(penalty, i, l1[i], work) / least
        work.candidates[count] = i
        total += work.factors[count]
        count += work.factors[count] > 0.0
    count = keep_highest(work.candidates, work.factors, count, size + 32)
    for n in range(count):
        work.members[size + n] = work.candidates[n]
        work.x[size + n] = 0.0
    return size + count, total


@compiled
def drop_zeros(size: int, work: Workspace) -> int:
    """Remove from the working set the unknowns that are zero in every group."""
    kept = 0
    for m in range(size):
        work.members[kept] = work.members[m]
        nonzero = False
        for k in range(work.x.shape[1]):
            work.x[kept, k] = work.x[m, k]
            nonzero |= work.x[m, k] != 0.0
        kept += nonzero
    return kept
