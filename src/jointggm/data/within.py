"""The variation within subjects: each series centred, adjusted and scaled on its own."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from jointggm.arrays import Bools, Floats, Ints
from jointggm.data.covariates import Covariates, regress_out

_OWN_UNITS = 10  # From so many rows on, a series is scaled by its own spread alone.


class Deviations(NamedTuple):
    rows: Floats  # NaN where missing.
    n_spent: int  # Degrees of freedom, beyond one mean for the group.


def centre_series(values: Floats, starts: Ints, covariates: Covariates | None) -> Deviations:
    """`values` are one group's rows, and `starts` says where each subject's begin."""
    lengths = np.diff(starts, append=len(values))
    series = np.repeat(np.arange(len(starts)), lengths)
    observed = ~np.isnan(values)
    counts = np.add.reduceat(observed, starts, dtype=float)
    highest = np.fmax.reduceat(values, starts)
    is_constant = ~(highest > np.fmin.reduceat(values, starts))
    # With no large offset and no large unit left, sums and squares are accurate.
    rows = np.where(observed, values - highest[series], 0.0)
    rows /= np.maximum(-rows.min(axis=0), np.finfo(float).tiny)
    rows -= (np.add.reduceat(rows, starts) / np.maximum(counts, 1.0))[series] * observed
    squares = np.add.reduceat(rows * rows, starts)
    n_spent = len(starts) - 1
    if covariates is not None:
        n_spent += _adjust(rows, observed, starts, series, covariates)
        left = np.add.reduceat(rows * rows, starts)
        squares = np.where(left > 1e-16 * squares, left, 0.0)
    rows /= np.sqrt(_series_variances(squares, counts, lengths))[series]
    # A rating may well stay the same. A measurement that does was not taken.
    is_rating = (np.nan_to_num(values) % 1.0 == 0.0).all(axis=0)
    rows[~observed | (is_constant & ~is_rating)[series]] = np.nan
    rows[:, ~squares.any(axis=0)] = np.nan
    return Deviations(rows, n_spent)


def _adjust(rows: Floats, observed: Bools, starts: Ints, series: Ints, covariates: Covariates) -> int:
    """Each subject gets slopes of its own, unless they would take over half its rows. Those that are left share."""
    n_terms = covariates.n_varying_within(starts)
    lengths = np.diff(starts, append=len(rows))
    has_own = lengths > 2 * n_terms
    n_spent = 0
    for k in np.flatnonzero(has_own & (n_terms > 0)):
        own = slice(starts[k], starts[k] + lengths[k])
        n_spent += regress_out(rows[own], observed[own], covariates.take(own))
    if not has_own.all():
        rest = np.flatnonzero(~has_own[series])
        residuals = rows[rest]
        shared = Covariates(covariates.take(rest).dense(), series[rest])
        n_spent += regress_out(residuals, observed[rest], shared) - (int(np.count_nonzero(~has_own)) - 1)
        rows[rest] = residuals
    return n_spent


def _series_variances(squares: Floats, counts: Floats, lengths: Ints) -> Floats:
    """What each series is scaled by: its own variance, drawn toward that of the typical series.

    Two or three rows say little about a variance, and scaling by it would weaken every correlation. So the logarithm
    is shrunk by as much as its noise warrants, and less and less up to `_OWN_UNITS` rows.
    """
    varies = squares > 0.0
    own = np.log(np.where(varies, squares, 1.0) / np.maximum(counts, 1.0))
    if lengths.min() >= _OWN_UNITS:
        return np.exp(own)
    half_freedom = np.maximum(counts - 1.0, 1.0) / 2.0
    unbiased = own + np.log(np.maximum(counts, 1.0) / 2.0) - digamma(half_freedom)
    noise = polygamma(1, np.maximum(lengths - 1.0, 1.0) / 2.0)[:, None]
    typical = (unbiased * varies).sum(axis=0) / np.maximum(varies.sum(axis=0), 1)
    heterogeneity = max((((unbiased - typical) ** 2 - noise) * varies).sum() / max(varies.sum(), 1), 0.0)
    least_share = np.clip((lengths[:, None] - 2.0) / (_OWN_UNITS - 2.0), 0.0, 1.0)
    own_share = np.maximum(heterogeneity / (heterogeneity + noise), least_share)
    variances: Floats = np.exp(own_share * own + (1.0 - own_share) * typical)
    return variances
