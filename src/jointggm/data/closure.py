"""Logarithms that are known only up to a shift in each row, as those of shares or of counts of unknown depth are.

Subtracting the row's mean would tie all variables together. The shift is instead drawn from its distribution given the
row, under a Gaussian model whose precision Ω is as sparse as the data allow. That needs only the vector Ω1.
"""

import numpy as np

from jointggm.arrays import Floats, Ints

_MOST_COUPLED = 300  # Edges move the shift by about 1/p, so past this many variables only their variances count.
_N_ROUNDS = 40


def row_shifts(logs: Floats, codes: Ints) -> Floats:
    """What to subtract from each row. `codes` are the groups, whose means may differ. NaN is a missing cell."""
    centred = _centred(logs, codes)
    weights = _inverse_variances(centred)
    if logs.shape[1] <= _MOST_COUPLED:
        weights = _allowing_for_edges(centred, weights)
    means = centred @ weights / weights.sum()
    return means + _unit_noise(centred - means[:, None]) / np.sqrt(weights.sum())


def _centred(logs: Floats, codes: Ints) -> Floats:
    """On each group's means. A missing cell gets its row's mean."""
    centred = np.ma.masked_invalid(logs)
    for k in np.unique(codes):
        centred[codes == k] -= centred[codes == k].mean(axis=0)
    return np.where(np.ma.getmaskarray(centred), centred.mean(axis=1).filled(0.0)[:, None], centred.data)


def _inverse_variances(centred: Floats) -> Floats:
    """Ω1 if the variables were independent, by expectation and maximisation."""
    ratios = centred - centred.mean(axis=1, keepdims=True)
    squares = np.mean(ratios**2, axis=0)
    floor = 0.02 * squares.mean() + 1e-12  # No variable is taken to be constant, and so to be the depth itself.
    weights = 1.0 / np.maximum(squares, floor)
    for _ in range(_N_ROUNDS // 2):
        shifts = ratios @ weights / weights.sum()
        variances = squares + np.mean(shifts**2) - 2.0 * shifts @ ratios / len(ratios) + 1.0 / weights.sum()
        weights = 1.0 / np.maximum(variances, floor)
    return weights


def _allowing_for_edges(centred: Floats, weights: Floats) -> Floats:
    """The log-ratios fix Ω but for a term vv'. Find the v that leaves the fewest edges, by reweighted least squares."""
    n_rows, size = centred.shape
    units = np.sqrt(weights)
    ratios = (centred - (centred @ weights / weights.sum())[:, None]) * units
    vector = units / np.linalg.norm(units)
    ridge = size / n_rows
    covariance = ratios.T @ ratios / n_rows + np.outer(vector, vector) + ridge * np.eye(size)
    known = np.linalg.inv(covariance / (1.0 + ridge)) - np.outer(vector, vector)
    for n in range(_N_ROUNDS):
        precision = known + np.outer(vector, vector)
        products = np.outer(precision.diagonal(), precision.diagonal())
        # A partial correlation counts as none while it is below a size that shrinks to its standard error.
        importance = 1.0 / (precision**2 + products * max(1.0 / n_rows, 0.1 * 0.8**n))
        np.fill_diagonal(importance, 0.0)
        vector = 0.5 * (vector - (importance * known) @ vector / (importance @ vector**2))
    found: Floats = vector * (vector @ units) * units
    return found if found.sum() > 0.1 * weights.sum() else weights


def _unit_noise(rows: Floats) -> Floats:
    """A standard normal number for each row, which does not depend on the order of the rows or of the columns.

    Where there are rows to spare it is uncorrelated with every column, and so adds no sampling error.
    """
    n_rows, size = rows.shape
    ranks = np.argsort(np.argsort(np.einsum("ni,ni->n", rows, rows), kind="stable"))
    noise = np.take(np.random.default_rng(0).standard_normal(n_rows), ranks)
    noise -= noise.mean()
    if size <= min(n_rows // 2, _MOST_COUPLED):
        noise -= rows @ np.linalg.lstsq(rows.T @ rows, noise @ rows, rcond=1e-10)[0]
    scaled: Floats = noise / noise.std()
    return scaled
