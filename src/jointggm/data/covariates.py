"""Covariates: encoded, and regressed out."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jointggm.arrays import Bools, Floats, Ints
from jointggm.data.rows import as_frame
from jointggm.errors import InputError
from jointggm.runtime import memory

MAX_CATEGORIES = 1000


class Covariates(NamedTuple):
    """The covariate with the most categories gets no dummy columns: adjusting for it only takes their means."""

    columns: Floats  # (n, c) Numbers, and the dummies of any other categories.
    categories: Ints  # (n,) All zero if there are none, which leaves an intercept.

    def take(self, rows: Ints | Bools | slice) -> "Covariates":
        return Covariates(self.columns[rows], self.categories[rows])

    def dense(self) -> Floats:
        return np.hstack([self.columns, _dummies(self.categories)])

    def means_by(self, units: Ints) -> "Covariates":
        """A row for each unit, in which a category is its share of the unit's rows."""
        averaging = _averaging(units)
        shares = (averaging @ _indicators(self.categories)).toarray()
        means = np.hstack([averaging @ self.columns, shares]).round(9)
        return Covariates(means, np.zeros(len(means), dtype=np.int64))

    def n_varying_within(self, starts: Ints) -> Ints:
        """At most how many terms vary within each stretch of rows."""
        varies = np.maximum.reduceat(self.columns, starts) > np.minimum.reduceat(self.columns, starts)
        stretches = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self.columns)))
        width = self.categories.max() + 1
        n_categories = np.bincount(np.unique(stretches * width + self.categories) // width)
        counts: Ints = varies.sum(axis=1) + n_categories - 1
        return counts


def covariate_table(covariates: Any, n_rows: int) -> pd.DataFrame:
    try:
        table = as_frame(covariates)
    except ValueError:
        table = pd.DataFrame()
    if len(table) != n_rows or not table.shape[1]:
        raise InputError(f"`covariates` must be a table with a row for each of the {n_rows} rows.")
    return table


def encode_covariates(table: pd.DataFrame) -> Covariates:
    """Columns that are not numbers are categories. A missing value is a category of its own."""
    columns = [np.empty((len(table), 0))]
    factors = []
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            columns.append(_numbers(column, name))
        else:
            factors.append(_categories(column, name))
    factors.sort(key=np.max)
    absorbed = factors.pop() if factors else np.zeros(len(table), dtype=np.int64)
    return Covariates(np.hstack([*columns, *map(_dummies, factors)]), absorbed)


def varying_within(table: pd.DataFrame, units: Ints) -> Bools:
    """Whether each column has two values in any unit."""
    codes = np.column_stack([pd.factorize(column)[0] for _, column in table.items()])
    _, firsts, places = np.unique(units, return_index=True, return_inverse=True)
    varies: Bools = (codes != codes[firsts[places]]).any(axis=0)
    return varies


def basis_of(columns: Floats, categories: Ints | None = None) -> Floats:
    """Orthonormal columns that span what these add to an intercept, or to one for each category."""
    varying = columns[:, np.ptp(columns, axis=0) > 0.0]
    centred = varying - varying.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    if categories is not None:
        _subtract_means(centred, categories)
    vectors, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    basis: Floats = vectors[:, sizes > 1e-8]
    return basis


def regress_out(rows: Floats, observed: Bools | None, covariates: Covariates) -> int:
    """Overwrite columns, zero where missing, with their residuals.

    Returns the degrees of freedom spent, beyond one mean.
    """
    gappy = np.empty(0, dtype=int) if observed is None else np.flatnonzero(~observed.all(axis=0))
    originals = rows[:, gappy]
    n_spent = _regress_whole(rows, covariates)
    for j, column in zip(gappy, originals.T, strict=True):
        assert observed is not None
        if (seen := observed[:, j]).any():
            residuals = column[seen, None]
            _regress_whole(residuals, covariates.take(seen))
            column[seen] = residuals[:, 0]
        rows[:, j] = column
    return n_spent


def _regress_whole(rows: Floats, covariates: Covariates) -> int:
    basis = basis_of(covariates.columns, covariates.categories)
    n_categories = _subtract_means(rows, covariates.categories)
    rows -= basis @ (basis.T @ rows)
    return n_categories - 1 + basis.shape[1]


def _subtract_means(rows: Floats, categories: Ints) -> int:
    """Returns the number of categories."""
    n_categories = int(np.count_nonzero(np.bincount(categories)))
    rows -= rows.mean(axis=0) if n_categories == 1 else (_averaging(categories) @ rows)[categories]
    return n_categories


def _indicators(codes: Ints) -> csr_array:
    return csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _averaging(codes: Ints) -> Any:
    """The sparse matrix that takes rows to the mean of each code's."""
    return csr_array((1.0 / np.bincount(codes)[codes], codes, np.arange(len(codes) + 1))).T


def _dummies(codes: Ints) -> Floats:
    present, places = np.unique(codes, return_inverse=True)
    job = f"Adjusting {len(codes):,} rows for a further covariate of {len(present):,} categories"
    memory.require(48.0 * len(codes) * len(present), job, "Merge some categories, or use fewer `covariates`")
    dummies: Floats = _indicators(places).toarray()
    return dummies


def _numbers(column: pd.Series, name: Any) -> Floats:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"Covariate {name!r} is infinite in row {np.isinf(values).argmax() + 1}.")
    missing = np.isnan(values)
    return np.column_stack([np.nan_to_num(values), missing]) if missing.any() else values[:, None]


def _categories(column: pd.Series, name: Any) -> Ints:
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    if len(labels) > min(MAX_CATEGORIES, 0.7 * len(codes)):
        raise InputError(
            f"Covariate {name!r} is not numbers, and has {len(labels):,} categories: too many to adjust for."
        )
    return np.asarray(codes, dtype=np.int64)
