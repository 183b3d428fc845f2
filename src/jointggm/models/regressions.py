"""Networks from each variable's regression on the others.

A pair has two coefficients, one from each regression. A `halves` array holds them: see `Coefficients.by_pair`.
"""

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.results.network import Network

RULES = ("and", "or")


def selected(halves: Floats, rule: str) -> Bools:
    first, second = halves != 0.0
    is_edge: Bools = first & second if rule == "and" else first | second
    return is_edge


def as_partial_correlations(pairs: Ints, halves: Floats, residual_variances: Floats) -> Floats:
    """Each coefficient is a partial correlation times a ratio of residual spreads. The mean of the two estimates."""
    spreads = np.sqrt(residual_variances.T)
    ratios = spreads[pairs[:, 1]] / spreads[pairs[:, 0]]
    means: Floats = np.clip(0.5 * (halves[0] * ratios + halves[1] / ratios), -1.0, 1.0)
    return means


def stored(name: str, halves: Floats) -> dict[str, Floats]:
    """Coefficients as a network's `edge_values`."""
    return dict(zip(_keys(name), halves, strict=True))


def halves_of(network: Network, name: str) -> Floats:
    """The inverse of `stored`."""
    return np.array([network.edge_values[key] for key in _keys(name)])


def coefficient_matrices(network: Network, name: str, layers: slice = slice(None)) -> Floats:
    """Dense, with a row for each regression."""
    forward, backward = halves_of(network, name)[:, :, layers]
    size = len(network.variables)
    matrices = np.zeros((forward.shape[1], size, size))
    i, j = network.pairs.T
    matrices[:, i, j] = forward.T
    matrices[:, j, i] = backward.T
    return matrices


def _keys(name: str) -> tuple[str, str]:
    return f"_{name}_of_target", f"_{name}_of_source"
