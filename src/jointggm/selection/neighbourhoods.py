"""The refit of a network for each group: each variable's ordinary regression on its neighbours.

Half the sum of their deviances stands for the deviance of the graph. Unlike the maximum likelihood it needs no
iteration, it exists when p > n, and it suits estimators that give no precision matrix.
"""

import math

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.gram import Gram
from jointggm.data.summary import Summary
from jointggm.network import Network
from jointggm.runtime.threads import Team
from jointggm.selection.evidence import top_sum
from jointggm.selection.family import Refit
from jointggm.solvers.regression.coefficients import Coefficients
from jointggm.solvers.regression.least_squares import LeastSquares, least_squares

_TWINS = 0.99
_TWINS_GAIN = 9.0  # Times log p. The best pair of noise gains about 4.


def regress_on_neighbours(summary: Summary, network: Network, most: Ints, team: Team) -> tuple[LeastSquares, Ints]:
    """Also each entry's pair. A variable with more than `most` neighbours keeps the strongest."""
    strongest_first = np.argsort(-np.abs(network.weights).max(axis=1), kind="stable")
    ends = network.pairs[strongest_first].ravel()
    order = np.argsort(ends.astype(np.min_scalar_type(len(network.variables))), kind="stable")
    starts = np.searchsorted(ends[order], np.arange(len(network.variables) + 1))
    pairs = strongest_first[order >> 1]
    support = Coefficients(starts, ends[order ^ 1], network.weights.take(pairs, axis=0))
    return least_squares(summary.source, summary.variances, support, most, team), pairs


def refit_neighbourhoods(summary: Summary, network: Network, team: Team) -> Refit:
    sizes = summary.n_effective
    fit, pairs = regress_on_neighbours(summary, network, np.maximum(0.6 * (sizes - 2.0), 1.0).astype(np.int64), team)
    # With Bartlett's factor, needless neighbours add a χ² even when there are few rows.
    factors = np.maximum(sizes[:, None] - 2.0 - 0.5 * fit.sizes, 0.5)
    # A column's near twin explains nearly all of it. That gain would make every real edge look small beside it.
    floors = np.exp(-_TWINS_GAIN * math.log(len(summary.variables)) / factors) * _have_twins(summary, network.pairs)
    deviance = 0.5 * float(np.vdot(factors, np.log(np.maximum(fit.residuals / summary.variances, floors))))
    coefficients = fit.coefficients
    leaders = _leaders(network.edge_values.get("precision", network.weights))
    present = network.weights != 0.0
    if leaders is None:
        value_sizes = sizes[np.nonzero(present)[1]]
        widths = np.ones(np.count_nonzero(present))
    else:
        coefficients, misfits = _tied(fit, leaders[pairs], factors)
        deviance += 0.5 * float(np.vdot(factors, np.log1p(misfits)))
        widths, value_sizes = (
            np.bincount(_flat(leaders), (present * each).ravel()).astype(float) for each in (1.0, sizes)
        )
        widths, value_sizes = widths[widths > 0.0], value_sizes[widths > 0.0]

    def loss(held_out: list[Floats]) -> float:
        total = 0.0
        for k, rows in enumerate(held_out):
            squares = ((coefficients.residual_map(k) @ rows.T) ** 2).sum(axis=1)
            expected = fit.residuals[k] * (sizes[k] + fit.sizes[k]) / (sizes[k] - fit.sizes[k])
            total += 0.5 * float(len(rows) * np.log(expected).sum() + squares @ (1.0 / expected))
        return total / sum(map(len, held_out))

    return Refit(deviance, value_sizes, _chance(network, widths), loss)


def _have_twins(summary: Summary, pairs: Ints) -> Bools:
    """(K, p) Whether a variable's correlation with one of its neighbours is nearly perfect."""
    i, j = pairs.T
    source = summary.source
    found = np.zeros(summary.variances.shape, dtype=bool)
    entries = (
        np.array([np.einsum("nm,nm->n", own[i], own[j]) for own in source.columns])
        if isinstance(source, Gram)
        else source[:, i, j]
    )
    groups, places = np.nonzero(entries**2 > _TWINS**2 * summary.variances[:, i] * summary.variances[:, j])
    found[groups, i[places]] = found[groups, j[places]] = True
    return found


def _chance(network: Network, widths: Floats) -> float:
    """The least of three bounds: noise could be picked value by value, pair by pair, or as means and deviations.

    `widths` has the number of groups that share each value.
    """
    n_groups = len(network.groups)
    n_edges = network.n_edges
    n_pairs = math.comb(len(network.variables), 2)
    if not n_edges:
        return 0.0
    distinct, counts = np.unique(widths.astype(int), return_counts=True)
    n_uneven = n_edges - int(np.count_nonzero(widths == n_groups))
    return min(
        sum(
            top_sum(count, n_pairs * min(math.comb(n_groups, width), 1e200), 1)
            for width, count in zip(distinct.tolist(), counts.tolist(), strict=True)
        ),
        top_sum(n_edges, n_pairs, n_groups),
        top_sum(n_edges, n_pairs, 1) + top_sum(n_uneven, n_pairs, n_groups - 1),
    )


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


def _tied(fit: LeastSquares, leaders: Ints, factors: Floats) -> tuple[Coefficients, Floats]:
    """Replace fused coefficients by their weighted mean. Also returns the share by which each residual then grows."""
    responses = fit.coefficients.responses
    values = fit.coefficients.values
    clusters = _flat(leaders)
    curvatures = fit.unexplained / fit.residuals.T[responses]
    information = (factors.T[responses] * curvatures).ravel()
    means = np.bincount(clusters, information * values.ravel()) / np.maximum(np.bincount(clusters, information), 1e-300)
    tied = means[clusters].reshape(values.shape) * (curvatures > 0.0)
    misfits = [np.bincount(responses, column, factors.shape[1]) for column in (curvatures * (values - tied) ** 2).T]
    return fit.coefficients._replace(values=tied), np.array(misfits)
