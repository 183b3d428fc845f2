"""The chain penalty: an edge tends to keep its value from one ordered group to the next."""

import math
from typing import Any, NamedTuple

from jointggm.arrays import Floats
from jointggm.penalties.pair import fuse_pair
from jointggm.penalties.traits import Traits
from jointggm.runtime.jit import compiled_methods, inlined
from jointggm.runtime.simd import load, maximum, minimum, splat


@compiled_methods
class Chain(NamedTuple):
    """φ(x) = strength · Σ_k |x_k − x_{k+1}|."""

    strength: float

    @staticmethod
    def traits() -> Traits:
        return Traits(fuses=True, needs_order=True, balance=lambda n_groups, size, q: (n_groups**-0.5, 0.7))

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        if len(x) == 2:
            fuse_pair(linear, curvature, l1, self.strength, x)
            return
        # Whether x_k lies above a positive level depends only on the slopes at that level, where the l1
        # term is linear. So the positive and the negative part each solve a problem without it.
        x[:] = 0.0
        for side in range(2):
            sign = 1.0 - 2.0 * side
            pull = scratch[0]
            for k in range(len(x)):
                pull[k] = sign * linear[k] - l1
            _add_positive_part(pull, curvature, self.strength, sign, x)

    def radius(self) -> float:
        return 0.0

    def zero_violation(self, gradient: Floats, start: int, l1: Any) -> Any:
        """Zero is optimal if each link can take some tension that the l1 terms before it leave."""
        low = high = excess = splat(0.0)
        for k in range(len(gradient)):
            pull = load(gradient[k], start)
            limit = splat(self.strength * (k + 1 < len(gradient)))
            low = maximum(low + pull - l1, splat(0.0) - limit)
            high = minimum(high + pull + l1, limit)
            excess = maximum(low - high, excess)
        return excess


@inlined
def _add_positive_part(pull: Floats, curvature: Floats, strength: float, sign: float, x: Floats) -> None:
    """Add `sign` times the positive part of the minimiser without an l1 term, run by run."""
    start = 0
    tension = 0.0
    while start < len(x):
        start, tension = _skip_zeros(pull, strength, start, len(x), tension)
        while start < len(x):
            stop, level, tension = _next_run(pull, curvature, strength, start, len(x), tension)
            for k in range(start, stop):
                x[k] += sign * max(level, 0.0)
            start = stop
            if level <= 0.0:
                break


@inlined
def _skip_zeros(pull: Floats, strength: float, start: int, n_groups: int, tension: float) -> tuple[int, float]:
    """Where the next positive run starts, and the pull of the link before it."""
    resume = start
    carried = tension
    for k in range(start, n_groups):
        carried += pull[k]
        if carried > (strength if k + 1 < n_groups else 0.0):
            return resume, tension if resume == start else -strength
        resume = max(resume, (k + 1) * (carried <= -strength))
        carried = max(carried, -strength)
    return n_groups, 0.0


@inlined
def _next_run(
    pull: Floats, curvature: Floats, strength: float, start: int, n_groups: int, tension: float
) -> tuple[int, float, float]:
    """The taut string: extend a run of equal values while some level keeps each link's tension in bounds.

    Returns where the run stops, its level, and the pull of its last link on the next run.
    """
    total_pull = tension
    total_curvature = 0.0
    low = -math.inf
    high = math.inf
    low_stop = high_stop = start + 1
    for k in range(start, n_groups):
        total_pull += pull[k]
        total_curvature += curvature[k]
        slack = strength if k + 1 < n_groups else 0.0
        lowest = (total_pull - slack) / total_curvature
        highest = (total_pull + slack) / total_curvature
        if lowest > high:
            return high_stop, high, -strength
        if highest < low:
            return low_stop, low, strength
        if highest <= 0.0:  # Nothing up to here is positive.
            return k + 1, 0.0, -strength
        low_stop = max(low_stop, (k + 1) * (lowest >= low))
        high_stop = max(high_stop, (k + 1) * (highest <= high))
        low = max(low, lowest)
        high = min(high, highest)
    return n_groups, low, 0.0
