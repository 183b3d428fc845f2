"""What the methods that estimate a difference between two groups have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from jointggm.arrays import SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.groups import ONLY_GROUP, plain_labels
from jointggm.data.summary import Summary
from jointggm.errors import InputError, NotTwoGroups, listing
from jointggm.models.base import model
from jointggm.models.d_trace import fit_difference_support, unshrunk_difference
from jointggm.models.penalised import Grid, PenalisedModel
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.results.network import Network
from jointggm.results.records import Certificate, Contrast, Record
from jointggm.runtime.threads import Team

_MOST_EDGES = 2000  # In a search. The cost of a refit grows as their cube.


@model
class DifferenceModel(PenalisedModel):
    """Its network has one layer, named "CASE minus REFERENCE" in the user's own labels."""

    estimates_difference: ClassVar[bool] = True

    reference: Any = None

    def usable(self, summary: Summary) -> Summary:
        self.roles(summary)
        return summary.with_common_variables()

    def grid(self, summary: Summary) -> Grid:
        change = summary.covariances[:1] - summary.covariances[1:]
        densest = min(0.5 * summary.densest(), 2.0 * summary.n_effective.min(), _MOST_EDGES)
        return Grid(strongest(change, np.ones(1)), densest)

    def refit(self, summary: Summary, network: Network, team: Team) -> Network:
        """The least D-trace loss, which is solved directly."""
        delta, gap = unshrunk_difference(summary, self.roles(summary), network.pairs)
        return difference_network(summary, self.record(summary, Certificate(True, 0, gap)), delta)

    def fit_support(self, summary: Summary, network: Network, team: Team) -> SupportFit:
        return fit_difference_support(summary, self.roles(summary), network.pairs)

    def refitted_weights(self, summary: Summary, network: Network, team: Team) -> Network:
        return self.refit(summary, network, team)

    def record(self, summary: Summary, certificate: Certificate) -> Record:
        reference, case = plain_labels(summary.groups.labels[list(self.roles(summary))])
        record = super().record(summary, certificate)
        return replace(record, weight="change in precision", contrast=Contrast(case, reference))

    def roles(self, summary: Summary) -> tuple[int, int]:
        """The positions of the reference and of the case among the groups."""
        labels = list(summary.groups.labels)
        if labels == [ONLY_GROUP]:
            raise NotTwoGroups("A difference of two groups requires y to be passed, but the target y is None.")
        if len(labels) != 2:
            count = "1 class" if len(labels) == 1 else f"{len(labels)}"
            raise NotTwoGroups(
                f"This method compares exactly two groups, but the data have {count}: {listing(labels)}."
            )
        reference = position_of("reference", self.reference, summary) if self.reference is not None else 0
        return reference, 1 - reference


def position_of(option: str, label: Any, summary: Summary) -> int:
    labels = list(summary.groups.labels)
    if label not in labels:
        raise InputError(f"`{option}` is {label!r}, but the groups are {listing(labels)}.")
    return labels.index(label)


def difference_network(
    summary: Summary, record: Record, delta: SparseStack, parts: Mapping[str, SparseStack] | None = None
) -> Network:
    """`parts` are further matrices on the same pairs."""
    assert record.contrast is not None
    parts = parts or {}
    edge_values = {name: stack.values for name, stack in parts.items()}
    node_values = {name: stack.diagonal for name, stack in {**parts, "weight": delta}.items()}
    label = f"{record.contrast.case} minus {record.contrast.reference}"
    return Network(summary.variables, [label], delta.pairs, delta.values, edge_values, node_values, record)
