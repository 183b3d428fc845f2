"""Learns which groups tend to have the same edges: neighbours in a given order, or families that the data show."""

import numpy as np
from scipy.special import betaln, expit

from jointggm.arrays import Floats, Ints
from jointggm.solvers.spike_slab.prior import GroupTree

_PSEUDO_EDGES = 6.0  # How firmly one group's chances are drawn to those of all.
_USUAL_CHANCE = 0.85  # Where learning starts. The class "few" starts at the other end.
_CHANCES = (0.02, 0.98)


def learn_some(together: Floats, n_edges: float, is_ordered: bool) -> GroupTree:
    """`together` is (K, K): of `n_edges` edges of the class "some", how many each two groups both have."""
    n_groups = len(together)
    groups = np.arange(n_groups)
    if n_groups < 3:  # There is no such class.
        return GroupTree(groups, np.zeros_like(groups), np.full((n_groups, 2), 0.5))
    has = together.diagonal()
    overall = (has.sum() + 5.0 * _USUAL_CHANCE) / (n_groups * n_edges + 5.0)
    alone = (has + _PSEUDO_EDGES * overall) / (n_edges + _PSEUDO_EDGES)
    if is_ordered:
        order = groups
        parents = np.maximum(groups - 1, 0)
    else:
        evidence = _log_bayes_factors(together, n_edges)
        order, parents = _spanning_tree(evidence)
    trials = np.column_stack([n_edges - has[parents], has[parents]])
    successes = np.column_stack([has - together[groups, parents], together[groups, parents]])
    if is_ordered:
        usual = (successes[1:].sum(axis=0) + np.array([1.0, 3.0])) / (trials[1:].sum(axis=0) + 4.0)
        chances = (successes + _PSEUDO_EDGES * usual) / (trials + _PSEUDO_EDGES)
    else:
        related = expit(evidence[groups, parents] - np.log(n_groups))[:, None]  # The parent was the best of K.
        chances = related * (successes + alone[:, None]) / (trials + 1.0) + (1.0 - related) * alone[:, None]
    chances[order[0]] = alone[order[0]]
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


def _log_bayes_factors(together: Floats, n_edges: float) -> Floats:
    """(K, K) That one group's having an edge depends on the other's, against that it does not."""
    has = together.diagonal()
    only_row = np.maximum(has[:, None] - together, 0.0)
    neither = np.maximum(n_edges - has - only_row, 0.0)
    dependent = betaln(together + 1.0, only_row.T + 1.0) + betaln(only_row + 1.0, neither + 1.0)
    one_way = dependent - betaln(has + 1.0, np.maximum(n_edges - has, 0.0) + 1.0)[:, None]
    return np.asarray(0.5 * (one_way + one_way.T))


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
