"""Checks all rows or all columns, and brings the violated and the nearly tight into the working set."""

import math
from typing import Any

from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.selection import keep_highest
from jointggm.runtime.simd import LANES, lane_max, load, magnitude, maximum, splat
from jointggm.solvers.simplex.basis import RELATIVE, fill_line, noise, wrong_sign
from jointggm.solvers.simplex.state import COUNT, PRUNE_AT, Constraints, Operator, Side

_NEARLY = 0.8  # Of its limit. A slack past this may join the working set.


@inlined
def overshoot(whole: Constraints, orientation: float, share: float, start: int) -> Any:
    """How far a vector of slacks passes this share of their limits. 0 × ∞ is NaN, which counts as 0."""
    slack = magnitude(load(whole.offsets, start) + splat(orientation) * load(whole.products, start))
    return maximum(slack - splat(share * whole.factor[0]) * load(whole.limits, start), splat(0.0))


@compiled
def find_violations(side: Side, other: Side, size: int) -> tuple[bool, int]:
    """Whether the fresh products or the other side's signs show a violation, and the number of candidates."""
    whole = side.all
    allowed = 4.0 * noise(side, other, size)
    factor = whole.factor[0]
    violated = False
    count = 0
    for start in range(0, len(whole.limits), LANES):
        if lane_max(overshoot(whole, side.orientation, _NEARLY, start)) == 0.0:
            continue
        for index in range(start, min(start + LANES, len(whole.limits))):
            slack = abs(whole.offsets[index] + side.orientation * whole.products[index])
            limit = factor * whole.limits[index]
            excess = (slack - limit) * whole.scales[index]
            violated |= excess > allowed + 4.0 * RELATIVE * limit * whole.scales[index]
            whole.candidates[count] = index
            whole.scores[count] = excess
            count += slack > _NEARLY * limit
    for n in range(size):
        violated |= wrong_sign(other, n) > allowed
    return violated, count


@compiled
def find_blockers(side: Side, least: float) -> int:
    """With a ray's products at hand, list the constraints that would stop it."""
    whole = side.all
    count = 0
    for index in range(len(whole.limits)):
        speed = abs(whole.products[index]) * whole.scales[index]
        whole.candidates[count] = index
        whole.scores[count] = speed
        count += speed > least and whole.limits[index] < math.inf and not whole.is_working[index]
    return count


@inlined
def batch_size(size: int) -> int:
    return 24 + size // 2


@compiled
def admit(operator: Operator, side: Side, other: Side, size: int, n_candidates: int, may_prune: bool) -> None:
    """Add the best candidates, and for rows their likely columns."""
    whole = side.all
    limit = batch_size(size)
    # Pruning only as the basis grows, or λ changes, cannot go on for ever.
    if may_prune and size >= side.counters[PRUNE_AT] and side.counters[COUNT] > 2 * size + 100:
        _keep_basis_only(side, other, size)
        limit += size // 2
    count = 0
    for n in range(n_candidates):
        whole.candidates[count] = whole.candidates[n]
        whole.scores[count] = whole.scores[n]
        count += not whole.is_working[whole.candidates[n]]
    first = side.counters[COUNT]
    first_other = other.counters[COUNT]
    for n in range(keep_highest(whole.candidates, whole.scores, count, limit)):
        append(side, whole.candidates[n])
        for rank in range(2 if side.orientation < 0.0 and n < batch_size(size) else 0):
            append(other, operator.partner(whole.candidates[n], rank))
    for n in range(size):
        fill_line(operator, other, other.ids[other.slots[n]], side, first, other.lines[n])
        fill_line(operator, side, side.ids[side.slots[n]], other, first_other, side.lines[n])


@inlined
def append(side: Side, index: int) -> None:
    whole = side.all
    slot = side.counters[COUNT]
    if not whole.is_working[index] and whole.limits[index] < math.inf:
        whole.is_working[index] = True
        side.ids[slot] = index
        side.offset[slot] = whole.offsets[index] * whole.scales[index]
        side.limit[slot] = whole.factor[0] * whole.limits[index] * whole.scales[index]
        side.counters[COUNT] += 1


@inlined
def _keep_basis_only(side: Side, other: Side, size: int) -> None:
    kept = side.vectors[0]
    for m in range(size):
        for n in range(size):
            kept[n] = other.lines[m, side.slots[n]]
        for n in range(size):
            other.lines[m, n] = kept[n]
    for n in range(size):
        side.slots[n] = side.ids[side.slots[n]]
    empty(side)
    for n in range(size):
        append(side, side.slots[n])
        side.slots[n] = n
    side.counters[PRUNE_AT] = size + size // 8 + 8


@inlined
def empty(side: Side) -> None:
    for slot in range(side.counters[COUNT]):
        side.all.is_working[side.ids[slot]] = False
    side.counters[:] = 0
