"""The density ratio."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.data.correlating import FROM_ROWS
from jointggm.data.groups import plain_labels
from jointggm.data.summary import Summary
from jointggm.data.weights import pair_weights, weighted
from jointggm.errors import InputError, NoEstimate, listing
from jointggm.models.base import model
from jointggm.models.difference import DifferenceModel, difference_network, position_of
from jointggm.models.penalised import Grid
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.models.ratio_features import MAX_DEGREE, FeatureFunction, fit_feature_support, pair_numbers, tabulate
from jointggm.results.network import Network
from jointggm.results.records import Certificate, Record
from jointggm.runtime import memory
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.ratio.features import Features, Monomials, Tabulated
from jointggm.solvers.ratio.newton import lengths
from jointggm.solvers.ratio.solve import Unbounded, solve_ratio

_THETA = "_theta"  # A network stores feature n's θ under this name followed by n.


@model
class DensityRatioModel(DifferenceModel):
    """Minimises − mean_numerator θ'f + log mean_denominator exp(θ'f) + (ridge / 2) ‖θ‖² + λ1 Σ_{u≤v} ‖θ_uv‖₂.

    The θ that it reports is always that of case over reference.
    """

    needs_whole_rows: ClassVar[bool] = True

    ridge: float = 0.1
    features: str | FeatureFunction = "gaussian"
    degree: int = 4
    denominator: Any = None
    max_iter: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        options.number("ridge", self.ridge)
        if not callable(self.features):
            options.choice("features", self.features, ("gaussian", "polynomial"))
        if self.features == "polynomial" and options.count("degree", self.degree, least=2) > MAX_DEGREE:
            raise InputError(f"`degree` must be at most {MAX_DEGREE}, not {self.degree}.")

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        u, v = np.triu_indices(len(summary.variables))
        weights = np.ones(len(u))
        if self.penalty_weights is not None:
            weights = pair_weights(self.penalty_weights, summary.variables)[u, v]
        return self._solve(summary, weighted(self.penalty_value(), weights), start, team)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """This loss overshoots with no penalty, so Gaussian features use the D-trace loss. Others keep the ridge."""
        if self._is_gaussian:
            refitted = super().refit(summary, network, team)
            assert refitted.record.certificate is not None
            # The edges still rest on the penalised fit's importance weights.
            certificate = replace(refitted.record.certificate, error_bound=math.inf)
            record = replace(refitted.record, certificate=certificate, contrast=network.record.contrast)
            delta = refitted.stack()
            theta = SparseStack(delta.pairs, -delta.values, -0.5 * delta.diagonal)
            return difference_network(summary, record, delta, {f"{_THETA}0": theta})
        size = len(summary.variables)
        singles = np.union1d(network.pairs, np.flatnonzero(network.node_values["weight"][0]))
        l1 = np.full(math.comb(size + 1, 2), np.inf)
        l1[pair_numbers(network.pairs[:, 0], network.pairs[:, 1], size)] = 0.0
        l1[pair_numbers(singles, singles, size)] = 0.0
        return self._solve(summary, l1, None, team)

    def grid(self, summary: Summary) -> Grid:
        if self._is_gaussian:
            return super().grid(summary)
        features, target = self._features_and_target(summary, Team())
        change = lengths(target - _means(features))
        return Grid(float(change.max()), max(0.25 * summary.n_effective.sum() / target.shape[1], 1.0))

    def fit_support(self, summary: Summary, network: Network, team: Team) -> SupportFit:
        if self._is_gaussian:
            return super().fit_support(summary, network, team)
        return fit_feature_support(summary, network.pairs, self._features_of)

    def usable(self, summary: Summary) -> Summary:
        if summary.rows is None:
            raise InputError("The density ratio needs the rows themselves, and cannot work from covariances.")
        if summary.correlation not in FROM_ROWS:
            raise InputError(f"The density ratio works on rows, so `correlation` must be one of {listing(FROM_ROWS)}.")
        return super().usable(summary)

    def settled(self, summary: Summary) -> Self:
        """Reweighting rows can narrow a distribution, but not widen it. A given λ1 keeps its usual program."""
        if self.denominator is not None or self.lambda1 is not None:
            return self
        assert summary.rows is not None
        ridge = summary.variances.mean()
        volumes = [
            np.log1p(np.linalg.svd(rows, compute_uv=False) ** 2 / (len(rows) * ridge)).sum() for rows in summary.rows
        ]
        return replace(self, denominator=summary.groups.labels[np.argmax(volumes)])

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return {"features": self.features if isinstance(self.features, str) else "custom", "ridge": float(self.ridge)}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        name = "density ratio estimation with {features} features and a ridge of {ridge:g}"
        return name.format_map(parameters), citations.LIU_2014

    @property
    def _is_gaussian(self) -> bool:
        return self.features == "gaussian"

    def _denominator(self, summary: Summary) -> int:
        if self.denominator is None:
            return self.roles(summary)[0]
        return position_of("denominator", self.denominator, summary)

    def _solve(self, summary: Summary, l1: Floats, start: Network | None, team: Team) -> Network:
        features, target = self._features_and_target(summary, team)
        sign = 1.0 if self._denominator(summary) == self.roles(summary)[0] else -1.0
        first = None if start is None else _nonzero_thetas(start, sign)
        ridge = float(self.ridge)
        goal = self.tol * (0.5 * ridge or 1e-4)
        try:
            fit = solve_ratio(features, target, l1, ridge, goal, self.max_iter, team, first)
        except Unbounded:
            raise NoEstimate(
                f"The objective is unbounded at `lambda1` = {self.lambda1:g}: no weighting of the denominator's rows "
                "comes that near the other group. Raise `lambda1`, or use a `ridge` above 0."
            ) from None
        error_bound = 2.0 * fit.violation / ridge if fit.gap < np.inf else np.inf
        certificate = Certificate(fit.violation <= goal, fit.n_steps, fit.gap, error_bound)
        record = self._record_with(summary, certificate, effective_size=float(1.0 / (fit.weights @ fit.weights)))
        layers = self._layers(fit.pairs, sign * fit.theta, len(summary.variables))
        thetas = {f"{_THETA}{n}": layers.only(1 + n) for n in range(target.shape[1])}
        return difference_network(summary, record, layers.only(0), thetas)

    def _record_with(self, summary: Summary, certificate: Certificate, effective_size: float) -> Record:
        record = self.record(summary, certificate)
        assert record.contrast is not None
        denominator = plain_labels(summary.groups.labels)[self._denominator(summary)]
        contrast = replace(record.contrast, denominator=denominator, effective_sample_size=effective_size)
        return replace(record, contrast=contrast, weight=record.weight if self._is_gaussian else "size of change")

    def _layers(self, numbers: Ints, theta: Floats, size: int) -> SparseStack:
        """The weights, and then each feature's θ."""
        u, v = (ends[numbers] for ends in np.triu_indices(size))
        is_single = u == v
        weights = -theta[:, 0] * (1 + is_single) if self._is_gaussian else lengths(theta)
        values = np.column_stack([weights, theta])
        diagonal = np.zeros((values.shape[1], size))
        diagonal[:, u[is_single]] = values[is_single].T
        return SparseStack.from_unordered(np.column_stack([u, v])[~is_single], values[~is_single], diagonal)

    def _features_and_target(self, summary: Summary, team: Team) -> tuple[Features, Floats]:
        """The denominator's features, and their means in the other group."""
        assert summary.rows is not None
        size = len(summary.variables)
        width = self.degree**2 / 2 if self.features == "polynomial" else 1
        memory.require(size**2 * (60.0 + 16.0 * width), f"The density ratio on {size:,} variables", "Fit fewer of them")
        k = self._denominator(summary)
        denominator, numerator = team.map(self._features_of, [summary.rows[k], summary.rows[1 - k]])
        return denominator, _means(numerator)

    def _features_of(self, rows: Floats) -> Features:
        if callable(self.features):
            return Tabulated(tabulate(self.features, rows))
        return Monomials(rows, None if self._is_gaussian else self.degree)


def theta_stacks(network: Network) -> list[SparseStack]:
    """θ for each feature."""
    return [network.stack(name) for name in network.edge_values if name.startswith(_THETA)]


def _means(features: Features) -> Floats:
    return features.sums(np.full(features.n_rows, 1.0 / features.n_rows))


def _nonzero_thetas(network: Network, sign: float) -> tuple[Ints, Floats]:
    """The numbers of the pairs whose θ is not zero, and that θ as the solver has it."""
    size = len(network.variables)
    u, v = np.vstack([network.pairs, np.arange(size)[:, None].repeat(2, axis=1)]).T
    theta = np.column_stack([np.append(stack.values, stack.diagonal) for stack in theta_stacks(network)])
    is_used = theta.any(axis=1)
    return pair_numbers(u, v, size)[is_used], sign * theta[is_used]
