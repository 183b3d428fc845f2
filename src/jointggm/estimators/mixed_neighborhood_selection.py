"""Mixed neighbourhood selection."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointggm import options
from jointggm.arrays import Floats
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.data.weights import l1_penalties
from jointggm.estimators.base import parameters
from jointggm.estimators.regression import RegressionEstimator, as_partial_correlations, stored
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.selection.family import Penalties, Plane
from jointggm.solvers.regression.mixed import POPULATION, SCALE, SUBJECTS, fit_mixed


@parameters
class MixedNeighborhoodSelection(RegressionEstimator):
    """A population's network, the edges that vary, and each subject's own (Monti, Anagnostopoulos, Montana 2017).

    Each group is a subject. Each variable y is regressed on the others, X, in the mixed model::

        y_k = X_k (β + d ∘ b_k) + e_k,    b_k ~ N(0, σ² I),    e_k ~ N(0, σ² I),    d ≥ 0

    It minimises ``−(1/N) log marginal likelihood + λ1 ‖β‖₁ + λ2 ‖d‖₁``. That is not convex: the answer is a
    point that no change of β, of σ² or of a single d_j improves.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges in the population.
    lambda2 : float, optional
        The larger, the fewer edges vary.
    rule : {"and", "or"}, default="and"
        Keep the edges that both of their regressions select, or that either does.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Multiplies `lambda1` pair by pair. Infinity forbids an edge in every subject.
    tol : float, default=1e-3
        The fit stops when a sweep moves each standardised coefficient by far less than this.
    max_iter : int, default=2000
        The most sweeps for one variable.
    Others
        As for `JointGraphicalLasso`.

    Attributes
    ----------
    coef_, random_scale_ : ndarray of shape (p, p)
        β and d, with a row for each regression, on the fitted scale.
    subject_coef_ : ndarray of shape (K, p, p)
        ``β + d ∘ E[b_k]``
    noise_variance_ : ndarray of shape (p,)
        σ²
    network_ : Network
        Each subject's partial correlations. ``edges()`` adds ``population``, and ``variability``, the standard
        deviation between subjects. Each is zero where the rule selects no such edge.
    classes_, lambda1_, lambda2_, converged_, n_iter_
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=20, n_groups=8, change="varying", random_state=0)
    >>> jg.MixedNeighborhoodSelection(lambda1=0.1, lambda2=0.02).fit(data.X, data.y).subject_coef_.shape
    (8, 20, 20)
    """

    lambda2: float | None = None
    tol: float = 1e-3
    max_iter: int = 2000

    @property
    def coef_(self) -> Floats:
        population: Floats = self._matrices("coef", slice(1))[0]
        return population

    @property
    def random_scale_(self) -> Floats:
        scales: Floats = self._matrices("scale", slice(1))[0]
        return scales

    @property
    def subject_coef_(self) -> Floats:
        return self._matrices("subject_coef")

    @property
    def noise_variance_(self) -> Floats:
        check_is_fitted(self, "network_")
        variances: Floats = self.network_.node_values["noise"][0]
        return variances

    def _lambda2(self, summary: Summary) -> float | None:
        return None if self.lambda2 is None else options.number("lambda2", self.lambda2)

    def _plane(self, summary: Summary) -> Plane:
        pooled = np.tensordot(summary.n_effective / summary.n_effective.sum(), summary.covariances, 1)
        ceiling = strongest(pooled[None], 1.0 / pooled.diagonal().max(keepdims=True))
        return Plane(ceiling, summary.densest(), lambda mix: (1.0, 0.5 * 6.0 ** (mix - 0.5)), (-1.5, 2.5))

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        l1, l2 = (
            np.where(network.stack(name).only(0).to_dense()[0], 0.0, np.inf) for name in ("population", "variability")
        )
        return self._fit(summary, l1, l2, {**network.info, "refit": True}, team, silent)

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        """The problem is not convex, so a warm start would make the answer depend on the path."""
        l1 = l1_penalties(penalties.lambda1, self.penalty_weights, summary)
        l2 = np.where(np.isinf(l1), np.inf, penalties.lambda2)
        return self._fit(summary, l1, l2, {"rule": self.rule, "fuses": True, **penalties._asdict()}, team, progress)

    def _fit(
        self, summary: Summary, l1: float | Floats, l2: Floats, info: dict[str, Any], team: Team, progress: Progress
    ) -> Network:
        limits = options.number("tol", self.tol, positive=True), options.count("max_iter", self.max_iter)
        fit = fit_mixed(summary.covariances, summary.n_effective, l1, l2, *limits, team, progress)
        pairs, halves = fit.coefficients.by_pair()
        beta = halves[:, :, [POPULATION]]
        scales = halves[:, :, [SCALE]]
        own = halves[:, :, SUBJECTS:]
        is_common = self._selected(beta)
        varies = self._selected(scales)
        noise = fit.noise[None]
        population = np.where(is_common, as_partial_correlations(pairs, beta, noise), 0.0)
        spreads = as_partial_correlations(pairs, scales * np.sqrt(fit.noise)[pairs.T][:, :, None], noise)
        weights = np.where(varies, as_partial_correlations(pairs, own, noise), population)
        values = {"population": population, "variability": spreads * varies}
        values |= stored("coef", beta) | stored("scale", scales) | stored("subject_coef", own)
        info |= {"converged": fit.converged, "n_iter": fit.n_sweeps}
        return self._network(summary, pairs, weights, info, values, {"noise": noise})
