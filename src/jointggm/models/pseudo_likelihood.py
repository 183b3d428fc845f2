"""A cheap refit of a network for each group: each variable's ordinary regression on its neighbours.

Half the sum of their deviances stands for the deviance of the graph. Unlike the maximum likelihood it needs no
iteration, it exists when p > n, and it suits estimators that give no precision matrix.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.summary import Summary
from jointggm.models.regressions import as_partial_correlations
from jointggm.results.network import Network
from jointggm.runtime.threads import Team
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.least_squares import LeastSquares, least_squares


class SupportFit(NamedTuple):
    """A network's edges, fitted again without shrinkage."""

    deviance: float  # Less that of the empty network.
    value_sizes: Floats  # The effective rows behind each free value. A fused edge is one value.
    loss: Callable[[list[Floats]], float]  # On each group's held-out rows, on the fitted scale.


def regress_on_neighbours(summary: Summary, network: Network, most: Ints, team: Team) -> tuple[LeastSquares, Ints]:
    """Also each entry's pair. A variable with more than `most` neighbours keeps the strongest."""
    strongest_first = np.argsort(-np.abs(network.weights).max(axis=1), kind="stable")
    ends = network.pairs[strongest_first].ravel()
    order = np.argsort(ends.astype(np.min_scalar_type(len(network.variables))), kind="stable")
    starts = np.searchsorted(ends[order], np.arange(len(network.variables) + 1))
    pairs = strongest_first[order >> 1]
    support = Coefficients(starts, ends[order ^ 1], network.weights.take(pairs, axis=0))
    return least_squares(summary.source, summary.variances, support, most, team), pairs


def regressed_network(summary: Summary, network: Network, team: Team) -> Network:
    """Each linked pair's partial correlation in every group, also in one where the penalty took it away."""
    strongest = np.abs(network.weights).max(axis=1, keepdims=True)
    is_measured = summary.measured.T[network.pairs].all(axis=1)
    # A resample repeats a third of its rows, so it affords fewer predictors than its size suggests.
    most = np.maximum(summary.n_effective / 3.0, 1.0).astype(np.int64)
    fit, _ = regress_on_neighbours(summary, replace(network, weights=strongest * is_measured), most, team)
    pairs, halves = fit.coefficients.by_pair()
    return Network(network.variables, network.groups, pairs, as_partial_correlations(pairs, halves, fit.residuals))


def fit_neighbourhoods(summary: Summary, network: Network, team: Team) -> SupportFit:
    sizes = summary.n_effective
    fit, pairs = regress_on_neighbours(summary, network, np.maximum(0.6 * (sizes - 2.0), 1.0).astype(np.int64), team)
    # With Bartlett's factor, needless neighbours add a χ² even when there are few rows.
    factors = np.maximum(sizes[:, None] - 2.0 - 0.5 * fit.sizes, 0.5)
    deviance = 0.5 * float(np.vdot(factors, np.log(fit.residuals / summary.variances)))
    coefficients = fit.coefficients
    is_edge = network.weights != 0.0
    value_sizes = sizes[np.nonzero(is_edge)[1]]
    ties = _ties(network.edge_values.get("precision", network.weights))
    if ties is not None:
        coefficients, misfits = _tied(fit, ties[pairs], factors)
        deviance += 0.5 * float(np.vdot(factors, np.log1p(misfits)))
        value_sizes = np.bincount(_flat(ties), (is_edge * sizes).ravel()).astype(float)
        value_sizes = value_sizes[value_sizes > 0.0]

    def loss(held_out: list[Floats]) -> float:
        total = 0.0
        for k, rows in enumerate(held_out):
            squares = ((coefficients.residual_map(k) @ rows.T) ** 2).sum(axis=1)
            expected = fit.residuals[k] * (sizes[k] + fit.sizes[k]) / (sizes[k] - fit.sizes[k])
            total += 0.5 * float(len(rows) * np.log(expected).sum() + squares @ (1.0 / expected))
        return total / sum(map(len, held_out))

    return SupportFit(deviance, value_sizes, loss)


def _ties(values: Floats) -> Ints | None:
    """For each pair and group, a number that the groups with exactly its value share. None if no edge is fused."""
    ranked = np.sort(values, axis=1)
    is_new = ranked[:, 1:] != ranked[:, :-1]
    if (is_new | (ranked[:, 1:] == 0.0)).all():
        return None
    ties = np.empty(values.shape, dtype=np.int64)
    np.put_along_axis(ties, np.argsort(values, axis=1), np.pad(is_new.cumsum(axis=1), [(0, 0), (1, 0)]), axis=1)
    return ties


def _flat(ties: Ints) -> Ints:
    flat: Ints = (ties + ties.shape[1] * np.arange(len(ties))[:, None]).ravel()
    return flat


def _tied(fit: LeastSquares, ties: Ints, factors: Floats) -> tuple[Coefficients, Floats]:
    """Replace fused coefficients by their weighted mean. Also returns the share by which each residual then grows."""
    responses = fit.coefficients.responses
    values = fit.coefficients.values
    clusters = _flat(ties)
    curvatures = fit.unexplained / fit.residuals.T[responses]
    information = (factors.T[responses] * curvatures).ravel()
    means = np.bincount(clusters, information * values.ravel()) / np.maximum(np.bincount(clusters, information), 1e-300)
    tied = means[clusters].reshape(values.shape) * (curvatures > 0.0)
    misfits = [np.bincount(responses, column, factors.shape[1]) for column in (curvatures * (values - tied) ** 2).T]
    return fit.coefficients._replace(values=tied), np.array(misfits)
