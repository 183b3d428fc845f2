"""Keeps heavy tails from passing for edges or for differences between groups.

Each variable is moved towards its normal scores. What is left of the tails is treated as in a multivariate t
distribution: each row has a scale of its own, which its residuals reveal.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from jointggm.arrays import Bools, Floats, Ints

_MOST_CELLS = 1 << 21  # Of a temporary array.
_SCORE_NOISE = 0.27  # Times log(n) / n, the mean squared distance of a normal sample from its normal scores.


def gaussianised(rows: Floats) -> Floats:
    """Each column, standardised and moved towards its normal scores as far as it is not normal.

    The scores miss the latent normal values by a known mean square. The rest of their distance from the column is the
    column's own distortion, and each of the two is weighted by the other's error.
    """
    scores = np.empty(rows.shape)
    width = max(_MOST_CELLS // len(rows), 1)
    for first in range(0, rows.shape[1], width):
        scores[:, first : first + width] = _towards_scores(rows[:, first : first + width])
    return scores


def _towards_scores(rows: Floats) -> Floats:
    plain = standardised(rows)
    change = _normal_scores(rows) - plain
    noise = _SCORE_NOISE * np.log(len(rows) + 1.0) / len(rows)
    return standardised(plain + change * (1.0 - noise / np.maximum(np.mean(change**2, axis=0), noise)))


def _normal_scores(rows: Floats) -> Floats:
    """Standardised. Tied values share the mean of their scores, and a constant becomes zero."""
    n_rows = len(rows)
    columns = np.ascontiguousarray(rows.T)
    order = (np.argsort(columns, axis=1) + n_rows * np.arange(len(columns))[:, None]).ravel()
    is_new = np.diff(columns.ravel()[order], prepend=np.nan) != 0.0
    is_new[::n_rows] = True
    runs = np.cumsum(is_new) - 1
    quantiles = np.tile(ndtri((np.arange(n_rows) + 0.625) / (n_rows + 0.25)), len(columns))
    scores = np.empty(columns.size)
    scores[order] = (np.bincount(runs, quantiles) / np.bincount(runs))[runs]
    return standardised(scores.reshape(columns.shape).T)


def standardised(rows: Floats) -> Floats:
    """Scaled to a mean square of 1, except for columns that are zero."""
    spreads = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    return rows / np.where(spreads > 1e-12, spreads, np.inf)


def row_weights(scores: Floats, precision: Any, measured: Bools) -> Floats:
    """Each row's expected inverse scale, with a mean of 1. On Gaussian rows they are all close to 1.

    The degrees of freedom come from how much more the rows' mean squared residuals vary than Gaussian ones would.
    """
    residuals = standardised((precision @ scores.T).T[:, measured])
    squares = np.maximum(np.mean(residuals**2, axis=1), 1e-12)
    units = np.sqrt(np.maximum(precision.diagonal(), 1.0))
    overlap = np.sum((precision.data / (units[precision.row] * units[precision.col])) ** 2)
    n_terms = measured.sum() * len(measured) / max(overlap, len(measured))  # Neighbours' residuals are correlated.
    excess = np.mean((squares - 1.0) ** 2) - 2.0 / n_terms
    scale_variance = max(excess, 0.0) / (1.0 + 2.0 / n_terms)
    trust = n_terms * scale_variance / (2.0 + 4.0 * scale_variance)  # The number of terms over the degrees of freedom.
    weights = (1.0 + trust) / (1.0 + trust * squares)
    return weights / weights.mean()


def reweighted(scores: Floats, weights: Floats) -> Floats:
    centred = scores - weights @ scores / weights.sum()
    return standardised(centred * np.sqrt(weights)[:, None])


def effective_rows(residuals: Floats, pairs: Ints, n_effective: float, starts: Ints | None) -> float:
    """The Gaussian rows in which the products of these pairs' residuals would be as steady. At most `n_effective`.

    `starts` says where each subject's rows begin. If their own networks vary, they count for less than their rows do.
    """
    residuals = standardised(residuals)
    pairs = pairs[:: 1 + len(pairs) * len(residuals) // _MOST_CELLS]
    products = residuals[:, pairs[:, 0]] * residuals[:, pairs[:, 1]]
    means = products.mean(axis=0)
    expected = max(len(residuals) * float(np.sum(products.any(axis=0) + means**2)), 1.0)
    deviations = products - means
    count = n_effective / _inflation(deviations, expected)
    if starts is None or len(starts) < 2:
        return count
    return min(count, len(residuals) / _inflation(np.add.reduceat(deviations, starts), expected))


def _inflation(deviations: Floats, expected: float) -> float:
    """The sum of squares of independent, centred rows over what is expected, drawn to 1 as far as it may be noise."""
    n_rows = len(deviations)
    excess = float(np.sum(deviations**2)) * n_rows / max(n_rows - 1.0, 1.0) / expected - 1.0
    noise = 8.0 / max(deviations.size, 1)  # The variance of that excess for products of normal values.
    return 1.0 + excess - noise / excess if excess > np.sqrt(noise) else 1.0


def reliability(scores: Floats) -> Floats:
    """(p,) The share of each variable's evidence that counts. It is low where a few rows stand out from many ties.

    Two such variables often correlate by chance. By Bernstein's inequality, the evidence of a correlation of z standard
    errors is overstated by up to 1 + γ² z / (3√n), for their skewness γ. An edge needs a z of about 3.
    """
    n_rows = len(scores)
    squared_skewness = np.mean(scores * scores * scores, axis=0) ** 2
    return 1.0 / (1.0 + np.maximum(squared_skewness - 6.0 / n_rows, 0.0) / np.sqrt(n_rows))
