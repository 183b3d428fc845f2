"""Each row's group, and the order of the groups."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointggm.arrays import Ints
from jointggm.data.rows import unmasked
from jointggm.errors import InputError, listing

ONLY_GROUP = "all"


class Groups(NamedTuple):
    labels: np.ndarray
    is_ordered: bool  # Whether their order means something: it was given, or the labels are numbers.
    are_bare_numbers: bool = False  # Whether they are numbers that the user has not declared to be categories.


def encode_groups(y: Any, n_rows: int, order: Sequence[Any] | None = None) -> tuple[Groups, Ints]:
    """The groups, and each row's index among them. With no `y`, all rows are one group."""
    codes, labels = factorize(y, n_rows)
    groups, positions = order_groups(labels, _own_order(y, labels) if order is None else order)
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        groups = groups._replace(are_bare_numbers=False)
    return groups, np.argsort(positions)[codes]


def factorize(y: Any, n_rows: int, option: str = "y", noun: str = "group") -> tuple[Ints, np.ndarray]:
    """Each row's index among the labels, and the labels as they first appear."""
    if y is None:
        return np.zeros(n_rows, dtype=np.int64), np.array([ONLY_GROUP], dtype=object)
    # NumPy would turn a NaN in a list of words into the word "nan".
    values = np.asarray(pd.Series(y) if isinstance(y, list | tuple) and np.ndim(y) == 1 else unmasked(y))
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"{option} must hold one {noun} label for each of the {n_rows} rows, but has shape {values.shape}."
        )
    codes, labels = pd.factorize(values.ravel())
    if (missing := np.flatnonzero(codes < 0)).size:
        raise InputError(f"The {noun} is missing in {len(missing)} of the rows, first in row {missing[0] + 1}.")
    if len({str(label) for label in labels}) < len(labels):
        raise InputError(f"The {noun} labels mix numbers with text that reads the same: {listing(labels)}.")
    return codes, labels


def order_groups(labels: np.ndarray, order: Sequence[Any] | None) -> tuple[Groups, Ints]:
    """The groups in order, and the position in `labels` of each."""
    if order is None:
        numbers = _as_numbers(labels)
        keys = [_natural_key(str(label)) for label in labels] if numbers is None else numbers
        positions = np.array(sorted(range(len(labels)), key=lambda k: (keys[k], str(labels[k]))))
        return Groups(labels[positions], numbers is not None, numbers is not None), positions
    if isinstance(order, str) or not np.iterable(order):
        raise InputError(f"`order` must be a list of the group labels, not {order!r}.")
    index = {label: k for k, label in enumerate(labels)}
    if unknown := [label for label in order if label not in index]:
        raise InputError(f"`order` names {listing(unknown)}, but the groups are {listing(labels)}.")
    positions = np.array([index[label] for label in order], dtype=np.int64)
    counts = np.bincount(positions, minlength=len(labels))
    if (counts != 1).any():
        raise InputError(f"`order` must name each group once, and does not for {listing(labels[counts != 1])}.")
    return Groups(labels[positions], True), positions


def _own_order(y: Any, labels: np.ndarray) -> list[Any] | None:
    """The order of a pandas categorical or polars enum, unless it is just pandas' alphabetical default."""
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        if not dtype.ordered and dtype.categories.is_monotonic_increasing:
            return None
    elif type(dtype).__name__ != "Enum":
        return None
    present = set(labels)
    return [label for label in y.dtype.categories if label in present]


def _as_numbers(labels: np.ndarray) -> list[Any] | None:
    if labels.dtype.kind in "biufmM":
        return list(labels)
    try:
        numbers = [float(label) for label in labels]
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None


def _natural_key(text: str) -> list[Any]:
    """Sorts "day5" before "day10"."""
    return [float(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", text))]


def plain_labels(labels: np.ndarray) -> list[Any]:
    """Labels as JSON can hold them: numbers stay numbers, and all else becomes text."""
    unwrapped = [
        label.item() if isinstance(label, np.generic) and label.dtype.kind in "biuf" else label for label in labels
    ]
    return [label if isinstance(label, int | float) else str(label) for label in unwrapped]
