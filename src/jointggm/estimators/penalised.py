"""What the penalised estimators have in common."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from jointggm.estimators.base import NetworkEstimator, parameters, warn_about
from jointggm.results.network import Network


@parameters
class PenalisedEstimator(NetworkEstimator):
    """`JointGraphicalLasso` describes the parameters."""

    lambda1: float | None = None
    selection: str = "default"
    gamma: float = 0.5
    cv: Any = 5
    n_edges: int | None = None
    refit: bool = False

    @property
    def path_(self) -> pd.DataFrame:
        """A row for each point of the search, or for the one that was given."""
        check_is_fitted(self, "network_")
        return self.network_.path()

    @property
    def path_networks_(self) -> list[Network | None]:
        """The network of each row of `path_`, or None if it has none."""
        check_is_fitted(self, "network_")
        return self._fit.path


@parameters
class LinearProgramEstimator(PenalisedEstimator):
    tol: float = 1e-6
    max_iter: int = 100_000

    def path(self, X: Any, y: Any, lambdas: Iterable[float]) -> list[Network]:
        """The network at each value of `lambda1`, for little more than the cost of the smallest alone.

        The estimator itself is not fitted or changed.
        """
        analysis, runner = self._plan()
        networks = analysis.fit_path(X, y, lambdas, runner)
        warn_about(networks)
        return networks
