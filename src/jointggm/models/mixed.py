"""Mixed neighbourhood selection."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.data.weights import l1_penalties
from jointggm.models.base import model, network_by_group
from jointggm.models.penalised import Grid, PenalisedModel
from jointggm.models.regressions import RULES, as_partial_correlations, selected, stored
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.regression.mixed import POPULATION, SCALE, SUBJECTS, fit_mixed


@model
class MixedNeighborhoodSelectionModel(PenalisedModel):
    """For each variable, minimises −(1/N) log marginal likelihood + λ1 ‖β‖₁ + λ2 ‖d‖₁ of a mixed model."""

    penalty_names: ClassVar = ("lambda1", "lambda2")

    lambda2: float | None = None
    rule: str = "and"

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("rule", self.rule, RULES)

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        """The problem is not convex, so a warm start would make the answer depend on the path."""
        l1 = l1_penalties(self.penalty_value(), self.penalty_weights, summary)
        l2 = np.where(np.isinf(l1), np.inf, self.penalty_value("lambda2"))
        return self._solve(summary, l1, l2, team, progress)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        def free_where(name: str) -> Floats:
            return np.where(network.stack(name).only(0).to_dense()[0], 0.0, np.inf)

        return self._solve(summary, free_where("population"), free_where("variability"), team, silent)

    def grid(self, summary: Summary) -> Grid:
        pooled = np.tensordot(summary.n_effective / summary.n_effective.sum(), summary.covariances, 1)
        ceiling = strongest(pooled[None], 1.0 / pooled.diagonal().max(keepdims=True))
        return Grid(ceiling, summary.densest(), lambda mix: (1.0, 0.5 * 6.0 ** (mix - 0.5)), (-1.5, 2.5))

    @property
    def fuses(self) -> bool:
        return True

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return {"rule": self.rule}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        return f"mixed neighbourhood selection with the '{parameters['rule']}' rule", citations.MONTI

    def _solve(self, summary: Summary, l1: float | Floats, l2: Floats, team: Team, progress: Progress) -> Network:
        fit = fit_mixed(summary.covariances, summary.n_effective, l1, l2, self.tol, self.max_iter, team, progress)
        pairs, halves = fit.coefficients.by_pair()
        beta = halves[:, :, [POPULATION]]
        scales = halves[:, :, [SCALE]]
        own = halves[:, :, SUBJECTS:]
        noise = fit.noise[None]
        varies = selected(scales, self.rule)
        population = np.where(selected(beta, self.rule), as_partial_correlations(pairs, beta, noise), 0.0)
        spreads = as_partial_correlations(pairs, scales * np.sqrt(fit.noise)[pairs.T][:, :, None], noise)
        weights = np.where(varies, as_partial_correlations(pairs, own, noise), population)
        values = {"population": population, "variability": spreads * varies}
        values |= stored("coef", beta) | stored("scale", scales) | stored("subject_coef", own)
        record = self.record(summary, Certificate(fit.converged, fit.n_sweeps))
        return network_by_group(summary, record, pairs, weights, values, {"noise": noise})
