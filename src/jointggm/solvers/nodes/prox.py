"""The prox of the l1 term and a node penalty together, by coordinate ascent on the dual.

Given μ, the entries separate. With m = μ_i + μ_j, a link's value at (i, j) is m z for q = 2, and for q = ∞ it is
at most m in size. Each step finds the μ_j that puts column j of one bundle's z on its ball.
"""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import soft_threshold
from jointggm.runtime.jit import compiled, inlined, kernel


class Dual(NamedTuple):
    ends: Ints  # (bundles, links, 2) A link's groups. The second is −1 for a co-hub.
    is_euclidean: bool  # q = 2, or else ∞.
    ball: float  # Its radius.
    l1: Floats  # (p, p), with a zero diagonal.
    steps: Floats  # (K, p, p) One over each entry's curvature.
    z: Floats  # (bundles, links, p, p)
    mu: Floats  # (bundles, p)
    pull: Floats  # (K, p, p) Curvature times the point, less what z takes.
    places: Ints  # (2, links · p) The entries of a column whose z may be non-zero,
    terms: Floats  # (links · p, 7) and what decides it.


_FIRST, _SECOND, _FIRST_STEP, _SECOND_STEP, _L1, _OTHER_MU, _Z = range(7)


def make_dual(ends: Ints, is_euclidean: bool, radius: float, l1: Floats, steps: Floats) -> Dual:
    n_bundles, n_links, size = *ends.shape[:2], len(l1)
    z, mu = np.zeros((n_bundles, n_links, size, size)), np.zeros((n_bundles, size))
    places, terms = np.empty((2, n_links * size), dtype=np.int64), np.empty((n_links * size, 7))
    return Dual(ends, is_euclidean, radius, l1, steps, z, mu, np.empty_like(steps), places, terms)


@kernel
def aim(dual: Dual, point: Floats) -> None:
    """Keep z as the start for a new point."""
    pull, steps, flat = dual.pull.reshape(-1), dual.steps.reshape(-1), point.reshape(-1)
    for n in range(len(pull)):
        pull[n] = flat[n] / steps[n]
    for bundle in range(len(dual.ends)):
        for link in range(dual.ends.shape[1]):
            z = dual.z[bundle, link].reshape(-1)
            for end in range(2 if dual.ends[bundle, link, 1] >= 0 else 1):
                pull = dual.pull[dual.ends[bundle, link, end]].reshape(-1)
                for n in range(len(z)):
                    pull[n] += (2.0 * end - 1.0) * z[n]


@kernel
def ascend(dual: Dual, bundles: Ints, order: Ints) -> float:
    """Visit each node of these bundles once. Returns Σ curvature · (change in the prox)², roughly."""
    change = 0.0
    for bundle in bundles:
        for j in order:
            count = _gather(dual, bundle, j)
            dual.mu[bundle, j] = _balance(dual, j, count, dual.mu[bundle, j])
            for n in range(count):
                change += _set_z(dual, bundle, dual.places[0, n], dual.places[1, n], j, dual.terms[n, _Z])
    return change


@kernel
def push(z: Floats, memory: Floats, streak: int) -> int:
    """Nesterov's momentum, with `memory` for the last z and its last push. Returns the next streak."""
    agreement = 0.0
    for n in range(len(z) if streak else 0):
        agreement += (z[n] - memory[0, n]) * (z[n] - memory[0, n] - memory[1, n])
    streak = streak + 1 if agreement > 0.0 else 1
    for n in range(len(z)):
        memory[0, n], memory[1, n] = z[n], (streak - 1.0) / (streak + 2.0) * (z[n] - memory[0, n])
        z[n] += memory[1, n]
    return streak


@kernel
def read_primal(dual: Dual, x: Floats) -> None:
    for k in range(len(x)):
        for j in range(len(dual.l1)):
            for i in range(len(dual.l1)):
                x[k, j, i] = dual.steps[k, j, i] * soft_threshold(dual.pull[k, j, i], dual.l1[j, i])


