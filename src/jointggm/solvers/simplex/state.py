"""The simplex method's arrays."""

from typing import NamedTuple, Protocol

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.runtime.simd import LANES, aligned_zeros, padded

MAX_BASIS = 6000  # Memory grows as its square, to 3 GB here, and time as its cube.

# Places in `Simplex.counters`.
SIZE, STAGE, REPAIRING, PIVOTS, DEGENERATE, BEGUN_AT, IS_MEASURED, SENT, WORK = range(9)
# Places in `Side.counters`.
COUNT, VERIFIED, PRUNE_AT = range(3)


class Operator(Protocol):
    """The matrix A. An implementation is a NamedTuple under `@compiled_methods`."""

    def entry(self, row: int, column: int) -> float: ...

    def partner(self, row: int, rank: int) -> int:
        """The columns, of rank 0 and 1, that are likeliest to be needed to satisfy this row."""


class Constraints(NamedTuple):
    """All rows, or all columns: ``|offsets ± products| ≤ factor * limits``."""

    offsets: Floats  # b for rows, and 0 for columns.
    limits: Floats  # 1 for rows and c for columns. Infinity leaves one out.
    factor: Floats  # (1,) λ for rows, and 1 for columns.
    scales: Floats  # Multiply the rows and columns of A to entries of about 1 at most.
    products: Floats  # A x for rows, and A'y for columns.
    is_working: Bools
    candidates: Ints
    scores: Floats


class Side(NamedTuple):
    """The rows, or the columns, of the scaled problem."""

    all: Constraints
    orientation: float  # The sign of the products in the slack.
    counters: Ints

    # By slot in the working set.
    ids: Ints
    offset: Floats
    limit: Floats  # For a while it may be wider than the true one.
    slack: Floats
    weight: Floats  # The squared length of the edge that would repair it, or infinity in the basis.
    images: Floats  # (4, slots)

    # By position in the basis.
    slots: Ints
    signs: Floats  # Which of its two limits the slack is at.
    values: Floats  # The multiplier: y for rows, and x for columns. At the optimum it has that sign.
    edge_weight: Floats  # The squared length of the edge that would release it.
    vectors: Floats  # (3, positions)
    lines: Floats  # (positions, the other side's slots) Its entries of A.


class Simplex(NamedTuple):
    rows: Side
    columns: Side
    inverse: Floats  # Of the basis. Its columns belong to the side under repair.
    counters: Ints
    # The sparse vector, unscaled, whose product the method last asked for.
    sent_ids: Ints
    sent_values: Floats


def positive_costs(costs: Floats) -> Floats:
    """Give free unknowns a cost too small to matter. With none, y can stay 0 and every pivot be degenerate."""
    least = costs.min(initial=np.inf, where=costs > 0.0)
    return np.where(costs > 0.0, costs, 1e-9 * (least if least < np.inf else 1.0))


def make_constraints(offsets: Floats, limits: Floats, scales: Floats) -> Constraints:
    size = len(offsets)
    vectors = aligned_zeros(4, padded(size))[:, :size]  # Vector operations read the zeros past the end.
    vectors[:3] = offsets, limits, scales
    offsets, limits, scales, products = vectors
    is_working = np.zeros(size, dtype=bool)
    candidates = np.empty(size, dtype=np.int64)
    return Constraints(offsets, limits, np.ones(1), scales, products, is_working, candidates, np.empty(size))


def make_simplex(rows: Constraints, columns: Constraints, capacity: int = 56) -> Simplex:
    """An empty basis, with room to grow to `capacity`."""
    positions = padded(capacity) + 2 * LANES
    row_slots, column_slots = (padded(min(4 * positions, len(side.limits))) + LANES for side in (rows, columns))
    return Simplex(
        _make_side(rows, -1.0, positions, row_slots, column_slots),
        _make_side(columns, 1.0, positions, column_slots, row_slots),
        aligned_zeros(positions, positions),
        np.zeros(WORK + 1, dtype=np.int64),
        np.zeros(positions, dtype=np.int64),
        np.zeros(positions),
    )


def _make_side(constraints: Constraints, orientation: float, positions: int, slots: int, others: int) -> Side:
    offset, limit, slack, weight = aligned_zeros(4, slots)
    signs, values, edge_weight = aligned_zeros(3, positions)
    return Side(
        all=constraints,
        orientation=orientation,
        counters=np.zeros(3, dtype=np.int64),
        ids=np.zeros(slots, dtype=np.int64),
        offset=offset,
        limit=limit,
        slack=slack,
        weight=weight,
        images=aligned_zeros(4, slots),
        slots=np.zeros(positions, dtype=np.int64),
        signs=signs,
        values=values,
        edge_weight=edge_weight,
        vectors=aligned_zeros(3, positions),
        lines=aligned_zeros(positions, others),
    )


class TooDense(Exception):
    """The answer has more than `MAX_BASIS` non-zeros."""


def grown(simplex: Simplex) -> Simplex:
    """The same state with more room."""
    if len(simplex.inverse) > MAX_BASIS:
        raise TooDense
    larger = make_simplex(simplex.rows.all, simplex.columns.all, min(int(1.6 * len(simplex.inverse)), MAX_BASIS))
    for old, new in [(simplex, larger), (simplex.rows, larger.rows), (simplex.columns, larger.columns)]:
        for source, target in zip(old, new, strict=True):
            if isinstance(source, np.ndarray) and isinstance(target, np.ndarray):
                target[tuple(map(slice, source.shape))] = source
    return larger
