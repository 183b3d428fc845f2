"""What a run of the sampler returns, and how it is read from the chains' sums."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtr, ndtri

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.solvers.spike_slab.ensemble import Ensemble
from jointggm.solvers.spike_slab.observations import Observations
from jointggm.solvers.spike_slab.precision import MeanPrecision
from jointggm.solvers.spike_slab.prior import CLASS_OF, CLASSES, SIGN_OF, SIZE_OF
from jointggm.solvers.spike_slab.state import ENTRY, N_CHAINS, PRESENCE, SQUARE, WEIGHT, implied_diagonal

LEAST_PROBABILITY = 0.005  # Pairs below this in every group are not listed.


@dataclass(frozen=True)
class LearnedPrior:
    density: float  # The share of pairs that are an edge in some group.
    classes: dict[str, float]  # The share of those in each class.
    typical_size: float  # Their mean absolute partial correlation.
    positive_share: float
    degree_dispersion: float  # The variance of the degrees over their mean: about 1 at random, and more with hubs.
    knowledge_odds_ratio: float | None  # Of the pairs with the lowest weight against those with the highest.


@dataclass(frozen=True)
class Convergence:
    agreement: float  # Of the edges to which half of the chains give 0.7 or more, the share that the others select.
    converged: bool
    n_chains: int
    n_sweeps: int  # Of each chain, with the burn-in.


@dataclass(frozen=True, eq=False)
class Posterior:
    pairs: Ints  # (m, 2) Each i < j, in lexical order.
    probability: Floats  # (m, K) That the group has the edge.
    difference_probability: Floats  # (m,) That the pair is not the same in all groups that measure it.
    weight: Floats  # (m, K) The mean partial correlation, given that the group has the edge.
    lower: Floats  # (m, K) With `upper`, the central 95% of the whole posterior, its mass at zero included.
    upper: Floats
    precision: MeanPrecision
    prior: LearnedPrior
    convergence: Convergence
    n_effective: Floats  # (K,) After the allowance for heavy tails.
    row_weights: list[Floats] | None  # Each group's, with a mean of 1.


def agreement(ensemble: Ensemble) -> float:
    """See `Convergence`. It is pooled over all ways to halve the chains."""
    by_chain = ensemble.chains.sums[..., PRESENCE].reshape(N_CHAINS, -1)
    by_chain = by_chain[:, by_chain.max(axis=0) >= 0.7 * ensemble.importance] / (0.5 * N_CHAINS * ensemble.importance)
    total = by_chain.sum(axis=0)
    halves = np.array([by_chain[list(half)].sum(axis=0) for half in combinations(range(N_CHAINS), N_CHAINS // 2)])
    is_likely = halves >= 0.7
    return 1.0 - int(np.count_nonzero(is_likely & (total - halves < 0.5))) / max(int(np.count_nonzero(is_likely)), 1)


def summarise(
    ensemble: Ensemble, observations: Observations, convergence: Convergence, row_weights: list[Floats] | None
) -> Posterior:
    total = N_CHAINS * ensemble.importance
    is_listed = ensemble.chains.sums[..., PRESENCE].sum(axis=0).max(axis=1) >= LEAST_PROBABILITY * total
    sums = ensemble.chains.sums[:, is_listed].sum(axis=0)
    presence = np.maximum(sums[..., PRESENCE], 1e-300)
    probability = np.minimum(sums[..., PRESENCE] / total, 1.0)
    mean = sums[..., WEIGHT] / presence
    deviation = np.sqrt(np.maximum(sums[..., SQUARE] / presence - mean**2, 1e-18))
    mean = np.clip(mean, -1.0, 1.0)
    return Posterior(
        pairs=ensemble.candidates.pairs[is_listed],
        probability=probability,
        difference_probability=np.minimum(ensemble.chains.differences[:, is_listed].sum(axis=0) / total, 1.0),
        weight=mean,
        lower=_lower_bound(probability, mean, deviation),
        upper=0.0 - _lower_bound(probability, -mean, deviation),
        precision=_mean_precision(ensemble, observations),
        prior=_describe_prior(ensemble),
        convergence=convergence,
        n_effective=ensemble.n_effective,
        row_weights=row_weights,
    )


def _mean_precision(ensemble: Ensemble, observations: Observations) -> MeanPrecision:
    candidates = ensemble.candidates
    means = ensemble.chains.sums.sum(axis=0) / (N_CHAINS * ensemble.importance)
    entries = np.ascontiguousarray(means[..., ENTRY])
    diagonal = implied_diagonal(candidates.pairs, entries, candidates.correlations, ensemble.size)
    sparse = SparseStack(candidates.pairs, entries, np.ascontiguousarray(np.maximum(diagonal, 1.0).T))
    # Tweedie's formula: a posterior mean follows the data by the posterior variance over the sampling variance.
    n_parameters = ensemble.n_effective * np.sum(means[..., SQUARE] - means[..., WEIGHT] ** 2, axis=0)
    return MeanPrecision.of(sparse, n_parameters, observations)


def _lower_bound(probability: Floats, mean: Floats, deviation: Floats, tail: float = 0.025) -> Floats:
    """A quantile of the mixture of a normal distribution and a mass at zero."""
    negative = probability * ndtr(-mean / deviation)
    within_slab = np.where(negative > tail, tail, tail - (1.0 - probability)) / np.maximum(probability, tail)
    quantile = mean + deviation * ndtri(np.clip(within_slab, 1e-12, 1.0 - 1e-12))
    is_zero = (negative <= tail) & (negative + 1.0 - probability >= tail)
    return np.where(is_zero, 0.0, np.clip(quantile, -1.0, 1.0))


def _describe_prior(ensemble: Ensemble) -> LearnedPrior:
    counts = ensemble.counts
    weights = ensemble.learner.weights(counts)
    degrees = np.arange(ensemble.size)
    mean_degree = degrees @ counts.degrees / ensemble.size
    variance = (degrees - mean_degree) ** 2 @ counts.degrees / ensemble.size
    return LearnedPrior(
        density=float(counts.components.sum() / max(ensemble.learner.n_pairs, 1.0)),
        classes=dict(zip(CLASSES, np.bincount(CLASS_OF, weights).tolist(), strict=True)),
        typical_size=float(weights @ ensemble.learner.sizes[SIZE_OF]),
        positive_share=float(0.5 + 0.5 * weights @ SIGN_OF),
        degree_dispersion=float(variance / mean_degree) if mean_degree > 0.0 else 1.0,
        knowledge_odds_ratio=None if ensemble.knowledge is None else ensemble.knowledge.odds_ratio,
    )
