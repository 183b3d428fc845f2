"""One run from start to finish: burn in while the prior is learned, then sample until the chains agree."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.gram import Covariances
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.spike_slab import tails
from jointggm.solvers.spike_slab.ensemble import Ensemble
from jointggm.solvers.spike_slab.knowledge import Knowledge
from jointggm.solvers.spike_slab.observations import Observations
from jointggm.solvers.spike_slab.posterior import Convergence, Posterior, agreement, summarise
from jointggm.solvers.spike_slab.state import N_CHAINS, symmetric

_SWEEPS_PER_ROUND = 5
_ENOUGH_AGREEMENT = 0.95  # To count as converged, if the budget ends first.


class Budget(NamedTuple):
    """In sweeps of each chain."""

    burn_in: int = 16
    least: int = 25  # After the burn-in.
    most: int = 300
    most_work: float = 3e10  # Beyond `least`, no run goes on past this `Ensemble.work`.
    screenings: int = 4  # Passes over all pairs during the burn-in.
    agreement: float = 0.98  # Sampling stops once the chains reach this.


QUICK = Budget(burn_in=10, least=10, most=10, screenings=2)
_DEFAULT = Budget()


def sample_posterior(
    covariances: Covariances,
    n_effective: Floats,
    *,
    rows: list[Floats] | None = None,
    scores: list[Floats] | None = None,
    series_starts: list[Ints] | None = None,
    measured: Bools | None = None,
    ordered: bool = False,
    pair_weights: Floats | None = None,
    budget: Budget = _DEFAULT,
    seed: int = 0,
    team: Team | None = None,
    progress: Progress = silent,
) -> Posterior:
    """Sample the posterior of K networks.

    Parameters
    ----------
    covariances : (K, p, p) array, or Gram
        On any scale. Only their correlations are used.
    n_effective : (K,) array
    rows : list of (n_k, p) arrays, optional
        The centred rows behind the covariances, with 0 in missing cells. They make the fit robust to heavy tails.
    scores : list of (n_k, p) arrays, optional
        With `rows`: their normal scores, if the caller has better ones than their own ranks give.
    series_starts : list of arrays of int, optional
        With `rows`: where each subject's rows begin in each group.
    measured : (K, p) array of bool, optional
    ordered : bool
        Whether neighbouring groups are expected to be most alike.
    pair_weights : (p, p) array, optional
        Symmetric. The lower, the more likely an edge: 0 marks a known edge, and infinity forbids one.
    """
    team = team or Team()
    n_effective = np.asarray(n_effective, dtype=np.float64)
    measured = np.ones(covariances.shape[:2], dtype=bool) if measured is None else measured
    observations = Observations(covariances, n_effective, measured, rows, series_starts)
    scores = observations.scores(scores)
    reliability = measured * (1.0 if scores is None else np.array([tails.reliability(own) for own in scores]))
    knowledge = None if pair_weights is None else Knowledge(pair_weights)
    first_counts = n_effective if scores is None else _counts_before_fit(scores, n_effective)
    ensemble = Ensemble(observations.roots(scores), first_counts, reliability, ordered, knowledge, seed)

    row_weights = None
    screenings = budget.burn_in * np.arange(budget.screenings) * 3 // (4 * budget.screenings)
    for sweep in range(budget.burn_in):
        if scores is not None and sweep == budget.burn_in // 3:
            row_weights = _allow_for_tails(ensemble, observations, scores)
        if sweep in screenings:
            ensemble.screen(team)
        ensemble.sweep(1, 0.0, team)
        ensemble.learn(1, 1.0 if sweep < budget.burn_in // 2 else 0.7)
        progress(0.4 / budget.burn_in)
    convergence = _sample(ensemble, budget, team, lambda share: progress(0.6 * share))
    return summarise(ensemble, observations, convergence, row_weights)


def _tail_pairs(edges: Ints, size: int) -> Ints:
    """The pairs on which tails are judged: the edges, and other pairs if those are few."""
    others = np.arange(max(size - 1 - 2 * len(edges), 0))
    return np.vstack([edges, np.column_stack([others, others + 1])])


def _counts_before_fit(scores: list[Floats], n_effective: Floats) -> Floats:
    """Until the rows are weighted they count for less. Otherwise the prior would start by learning from outliers."""
    pairs = _tail_pairs(np.empty((0, 2), dtype=np.int64), scores[0].shape[1])
    return np.array([tails.effective_rows(own, pairs, n, None) for own, n in zip(scores, n_effective, strict=True)])


def _allow_for_tails(ensemble: Ensemble, observations: Observations, scores: list[Floats]) -> list[Floats]:
    """Weight the rows and count them anew, by their residuals in the chains' present draws. Returns the weights."""
    edges = ensemble.edges()
    pairs = ensemble.candidates.pairs[edges]
    entries = ensemble.chains.entries[:, edges].mean(axis=0)
    diagonal = ensemble.chains.diagonal.mean(axis=0)
    some_pairs = _tail_pairs(pairs, ensemble.size)
    weights = []
    weighted = []
    counts = []
    for k, own in enumerate(scores):
        precision = symmetric(pairs, entries[:, k], diagonal[:, k])
        starts = None if observations.series_starts is None else observations.series_starts[k]
        weights.append(tails.row_weights(own, precision, observations.measured[k]))
        weighted.append(tails.reweighted(own, weights[k]))
        counts.append(
            tails.effective_rows((precision @ weighted[k].T).T, some_pairs, observations.n_effective[k], starts)
        )
    ensemble.replace_roots(observations.roots(weighted), np.array(counts))
    return weights


def _sample(ensemble: Ensemble, budget: Budget, team: Team, progress: Progress) -> Convergence:
    """Sample in stages, each half as long as all before it. Later sweeps count for more, so the start fades."""
    n_sweeps = 0
    goal = budget.least
    left = 1.0
    while True:
        share = 0.5 * left / (goal - n_sweeps)
        while n_sweeps < goal:
            length = min(_SWEEPS_PER_ROUND, goal - n_sweeps)
            n_sweeps += length
            ensemble.sweep(length, float(budget.burn_in + n_sweeps), team)
            ensemble.learn(length, max(0.5 * min(budget.least / n_sweeps, 1.0), 0.1))
            left -= length * share
            progress(length * share)
        reached = agreement(ensemble)
        affordable = int((budget.most_work - ensemble.work) / max(ensemble.sweep_cost(), 1.0))
        goal = min(n_sweeps + min(n_sweeps // 2 + 1, affordable), budget.most)
        if reached >= budget.agreement or goal < n_sweeps + _SWEEPS_PER_ROUND:
            progress(left)
            return Convergence(reached, reached >= _ENOUGH_AGREEMENT, N_CHAINS, budget.burn_in + n_sweeps)
        ensemble.screen(team)
