"""One pair's Bayes factor for every component of the prior, with its K values integrated out.

Given all other pairs, group k's log likelihood of its value ρ is ``linear[k] ρ − curvature[k] ρ² / 2``.
Eight components are weighed at a time. Each class keeps its masses over a scale of its own, so nothing overflows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import (
    LANES,
    aligned_zeros,
    exponential,
    lane_max,
    lane_sum,
    load,
    maximum,
    splat,
    square_root,
    store,
)
from jointggm.solvers.spike_slab.prior import EQUAL, FEW, N_COMPONENTS, N_SIGNED, SOME, VARYING, GroupTree, Prior

# The rows of `Evidence.groups`.
LINEAR = 0
CURVATURE = 1
UNIT = 2  # What turns a value into minus the precision's entry. Zero where the group does not measure the pair.
ABSENT = 3  # The likelihood of zero, on the scale of `present`.
MEAN = 4  # Of the value, given the component and the groups that were drawn.
DEVIATION = 5  # Likewise. Zero where the group lacks the edge.


class Evidence(NamedTuple):
    """A workspace for one pair."""

    groups: Floats  # (6, K)
    masses: Floats  # (2, N_COMPONENTS) Each component's posterior mass up to a factor, and a spare row.
    present: Floats  # (K, N_SIGNED) A group's marginal likelihood if it has the edge at each size.
    some: Floats  # (K, 2, N_SIGNED) That of a group and its descendants, if it lacks the edge and if it has it.
    few: Floats  # Likewise.

    @classmethod
    def empty(cls, n_groups: int) -> "Evidence":
        return cls(
            np.zeros((6, n_groups)),
            aligned_zeros(2, N_COMPONENTS),
            aligned_zeros(n_groups, N_SIGNED),
            aligned_zeros(n_groups, 2, N_SIGNED),
            aligned_zeros(n_groups, 2, N_SIGNED),
        )


@inlined
def weigh(evidence: Evidence, prior: Prior) -> tuple[float, float]:
    """Fill in the masses. Returns their sum, and the logarithm of the factor that makes it the Bayes factor."""
    groups = evidence.groups
    masses = evidence.masses
    equal = _weigh_equal(groups, prior.means, prior.variances, masses[0])
    some = -np.inf
    few = -np.inf
    scattered = -np.inf
    if groups.shape[1] > 1:
        scattered = _weigh_scattered(groups, prior.means, prior.variances, masses)
        all_groups = _weigh_groups(groups, prior.means, prior.variances, evidence.present)
        few = all_groups + _weigh_subsets(groups, prior.few, evidence.present, evidence.few, masses[0, FEW:])
        if groups.shape[1] > 2:
            some = all_groups + _weigh_subsets(groups, prior.some, evidence.present, evidence.some, masses[0, SOME:])
    top = max(max(equal, some), max(few, scattered))
    total = 0.0
    first = EQUAL
    for last, scale in ((SOME, equal), (FEW, some), (VARYING, few), (N_COMPONENTS, scattered)):
        total += _apply_prior(masses, prior.weights, first, last, scale - top)
        first = last
    return total, top


@compiled
def _apply_prior(masses: Floats, weights: Floats, first: int, last: int, scale: float) -> float:
    """Weight these components' masses and bring them to the common scale. Returns their sum."""
    factor = splat(math.exp(scale) if scale > -300.0 else 0.0)
    total = splat(0.0)
    for c in range(first, last, LANES):
        mass = load(masses, c) * load(weights, c) * factor
        store(masses, c, mass)
        total = total + mass
    return float(lane_sum(total))


@inlined
def _flushed_exponential(exponent: Any) -> Any:
    """Never so small that a product of two is subnormal, which some processors take a hundred cycles over."""
    return exponential(maximum(exponent, splat(-300.0)))


@inlined
def _marginal(linear: float, curvature: float, mean: Any, variance: Any) -> tuple[Any, Any]:
    """The likelihood averaged over eight normal slabs, as an exponent and the square of a factor."""
    slope = splat(linear)
    precision = splat(curvature)
    shrinkage = splat(1.0) / (splat(1.0) + precision * variance)
    return (slope * mean + splat(0.5) * (slope * slope * variance - precision * mean * mean)) * shrinkage, shrinkage


@compiled
def _weigh_sizes(linear: float, curvature: float, means: Floats, variances: Floats, out: Floats) -> float:
    """The Bayes factors of one value at each signed size, over exp(result), which is at least 1."""
    positive, shrinkage = _marginal(linear, curvature, load(means, EQUAL), load(variances, EQUAL))
    negative, _ = _marginal(-linear, curvature, load(means, EQUAL), load(variances, EQUAL))
    top = max(lane_max(maximum(positive, negative)), 0.0)
    factor = square_root(shrinkage)
    store(out, 0, factor * _flushed_exponential(positive - splat(top)))
    store(out, LANES, factor * _flushed_exponential(negative - splat(top)))
    return float(top)


