"""One link at a vector of entries. Its value is m z for q = 2, and for q = ∞ it is at most m in size."""

from typing import Any

from jointggm.runtime.jit import inlined
from jointggm.runtime.simd import exceeds, magnitude, maximum, minimum, splat


@inlined
def solve_link(ends: tuple[Any, Any, Any, Any, Any], m: Any, is_euclidean: bool) -> tuple[Any, Any]:
    """The link's z, and how fast its value falls as z grows. `ends` holds two pulls, two steps and the l1 term.

    A second step of 0 holds that end at zero. Each end is the median of three lines in z, so the root is
    a median of medians of linear roots.
    """
    first, second, a, b, l1 = ends
    zero = splat(0.0)
    one = splat(1.0)
    give = m * splat(1.0 * is_euclidean)
    value = a * (first - _median(zero - l1, first, l1))
    value = value - b * (second - _median(zero - l1, second, l1))
    play = m - give
    sign = exceeds(value, zero) - exceeds(zero, value)
    first = sign * first
    second = zero - sign * second
    low = a * (first - l1) - play
    high = a * (first + l1) - play
    below = b * (second - l1)
    above = b * (second + l1)
    both = one / (a + b + give)
    only_a = one / (a + give)
    only_b = one / (b + give + splat(1e-300))
    z = exceeds(magnitude(value), play) * _median(
        _median((low + below) * both, low * only_a, (low + above) * both),
        _median((below - play) * only_b, zero, (above - play) * only_b),
        _median((high + below) * both, high * only_a, (high + above) * both),
    )
    moving = a * exceeds(magnitude(first - z), l1) + b * exceeds(magnitude(second - z), l1)
    return sign * z, give + moving + a * (one - exceeds(moving, zero))


@inlined
def _median(low: Any, middle: Any, high: Any) -> Any:
    return minimum(maximum(middle, low), high)
