"""The fused penalty: an edge tends to have one value in all groups."""

from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import soft_threshold
from jointggm.penalties.pair import fuse_pair
from jointggm.penalties.traits import Traits
from jointggm.runtime.jit import compiled, compiled_methods, inlined
from jointggm.runtime.simd import load, magnitude, maximum, minimum, splat
from jointggm.runtime.sorting import sort_descending


@compiled_methods
class Fused(NamedTuple):
    """φ(x) = strength · Σ_{k<k'} |x_k − x_k'|.

    Once the order of the x_k is known the penalty is linear, and the prox is an isotonic regression. With
    unequal curvatures no sort gives that order. So we guess it, solve, sort each pool of equal values by the
    slopes of its members, and solve again. Each round lowers the objective, and when all pools are sorted,
    the regression's optimality conditions are those of the prox. One or two rounds are usual.
    """

    strength: float

    @staticmethod
    def traits() -> Traits:
        def balance(n_groups: int, size: int, q: float) -> tuple[float, float]:
            return n_groups**-0.5, 0.7 / max(n_groups - 1, 1)

        return Traits(fuses=True, balance=balance, for_two_groups="chain")

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        if len(x) == 2:
            fuse_pair(linear, curvature, l1, self.strength, x)
        else:
            _fuse_many(linear, curvature, l1, self.strength, x, scratch)

    def radius(self) -> float:
        return 0.0

    def zero_violation(self, gradient: Floats, start: int, l1: Any) -> Any:
        """Zero is optimal if no m groups pull harder, on average, than l1 + strength (K − m).

        The largest pull and the pulls' variance each bound that average, with no sort.
        """
        n_groups = len(gradient)
        mean = variance = strongest = splat(0.0)
        for k in range(n_groups):
            pull = load(gradient[k], start)
            mean = mean + pull
            variance = variance + pull * pull
            strongest = maximum(strongest, magnitude(pull))
        mean = magnitude(mean) / splat(n_groups)
        variance = variance / splat(n_groups) - splat(1.0 - 1e-12) * mean * mean
        excess = mean - l1
        for m in range(1, n_groups):
            limit = l1 + splat(self.strength * (n_groups - m))
            by_variance = variance * splat(n_groups - m) - splat(m) * (limit - mean) * (limit - mean)
            excess = maximum(minimum(strongest - limit, by_variance), excess)
        return excess


@compiled
def _fuse_many(linear: Floats, curvature: Floats, l1: float, strength: float, x: Floats, scratch: Floats) -> None:
    order = scratch[0].view(np.int64)[: len(x)]
    keys = scratch[1]
    mean = strongest = guess = 0.0
    for k in range(len(x)):
        mean += curvature[k] / len(x)
        strongest = max(strongest, abs(linear[k]))
        guess = max(guess, abs(x[k]))
    if strongest <= l1:
        x[:] = 0.0
        return
    for k in range(len(x)):
        near = x[k] if guess > 0.0 else 0.5 * soft_threshold(linear[k], l1) / curvature[k]
        order[k] = k
        keys[k] = linear[k] + (mean - curvature[k]) * near
    sort_descending(order, scratch)
    for _ in range(10 * len(x)):
        _regress(order, linear, curvature, l1, strength, x, scratch)
        if not _sort_pools(order, linear, curvature, x, 1e-14 * strongest, scratch):
            break


@inlined
def _regress(
    order: Ints, linear: Floats, curvature: Floats, l1: float, strength: float, x: Floats, scratch: Floats
) -> None:
    """Minimise over the x that descend along `order`, by pooling adjacent violators."""
    pulls = scratch[2]
    curvatures = scratch[3]
    shrunk = scratch[4]
    starts = scratch[5].view(np.int64)
    shrunk[0] = np.inf
    curvatures[0] = 1.0  # Pools count from 1, under one that none can join.
    top = np.uint64(0)
    for m in range(len(order)):
        k = np.uint64(order[m])
        start = m
        pull = linear[k] - strength * (len(order) - 1 - 2 * m)
        total = curvature[k]
        excess = soft_threshold(pull, l1)
        while excess * curvatures[top] >= shrunk[top] * total and top:
            pull = pull + pulls[top]
            total = total + curvatures[top]
            start = starts[top]
            excess = soft_threshold(pull, (m + 1 - start) * l1)
            top -= np.uint64(1)
        top += np.uint64(1)
        pulls[top] = pull
        curvatures[top] = total
        shrunk[top] = excess
        starts[top] = start
    # Spread the levels with no branch, since the pools' sizes are unpredictable.
    pools = scratch[1].view(np.int64)
    pools[: len(order)] = 0
    for pool in range(1, np.int64(top) + 1):
        pools[np.uint64(starts[pool])] = pool
        shrunk[pool] /= curvatures[pool]
    pool = 0
    for m in range(len(order)):
        pool = max(pool, pools[m])
        x[np.uint64(order[m])] = shrunk[np.uint64(pool)]


@inlined
def _sort_pools(order: Ints, linear: Floats, curvature: Floats, x: Floats, rounding: float, scratch: Floats) -> bool:
    """Sort each pool by how hard its members pull upward. Returns whether any was out of order."""
    changed = False
    m = 1
    while m < len(order):
        above = np.uint64(order[m - 1])
        below = np.uint64(order[m])
        level = x[below]
        rise = linear[below] - linear[above] - (curvature[below] - curvature[above]) * level
        if (x[above] == level) & (rise > rounding):
            start = m - 1
            changed = True
            while start and x[order[start - 1]] == level:
                start -= 1
            while m < len(order) and x[order[m]] == level:
                m += 1
            for n in range(start, m):
                scratch[1, n - start] = linear[order[n]] - curvature[order[n]] * level
            sort_descending(order[start:m], scratch)
        m += 1
    return changed
