"""Whether the rows are a time series.

Sorting independent rows by a score makes one direction smooth, and with it every variable that goes with the score.
A series makes nearly all directions smooth. So the test is of the median direction, after whitening.
"""

import math

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.covariates import Covariates
from jointggm.data.dependence import serial_inflation
from jointggm.data.design import Sample
from jointggm.data.standardising import standardise
from jointggm.data.within import centre_series
from jointggm.errors import InputError
from jointggm.results.records import Decision
from jointggm.runtime.blas import single_threaded_blas

_MOST_VARIABLES = 24
_MOST_GROUPS = 6
_MOST_ROWS = 2000  # Of each of those.
_NEGLIGIBLE = 0.1  # Such an autocorrelation takes 2% from the effective sample size.
_STANDARD_ERRORS = 4.0


def decide_autocorrelation(sample: Sample) -> Sample:
    """Stops if the evidence is weak and the answer would still matter."""
    design = sample.design
    if design.level == "between":
        return sample
    chosen = [members[:_MOST_ROWS] for members in design.members[:: math.ceil(len(design.members) / _MOST_GROUPS)]]
    starts = [design.series_starts(members) for members in chosen]
    groups = [_some_columns(sample, members, own) for members, own in zip(chosen, starts, strict=True)]
    n_steps = np.array([len(rows) - len(own) for rows, own in zip(groups, starts, strict=True)])
    n_values = n_steps * [rows.shape[1] for rows in groups]
    if not n_values.any():
        return sample
    threshold = max(_NEGLIGIBLE, _STANDARD_ERRORS / math.sqrt(n_values.sum()))
    typical = float(np.average(list(map(_mean_autocorrelation, groups, starts)), weights=n_values))
    if abs(typical) > threshold:
        with single_threaded_blas():
            typical = float(np.average(list(map(_median_autocorrelation, groups, starts)), weights=n_values))
    if abs(typical) <= threshold:
        evidence = (
            f"Rows count as independent: their autocorrelation, typically {typical:z.2f}, is slight or within chance."
        )
        return sample.with_decision(Decision("autocorrelation", False, evidence))
    if design.subjects is None and (name := _sorting_column(sample, chosen)) is not None:
        evidence = f"Rows count as independent: neighbours are alike, but the table is sorted by {name!r}."
        return sample.with_decision(Decision("autocorrelation", False, evidence))
    if abs(typical) <= 2.0 * threshold:
        _refuse_if_it_matters(typical, float(np.average(list(map(serial_inflation, groups, starts)), weights=n_values)))
    evidence = (
        f"Neighbouring rows are autocorrelated, typically by {typical:.2f}, so they count for less than independent "
        "ones."
    )
    return sample.with_design(is_autocorrelated=True).with_decision(Decision("autocorrelation", True, evidence))


def _sorting_column(sample: Sample, groups: list[Ints]) -> str | None:
    """A rating that only rises, or only falls, in every group. Sorting by several ratings makes them all smooth."""
    steps = [np.diff(sample.values[members], axis=0) for members in groups]
    rises = sum((own > 0.0).sum(axis=0) for own in steps)
    falls = sum((own < 0.0).sum(axis=0) for own in steps)
    n_changes = np.maximum(rises, falls)
    is_key = (np.minimum(rises, falls) == 0) & (n_changes > len(groups)) & (n_changes < 0.1 * sum(map(len, steps)))
    return sample.variables[is_key.argmax()] if is_key.any() else None


def _some_columns(sample: Sample, members: Ints, starts: Ints) -> Floats:
    """A few columns of one group, standardised and adjusted. Whitening more than a fifth of the rows hides a series."""
    size = len(sample.variables)
    count = min(size, _MOST_VARIABLES, max(len(members) // 5, 2))
    rows = sample.values[members[:, None], np.arange(count) * size // count]
    covariates: Covariates | None = sample.design.covariates_of(members)
    if sample.design.subjects is not None:
        rows = centre_series(rows, starts, covariates).rows
        covariates = None
    columns = standardise(rows, covariates)
    return columns.rows[:, (columns.variances > 0.0) & (columns.variances < np.inf)]


def _mean_autocorrelation(rows: Floats, starts: Ints) -> float:
    """Of the variables themselves, at lag 1. Without any, the rows count in full whatever other directions do."""
    products = np.einsum("ni,ni->", rows[1:], rows[:-1]) - np.einsum("ni,ni->", rows[starts[1:]], rows[starts[1:] - 1])
    return float(products / max(np.einsum("ni,ni->", rows, rows), 1.0)) + _centring_bias(starts, len(rows))


def _centring_bias(starts: Ints, n_rows: int) -> float:
    lengths = np.diff(starts, append=n_rows)
    return float((1.0 - 1.0 / lengths).sum() / max(n_rows - len(starts), 1))


def _median_autocorrelation(rows: Floats, starts: Ints) -> float:
    """Among the eigenvalues of the whitened rows' autocovariance at lag 1. Of two medians, that nearer to zero."""
    variances, directions = np.linalg.eigh(rows.T @ rows)
    is_kept = variances > 1e-9 * variances.max(initial=0.0)
    if is_kept.sum() < 2:
        return 0.0
    whitening = directions[:, is_kept] / np.sqrt(variances[is_kept])
    products = rows[1:].T @ rows[:-1] - rows[starts[1:]].T @ rows[starts[1:] - 1]
    values = np.linalg.eigvalsh(whitening.T @ (products + products.T) @ whitening) / 2.0
    values += _centring_bias(starts, len(rows))
    return float(np.clip(0.0, values[(len(values) - 1) // 2], values[len(values) // 2]))


def _refuse_if_it_matters(typical: float, inflation: float) -> None:
    """It does if a few smooth directions would cost far more rows than the typical one accounts for."""
    if inflation > 2.0 * (1.0 + typical**2) / (1.0 - typical**2):
        raise InputError(
            f"Neighbouring rows are alike in some respects and hardly in others. As a time series they are worth "
            f"1/{inflation:.1f} of as many independent rows, but they may only be sorted. Say which with "
            "`autocorrelation`. If they come in batches, put the batch in `covariates`."
        )
