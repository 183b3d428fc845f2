"""Logarithms that are known only up to a shift in each row, as those of shares or of counts of unknown depth are.

Subtracting the row's mean would tie all variables together. The shift is instead drawn from its distribution given the
row, under a Gaussian model whose precision Ω is as sparse as the data allow.
"""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.latent import best_readings, unit_noise

_N_ROUNDS = 20


def row_shifts(logs: Floats, codes: Ints) -> Floats:
    """What to subtract from each row. `codes` are the groups, whose means may differ. NaN is a missing cell."""
    centred = _centred(logs, codes)
    units = np.sqrt(_inverse_variances(centred))
    whitened = centred * units
    direction = units[:, None] / np.linalg.norm(units)
    weights = best_readings(whitened, direction)
    rest = whitened - whitened @ direction @ direction.T
    readings = whitened @ weights + np.sign(units @ weights) * unit_noise(rest, 1)
    shifts: Floats = readings[:, 0] / (units @ weights[:, 0])
    return shifts


def _centred(logs: Floats, codes: Ints) -> Floats:
    """On each group's means. A missing cell gets its row's mean."""
    centred = np.ma.masked_invalid(logs)
    for k in np.unique(codes):
        centred[codes == k] -= centred[codes == k].mean(axis=0)
    return np.where(np.ma.getmaskarray(centred), centred.mean(axis=1).filled(0.0)[:, None], centred.data)


def _inverse_variances(centred: Floats) -> Floats:
    """Of the logarithms themselves if they were independent, by expectation and maximisation."""
    ratios = centred - centred.mean(axis=1, keepdims=True)
    squares = np.mean(ratios**2, axis=0)
    floor = 0.02 * squares.mean() + 1e-12  # No variable is taken to be constant, and so to be the depth itself.
    weights = 1.0 / np.maximum(squares, floor)
    for _ in range(_N_ROUNDS):
        shifts = ratios @ weights / weights.sum()
        variances = squares + np.mean(shifts**2) - 2.0 * shifts @ ratios / len(ratios) + 1.0 / weights.sum()
        weights = 1.0 / np.maximum(variances, floor)
    return weights
