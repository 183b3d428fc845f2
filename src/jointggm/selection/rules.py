"""The rules that score a point of a search from its one fit to all the rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jointggm.arrays import values_at
from jointggm.data.summary import Summary
from jointggm.models.penalised import PenalisedModel
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.results.network import Network
from jointggm.runtime.threads import Team

_DIFFERENCE_FDR = 0.25
_ODDS_OF_NO_DIFFERENCE = 10.0


class Score(NamedTuple):
    criterion: float  # As it is reported.
    loss: float  # The point with the least is chosen. Infinity ends a branch.
    margin: float = math.inf  # A loss that is worse by more than this is not just noise.


class Rule(NamedTuple):
    summaries: list[Summary]  # Each is fitted at every point: all the rows, and then any resamples.
    score: Callable[[list[Network], Team], Score]
    patience: int = 3  # The first branch ends after so many points that bring no gain.


def agreement_rule(model: PenalisedModel, summary: Summary, posterior: Network) -> Rule:
    """The highest F1 score that the learned-prior probabilities lead one to expect.

    A network claims each edge of each group. One that fuses also claims a difference wherever it leaves two values
    unequal.
    """
    edges = posterior.edge_values["probability"]
    differences = posterior.edge_values["difference_probability"][:, 0]
    claims_differences = model.fuses and summary.n_groups > 1
    n_true = edges.mean(axis=1).sum() + claims_differences * differences.sum()

    def score(networks: list[Network], team: Team) -> Score:
        network = networks[0]
        is_edge = network.weights != 0.0
        n_claimed = is_edge.sum() / summary.n_groups
        n_right = values_at(network.pairs, posterior.pairs, edges)[is_edge].sum() / summary.n_groups
        if claims_differences:
            differs = model.differing(network)
            n_claimed += differs.sum()
            n_right += values_at(network.pairs[differs], posterior.pairs, differences).sum()
        total = n_claimed + n_true + 1.0  # With the 1, an empty network can be right.
        loss = 1.0 - (2.0 * n_right + 1.0) / total
        return Score(loss, loss, margin=2.0 / total)

    return Rule([summary], score, patience=2)  # Probabilities make a smooth criterion.


def false_discovery_rule(model: PenalisedModel, summary: Summary) -> Rule:
    """The j-th edge must gain what Benjamini and Hochberg ask of the j-th discovery (Abramovich and others 2006).

    Together they must also overcome the prior odds that the groups do not differ at all.
    """
    n_pairs = max(math.comb(len(summary.variables), 2), 1)

    def charge(fit: SupportFit, n_edges: int) -> float:
        if not n_edges:
            return 0.0
        thresholds = chdtri(len(fit.value_sizes) / n_edges, _DIFFERENCE_FDR * np.arange(1, n_edges + 1) / n_pairs)
        return float(thresholds.sum()) + 2.0 * math.log(_ODDS_OF_NO_DIFFERENCE)

    return _deviance_rule(model, summary, charge)


def information_rule(name: str, gamma: float, model: PenalisedModel, summary: Summary) -> Rule:
    extension = 4.0 * gamma * math.log(len(summary.variables)) if name == "ebic" else 0.0

    def charge(fit: SupportFit, n_edges: int) -> float:
        if name == "aic":
            return 2.0 * len(fit.value_sizes)
        return float(np.log(fit.value_sizes).sum()) + extension * len(fit.value_sizes)

    return _deviance_rule(model, summary, charge)


def size_rule(n_edges: int, summary: Summary) -> Rule:
    def score(networks: list[Network], team: Team) -> Score:
        miss = float(abs(networks[0].n_edges - n_edges))
        return Score(miss, miss)

    return Rule([summary], score)


def _deviance_rule(model: PenalisedModel, summary: Summary, charge: Callable[[SupportFit, int], float]) -> Rule:
    """The deviance of the refitted edges, plus a charge for them."""

    def score(networks: list[Network], team: Team) -> Score:
        fit = model.fit_support(summary, networks[0], team)
        loss = fit.deviance + charge(fit, networks[0].n_edges)
        return Score(loss, loss, margin=20.0 + 4.0 * math.sqrt(len(fit.value_sizes)))

    return Rule([summary], score)
