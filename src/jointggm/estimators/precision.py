"""What the estimators of precision matrices have in common."""

import math
from typing import Any

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.data.summary import Summary
from jointggm.estimators.base import NetworkEstimator
from jointggm.network import Network
from jointggm.runtime.lapack import invert, log_determinant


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
        total = n_rows = 0.0
        for k, rows in self._held_out(X, y):
            precision = self.network_.stack("precision").only(k).to_dense()[0]
            distances = np.einsum("ni,ni->", rows @ precision, rows)
            volume = log_determinant(precision) - 2.0 * np.log(self.network_.node_values["scale"][k]).sum()
            total += 0.5 * (len(rows) * (volume - len(precision) * math.log(2.0 * math.pi)) - distances)
            n_rows += len(rows)
        return float(total / n_rows)

    def _precision_network(self, summary: Summary, precision: SparseStack, info: dict[str, Any]) -> Network:
        weights = 0.0 - precision.rescaled(precision.diagonal**-0.5).values  # Negation would write -0.0.
        info = {"weight": "partial correlation"} | info
        return self._network(
            summary, precision.pairs, weights, info, {"precision": precision.values}, {"precision": precision.diagonal}
        )

    def _in_data_units(self) -> SparseStack:
        return self.network_.stack("precision").rescaled(1.0 / self.network_.node_values["scale"])

    def _inverses(self) -> Floats:
        matrices = self._in_data_units().to_dense()
        for matrix in matrices:
            invert(matrix)
        return matrices
