"""The fused penalty: an edge tends to have one value in all groups."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, compiled_methods, inlined


@compiled_methods
class Fused(NamedTuple):
    """φ(x) = strength · Σ_{k<k'} |x_k − x_k'|.

    Sorting, which solves the prox for equal curvatures, is wrong for unequal ones. We divide and conquer
    instead: at any level, the groups that end above it are a minimum cut, and once they are known the links
    across the cut are constant pulls. A cut takes linear time.
    """

    strength: float

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        n_groups = len(x)
        x[:] = 0.0
        members, pull, excess = scratch[0].view(np.int64), scratch[1], scratch[2]
        for side in range(2):
            sign = 1.0 - 2.0 * side
            strongest = 0.0
            for k in range(n_groups):
                members[k] = k
                pull[k] = excess[k] = sign * linear[k] - l1
                strongest = max(strongest, pull[k])
            if strongest > 0.0:
                above_zero = _cut(0, n_groups, self.strength, scratch)
                _settle(above_zero, curvature, self.strength, sign, x, scratch)

    def radius(self) -> float:
        return 0.0


@inlined
def _settle(count: int, curvature: Floats, strength: float, sign: float, x: Floats, scratch: Floats) -> None:
    """Give the first `count` members their values, cutting each set at its common level until it holds."""
    members, pull, excess, stops = (scratch[0].view(np.int64), scratch[1], scratch[2], scratch[3].view(np.int64))
    start = depth = 0
    stops[0] = count
    while start < count:
        stop = stops[depth]
        total_pull = total_curvature = 0.0
        for m in range(start, stop):
            total_pull += pull[members[m]]
            total_curvature += curvature[members[m]]
        level = total_pull / total_curvature
        middle = stop
        if stop - start > 1:
            for m in range(start, stop):
                excess[m] = pull[members[m]] - curvature[members[m]] * level
            middle = _cut(start, stop, strength, scratch)
        if start < middle < stop:
            depth += 1
            stops[depth] = middle
        else:
            for m in range(start, stop):
                x[members[m]] += sign * max(level, 0.0)
            start = stop
            depth -= 1


@compiled
def _cut(start: int, stop: int, strength: float, scratch: Floats) -> int:
    """Move to the front the set T of members that maximises ``Σ_T excess − strength |T| (size − |T|)``.

    Returns where T ends, having added the cut links to each member's pull.
    """
    members, pull, excess = scratch[0].view(np.int64), scratch[1], scratch[2]
    ranks = scratch[4].view(np.int64)
    size = stop - start
    # If T has t members, they are those whose excess passes strength (size − 2t). These thresholds are
    # evenly spaced, so a histogram does the work of a sort.
    per_step = 0.5 / strength
    for m in range(start, stop):
        ranks[m] = int(min(max(0.5 * size + 1.0 - excess[m] * per_step, 0.0), size + 1.0))
    last_rank, taken = _best_prefix(ranks[start:stop], excess[start:stop], strength, scratch[5], scratch[6])
    if 0 < taken < size:
        middle = start
        for m in range(start, stop):
            member, inside = members[m], ranks[m] <= last_rank
            pull[member] += strength * (taken - size * inside)
            members[m] = members[middle]
            members[middle] = member
            middle += inside
    return start + taken


@inlined
def _best_prefix(ranks: Ints, excess: Floats, strength: float, sums: Floats, counts: Floats) -> tuple[int, int]:
    """The rank up to which the best cut takes members, and how many it takes."""
    size = len(ranks)
    for rank in range(size + 2):
        sums[rank] = counts[rank] = 0.0
    for m in range(size):
        sums[ranks[m]] += excess[m]
        counts[ranks[m]] += 1.0
    total = taken = best_gain = best_taken = 0.0
    best_rank = -1
    for rank in range(size + 1):
        total += sums[rank]
        taken += counts[rank]
        gain = total - strength * taken * (size - taken)
        if gain > best_gain:
            best_gain, best_rank, best_taken = gain, rank, taken
    return best_rank, int(best_taken)
