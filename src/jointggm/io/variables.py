"""Which columns of numbers are variables, and what their values mean."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from jointggm.arrays import Floats
from jointggm.data.data_types import are_whole
from jointggm.errors import InputError, listing
from jointggm.io.headers import key

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|index|pid|nr|no|sub|"
    r"(participant|subject|subj|respondent|response|patient|sample|case|record|user|row|person)"
    r"[ _.-]?(id|nr|no|num|number)?)|.*[a-z]I[Dd]"
)


def named(names: list[str], wanted: Sequence[str], notes: list[str]) -> list[int]:
    """The positions of the wanted variables, in the order of the list."""
    index = {key(name): n for n, name in reversed(list(enumerate(names)))} | {name: n for n, name in enumerate(names)}
    places = {name: index.get(name.strip(), index.get(key(name))) for name in wanted}
    found = list(dict.fromkeys(n for n in places.values() if n is not None))
    if not found:
        raise InputError(f"None of the `variables` {listing(wanted)} is among the data's {listing(names)}.")
    if absent := [name for name, n in places.items() if n is None]:
        notes.append(f"Asked for, but not among the variables: {listing(absent)}.")
    return found


def without_identifiers(values: Floats, names: list[str], notes: list[str]) -> list[int]:
    """An identifier is whole numbers, and either is called one or counts the rows."""
    counts_rows = (np.diff(values[:12], axis=0) == 1.0).all(axis=0) & (len(values) >= 12)
    suspects = [n for n, name in enumerate(names) if counts_rows[n] or _IDENTIFIER.fullmatch(name)]
    whole = [n for n in suspects if are_whole(values[:, n])]
    found = {n for n in whole if len(np.unique(values[:, n])) > min(11, len(values) - 1)}  # A scale has fewer values.
    if found:
        notes.append(f"Left out as identifiers: {listing(names[n] for n in sorted(found))}.")
    return [n for n in range(len(names)) if n not in found]


def logarithms(values: Any, names: list[str], notes: list[str]) -> Any:
    """A sparse table stays sparse."""
    is_negative = (values < 0.0).sum(axis=0) > 0
    if is_negative.any():
        raise InputError(
            f"`log` needs values of 0 or more, but {names[is_negative.argmax()]!r} is negative. Are these "
            "logarithms already?"
        )
    offset = int(issparse(values) or (values == 0.0).any())
    notes.append(f"Took the logarithm, log2({'x + 1' if offset else 'x'}).")
    return values.log1p() / np.log(2.0) if issparse(values) else np.log2(values + offset)


def variances(values: Floats) -> Floats:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nan_to_num(np.nanvar(values, axis=0))
