"""What the estimators that regress each variable on the others have in common."""

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats, Ints
from jointggm.estimators.base import NetworkEstimator, parameters
from jointggm.network import Network


@parameters
class RegressionEstimator(NetworkEstimator):
    """A pair has two coefficients, one from each regression. `halves` arrays hold them; see `Coefficients`."""

    rule: str = "and"

    def _selected(self, halves: Floats) -> Bools:
        first, second = halves != 0.0
        both: Bools = first & second if options.choice("rule", self.rule, ("and", "or")) == "and" else first | second
        return both

    def _matrices(self, name: str, layers: slice = slice(None)) -> Floats:
        """Dense coefficients, with a row for each regression."""

        def build() -> Floats:
            forward, backward = halves_of(self.network_, name)[:, :, layers]
            matrices = np.zeros((forward.shape[1], *[self.n_features_in_] * 2))
            i, j = self.network_.pairs.T
            matrices[:, i, j] = forward.T
            matrices[:, j, i] = backward.T
            return matrices

        return self._built(name, build)


def stored(name: str, halves: Floats) -> dict[str, Floats]:
    """Coefficients as a network's `edge_values`."""
    return {f"_{name}_of_target": halves[0], f"_{name}_of_source": halves[1]}


def halves_of(network: Network, name: str) -> Floats:
    """The inverse of `stored`."""
    return np.array([network.edge_values[key] for key in stored(name, np.empty((2, 0)))])


def as_partial_correlations(pairs: Ints, halves: Floats, residual_variances: Floats) -> Floats:
    """Each coefficient is a partial correlation times a ratio of residual spreads. The mean of the two estimates."""
    spreads = np.sqrt(residual_variances.T)
    ratios = spreads[pairs[:, 1]] / spreads[pairs[:, 0]]
    means: Floats = np.clip(0.5 * (halves[0] * ratios + halves[1] / ratios), -1.0, 1.0)
    return means
