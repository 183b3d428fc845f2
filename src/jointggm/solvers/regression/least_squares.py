"""Each variable's ordinary regression on given predictors, in each group."""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.correlations.gram import Covariances, Gram
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.threads import Team
from jointggm.solvers.regression.coefficients import Coefficients

_DEPENDENT = 1e-7  # A predictor of which the earlier ones leave only this share is passed over.
_LEAST_RESIDUAL = 1e-6


class LeastSquares(NamedTuple):
    coefficients: Coefficients
    unexplained: Floats  # Like its values: the variance of the predictor that the others leave, and 0 if unused.
    residuals: Floats  # (K, p) Variances.
    sizes: Ints  # (K, p) The number of predictors used.


class _Workspace(NamedTuple):
    used: Ints  # Entries of the support.
    inverse: Floats  # Of the Cholesky factor of their covariances.
    vectors: Floats


def least_squares(
    covariances: Covariances, variances: Floats, support: Coefficients, most: Ints, team: Team
) -> LeastSquares:
    """Group k uses the predictors whose value in `support` is not zero, but only the first ``most[k]``."""
    values, unexplained = np.zeros((2, *support.values.shape))
    fit = LeastSquares(
        support._replace(values=values), unexplained, np.empty_like(variances), np.empty(variances.shape, np.int64)
    )
    degrees = np.minimum(np.diff(support.starts), most.max())
    source = (covariances.columns, True) if isinstance(covariances, Gram) else (covariances, False)

    def regress(k: int) -> None:
        longest = int(degrees.max()) + 1
        work = _Workspace(np.empty(longest, dtype=np.int64), np.empty((longest, longest)), np.empty((3, longest)))
        _regress_all(source[0][k], source[1], variances[k], support, k, most[k], work, fit)

    team.for_work(len(variances) * float(degrees @ (degrees + 10.0) ** 2)).map(regress, range(len(variances)))
    return fit


@kernel
def _regress_all(
    source: Floats,
    are_columns: bool,
    variances: Floats,
    support: Coefficients,
    k: int,
    most: int,
    work: _Workspace,
    fit: LeastSquares,
) -> None:
    for j in range(len(variances)):
        size = 0
        for n in range(support.starts[j], support.starts[j + 1]):
            if size < most and support.values[n, k] != 0.0:
                _project(source, are_columns, support.predictors, support.predictors[n], size, work)
                size += _append(n, variances[support.predictors[n]], size, work)
        _project(source, are_columns, support.predictors, j, size, work)
        left = variances[j] - _solve(size, work)
        fit.residuals[k, j] = max(left, _LEAST_RESIDUAL * variances[j])
        fit.sizes[k, j] = size
        for a in range(size):
            squares = 0.0
            for b in range(a, size):
                squares += work.inverse[b, a] ** 2
            fit.coefficients.values[work.used[a], k] = work.vectors[2, a]
            fit.unexplained[work.used[a], k] = 1.0 / squares


@compiled
def _project(source: Floats, are_columns: bool, predictors: Ints, i: int, size: int, work: _Workspace) -> None:
    """Variable i's coordinates in the orthonormal basis of the predictors so far, into ``work.vectors[1]``."""
    for a in range(size):
        other = predictors[work.used[a]]
        work.vectors[0, a] = _dot(source[i], source[other], source.shape[1]) if are_columns else source[i, other]
        work.vectors[1, a] = _dot(work.inverse[a], work.vectors[0], a + 1)


@compiled
def _solve(size: int, work: _Workspace) -> float:
    """The coefficients of what was last projected, into ``work.vectors[2]``. Returns the variance explained."""
    coordinates = work.vectors[1]
    coefficients = work.vectors[2]
    for a in range(size):
        coefficients[a] = 0.0
        row = work.inverse[a]
        factor = coordinates[a]
        for b in range(a + 1):
            coefficients[b] += factor * row[b]
    return _dot(coordinates, coordinates, size)


@inlined
def _append(entry: int, variance: float, size: int, work: _Workspace) -> bool:
    left = variance - _solve(size, work)
    if not left > _DEPENDENT * variance:
        return False
    work.used[size] = entry
    work.inverse[size, size] = 1.0 / math.sqrt(left)
    for b in range(size):
        work.inverse[size, b] = -work.vectors[2, b] * work.inverse[size, size]
    return True


@inlined
def _dot(left: Floats, right: Floats, length: int) -> float:
    total = 0.0
    for n in range(length):
        total += left[n] * right[n]
    return total
