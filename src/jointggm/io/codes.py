"""Codes that stand for a missing answer."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointggm.arrays import Bools, Floats
from jointggm.errors import InputError, listing
from jointggm.io.headers import key

_LARGE = (-9999, -999, -99, -98, -97, -88, -77, 77, 88, 97, 98, 99, 999, 9999)
_SMALL = {-9: (-8, -7), -8: (-9, -7), -1: (), 9: (8,)}  # With those that often come beside each.
_MANY_VARIABLES = 200
_MANY_COUNTS = 24


class Codes(NamedTuple):
    declared: list[str]
    refuses_others: bool  # Whether what looks like a further code is an error.

    def within(self, column: pd.Series) -> Bools:
        """Which cells of a column of text are codes. "-99.0" is the code -99."""
        if not self.declared:
            return np.zeros(len(column), dtype=bool)
        texts = set(map(key, self.declared))
        found = [cell for cell in column.dropna().unique() if key(cell) in texts or _number(cell) in self._numbers()]
        return np.asarray(column.isin(found))

    def check_labels(self, labels: pd.Series) -> None:
        if not self.refuses_others:
            return
        for number in map(_number, labels.dropna().unique()):
            if number < 0 and number in _LARGE:
                _refuse(number, [str(labels.name)])

    def cleared(self, values: Floats) -> Floats:
        """A copy with NaN for the codes, if there are any."""
        return np.where(np.isin(values, self._numbers()), np.nan, values) if self._numbers() else values

    def clear(self, values: Floats, names: list[str], notes: list[str]) -> None:
        """Overwrite the codes with NaN."""
        if self._numbers():
            is_code = np.isin(values, self._numbers())
            if is_code.any():
                values[is_code] = np.nan
                notes.append(f"Took {is_code.sum():,} cells of {listing(self.declared)} as missing.")
        if self.refuses_others:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                _refuse_strays(values, names)

    def _numbers(self) -> list[float]:
        return [number for number in map(_number, self.declared) if np.isfinite(number)]


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _refuse_strays(values: Floats, names: list[str]) -> None:
    """Refuse a usual code that lies apart from all other values of its column."""
    codes = [*_LARGE, *_SMALL]
    suspects = np.flatnonzero(np.isin(np.fmin.reduce(values), codes) | np.isin(np.fmax.reduce(values), codes))
    some = values[:, suspects]
    for code in (code for code in codes if (some == code).any()):
        rest = np.where(np.isin(some, [*_LARGE, code, *_SMALL.get(code, ())]), np.nan, some)
        low = np.fmin.reduce(rest)
        high = np.fmax.reduce(rest)
        gap = np.maximum(low - code, code - high)
        is_scale = ~(rest % 1.0 > 0.0).any(axis=0) & (low >= -3) & (high <= 10)
        is_apart = is_scale & (gap >= 2)
        if code in _LARGE:
            is_apart |= gap > 2.0 * (high - low)
        if code <= -9:
            is_apart |= low >= 0
        is_apart &= (some == code).any(axis=0) & (high > low)
        # Among many counts, some are bound to look like codes.
        least = 0.5 * (values == code).sum() if is_apart.any() and _are_many_counts(values) else 0
        if (some[:, is_apart] == code).sum() > least:
            _refuse(code, [names[n] for n in suspects[is_apart]])


def _are_many_counts(values: Floats) -> bool:
    """Too many columns for a questionnaire, or dozens that start at zero and pass any rating scale."""
    is_count = (np.fmin.reduce(values) == 0.0) & (np.fmax.reduce(values) > 10.0)
    return values.shape[1] > _MANY_VARIABLES or int(np.count_nonzero(is_count)) > _MANY_COUNTS


def _refuse(code: float, names: list[str]) -> None:
    raise InputError(
        f"{code:g} in {listing(names)} looks like a code for a missing value. If it is, give `missing` {code:g}. "
        "If not, give `missing` none."
    )
