"""The statistics, and their distribution when the groups are exchanged.

The statistics are studentised, so all pairs share one null distribution. Pooling them resolves p-values far
below one over the number of permutations, which control of false discoveries among many pairs needs.
"""

from collections.abc import Callable

import numpy as np

from jointggm.arrays import Floats
from jointggm.results.pair_tests import Distribution, Estimates, Null, contrast, heterogeneity
from jointggm.runtime.checkpoints import ARRAYS, Checkpoints
from jointggm.runtime.jit import kernel
from jointggm.runtime.threads import Progress, Team

Estimator = Callable[[np.random.Generator | None], Estimates]


def permute(
    estimator: Estimator,
    observed: Estimates,
    size: int,
    count: int,
    seed: int,
    checkpoints: Checkpoints,
    team: Team,
    progress: Progress,
) -> Null:
    batches = [range(first, min(first + 20, count)) for first in range(0, count, 20)]
    steps = [(batch, batch) for batch in batches]
    parts = checkpoints.spread(
        team, _permute_some, (estimator, size, seed), steps, ARRAYS, lambda: progress(1.0 / len(batches))
    )
    histograms, summaries = zip(_digest(observed, size, np.random.default_rng(seed)), *parts, strict=True)
    table = np.vstack(summaries)
    p_values = _shares_at_least(table.round(9))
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
    overall = Distribution.of(np.sqrt(statistics)).counts
    contrasts = overall
    if n_groups > 2:
        order = rng.permutation(n_groups)
        parts = [Distribution.of(contrast(estimates, order[k], order[k - 1])).counts for k in range(n_groups)]
        contrasts = np.sum(parts, axis=0)
    nodes = np.zeros(size)
    _sum_by_node(statistics, nodes)
    return [np.array([overall, contrasts]), np.append([statistics.max(), statistics.mean()], nodes / (size - 1))[None]]


def _shares_at_least(table: Floats) -> Floats:
    """For each entry, the share of its column that is as large."""
    n_below = [np.searchsorted(np.sort(column), column) for column in table.T]
    return (len(table) - np.array(n_below).T) / len(table)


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
