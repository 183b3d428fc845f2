"""The posterior mean of the precision matrices, made positive definite."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime import memory


@dataclass(frozen=True, eq=False)
class MeanPrecision:
    """On the scale of correlations. The matrices are dense, so they are formed only when asked for."""

    sparse: SparseStack  # The mean over the chains' draws, which need not be positive definite.

    def to_dense(self) -> Floats:
        """(K, p, p) Always positive definite."""
        n_groups, size = self.sparse.diagonal.shape
        memory.require(8.0 * (n_groups + 3) * size**2, f"Holding the precision matrices of {size:,} variables")
        matrices = self.sparse.to_dense()
        for matrix in matrices:
            values, vectors = scipy.linalg.eigh(matrix, subset_by_value=(-np.inf, 1.0 / size))
            lift = vectors * np.sqrt(1.0 / size - values)
            matrix += lift @ lift.T
        return matrices
