"""How many independent rows a group's rows are worth, for estimating a correlation."""

import math

import numpy as np
import scipy.fft

from jointggm.arrays import Floats

_MOST_COLUMNS = 200  # Enough to know the mean autocorrelation.


def thinned(rows: Floats) -> Floats:
    """Some columns that vary, each with a unit sum of squares."""
    some = rows[:, :: math.ceil(rows.shape[1] / _MOST_COLUMNS)]
    lengths = np.sqrt(np.einsum("ni,ni->i", some, some))
    return some[:, lengths > 0.0] / lengths[lengths > 0.0]


def are_autocorrelated(groups: list[Floats]) -> bool:
    """Whether neighbouring rows are alike, clearly beyond chance. The columns are standardised."""
    n_rows = sum(map(len, groups))
    likeness = sum(len(rows) * np.vdot(rows[1:], rows[:-1]) / max(np.vdot(rows, rows), 1.0) for rows in groups)
    return bool(abs(likeness) / n_rows > max(0.15, 3.5 / math.sqrt(n_rows)))


def serial_inflation(rows: Floats, runs: list[slice]) -> float:
    """Bartlett's factor on the variance of a correlation: 1 + 2 Σ_lag ρ_i(lag) ρ_j(lag), averaged over pairs."""
    rows = thinned(rows)
    longest = max(run.stop - run.start for run in runs)
    length = scipy.fft.next_fast_len(2 * longest, real=True)
    n_lags = min(longest // 4, int(3.0 * longest**0.5))
    power = sum(np.abs(scipy.fft.rfft(rows[run], length, axis=0)) ** 2 for run in runs)
    return 1.0 + 2.0 * _mean_product(scipy.fft.irfft(power, length, axis=0)[1 : n_lags + 1])


def cluster_inflation(rows: Floats, runs: list[slice]) -> float:
    """The same factor for a few rows from each subject, which are all equally alike."""
    starts = np.array([run.start for run in runs])
    lengths = np.diff(starts, append=len(rows))
    if not (mates := lengths @ (lengths - 1) / len(rows)):
        return 1.0
    likeness = ((np.add.reduceat(thinned(rows), starts) ** 2).sum(axis=0) - 1.0) / mates
    return float(1.0 + mates * min(_mean_product(likeness[None]), 1.0))


def _mean_product(terms: Floats) -> float:
    """The mean inner product of two different columns, if it is positive."""
    size = terms.shape[1]
    return max(float((terms.sum(axis=1) ** 2).sum() - (terms**2).sum()), 0.0) / max(size * (size - 1), 1)
