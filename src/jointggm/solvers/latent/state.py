"""The problem, and a point of it."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.penalties.base import EdgePenalty
from jointggm.solvers.latent.factors import are_definite


class LatentProblem(NamedTuple):
    covariances: Floats  # (K, p, p) S
    weights: Floats  # (K,)
    l1: float | Floats
    penalty: EdgePenalty
    fuse_diagonal: bool
    mu: float

    def variances(self) -> Floats:
        return self.covariances.diagonal(axis1=1, axis2=2)

    def shifted(self) -> Floats:
        """S − (μ / w) I, which is all that L sees of the data and of its penalty."""
        shifts: Floats = (self.mu / self.weights)[:, None, None] * np.eye(self.covariances.shape[1])
        return self.covariances - shifts

    def forbids_factors(self) -> bool:
        """Whether μ tops every eigenvalue of w S. L is then zero, whatever Ω is."""
        return are_definite(-self.shifted())


class Point(NamedTuple):
    precision: SparseStack  # Ω
    loadings: Floats  # F
