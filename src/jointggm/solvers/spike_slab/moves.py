"""The Markov chain: Gibbs updates of one pair at a time, and swaps of a neighbour for its look-alike.

A sweep visits every edge, and each empty candidate at that candidate's rate. Dividing the prior odds by the rate
leaves the posterior exactly as it is, whatever the rates are.
"""

import math
from typing import Any

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.simd import LANES, dot, lane_sum, load, splat, store
from jointggm.solvers.spike_slab.bayes_factors import CURVATURE, DEVIATION, LINEAR, MEAN, UNIT, Evidence, weigh
from jointggm.solvers.spike_slab.components import draw_component
from jointggm.solvers.spike_slab.draws import Stream, normal, uniform
from jointggm.solvers.spike_slab.likelihood import Likelihood
from jointggm.solvers.spike_slab.prior import EMPTY, SOME, Prior
from jointggm.solvers.spike_slab.state import ENTRY, PRESENCE, SQUARE, WEIGHT, Candidates, Chain

_ATTENTION = 10.0  # An unlikely edge is drawn, for the sums' sake, this much more often than it is accepted.
# The chance that an edge is offered another stretch, at each of its ends. Only many groups tell its size sharply.
_STRETCH_RATE_PER_GROUP = 0.015
_MOST_STRETCH_RATE = 0.15
_NO_RIVAL = -1


@kernel
def run_sweeps(
    chain: Chain,
    likelihood: Likelihood,
    candidates: Candidates,
    prior: Prior,
    evidence: Evidence,
    edges: Ints,
    n_sweeps: int,
    importance: float,
    reweigh: bool,
) -> None:
    """Advance one chain. Its sums grow by `importance` times each sweep's terms. `edges` is a workspace of length p.

    Without `reweigh` the chain's weights stay as they are, so that the target is exactly known.
    """
    for _ in range(n_sweeps):
        if reweigh:
            _reweigh(chain, likelihood, candidates)
        for pair in range(len(candidates.pairs)):
            if chain.components[pair] != EMPTY or uniform(chain.stream) < candidates.rates[pair]:
                _update(chain, likelihood, candidates, prior, evidence, pair, importance)
        for variable in range(len(chain.degrees)):
            degree = _list_edges(chain.components, candidates, variable, edges)
            for _ in range(degree):
                slot = int(uniform(chain.stream) * degree)
                rival = _draw_rival(chain.components, chain.stream, likelihood, candidates, variable, edges[slot])
                if rival != _NO_RIVAL:
                    edges[slot] = _choose_between(chain, likelihood, candidates, prior, evidence, edges[slot], rival)


# Both moves are inlined: numba would compile their callees twice if only one of them were.
@inlined
def _update(
    chain: Chain,
    likelihood: Likelihood,
    candidates: Candidates,
    prior: Prior,
    evidence: Evidence,
    pair: int,
    importance: float,
) -> None:
    """Draw one pair from its conditional posterior. The sums take its probability, which is steadier than the draw."""
    was_edge = chain.components[pair] != EMPTY
    stretch = chain.stretches[pair] if was_edge else _draw_stretch(prior, chain.stream)
    log_odds, total = _weigh_pair(chain, likelihood, candidates, prior, evidence, pair, stretch)
    probability = 1.0 / (1.0 + math.exp(-log_odds))
    chain.linked[pair] += probability
    draw = uniform(chain.stream)
    attention = min(_ATTENTION * probability, 1.0)
    component = EMPTY
    if draw < attention:
        component = draw_component(evidence, prior, total, chain.stream)
        if importance > 0.0:
            _record(chain, candidates, evidence.groups, pair, component, importance * probability / attention)
    if draw >= probability:
        component = EMPTY
    if was_edge or component != EMPTY:
        chain.stretches[pair] = stretch
        _assign(chain, likelihood, candidates, evidence.groups, pair, component)


@inlined
def _draw_stretch(prior: Prior, stream: Stream) -> float:
    return math.exp(prior.step * (uniform(stream) - 0.5))


