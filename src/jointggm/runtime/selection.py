"""Picking the best few of many candidates, in compiled code."""

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled


@compiled
def keep_highest(items: Ints, scores: Floats, count: int, limit: int) -> int:
    """Drop the items that score below the mean, again and again, until at most `limit` remain."""
    while count > limit:
        total = 0.0
        for n in range(count):
            total += scores[n]
        mean = total / count
        kept = 0
        for n in range(count):
            items[kept] = items[n]
            scores[kept] = scores[n]
            kept += scores[kept] >= mean
        count = kept if 0 < kept < count else limit
    return count
