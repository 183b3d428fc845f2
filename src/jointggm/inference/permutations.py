"""The statistics, and their distribution when the groups are exchanged.

The statistics are studentised, so all pairs share one null distribution. Pooling them resolves p-values far
below one over the number of permutations, which control of false discoveries among many pairs needs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from jointggm.arrays import Floats, Ints
from jointggm.inference.estimates import Estimates, contrast, heterogeneity
from jointggm.journal import ARRAYS, Journal
from jointggm.runtime.jit import kernel
from jointggm.runtime.threads import Progress, Team

Estimator = Callable[[np.random.Generator | None], Estimates]
_BIN = 0.002
_N_BINS = 25_000  # Of the roots of the statistics.


class Distribution(NamedTuple):
    """Of a statistic's magnitude, over all pairs and permutations, the observed one included."""

    counts: Ints

    def p_values(self, roots: Floats) -> Floats:
        tails = np.maximum(self.counts[::-1].cumsum()[::-1], 1)
        p_values: Floats = tails[_bins(roots)] / tails[0]
        return p_values

    def critical(self, alpha: float) -> float:
        """The least magnitude whose p-value is within `alpha`."""
        return float(_BIN * np.count_nonzero(self.counts[::-1].cumsum() > alpha * self.counts.sum()))


class Null(NamedTuple):
    overall: Distribution
    contrasts: Distribution  # Of one group against another.
    p_value: float
    node_scores: Floats
    node_p_values: Floats


def permute(
    estimator: Estimator,
    observed: Estimates,
    size: int,
    count: int,
    seed: int,
    journal: Journal,
    team: Team,
    progress: Progress,
) -> Null:
    batches = [range(first, min(first + 20, count)) for first in range(0, count, 20)]
    steps = [(batch, batch) for batch in batches]
    parts = journal.spread(
        team, _permute_some, (estimator, size, seed), steps, ARRAYS, lambda: progress(1.0 / len(batches))
    )
    histograms, summaries = zip(_digest(observed, size, np.random.default_rng(seed)), *parts, strict=True)
    table = np.vstack(summaries)
    p_values = rankdata(-table.round(9), method="max", axis=0) / len(table)
    # A few large differences show in the largest statistic, and many small ones in the sum.
    least = p_values[:, :2].min(axis=1) + 1e-9 * p_values[:, :2].max(axis=1)
    overall, contrasts = np.sum(histograms, axis=0)
    return Null(
        Distribution(overall), Distribution(contrasts), float((least <= least[0]).mean()), table[0, 2:], p_values[0, 2:]
    )


def _permute_some(shared: tuple[Estimator, int, int], numbers: range, team: Team) -> list[np.ndarray]:
    estimator, size, seed = shared
    digests = []
    for number in numbers:
        team.check()
        rng = np.random.default_rng([seed, number])
        digests.append(_digest(estimator(rng), size, rng))
    histograms, summaries = zip(*digests, strict=True)
    return [np.sum(histograms, axis=0), np.vstack(summaries)]


def _digest(estimates: Estimates, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The two histograms, and a row with the largest statistic, their mean, and each variable's mean."""
    statistics = heterogeneity(estimates)
    n_groups = len(estimates.values)
    histograms = np.zeros((2, _N_BINS), dtype=np.int64)
    nodes = np.zeros(size)
    histograms[:] = _count(np.sqrt(statistics))
    if n_groups > 2:
        order = rng.permutation(n_groups)
        histograms[1] = sum(_count(contrast(estimates, order[k], order[k - 1])) for k in range(n_groups))
    _sum_by_node(statistics, nodes)
    return [histograms, np.append([statistics.max(), statistics.mean()], nodes / (size - 1))[None]]


def _count(roots: Floats) -> Ints:
    return np.bincount(_bins(roots), minlength=_N_BINS)


def _bins(roots: Floats) -> Ints:
    return np.minimum(np.abs(roots) * (1.0 / _BIN), _N_BINS - 1).astype(np.int64)


@kernel
def _sum_by_node(statistics: Floats, nodes: Floats) -> None:
    first = 0
    for i in range(len(nodes)):
        row = statistics[first:]
        others = nodes[i + 1 :]
        total = 0.0
        for n in range(len(others)):
            others[n] += row[n]
            total += row[n]
        nodes[i] = nodes[i] + total
        first = first + len(others)


def q_values(p_values: Floats, n_tests: int | None = None) -> Floats:
    """Benjamini and Hochberg's. Tests that are counted in `n_tests` but not given have the p-value 1."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    scaled = p_values[order] * (n_tests or len(order)) / np.arange(1, len(order) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1.0)
    return adjusted
