"""One pivot: steepest-edge pricing, a long-step ratio test with Harris's tolerances, and the exchange."""

import math

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, add_scaled, dot, load, store
from jointggm.solvers.simplex.basis import RELATIVE, fill_line, largest, noise, random_fraction, residual, wrong_sign
from jointggm.solvers.simplex.dense import add_outer, apply_three, clear_tail, combine, combine_three
from jointggm.solvers.simplex.state import COUNT, Operator, Side

SMALLEST_PIVOT = 1e-9  # As a share of the direction's largest entry. Anything less counts as zero.
FEASIBLE, UNBOUNDED, MOVED, STUCK = range(4)

# A side's `vectors` hold, in order: a correction of the vertex, the pivot column, and the direction.
_CORRECTION, _COLUMN, DIRECTION = range(3)


@compiled
def pivot(operator: Operator, near: Side, far: Side, inverse: Floats, size: int) -> tuple[int, int]:
    """Repair one violated slack or sign. Returns the outcome and the basis's new size.

    If it is `UNBOUNDED`, the size is instead that of the ray in ``near.vectors[DIRECTION]``.
    """
    violated, released, slope = _price(near, far, size)
    if slope == 0.0:
        return FEASIBLE, size
    length = _direction(operator, near, far, inverse, size, violated, released)
    freed, tightened, step = _ratio_test(near, far, size, length, released, slope)
    if step == math.inf:
        return UNBOUNDED, length
    add_scaled(near.values, step, near.vectors[DIRECTION], length)
    add_scaled(far.slack, step, far.images[0], far.counters[COUNT])
    if tightened >= 0:
        fill_line(operator, far, far.ids[tightened], near, 0, far.lines[size])
    _move_vertex(near, far, inverse, size, violated, released, freed, tightened)
    return MOVED if step > 0.0 else STUCK, _exchange(near, far, inverse, size, violated, released, freed, tightened)


@inlined
def _price(near: Side, far: Side, size: int) -> tuple[int, int, float]:
    """The near slot past its limit, or else the far position with the wrong sign, whose edge is steepest."""
    violated = released = -1
    best = slope = 0.0
    allowed = noise(near, far, size)
    for slot in range(near.counters[COUNT]):
        excess = abs(near.slack[slot]) - near.limit[slot]
        if excess * abs(excess) > best * near.weight[slot] and excess > allowed + RELATIVE * near.limit[slot]:
            violated = slot
            slope = excess
            best = excess * excess / near.weight[slot]
    for n in range(size):
        excess = wrong_sign(far, n)
        if excess * excess > best * far.edge_weight[n] and excess > allowed:
            violated = -1
            released = n
            slope = excess
            best = excess * excess / far.edge_weight[n]
    return violated, released, slope


@inlined
def _direction(
    operator: Operator, near: Side, far: Side, inverse: Floats, size: int, violated: int, released: int
) -> int:
    """How the near values, and in ``far.images[0]`` the far slacks, change along the edge. Returns its length.

    A violated slot waits in the position past the basis.
    """
    direction = near.vectors[DIRECTION]
    sign = 0.0
    length = size
    if violated >= 0:
        sign = math.copysign(1.0, near.slack[violated])
        length = size + 1
        near.slots[size] = violated
        near.signs[size] = sign
        near.values[size] = 0.0
        fill_line(operator, near, near.ids[violated], far, 0, near.lines[size])
        for n in range(size):
            far.vectors[_COLUMN, n] = -sign * near.lines[size, far.slots[n]]
        combine(inverse, far.vectors[_COLUMN], size, size, direction)
    else:
        for n in range(size):
            direction[n] = near.orientation * far.signs[released] * inverse[released, n]
    direction[size] = sign
    change = far.images[0]
    combine(near.lines, direction, length, far.counters[COUNT], change)
    for slot in range(far.counters[COUNT]):
        change[slot] *= far.orientation
    for n in range(size):
        change[far.slots[n]] = -far.signs[n] if n == released else 0.0
    return length


@inlined
def _ratio_test(near: Side, far: Side, size: int, length: int, released: int, slope: float) -> tuple[int, int, float]:
    """The near position whose value falls to zero, or else the far slot that reaches its limit, and the step.

    A value passes through zero, and its constraint moves to the other limit, while the objective still gains.
    """
    direction = near.vectors[DIRECTION]
    breakpoints = near.vectors[_COLUMN]
    least = SMALLEST_PIVOT * largest(direction, length)
    tightened, step = _nearest_limit(far, least, noise(far, near, size))
    for n in range(size):
        falling = -near.signs[n] * direction[n]
        breakpoints[n] = max(near.signs[n] * near.values[n], 0.0) / falling if falling > 0.0 else math.inf
    while True:
        first = -1
        nearest = step
        for n in range(size):
            if breakpoints[n] < nearest:
                first = n
                nearest = breakpoints[n]
        if first < 0:
            return -1, tightened, step
        slope -= 2.0 * near.limit[near.slots[first]] * abs(direction[first])
        if slope <= RELATIVE * near.limit[near.slots[first]] * abs(direction[first]) and abs(direction[first]) > least:
            return first, -1, nearest
        near.signs[first] = -near.signs[first]
        breakpoints[first] = math.inf


@inlined
def _nearest_limit(far: Side, least: float, allowed: float) -> tuple[int, float]:
    """Of the slacks that reach their limits at about the same step, the fastest, which is the safest pivot."""
    change = far.images[0]
    longest = math.inf
    for slot in range(far.counters[COUNT]):
        speed = abs(change[slot])
        room = max(far.limit[slot] - math.copysign(1.0, change[slot]) * far.slack[slot], 0.0)
        far.images[1, slot] = room
        reach = room + 0.1 * (allowed + RELATIVE * abs(far.limit[slot]))
        if reach < longest * speed and speed > least:
            longest = reach / speed
    chosen = -1
    fastest = least
    for slot in range(far.counters[COUNT]):
        if far.images[1, slot] <= longest * abs(change[slot]) and abs(change[slot]) > fastest:
            chosen = slot
            fastest = abs(change[slot])
    return chosen, far.images[1, chosen] / fastest if chosen >= 0 else math.inf