@compiled
def _weigh_pair(
    chain: Chain,
    likelihood: Likelihood,
    candidates: Candidates,
    prior: Prior,
    evidence: Evidence,
    pair: int,
    stretch: float,
) -> tuple[float, float]:
    """The pair's conditional log odds of not being empty, and the sum of its masses."""
    i = candidates.pairs[pair, 0]
    j = candidates.pairs[pair, 1]
    width = likelihood.roots.shape[1]
    for k in range(chain.entries.shape[1]):
        first = splat(0.0)
        second = splat(0.0)
        for place in range(likelihood.starts[k], likelihood.starts[k + 1], LANES):
            first = first + load(chain.residuals, i * width + place) * load(likelihood.roots, j * width + place)
            second = second + load(chain.residuals, j * width + place) * load(likelihood.roots, i * width + place)
        gradient = lane_sum(splat(chain.weights[i, k]) * first + splat(chain.weights[j, k]) * second)
        both = chain.weights[i, k] + chain.weights[j, k]
        unexplained = 1.0 - candidates.correlations[pair, k] * candidates.correlations[pair, k]
        gradient += both * (likelihood.ridges[k] - unexplained) * chain.entries[pair, k]
        unit = likelihood.units[i, k] * likelihood.units[j, k]
        evidence.groups[UNIT, k] = unit * stretch
        evidence.groups[LINEAR, k] = gradient * unit * stretch
        evidence.groups[CURVATURE, k] = both * max(unexplained * unit * unit, 1.0) * stretch * stretch * (unit > 0.0)
    total, scale = weigh(evidence, prior)
    own = 0 if chain.components[pair] == EMPTY else 1
    odds = prior.attraction[chain.degrees[i] - own] * prior.attraction[chain.degrees[j] - own]
    return math.log(total * odds + 1e-300) + scale + candidates.log_odds[pair], total


@compiled
def _assign(
    chain: Chain, likelihood: Likelihood, candidates: Candidates, groups: Floats, pair: int, component: int
) -> None:
    """Give the pair a component, with values drawn from the normal posteriors in `groups`."""
    i = candidates.pairs[pair, 0]
    j = candidates.pairs[pair, 1]
    change = (0 if component == EMPTY else 1) - (0 if chain.components[pair] == EMPTY else 1)
    chain.degrees[i] += change
    chain.degrees[j] += change
    chain.components[pair] = component
    width = likelihood.roots.shape[1]
    noise = 0.0
    for k in range(chain.entries.shape[1]):
        entry = 0.0
        if component != EMPTY and groups[DEVIATION, k] > 0.0:
            if k == 0 or component >= SOME:
                noise = normal(chain.stream)
            entry = -(groups[MEAN, k] + noise * groups[DEVIATION, k]) * groups[UNIT, k]
        step = entry - chain.entries[pair, k]
        if step == 0.0:
            continue
        follow = -step * candidates.correlations[pair, k]
        chain.entries[pair, k] = entry
        chain.diagonal[i, k] += follow
        chain.diagonal[j, k] += follow
        for place in range(likelihood.starts[k], likelihood.starts[k + 1], LANES):
            at_i = i * width + place
            at_j = j * width + place
            root_i = load(likelihood.roots, at_i)
            root_j = load(likelihood.roots, at_j)
            store(chain.residuals, at_i, load(chain.residuals, at_i) + splat(step) * root_j + splat(follow) * root_i)
            store(chain.residuals, at_j, load(chain.residuals, at_j) + splat(step) * root_i + splat(follow) * root_j)


@inlined
def _record(chain: Chain, candidates: Candidates, groups: Floats, pair: int, component: int, mass: float) -> None:
    """Add the moments of the partial correlation, with the diagonal that would follow the entry."""
    i = candidates.pairs[pair, 0]
    j = candidates.pairs[pair, 1]
    n_measured = 0
    n_present = 0
    for k in range(chain.entries.shape[1]):
        unit = groups[UNIT, k]
        n_measured += unit > 0.0
        if unit * groups[DEVIATION, k] == 0.0:
            continue
        n_present += 1
        entry = -groups[MEAN, k] * unit
        correlation = candidates.correlations[pair, k]
        follow = (chain.entries[pair, k] - entry) * correlation
        inverse_i = 1.0 / max(chain.diagonal[i, k] + follow, 1.0)
        inverse_j = 1.0 / max(chain.diagonal[j, k] + follow, 1.0)
        inverse = math.sqrt(inverse_i * inverse_j)
        weight = -entry * inverse
        slope = inverse * (1.0 + 0.5 * entry * correlation * (inverse_i + inverse_j))
        deviation = groups[DEVIATION, k] * unit * slope
        chain.sums[pair, k, PRESENCE] += mass
        chain.sums[pair, k, ENTRY] += mass * entry
        chain.sums[pair, k, WEIGHT] += mass * weight
        chain.sums[pair, k, SQUARE] += mass * (weight * weight + deviation * deviation)
    if component >= SOME and n_present > 0 and n_measured > 1:
        chain.differences[pair] += mass


