"""Hidden factors without shrinkage: how many the data hold, and the covariances with them conditioned out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.data.summary import Summary
from jointggm.models.base import Model
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.certificate import made_definite
from jointggm.solvers.latent.factors import best_loadings, inverses, outer, stacked

_FIRST_ROUNDS = 4
_LEAST_UNIQUE = 0.005  # Of a variance, as is usual in factor analysis.
_LEAST_ROUNDS = 2
_MOST_ROUNDS = 8
_TAPER = 3  # In simulations, a lower power loses weak factors, and a higher one keeps false ones.


class Factors(NamedTuple):
    """A row is F h + e. The factors h are standard normal, and e, independent of them, follows the network."""

    loadings: Floats  # (K, p, largest rank) F. A group with fewer factors has columns of zeros.
    conditional: Floats  # (K, p, p) The covariance of e.

    @property
    def ranks(self) -> Ints:
        return ranks_of(self.loadings)

    def conditioned(self, summary: Summary) -> Summary:
        """The covariance of e that these rows, or any others of the same variables, lead one to expect."""
        if not self.loadings.size:
            return summary
        coefficients, spread = self._posterior()
        explained = self.loadings @ (coefficients @ summary.covariances)
        remainder = summary.covariances - explained
        remainder -= remainder @ coefficients.mT @ self.loadings.mT
        return _with_covariances(summary, 0.5 * (remainder + remainder.mT) + outer(spread))

    def conditioned_rows(self, groups: list[Floats]) -> list[Floats]:
        """Rows whose mean products are those that `conditioned` gives for these."""
        found = []
        for rows, loadings, coefficients, spread in zip(groups, self.loadings, *self._posterior(), strict=True):
            both = np.vstack([rows - rows @ coefficients.T @ loadings.T, math.sqrt(len(rows)) * spread.T])
            found.append(both * math.sqrt(len(both) / max(len(rows), 1)))
        return found

    def _posterior(self) -> tuple[Floats, Floats]:
        """What maps a row to the mean of h, and a root of the covariance that F h then still has."""
        weighted = np.linalg.solve(self.conditional, self.loadings).mT
        covariance = np.linalg.inv(np.eye(self.loadings.shape[2]) + weighted @ self.loadings)
        return covariance @ weighted, self.loadings @ np.linalg.cholesky(covariance)


def ranks_of(loadings: Floats) -> Ints:
    ranks: Ints = loadings.any(axis=1).sum(axis=1)
    return ranks


def likeliest_factors(summary: Summary, conditional: Floats, ranks: Ints) -> Factors:
    """The maximum likelihood of so many factors in each group, given the covariance of e."""
    return Factors(_loadings_above(summary, conditional, np.ones(len(ranks)), ranks), conditional)


def find_factors(summary: Summary, guide: Model, team: Team) -> Factors:
    """The factors that the BIC keeps beside the network of `guide`, whose weights must be free of shrinkage.

    A network that is fitted first would take a factor for many edges. So factor analysis first takes all that stands
    out from noise, and then the network wins back what it can explain.
    """
    identity = np.eye(len(summary.variables))
    conditional = summary.variances[:, None] * identity
    for _ in range(_FIRST_ROUNDS):
        loadings = _loadings_above(summary, conditional, _noise_edge(summary), np.full(summary.n_groups, len(identity)))
        factors = Factors(loadings, conditional)
        unique = np.maximum(summary.variances - (loadings**2).sum(axis=2), _LEAST_UNIQUE * summary.variances)
        conditional = unique[:, None] * identity
    thresholds = _bic_threshold(summary)
    for count in range(1, _MOST_ROUNDS + 1):
        if not factors.loadings.size:
            break
        ranks = factors.ranks
        remainder = _with_covariances(summary, summary.covariances - outer(_tapered(factors, thresholds)))
        conditional = _network_covariances(remainder, guide, team)
        factors = Factors(_loadings_above(summary, conditional, thresholds, ranks), conditional)
        if count >= _LEAST_ROUNDS and (factors.ranks == ranks).all():
            break
    return factors


def _loadings_above(summary: Summary, conditional: Floats, thresholds: Floats, most: Ints) -> Floats:
    groups = zip(summary.covariances, conditional, thresholds, most, strict=True)
    return stacked([best_loadings(sample, own, least)[:, :rank] for sample, own, least, rank in groups])


def _tapered(factors: Factors, thresholds: Floats) -> Floats:
    """Loadings that fade toward the threshold. A doubtful factor would otherwise hide the edges that it stands for."""
    loadings = factors.loadings
    values = 1.0 + np.einsum("kpr,kpr->kr", loadings, np.linalg.solve(factors.conditional, loadings))
    tapered: Floats = loadings * np.sqrt(np.maximum(1.0 - (thresholds[:, None] / values) ** _TAPER, 0.0))[:, None]
    return tapered


def _with_covariances(summary: Summary, covariances: Floats) -> Summary:
    variances = covariances.diagonal(axis1=1, axis2=2).copy()
    return replace(summary, source=covariances, variances=variances, rows=None, scores=None)


def _aspect_ratios(summary: Summary) -> Floats:
    ratios: Floats = summary.measured.sum(axis=1) / summary.n_effective
    return ratios


def _noise_edge(summary: Summary) -> Floats:
    """The largest eigenvalue of white noise (Marchenko and Pastur)."""
    return (1.0 + np.sqrt(_aspect_ratios(summary))) ** 2


def _bic_threshold(summary: Summary) -> Floats:
    """The eigenvalue d at which a factor's gain in deviance, n (d − 1 − log d), meets its charge of p log n."""
    charges = _aspect_ratios(summary) * np.log(np.maximum(summary.n_effective, math.e**2))  # At least the AIC's.
    thresholds = 1.0 + charges + np.sqrt(2.0 * charges)
    for _ in range(8):  # Newton's method, from above.
        thresholds -= (thresholds - 1.0 - np.log(thresholds) - charges) / (1.0 - 1.0 / thresholds)
    return thresholds


def _network_covariances(summary: Summary, guide: Model, team: Team) -> Floats:
    """Those of the guide's edges alone. Its dense precision would also take up a factor that is left."""
    network = guide.fit(summary, team)
    standardised = network.precision().diagonal(axis1=1, axis2=2) * summary.deviations**2
    edges, _ = made_definite(SparseStack(network.pairs, -network.weights, np.ones_like(standardised)))
    return inverses(edges.rescaled(np.sqrt(standardised / summary.variances)))
