"""The posterior mean of the precision matrices, for prediction.

Real networks have many effects too small for any one of them to be found. So the true covariance is taken to scatter
about that of the sparse network, as under an inverse Wishart prior, and its posterior mean lies between the two:

    Σ = (1 − α) Ω⁻¹ + α S.

α minimises Stein's estimate of the risk. This is Ledoit and Wolf's estimator with the network as its target.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import eigsh

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime import memory
from jointggm.solvers.spike_slab.observations import Observations
from jointggm.solvers.spike_slab.state import symmetric
from jointggm.solvers.spike_slab.tails import standardised

_MOST_SAMPLE_SHARE = 0.99  # S may be singular.


@dataclass(frozen=True, eq=False)
class MeanPrecision:
    """On the scale of correlations. The matrices are dense, so they are formed only when asked for."""

    sparse: SparseStack  # Ω, the mean over the chains' draws. It need not be positive definite.
    n_parameters: Floats  # (K,) The degrees of freedom that its edges took from each group.
    observations: Observations

    def to_dense(self) -> Floats:
        """(K, p, p) Always positive definite."""
        n_groups, size = self.sparse.diagonal.shape
        memory.require(8.0 * (n_groups + 2) * size**2, f"Holding the precision matrices of {size:,} variables")
        matrices = np.empty((n_groups, size, size))
        for k in range(n_groups):
            self._fill(k, matrices[k])
        return matrices

    def _fill(self, k: int, matrix: Floats) -> None:
        """Σ⁻¹ by Woodbury's identity, so that nothing p × p is inverted."""
        root = self.observations.root(k)
        network = _definite(symmetric(self.sparse.pairs, self.sparse.values[:, k], self.sparse.diagonal[k]), root)
        residuals = network @ root
        values, vectors = scipy.linalg.eigh(root.T @ residuals)
        share = self._sample_share(k, network, values)
        correction = residuals @ (vectors * np.sqrt(share / (1.0 - share + share * values)))
        network.toarray(out=matrix)
        matrix -= correction @ correction.T
        matrix /= 1.0 - share
        unmeasured = np.flatnonzero(~self.observations.measured[k])
        matrix[unmeasured, unmeasured] = 1.0

    def _sample_share(self, k: int, network: Any, values: Floats) -> float:
        """α, from the eigenvalues of ΩS. They would all be 1 but for sampling noise and what the network misses."""
        size = np.count_nonzero(self.observations.measured[k])
        distance = np.sum(values**2) - 2.0 * values.sum() + size
        n_effective = self.observations.n_effective[k]
        if self.observations.rows is None:
            noise = (values.sum() ** 2 + size) / n_effective
        else:
            rows = standardised(self.observations.rows[k] * self.observations.measured[k])
            lengths = np.einsum("ij,ji->i", rows, network @ rows.T)
            noise = (np.mean(lengths**2) - np.sum(values**2)) / max(n_effective - 1.0, 1.0)
        absorbed = 2.0 * (size + self.n_parameters[k]) / n_effective  # The noise that the network has followed.
        return float(np.clip(1.0 - (noise - absorbed) / max(distance, 1e-12), 0.0, _MOST_SAMPLE_SHARE))


def _definite(matrix: Any, root: Floats) -> Any:
    """Raise the diagonal, if need be, until no direction has more than twice the sample's greatest variance."""
    diagonal = matrix.diagonal()
    matrix = matrix.tocsr()
    if len(diagonal) == 1:
        return matrix
    scaled = root * np.sqrt(diagonal)[:, None]
    floor = 0.5 / scipy.linalg.eigvalsh(scaled.T @ scaled).max(initial=1.0)
    inverse_units = scipy.sparse.diags_array(diagonal**-0.5)
    shifted = inverse_units @ matrix @ inverse_units + scipy.sparse.eye_array(
        len(diagonal)
    )  # The tolerance is relative.
    start = np.random.default_rng(0).standard_normal(len(diagonal))
    lowest = eigsh(shifted, k=1, which="SA", v0=start, tol=1e-3 * floor, return_eigenvectors=False)[0] - 1.0
    return matrix + scipy.sparse.diags_array(max(floor - lowest, 0.0) * diagonal)
