"""The weights that users put on groups and on pairs."""

from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.matrices import ROUNDING, by_group, square_matrix, where
from jointggm.data.summary import Summary
from jointggm.errors import InputError


def group_weights(weights: Any, summary: Summary) -> Floats:
    if not isinstance(weights, str):
        return by_group(weights, summary.groups.labels, "weights")
    if options.choice("weights", weights, ("sample_size", "equal")) == "equal":
        return np.ones_like(summary.n_samples)
    return summary.n_samples / summary.n_samples.mean()


def l1_penalties(lambda1: float, penalty_weights: Any, summary: Summary) -> float | Floats:
    """`lambda1` for all pairs, or for each."""
    if penalty_weights is None:
        return lambda1
    weights = pair_weights(penalty_weights, summary.variables)
    np.fill_diagonal(weights, 1.0)  # Never penalised.
    return weighted(lambda1, weights)


def weighted(lambda1: float, weights: Floats) -> Floats:
    """An infinite weight forbids its edge even if `lambda1` is 0."""
    return np.multiply(weights, lambda1, out=weights.copy(), where=np.isfinite(weights))


def pair_weights(weights: Any, variables: list[str]) -> Floats:
    """Checked `penalty_weights`. A missing diagonal counts as 1."""
    matrix = square_matrix(weights, variables, "`penalty_weights`").copy()
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal(), nan=1.0, posinf=np.inf))
    if not (matrix >= 0.0).all():
        raise InputError(f"`penalty_weights` is negative or missing {where(~(matrix >= 0.0), variables)}.")
    if (uneven := ~np.isclose(matrix, matrix.T, rtol=ROUNDING, atol=0.0)).any():
        raise InputError(f"`penalty_weights` is not symmetric {where(uneven, variables)}.")
    return np.maximum(matrix, matrix.T)
