"""The statistics that compare groups pair by pair, and their null distributions."""

from typing import NamedTuple, Self

import numpy as np

from jointggm.arrays import Floats, Ints

# A null distribution is a histogram of the statistics' roots.
_BIN_WIDTH = 0.002
_N_BINS = 25_000


class Estimates(NamedTuple):
    """Of shape (K, n_pairs), on Fisher's scale. The permutations calibrate any factor that all variances share."""

    values: Floats
    variances: Floats


class Distribution(NamedTuple):
    """Of a statistic's magnitude, over all pairs and permutations, the observed one included."""

    counts: Ints

    @classmethod
    def of(cls, roots: Floats) -> Self:
        return cls(np.bincount(_bins(roots), minlength=_N_BINS))

    def p_values(self, roots: Floats) -> Floats:
        tails = np.maximum(self.counts[::-1].cumsum()[::-1], 1)
        p_values: Floats = tails[_bins(roots)] / tails[0]
        return p_values

    def critical(self, alpha: float) -> float:
        """The least magnitude whose p-value is within `alpha`."""
        return float(_BIN_WIDTH * np.count_nonzero(self.counts[::-1].cumsum() > alpha * self.counts.sum()))


class Null(NamedTuple):
    """What the permutations gave."""

    overall: Distribution
    contrasts: Distribution  # Of one group against another.
    p_value: float
    node_scores: Floats
    node_p_values: Floats


def heterogeneity(estimates: Estimates) -> Floats:
    """Cochran's Q: how far the groups lie from their weighted mean. For two it is the square of `contrast`."""
    if len(estimates.values) == 2:
        return contrast(estimates, 1, 0) ** 2
    weights = 1.0 / estimates.variances
    deviations = estimates.values - np.einsum("kn,kn->n", weights, estimates.values) / weights.sum(axis=0)
    statistics: Floats = np.einsum("kn,kn,kn->n", weights, deviations, deviations)
    return statistics


def contrast(estimates: Estimates, case: int | Ints, reference: int | Ints) -> Floats:
    values, variances = estimates
    statistics: Floats = (values[case] - values[reference]) / np.sqrt(variances[case] + variances[reference])
    return statistics


def q_values(p_values: Floats, n_tests: int | None = None) -> Floats:
    """Benjamini and Hochberg's. Tests that are counted in `n_tests` but not given have the p-value 1."""
    order = np.argsort(p_values, kind="stable")
    scaled = p_values[order] * (n_tests or len(order)) / np.arange(1, len(order) + 1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1.0)
    return adjusted


def _bins(roots: Floats) -> Ints:
    return np.minimum(np.abs(roots) * (1.0 / _BIN_WIDTH), _N_BINS - 1).astype(np.int64)