@inlined
def _list_edges(components: Any, candidates: Candidates, variable: int, edges: Ints) -> int:
    """Put this variable's edges first in `edges`, and return their number."""
    degree = 0
    for place in range(candidates.starts[variable], candidates.starts[variable + 1]):
        if components[candidates.by_variable[place]] != EMPTY:
            edges[degree] = candidates.by_variable[place]
            degree += 1
    return degree


@inlined
def _draw_rival(
    components: Any, stream: Stream, likelihood: Likelihood, candidates: Candidates, variable: int, pair: int
) -> int:
    """The edge itself, or an empty pair of the same variable: the more often, the more the two neighbours look alike.

    That pair is drawn in proportion to its rate, which the odds already allow for.
    """
    n_groups = len(likelihood.ridges)
    if uniform(stream) < min(_STRETCH_RATE_PER_GROUP * n_groups, _MOST_STRETCH_RATE):
        return pair
    first = candidates.starts[variable]
    last = candidates.starts[variable + 1]
    rival = candidates.by_variable[_find(candidates.cumulative_rates, first, last, uniform(stream))]
    if components[rival] != EMPTY:
        return _NO_RIVAL
    neighbour = likelihood.roots[candidates.pairs[pair, 0] + candidates.pairs[pair, 1] - variable]
    other = likelihood.roots[candidates.pairs[rival, 0] + candidates.pairs[rival, 1] - variable]
    likeness = dot(neighbour, other, len(other)) / n_groups
    return int(rival) if uniform(stream) < likeness * likeness else _NO_RIVAL


@inlined
def _choose_between(
    chain: Chain,
    likelihood: Likelihood,
    candidates: Candidates,
    prior: Prior,
    evidence: Evidence,
    pair: int,
    rival: int,
) -> int:
    """A Metropolis step from an edge to an empty pair, or to itself at another stretch, with values integrated out."""
    if rival != pair:
        _assign(chain, likelihood, candidates, evidence.groups, pair, int(EMPTY))
    stretch = _draw_stretch(prior, chain.stream)
    rival_odds, _ = _weigh_pair(chain, likelihood, candidates, prior, evidence, rival, stretch)
    own_odds, total = _weigh_pair(chain, likelihood, candidates, prior, evidence, pair, chain.stretches[pair])
    if uniform(chain.stream) < math.exp(rival_odds - own_odds):
        pair = rival
        chain.stretches[pair] = stretch
        _, total = _weigh_pair(chain, likelihood, candidates, prior, evidence, pair, stretch)
    _assign(chain, likelihood, candidates, evidence.groups, pair, draw_component(evidence, prior, total, chain.stream))
    return pair


@inlined
def _find(cumulative: Floats, first: int, last: int, share: float) -> int:
    """The place from `first` to before `last` at which this share of their total is passed."""
    goal = cumulative[first] + share * (cumulative[last] - cumulative[first])
    while last - first > 1:
        middle = (first + last) >> 1
        if cumulative[middle] <= goal:
            first = middle
        else:
            last = middle
    return first


@inlined
def _reweigh(chain: Chain, likelihood: Likelihood, candidates: Candidates) -> None:
    """Bring the weights up to date with the residual variances. Stale ones would reward an exact fit without bound."""
    variances = chain.weights
    for i in range(len(variances)):
        for k in range(variances.shape[1]):
            own = chain.residuals[i, likelihood.starts[k] : likelihood.starts[k + 1]]
            variances[i, k] = dot(own, own, len(own)) + likelihood.ridges[k] * chain.diagonal[i, k] ** 2
    for pair in range(len(candidates.pairs)):
        if chain.components[pair] != EMPTY:
            for k in range(variances.shape[1]):
                ridge = likelihood.ridges[k] * chain.entries[pair, k] ** 2
                variances[candidates.pairs[pair, 0], k] += ridge
                variances[candidates.pairs[pair, 1], k] += ridge
    for i in range(len(variances)):
        for k in range(variances.shape[1]):  # In truth the variance equals the diagonal.
            chain.weights[i, k] = likelihood.powers[i, k] / max(variances[i, k], max(chain.diagonal[i, k], 1.0))
