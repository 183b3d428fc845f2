"""Counts, as noisy readings of an expression or abundance: count ~ Poisson(depth × expression).

A variable's expression has a gamma distribution, with a mean for each group and one dispersion. Each count is replaced
by the expected logarithm of its expression.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from jointggm.arrays import Floats, Ints
from jointggm.data.closure import row_shifts

_BLOCK_CELLS = 1_000_000
_DISPERSIONS = (1e-3, 2.0)  # Past 2, a zero would lie further below a one than the data can show.


class Expression(NamedTuple):
    logs: Floats  # (n, p) Natural logarithms at the typical depth. NaN where missing, or never counted in the group.
    noise_shares: Floats  # (K, p) The share of the variance of `logs` that is counting noise.
    levelled_noise_shares: Floats  # What that would be if every group were as shallow as the shallowest.


class _Fit(NamedTuple):
    """The negative binomial distribution of each count."""

    expected: Floats  # (n, p)
    dispersions: Floats  # (p,) The squared coefficient of variation of the expression.


def log_expression(counts: Floats, depth: Floats, codes: Ints) -> Expression:
    depth = depth / np.median(depth)
    totals = np.sum(counts, axis=1, where=counts > 0.0)
    typical = np.array([np.median(own) for own in _by_group(totals, codes)])
    levelling = typical.min() / np.maximum(typical, 1e-300)
    by_group = (len(typical), counts.shape[1])
    found = Expression(np.empty(counts.shape), np.empty(by_group), np.empty(by_group))
    width = max(_BLOCK_CELLS // len(counts), 8)
    for first in range(0, counts.shape[1], width):  # A few variables at a time, which spares memory.
        some = slice(first, first + width)
        expected, dispersions = _fit(counts[:, some], depth, codes)
        found.logs[:, some] = _expected_logs(counts[:, some], expected, 1.0 / dispersions) - np.log(depth)[:, None]
        signals = _by_group(expected * dispersions, codes)
        found.noise_shares[:, some] = _noise_shares(signals)
        found.levelled_noise_shares[:, some] = _noise_shares(list(map(np.multiply, signals, levelling)))
    return found


def estimate_depth(counts: Floats, codes: Ints) -> Floats:
    """From the variables themselves. A row's total would follow the few largest, and tie all variables together."""
    means = np.nanmean(counts, axis=0)
    is_counted = means > 0.0
    depth: Floats = np.nanmean(np.sqrt(counts[:, is_counted] / means[is_counted]), axis=1) ** 2
    depth = np.maximum(depth, 1e-3 * np.median(depth))
    for _ in range(2):
        depth = _rescaled(counts, depth, codes)
    expected, dispersions = _fit(counts, depth, codes)
    logs = log_expression(counts, depth, codes).logs
    # Undo the shrinkage, so that every variable moves one for one with the depth.
    reliabilities = np.mean(expected * dispersions / (1.0 + expected * dispersions), axis=0)
    readings = logs[:, is_counted] / reliabilities[is_counted] + np.log(depth)[:, None]
    return np.exp(row_shifts(readings, codes) + _group_means(np.log(depth), codes))


def with_equal_depths(counts: Floats, depth: Floats, codes: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Thin the counts until all groups have one distribution of depths, and so as much noise.

    Also returns the share of each row that was kept.
    """
    groups = _by_group(depth, codes)
    kept = np.empty(len(depth))
    for k, own in enumerate(groups):
        quantiles = (np.argsort(np.argsort(own, kind="stable")) + 0.5) / len(own)
        least = np.min([np.quantile(other, quantiles, method="hazen") for other in groups], axis=0)
        kept[codes == k] = np.minimum(least / own, 1.0)
    thinned = rng.binomial(np.nan_to_num(counts).round().astype(np.int64), kept[:, None])
    return np.where(np.isnan(counts), np.nan, thinned), kept


def _expected_logs(counts: Floats, expected: Floats, shapes: Floats) -> Floats:
    """Of each count's Poisson mean, whose posterior is a gamma distribution."""
    logs: Floats = digamma(counts + shapes) - np.log1p(shapes / np.where(expected > 0.0, expected, np.nan))
    return logs


def _noise_shares(signals_to_noise: list[Floats]) -> Floats:
    """A row counts in a group's variance as much as it is reliable."""
    reliabilities = [ratios / (1.0 + ratios) for ratios in signals_to_noise]
    return np.array([1.0 - np.sum(own**2, axis=0) / np.maximum(own.sum(axis=0), 1e-300) for own in reliabilities])


def _rescaled(counts: Floats, depth: Floats, codes: Ints) -> Floats:
    """One step toward each row's maximum likelihood."""
    expected, dispersions = _fit(counts, depth, codes)
    weights = ~np.isnan(counts) / (1.0 + dispersions * expected)
    ratios: Floats = (np.nansum(weights * counts, axis=1) + 0.5) / (np.sum(weights * expected, axis=1) + 0.5)
    return depth * ratios


def _fit(counts: Floats, depth: Floats, codes: Ints) -> _Fit:
    """By weighted moments, in turns."""
    is_seen = ~np.isnan(counts)
    counts = np.nan_to_num(counts)
    members = np.equal.outer(np.unique(codes), codes).astype(float)
    weights = is_seen.astype(float)
    dispersions = np.full(counts.shape[1], 0.1)
    for _ in range(3):
        means = members @ (weights * counts) / np.maximum((members * depth) @ weights, 1e-300)
        expected = depth[:, None] * (members.T @ means)
        weights = is_seen / (1.0 + dispersions * expected)
        excess = np.sum(weights**2 * ((counts - expected) ** 2 - expected), axis=0)
        dispersions = np.clip(excess / np.maximum(np.sum((weights * expected) ** 2, axis=0), 1e-300), *_DISPERSIONS)
    return _Fit(expected, dispersions)


def _by_group(values: Floats, codes: Ints) -> list[Floats]:
    return [values[codes == k] for k in np.unique(codes)]


def _group_means(values: Floats, codes: Ints) -> Floats:
    means: Floats = (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes]
    return means
