"""What the estimators of precision matrices have in common."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointggm.arrays import Floats, SparseStack
from jointggm.data.summary import Summary
from jointggm.errors import EstimateWarning, InputError
from jointggm.estimators.base import NetworkEstimator
from jointggm.network import Network, plain_labels
from jointggm.runtime.lapack import invert, log_determinant
from jointggm.solvers.sparse import which_are_definite


class PrecisionEstimator(NetworkEstimator):
    """An estimator whose network holds a precision matrix for each group."""

    @property
    def precision_(self) -> Floats:
        """Each group's precision matrix, in the data's units."""
        return self._built("precision", lambda: self._in_data_units().to_dense())

    @property
    def covariance_(self) -> Floats:
        """The inverse of each precision matrix."""
        return self._built("covariance", self._inverses)

    @property
    def partial_correlation_(self) -> Floats:
        """Each group's partial correlations, with ones on the diagonal."""
        return self._built("partial", lambda: self.network_.stack().to_dense() + np.eye(self.n_features_in_))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of held-out rows, each under the model of its group.

        Rows are centred on the fitted means, or after `fit_covariances` on their own group's.
        """
        if caution := self._indefinite():
            warnings.warn(f"{caution} Its score is -inf.", EstimateWarning, stacklevel=2)
            return -math.inf
        total = n_rows = 0.0
        for k, rows in self._held_out(X, y):
            precision = self.network_.stack("precision").only(k).to_dense()[0]
            distances = np.einsum("ni,ni->", rows @ precision, rows)
            volume = log_determinant(precision) - 2.0 * np.log(self.network_.node_values["scale"][k]).sum()
            total += 0.5 * (len(rows) * (volume - len(precision) * math.log(2.0 * math.pi)) - distances)
            n_rows += len(rows)
        return float(total / n_rows)

    def _precision_network(
        self,
        summary: Summary,
        precision: SparseStack,
        info: dict[str, Any],
        node_values: dict[str, Floats] | None = None,
        **parts: SparseStack,
    ) -> Network:
        # Where an indefinite estimate's diagonal is not positive, the least that a true one can be stands in.
        least = 1.0 / summary.covariances.diagonal(axis1=1, axis2=2)
        diagonal = np.where(precision.diagonal > 0.0, precision.diagonal, least)
        weights = 0.0 - precision.rescaled(diagonal**-0.5).values  # Negation would write -0.0.
        stacks = {"precision": precision} | parts
        edge_values = {name: stack.values for name, stack in stacks.items()}
        node_values = {name: stack.diagonal for name, stack in stacks.items()} | (node_values or {})
        return self._network(summary, precision.pairs, weights, info, edge_values, node_values)

    def _indefinite(self) -> str | None:
        check_is_fitted(self, "network_")
        return self.network_.cautions().get("definiteness")

    def _in_data_units(self) -> SparseStack:
        return self.network_.stack("precision").rescaled(1.0 / self.network_.node_values["scale"])

    def _inverses(self) -> Floats:
        if caution := self._indefinite():
            raise InputError(f"{caution} It has no covariance.")
        matrices = self._in_data_units().to_dense()
        for matrix in matrices:
            invert(matrix)
        return matrices


def definiteness(precision: SparseStack, summary: Summary) -> dict[str, Any]:
    """The `info` of an estimate that need not be positive definite."""
    labels = plain_labels(summary.groups.labels)
    failing = [label for label, holds in zip(labels, which_are_definite(precision), strict=True) if not holds]
    return {"positive_definite": not failing, "indefinite_groups": failing}
