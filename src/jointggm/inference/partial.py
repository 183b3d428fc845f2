"""Partial correlations of all pairs, from each variable's regression on a set that all groups share.

The set is chosen from the pooled rows. If it misses a neighbour and the groups do not differ, their estimates are
off alike, whatever its size, so the bias cancels in a difference. Penalised estimates for each group would not do that.
"""

import math

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations import pairwise
from jointggm.correlations.gram import Covariances, Gram, block
from jointggm.runtime.jit import inlined, kernel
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
        weights = residual_map(matrix[None], sets)[0]
        spreads = np.sqrt(np.einsum("ij,ij->i", residuals_of(matrix, weights, sets), weights))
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
    basis = np.empty((most, len(matrix)))
    covariances = matrix[j].copy()
    variances = matrix.diagonal().copy()
    chosen = list[int]()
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


def residual_map(source: Covariances, sets: Coefficients | None) -> tuple[Floats, Floats]:
    """I − B for the least squares on these sets, and the size of each. `source` has one group."""
    size = source.shape[1]
    if sets is None:
        inverse = block(source, np.arange(size))[0]
        invert(inverse)
        return inverse / inverse.diagonal()[:, None], np.full(size, size - 1.0)
    variances = source.variances if isinstance(source, Gram) else source.diagonal(axis1=1, axis2=2).copy()
    fit = least_squares(source, variances, sets, np.array([size]), Team())
    to_residuals = np.eye(size)
    to_residuals[sets.responses, sets.predictors] = -fit.coefficients.values[:, 0]
    return to_residuals, fit.sizes[0].astype(float)


def residuals_of(columns: Floats, to_residuals: Floats, sets: Coefficients | None) -> Floats:
    """``to_residuals @ columns``, which has a row for each variable."""
    if sets is None:
        return to_residuals @ columns
    residuals = np.array(columns, order="C")
    _add_predictors(to_residuals, sets, np.ascontiguousarray(columns), residuals)
    return residuals


@kernel
def _add_predictors(to_residuals: Floats, sets: Coefficients, columns: Floats, residuals: Floats) -> None:
    for i in range(len(columns)):
        for j in sets.predictors[sets.starts[i] : sets.starts[i + 1]]:
            factor = to_residuals[i, j]
            own = residuals[i]
            other = columns[j]
            for n in range(len(own)):
                own[n] += factor * other[n]


def regress(rows: Floats, sets: Coefficients | None) -> tuple[Floats, Floats, Floats]:
    """`residual_map` of these rows, and the residuals."""
    rows, size = rows - rows.mean(axis=0), rows.shape[1]
    needs_few = sets is not None and 12 * len(sets.predictors) ** 2 < size**3  # Of the covariances.
    variances = np.einsum("ni,ni->i", rows, rows)[None] / len(rows) + _RIDGE
    to_residuals, sizes = residual_map(Gram([rows], variances) if needs_few else covariance(rows)[None], sets)
    return to_residuals, sizes, residuals_of(np.ascontiguousarray(rows.T), to_residuals, sets)


def fisher_z(residuals: Floats, to_residuals: Floats) -> tuple[Floats, Floats]:
    """For each pair i < j, its partial correlation on Fisher's scale, and the correlation of its residuals."""
    products = residuals @ residuals.T
    partial, raw = np.empty((2, math.comb(len(residuals), 2)))
    squares = products.diagonal() + _RIDGE * residuals.shape[1]
    _debias(products, squares, squares**-0.5, to_residuals, partial, raw)
    return partial, raw


@kernel
def _debias(
    products: Floats, squares: Floats, scales: Floats, to_residuals: Floats, partial: Floats, raw: Floats
) -> None:
    """Put back into each of two residuals what its regression took from the other, and correlate them.

    As in Liu (2013), errors in the coefficients then count only to second order.
    """
    size = len(products)
    for i in range(size):
        row = products[i, i + 1 :]
        first = _place(i, i + 1, size)
        own = raw[first:]
        others = scales[i + 1 :]
        for n in range(len(row)):
            own[n] = row[n] * scales[i] * others[n]
    for n in range(len(raw)):
        partial[n] = raw[n]
    for i in range(size):
        for j in range(size):
            if to_residuals[i, j] != 0.0 and i != j:
                a = -to_residuals[i, j]
                b = -to_residuals[j, i]
                ii = squares[i]
                jj = squares[j]
                ij = products[i, j]
                variances = (ii + 2.0 * a * ij + a * a * jj) * (jj + 2.0 * b * ij + b * b * ii)
                estimate = (ij * (1.0 + a * b) + a * jj + b * ii) / math.sqrt(max(variances, 1e-300))
                partial[_place(min(i, j), max(i, j), size)] = estimate
    for n in range(len(partial)):
        r = min(max(partial[n], -_LARGEST), _LARGEST)
        partial[n] = 0.5 * math.log((1.0 + r) / (1.0 - r))


@inlined
def _place(i: int, j: int, size: int) -> int:
    return i * (2 * size - i - 3) // 2 + j - 1


def variances_of(residuals: Floats, raw: Floats, sizes: Floats, count: float) -> Floats:
    """Of `fisher_z`, from the residuals' fourth moments. `count` is what their rows are worth."""
    squares = np.square(residuals, dtype=np.float32)
    squares /= (squares.mean(axis=1, keepdims=True) + 1e-30) * math.sqrt(squares.shape[1])
    variances = np.empty_like(raw)
    _temper_tails(squares @ squares.T, raw, sizes, count, variances)
    return variances


@kernel
def _temper_tails(moments: np.ndarray, raw: Floats, sizes: Floats, count: float, out: Floats) -> None:
    """Each pair keeps only as much of its own figure, 1 for Gaussian rows, as stands out from the noise in such."""
    size = len(sizes)
    total = 0.0
    squares = 0.0
    for i in range(size):
        row = moments[i, i + 1 :]
        own = out[_place(i, i + 1, size) :]
        correlations = raw[_place(i, i + 1, size) :]
        for n in range(len(row)):
            own[n] = tail = row[n] / (1.0 + 2.0 * correlations[n] ** 2)
            total = total + tail
            squares = squares + tail * tail
    usual = total / len(out) + 1e-9
    trust = max(1.0 - 8.0 * usual**2 / count / max(squares / len(out) - (total / len(out)) ** 2, 1e-300), 0.0)
    for i in range(size):
        own = out[_place(i, i + 1, size) :]
        others = sizes[i + 1 :]
        for n in range(len(others)):
            freedom = max(count - 2.0 - 0.5 * (sizes[i] + others[n]), 0.5)
            own[n] = max(usual + trust * (own[n] - usual), 0.25 * usual) / freedom
