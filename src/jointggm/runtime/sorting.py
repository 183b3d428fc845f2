"""A sort for compiled code that has no unpredictable branch, and is about linear on keys that are spread out."""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, exceeds, load, splat, store

_FEW = 80  # Up to so many keys, all go in one bucket.


@compiled
def sort_descending(items: Ints, scratch: Floats) -> None:
    """Order the items by their keys, ``scratch[1]``. It overwrites rows 1 to 5, each `LANES` longer than `items`.

    The keys are dealt into buckets by value, and each then counts the keys above it in its own.
    """
    count = len(items)
    keys = scratch[1]
    ranks = scratch[2]
    unsorted = scratch[3].view(np.int64)
    ties = scratch[4].view(np.int64)
    stops = scratch[5].view(np.int64)
    if count > _FEW:
        _deal(items, keys, unsorted, ranks, stops)
        keys, ranks = ranks, keys
    else:
        stops[0] = count
        for n in range(count):
            unsorted[n] = items[n]
    bucket = start = 0
    for first in range(0, count, 2 * LANES):
        while stops[bucket] <= first:
            start = stops[bucket]
            bucket = bucket + 1
        last = bucket
        while stops[last] < min(first + 2 * LANES, count):
            last += 1
        low = load(keys, first)
        high = load(keys, first + LANES)
        above_low = above_high = splat(float(start))
        for n in range(start, stops[last]):
            above_low = above_low + exceeds(splat(keys[np.uint64(n)]), low)
            above_high = above_high + exceeds(splat(keys[np.uint64(n)]), high)
        store(ranks, first, above_low)
        store(ranks, first + LANES, above_high)
    ties[:count] = 0
    for n in range(count):
        rank = np.uint64(ranks[n])
        items[min(np.int64(rank) + ties[rank], count - 1)] = unsorted[n]
        ties[rank] += 1


@inlined
def _deal(items: Ints, keys: Floats, dealt_items: Ints, dealt_keys: Floats, stops: Ints) -> None:
    count = len(items)
    top = keys[0]
    bottom = keys[0]
    for n in range(count):
        top = max(top, keys[n])
        bottom = min(bottom, keys[n])
    n_buckets = count // 2
    scale = (n_buckets - 1) / (top - bottom)
    stops[: n_buckets + 1] = 0
    for n in range(count):
        stops[_bucket((top - keys[n]) * scale, n_buckets) + np.uint64(1)] += 1
    for n in range(n_buckets):
        stops[n + 1] += stops[n]
    for n in range(count):
        bucket = _bucket((top - keys[n]) * scale, n_buckets)
        dealt_items[stops[bucket]] = items[n]
        dealt_keys[stops[bucket]] = keys[n]
        stops[bucket] += 1


@inlined
def _bucket(position: float, n_buckets: int) -> np.uint64:
    """Equal or overflowing keys give NaN."""
    return np.uint64(position if position < n_buckets else 0.0)
