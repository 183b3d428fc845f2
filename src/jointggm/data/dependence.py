"""By how much dependent rows raise the variance of a correlation. `starts` says where each series begins."""

import math

import numpy as np
import scipy.fft

from jointggm.arrays import Floats, Ints

_MOST_COLUMNS = 200  # Enough to know the mean autocorrelation.


def serial_inflation(rows: Floats, starts: Ints) -> float:
    """Bartlett's factor: 1 + 2 Σ_lag ρ_i(lag) ρ_j(lag), averaged over pairs."""
    longest = int(np.diff(starts, append=len(rows)).max())
    n_lags = min(longest // 4, int(3.0 * longest**0.5))
    length = scipy.fft.next_fast_len(2 * longest, real=True)
    all_series = np.split(_unit_columns(rows), starts[1:])
    power = sum(np.abs(scipy.fft.rfft(series, length, axis=0)) ** 2 for series in all_series)
    autocorrelations = scipy.fft.irfft(power, length, axis=0)[1 : n_lags + 1]
    return 1.0 + 2.0 * _mean_product(autocorrelations)


def cluster_inflation(rows: Floats, starts: Ints) -> float:
    """The same factor where a subject's rows are all equally alike."""
    lengths = np.diff(starts, append=len(rows))
    n_mates = lengths @ (lengths - 1) / len(rows)
    if not n_mates:
        return 1.0
    intraclass = ((np.add.reduceat(_unit_columns(rows), starts) ** 2).sum(axis=0) - 1.0) / n_mates
    return float(1.0 + n_mates * min(_mean_product(intraclass[None]), 1.0))


def _unit_columns(rows: Floats) -> Floats:
    """Some columns that vary, each with a unit sum of squares."""
    some = rows[:, :: max(math.ceil(rows.shape[1] / _MOST_COLUMNS), 1)]
    lengths = np.sqrt(np.einsum("ni,ni->i", some, some))
    return some[:, lengths > 0.0] / lengths[lengths > 0.0]


def _mean_product(terms: Floats) -> float:
    """The mean inner product of two different columns, if it is positive."""
    size = terms.shape[1]
    return max(float((terms.sum(axis=1) ** 2).sum() - (terms**2).sum()), 0.0) / max(size * (size - 1), 1)
