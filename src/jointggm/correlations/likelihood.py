"""The Gaussian maximum likelihood with missing cells. It is right whenever the gaps depend only on what is seen."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats, Ints

_PRIOR_ROWS = 1.0  # Of independent variables. They keep every step definite.
_TOLERANCE = 2e-4
_MOST_STEPS = 100
_BATCH_CELLS = 2_000_000
_THIN = 0.35  # Of the usual number of rows that have both of two variables.


class Moments(NamedTuple):
    means: Floats
    covariance: Floats


def expectation_maximisation(rows: Floats, observed: Bools) -> Moments:
    """`rows` are standardised, and zero where missing."""
    n_rows, size = rows.shape
    is_whole = observed.all(axis=1)
    gappy = rows[~is_whole]
    batches = _batches(~observed[~is_whole])
    whole_sums = rows[is_whole].sum(axis=0)
    whole_products = rows[is_whole].T @ rows[is_whole] + _PRIOR_ROWS * np.eye(size)
    moments = Moments(np.zeros(size), (rows.T @ rows + np.diag(_PRIOR_ROWS + (~observed).sum(axis=0))) / n_rows)
    for _ in range(_MOST_STEPS):
        filled, uncertainty = _expect(gappy, ~observed[~is_whole], batches, moments)
        means = (whole_sums + filled.sum(axis=0)) / n_rows
        covariance = (whole_products + filled.T @ filled + uncertainty) / n_rows - np.outer(means, means)
        change = np.abs(covariance - moments.covariance).max()
        moments = Moments(means, covariance)
        if change < _TOLERANCE:
            break
    return moments


def without_thin_edges(covariance: Floats, counts: Floats, usual: float) -> tuple[Floats, int]:
    """Shrink the partial correlations of pairs that few rows have, lest their noise pass for edges, and count them."""
    factors = np.sqrt(np.clip((counts - 2.0) / (_THIN * usual), 0.0, 1.0))
    np.fill_diagonal(factors, 1.0)
    n_thin = int(np.count_nonzero(factors < 1.0)) // 2
    if not n_thin:
        return covariance, 0
    precision = np.linalg.inv(covariance)
    tempered = precision * factors
    lift = max(0.5 * np.linalg.eigvalsh(precision)[0] - np.linalg.eigvalsh(tempered)[0], 0.0)
    return np.linalg.inv(tempered + lift * np.eye(len(tempered))), n_thin


def _batches(is_missing: Bools) -> list[tuple[Ints, Ints]]:
    """Rows with equally many gaps, and where those are."""
    n_gaps = is_missing.sum(axis=1)
    batches = []
    for count in np.unique(n_gaps):
        members = np.flatnonzero(n_gaps == count)
        for some in np.array_split(members, 1 + len(members) * count**2 // _BATCH_CELLS):
            batches.append((some, np.nonzero(is_missing[some])[1].reshape(len(some), count)))
    return batches


def _expect(
    rows: Floats, is_missing: Bools, batches: list[tuple[Ints, Ints]], moments: Moments
) -> tuple[Floats, Floats]:
    """The rows with each gap's conditional mean, and the sum of their conditional covariances."""
    size = rows.shape[1]
    precision = np.linalg.inv(moments.covariance)
    deviations = np.where(is_missing, 0.0, rows - moments.means)
    gradients = deviations @ precision
    uncertainty = np.zeros(size * size)
    for members, gaps in batches:
        cells = gaps[:, :, None] * size + gaps[:, None, :]
        conditional = np.linalg.inv(precision.ravel()[cells])
        deviations[members[:, None], gaps] = -np.einsum("nij,nj->ni", conditional, gradients[members[:, None], gaps])
        uncertainty += np.bincount(cells.ravel(), conditional.ravel(), size * size)
    return deviations + moments.means, uncertainty.reshape(size, size)
