"""An array or data frame of samples as a checked matrix with names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jointggm.arrays import Floats
from jointggm.errors import InputError, listing

MAX_VARIABLES = 200_000
_SEVERAL_TABLES = (
    "X must be one table, and not several. If each is a group's or a subject's rows, stack them with np.vstack, and "
    "label each row in y or `subjects`. If each is a covariance or correlation matrix, pass them to `fit_covariances`."
)


def numeric_rows(X: Any) -> tuple[Floats, list[str]]:
    """The values of a table, with NaN for a missing cell, and its column names."""
    names = column_names(X)
    values = _array_values(X) if names is None else _frame_values(as_frame(X), names)
    for axis, noun in enumerate(["sample", "feature"]):
        if not values.shape[axis]:
            raise InputError(f"X has 0 {noun}(s) (shape={values.shape}) while a minimum of 1 is required.")
    if values.shape[1] > MAX_VARIABLES:
        raise InputError(
            f"{values.shape[1]:,} variables are past the limit of {MAX_VARIABLES:,}. Are the samples in rows?"
        )
    names = names or default_names(values.shape[1])
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"Column {names[column]!r} has an infinite value (inf) in row {row + 1}.")
    return values, names


def unmasked(values: Any) -> Any:
    """A masked array with NaN in its masked cells. Anything else is left as it is."""
    if isinstance(values, list | tuple) and any(isinstance(part, np.ma.MaskedArray) for part in values):
        return [unmasked(part) for part in values]
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas or polars frame or column, an array or a mapping, with each column of its own type."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "columns"):
        return pd.DataFrame(table.to_numpy(), columns=table.columns).infer_objects()
    return pd.DataFrame(unmasked(table)).infer_objects()


def _array_values(X: Any) -> Floats:
    if issparse(X):
        raise InputError("X is a sparse matrix, and a dense one is required. Convert it with X.toarray().")
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) == 2):
        raise InputError(_SEVERAL_TABLES)
    try:
        values = np.asarray(unmasked(X))
    except ValueError:
        raise InputError("The rows of X differ in length. Mark a missing cell with NaN.") from None
    if values.ndim > 2:
        raise InputError(_SEVERAL_TABLES)
    if values.ndim < 2:
        raise InputError(f"X has shape {values.shape}. Reshape your data to a row for each sample.")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    return _frame_values(pd.DataFrame(values), default_names(values.shape[1]))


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


def _frame_values(frame: pd.DataFrame, names: list[str]) -> Floats:
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "mM":
            raise InputError(f"Column {names[position]!r} holds dates or durations, not numbers.")
        if dtype.kind == "c":
            raise InputError(f"Complex data not supported: column {names[position]!r} is not real numbers.")
        if dtype.kind not in "biuf":
            _refuse_text(frame.iloc[:, position], names[position])
    values: Floats = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return values


def _refuse_text(column: pd.Series, name: str) -> None:
    for row, cell in column.reset_index(drop=True).dropna().items():
        try:
            float(cell)
        except ValueError:
            raise InputError(f"Column {name!r} has the text {cell!r} in row {row + 1}.") from None