@inlined
def _move_vertex(
    near: Side, far: Side, inverse: Floats, size: int, violated: int, released: int, freed: int, tightened: int
) -> None:
    """Update the far values, and the near slacks and their edges' lengths, for the coming basis."""
    direction = near.vectors[DIRECTION]
    column = far.vectors[_COLUMN]
    count = near.counters[COUNT]
    squared_length = dot(direction, direction, size + 1)
    sign = direction[size]
    direction[size] = 0.0
    residual(near, size, near.vectors[_CORRECTION])  # Carries the limits just switched, and any rounding.
    for n in range(size):
        near.vectors[_COLUMN, n] = far.lines[size, near.slots[n]] if tightened >= 0 else 1.0 * (n == freed)
    apply_three(inverse, near.vectors, size, far.vectors)
    direction[size] = sign
    for n in range(size):
        far.values[n] = far.vectors[_CORRECTION, n] = far.values[n] + far.vectors[_CORRECTION, n]
    combine_three(far.lines, far.vectors, size, count, near.images)
    products = near.images[_CORRECTION]
    response = near.images[_COLUMN]
    overlaps = near.images[DIRECTION]
    for slot in range(count):
        response[slot] = (far.lines[size, slot] if tightened >= 0 else 0.0) - response[slot]
    if violated >= 0:
        wanted = near.orientation * (sign * near.limit[violated] - near.offset[violated])
        step = (wanted - products[violated]) / response[violated]
    else:
        step = far.values[released] / column[released]
    for n in range(size):
        far.values[n] -= step * column[n]
    far.values[size] = step
    to_multiple = 1.0 / (far.orientation * far.images[0, tightened] if tightened >= 0 else direction[freed])
    for slot in range(count):
        near.slack[slot] = near.offset[slot] + near.orientation * (products[slot] + step * response[slot])
        multiple = to_multiple * response[slot]  # Of this edge, which that slot's own edge loses.
        weight = near.weight[slot] + multiple * (2.0 * overlaps[slot] + multiple * squared_length)
        near.weight[slot] = max(weight, 1.0 + multiple * multiple)
    if violated >= 0:
        near.weight[violated] = math.inf
    if freed >= 0:
        near.weight[near.slots[freed]] = squared_length * to_multiple**2


@inlined
def _exchange(
    near: Side, far: Side, inverse: Floats, size: int, violated: int, released: int, freed: int, tightened: int
) -> int:
    """Border the basis with what enters, and remove what leaves. Each case is a rank-one change of the inverse."""
    row = near.vectors[DIRECTION]
    column = far.vectors[_COLUMN]
    if tightened >= 0:
        far.slots[size] = tightened
        far.signs[size] = math.copysign(1.0, far.images[0, tightened])
        far.limit[tightened] = far.signs[size] * far.slack[tightened]
    if violated >= 0 and tightened >= 0:
        for n in range(size + 1):
            inverse[size, n] = inverse[n, size] = 0.0
        clear_tail(inverse[size], size)
        column[size] = -1.0
        add_outer(inverse, -row[size] / near.images[_COLUMN, violated], column, row, size + 1, far.edge_weight)
        return size + 1
    if violated >= 0:
        factor = -1.0 / row[freed]
        row[freed] += row[size]
        add_outer(inverse, factor, column, row, size, far.edge_weight)
        _move_position(near, size, freed, far.counters[COUNT])
        return size
    factor = -near.orientation * far.signs[released] / column[released]
    column[released] -= tightened >= 0
    add_outer(inverse, factor, column, row, size, far.edge_weight)
    if tightened >= 0:
        _move_position(far, size, released, near.counters[COUNT])
        return size
    last = size - 1
    for n in range(size):
        inverse[released, n] = inverse[last, n]
    for n in range(size):
        inverse[n, freed] = inverse[n, last]
        inverse[n, last] = 0.0
    far.edge_weight[released] = far.edge_weight[last]
    _move_position(near, last, freed, far.counters[COUNT])
    _move_position(far, last, released, near.counters[COUNT])
    return last


@inlined
def _move_position(side: Side, source: int, target: int, width: int) -> None:
    side.slots[target] = side.slots[source]
    side.signs[target] = side.signs[source]
    side.values[target] = side.values[source]
    for i in range(0, width, LANES):
        store(side.lines[target], i, load(side.lines[source], i))


@compiled
def measure_edges(near: Side, far: Side, inverse: Floats, size: int, exactly: bool) -> None:
    """Each edge's squared length. For the slots that takes s products, or three random ones for an estimate."""
    count = near.counters[COUNT]
    near.weight[:count] = 1.0
    for first in range(0, size if exactly else 1, 3):
        for r in range(3):
            for n in range(size):
                near.vectors[r, n] = 1.0 * (n == first + r) if exactly else 2.0 * random_fraction(r * size + n) - 1.0
        apply_three(inverse, near.vectors, size, far.vectors)
        combine_three(far.lines, far.vectors, size, count, near.images)
        for r in range(3):
            for slot in range(count):
                near.weight[slot] += near.images[r, slot] ** 2
    for n in range(size):
        near.weight[near.slots[n]] = math.inf
        clear_tail(inverse[n], size)
        far.edge_weight[n] = dot(inverse[n], inverse[n], size)
