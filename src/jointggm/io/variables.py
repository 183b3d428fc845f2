"""Which columns of numbers are variables, and what their values mean."""

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.errors import InputError, listing
from jointggm.io.delimited import key

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|index|(participant|subject|subj|respondent|response|patient|sample|case|record|user|row|person)"
    r"[ _.-]?(id|nr|no|num|number)?)|.*[a-z]I[Dd]"
)
_CODES = (-9999, -999, -99, -98, -88, -77, -9, -8, -1, 9, 77, 88, 98, 99, 999, 9999)


def named(names: list[str], wanted: Sequence[str], notes: list[str]) -> list[int]:
    """The positions of the wanted variables, in the order of the list."""
    index = {key(name): n for n, name in reversed(list(enumerate(names)))} | {name: n for n, name in enumerate(names)}
    places = {name: index.get(name.strip(), index.get(key(name))) for name in wanted}
    if not (found := list(dict.fromkeys(n for n in places.values() if n is not None))):
        raise InputError(f"None of the `variables` {listing(wanted)} is among the data's {listing(names)}.")
    if absent := [name for name, n in places.items() if n is None]:
        notes.append(f"Asked for, but not among the variables: {listing(absent)}.")
    return found


def without_identifiers(values: Floats, names: list[str], notes: list[str]) -> list[int]:
    """An identifier is whole numbers, and either is called one or counts the rows."""
    counts_rows = (np.diff(values[:12], axis=0) == 1.0).all(axis=0) & (len(values) >= 12)
    suspects = [n for n, name in enumerate(names) if counts_rows[n] or _IDENTIFIER.fullmatch(name)]
    found = {n for n in suspects if not (values[:, n] % 1.0 > 0.0).any()}
    if found:
        notes.append(f"Left out as identifiers: {listing(names[n] for n in sorted(found))}.")
    return [n for n in range(len(names)) if n not in found]


def mark_missing(values: Floats, codes: Collection[str], notes: list[str]) -> None:
    numbers = [float(code.replace(",", ".")) for code in codes if re.fullmatch(r"[-+]?\d+([.,]\d*)?", code.strip())]
    if numbers and (is_code := np.isin(values, numbers)).any():
        values[is_code] = np.nan
        notes.append(f"Took {is_code.sum():,} cells of {listing(codes)} as missing.")


def refuse_undeclared_codes(values: Floats, names: list[str]) -> None:
    """Refuse a usual code for a missing answer, if it mostly lies far outside all other values of its column."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        suspects = np.flatnonzero(np.isin(np.fmin.reduce(values), _CODES) | np.isin(np.fmax.reduce(values), _CODES))
        if not len(suspects):
            return
        some = values[:, suspects]
        others = np.where(np.isin(some, [code for code in _CODES if abs(code) > 9]), np.nan, some)
        for code in _CODES:
            has_code, rest = (some == code).any(axis=0), np.where(others == code, np.nan, others)
            low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
            gap = np.maximum(low - code, code - high)
            is_scale = ~(rest % 1.0 > 0.0).any(axis=0) & (low >= 0) & (high <= 10) & (high > low)
            is_far = has_code & np.where(
                is_scale, gap >= 2, (gap > 2.0 * (high - low)) & (high > low) & (abs(code) > 9)
            )
            if is_far.any() and (some[:, is_far] == code).sum() > 0.5 * (values == code).sum():
                raise InputError(
                    f"{code} in {listing(names[n] for n in suspects[is_far])} lies far from the other values, and "
                    f"looks like a code for a missing one. If it is, give `missing` {code}. If not, give "
                    "`missing` none."
                )


def logarithms(values: Floats, names: list[str], notes: list[str]) -> Floats:
    if (is_negative := (values < 0.0).any(axis=0)).any():
        raise InputError(
            f"`log` needs values of 0 or more, but {names[is_negative.argmax()]!r} is negative. Are these "
            "logarithms already?"
        )
    offset = int((values == 0.0).any())
    notes.append(f"Took the logarithm, log2({'x + 1' if offset else 'x'}).")
    return np.log2(values + offset)


def most_variable(values: Floats, count: int, notes: list[str]) -> list[int]:
    if options.count("top", count) >= values.shape[1]:
        return list(range(values.shape[1]))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        variances = np.nan_to_num(np.nanvar(values, axis=0))
    notes.append(f"Kept the {count:,} of {values.shape[1]:,} variables with the largest variance.")
    return sorted(np.argsort(-variances, kind="stable")[:count].tolist())
