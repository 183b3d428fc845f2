"""An array or data frame of samples as a checked matrix with names."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from jointggm.arrays import Floats
from jointggm.errors import InputError, listing


def numeric_rows(X: Any) -> tuple[Floats, list[str]]:
    """The values of a table, with NaN for a missing cell, and its column names."""
    names = column_names(X)
    if names is not None:
        X = _frame_values(as_frame(X), names)
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
    values = X if is_plain else _converted(X)  # scikit-learn's checks take as long as a small fit.
    names = names or default_names(values.shape[1])
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"Column {names[column]!r} has an infinite value (inf) in row {row + 1}.")
    return values, names


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas or polars frame or column, an array or a mapping, with each column of its own type."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "columns"):
        return pd.DataFrame(table.to_numpy(), columns=table.columns).infer_objects()
    return pd.DataFrame(table).infer_objects()


def _converted(X: Any) -> Any:
    try:
        return check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        if np.asarray(X, dtype=object).ndim == 2:
            table = pd.DataFrame(X)
            _frame_values(table, default_names(table.shape[1]))  # Names the column, if text is the cause.
        raise InputError(str(error)) from None


def column_names(table: Any) -> list[str] | None:
    """None unless the table is a data frame."""
    return distinct_names(table.columns) if hasattr(table, "columns") else None


def distinct_names(names: Sequence[Any]) -> list[str]:
    texts = [str(name) for name in names]
    if len(set(texts)) < len(texts):
        repeated = [name for name, count in Counter(texts).items() if count > 1]
        raise InputError(f"Variables need distinct names, but these repeat: {listing(repeated)}.")
    return texts


def default_names(count: int) -> list[str]:
    return list(_default_names(count))


@lru_cache(maxsize=4)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))


def _frame_values(frame: pd.DataFrame, names: list[str]) -> Any:
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "mM":
            raise InputError(f"Column {names[position]!r} holds dates or durations, not numbers.")
        if dtype.kind not in "biufc":
            column = frame.iloc[:, position].astype(object)
            is_text = (pd.to_numeric(column, errors="coerce").isna() & column.notna()).to_numpy()
            if is_text.any():
                row = int(is_text.argmax())
                raise InputError(f"Column {names[position]!r} has the text {column.iloc[row]!r} in row {row + 1}.")
    is_complex = any(dtype.kind == "c" for dtype in set(frame.dtypes))
    return frame.to_numpy(dtype=complex if is_complex else np.float64, na_value=np.nan)
