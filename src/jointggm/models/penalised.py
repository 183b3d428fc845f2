"""What a search for penalties needs of a method."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.models.base import Model, model
from jointggm.models.pseudo_likelihood import SupportFit, fit_neighbourhoods, regressed_network
from jointggm.results.network import Network
from jointggm.results.records import Settings
from jointggm.runtime.threads import Team


class Grid(NamedTuple):
    """Where a method's penalties are searched: at ``strength × direction(mix)``.

    One strength gives about as many edges at any mix, and a larger mix couples the groups more.
    """

    ceiling: float  # About the strength at which the first edge appears.
    densest: float  # More edges than this in the mean group are beyond what the rows can support.
    direction: Callable[[float], tuple[float, ...]] = lambda mix: (1.0,)
    mixes: tuple[float, float] = (0.5, 0.5)  # The ends of the range.


@model
class PenalisedModel(Model):
    """It also needs `grid` and `refit`. A penalty that is None is chosen by a search before `fit` is called."""

    penalty_names: ClassVar[tuple[str, ...]] = ("lambda1",)

    lambda1: float | None = None
    penalty_weights: Any = None
    tol: float = 1e-3
    max_iter: int = 2000

    def __post_init__(self) -> None:
        for name, value in self.penalties.items():
            if value is not None:
                options.number(name, value)
        options.number("tol", self.tol, positive=True)
        options.count("max_iter", self.max_iter)

    def grid(self, summary: Summary) -> Grid:
        raise NotImplementedError

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """The same edges with no penalty, and with the certificate of that problem."""
        raise NotImplementedError

    def for_edges(self, summary: Summary) -> Summary:
        """What is left for the edges to explain, if the model has another part. The default rule looks at that."""
        return summary

    def fit_support(self, summary: Summary, network: Network, team: Team) -> SupportFit:
        """A cheap refit, by which the information criteria and cross-validation judge a network's edges."""
        return fit_neighbourhoods(summary, network, team)

    def unshrunk_weights(self, summary: Summary, network: Network, team: Team, beside: Network | None = None) -> Floats:
        """A refit of the edges of both networks. An edge that `beside` missed would otherwise bias every resample."""
        if beside is None:
            return self.refitted_weights(summary, network, team).weights_at(network.pairs)
        return self.refitted_weights(summary, _union(network, beside), team).weights_at(beside.pairs)

    def refitted_weights(self, summary: Summary, network: Network, team: Team) -> Network:
        """A refit for its weights alone, in which every group has all the linked pairs."""
        return regressed_network(summary, network, team)

    @property
    def penalties(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in self.penalty_names}

    def penalty_value(self, name: str = "lambda1") -> float:
        """One that must be known by now."""
        return options.number(name, getattr(self, name))

    def at(self, penalties: tuple[float, ...]) -> Self:
        changes: dict[str, Any] = dict(zip(self.penalty_names, penalties, strict=True))
        return replace(self, **changes)

    def settings(self, summary: Summary) -> Settings:
        penalties: dict[str, Any] = {name: self.penalty_value(name) for name in self.penalty_names}
        return replace(super().settings(summary), **penalties)


def _union(first: Network, second: Network) -> Network:
    """The pairs of both, each with the larger of its magnitudes."""
    size = len(first.variables)
    pairs = np.column_stack(np.divmod(np.union1d(first.pairs @ [size, 1], second.pairs @ [size, 1]), size))
    weights = np.maximum(np.abs(first.weights_at(pairs)), np.abs(second.weights_at(pairs)))
    return replace(first, pairs=pairs, weights=weights, edge_values={})
