"""The default criterion: what a network's edges explain beyond the best that as many edges explain of noise.

The excess alone would peak where new edges are no better than noise, which suits weak signals. Where the edges
found are strong, few true ones remain that far down, so the excess is weighted by a power of its size per edge.
"""

import math

from scipy.special import chdtrc, chdtri

from jointggm.selection.family import Refit

_POWER = 1.25
_STRONGEST = 4.5  # Past this excess per unit of cost, edges are asked no more.
_COMMON = 0.1


def evidence(refit: Refit, n_edges: int, n_pairs: int) -> tuple[float, float]:
    """The evidence if it is beyond luck, and otherwise how far it falls short; and the evidence in any case."""
    if not (n_values := len(refit.value_sizes)):
        return 0.0, 0.0
    spread = math.sqrt(8.0 * n_values)  # Of what noise would give.
    excess = -refit.deviance - refit.chance
    shortfall = min(1.0 + 0.3 * n_values, 2.8) * spread - excess  # A stray edge or two does less harm than many.
    value = excess - 0.5 * spread
    if value > 0.0:
        cost = 4.0 * min(n_values, 6 * n_edges) + 2.0 * _log_choices(n_pairs, n_edges)
        strength = min(value / cost, _STRONGEST)
        value = strength ** (_POWER - 1.0) * (_POWER * value - (_POWER - 1.0) * strength * cost)
    return -shortfall if shortfall > 0.0 else value, value


def top_sum(count: float, among: float, freedom: float) -> float:
    """The expected sum of the largest few of many χ² variables.

    Past a share of them, each counts as much as the last did. Real data are never quite Gaussian, and would
    otherwise gain a little from every edge of the complete graph.
    """
    if not count or not freedom:
        return 0.0
    rare = min(count, max(_COMMON * among, 0.5))
    last = chdtri(freedom, min(rare / among, 1.0))
    return float(among * freedom * chdtrc(freedom + 2.0, last) + (count - rare) * last)


def _log_choices(n_pairs: int, n_edges: int) -> float:
    """The cost of naming the edges. Past half of all pairs it stays, so that no graph gains by being complete."""
    n_edges = min(n_edges, n_pairs // 2)
    return math.lgamma(n_pairs + 1) - math.lgamma(n_edges + 1) - math.lgamma(n_pairs - n_edges + 1)
