"""Covariates: as a design matrix, and regressed out."""

from typing import Any

import numpy as np
import pandas as pd

from jointggm.arrays import Bools, Floats
from jointggm.data.rows import as_frame
from jointggm.errors import InputError, listing

MAX_LEVELS = 1000


def design_matrix(covariates: Any, n_rows: int, notes: list[str]) -> Floats:
    """Numbers as they are, and a column for each category. A missing value is a category of its own."""
    try:
        frame = as_frame(covariates)
    except ValueError:
        frame = pd.DataFrame()
    if len(frame) != n_rows or not frame.shape[1]:
        raise InputError(f"`covariates` must be a table with a row for each of the {n_rows} rows.")
    blocks = []
    kinds = {"numbers": list[Any](), "categories": list[Any]()}
    for name, column in frame.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        kinds["numbers" if is_number else "categories"].append(name)
        blocks.append((_numbers if is_number else _categories)(column, name))
    described = " and ".join(f"{listing(names)} as {kind}" for kind, names in kinds.items() if names)
    notes.append(f"Adjusted within each group for {described}.")
    if gaps := [name for name, column in frame.items() if column.isna().any()]:
        notes.append(f"Where {listing(gaps)} is missing, that was adjusted for as a category of its own.")
    return np.hstack(blocks)


def _numbers(column: pd.Series, name: Any) -> Floats:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"Covariate {name!r} is infinite in row {np.isinf(values).argmax() + 1}.")
    return np.column_stack([np.nan_to_num(values), np.isnan(values)])


def _categories(column: pd.Series, name: Any) -> Floats:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if len(levels) > min(MAX_LEVELS, 0.7 * len(codes)):
        raise InputError(
            f"Covariate {name!r} is not numbers, and has {len(levels):,} categories: too many to adjust for."
        )
    return np.equal.outer(codes, np.arange(len(levels))).astype(float)


def basis_of(design: Floats) -> Floats:
    """Orthonormal columns that span what the design adds to an intercept."""
    varying = design[:, np.ptp(design, axis=0) > 0.0]
    centred = varying - varying.mean(axis=0)
    vectors, sizes, _ = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), full_matrices=False)
    basis: Floats = vectors[:, sizes > 1e-8]
    return basis


def regress_out(rows: Floats, observed: Bools | None, design: Floats) -> int:
    """Overwrite centred columns, zero where missing, with their residuals. Returns the degrees of freedom spent."""
    basis = basis_of(design)
    gappy = np.empty(0, dtype=int) if observed is None else np.flatnonzero(~observed.all(axis=0))
    kept = rows[:, gappy]
    rows -= basis @ (basis.T @ rows)
    for j, column in zip(gappy, kept.T, strict=True):
        assert observed is not None
        if (seen := observed[:, j]).any():
            own = basis_of(basis[seen].round(12))
            column[seen] -= own @ (own.T @ column[seen])
        rows[:, j] = column
    return basis.shape[1]
