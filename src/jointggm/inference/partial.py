"""Partial correlations of all pairs, from each variable's regression on a set that all groups share.

The set is chosen from the pooled rows, blind to the groups. If it misses a neighbour, every group's estimate is
off alike, whatever its size, so the bias cancels in a difference. Penalised estimates for each group would not do that.
"""

import math
from typing import Any

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.correlations import pairwise
from jointggm.penalties.coupling import SEPARATE
from jointggm.runtime.jit import kernel
from jointggm.runtime.lapack import invert
from jointggm.runtime.threads import Team
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.joint import regress
from jointggm.solvers.regression.least_squares import least_squares

_RIDGE = 2e-6  # Keeps a duplicated column from dividing by zero.
_LARGEST = 0.999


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


def conditioning_sets(pooled: Floats, n_total: float, n_least: float, team: Team) -> Coefficients | None:
    """Each variable's predictors, strongest first. None if the smallest group can afford all other variables."""
    size = len(pooled)
    if n_least >= 3 * size + 10:
        return None
    strengths = np.full(size, math.sqrt(2.0 * math.log(size) / n_total))
    for _ in range(2):  # The second time, each in proportion to its regression's noise.
        penalties = 0.8 * np.sqrt(np.outer(strengths, strengths))
        fit = regress(pooled[None], np.ones(1), SEPARATE, penalties, 1e-2, 1000, team)
        strengths = np.sqrt(2.0 * math.log(size) / n_total * np.maximum(fit.residual_variances[0], 0.05))
    starts, predictors, values = fit.coefficients
    order = np.lexsort((-np.abs(values[:, 0]), fit.coefficients.responses))
    order = order[np.arange(len(order)) - starts[fit.coefficients.responses] < max(n_least / 4.0, 1.0)]
    return Coefficients(
        np.searchsorted(fit.coefficients.responses[order], np.arange(size + 1)), predictors[order], values[order]
    )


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
