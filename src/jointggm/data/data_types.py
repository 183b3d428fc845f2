"""What kind of measurement a table holds, as far as its values show."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats

DATA_TYPES = ("continuous", "counts", "compositions")
_ROUNDING = 0.005  # Of a total.
_FEW_VARIABLES = 10  # Up to `_MANY_VARIABLES`, laboratory values and sum scores can pass for counts.
_MANY_VARIABLES = 50
_VERY_MANY_VARIABLES = 200
_MOST_CELLS = 2_000_000
_LEAST_ROWS = 8
_FIRST_ROWS = 20  # They rule most tables out.
_BASES = (np.e, 2.0, 10.0)


class Recognised(NamedTuple):
    data_type: str
    evidence: str
    is_clear: bool = True
    is_logged: bool = False  # Whether the table holds log(1 + count).


def recognise(values: Floats) -> Recognised | None:
    """None for a table that shows no sign of being counts or compositions. Whole numbers alone are no sign."""
    rows = values[:: 1 + values.size // _MOST_CELLS]
    if len(rows) < _LEAST_ROWS or rows.shape[1] < 3 or not np.nanmax(np.abs(rows[:_FIRST_ROWS]), initial=0.0) > 0.0:
        return None
    if are_whole(rows[:_FIRST_ROWS]) and are_whole(rows):
        found = _as_counts(rows)
        if found is not None or _are_rankings(rows[:_FIRST_ROWS]):
            return found
    if counts_behind(rows[:_FIRST_ROWS]) is not None and (counts := counts_behind(rows)) is not None:
        found = _as_counts(counts)
        return found and found._replace(evidence=f"The values are log(1 + count). {found.evidence}", is_logged=True)
    if _closure(rows[:_FIRST_ROWS]) is None or (closure := _closure(rows)) is None:
        return None
    return Recognised("compositions", f"{closure}, so the variables are taken as parts of a whole.")


def counts_behind(values: Floats) -> Floats | None:
    """If the values are log(1 + count) to some usual base, and not whole numbers themselves."""
    if np.nanmin(values) < 0.0 or np.nanmax(values) > 30.0 or are_whole(values):
        return None
    for base in _BASES:
        counts = base**values - 1.0
        is_small = counts < 100.0  # Rounding hides whether larger ones are whole.
        is_telling = (is_small & (counts > 1.5)).any(axis=0)  # A column of zeros and ones would pass for counts.
        if is_telling.mean() > 0.5 and np.abs(counts - counts.round())[is_small].max() < 0.01:
            return np.asarray(counts.round())
    return None


def log_base(values: Floats) -> float | None:
    """Of values that are logarithms of shares."""
    shifted = np.nan_to_num(values[:_FIRST_ROWS] - np.nanmax(values[:_FIRST_ROWS]), nan=-np.inf)
    for base in _BASES:
        totals = np.exp(np.log(base) * shifted).sum(axis=1)
        if totals.std() < _ROUNDING * totals.mean():
            return base
    return None


def _closure(rows: Floats) -> str | None:
    """What shows that each row is known only up to a factor. Where most rows have gaps, those add nothing."""
    rows = rows[(np.abs(rows) > 0.0).any(axis=1)]
    is_whole = ~np.isnan(rows).any(axis=1)
    if 2 * is_whole.sum() > len(rows):
        rows = rows[is_whole]
    if len(rows) < 3:
        return None
    filled = np.nan_to_num(rows)
    if _has_fixed_total(filled):
        totals = filled.sum(axis=1)
        spreads = filled.std(axis=1)
        is_standardised = spreads.std() < _ROUNDING * spreads.mean()  # As microarrays often are.
        if filled.min() >= 0.0:
            total = float(np.median(totals))
            is_round = abs(np.log10(total) - round(np.log10(total))) < 0.01
            may_be_logs = filled.max() <= 30.0 and not is_round and not are_whole(filled)  # Of normalised arrays.
            return None if may_be_logs else f"Every row sums to {total:,.4g}"
        is_centred = np.abs(totals).max() < 0.1 * spreads.mean()
        return "Every row sums to zero, as log-ratios do" if is_centred and not is_standardised else None
    base = log_base(rows)
    if base is not None and _has_fixed_total(np.nan_to_num(base ** (rows - np.nanmax(rows)))):
        return "Every row holds the logarithms of shares of one total"
    return None


def _has_fixed_total(rows: Floats) -> bool:
    """Whether the rows' sums vary far less than independent columns would make them, rounding aside.

    The two that vary most are not counted: they might only mirror each other, among variables in smaller units.
    """
    variances = np.sort(rows.var(axis=0))
    typical = np.median(variances[variances > 0.0]) if variances.any() else 0.0
    return bool(rows.sum(axis=1).var() < min(0.02 * variances[:-2].sum(), typical))


def _are_rankings(rows: Floats) -> bool:
    """Whether all rows hold the same numbers, as the indicators of a category do too."""
    ordered = np.sort(rows, axis=1)
    return bool((ordered == ordered[0]).all(axis=1).mean() > 0.5)


def _as_counts(rows: Floats) -> Recognised | None:
    rows = np.nan_to_num(rows)
    rows = rows[rows.any(axis=1)]
    rows = rows[:, rows.any(axis=0)]
    size = rows.shape[1]
    if size < _FEW_VARIABLES or len(rows) < _LEAST_ROWS or rows.min() < 0.0 or not _are_unbounded(rows):
        return None
    if np.mean(rows.var(axis=0) >= 0.7 * rows.mean(axis=0)) < 0.9:  # Counts vary at least as Poisson's do.
        return None
    totals = rows.sum(axis=1)
    if not np.ptp(totals):
        return Recognised("counts", f"The values are whole numbers that sum to {totals[0]:,.0f} in every row: counts.")
    if not _share_a_factor(rows) or (size < _MANY_VARIABLES and rows.max() <= 100.0):
        return None
    evidence = "The values are whole numbers that vary as counts do, and rise and fall together with their row's total."
    # Sum scores stay small, and laboratory values are never zero.
    is_unlike_others = rows.max() > 100.0 and rows.min() == 0.0
    if size < (_MANY_VARIABLES if is_unlike_others else _VERY_MANY_VARIABLES):
        return Recognised("counts", evidence, is_clear=False)
    return Recognised("counts", f"{evidence} So they are taken as counts of uneven depth.")


def _are_unbounded(rows: Floats) -> bool:
    """Scores on one scale share a ceiling, and thresholded intensities a floor above zero."""
    highest = rows.max(axis=0)
    floor = rows.min()
    has_floor = floor > 0.0 and np.mean(rows.min(axis=0) == floor) > 0.25
    return bool(highest.max() > max(1.5 * np.median(highest), 10.0) and not has_floor)


def _share_a_factor(rows: Floats) -> bool:
    """Whether the mean correlation of the largest variables' logarithms is clearly positive."""
    logs = np.log1p(rows[:, np.argsort(-rows.mean(axis=0), kind="stable")[:200]])
    logs = logs[:, logs.std(axis=0) > 0.0]
    n_rows, size = logs.shape
    standardised = (logs - logs.mean(axis=0)) / logs.std(axis=0)
    mean = (standardised.sum(axis=1).var() - size) / max(size * (size - 1), 1)
    return bool(mean > 0.03 + 5.0 / max(size, 1) * np.sqrt(2.0 / n_rows))


def are_whole(rows: Floats) -> bool:
    return not (rows % 1.0 > 0.0).any()
