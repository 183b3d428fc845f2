"""Draws from a pair's posterior given that it is not empty: the component, then the groups that have the edge."""

import math

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined
from jointggm.solvers.spike_slab.bayes_factors import CURVATURE, DEVIATION, LINEAR, MEAN, Evidence
from jointggm.solvers.spike_slab.draws import Stream, categorical, uniform
from jointggm.solvers.spike_slab.prior import FEW, SOME, VARYING, GroupTree, Prior

_MOST_ATTEMPTS = 1000


@inlined
def draw_component(evidence: Evidence, prior: Prior, total: float, stream: Stream) -> int:
    """Leaves the normal posterior of each group's value in the evidence. `total` is the sum of its masses."""
    groups = evidence.groups
    component = categorical(stream, evidence.masses[0], total)
    for k in range(groups.shape[1]):
        groups[DEVIATION, k] = 1.0
    if SOME <= component < FEW:
        _draw_subset(groups, prior.some, evidence.some, component - SOME, stream)
    elif FEW <= component < VARYING:
        _draw_subset(groups, prior.few, evidence.few, component - FEW, stream)
    _condition(groups, prior.means[component], prior.variances[component], component < SOME)
    return component


@compiled
def _draw_subset(groups: Floats, tree: GroupTree, subtrees: Floats, size: int, stream: Stream) -> None:
    """From the root down, and again if all groups or none came out. Where that is likely, this class is not."""
    for _ in range(_MOST_ATTEMPTS):
        count = 0
        for place in range(len(subtrees)):
            k = tree.order[place]
            chance = tree.chances[k, 1 if groups[DEVIATION, tree.parents[k]] > 0.0 else 0]
            has = chance * subtrees[k, 1, size]
            lacks = (1.0 - chance) * subtrees[k, 0, size]
            is_present = uniform(stream) * (has + lacks) < has
            groups[DEVIATION, k] = 1.0 if is_present else 0.0
            count += is_present
        if 0 < count < len(subtrees):
            return


@compiled
def _condition(groups: Floats, mean: float, variance: float, is_shared: bool) -> None:
    """Combine the slab with each group's likelihood, or with all of them if they share one value."""
    linear = 0.0
    curvature = 0.0
    for k in range(groups.shape[1]):
        linear += groups[LINEAR, k]
        curvature += groups[CURVATURE, k]
    for k in range(groups.shape[1]):
        if not is_shared:
            linear = groups[LINEAR, k]
            curvature = groups[CURVATURE, k]
        shrinkage = groups[DEVIATION, k] / (1.0 + curvature * variance)
        groups[MEAN, k] = (mean + linear * variance) * shrinkage
        groups[DEVIATION, k] = math.sqrt(variance * shrinkage)
