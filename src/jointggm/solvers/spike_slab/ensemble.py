"""The chains, with all that they share: the likelihood, the prior and the candidates."""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime import memory
from jointggm.runtime.threads import Team
from jointggm.solvers.sparse import index_by_row
from jointggm.solvers.spike_slab.bayes_factors import Evidence
from jointggm.solvers.spike_slab.knowledge import Knowledge
from jointggm.solvers.spike_slab.learning import Counts, Learner
from jointggm.solvers.spike_slab.likelihood import Likelihood
from jointggm.solvers.spike_slab.moves import run_sweeps
from jointggm.solvers.spike_slab.power import powers
from jointggm.solvers.spike_slab.prior import EMPTY
from jointggm.solvers.spike_slab.screening import correlations_of, distinct, nominate
from jointggm.solvers.spike_slab.state import N_CHAINS, Candidates, Chain, fit_of

_RATE = 1.5  # An empty pair's rate of visits, over the square root of its probability.
_LEAST_RATE = 0.02
_KEPT_SHARE = 0.5  # Of a draw's edges, in a screening.


class Ensemble:
    """Between rounds of sweeps, what is shared is learned from all chains at once. So threads change nothing."""

    def __init__(
        self,
        roots: list[Floats],
        n_effective: Floats,
        reliability: Floats,
        is_ordered: bool,
        knowledge: Knowledge | None,
        seed: int,
    ) -> None:
        """`reliability` is (K, p): the share of each variable's evidence that counts, and 0 if it is unmeasured."""
        self.size = reliability.shape[1]
        self.n_effective = n_effective
        self.reliability = reliability
        self.knowledge = knowledge
        self._require_memory(sum(root.shape[1] + 8 for root in roots), self.size)
        self._generator = np.random.default_rng(seed)
        self.likelihood = Likelihood.of(roots, n_effective)
        self.chains = Chain.all_empty(self.likelihood, self._generator)
        self.counts = Counts.of(self.chains)
        n_variables = np.count_nonzero(reliability.any(axis=0))
        n_pairs = n_variables * (n_variables - 1) / 2 if knowledge is None else knowledge.n_pairs.sum()
        self.learner = Learner(n_effective, float(n_pairs), is_ordered)
        self.prior = self.learner.prior(self.counts, least_edges=min(0.5 * self.size, 0.3 * n_pairs))
        self.importance = 0.0  # Of all sweeps in the chains' sums.
        self.work = 0.0  # About the nanoseconds that the sweeps have taken, counted so that every machine agrees.
        self._keys = np.empty(0, dtype=np.int64)
        self._probabilities = np.empty(0)  # A running mean, which sets the rates.
        self._workspaces = [(Evidence.empty(len(roots)), np.empty(self.size, dtype=np.int64)) for _ in range(N_CHAINS)]
        self._include(self._keys, self._probabilities)
        self._set_scales()

    def screen(self, team: Team) -> None:
        """Add the pairs that a chain's draw speaks for. Some of its edges are left out, to let their rivals show."""
        chain = self.chains.each()[self._generator.integers(N_CHAINS)]
        edges = np.flatnonzero(chain.components != EMPTY)
        kept = edges[self._generator.random(len(edges)) < _KEPT_SHARE]
        diagonal, residuals = fit_of(self.likelihood, self.candidates, chain.entries, kept)
        weights = self.likelihood.powers / np.maximum(self.likelihood.variances(residuals), np.maximum(diagonal, 1.0))
        # An empty draw must not end the search.
        odds = np.maximum(self.prior.attraction[chain.degrees], self.size**-0.5)
        self.work += 0.015 * self.size**2 * self.likelihood.roots.shape[1] + 1000.0 * len(self._keys)
        self._include(*nominate(self.likelihood, residuals, weights, odds, self.knowledge, team))

    def replace_roots(self, roots: list[Floats], n_effective: Floats) -> None:
        self.likelihood = Likelihood.of(roots, n_effective)
        self.n_effective = n_effective
        self.learner.resize(n_effective)
        self.candidates.correlations[:] = correlations_of(self.likelihood, self.candidates.pairs)
        self.chains = self.chains.moved_to(self.likelihood, self.candidates)
        self._set_scales()

    def sweep_cost(self) -> float:
        """About the nanoseconds that one sweep of all chains takes."""
        visit = 100.0 + 200.0 * len(self.n_effective) + 0.7 * self.likelihood.roots.shape[1]
        return float(N_CHAINS * (visit * self.candidates.rates.sum() + 15.0 * len(self._keys)))

    def sweep(self, n_sweeps: int, importance: float, team: Team) -> None:
        chains = self.chains.each()

        def run(index: int) -> None:
            shared = (self.likelihood, self.candidates, self.prior)
            run_sweeps(chains[index], *shared, *self._workspaces[index], n_sweeps, importance, True)

        cost = n_sweeps * self.sweep_cost()
        team.for_work(cost).map(run, range(N_CHAINS))
        self.importance += n_sweeps * importance
        self.work += cost

    def learn(self, n_sweeps: int, step: float) -> None:
        """Move all that is shared this share of the way to what the last `n_sweeps` sweeps suggest."""
        self.counts = self.counts.moved_towards(Counts.of(self.chains), step)
        self.prior = self.learner.prior(self.counts)
        latest = self.chains.linked.sum(axis=0) / (N_CHAINS * n_sweeps)
        self.chains.linked.fill(0.0)
        self._probabilities += min(step, 0.5) * (latest - self._probabilities)
        if self.knowledge is not None:
            levels = self.knowledge.level_of(self.candidates.pairs)
            self.knowledge.learn(np.bincount(levels, latest, len(self.knowledge.log_odds)).astype(np.float64))
        self._set_scales()
        self._set_rates()

    def edges(self) -> Ints:
        """The candidates that some chain has as an edge."""
        return np.flatnonzero((self.chains.components != EMPTY).any(axis=0))

    def _set_scales(self) -> None:
        diagonal = np.maximum(self.counts.diagonal, 1.0)
        degrees = self.chains.degrees.mean(axis=0)
        own_powers = powers(diagonal, degrees, self.candidates, self._probabilities, self.n_effective)
        self.likelihood.powers[:] = self.reliability.T * self.n_effective * own_powers
        self.likelihood.units[:] = (self.reliability.T > 0.0) * np.sqrt(diagonal)

    def _set_rates(self) -> None:
        candidates = self.candidates
        np.clip(_RATE * np.sqrt(self._probabilities), _LEAST_RATE, 1.0, out=candidates.rates)
        candidates.log_odds[:] = -np.log(candidates.rates)
        if self.knowledge is not None:
            candidates.log_odds[:] += self.knowledge.log_odds[self.knowledge.level_of(candidates.pairs)]
        np.cumsum(candidates.rates[candidates.by_variable], out=candidates.cumulative_rates[1:])

    def _include(self, nominees: Ints, chances: Floats) -> None:
        keys = distinct(np.concatenate([self._keys, nominees]))
        self._require_memory(0, len(keys))
        places = np.searchsorted(keys, self._keys)
        probabilities = np.empty(len(keys))
        probabilities[np.searchsorted(keys, nominees)] = chances
        probabilities[places] = self._probabilities
        pairs = np.column_stack(np.divmod(keys, self.size))
        starts, by_variable, _ = index_by_row(pairs, self.size)
        self.candidates = Candidates(
            pairs=pairs,
            correlations=correlations_of(self.likelihood, pairs),
            rates=np.empty(len(keys)),
            log_odds=np.empty(len(keys)),
            starts=starts,
            by_variable=by_variable,
            cumulative_rates=np.zeros(2 * len(keys) + 1),
        )
        self.chains = self.chains.widened(places, len(keys))
        self._keys = keys
        self._probabilities = probabilities
        self._set_rates()

    def _require_memory(self, width: int, n_pairs: int) -> None:
        n_groups = len(self.n_effective)
        n_doubles = (2 * N_CHAINS + 4) * self.size * width + n_pairs * ((5 * N_CHAINS + 6) * n_groups + 20)
        memory.require(8.0 * n_doubles, f"Sampling the networks of {self.size:,} variables in {n_groups:,} groups")
