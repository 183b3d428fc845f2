"""The joint graphical lasso with hidden factors."""

import math
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats, Ints
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights
from jointggm.models.base import model
from jointggm.models.factors import Factors, find_factors, likeliest_factors, ranks_of
from jointggm.models.graphical_lasso import JointGraphicalLassoModel
from jointggm.models.penalised import Grid
from jointggm.models.precision import maximum_likelihood, precision_network
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.models.spike_slab import JointSpikeSlabModel
from jointggm.penalties import EDGE_PENALTIES
from jointggm.results.network import LOADING, Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.latent.factors import inverses, outer
from jointggm.solvers.latent.solve import require_room, solve_latent
from jointggm.solvers.latent.state import LatentProblem

_NEGLIGIBLE_DEVIANCE = 0.01
_HEAVY_TAILS = (
    "Some variables have heavy tails, so a few rows can make an edge or a difference here. "
    "`correlation` 'normal-scores' guards against that."
)


@model
class LatentGraphicalLassoModel(JointGraphicalLassoModel):
    """Minimises Σ_k w_k [tr(S_k Θ_k) − log det Θ_k] + μ Σ_k tr L_k + the penalties on Ω, where Θ_k = Ω_k − L_k."""

    mu: float | None = None
    random_state: int = 0
    q: float = field(default=2, init=False, repr=False)  # Only the node penalties have it.
    pilot: Factors | None = field(default=None, repr=False)  # A first estimate, which guides the tuning and the refit.

    def __post_init__(self) -> None:
        options.choice("penalty", self.penalty, EDGE_PENALTIES)
        super().__post_init__()
        if self.mu is not None:
            options.number("mu", self.mu, positive=True)

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        strength = self._coupling_strength(summary)
        plain = self._problem(summary, strength)
        problem = LatentProblem(summary.covariances, *plain[1:], self.penalty_value("mu"))
        if problem.forbids_factors() or self._unpenalised_answer(plain, strength, summary):
            network = super().fit(summary, team, progress, start)
            return self._with_factors(network, np.empty((*summary.variances.shape, 0)))
        first = None if start is None else start.stack("precision")
        solution = solve_latent(problem, self.tol, self.max_iter, team, first, progress)
        certificate = Certificate(solution.error <= self.tol, solution.n_steps, solution.gap, solution.error)
        network = precision_network(summary, self.record(summary, certificate), solution.precision)
        return self._with_factors(network, solution.loadings)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """The clear factors and the edges take turns to raise the likelihood, which may have several maxima."""
        guided = self._with_pilot(summary)
        ranks = guided._n_factors(network.loadings())
        conditional = guided._factors.conditional
        deviance = math.inf
        for _ in range(self.max_iter):
            factors = likeliest_factors(summary, conditional, ranks)
            precision, certificate = maximum_likelihood(factors.conditioned(summary), network, team)
            conditional = inverses(precision)
            before = deviance
            deviance = _deviance(summary, conditional + outer(factors.loadings))
            if before - deviance < _NEGLIGIBLE_DEVIANCE or not ranks.any():
                break
        else:
            certificate = replace(certificate, converged=False, n_iter=self.max_iter)
        refitted = precision_network(summary, self.record(summary, certificate), precision)
        return guided._with_factors(refitted, factors.loadings)

    def usable(self, summary: Summary) -> Summary:
        require_room(summary.n_groups, len(summary.variables))
        summary = super().usable(summary)
        if summary.correlation == "pearson" and summary.has_heavy_tails:
            return replace(summary, notes=(*summary.notes, _HEAVY_TAILS))
        return summary

    def settled(self, summary: Summary) -> Self:
        settled = super().settled(summary)
        if self.mu is not None and None not in settled.penalties.values():
            return settled
        guided = settled._with_pilot(summary)
        return replace(guided, mu=self.mu or self._default_mu(summary, guided._factors))

    def rough(self, summary: Summary) -> Self:
        """All resamples share one pilot."""
        return self._with_pilot(summary)

    def for_edges(self, summary: Summary) -> Summary:
        return self._factors.conditioned(summary)

    def grid(self, summary: Summary) -> Grid:
        return super().grid(self.for_edges(summary))

    def fit_support(self, summary: Summary, network: Network, team: Team) -> SupportFit:
        fit = super().fit_support(self.for_edges(summary), network, team)
        return fit._replace(loss=lambda held_out: fit.loss(self._factors.conditioned_rows(held_out)))

    def unshrunk_weights(self, summary: Summary, network: Network, team: Team, beside: Network | None = None) -> Floats:
        """Each resample has its own factors, as many as are clear in all the rows."""
        guided = self._with_pilot(summary)
        ranks = guided._n_factors((beside or network).loadings())
        factors = likeliest_factors(summary, guided._factors.conditional, ranks)
        return super().unshrunk_weights(factors.conditioned(summary), network, team, beside)

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return super().parameters(summary) | {"mu": self.penalty_value("mu")}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        name = (
            f"the joint graphical lasso with the {parameters['penalty']} penalty and a low-rank part for hidden "
            f"factors (μ = {parameters['mu']:g})"
        )
        return name, citations.CHANDRASEKARAN

    @property
    def _factors(self) -> Factors:
        assert self.pilot is not None
        return self.pilot

    def _with_pilot(self, summary: Summary) -> Self:
        if self.pilot is not None:
            return self
        guide = JointSpikeSlabModel(penalty_weights=self.penalty_weights, random_state=self.random_state)
        return replace(self, pilot=find_factors(summary, guide.rough(summary), Team()))

    def _n_factors(self, loadings: Floats) -> Ints:
        """The pilot's count. The rank overstates it, since L also takes up noise and what the penalty shrinks away."""
        counts: Ints = np.minimum(self._factors.ranks, ranks_of(loadings))
        return counts

    def _with_factors(self, network: Network, loadings: Floats) -> Network:
        """A factor's sign is arbitrary. Each gets the one that makes its loadings sum to more than zero."""
        loadings = loadings * np.where(loadings.sum(axis=1, keepdims=True) < 0.0, -1.0, 1.0)
        by_factor = {f"{LOADING}{n + 1}": loadings[:, :, n] for n in range(loadings.shape[2])}
        parameters = {**network.record.parameters, "rank": ranks_of(loadings).tolist()}
        if self.pilot is not None:
            parameters["n_factors"] = self._n_factors(loadings).tolist()
        return replace(network, node_values={**network.node_values, **by_factor}).with_record(parameters=parameters)

    def _default_mu(self, summary: Summary, factors: Factors) -> float:
        """The root mean square eigenvalue of the sampling noise in w S, once the factors are conditioned out.

        What μ leaves of a factor passes for edges, and is then no larger than the noise. With no factor there is
        nothing to trade, and μ is above every eigenvalue of w S, which keeps L at zero whatever the other penalties.
        """
        weights = group_weights(self.weights, summary)
        if not factors.loadings.size:
            return float(math.floor(np.max(weights * np.linalg.eigvalsh(summary.covariances)[:, -1])) + 1)
        totals = (factors.conditioned(summary).variances * summary.measured).sum(axis=1)
        noise = totals / np.sqrt(summary.measured.sum(axis=1) * summary.n_effective)
        return float(f"{np.mean(weights * noise):.3g}")  # So that a user can type it and get the same fit.


def _deviance(summary: Summary, covariances: Floats) -> float:
    traces = np.trace(np.linalg.solve(covariances, summary.covariances), axis1=1, axis2=2)
    return float(summary.n_effective @ (traces + np.linalg.slogdet(covariances)[1]))
