"""Keeps the basis, its inverse and its vertex accurate.

Throughout, `near` is the side under repair, whose limits may be violated, and `far` is the other, whose limits
hold. The inverse has a row for each far position and a column for each near one.
"""

import math

import numpy as np

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import dot, padded
from jointggm.solvers.simplex.dense import clear_tail, combine, invert_in_place
from jointggm.solvers.simplex.state import COUNT, Operator, Side

RELATIVE = 1e-10  # A slack may pass its limit by this share,
ROUNDING = 2e-13  # and by this share of the largest term in it.


@inlined
def largest(vector: Floats, size: int) -> float:
    top = 0.0
    for n in range(size):
        top = max(top, abs(vector[n]))
    return top


@inlined
def noise(side: Side, other: Side, size: int) -> float:
    """What rounding can put into this side's slacks."""
    return ROUNDING * max(largest(other.values, size), largest(side.offset, side.counters[COUNT]))


@inlined
def wrong_sign(side: Side, n: int) -> float:
    """How far a basic value is on the wrong side of zero. Under a limit of 0, either side is right."""
    if side.signs[n] * side.values[n] >= 0.0 or side.all.factor[0] * side.all.limits[side.ids[side.slots[n]]] == 0.0:
        return 0.0
    return abs(side.values[n])


@inlined
def random_fraction(seed: int) -> float:
    mixed = (np.uint64(seed) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return float(mixed >> np.uint64(40)) / 2.0**24


@compiled
def fill_line(operator: Operator, side: Side, index: int, other: Side, first: int, line: Floats) -> None:
    """The scaled entries of one row or column of A, at the other side's slots from `first` on."""
    scale = side.all.scales[index]
    scales = other.all.scales
    ids = other.ids
    is_row = side.orientation < 0.0
    for slot in range(first, other.counters[COUNT]):
        row, column = (index, ids[slot]) if is_row else (ids[slot], index)
        line[slot] = scale * scales[ids[slot]] * operator.entry(row, column)


@compiled
def update_slack(side: Side, other: Side, size: int) -> None:
    combine(other.lines, other.values, size, side.counters[COUNT], side.slack)
    for slot in range(side.counters[COUNT]):
        side.slack[slot] = side.offset[slot] + side.orientation * side.slack[slot]


@inlined
def residual(side: Side, size: int, out: Floats) -> float:
    """What the products must gain for the basic slacks to sit on their limits. Returns the largest."""
    for n in range(size):
        slot = side.slots[n]
        out[n] = side.orientation * (side.signs[n] * side.limit[slot] - side.slack[slot])
    clear_tail(out, size)
    return largest(out, size)


@compiled
def refine(side: Side, other: Side, inverse: Floats, size: int, is_near: bool) -> bool:
    """Solve for the other side's values by iterative refinement. Returns False if the inverse is too poor."""
    wanted = side.vectors[0]
    step = other.vectors[0]
    last = math.inf
    for _ in range(8):
        update_slack(side, other, size)
        error = residual(side, size, wanted)
        floor = noise(side, other, size)
        if error <= 0.1 * floor or not error < 0.1 * last:
            return error <= floor
        last = error
        if is_near:
            for n in range(size):
                step[n] = dot(inverse[n], wanted, size)
        else:
            combine(inverse, wanted, size, size, step)
        for n in range(size):
            other.values[n] += step[n]
    return False


@compiled
def refactor(near: Side, far: Side, inverse: Floats, size: int) -> bool:
    """Invert the basis afresh. Returns False if it is singular."""
    for n in range(size):
        inverse[n, : padded(size)] = 0.0
        for m in range(size):
            inverse[n, m] = near.lines[n, far.slots[m]]
    return invert_in_place(inverse, size, near.vectors[0].view(np.int64))


@compiled
def settle(near: Side, far: Side, inverse: Floats, size: int) -> bool:
    """Compute the vertex of the basis. Returns False if the basis has become singular."""
    for attempt in range(2):
        if refine(near, far, inverse, size, True) & refine(far, near, inverse, size, False):
            return True
        if attempt == 0 and not refactor(near, far, inverse, size):
            return False
    return math.isfinite(largest(near.values, size) + largest(far.values, size))


@compiled
def restore_limits(side: Side) -> None:
    for slot in range(side.counters[COUNT]):
        index = side.ids[slot]
        side.limit[slot] = side.all.factor[0] * side.all.limits[index] * side.all.scales[index]


@compiled
def widen_limits(near: Side, far: Side, size: int, jitter: float, seed: int) -> None:
    """Widen the far limits until they hold. Jitter also takes every multiplier and slack off its bound."""
    if jitter > 0.0:
        jitter *= max(largest(near.values, size), largest(far.offset, far.counters[COUNT]), 1e-100)
        for n in range(size):
            near.values[n] += near.signs[n] * jitter * (1.0 + random_fraction(seed - n))
        update_slack(far, near, size)
    for slot in range(far.counters[COUNT]):
        far.limit[slot] = max(far.limit[slot], abs(far.slack[slot])) + jitter * random_fraction(seed + slot)
    for n in range(size):
        far.limit[far.slots[n]] = far.signs[n] * far.slack[far.slots[n]]
