"""Partial correlations of all pairs, from each variable's regression on a set that all groups share.

The set is chosen from the pooled rows, blind to the groups. If it misses a neighbour, every group's estimate is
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


def covariance(rows: Floats, observed: Bools | None) -> Floats:
    """Of rows that are about standardised. It is positive definite."""
    if observed is None:
        matrix = pairwise.pearson(rows - rows.mean(axis=0), None)
    else:
        matrix = pairwise.pearson(rows, observed)
        np.fill_diagonal(matrix, 1.0)
        pairwise.repair(matrix)
    matrix.flat[:: len(matrix) + 1] += _RIDGE
    return matrix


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
