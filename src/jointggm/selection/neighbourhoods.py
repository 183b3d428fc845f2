"""The refit of a network for each group: each variable's ordinary regression on its neighbours.

Half the sum of their deviances stands for the deviance of the graph. Unlike the maximum likelihood it needs no
iteration, it exists when p > n, and it suits estimators that give no precision matrix.
"""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.summary import Summary
from jointggm.network import Network
from jointggm.runtime.threads import Team
from jointggm.selection.family import Refit
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.least_squares import LeastSquares, least_squares


def regress_on_neighbours(summary: Summary, network: Network, most: Ints, team: Team) -> tuple[LeastSquares, Ints]:
    """Also each entry's pair. A variable with more than `most` neighbours keeps the strongest."""
    strongest_first = np.argsort(-np.abs(network.weights).max(axis=1), kind="stable")
    ends = network.pairs[strongest_first].ravel()
    order = np.argsort(ends.astype(np.min_scalar_type(len(network.variables))), kind="stable")
    starts, pairs = np.searchsorted(ends[order], np.arange(len(network.variables) + 1)), strongest_first[order >> 1]
    support = Coefficients(starts, ends[order ^ 1], network.weights.take(pairs, axis=0))
    return least_squares(summary.source, summary.variances, support, most, team), pairs


def refit_neighbourhoods(summary: Summary, network: Network, team: Team) -> Refit:
    sizes = summary.n_effective
    fit, pairs = regress_on_neighbours(summary, network, np.maximum(0.6 * (sizes - 2.0), 1.0).astype(np.int64), team)
    # With Bartlett's factor, needless neighbours add a χ² even when there are few rows.
    factors = np.maximum(sizes[:, None] - 2.0 - 0.5 * fit.sizes, 0.5)
    deviance = 0.5 * float(np.vdot(factors, np.log(fit.residuals / summary.variances)))
    coefficients, leaders = fit.coefficients, _leaders(network.edge_values.get("precision", network.weights))
    if leaders is None:
        value_sizes = sizes[np.nonzero(network.weights)[1]]
    else:
        coefficients, misfit = _tied(fit, leaders[pairs], sizes)
        value_sizes = np.bincount(_flat(leaders), ((network.weights != 0.0) * sizes).ravel()).astype(float)
        deviance, value_sizes = deviance + misfit, value_sizes[value_sizes > 0.0]

    def loss(held_out: list[Floats]) -> float:
        total = 0.0
        for k, rows in enumerate(held_out):
            squares = ((coefficients.residual_map(k) @ rows.T) ** 2).sum(axis=1)
            expected = fit.residuals[k] * (sizes[k] + fit.sizes[k]) / (sizes[k] - fit.sizes[k])
            total += 0.5 * float(len(rows) * np.log(expected).sum() + squares @ (1.0 / expected))
        return total / sum(map(len, held_out))

    return Refit(deviance, value_sizes, loss)


def _leaders(values: Floats) -> Ints | None:
    """For each pair and group, a number that the groups with exactly its value share. None if no edge is fused."""
    ranked = np.sort(values, axis=1)
    is_new = ranked[:, 1:] != ranked[:, :-1]
    if (is_new | (ranked[:, 1:] == 0.0)).all():
        return None
    leaders = np.empty(values.shape, dtype=np.int64)
    np.put_along_axis(leaders, np.argsort(values, axis=1), np.pad(is_new.cumsum(axis=1), [(0, 0), (1, 0)]), axis=1)
    return leaders


def _flat(leaders: Ints) -> Ints:
    flat: Ints = (leaders + leaders.shape[1] * np.arange(len(leaders))[:, None]).ravel()
    return flat


def _tied(fit: LeastSquares, leaders: Ints, sizes: Floats) -> tuple[Coefficients, float]:
    """Replace fused entries of Ω by their weighted mean. Also returns Wald's estimate of the deviance that costs."""
    responses = fit.coefficients.responses
    residuals, clusters = fit.residuals.T[responses], _flat(leaders)
    entries = (fit.coefficients.values / residuals).ravel()
    information = ((sizes - 2.0 - fit.sizes.T[responses]).clip(0.5) * residuals * fit.unexplained).ravel()
    means = (np.bincount(clusters, information * entries) / np.maximum(np.bincount(clusters, information), 1e-300))[
        clusters
    ]
    values = (means * (information > 0.0)).reshape(residuals.shape) * residuals
    return fit.coefficients._replace(values=values), 0.5 * float(information @ (entries - means) ** 2)
