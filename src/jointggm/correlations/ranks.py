"""Ranks, normal scores and Kendall's tau."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.threads import Team


class Ranking(NamedTuple):
    """Each array has a row for each variable."""

    order: Ints  # Its rows from the least value up, and the missing ones last.
    levels: Ints  # Each row's place among its distinct values, and −1 if missing.
    quantiles: Floats  # Each row's rank over n + 1, with the mean rank for ties, and ½ if missing.

    @classmethod
    def of(cls, values: Floats) -> "Ranking":
        columns = np.ascontiguousarray(values.T)
        ranking = cls(np.argsort(columns, axis=1), np.full(columns.shape, -1), np.full(columns.shape, 0.5))
        _rank(columns, np.count_nonzero(~np.isnan(columns), axis=1), ranking)
        return ranking

    def normal_scores(self) -> Floats:
        """With a row for each row, as the values had."""
        return np.ascontiguousarray(ndtri(self.quantiles).T)


def kendall(ranking: Ranking, team: Team) -> Floats:
    """Tau-b, in O(n log n) for each pair."""
    size, n_rows = ranking.order.shape
    taus = np.zeros((size, size))
    heights = ranking.levels.max(axis=1) + 1

    def fill_rows(columns: Ints) -> None:
        scratch = np.zeros((3, n_rows + 1), dtype=np.int64)
        _taus(ranking, heights, columns, scratch, taus)

    n_batches = min(size, max(4 * team.size, size * size * n_rows // 10_000_000))
    team.for_work(10.0 * size * size * n_rows).map(fill_rows, np.array_split(np.arange(size), n_batches)[::-1])
    return taus + taus.T


@kernel
def _rank(columns: Floats, counts: Ints, ranking: Ranking) -> None:
    for j in range(len(columns)):
        order = ranking.order[j]
        first = 0
        level = 0
        for stop in range(1, counts[j] + 1):
            if stop == counts[j] or columns[j, order[stop]] != columns[j, order[first]]:
                for n in range(first, stop):
                    ranking.levels[j, order[n]] = level
                    ranking.quantiles[j, order[n]] = 0.5 * (first + stop + 1) / (counts[j] + 1)
                first = stop
                level += 1


@kernel
def _taus(ranking: Ranking, heights: Ints, columns: Ints, scratch: Ints, taus: Floats) -> None:
    for i in columns:
        for j in range(i):
            scratch[:2, : heights[j] + 1] = 0
            taus[i, j] = _tau(ranking.order[i], ranking.levels[i], ranking.levels[j], heights[j], scratch)


@inlined
def _tau(order: Ints, x: Ints, y: Ints, height: int, scratch: Ints) -> float:
    """Walk up x. A Fenwick tree counts the earlier rows by y, and a tied run of x joins it only when it ends."""
    tree = scratch[0]
    equal = scratch[1]
    waiting = scratch[2]
    level = 0
    n_waiting = 0
    n_earlier = 0
    balance = 0
    untied_x = 0
    tied_y = 0
    for n in range(len(order) + 1):
        next_level = x[order[n]] if n < len(order) else -1
        if next_level != level:
            for m in range(n_waiting):
                tied_y += _insert(tree, equal, waiting[m], height)
            n_earlier += n_waiting
            n_waiting = 0
            level = next_level
        if level < 0:
            break
        own = y[order[n]]
        if own >= 0:
            balance += 2 * _count_below(tree, own) + equal[own] - n_earlier
            untied_x += n_earlier
            waiting[n_waiting] = own
            n_waiting += 1
    pairs = float(untied_x) * (n_earlier * (n_earlier - 1) // 2 - tied_y)
    return balance / math.sqrt(pairs) if pairs else 0.0


@inlined
def _insert(tree: Ints, equal: Ints, level: int, height: int) -> int:
    """Returns the number of rows that were at this level already."""
    place = level + 1
    while place <= height:
        tree[np.uint64(place)] += 1
        place += place & -place
    equal[level] += 1
    return equal[level] - 1


@inlined
def _count_below(tree: Ints, level: int) -> int:
    count = 0
    while level:
        count += tree[np.uint64(level)]
        level &= level - 1
    return count
