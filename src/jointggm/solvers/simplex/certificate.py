"""Judges an answer from the data alone: the sparse x and y, and their fresh products with A."""

from typing import NamedTuple

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, lane_max, load, magnitude, maximum, splat
from jointggm.solvers.simplex.state import SENT, SIZE, Constraints, Simplex
from jointggm.solvers.simplex.working_set import overshoot


class Certificate(NamedTuple):
    """Each figure is zero at an exact optimum."""

    primal_infeasibility: float  # How far |b − A x| passes λ, as a share of the largest |b|.
    dual_infeasibility: float  # How far |A'y| passes c, as a share of the largest c in use.
    relative_gap: float
    gap: float


@compiled
def certify(simplex: Simplex, out: Floats) -> None:
    """Write the fields of a `Certificate`. Rows and columns are compared on the scale that makes them alike."""
    rows = simplex.rows
    columns = simplex.columns
    primal = dual = largest_cost = 0.0
    for n in range(simplex.counters[SIZE]):
        i = rows.ids[rows.slots[n]]
        j = columns.ids[columns.slots[n]]
        x = columns.values[n] * columns.all.scales[j]
        y = rows.values[n] * rows.all.scales[i]
        primal += columns.all.limits[j] * abs(x)
        dual += rows.all.offsets[i] * y - rows.all.factor[0] * abs(y)
        largest_cost = max(largest_cost, columns.all.limits[j] * columns.all.scales[j])
    excess, largest_offset = _worst(rows.all, rows.orientation)
    out[0] = excess / largest_offset if excess else 0.0
    excess = _worst(columns.all, columns.orientation)[0]
    out[1] = excess / largest_cost if largest_cost else excess
    out[3] = abs(primal - dual)
    out[2] = out[3] / primal if primal else out[3]


@inlined
def _worst(whole: Constraints, orientation: float) -> tuple[float, float]:
    excess = largest = splat(0.0)
    for i in range(0, len(whole.limits), LANES):
        scales = load(whole.scales, i)
        excess = maximum(overshoot(whole, orientation, 1.0, i) * scales, excess)
        largest = maximum(magnitude(load(whole.offsets, i)) * scales, largest)
    return lane_max(excess), lane_max(largest)


@compiled
def ray_bound(simplex: Simplex) -> float:
    """After `INFEASIBLE`, the sent y has A'y = 0, so no λ below b'y / ‖y‖₁ has a solution."""
    gain = norm = 0.0
    for n in range(simplex.counters[SENT]):
        gain += simplex.rows.all.offsets[simplex.sent_ids[n]] * simplex.sent_values[n]
        norm += abs(simplex.sent_values[n])
    return gain / norm
