"""What the core needs of a method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.data.groups import plain_labels
from jointggm.data.summary import Summary
from jointggm.results.network import Network
from jointggm.results.records import Certificate, Record, Settings
from jointggm.runtime.threads import Progress, Team, silent

T = TypeVar("T", bound=type)


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True)
def model(cls: T) -> T:
    """Make a model a frozen dataclass. Its fields are the public parameters of the same names."""
    dataclass(frozen=True, kw_only=True, eq=False)(cls)
    return cls


@model
class Model:
    """A method with its parameters. It needs only `fit` and `describe`, and checks its fields in `__post_init__`."""

    estimates_difference: ClassVar[bool] = False  # Rather than a network for each group.
    needs_whole_rows: ClassVar[bool] = False

    def __post_init__(self) -> None:
        pass

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        """`start` is a network of the same variables that is likely to be near the answer."""
        raise NotImplementedError

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        """The method's name within a sentence, and the work to cite, if any, from the recorded `parameters`."""
        raise NotImplementedError

    def usable(self, summary: Summary) -> Summary:
        """Refuse what the method cannot fit. Most need a variable to be measured in every group."""
        return summary.with_common_variables()

    def settled(self, summary: Summary) -> Self:
        """With the defaults that depend on the data filled in, so that every resample is fitted alike."""
        return self

    def rough(self, summary: Summary) -> Self:
        """A quicker version, for resamples and for the points of a search that are not chosen."""
        return self

    @property
    def fuses(self) -> bool:
        """Whether it gives groups exactly equal values, so that an unequal value means something."""
        return False

    def differing(self, network: Network) -> Bools:
        """The pairs on which its network differs between groups: in value if it fuses, and else in sign or presence."""
        values = network.edge_values.get("precision", network.weights) if self.fuses else np.sign(network.weights)
        differs: Bools = (values != values[:, :1]).any(axis=1)
        return differs

    def unshrunk_weights(self, summary: Summary, network: Network, team: Team, beside: Network | None = None) -> Floats:
        """The weights that bootstrap intervals rest on, at the pairs of `beside`, or else of the network itself."""
        return network.weights_at((beside or network).pairs)

    def parameters(self, summary: Summary) -> dict[str, Any]:
        """The method's own parameters, as JSON, for the record."""
        return {}

    def settings(self, summary: Summary) -> Settings:
        return Settings(type(self).__name__.removesuffix("Model"), summary.scale)

    def record(self, summary: Summary, certificate: Certificate) -> Record:
        return Record(
            notes=summary.notes,
            data=summary.record,
            settings=self.settings(summary),
            parameters=self.parameters(summary),
            certificate=certificate,
        )


def network_by_group(
    summary: Summary,
    record: Record,
    pairs: Ints,
    weights: Floats,
    edge_values: Mapping[str, Floats],
    node_values: Mapping[str, Floats] | None = None,
) -> Network:
    """A network with a layer for each group. Values with one layer serve for all groups."""
    nodes = {"scale": summary.scales, **(node_values or {})}
    if not summary.measured.all():
        nodes["measured"] = summary.measured.astype(float)
    return Network(
        summary.variables,
        plain_labels(summary.groups.labels),
        pairs,
        weights,
        {name: _broadcast(values, weights.shape) for name, values in edge_values.items()},
        {name: _broadcast(values, summary.scales.shape) for name, values in nodes.items()},
        record,
    )


def _broadcast(values: Floats, shape: tuple[int, ...]) -> Floats:
    return values if values.shape == shape else np.broadcast_to(values, shape)
