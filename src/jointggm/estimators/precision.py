"""What the estimators of precision matrices have in common."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from jointggm.arrays import Floats
from jointggm.data.rows import numeric_rows
from jointggm.errors import EstimateWarning, InputError
from jointggm.estimators.base import NetworkEstimator
from jointggm.results.network import Network
from jointggm.runtime.lapack import invert
from jointggm.scoring import mean_log_likelihood


class PrecisionEstimator(NetworkEstimator):
    """An estimator that gives a precision matrix for each group."""

    @property
    def precision_(self) -> Floats:
        """Each group's precision matrix, in the data's units."""
        return self._built("precision", Network.precision)

    @property
    def covariance_(self) -> Floats:
        """The inverse of each precision matrix."""
        return self._built("covariance", _covariances)

    @property
    def partial_correlation_(self) -> Floats:
        """Each group's edges, with ones on the diagonal."""
        return self._built("partial", lambda network: network.stack().to_dense() + np.eye(self.n_features_in_))

    def score(self, X: Any, y: Any = None, *, subjects: Any = None, covariates: Any = None, depth: Any = None) -> float:
        """The mean Gaussian log-likelihood of held-out rows' observed cells, each row under the model of its group.

        Rows are centred on the fitted means, or after `fit_covariances` on their own group's. Ranks, covariates,
        the logarithms behind counts and the scaling of subjects are worked out from the held-out rows themselves.
        """
        check_is_fitted(self, "network_")
        if caution := self.network_.cautions().get("definiteness"):
            warnings.warn(f"{caution} Its score is -inf.", EstimateWarning, stacklevel=2)
            return -math.inf
        values, _ = numeric_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return mean_log_likelihood(
            self._fit, self.precision_, values, y, subjects=subjects, covariates=covariates, depth=depth
        )


def _covariances(network: Network) -> Floats:
    if caution := network.cautions().get("definiteness"):
        raise InputError(f"{caution} It has no covariance.")
    matrices = network.precision()
    for matrix in matrices:
        invert(matrix)
    return matrices
