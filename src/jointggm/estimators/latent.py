"""The joint graphical lasso with hidden factors."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointggm.arrays import Floats, Ints
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import PenalisedEstimator
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.models.latent import LatentGraphicalLassoModel
from jointggm.results.network import Network


@parameters
class LatentGraphicalLasso(PenalisedEstimator, PrecisionEstimator):
    """A sparse network for each group, conditional on a few hidden factors that are estimated with it.

    The precision matrix of the observed variables is Θ_k = Ω_k − L_k: the network, less a low-rank part.
    Minimises, over positive definite Θ_k and positive semidefinite L_k::

        Σ_k w_k [tr(S_k Θ_k) − log det Θ_k] + μ Σ_k tr L_k
            + λ1 Σ_k Σ_{i≠j} |Ω_k,ij| + λ2 Σ_{i≠j} P(Ω_1,ij .. Ω_K,ij)

    Parameters
    ----------
    mu : float, optional
        The larger, the lower the rank. If it is left out, the BIC says whether the data hold any factor. `mu` is
        then the size of the sampling noise, or else so large that the fit is `JointGraphicalLasso`'s.
    penalty : {"group", "fused", "chain", "cooperative"}, default="group"
        As for `JointGraphicalLasso`. It ties the networks together, and each group has factors of its own.
    tol : float, default=1e-3
        The fit stops when it has proved that no entry of Θ is further than this from the optimum.
    max_iter : int, default=2000
        The most steps, and the most rounds of a refit.
    lambda1, lambda2, fuse_diagonal, weights, scale, penalty_weights, correlation, data_type, hidden
        As for `JointGraphicalLasso`.
    selection, gamma, cv, n_edges, random_state, order, level, autocorrelation, checkpoint, n_jobs, progress
        Likewise.
    refit : bool, default=False
        Fit the edges that were found, and the clear factors, again with no shrinkage.

    Attributes
    ----------
    network_ : Network
        The sparse result. Its weights are partial correlations given the other variables and the factors.
    precision_, covariance_ : ndarray of shape (K, p, p)
        Θ and its inverse, which describe the observed data, in their units. `score` uses them.
    sparse_precision_, low_rank_ : ndarray of shape (K, p, p)
        Ω and L, in the data's units.
    partial_correlation_ : ndarray of shape (K, p, p)
        Those of Ω.
    rank_ : ndarray of shape (K,)
        The rank of each L. It overstates the number of factors, since L also takes up some noise.
    n_factors_ : ndarray of shape (K,), after tuning or a refit
        How many of those are clear: the BIC keeps them beside the network. They come first in `loadings_`.
    loadings_ : ndarray of shape (K, p, largest rank)
        Each variable's covariance with each factor, in the data's units, and zeros past a group's rank. The
        strongest factor comes first. Θ⁻¹ is Ω⁻¹ plus their outer product, which any rotation of them keeps.
    mu_, lambda1_, lambda2_ : float
    dual_gap_ : float
        The objective is within this of its minimum.
    error_bound_ : float
        Each entry of Θ, on the fitted scale, is within this of the optimum.
    path_, converged_, n_iter_, classes_, means_, n_effective_, feature_names_in_
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> batch = np.random.default_rng(0).normal(size=(400, 1))
    >>> jg.LatentGraphicalLasso().fit(data.X + batch, data.y).n_factors_.tolist()
    [1, 1]
    """

    model_type = LatentGraphicalLassoModel

    mu: float | None = None
    penalty: str = "group"
    lambda2: float | None = None
    fuse_diagonal: bool = True
    weights: Any = "sample_size"
    tol: float = 1e-3
    max_iter: int = 2000

    @property
    def mu_(self) -> float:
        check_is_fitted(self, "network_")
        return float(self.network_.record.parameters["mu"])

    @property
    def rank_(self) -> Ints:
        check_is_fitted(self, "network_")
        return np.array(self.network_.record.parameters["rank"])

    @property
    def n_factors_(self) -> Ints:
        check_is_fitted(self, "network_")
        if "n_factors" not in self.network_.record.parameters:
            raise AttributeError("The factors are counted only for a refit, or when a penalty is left to be chosen.")
        return np.array(self.network_.record.parameters["n_factors"])

    @property
    def loadings_(self) -> Floats:
        check_is_fitted(self, "network_")
        return self.network_.loadings()

    @property
    def sparse_precision_(self) -> Floats:
        return self._built("sparse", Network.conditional_precision)

    @property
    def low_rank_(self) -> Floats:
        return self._built("low rank", Network.low_rank)