@inlined
def _weigh_equal(groups: Floats, means: Floats, variances: Floats, masses: Floats) -> float:
    linear = 0.0
    curvature = 0.0
    for k in range(groups.shape[1]):
        linear += groups[LINEAR, k]
        curvature += groups[CURVATURE, k]
    return _weigh_sizes(linear, curvature, means, variances, masses)


@compiled
def _weigh_scattered(groups: Floats, means: Floats, variances: Floats, masses: Floats) -> float:
    """The classes in which every group has a value of its own."""
    top = splat(-np.inf)
    for c in range(VARYING, N_COMPONENTS, LANES):
        exponents = splat(0.0)
        shrinkages = splat(1.0)
        for k in range(groups.shape[1]):
            exponent, shrinkage = _marginal(groups[LINEAR, k], groups[CURVATURE, k], load(means, c), load(variances, c))
            exponents = exponents + exponent
            shrinkages = shrinkages * shrinkage
            if k % 16 == 15:  # Before the product can underflow.
                store(masses, c, shrinkages)
                for lane in range(c, c + LANES):
                    masses[0, lane] = 0.5 * math.log(masses[0, lane])
                exponents = exponents + load(masses, c)
                shrinkages = splat(1.0)
        store(masses, c, square_root(shrinkages))
        store(masses, N_COMPONENTS + c, exponents)
        top = maximum(top, exponents)
    scale = lane_max(top)
    for c in range(VARYING, N_COMPONENTS, LANES):
        store(masses, c, load(masses, c) * _flushed_exponential(load(masses, N_COMPONENTS + c) - splat(scale)))
    return float(scale)


@inlined
def _weigh_groups(groups: Floats, means: Floats, variances: Floats, present: Floats) -> float:
    """Fill in each group's own likelihoods. Returns the scale of their product."""
    all_groups = 0.0
    for k in range(groups.shape[1]):
        scale = _weigh_sizes(groups[LINEAR, k], groups[CURVATURE, k], means, variances, present[k])
        groups[ABSENT, k] = math.exp(-min(scale, 300.0))
        all_groups += scale
    return all_groups


@compiled
def _weigh_subsets(groups: Floats, tree: GroupTree, present: Floats, subtrees: Floats, masses: Floats) -> float:
    """Sum over the sets of groups by passing messages to the root, and take away the full set and the empty one."""
    for k in range(len(present)):
        for c in range(0, N_SIGNED, LANES):
            store(subtrees, 2 * k * N_SIGNED + c, splat(groups[ABSENT, k]))
            store(subtrees, (2 * k + 1) * N_SIGNED + c, load(present, k * N_SIGNED + c))
    full_positive = splat(1.0)
    full_negative = splat(1.0)
    empty = 1.0
    scale = 0.0
    product = 1.0
    for place in range(len(present) - 1, -1, -1):
        k = tree.order[place]
        top = _pass_message(subtrees, k, tree.parents[k], tree.chances, masses)
        factor = splat(tree.chances[k, 1] / top)
        full_positive = full_positive * (factor * load(present, k * N_SIGNED))
        full_negative = full_negative * (factor * load(present, k * N_SIGNED + LANES))
        empty *= (1.0 - tree.chances[k, 0]) * groups[ABSENT, k] / top
        product *= top
        if product < 1e-100 or place == 0:
            scale += math.log(product)
            product = 1.0
    for c in range(0, N_SIGNED, LANES):
        every = load(masses, c) * splat(1.0 - 1e-9)  # What is left below this share is rounding.
        store(masses, c, maximum(every - (full_negative if c else full_positive) - splat(empty), splat(0.0)))
    return scale


@inlined
def _pass_message(subtrees: Floats, k: int, parent: int, chances: Floats, masses: Floats) -> float:
    """Multiply group k's message into its parent, or leave the root's in `masses`. Returns what it was divided by."""
    own = 2 * k * N_SIGNED
    top = splat(1e-200)
    for c in range(0, 2 * N_SIGNED, LANES):
        top = maximum(top, load(subtrees, own + c))
    largest = lane_max(top)
    inverse = 1.0 / largest
    for state in range(2):
        has = splat(chances[k, state] * inverse)
        lacks = splat((1.0 - chances[k, state]) * inverse)
        for c in range(0, N_SIGNED, LANES):
            message = lacks * load(subtrees, own + c) + has * load(subtrees, own + N_SIGNED + c)
            if parent == k:
                store(masses, c, message)
            else:
                place = (2 * parent + state) * N_SIGNED + c
                store(subtrees, place, load(subtrees, place) * message)
    return float(largest)
