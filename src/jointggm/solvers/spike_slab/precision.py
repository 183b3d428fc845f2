"""The posterior mean of the precision matrices, for prediction.

Real networks have many effects too small for any one of them to be found. So the true covariance is taken to scatter
about that of the sparse network, as under an inverse Wishart prior, and its posterior mean lies between the two:

    Σ = (1 − α) Ω⁻¹ + α S.

α minimises Stein's estimate of the risk. This is Ledoit and Wolf's estimator with the network as its target.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import eigsh

from jointggm.arrays import Bools, Floats, SparseStack
from jointggm.correlations.gram import Gram
from jointggm.runtime import memory
from jointggm.solvers.spike_slab.observations import Observations
from jointggm.solvers.spike_slab.state import symmetric
from jointggm.solvers.spike_slab.tails import standardised

_MOST_SAMPLE_SHARE = 0.99  # S may be singular.


class GroupSample(NamedTuple):
    """What the blend needs of one group's data. No row can be read back from it."""

    root: Floats  # (p, rank) Of the correlations S.
    measured: Bools  # (p,)
    n_effective: float
    n_parameters: float  # The degrees of freedom that the network's edges took from the group.
    moments: Floats | None  # (2, 2) The mean products, over the rows x, of x'Ωx and x'diag(Ω)x.


@dataclass(frozen=True, eq=False)
class MeanPrecision:
    """On the scale of correlations. The matrices are dense, so they are formed only when asked for."""

    sparse: SparseStack  # Ω, the mean over the chains' draws. It need not be positive definite.
    samples: list[GroupSample]

    @classmethod
    def of(cls, sparse: SparseStack, n_parameters: Floats, observations: Observations) -> "MeanPrecision":
        samples = []
        for k, measured in enumerate(observations.measured):
            moments = None
            if observations.rows is not None:
                rows = standardised(observations.rows[k] * measured)
                whole = np.einsum("ij,ji->i", rows, _network(sparse, k) @ rows.T)
                lengths = np.array([whole, rows**2 @ sparse.diagonal[k]])
                moments = lengths @ lengths.T / len(rows)
            root = observations.root(k)
            if isinstance(observations.covariances, Gram):
                root = root @ scipy.linalg.eigh(root.T @ root)[1]  # It was the rows themselves.
            samples.append(GroupSample(root, measured, observations.n_effective[k], n_parameters[k], moments))
        return cls(sparse, samples)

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
        sample = self.samples[k]
        network = _network(self.sparse, k).tocsr()
        rise = _rise(network, sample.root)
        network += scipy.sparse.diags_array(rise * network.diagonal())
        residuals = network @ sample.root
        values, vectors = scipy.linalg.eigh(sample.root.T @ residuals)
        share = _sample_share(sample, values, rise)
        correction = residuals @ (vectors * np.sqrt(share / (1.0 - share + share * values)))
        network.toarray(out=matrix)
        matrix -= correction @ correction.T
        matrix /= 1.0 - share
        unmeasured = np.flatnonzero(~sample.measured)
        matrix[unmeasured, unmeasured] = 1.0


def _network(sparse: SparseStack, k: int) -> Any:
    return symmetric(sparse.pairs, sparse.values[:, k], sparse.diagonal[k])


def _sample_share(sample: GroupSample, values: Floats, rise: float) -> float:
    """α, from the eigenvalues of ΩS. They would all be 1 but for sampling noise and what the network misses."""
    size = np.count_nonzero(sample.measured)
    distance = np.sum(values**2) - 2.0 * values.sum() + size
    if sample.moments is None:
        noise = (values.sum() ** 2 + size) / sample.n_effective
    else:
        terms = np.array([1.0, rise])
        noise = (terms @ sample.moments @ terms - np.sum(values**2)) / max(sample.n_effective - 1.0, 1.0)
    absorbed = 2.0 * (size + sample.n_parameters) / sample.n_effective  # The noise that the network has followed.
    return float(np.clip(1.0 - (noise - absorbed) / max(distance, 1e-12), 0.0, _MOST_SAMPLE_SHARE))


def _rise(matrix: Any, root: Floats) -> float:
    """The share by which the diagonal must grow, so that no direction has over twice the sample's greatest variance."""
    diagonal = matrix.diagonal()
    if len(diagonal) == 1:
        return 0.0
    scaled = root * np.sqrt(diagonal)[:, None]
    floor = 0.5 / scipy.linalg.eigvalsh(scaled.T @ scaled).max(initial=1.0)
    inverse_units = scipy.sparse.diags_array(diagonal**-0.5)
    # The tolerance is relative, so the eigenvalue is moved away from zero.
    shifted = inverse_units @ matrix @ inverse_units + scipy.sparse.eye_array(len(diagonal))
    start = np.random.default_rng(0).standard_normal(len(diagonal))
    lowest = eigsh(shifted, k=1, which="SA", v0=start, tol=1e-3 * floor, return_eigenvectors=False)[0] - 1.0
    return float(max(floor - lowest, 0.0))
