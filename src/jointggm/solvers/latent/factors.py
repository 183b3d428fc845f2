"""The best factors for a given network.

With W = Ω⁻¹ and M = S − (μ / w) I they have a closed form: each solution of M x = d W x with d > 1 and x' W x = 1
is a factor, with the loadings W x √(d − 1).
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime.lapack import invert, log_determinant

_ROUNDS = 10


def best_loadings(shifted: Floats, conditional: Floats, least: float = 1.0) -> Floats:
    """One group's, for each eigenvalue above `least`, the strongest first. `shifted` is M and `conditional` is W."""
    values, vectors = scipy.linalg.eigh(shifted, conditional, subset_by_value=(least, np.inf), check_finite=False)
    loadings: Floats = conditional @ vectors * np.sqrt(values - 1.0)
    return loadings[:, ::-1]


def all_loadings(shifted: Floats, precision: SparseStack) -> Floats:
    """Every group's, for this Ω."""
    return stacked([best_loadings(*own) for own in zip(shifted, inverses(precision), strict=True)])


def principal_loadings(shifted: Floats, variances: Floats) -> Floats:
    """One group's, if W is the share of each variance that they leave on average. It is a first guess."""
    roots = np.sqrt(variances)
    values, vectors = np.linalg.eigh(shifted / np.outer(roots, roots))
    share = 1.0
    for _ in range(_ROUNDS):
        share = 1.0 - float(np.maximum(values - share, 0.0).mean())
    loadings: Floats = roots[:, None] * vectors[:, values > share] * np.sqrt(values[values > share] - share)
    return loadings


def stacked(loadings: Sequence[Floats]) -> Floats:
    """The groups' loadings as one array."""
    stack = np.zeros((len(loadings), len(loadings[0]), max(own.shape[1] for own in loadings)))
    for padded, own in zip(stack, loadings, strict=True):
        padded[:, : own.shape[1]] = own
    return stack


def outer(loadings: Floats) -> Floats:
    """F F' for each group."""
    return loadings @ np.ascontiguousarray(loadings.transpose(0, 2, 1))


def are_definite(matrices: Floats) -> bool:
    """Overwrites them."""
    return not any(math.isnan(log_determinant(matrix)) for matrix in matrices)


def inverses(precision: SparseStack) -> Floats:
    matrices = precision.to_dense()
    for matrix in matrices:
        invert(matrix)
    return matrices
