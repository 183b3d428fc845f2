"""Partial correlations of all pairs, from each variable's regression on a set that all groups share.

The set is chosen from the pooled rows. If it misses a neighbour and the groups do not differ, their estimates are
off alike, whatever its size, so the bias cancels in a difference. Penalised estimates for each group would not do that.
"""

import math
from typing import Any

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations import pairwise
from jointggm.runtime.jit import kernel
from jointggm.runtime.lapack import invert
from jointggm.runtime.threads import Team
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.least_squares import least_squares

_RIDGE = 2e-6  # Keeps a duplicated column from dividing by zero.
_LARGEST = 0.999
_LENIENCE = 1.3  # Noise reaches about 2. A needless predictor costs less than a missed one.


def covariance(rows: Floats) -> Floats:
    """Of rows that are about standardised. It is positive definite."""
    matrix = pairwise.pearson(rows - rows.mean(axis=0), None)
    matrix.flat[:: len(matrix) + 1] += _RIDGE
    return matrix


def impute(rows: Floats, observed: Bools, rng: np.random.Generator) -> None:
    """Draw each missing cell from its regression on the pooled rows, again and again.

    Estimates from each group's own cells would be noisier in the group with more gaps, and no permutation shows that.
    """
    gaps = {j: np.flatnonzero(~column) for j, column in enumerate(observed.T) if not column.all()}
    matrix = pairwise.pearson(rows, observed)
    np.fill_diagonal(matrix, 1.0)
    pairwise.temper(matrix, counts := pairwise.pair_counts(observed), counts.mean())
    pairwise.repair(matrix)
    matrix = 0.98 * matrix + 0.02 * np.eye(len(matrix))
    for sweep in range(20):
        if sweep % 5 == 0:
            sets = conditioning_sets(matrix, len(rows), counts.mean())
        to_residuals = residual_map(matrix, sets)[0]
        weights = to_residuals if sets is None else to_residuals.toarray()
        spreads = np.sqrt(np.einsum("ij,ij->i", to_residuals @ matrix, weights))
        for j, missing in gaps.items():
            rows[missing, j] += spreads[j] * rng.normal(size=len(missing)) - rows[missing] @ weights[j]
        matrix = covariance(rows) if sweep >= 3 else matrix


def with_pairs(sets: Coefficients, pairs: Ints) -> Coefficients:
    """Each variable of these pairs becomes a predictor of the other."""
    size = len(sets.starts) - 1
    keys = np.unique(np.concatenate([sets.responses * size + sets.predictors, pairs @ [size, 1], pairs @ [1, size]]))
    return Coefficients(
        np.searchsorted(keys // size, np.arange(size + 1)), (keys % size).astype(np.int64), np.ones((len(keys), 1))
    )


def conditioning_sets(pooled: Floats, n_total: float, n_least: float) -> Coefficients | None:
    """Each variable's predictors. None if the smallest group can afford all other variables."""
    size = len(pooled)
    if n_least >= 3 * size + 10:
        return None
    least = _LENIENCE * math.log(size) / n_total
    sets = [_forward_selection(pooled, j, least, max(int(n_least / 4.0), 1)) for j in range(size)]
    return Coefficients.joined(np.array(list(map(len, sets))), sets, [np.ones((len(own), 1)) for own in sets])


def _forward_selection(matrix: Floats, j: int, least: float, most: int) -> Ints:
    """Add the best predictor of variable j, while it explains the share `least` of what is left."""
    basis, covariances, variances, chosen = (
        np.empty((most, len(matrix))),
        matrix[j].copy(),
        matrix.diagonal().copy(),
        list[int](),
    )
    for count in range(most):
        gains = covariances**2 / np.maximum(variances, _RIDGE)
        gains[[j, *chosen]] = 0.0
        if gains[best := int(gains.argmax())] <= least * max(variances[j], 0.05):
            break
        basis[count] = (matrix[best] - basis[:count, best] @ basis[:count]) / math.sqrt(max(variances[best], _RIDGE))
        covariances -= basis[count, j] * basis[count]
        variances -= basis[count] ** 2
        chosen.append(best)
    return np.array(chosen, dtype=np.int64)


def residual_map(matrix: Floats, sets: Coefficients | None) -> tuple[Any, Floats]:
    """I − B for the least squares on these sets, dense or sparse, and the size of each."""
    size = len(matrix)
    if sets is None:
        inverse = matrix.copy()
        invert(inverse)
        return inverse / inverse.diagonal()[:, None], np.full(size, size - 1.0)
    fit = least_squares(matrix[None], matrix.diagonal()[None].copy(), sets, np.array([size]), Team())
    return fit.coefficients.residual_map(0), fit.sizes[0].astype(float)


def fisher_z(matrix: Floats, to_residuals: Any) -> tuple[Floats, Floats]:
    """For each pair i < j, its partial correlation on Fisher's scale, and the correlation of its residuals."""
    dense = to_residuals if isinstance(to_residuals, np.ndarray) else to_residuals.toarray()
    products = to_residuals @ np.ascontiguousarray((to_residuals @ matrix).T)
    results = np.empty((2, math.comb(len(matrix), 2)))
    _debias(products, dense, results[0], results[1])
    return np.arctanh(results[0]), results[1]


@kernel
def _debias(products: Floats, to_residuals: Floats, partial: Floats, raw: Floats) -> None:
    """Put back into each of two residuals what its regression took from the other, and correlate them.

    As in Liu (2013), errors in the coefficients then count only to second order.
    """
    n = 0
    for i in range(len(products)):
        for j in range(i + 1, len(products)):
            a, b = -to_residuals[i, j], -to_residuals[j, i]
            ii, jj, ij = products[i, i], products[j, j], products[i, j]
            raw[n] = estimate = ij / math.sqrt(ii * jj)
            if a != 0.0 or b != 0.0:
                variances = (ii + 2.0 * a * ij + a * a * jj) * (jj + 2.0 * b * ij + b * b * ii)
                estimate = (ij * (1.0 + a * b) + a * jj + b * ii) / math.sqrt(max(variances, 1e-300))
            partial[n] = min(max(estimate, -_LARGEST), _LARGEST)
            n += 1
