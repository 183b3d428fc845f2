"""The joint graphical lasso."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from jointggm import options
from jointggm.arrays import SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.matrices import is_positive_definite
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights, l1_penalties
from jointggm.errors import InputError, NoEstimate, listing
from jointggm.models.base import model
from jointggm.models.penalised import Grid, PenalisedModel
from jointggm.models.precision import maximum_likelihood, precision_network
from jointggm.penalties import EDGE_PENALTIES, NODE_PENALTIES, edge_penalty, traits_of
from jointggm.penalties.nodes import EdgeForm, OnNodes
from jointggm.penalties.traits import Traits
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.lapack import invert
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.glasso.solve import Unbounded, solve
from jointggm.solvers.glasso.start import Start
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.certificate import even_scores
from jointggm.solvers.nodes.prox import NodePenalty
from jointggm.solvers.nodes.sweeps import node_method

_SINGULAR = 1e-10  # An eigenvalue of a correlation matrix that rounding could have made.


@model
class JointGraphicalLassoModel(PenalisedModel):
    """Minimises Σ_k w_k [tr(S_k Ω_k) − log det Ω_k] + λ1 Σ_k Σ_{i≠j} |Ω_k,ij| + λ2 P(Ω_1 .. Ω_K)."""

    penalty_names: ClassVar = ("lambda1", "lambda2")

    penalty: str = "group"
    lambda2: float | None = None
    q: float = 2
    fuse_diagonal: bool = True
    weights: Any = "sample_size"

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("penalty", self.penalty, [*EDGE_PENALTIES, *NODE_PENALTIES])
        options.flag("fuse_diagonal", self.fuse_diagonal)
        if self.q not in (1, 2, np.inf):
            raise InputError(f"`q` must be 1, 2 or infinity, not {self.q!r}.")

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        strength = self._coupling_strength(summary)
        problem = self._problem(summary, strength)
        nodes = self._on_nodes
        method = None
        if nodes is not None and self.q != 1 and strength > 0.0:
            method = partial(node_method, NodePenalty(nodes.is_hub, self.q == 2, strength))
        first = self._unpenalised_answer(problem, strength, summary) or self._warm_start(start)
        try:
            solution = solve(problem, self.tol, self.max_iter, team, first, progress, make_method=method)
        except Unbounded as failure:
            raise NoEstimate(
                f"In group {str(summary.groups.labels[failure.group])!r} the covariance is singular: other columns "
                f"determine {summary.variables[failure.variable]!r}, and the penalty on those edges is too small for "
                "an estimate to exist. Raise `lambda1`, or any `penalty_weights` of 0."
            ) from None
        node_values = {}
        if nodes is not None:
            node_values["score"] = solution.scores if method else even_scores(solution.precision, nodes.is_hub)
        certificate = Certificate(solution.error <= self.tol, solution.n_sweeps, solution.gap, solution.error)
        return precision_network(summary, self.record(summary, certificate), solution.precision, None, node_values)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        precision, certificate = maximum_likelihood(summary, network, team)
        scores = {name: values for name, values in network.node_values.items() if name == "score"}
        return precision_network(summary, self.record(summary, certificate), precision, None, scores)

    def grid(self, summary: Summary) -> Grid:
        """Mix 0 leaves the groups apart, and mix 1 is the penalty's balance. One that keeps λ1 large can go further."""
        lambda1, lambda2 = self._traits.balance(summary.n_groups, len(summary.variables), self.q)
        is_on_nodes = self._on_nodes is not None

        def direction(mix: float) -> tuple[float, float]:
            coupling = mix
            if mix > 1.0:
                coupling = 16.0 ** (mix - 1.0)
            elif is_on_nodes and mix < 0.25:  # Without λ2 it would name no nodes, so that only nears 0.
                coupling = 0.25 * 81.0 ** (mix - 0.25)
            return 1.0 + min(max(mix, 0.0), 1.0) * (lambda1 - 1.0), lambda2 * coupling

        ceiling = strongest(summary.source, group_weights(self.weights, summary))
        mixes = (-0.25 if is_on_nodes else 0.0, 2.0 if is_on_nodes or self.fuses else 1.0)
        return Grid(ceiling, summary.densest(), direction, mixes)

    def usable(self, summary: Summary) -> Summary:
        groups = summary.groups
        if self._traits.needs_order and summary.n_groups > 2 and not groups.is_ordered:
            raise InputError(
                f"The {self.penalty} penalty needs `order`, since {listing(groups.labels)} have none of their own."
            )
        return summary.with_common_variables() if self.fuses else summary

    def settled(self, summary: Summary) -> Self:
        return replace(self, lambda2=0.0) if self.lambda2 is None and summary.n_groups == 1 else self

    def rough(self, summary: Summary) -> Self:
        """Among three groups or more, proving a fit that fuses by node takes ten times as long as finding it."""
        is_slow = self._on_nodes is not None and self.fuses and self.q != 1 and summary.n_groups > 2
        return replace(self, tol=100.0 * self.tol) if is_slow else self

    @property
    def fuses(self) -> bool:
        return self._traits.fuses

    def parameters(self, summary: Summary) -> dict[str, Any]:
        parameters = {"penalty": self.penalty, "weights": group_weights(self.weights, summary).tolist()}
        return parameters if self._on_nodes is None else parameters | {"q": float(self.q)}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        name = parameters["penalty"]
        return f"the joint graphical lasso with the {name} penalty", traits_of(name).citation

    @property
    def _traits(self) -> Traits:
        return traits_of(self.penalty)

    @property
    def _on_nodes(self) -> type[OnNodes] | None:
        return NODE_PENALTIES.get(self.penalty)

    def _coupling_strength(self, summary: Summary) -> float:
        return 0.0 if self.fuses and summary.n_groups == 1 else self.penalty_value("lambda2")

    def _problem(self, summary: Summary, strength: float) -> Problem:
        """A node penalty at q > 1 is left to its own method, and here has the strength 0."""
        form = EdgeForm(self.penalty, strength)
        if self._on_nodes is not None:
            form = self._on_nodes.at_q1(strength if self.q == 1 else 0.0)
        name = form.name
        if summary.n_groups == 2:
            name = traits_of(name).for_two_groups or name
        fuses_diagonal = self.fuses and strength > 0.0 and (bool(self.fuse_diagonal) or self._on_nodes is not None)
        l1 = l1_penalties(self.penalty_value(), self.penalty_weights, summary) + form.l1
        weights = group_weights(self.weights, summary)
        return Problem(summary.source, weights, l1, edge_penalty(name, form.strength), fuses_diagonal)

    def _warm_start(self, start: Network | None) -> Start | None:
        if start is None or start.record.settings is None:
            return None
        earlier = start.record.settings.penalties()
        ratios = [self.penalty_value(name) / value for name, value in earlier.items() if value]
        return Start(start.stack("precision"), max(min(ratios, default=1.0), 0.01))

    def _unpenalised_answer(self, problem: Problem, strength: float, summary: Summary) -> Start | None:
        """The inverse covariances, if nothing is penalised. Refuses a singular direction that nothing bounds."""
        has_l1 = np.triu(problem.l1, 1).any() if isinstance(problem.l1, np.ndarray) else problem.l1
        if has_l1:
            return None
        if strength > 0.0:
            if self.fuses and not is_positive_definite(summary.covariances.sum(axis=0), _SINGULAR):
                raise NoEstimate("The pooled covariance is singular, so `lambda1` must be above 0.")
            return None
        is_singular = [not is_positive_definite(matrix, _SINGULAR) for matrix in summary.covariances]
        if any(is_singular):
            raise NoEstimate(
                f"The covariance of group {listing(summary.groups.labels[is_singular])} is singular, from too few "
                "rows or dependent columns. No estimate exists without a penalty, so `lambda1` must be above 0."
            )
        inverses = summary.covariances.copy()
        for matrix in inverses:
            invert(matrix)
        return Start(SparseStack.from_dense(inverses), penalty_ratio=0.0, is_answer=True)
