"""Pearson's correlation with missing cells, and what such a matrix needs before it can be fitted."""

import math

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.runtime.lapack import log_determinant

THIN = 0.7  # Below this share of the usual count, a pair's noise would pass for an edge.
_LEAST_EIGENVALUE = 1e-3


def pearson(rows: Floats, observed: Bools | None, out: Floats | None = None) -> Floats:
    """`rows` are standardised, and zero where missing."""
    products: Floats = np.matmul(rows.T, rows, out=out)
    if observed is None:
        products *= 1.0 / len(rows)
        return products
    # Take what the rows with gaps lack from the sums over all rows.
    gappy = _gappy(observed)
    some = rows[gappy]
    gaps = 1.0 - observed[gappy]
    counts = np.maximum(pair_counts(observed), 1.0)
    sums = (np.ones(len(rows)) @ rows)[:, None] - some.T @ gaps
    squares = products.diagonal()[:, None] - (some * some).T @ gaps - sums * sums / counts
    spreads = np.sqrt(np.maximum(squares * squares.T, 0.0))
    products -= sums * sums.T / counts
    products /= np.where(spreads > 1e-7 * counts, spreads, np.inf)
    return products


def pair_counts(observed: Bools) -> Floats:
    seen = observed[_gappy(observed)].astype(np.float32 if len(observed) < 2**24 else float)
    return (seen.T @ seen).astype(float) + (len(observed) - len(seen))


def _gappy(observed: Bools) -> Bools:
    is_gappy = np.zeros(len(observed), dtype=bool)
    is_gappy[np.flatnonzero(~observed) // observed.shape[1]] = True
    return is_gappy


def temper(correlations: Floats, counts: Floats, usual: float) -> int:
    """Shrink the pairs that few rows have, until they are about as noisy as the rest. Returns their number."""
    is_thin = (counts < THIN * usual) & (correlations != 0.0)
    np.fill_diagonal(is_thin, False)
    correlations[is_thin] *= np.sqrt(np.maximum(counts[is_thin] - 2.0, 0.0) / (THIN * usual))
    return int(is_thin.sum()) // 2


def repair(correlations: Floats) -> float:
    """Make a matrix positive semidefinite by lifting its eigenvalues. Returns the largest change of an entry."""
    if not math.isnan(log_determinant(correlations + 1e-9 * np.eye(len(correlations)))):
        return 0.0
    values, vectors = np.linalg.eigh(correlations)
    vectors *= np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    vectors /= np.linalg.norm(vectors, axis=1)[:, None]
    is_linked = np.count_nonzero(correlations, axis=0) > 1  # A variable with no correlations keeps none.
    repaired = (vectors @ vectors.T) * np.outer(is_linked, is_linked)
    np.fill_diagonal(repaired, 1.0)
    change = float(np.abs(repaired - correlations).max())
    correlations[:] = repaired
    return change
