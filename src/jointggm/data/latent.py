"""Imputing what moves many variables at once and was not observed: a row's depth or total, or hidden factors."""

import numpy as np

from jointggm.arrays import Floats

_MOST_COUPLED = 300  # Edges move the answer by about 1/p, so past this many variables only their variances count.
_N_ROUNDS = 40


def best_readings(rows: Floats, directions: Floats) -> Floats:
    """The weights V for which ``rows @ V`` shows a movement along `directions` best, with noise of variance 1.

    `rows` are centred, in units of each variable's noise, and `directions` are orthonormal. With no edges, V is
    `directions`. Otherwise the rest of the rows fixes the precision Ω but for the term VV', and reweighted least
    squares finds the V that leaves the fewest edges.
    """
    n_rows, size = rows.shape
    if size > _MOST_COUPLED:
        return directions
    rest = rows - rows @ directions @ directions.T
    projection = directions @ directions.T
    ridge = size / n_rows
    covariance = rest.T @ rest / n_rows + projection + ridge * np.eye(size)
    known = np.linalg.inv(covariance / (1.0 + ridge)) - projection
    weights = directions
    for n in range(_N_ROUNDS):
        precision = known + weights @ weights.T
        products = np.outer(precision.diagonal(), precision.diagonal())
        # A partial correlation counts as none while it is below a size that shrinks to its standard error.
        importance = 1.0 / (precision**2 + products * max(1.0 / n_rows, 0.1 * 0.8**n))
        np.fill_diagonal(importance, 0.0)
        normal = np.tensordot(importance, weights[:, :, None] * weights[:, None], 1) + 1e-9 * np.eye(weights.shape[1])
        weights = 0.5 * (weights - np.linalg.solve(normal, ((importance * known) @ weights)[:, :, None])[:, :, 0])
    has_collapsed = np.linalg.svd(directions.T @ weights, compute_uv=False).min() < 0.3
    return directions if has_collapsed else weights


def unit_noise(rows: Floats, count: int) -> Floats:
    """`count` standard normal numbers for each row, which do not depend on the order of the rows or of the columns.

    Where there are rows to spare they are uncorrelated with every column, and so add no sampling error.
    """
    n_rows, size = rows.shape
    ranks = np.argsort(np.argsort(np.einsum("ni,ni->n", rows, rows), kind="stable"))
    noise = np.random.default_rng(0).standard_normal((n_rows, count))[ranks]
    noise -= noise.mean(axis=0)
    if size <= min(n_rows // 2, _MOST_COUPLED):
        noise -= rows @ np.linalg.lstsq(rows.T @ rows, rows.T @ noise, rcond=1e-10)[0]
    scaled: Floats = noise / noise.std(axis=0)
    return scaled
