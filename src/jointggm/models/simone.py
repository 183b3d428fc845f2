"""Joint neighbourhood selection, or SIMONE."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights, l1_penalties
from jointggm.errors import InputError, NoEstimate
from jointggm.models.base import model, network_by_group
from jointggm.models.penalised import Grid, PenalisedModel
from jointggm.models.pseudo_likelihood import regress_on_neighbours
from jointggm.models.regressions import RULES, as_partial_correlations, halves_of, selected, stored
from jointggm.penalties.coupling import COUPLINGS, SEPARATE
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.joint import regress


@model
class JointNeighborhoodSelectionModel(PenalisedModel):
    """For each variable i, minimises Σ_k w_k [b_k' S_k b_k / 2 − b_k' S_k,i] + λ1 Σ_j norm(b_1j .. b_Kj)."""

    coupling: str = "cooperative"
    alpha: float = 0.5
    rule: str = "and"
    weights: Any = "sample_size"
    max_iter: int = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("coupling", self.coupling, COUPLINGS)
        options.choice("rule", self.rule, RULES)
        if options.number("alpha", self.alpha) > 1.0:
            raise InputError(f"`alpha` must be between 0 and 1, not {self.alpha!r}.")

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        first = None
        if start is not None:
            first = Coefficients.from_pairs(start.pairs, halves_of(start, "coef"), len(start.variables))
        covariances = self._blended(summary) if self._is_intertwined else summary.covariances
        weights = group_weights(self.weights, summary)
        strengths = l1_penalties(self.penalty_value(), self.penalty_weights, summary)
        kind = COUPLINGS.index(self.coupling)
        fit = regress(covariances, weights, kind, strengths, self.tol, self.max_iter, team, first, progress)
        pairs, halves = fit.coefficients.by_pair()
        residuals = np.maximum(fit.residual_variances, 1e-12 * covariances.diagonal(axis1=1, axis2=2))
        partial = np.where(selected(halves, self.rule), as_partial_correlations(pairs, halves, residuals), 0.0)
        record = self.record(summary, Certificate(fit.n_passes < self.max_iter, fit.n_passes, fit.gap))
        return network_by_group(summary, record, pairs, partial, stored("coef", halves))

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """Least squares, which is solved directly."""
        fit, _ = regress_on_neighbours(summary, network, (summary.n_samples - 2.0).astype(np.int64), team)
        if fit.sizes.sum() < 2 * np.count_nonzero(network.weights):
            raise NoEstimate(
                "Without shrinkage there is no estimate: the rows are too few or too dependent for some variable's "
                "edges. Raise `lambda1`, or do without `refit`."
            )
        pairs, halves = fit.coefficients.by_pair()
        partial = as_partial_correlations(pairs, halves, fit.residuals)
        record = self.record(summary, Certificate(converged=True, n_iter=0, dual_gap=0.0))
        return network_by_group(summary, record, pairs, partial, stored("coef", halves))

    def grid(self, summary: Summary) -> Grid:
        length = 1.0 if self._is_intertwined else summary.n_groups**0.5
        return Grid(length * strongest(summary.covariances, group_weights(self.weights, summary)), summary.densest())

    def usable(self, summary: Summary) -> Summary:
        return summary.with_common_variables() if self._is_intertwined else summary

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return {"coupling": self.coupling, "rule": self.rule, "weights": group_weights(self.weights, summary).tolist()}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        name = "joint neighbourhood selection with {coupling} coupling and the '{rule}' rule"
        return name.format_map(parameters), citations.CHIQUET

    @property
    def _is_intertwined(self) -> bool:
        return self.coupling == COUPLINGS[SEPARATE]

    def _blended(self, summary: Summary) -> Floats:
        pooled = np.tensordot(summary.n_samples / summary.n_samples.sum(), summary.covariances, 1)
        blend: Floats = self.alpha * summary.covariances + (1.0 - self.alpha) * pooled
        return blend
