"""The learned-prior estimator."""

import math
from collections.abc import Mapping
from dataclasses import asdict, field, replace
from typing import Any, Self

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats, Ints, SparseStack, values_at
from jointggm.data.summary import Summary
from jointggm.data.weights import pair_weights
from jointggm.errors import InputError
from jointggm.models.base import Model, model, network_by_group
from jointggm.results.network import Network
from jointggm.results.records import Certificate, PosteriorRecord
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.spike_slab import QUICK, Budget, Posterior, sample_posterior

_THIN = 0.5  # Of the usual number of rows that have both of two variables.
_MEAN = "_mean_weight"  # Over the whole posterior, its mass at zero included.


@model
class JointSpikeSlabModel(Model):
    """Samples the pseudo-likelihood's posterior, under a spike-and-slab prior that is learned from all the pairs."""

    min_probability: float = 0.5
    fdr: float | None = None
    penalty_weights: Any = None
    correlation: str = "auto"
    scale: str | None = "group"
    max_sweeps: int | None = None
    random_state: int = 0
    is_quick: bool = field(default=False, repr=False)  # Not a public parameter.

    def __post_init__(self) -> None:
        options.share("min_probability", self.min_probability)
        if self.fdr is not None:
            options.share("fdr", self.fdr)
            if self.min_probability != JointSpikeSlabModel.min_probability:
                raise InputError("`fdr` and `min_probability` each choose the edges. Give only one of them.")
        if self.max_sweeps is not None:
            options.count("max_sweeps", self.max_sweeps, least=10)

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        posterior = self._sample(summary, team, progress)
        is_edge = self._selected(posterior.probability)
        convergence = posterior.convergence
        record = self.record(summary, Certificate(bool(convergence.converged), int(convergence.n_sweeps)))
        record = replace(record, posterior=self._posterior_record(summary, posterior, is_edge))
        values = {
            "probability": posterior.probability,
            "lower": posterior.lower,
            "upper": posterior.upper,
            "difference_probability": _where_comparable(posterior, summary)[:, None],
            _MEAN: posterior.probability * posterior.weight,
        }
        weights = np.where(is_edge, posterior.weight, 0.0)
        diagonal = posterior.precision.sparse.diagonal
        values["precision"] = SparseStack(posterior.pairs, 0.0 - weights, diagonal).rescaled(np.sqrt(diagonal)).values
        nodes = {"scale": summary.deviations, "precision": diagonal}
        network = network_by_group(summary, record, posterior.pairs, weights, values, nodes)
        return replace(network, mean_precision=posterior.precision.to_dense)

    def usable(self, summary: Summary) -> Summary:
        return summary

    def rough(self, summary: Summary) -> Self:
        return replace(self, is_quick=True)

    def differing(self, network: Network) -> Bools:
        is_probable = network.probable_differences()
        assert is_probable is not None
        return is_probable

    def unshrunk_weights(self, summary: Summary, network: Network, team: Team, beside: Network | None = None) -> Floats:
        return values_at((beside or network).pairs, network.pairs, network.edge_values[_MEAN])

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        name = (
            "Gibbs sampling of the Gaussian pseudo-likelihood, under a spike-and-slab prior whose density, edge sizes "
            "and sharing between groups were learned from the data"
        )
        return name, ""

    def _sample(self, summary: Summary, team: Team, progress: Progress) -> Posterior:
        weights = None if self.penalty_weights is None else pair_weights(self.penalty_weights, summary.variables)
        return sample_posterior(
            summary.source,
            summary.n_effective,
            rows=summary.rows if self._is_robust(summary) else None,
            scores=summary.scores,
            series_starts=_series_starts(summary),
            measured=summary.measured,
            ordered=summary.groups.is_ordered,
            pair_weights=weights,
            budget=self._budget(),
            seed=self.random_state,
            team=team,
            progress=progress,
        )

    def _is_robust(self, summary: Summary) -> bool:
        """A user who names the correlation, or asks for no scaling, gets the fit of exactly those correlations."""
        is_left_open = self.correlation == "auto" and self.scale is not None
        return is_left_open and summary.correlation == "pearson" and summary.rows is not None

    def _budget(self) -> Budget:
        if self.is_quick:
            return QUICK
        usual = Budget()
        if self.max_sweeps is None:
            return usual
        return usual._replace(least=min(usual.least, self.max_sweeps), most=self.max_sweeps, most_work=math.inf)

    def _selected(self, probability: Floats) -> Bools:
        least = self.min_probability if self.fdr is None else least_probability(probability, self.fdr)
        return probability >= least

    def _posterior_record(self, summary: Summary, posterior: Posterior, is_edge: Bools) -> PosteriorRecord:
        return PosteriorRecord(
            min_probability=float(self.min_probability) if self.fdr is None else None,
            fdr=None if self.fdr is None else float(self.fdr),
            expected_false_edges=float((1.0 - posterior.probability[is_edge]).sum()),
            agreement=float(posterior.convergence.agreement),
            n_chains=int(posterior.convergence.n_chains),
            is_robust=self._is_robust(summary),
            prior=asdict(posterior.prior),
        )


def _series_starts(summary: Summary) -> list[Ints] | None:
    design = summary.design
    if design is None or design.subjects is None:
        return None
    return [design.series_starts(members) for members in design.members]


def _where_comparable(posterior: Posterior, summary: Summary) -> Floats:
    """The probabilities of differing, discounted for a pair that few of some group's rows have.

    Its correlation there was shrunk toward zero, and the sampler, which counts a group's rows as a whole, sees a gap.
    """
    probabilities = posterior.difference_probability.copy()
    likely = np.flatnonzero(probabilities > 0.01)
    i, j = posterior.pairs[likely].T
    shares = np.ones(len(likely))
    for observed, measured in zip(summary.observed, summary.measured, strict=False):
        if observed is not None:
            bits = np.packbits(observed.T, axis=1)
            counts = np.bitwise_count(bits[i] & bits[j]).sum(axis=1)
            usual = np.mean(observed[:, measured]) ** 2 * len(observed)
            shares = np.minimum(shares, np.where(measured[i] & measured[j], counts / (_THIN * usual), 1.0))
    probabilities[likely] *= shares
    return probabilities


def least_probability(probability: Floats, fdr: float) -> float:
    """The lowest threshold at which the mean chance of being false is within `fdr`. Ties stay together."""
    values, counts = np.unique(probability[probability > 0.0], return_counts=True)
    values = values[::-1]
    counts = counts[::-1]
    rates = np.cumsum(counts * (1.0 - values)) / np.cumsum(counts)
    return float(values[rates <= fdr].min(initial=math.inf))
