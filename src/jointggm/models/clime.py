"""CLIME and SIMULE."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats, SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.errors import NoEstimate, listing
from jointggm.models.base import model
from jointggm.models.linear_program import LinearProgramModel
from jointggm.models.penalised import Grid
from jointggm.models.precision import maximum_likelihood, precision_network, with_definiteness
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team
from jointggm.solvers.clime.columns import solve_columns
from jointggm.solvers.clime.mirror import smaller_of_mirrored
from jointggm.solvers.clime.outcome import Entries


@model
class ClimeModel(LinearProgramModel):
    """For each group and column j, minimises ‖u‖₁ subject to ‖S u − e_j‖∞ ≤ λ1."""

    def solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        return solve_columns(summary.covariances, lambdas, None, weights, self.max_iter, team, progress)

    def network(self, summary: Summary, entries: Entries, certificate: Certificate) -> Network:
        precision = smaller_of_mirrored(entries, *summary.scales.shape)
        record = self.record(summary, with_definiteness(certificate, precision, summary))
        return precision_network(summary, record, precision)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        precision, certificate = _definite_refit(summary, network, team)
        return precision_network(summary, self.record(summary, certificate), precision)

    def grid(self, summary: Summary) -> Grid:
        return _grid(summary)

    def usable(self, summary: Summary) -> Summary:
        return summary

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        return "CLIME", citations.CAI


@model
class SimuleModel(LinearProgramModel):
    """For each column j, minimises Σ_k ‖u_k‖₁ + ε K ‖s‖₁ subject to ‖S_k (u_k + s) − e_j‖∞ ≤ λ1 in every group."""

    epsilon: float = 0.45

    def __post_init__(self) -> None:
        super().__post_init__()
        options.number("epsilon", self.epsilon, positive=True)

    def solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        return solve_columns(summary.covariances, lambdas, float(self.epsilon), weights, self.max_iter, team, progress)

    def network(self, summary: Summary, entries: Entries, certificate: Certificate) -> Network:
        pairs, values, diagonal = smaller_of_mirrored(entries, summary.n_groups + 1, len(summary.variables), True)
        precision = SparseStack(pairs, values[:, :-1], diagonal[:-1])
        last_for_all = [-1] * summary.n_groups
        parts = _parts(precision, values[:, last_for_all], diagonal[last_for_all])
        record = self.record(summary, with_definiteness(certificate, precision, summary))
        return precision_network(summary, record, precision, parts)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """Where there was a shared part, it is now the median of the groups."""
        precision, certificate = _definite_refit(summary, network, team)
        values = np.where(network.edge_values["shared"], np.median(precision.values, axis=1, keepdims=True), 0.0)
        diagonal = np.where(network.node_values["shared"], np.median(precision.diagonal, axis=0), 0.0)
        parts = _parts(precision, values, diagonal)
        return precision_network(summary, self.record(summary, certificate), precision, parts)

    def grid(self, summary: Summary) -> Grid:
        return _grid(summary)

    @property
    def fuses(self) -> bool:
        return True

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return {"epsilon": float(self.epsilon)}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        return f"SIMULE with ε = {parameters['epsilon']:g}", citations.WANG


def _parts(precision: SparseStack, shared_values: Floats, shared_diagonal: Floats) -> dict[str, SparseStack]:
    pairs, values, diagonal = precision
    return {
        "shared": SparseStack(pairs, shared_values, shared_diagonal),
        "individual": SparseStack(pairs, values - shared_values, diagonal - shared_diagonal),
    }


def _definite_refit(summary: Summary, network: Network, team: Team) -> tuple[SparseStack, Certificate]:
    precision, certificate = maximum_likelihood(summary, network, team)
    return precision, replace(certificate, positive_definite=True, indefinite_groups=())


def _grid(summary: Summary) -> Grid:
    """A column's first edge comes when its diagonal entry, 1 − λ, times a correlation passes λ."""
    _refuse_duplicates(summary)
    largest = min(strongest(summary.covariances, 1.0 / summary.variances.max(axis=1)), 1.0)
    return Grid(largest / (1.0 + largest), summary.densest())


def _refuse_duplicates(summary: Summary) -> None:
    if strongest(summary.covariances, 1.0 / summary.variances.min(axis=1)) < 0.999:
        return  # Looking for the pair takes several p×p arrays.
    for label, matrix, variances in zip(summary.groups.labels, summary.covariances, summary.variances, strict=True):
        duplicates = np.argwhere(np.triu(matrix**2 >= (1.0 - 1e-12) * np.outer(variances, variances), 1))
        if len(duplicates):
            raise NoEstimate(
                f"{listing(summary.variables[i] for i in duplicates[0])} are perfectly correlated in group "
                f"{str(label)!r}, so this method has no solution with any edge. Leave one of them out, or use "
                "the joint graphical lasso."
            )
