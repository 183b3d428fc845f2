"""SIMONE."""

from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights, l1_penalties
from jointggm.errors import InputError, NoEstimate
from jointggm.estimators.base import parameters
from jointggm.estimators.regression import RegressionEstimator, as_partial_correlations, halves_of, stored
from jointggm.network import Network
from jointggm.penalties.coupling import COUPLINGS, SEPARATE
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.family import Penalties, Plane
from jointggm.selection.neighbourhoods import regress_on_neighbours
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.joint import regress


@parameters
class JointNeighborhoodSelection(RegressionEstimator):
    """Each variable regressed on the others in all groups at once (Chiquet, Grandvalet and Ambroise 2011).

    For each variable i, with b_k its coefficients in group k, minimises::

        Σ_k w_k [b_k' S_k[−i,−i] b_k / 2 − b_k' S_k[−i,i]] + λ1 Σ_j norm(b_1j .. b_Kj)

    Parameters
    ----------
    coupling : {"cooperative", "group", "intertwined"}, default="cooperative"
        The norm asks that an edge have one sign in all groups, or be in all or none. "intertwined" is the
        l1 norm, after each S_k is blended with the pooled covariance.
    lambda1 : float, optional
        The larger, the fewer edges.
    alpha : float, default=0.5
        The share of a group's own covariance in that blend.
    rule : {"and", "or"}, default="and"
        Keep the edges that both of their regressions select, or that either does.
    tol : float, default=1e-3
        The accuracy of each coefficient.
    max_iter : int, default=20000
        The most passes over one regression's coefficients.
    Others
        As for `JointGraphicalLasso`.

    Attributes
    ----------
    coef_ : ndarray of shape (K, p, p)
        ``coef_[k, i]`` is the regression of variable i in group k, on the fitted scale. It is no precision matrix.
    network_ : Network
        An edge's weight is the mean of the partial correlations that its two coefficients imply.
    classes_, lambda1_, converged_, dual_gap_, n_iter_
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> jg.JointNeighborhoodSelection(lambda1=0.2).fit(data.X, data.y).coef_.shape
    (2, 30, 30)
    """

    coupling: str = "cooperative"
    alpha: float = 0.5
    weights: Any = "sample_size"
    tol: float = 1e-3
    max_iter: int = 20_000

    @property
    def coef_(self) -> Floats:
        return self._matrices("coef")

    def _usable(self, summary: Summary) -> Summary:
        is_blended = options.choice("coupling", self.coupling, COUPLINGS) == COUPLINGS[SEPARATE]
        return summary.with_common_variables() if is_blended else summary

    def _plane(self, summary: Summary) -> Plane:
        weights = group_weights(self.weights, summary)
        length = 1.0 if self.coupling == COUPLINGS[SEPARATE] else len(weights) ** 0.5
        return Plane(length * strongest(summary.covariances, weights), summary.densest())

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        fit, _ = regress_on_neighbours(summary, network, (summary.n_samples - 2.0).astype(np.int64), team)
        if fit.sizes.sum() < 2 * np.count_nonzero(network.weights):
            raise NoEstimate(
                "Without shrinkage there is no estimate: the rows are too few or too dependent for some variable's "
                "edges. Raise `lambda1`, or do without `refit`."
            )
        pairs, halves = fit.coefficients.by_pair()
        partial = as_partial_correlations(pairs, halves, fit.residuals)
        return self._network(summary, pairs, partial, {**network.info, "refit": True}, stored("coef", halves))

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        kind = COUPLINGS.index(self.coupling)
        lambda1 = penalties.lambda1
        max_iter = options.count("max_iter", self.max_iter)
        first = Coefficients.from_pairs(start.pairs, halves_of(start, "coef"), len(start.variables)) if start else None
        weights = group_weights(self.weights, summary)
        strengths = l1_penalties(lambda1, self.penalty_weights, summary)
        covariances = self._blended(summary) if kind == SEPARATE else summary.covariances
        tol = options.number("tol", self.tol, positive=True)
        fit = regress(covariances, weights, kind, strengths, tol, max_iter, team, first, progress)
        pairs, halves = fit.coefficients.by_pair()
        residuals = np.maximum(fit.residual_variances, 1e-12 * covariances.diagonal(axis1=1, axis2=2))
        partial = np.where(self._selected(halves), as_partial_correlations(pairs, halves, residuals), 0.0)
        info = {"coupling": self.coupling, "rule": self.rule, "lambda1": lambda1, "weights": weights.tolist()}
        info |= {"converged": fit.n_passes < max_iter, "n_iter": fit.n_passes, "dual_gap": fit.gap}
        return self._network(summary, pairs, partial, info, stored("coef", halves))

    def _blended(self, summary: Summary) -> Floats:
        if options.number("alpha", self.alpha) > 1.0:
            raise InputError(f"`alpha` must be between 0 and 1, not {self.alpha!r}.")
        pooled = np.tensordot(summary.n_samples / summary.n_samples.sum(), summary.covariances, 1)
        blend: Floats = self.alpha * summary.covariances + (1.0 - self.alpha) * pooled
        return blend
