"""Alternates between repairing rows and repairing columns, until fresh products show that both hold.

The caller multiplies, so that each operator can do so in its own fastest way::

    start(simplex, lambda1)
    while (request := advance(operator, simplex, max_pivots)) < OPTIMAL:
        ...  # Write the product with the sent vector, make more room, or just carry on.
"""

import math

from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES
from jointggm.solvers.simplex import basis
from jointggm.solvers.simplex.dense import transpose
from jointggm.solvers.simplex.pivot import (
    DIRECTION,
    FEASIBLE,
    MOVED,
    SMALLEST_PIVOT,
    UNBOUNDED,
    measure_edges,
    pivot,
)
from jointggm.solvers.simplex.state import (
    BEGUN_AT,
    COUNT,
    DEGENERATE,
    IS_MEASURED,
    PIVOTS,
    PRUNE_AT,
    REPAIRING,
    SENT,
    SIZE,
    STAGE,
    VERIFIED,
    WORK,
    Operator,
    Side,
    Simplex,
)
from jointggm.solvers.simplex.working_set import admit, batch_size, empty, find_blockers, find_violations

# What `advance` returns. The first two ask for ``rows.all.products`` and for ``columns.all.products``.
MULTIPLY, MULTIPLY_TRANSPOSED, GROW, PAUSE, OPTIMAL, INFEASIBLE, GAVE_UP = range(7)

_NEW_LIMIT, _CHECK, _CHECK_RAY, _NEW_BASIS, _PIVOT = range(5)
PAUSE_EVERY = 10_000_000  # Nanoseconds, roughly.
_STALL = 30  # Pivots in a row that gain nothing. Jitter then breaks the ties, so none can cycle.


@inlined
def reset(simplex: Simplex) -> None:
    """Forget the basis, for a new problem."""
    empty(simplex.rows)
    empty(simplex.columns)
    simplex.counters[:WORK] = 0


@inlined
def start(simplex: Simplex, lambda1: float) -> None:
    """Aim at a new λ from the present basis, which is dual feasible at any."""
    simplex.rows.all.factor[0] = lambda1
    simplex.rows.counters[VERIFIED] = simplex.rows.counters[PRUNE_AT] = simplex.columns.counters[PRUNE_AT] = 0
    simplex.counters[STAGE] = _NEW_LIMIT
    simplex.counters[PIVOTS] = 0


@inlined
def resume(simplex: Simplex, size: int) -> None:
    """Carry on from a dual feasible basis that was put in place after `reset`."""
    simplex.counters[SIZE] = size
    simplex.counters[STAGE] = _NEW_BASIS


@inlined
def advance(operator: Operator, simplex: Simplex, max_pivots: int) -> int:
    counters = simplex.counters
    if counters[STAGE] == _NEW_LIMIT:
        _face(simplex, MULTIPLY)
        basis.restore_limits(simplex.rows)
        if not basis.refine(simplex.rows, simplex.columns, simplex.inverse, counters[SIZE], True):
            return _finish_repair(simplex, simplex.rows, simplex.columns, MULTIPLY)
        return _ask(simplex, MULTIPLY)
    near, far = (simplex.columns, simplex.rows) if counters[REPAIRING] else (simplex.rows, simplex.columns)
    if counters[STAGE] != _PIVOT:
        if not (_has_room(near, counters[SIZE]) and _has_room(far, counters[SIZE])):
            return GROW
        if counters[STAGE] == _CHECK_RAY:
            least = SMALLEST_PIVOT * basis.largest(near.vectors[DIRECTION], counters[SENT])
            n_candidates = find_blockers(far, least)
            if n_candidates == 0:
                return INFEASIBLE
            admit(operator, far, near, counters[SIZE], n_candidates, False)
        elif counters[STAGE] == _CHECK:
            violated, n_candidates = find_violations(near, far, counters[SIZE])
            if not violated:
                near.counters[VERIFIED] = True
                return OPTIMAL if far.counters[VERIFIED] else _ask(simplex, 1 - counters[REPAIRING])
            admit(operator, near, far, counters[SIZE], n_candidates, True)
        counters[PIVOTS] += 1  # So that rounds with no pivot end too.
        if not _begin_repair(simplex, near, far):
            return GAVE_UP
    return _repair(operator, simplex, near, far, max_pivots)


