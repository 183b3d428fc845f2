"""Matrices that users pass in, above all covariances in place of rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointggm.arrays import Floats
from jointggm.correlations.pairwise import repair
from jointggm.data.groups import order_groups
from jointggm.data.rows import column_names, default_names, unmasked
from jointggm.data.summary import Summary, fitted_scales, unmeasured_notes
from jointggm.errors import InputError, listing
from jointggm.runtime.lapack import log_determinant

ROUNDING = 1e-6  # In a correlation. Single precision and six printed digits stay within it.
_PRINTED = 0.01  # What two printed decimals can do to an eigenvalue, over the root of the size.


def summarise_covariances(covariances: Any, n_samples: Any, order: Sequence[Any] | None, scale: str | None) -> Summary:
    by_label = labelled_matrices(covariances)
    labels = pd.Series(list(by_label)).to_numpy()
    groups, positions = order_groups(labels, order)
    counts = by_group(n_samples, labels, "n_samples")[positions]
    if (counts < 2).any():
        raise InputError(f"`n_samples` must be at least 2, and is not for {listing(groups.labels[counts < 2])}.")
    variables, given = _aligned(by_label)
    titles = [f"The covariance of group {str(label)!r}" for label in groups.labels]
    stack = np.array([square_matrix(given[k], variables, title) for k, title in zip(positions, titles, strict=True)])
    for matrix, title in zip(stack, titles, strict=True):
        _check_entries(matrix, variables, title)

    variances = stack.diagonal(axis1=1, axis2=2).copy()
    scales = fitted_scales(variances, counts, scale, variables)
    measured = variances > 0.0
    notes = unmeasured_notes(measured, variables, groups)
    for matrix, factors, is_measured, title in zip(stack, scales, measured, titles, strict=True):
        if matrix[~is_measured].any():
            raise InputError(f"{title} is indefinite: a variable with no variance has a covariance.")
        matrix[~is_measured, ~is_measured] = 1.0
        notes += _make_definite(matrix, variables, title)
        matrix[:] = (matrix + matrix.T) / np.outer(2.0 * factors, factors)
    return Summary(
        variables=variables,
        groups=groups,
        scale=scale,
        correlation="pearson",
        n_samples=counts,
        n_effective=counts,
        scales=scales,
        variances=stack.diagonal(axis1=1, axis2=2).copy(),
        deviations=np.sqrt(np.where(measured, variances, 1.0)),
        measured=measured,
        source=stack,
        notes=tuple(notes),
    )


def labelled_matrices(covariances: Any) -> Mapping[Any, Any]:
    """One matrix, a stack or a list of them, or a mapping, as a mapping from the groups' labels."""
    if not isinstance(covariances, Mapping):
        is_sequence = isinstance(covariances, list | tuple | np.ndarray)
        is_stack = is_sequence and all(np.ndim(part) == 2 for part in covariances)
        covariances = dict(enumerate(covariances if is_stack else [covariances]))
    if not covariances:
        raise InputError("There must be at least one covariance matrix.")
    return dict(covariances)


def _aligned(by_label: Mapping[Any, Any]) -> tuple[list[str], list[Any]]:
    """The variables, and the matrices. Data frames may each have variables of their own."""
    given = list(by_label.values())
    if not all(isinstance(matrix, pd.DataFrame) for matrix in given):
        size = len(given[0]) if hasattr(given[0], "__len__") else 1
        return column_names(given[0]) or default_names(size), given
    variables = list(dict.fromkeys(name for matrix in given for name in column_names(matrix) or []))
    return variables, [_among(variables, matrix, label) for label, matrix in by_label.items()]


def _among(variables: list[str], matrix: pd.DataFrame, label: Any) -> pd.DataFrame:
    """A group that lacks a variable has no variance in it."""
    own = column_names(matrix) or []
    square = pd.DataFrame(square_matrix(matrix, own, f"The covariance of group {str(label)!r}"), own, own)
    return square.reindex(index=variables, columns=variables, fill_value=0.0)


def by_group(numbers: Any, labels: np.ndarray, option: str) -> Floats:
    """One positive number for each group, from one for all, a sequence, or a mapping from the labels."""
    try:
        if isinstance(numbers, Mapping) or (isinstance(numbers, pd.Series) and set(numbers.index) == set(labels)):
            numbers = [numbers[label] for label in labels]
        values = np.asarray(numbers, dtype=float)
    except (KeyError, TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape not in ((), labels.shape) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"`{option}` must be a positive number for each of the groups {listing(labels)}.")
    return np.full(len(labels), values)


def square_matrix(matrix: Any, variables: list[str], title: str) -> Floats:
    """A matrix with a row and a column for each variable. A data frame is matched to them by name."""
    try:
        values = np.asarray(unmasked(matrix), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{title} must be a matrix of numbers.") from None
    if values.shape != (len(variables), len(variables)) or not variables:
        raise InputError(f"{title} must have shape {(len(variables), len(variables))}, not {values.shape}.")
    columns = column_names(matrix)
    if columns is None or (columns != variables and isinstance(matrix.columns, pd.RangeIndex)):
        return values
    rows = [str(name) for name in matrix.index] if isinstance(matrix, pd.DataFrame) else columns
    if set(rows) != set(columns) and isinstance(matrix.index, pd.RangeIndex):
        rows = columns
    if absent := sorted(set(variables) - (set(rows) & set(columns))):
        raise InputError(f"{title} has no row or column for {listing(absent)}.")
    return values[np.ix_(pd.Index(rows).get_indexer(variables), pd.Index(columns).get_indexer(variables))]


def is_positive_definite(covariance: Floats, margin: float = 0.0) -> bool:
    """Whether every eigenvalue of the correlation matrix is above `margin`."""
    spreads = np.sqrt(covariance.diagonal())
    correlation = np.ascontiguousarray(covariance / np.outer(spreads, spreads))
    np.fill_diagonal(correlation, 1.0 - margin)
    return not math.isnan(log_determinant(correlation))


def _check_entries(matrix: Floats, variables: list[str], title: str) -> None:
    if not np.isfinite(matrix).all():
        raise InputError(f"{title} is missing or infinite {where(~np.isfinite(matrix), variables)}.")
    if matrix.diagonal().min() < 0.0:
        name = variables[matrix.diagonal().argmin()]
        raise InputError(f"{title} is not positive semidefinite: {name!r} has a negative variance.")


def _make_definite(matrix: Floats, variables: list[str], title: str) -> list[str]:
    """Repair no more than rounding can have done, as in a published table. Returns the notes on that."""
    spreads = np.sqrt(matrix.diagonal())
    if (uneven := np.abs(matrix - matrix.T) > ROUNDING * np.outer(spreads, spreads)).any():
        raise InputError(f"{title} is not symmetric {where(uneven, variables)}.")
    if is_positive_definite(matrix, margin=-ROUNDING * math.sqrt(len(matrix))):
        return []
    is_printed = (matrix.diagonal() == 1.0).all() and np.array_equal(matrix, matrix.round(4))
    if not is_printed or not is_positive_definite(matrix, margin=-_PRINTED * math.sqrt(len(matrix))):
        raise InputError(f"{title} is indefinite. No data have it: a covariance is positive semidefinite.")
    return [
        f"{title} was repaired to be positive semidefinite, which moved no entry by more than {repair(matrix):.2g}."
    ]


def where(mask: np.ndarray, variables: list[str]) -> str:
    i, j = np.unravel_index(mask.argmax(), mask.shape)
    return f"at ({variables[i]!r}, {variables[j]!r})"