@inlined
def _gather(dual: Dual, bundle: int, j: int) -> int:
    count, l1 = 0, dual.l1[j]
    for link in range(dual.ends.shape[1]):
        a, b, z = dual.ends[bundle, link, 0], dual.ends[bundle, link, 1], dual.z[bundle, link, j]
        first, second, is_pair, begun = dual.pull[a, j], dual.pull[b, j], b >= 0, count
        for i in range(len(l1)):
            dual.places[1, count] = i
            is_live = (abs(first[i]) > l1[i]) | (is_pair & (abs(second[i]) > l1[i])) | (z[i] != 0.0)
            count += is_live & (is_pair | (i != j))
        for n in range(begun, count):
            i, terms, dual.places[0, n] = dual.places[1, n], dual.terms[n], link
            terms[_FIRST], terms[_FIRST_STEP] = first[i] + z[i], dual.steps[a, j, i]
            terms[_SECOND], terms[_SECOND_STEP] = (second[i] - z[i], dual.steps[b, j, i]) if is_pair else (0.0, 0.0)
            terms[_L1], terms[_OTHER_MU] = l1[i], dual.mu[bundle, i]
    return count


@inlined
def _set_z(dual: Dual, bundle: int, link: int, i: int, j: int, z: float) -> float:
    move = z - dual.z[bundle, link, j, i]
    if move == 0.0:
        return 0.0
    dual.z[bundle, link, j, i] = dual.z[bundle, link, i, j] = z
    for end in range(2 if dual.ends[bundle, link, 1] >= 0 else 1):
        pull = dual.pull[dual.ends[bundle, link, end]]
        pull[i, j] = pull[j, i] = pull[j, i] + (2.0 * end - 1.0) * move
    return move * move * dual.steps[dual.ends[bundle, link, 0], j, i]


@inlined
def _balance(dual: Dual, j: int, count: int, mu: float) -> float:
    """Newton's method in a bracket, on a norm that falls as μ_j grows."""
    low, high, enough = -1.0, math.inf, 0.0
    for attempt in range(60):
        norm, slope = _column_norm(dual, j, count, mu)
        excess = norm - dual.ball
        if abs(excess) <= max(enough, 1e-14 * dual.ball) or (excess < 0.0 and mu == 0.0) or attempt == 59:
            break
        enough = enough or 0.05 * min(abs(excess), dual.ball)
        low, high = (mu, high) if excess > 0.0 else (low, mu)
        step = excess / slope * (norm / dual.ball if dual.is_euclidean else 1.0) if slope else -math.inf
        mu = max(mu + step, 0.0)
        if not low < mu < high:
            if high == math.inf:  # Rounding has swallowed the step.
                return low
            mu = 0.5 * (max(low, 0.0) + high)
    return mu


@compiled
def _column_norm(dual: Dual, j: int, count: int, mu: float) -> tuple[float, float]:
    """The dual norm of the column's z at this μ_j, and how fast it falls."""
    total = slope = 0.0
    for n in range(count):
        terms, is_diagonal = dual.terms[n], dual.places[1, n] == j
        m = mu + (mu if is_diagonal else terms[_OTHER_MU])
        z, softness = _solve_entry(terms, m if dual.is_euclidean else 0.0, 0.0 if dual.is_euclidean else m)
        terms[_Z], share = z, z * z if dual.is_euclidean else 1.0
        total += z * z if dual.is_euclidean else abs(z)
        slope += (1.0 + is_diagonal) * share / softness if z else 0.0
    if dual.is_euclidean and total:
        return math.sqrt(total), slope / math.sqrt(total)
    return total, slope


@inlined
def _solve_entry(terms: Floats, give: float, play: float) -> tuple[float, float]:
    """The z nearest 0 at which the link's value is ``give · z ± play``, and minus that equation's slope.

    Each end is the median of three lines in z, so the root is a median of medians of linear roots.
    """
    first, second, a, b, l1 = terms[_FIRST], terms[_SECOND], terms[_FIRST_STEP], terms[_SECOND_STEP], terms[_L1]
    value = a * soft_threshold(first, l1) - b * soft_threshold(second, l1)
    if abs(value) <= play:
        return 0.0, 1.0
    sign = math.copysign(1.0, value)
    low, high = a * (sign * first - l1), a * (sign * first + l1)
    below, above = b * (-sign * second - l1), b * (-sign * second + l1)
    both, only_a, only_b = 1.0 / (a + b + give), 1.0 / (a + give), 1.0 / (b + give) if b else 0.0
    z = _median(
        _median((low + below - play) * both, (low - play) * only_a, (low + above - play) * both),
        _median((below - play) * only_b, 0.0, (above - play) * only_b),
        _median((high + below - play) * both, (high - play) * only_a, (high + above - play) * both),
    )
    softness = give + a * (abs(sign * first - z) > l1) + b * (abs(sign * second + z) > l1)
    return sign * z, softness or a + b


@inlined
def _median(low: float, middle: float, high: float) -> float:
    return min(max(middle, low), high)