@inlined
def _has_room(side: Side, size: int) -> bool:
    needed = min(side.counters[COUNT] + 2 * batch_size(size), len(side.all.limits))
    return needed + LANES <= len(side.ids)


@compiled
def _begin_repair(simplex: Simplex, near: Side, far: Side) -> bool:
    size = simplex.counters[SIZE]
    for n in range(size):
        near.signs[n] = math.copysign(1.0, near.values[n]) if near.values[n] else near.signs[n]
    if not basis.settle(near, far, simplex.inverse, size):
        return False
    basis.widen_limits(near, far, size, 0.0, 0)
    measure_edges(near, far, simplex.inverse, size, False)
    near.counters[VERIFIED] = far.counters[VERIFIED] = simplex.counters[IS_MEASURED] = False
    simplex.counters[STAGE] = _PIVOT
    simplex.counters[DEGENERATE] = 0
    simplex.counters[BEGUN_AT] = simplex.counters[PIVOTS]
    return True


@inlined
def _repair(operator: Operator, simplex: Simplex, near: Side, far: Side, max_pivots: int) -> int:
    counters = simplex.counters
    while counters[PIVOTS] <= max_pivots:
        if counters[SIZE] + 2 * LANES > len(simplex.inverse):
            return GROW
        if counters[WORK] > PAUSE_EVERY:
            counters[WORK] = 0
            return PAUSE
        outcome, size = pivot(operator, near, far, simplex.inverse, counters[SIZE])
        if outcome == FEASIBLE or (outcome == UNBOUNDED and counters[REPAIRING]):  # That ray is only rounding.
            return _finish_repair(simplex, near, far, 1 - counters[REPAIRING])
        if outcome == UNBOUNDED:
            _send(simplex, near, size, True)
            counters[STAGE] = _CHECK_RAY
            return MULTIPLY_TRANSPOSED
        counters[SIZE] = size
        counters[PIVOTS] += 1
        counters[WORK] += 500 + size * (3 * size + near.counters[COUNT] + far.counters[COUNT]) // 10
        counters[DEGENERATE] = 0 if outcome == MOVED else counters[DEGENERATE] + 1
        if counters[DEGENERATE] == _STALL:
            basis.widen_limits(near, far, size, 1e-8, counters[PIVOTS] * len(far.ids))
            counters[DEGENERATE] = 0
        since = counters[PIVOTS] - counters[BEGUN_AT]
        if not counters[IS_MEASURED] and since > 3 + size // 16:  # By now the repair has cost as much as this does.
            measure_edges(near, far, simplex.inverse, size, True)
            counters[IS_MEASURED] = True
        if since > 500 + 4 * size and not _begin_repair(simplex, near, far):
            break
    return GAVE_UP


@compiled
def _finish_repair(simplex: Simplex, near: Side, far: Side, next_side: int) -> int:
    basis.restore_limits(far)
    near.counters[VERIFIED] = far.counters[VERIFIED] = False
    if not basis.settle(near, far, simplex.inverse, simplex.counters[SIZE]):
        return GAVE_UP
    return _ask(simplex, next_side)


@compiled
def _ask(simplex: Simplex, side: int) -> int:
    """Turn to the rows or the columns, and ask for the products that will check them."""
    _face(simplex, side)
    far = simplex.rows if side else simplex.columns
    size = simplex.counters[SIZE]
    rounding = 0.01 * basis.ROUNDING * basis.largest(far.values, size)
    for n in range(size):  # A degenerate vertex has basic values that are zero but for rounding.
        far.values[n] *= abs(far.values[n]) > rounding
    _send(simplex, far, size, False)
    simplex.counters[STAGE] = _CHECK
    return side


@inlined
def _face(simplex: Simplex, side: int) -> None:
    if simplex.counters[REPAIRING] != side:
        transpose(simplex.inverse, simplex.counters[SIZE])
        simplex.counters[REPAIRING] = side


@inlined
def _send(simplex: Simplex, side: Side, size: int, is_ray: bool) -> None:
    for n in range(size):
        index = simplex.sent_ids[n] = side.ids[side.slots[n]]
        simplex.sent_values[n] = side.all.scales[index] * (side.vectors[DIRECTION, n] if is_ray else side.values[n])
    simplex.counters[SENT] = size
