"""Given the nodes' multipliers μ, a node penalty at q = 2 splits by edge. This is the edge penalty that the sweeps see.

With m = μ_i + μ_j, a link of value d costs d² / (2 m), and m = 0 ties its groups.
"""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import soft_threshold
from jointggm.runtime.jit import compiled, compiled_methods, inlined

# The rows of a column's own workspace, by cluster of tied groups. A square for the links between clusters follows.
_PULL, _CURVATURE, _L1, _X, _SIGN, _GROUND, _SQUARE = range(7)
_MAX_GUESSES = 200


def make_room(size: int, n_groups: int) -> Floats:
    return np.empty((size, _SQUARE + n_groups, n_groups))


@compiled_methods
class GivenNodes(NamedTuple):
    is_hub: bool
    mu: Floats  # (p, bundles)
    work: Floats  # Columns are solved side by side, so each has its own.
    j: int = 0
    i: int = 0

    def at_variable(self, i: int) -> "GivenNodes":
        return GivenNodes(self.is_hub, self.mu, self.work, self.i, i)

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        if not self.is_hub:
            clusters = scratch[0].view(np.int64)
            mu = self.mu
            _couple(mu[self.i], mu[self.j], linear, curvature, l1, x, clusters, self.work[self.j])
            return
        m = self.mu[self.i, 0] + self.mu[self.j, 0]
        for k in range(len(x)):
            pull = soft_threshold(linear[k], l1)
            x[k] = pull * m / (curvature[k] * m + 1.0)

    def ray_curvature(self) -> float:
        return 1.0

    def radius(self) -> float:
        return 0.0


@inlined
def _couple(
    mu_i: Floats,
    mu_j: Floats,
    linear: Floats,
    curvature: Floats,
    l1: float,
    x: Floats,
    clusters: Ints,
    work: Floats,
) -> None:
    count = _find_clusters(mu_i, mu_j, len(x), clusters)
    for c in range(count):
        work[_PULL, c] = work[_CURVATURE, c] = work[_L1, c] = 0.0
    for k in range(len(x)):
        own = np.uint64(clusters[k])
        work[_PULL, own] += linear[k]
        work[_CURVATURE, own] += curvature[k]
        work[_L1, own] += l1
        work[_SIGN, own] = np.sign(x[k])
    is_zero = True
    for c in range(count):
        work[_X, c] = soft_threshold(work[_PULL, c], work[_L1, c]) / work[_CURVATURE, c]
        is_zero &= work[_X, c] == 0.0
    if count > 1 and not is_zero:  # At zero, the links between clusters exert no force.
        _join_links(mu_i, mu_j, clusters, len(x), count, work[_SQUARE:])
        _settle_signs(count, work)
    for k in range(len(x)):
        x[k] = work[_X, np.uint64(clusters[k])]


@inlined
def _find_clusters(mu_i: Floats, mu_j: Floats, n_groups: int, clusters: Ints) -> int:
    """Number the sets of groups that links with m = 0 tie together, and count them."""
    for k in range(n_groups):
        clusters[k] = k
    count = n_groups
    link = 0
    for a in range(n_groups):
        for b in range(a + 1, n_groups):
            if (mu_i[link] + mu_j[link] == 0.0) & (clusters[a] != clusters[b]):
                low = min(clusters[a], clusters[b])
                high = max(clusters[a], clusters[b])
                count = count - 1
                for k in range(n_groups):
                    clusters[k] = low if clusters[k] == high else clusters[k] - (clusters[k] > high)
            link += 1
        if count == 1:
            break
    return count


@inlined
def _join_links(mu_i: Floats, mu_j: Floats, clusters: Ints, n_groups: int, count: int, square: Floats) -> None:
    """Above the diagonal, the sum of 1 / m over the links between two clusters."""
    for c in range(count):
        for d in range(count):
            square[c, d] = 0.0
    link = 0
    for a in range(n_groups):
        for b in range(a + 1, n_groups):
            low = np.uint64(min(clusters[a], clusters[b]))
            high = np.uint64(max(clusters[a], clusters[b]))
            square[low, high] += 1.0 / (mu_i[link] + mu_j[link]) if low != high else 0.0
            link += 1


@compiled
def _settle_signs(count: int, work: Floats) -> None:
    """Solve for the guessed signs and correct them. Correcting only the first wrong one is sure to end."""
    signs = work[_SIGN]
    x = work[_X]
    square = work[_SQUARE:]
    for attempt in range(_MAX_GUESSES):
        _solve_for_signs(count, work)
        n_wrong = 0
        for c in range(count):
            if signs[c]:
                sign = signs[c] * (signs[c] * x[c] >= 0.0)
            else:
                pull = work[_PULL, c]
                for d in range(count):
                    pull += square[min(c, d), max(c, d)] * x[d] if d != c else 0.0
                sign = math.copysign(1.0, pull) * (abs(pull) > (1.0 + 1e-13) * work[_L1, c])
            if sign != signs[c] and (attempt < 4 or not n_wrong):
                signs[c] = sign
                n_wrong = n_wrong + 1
        if not n_wrong:
            break


@inlined
def _solve_for_signs(count: int, work: Floats) -> None:
    """Gaussian elimination on a Laplacian plus a diagonal, with no subtraction, so that a tiny m does no harm."""
    signs = work[_SIGN]
    x = work[_X]
    ground = work[_GROUND]
    square = work[_SQUARE:]
    for c in range(count):
        ground[c] = work[_CURVATURE, c]
        x[c] = work[_PULL, c] - signs[c] * work[_L1, c] if signs[c] else 0.0
        for d in range(c):
            square[c, d] = square[d, c] * abs(signs[c] * signs[d])
            to_zero = 0.0 if square[c, d] else square[d, c]
            ground[c] += to_zero
            ground[d] += to_zero
    for c in range(count):
        total = ground[c]
        for d in range(c + 1, count):
            total += square[d, c]
        square[c, c] = 1.0 / total
        for d in range(c + 1, count):
            share = square[d, c] * square[c, c]
            ground[d] += share * ground[c]
            x[d] += share * x[c]
            for e in range(c + 1, d):
                square[d, e] += share * square[e, c]
    for c in range(count - 1, -1, -1):
        for d in range(c + 1, count):
            x[c] += square[d, c] * x[d]
        x[c] *= square[c, c]
