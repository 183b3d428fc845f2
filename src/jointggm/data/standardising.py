"""Centres and scales one group's columns."""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.data.covariates import Covariates, regress_out
from jointggm.runtime.jit import kernel

_HALF_ULP = 2.0**-53


class Standardised(NamedTuple):
    rows: Floats  # Zero where missing.
    observed: Bools | None  # None if no column that varies has a gap.
    means: Floats
    variances: Floats  # Of the residuals, and zero for a constant.
    n_spent: int  # The degrees of freedom that the covariates took.


def standardise(rows: Floats, covariates: Covariates | None = None) -> Standardised:
    """`rows` are overwritten."""
    missing = np.isnan(rows)
    counts, means, variances = np.zeros((3, rows.shape[1]))
    _centre(rows, counts, means, variances)
    observed = None if counts.min() == len(rows) else ~missing
    n_spent = 0
    if covariates is not None and np.isfinite(variances).all():
        n_spent = regress_out(rows, observed, covariates)
        left = np.einsum("ni,ni->i", rows, rows) / np.maximum(counts, 1.0)
        variances = np.where((variances > 0.0) & (left > 1e-16 * variances), left, 0.0)
    with np.errstate(invalid="ignore"):
        rows *= np.where(variances > 0.0, variances, np.inf) ** -0.5
    is_whole = observed is None or (counts[variances > 0.0] == len(rows)).all()
    return Standardised(rows, None if is_whole else observed, means, variances, n_spent)


@kernel
def _centre(rows: Floats, counts: Floats, means: Floats, variances: Floats) -> None:
    for n in range(len(rows)):
        for j in range(len(means)):
            counts[j] += 0.0 if math.isnan(rows[n, j]) else 1.0
            means[j] += 0.0 if math.isnan(rows[n, j]) else rows[n, j]
    for j in range(len(means)):
        means[j] /= max(counts[j], 1.0)
    for n in range(len(rows)):
        for j in range(len(means)):
            rows[n, j] = value = 0.0 if math.isnan(rows[n, j]) else rows[n, j] - means[j]
            variances[j] += value * value
    for j in range(len(means)):
        variances[j] /= max(counts[j], 1.0)
        # What is left of a constant after centring is its mean's rounding error.
        if math.sqrt(variances[j]) <= abs(means[j]) * counts[j] * _HALF_ULP < math.inf:
            variances[j] = 0.0
