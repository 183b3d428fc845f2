"""Mixed neighbourhood selection."""

from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.data.weights import l1_penalties
from jointggm.estimators.base import parameters
from jointggm.estimators.regression import RegressionEstimator, as_partial_correlations, stored
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team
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
    lambda1 : float
        The larger, the fewer edges in the population.
    lambda2 : float
        The larger, the fewer edges vary.
    rule : {"and", "or"}, default="and"
        Keep the edges that both of their regressions select, or that either does.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Multiplies `lambda1` pair by pair. Infinity forbids an edge in every subject.
    tol : float, default=1e-3
        The fit stops when a sweep moves each standardised coefficient by far less than this.
    max_iter : int, default=2000
        The most sweeps for one variable.
    scale, order, n_jobs, progress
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

    lambda1: float | None = None
    lambda2: float | None = None
    penalty_weights: Any = None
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
        return self._built("noise", lambda: self.network_.node_values["noise"][0])

    def _estimate(self, summary: Summary, team: Team, progress: Progress) -> Network:
        lambda1, lambda2 = options.number("lambda1", self.lambda1), options.number("lambda2", self.lambda2)
        l1 = l1_penalties(lambda1, self.penalty_weights, summary)
        limits = options.number("tol", self.tol, positive=True), options.count("max_iter", self.max_iter)
        l2 = np.where(np.isinf(l1), np.inf, lambda2)
        fit = fit_mixed(summary.covariances, summary.n_samples, l1, l2, *limits, team, progress)
        pairs, halves = fit.coefficients.by_pair()
        beta, scales, own = halves[:, :, [POPULATION]], halves[:, :, [SCALE]], halves[:, :, SUBJECTS:]
        is_common, varies, noise = self._selected(beta), self._selected(scales), fit.noise[None]
        population = np.where(is_common, as_partial_correlations(pairs, beta, noise), 0.0)
        spreads = as_partial_correlations(pairs, scales * np.sqrt(fit.noise)[pairs.T][:, :, None], noise)
        weights = np.where(varies, as_partial_correlations(pairs, own, noise), population)
        values = {"population": population, "variability": spreads * varies}
        values |= stored("coef", beta) | stored("scale", scales) | stored("subject_coef", own)
        info = {"rule": self.rule, "lambda1": lambda1, "lambda2": lambda2}
        info |= {"converged": fit.converged, "n_iter": fit.n_sweeps}
        return self._network(summary, pairs, weights, info, values, {"noise": noise})
