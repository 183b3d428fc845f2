"""Learns which groups tend to have the same edges: neighbours in a given order, or families that the data show."""

from typing import Any

import numpy as np
from scipy.special import betaln, expit

from jointggm.arrays import Floats, Ints
from jointggm.solvers.spike_slab.prior import GroupTree

_PSEUDO_EDGES = 6.0  # How firmly one group's chances are drawn to those of all.
_USUAL_CHANCE = 0.85  # Where learning starts. The class "few" starts at the other end.
_CHANCES = (0.02, 0.98)


def learn_some(together: Floats, n_edges: float, is_ordered: bool) -> GroupTree:
    """`together` is (K, K): of `n_edges` edges of the class "some", how many each two groups both have.

    A given order is followed only while it explains them better than families do.
    """
    n_groups = len(together)
    groups = np.arange(n_groups)
    path = np.maximum(groups - 1, 0)
    if n_groups < 3:  # There is no such class.
        return GroupTree(groups, path, np.full((n_groups, 2), 0.5))
    has = together.diagonal()
    overall = (has.sum() + 5.0 * _USUAL_CHANCE) / (n_groups * n_edges + 5.0)
    alone = ((has + _PSEUDO_EDGES * overall) / (n_edges + _PSEUDO_EDGES))[:, None]

    evidence = _log_bayes_factors(together, has[:, None], has, n_edges)
    order, parents = _spanning_tree(evidence + evidence.T)
    log_odds = evidence[groups, parents] - np.log(n_groups)  # The parent was the best of K.
    along_path = _log_bayes_factors(together.diagonal(1).sum(), has[1:].sum(), has[:-1].sum(), (n_groups - 1) * n_edges)
    if is_ordered and along_path >= np.maximum(log_odds[1:], 0.0).sum():
        order = groups
        parents = path
        successes, trials = _transitions(together, n_edges, parents)
        usual = (successes[1:].sum(axis=0) + _PSEUDO_EDGES * overall) / (trials[1:].sum(axis=0) + _PSEUDO_EDGES)
        chances = (successes + _PSEUDO_EDGES * usual) / (trials + _PSEUDO_EDGES)
    else:
        successes, trials = _transitions(together, n_edges, parents)
        chances = alone + expit(log_odds)[:, None] * ((successes + alone) / (trials + 1.0) - alone)
    chances[0] = alone[0]
    return GroupTree(order, parents, np.clip(chances, *_CHANCES))


def learn_few(has: Floats, n_edges: float) -> GroupTree:
    """Of `n_edges` edges of the class "few", each group `has` so many. It gets them independently of the others."""
    groups = np.arange(len(has))
    per_edge = max((has.sum() + 1.2) / (n_edges + 1.0), 1.02)
    expected = per_edge - 1.0 / per_edge  # About the mean of a Poisson count that has this mean where it is not 0.
    shares = (has + 2.0) / (has + 2.0).sum()
    chances = np.minimum(expected * shares, 0.5)
    return GroupTree(groups, np.maximum(groups - 1, 0), np.column_stack([chances, chances]))


def chance_of_some(tree: GroupTree) -> float:
    """That the tree gives the edge neither to all groups nor to none."""
    return float(1.0 - tree.chances[:, 1].prod() - (1.0 - tree.chances[:, 0]).prod())


def _transitions(together: Floats, n_edges: float, parents: Ints) -> tuple[Floats, Floats]:
    """(K, 2) Of the edges that a group's parent lacks, and of those that it has: the group's own, and all."""
    has = together.diagonal()
    both = together[np.arange(len(has)), parents]
    return np.column_stack([has - both, both]), np.column_stack([n_edges - has[parents], has[parents]])


def _log_bayes_factors(both: Any, own: Any, other: Any, n_edges: float) -> Any:
    """That a group's having an edge depends on the other's, against that it does not. The arguments count edges."""

    def marginal(successes: Any, trials: Any) -> Any:
        return betaln(np.maximum(successes, 0.0) + 1.0, np.maximum(trials - successes, 0.0) + 1.0)

    return marginal(both, other) + marginal(own - both, n_edges - other) - marginal(own, n_edges)


def _spanning_tree(gains: Floats) -> tuple[Ints, Ints]:
    """Prim's tree of the greatest total gain, which is Chow and Liu's: the order of joining, and the parents."""
    order = [0]
    parents = np.zeros(len(gains), dtype=np.int64)
    best = gains[0].copy()
    is_outside = np.arange(len(gains)) > 0
    while len(order) < len(gains):
        k = int(np.where(is_outside, best, -np.inf).argmax())
        order.append(k)
        is_outside[k] = False
        is_closer = is_outside & (gains[k] >= best)  # Ties give a path, along which no product can underflow.
        parents[is_closer] = k
        best[is_closer] = gains[k, is_closer]
    return np.array(order), parents
