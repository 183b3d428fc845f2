"""Learns the prior from the chains' draws, by stochastic EM."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats
from jointggm.solvers.spike_slab.prior import (
    CLASS_OF,
    EMPTY,
    EQUAL,
    FEW,
    N_COMPONENTS,
    SIGN_OF,
    SIZE_OF,
    SOME,
    VARYING,
    Prior,
    identifiable,
    size_grid,
    slabs,
)
from jointggm.solvers.spike_slab.relations import chance_of_some, learn_few, learn_some
from jointggm.solvers.spike_slab.state import N_CHAINS, Chain

_PSEUDO_CLASSES = np.array([1.0, 0.5, 0.5, 0.3, 0.2])
_PSEUDO_SIZES = 4.0  # Edges, of which more are small than large.
_PARSIMONY = 0.1  # Further equal edges, as a share of all. Where the data cannot tell, the groups come to be alike.
_PSEUDO_VARIABLES = 5.0  # How firmly the degrees are drawn to a negative binomial.


class Counts(NamedTuple):
    """What the prior is learned from, as averages over draws."""

    components: Floats  # (N_COMPONENTS,) The edges of each.
    degrees: Floats  # (p,) The variables of each degree.
    owners: Floats  # (K,) Each group's edges of the class "few".
    together: Floats  # (K, K) The edges of the class "some" that both groups have.
    diagonal: Floats  # (p, K)

    @classmethod
    def of(cls, chains: Chain) -> "Counts":
        size, n_groups = chains.diagonal.shape[1:]
        edges = np.flatnonzero(chains.components != EMPTY)
        components = chains.components.ravel()[edges]
        is_partial = (components >= SOME) & (components < VARYING)
        has = chains.entries.reshape(-1, n_groups)[edges[is_partial]] != 0.0
        is_few = components[is_partial] >= FEW
        some = has[~is_few].astype(np.float64)
        sums = (
            np.bincount(components, minlength=N_COMPONENTS),
            np.bincount(chains.degrees.ravel(), minlength=size),
            has[is_few].sum(axis=0),
            some.T @ some,
            chains.diagonal.sum(axis=0),
        )
        return cls(*(total / N_CHAINS for total in sums))

    def moved_towards(self, other: "Counts", step: float) -> "Counts":
        return Counts(*(own + step * (new - own) for own, new in zip(self, other, strict=True)))


class Learner:
    """Turns counts into a prior."""

    def __init__(self, n_effective: Floats, n_pairs: float, is_ordered: bool) -> None:
        self.n_pairs = n_pairs
        self._is_ordered = is_ordered
        self.resize(n_effective)

    def resize(self, n_effective: Floats) -> None:
        """Lay out the sizes that so many rows can show."""
        self.sizes = size_grid(n_effective)
        self._slabs = slabs(self.sizes)
        self._identifiable = identifiable(self.sizes, n_effective)

    def prior(self, counts: Counts, least_edges: float = 0.0) -> Prior:
        some = learn_some(counts.together, counts.components[SOME:FEW].sum(), self._is_ordered)
        few = learn_few(counts.owners, counts.components[FEW:VARYING].sum())
        weights = self.weights(counts)
        if len(counts.owners) > 1:
            weights[SOME:FEW] /= chance_of_some(some)
            weights[FEW:VARYING] /= chance_of_some(few)
        n_edges = min(max(counts.components.sum(), least_edges), self.n_pairs)
        # No pair is likelier than not beforehand. A full graph of tiny edges would otherwise be a trap.
        root_odds = np.sqrt(min((n_edges + 0.1) / (self.n_pairs - n_edges + 1.0), 1.0))
        attraction = np.minimum(root_odds * _attraction(counts.degrees), 1.0 / root_odds)
        step = float(np.log(self.sizes[1] / self.sizes[0]))
        return Prior(*self._slabs, weights, step, some, few, attraction)

    def weights(self, counts: Counts) -> Floats:
        """Each component's share of the edges: that of its class, times those of its size and its sign."""
        by_size = np.bincount(SIZE_OF, counts.components) + _PSEUDO_SIZES / self.sizes / np.sum(1.0 / self.sizes)
        by_sign = np.bincount(SIGN_OF + 1, counts.components) + 1.0
        shapes = by_size[SIZE_OF] * by_sign[SIGN_OF + 1] * self._identifiable
        by_class = np.bincount(CLASS_OF, counts.components) + _PSEUDO_CLASSES
        by_class[CLASS_OF[EQUAL]] += _PARSIMONY * counts.components.sum()
        weights = shapes * (by_class / np.maximum(np.bincount(CLASS_OF, shapes), 1e-300))[CLASS_OF]
        return weights / weights.sum()


def _attraction(n_variables: Floats) -> Floats:
    """By its degree, a variable's odds of one more edge, over those in a random graph of the same density.

    Robbins' formula reads them from the histogram of degrees. Where that is thin, a negative binomial stands in.
    """
    size = len(n_variables)
    degrees = np.arange(size)
    mean = float(degrees @ n_variables + 0.1) / size
    room = np.maximum(size - 1.0 - degrees, 1.0) / max(size - 1.0 - mean, 1.0)
    excess = float((degrees - mean) ** 2 @ n_variables) / size - mean * (1.0 - mean / size)
    dispersion = max(excess, 0.0) / (mean**2 + 1.0 / size) + 0.02
    smooth = (1.0 + dispersion * degrees) / (1.0 + dispersion * mean)
    gained = np.append(n_variables[1:] * degrees[1:], 0.0) / mean
    return (gained + _PSEUDO_VARIABLES * smooth) / (n_variables * room + _PSEUDO_VARIABLES)
