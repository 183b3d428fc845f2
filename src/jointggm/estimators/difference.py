"""What the estimators of a difference between two groups have in common."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, Tags

from jointggm.arrays import Floats, SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.groups import plain_labels
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.errors import InputError, NotTwoGroups, listing
from jointggm.estimators.base import NetworkEstimator, parameters
from jointggm.network import Network
from jointggm.runtime.threads import Team
from jointggm.selection.differences import refit_difference, unshrunk_difference
from jointggm.selection.family import Plane, Refit

_MOST_EDGES = 2000  # In a search. The cost of a refit grows as their cube.


@parameters
class DifferenceEstimator(NetworkEstimator):
    """An estimator whose network has one layer, named "CASE minus REFERENCE" in the user's own labels."""

    reference: Any = None

    @property
    def delta_(self) -> Floats:
        """Ω_case − Ω_reference, on the fitted scale."""
        return self._built("delta", lambda: self.network_.stack().to_dense()[0])

    def _sample(self, X: Any, y: Any, subjects: Any = None, covariates: Any = None) -> Sample:
        if y is None:
            raise NotTwoGroups("A difference of two groups requires y to be passed, but the target y is None.")
        return super()._sample(X, y, subjects, covariates)

    def _usable(self, summary: Summary) -> Summary:
        self._roles(summary)
        return summary.with_common_variables()

    def _plane(self, summary: Summary) -> Plane:
        change = summary.covariances[:1] - summary.covariances[1:]
        return Plane(
            strongest(change, np.ones(1)), min(0.5 * summary.densest(), 2.0 * summary.n_effective.min(), _MOST_EDGES)
        )

    def _judge(self, summary: Summary, network: Network, team: Team) -> Refit:
        return refit_difference(summary, self._roles(summary), network.pairs)

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        values = np.zeros(network.weights.shape)
        diagonal = np.zeros((1, len(summary.variables)))
        if len(network.pairs):
            variables, delta = unshrunk_difference(summary, self._roles(summary), network.pairs)
            values[:, 0] = delta[*np.searchsorted(variables, network.pairs.T)]
            diagonal[0, variables] = delta.diagonal()
        delta_stack = SparseStack(network.pairs, values, diagonal)
        return self._difference_network(
            summary, delta_stack, {**network.info, "refit": True}, **self._parts(delta_stack)
        )

    def _parts(self, delta: SparseStack) -> dict[str, SparseStack]:
        """What else goes with a refitted Δ."""
        return {}

    def _roles(self, summary: Summary) -> tuple[int, int]:
        """The positions of the reference and of the case among the groups."""
        labels = summary.groups.labels
        if len(labels) != 2:
            count = "1 class" if len(labels) == 1 else f"{len(labels)}"
            raise NotTwoGroups(
                f"This method compares exactly two groups, but the data have {count}: {listing(labels)}."
            )
        if self.reference is None:
            return 0, 1
        if self.reference not in list(labels):
            raise InputError(f"`reference` is {self.reference!r}, but the groups are {listing(labels)}.")
        return (0, 1) if self.reference == labels[0] else (1, 0)

    def _difference_network(
        self, summary: Summary, delta: SparseStack, info: dict[str, Any], **parts: SparseStack
    ) -> Network:
        reference, case = plain_labels(summary.groups.labels[list(self._roles(summary))])
        info = self._settings(summary) | {"weight": "change in precision", "case": case, "reference": reference} | info
        edge_values = {name: stack.values for name, stack in parts.items()}
        node_values = {name: stack.diagonal for name, stack in (parts | {"weight": delta}).items()}
        label = f"{case} minus {reference}"
        return Network(summary.variables, [label], delta.pairs, delta.values, edge_values, node_values, info)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
