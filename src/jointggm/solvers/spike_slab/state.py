"""What the chains hold: the pairs that they visit, their current draws, and their running sums."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jointggm.arrays import Floats, Ints
from jointggm.runtime.simd import aligned_zeros
from jointggm.solvers.spike_slab.draws import Stream
from jointggm.solvers.spike_slab.likelihood import Likelihood
from jointggm.solvers.spike_slab.prior import EMPTY

N_CHAINS = 4

# The last axis of `Chain.sums`. Each term is weighted by the conditional probability of the edge.
PRESENCE = 0
ENTRY = 1  # Of the precision matrix.
WEIGHT = 2  # The partial correlation.
SQUARE = 3  # Its square.


class Candidates(NamedTuple):
    """The pairs that the chains visit. All others are empty."""

    pairs: Ints  # (M, 2) Each i < j, in lexical order.
    correlations: Floats  # (M, K)
    rates: Floats  # (M,) The chance that a sweep visits the pair while it is empty.
    log_odds: Floats  # (M,) What prior knowledge adds, less the logarithm of the rate, which makes up for that.
    starts: Ints  # (p + 1,) Where each variable's pairs begin in the next two.
    by_variable: Ints  # (2M,)
    cumulative_rates: Floats  # (2M + 1,)


class Chain(NamedTuple):
    """One chain, or with a further leading axis, all of them."""

    components: Any  # (M,) int8
    entries: Floats  # (M, K) Ω_ij.
    stretches: Floats  # (M,) Of an edge's sizes. See `prior`.
    diagonal: Floats  # (p, K)
    residuals: Floats  # (p, width) ΩA, for the roots A.
    weights: Floats  # (p, K) The likelihood's w, at this chain's own residual variances.
    degrees: Ints  # (p,)
    stream: Stream  # (8,) A cache line of its own.
    linked: Floats  # (M,) The probability of not being empty, summed over the sweeps since it was last read.
    sums: Floats  # (M, K, 4)
    differences: Floats  # (M,) The sum of the probability of differing between groups.

    @classmethod
    def all_empty(cls, likelihood: Likelihood, generator: np.random.Generator) -> "Chain":
        size, n_groups = likelihood.powers.shape
        chains = cls(
            components=np.empty((N_CHAINS, 0), dtype=np.int8),
            entries=np.empty((N_CHAINS, 0, n_groups)),
            stretches=np.empty((N_CHAINS, 0)),
            diagonal=np.ones((N_CHAINS, size, n_groups)),
            residuals=aligned_zeros(N_CHAINS, *likelihood.roots.shape),
            weights=np.zeros((N_CHAINS, size, n_groups)),
            degrees=np.zeros((N_CHAINS, size), dtype=np.int64),
            stream=generator.integers(2**64, size=(N_CHAINS, 8), dtype=np.uint64),
            linked=np.empty((N_CHAINS, 0)),
            sums=np.empty((N_CHAINS, 0, n_groups, 4)),
            differences=np.empty((N_CHAINS, 0)),
        )
        chains.residuals[:] = likelihood.roots
        return chains

    def each(self) -> list["Chain"]:
        return [Chain(*fields) for fields in zip(*self, strict=True)]

    def widened(self, places: Ints, n_pairs: int) -> "Chain":
        """The chains on more candidates, among which the present ones are at `places`."""

        def widen(array: Any, fill: int = 0) -> Any:
            wider = np.zeros((N_CHAINS, n_pairs, *array.shape[2:]), dtype=array.dtype)
            if fill:
                wider.fill(fill)
            wider[:, places] = array
            return wider

        return self._replace(
            components=widen(self.components, EMPTY),
            entries=widen(self.entries),
            stretches=widen(self.stretches),
            linked=widen(self.linked),
            sums=widen(self.sums),
            differences=widen(self.differences),
        )

    def moved_to(self, likelihood: Likelihood, candidates: Candidates) -> "Chain":
        """The chains with the same edges, on other roots."""
        moved = self._replace(residuals=aligned_zeros(N_CHAINS, *likelihood.roots.shape))
        for chain in moved.each():
            edges = np.flatnonzero(chain.components != EMPTY)
            chain.diagonal[:], chain.residuals[:] = fit_of(likelihood, candidates, chain.entries, edges)
        return moved


def fit_of(likelihood: Likelihood, candidates: Candidates, entries: Floats, edges: Ints) -> tuple[Floats, Floats]:
    """The diagonal and the residuals that go with the entries of these candidates alone."""
    pairs = candidates.pairs[edges]
    if len(edges) == 0:
        return np.ones(likelihood.powers.shape), likelihood.roots
    diagonal = implied_diagonal(pairs, entries[edges], candidates.correlations[edges], len(likelihood.roots))
    residuals = np.empty_like(likelihood.roots)
    for k, segment in enumerate(likelihood.segments()):
        residuals[:, segment] = symmetric(pairs, entries[edges, k], diagonal[:, k]) @ likelihood.roots[:, segment]
    return diagonal, residuals


def implied_diagonal(pairs: Ints, entries: Floats, correlations: Floats, size: int) -> Floats:
    """(p, K) The diagonal that the likelihood gives to these off-diagonal entries."""
    terms = (entries * correlations).T
    return np.array([1.0 - np.bincount(pairs.ravel(), term.repeat(2), size) for term in terms]).T


def symmetric(pairs: Ints, entries: Floats, diagonal: Floats) -> Any:
    """One group's sparse matrix."""
    variables = np.arange(len(diagonal))
    rows = np.concatenate([pairs[:, 0], pairs[:, 1], variables])
    columns = np.concatenate([pairs[:, 1], pairs[:, 0], variables])
    return scipy.sparse.coo_array((np.concatenate([entries, entries, diagonal]), (rows, columns)))
