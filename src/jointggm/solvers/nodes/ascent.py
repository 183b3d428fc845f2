"""One pass of coordinate ascent on the dual of the prox.

It works on a list of the entries i ≤ j that may be non-zero, one bundle after another. Taking a node's bundles
together would save fetching its entries again, but then z and μ circle around each other.
"""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.simd import (
    LANES,
    add_scaled,
    aligned_empty,
    exceeds,
    lane_sum,
    load,
    magnitude,
    padded,
    splat,
    store,
)
from jointggm.solvers.nodes.links import solve_link

# The rows into which one node's entries are gathered. `_OWN` is how often its μ counts in m.
_FIRST, _SECOND, _FIRST_STEP, _SECOND_STEP, _L1, _OWN, _OTHER_MU, _Z = range(8)


class Dual(NamedTuple):
    """Rows over the entries are padded with entries that have no pull. Group K stands for zero."""

    ends: Ints  # (links, 2) Each link's groups. A co-hub's second is K.
    is_euclidean: bool  # q = 2, or else ∞.
    ball: float  # Its radius.
    mu: Floats  # (p, bundles)

    pairs: Ints  # (entries, 2)
    l1: Floats  # (entries,)
    steps: Floats  # (K + 1, entries) One over the curvature.
    pull: Floats  # (K + 1, entries) Curvature times the point, less what z takes.
    z: Floats  # (links, entries)

    starts: Ints  # (p + 1,) Where each column begins in
    entries: Ints  # the list of its entries,
    others: Ints  # and of their other variables.


def make_column(n_links: int, size: int) -> Floats:
    """Room for a node's entries in the links of one bundle."""
    return aligned_empty(_Z + 1, padded(n_links * size))


@inlined
def links_of(dual: Dual, bundle: int) -> range:
    count = len(dual.ends) // dual.mu.shape[1]
    return range(bundle * count, (bundle + 1) * count)


@kernel
def ascend(dual: Dual, bundles: Ints, order: Ints, repeats: int, column: Floats, urges: Floats) -> float:
    """Visit each node of these bundles, and again those that move most. Returns Σ curvature · change², roughly."""
    change = 0.0
    for bundle in bundles:
        change += _follow_mu(dual, bundle, column)
        column_norms(dual, dual.z, bundle, urges)
        for j in order:
            urges[j] = dual.mu[j, bundle] > 0.0 or urges[j] > dual.ball
        least = 0.0
        for _ in range(1 + repeats):
            largest = 0.0
            for j in order:
                if urges[j] > least:
                    count = _gather(dual, bundle, j, column)
                    old = dual.mu[j, bundle]
                    dual.mu[j, bundle] = _balance(dual, count, old, column)
                    change += _scatter(dual, bundle, j, column)
                    urges[j] = abs(dual.mu[j, bundle] - old)
                    largest = max(largest, urges[j])
            least = 0.03 * largest
            if not largest:
                break
    return change


@compiled
def column_norms(dual: Dual, z: Floats, bundle: int, norms: Floats) -> None:
    """The dual norm of each column of the bundle's z."""
    norms[:] = 0.0
    for link in links_of(dual, bundle):
        total = 0.0
        for entry in range(len(dual.pairs)):  # They come column by column.
            i = np.uint64(dual.pairs[entry, 0])
            j = np.uint64(dual.pairs[entry, 1])
            size = abs(z[link, entry])
            size = size * size if dual.is_euclidean else size
            norms[i] += size * (i != j)
            total += size
            if entry + 1 == len(dual.pairs) or dual.pairs[entry + 1, 1] != dual.pairs[entry, 1]:
                norms[j] = norms[j] + total
                total = 0.0
    for n in range(len(norms) if dual.is_euclidean else 0):
        norms[n] = math.sqrt(norms[n])


@kernel
def take(dual: Dual, z: Floats) -> None:
    """Take what this z holds out of the pulls."""
    for link in range(len(z)):
        add_scaled(dual.pull[dual.ends[link, 0]], -1.0, z[link], len(dual.l1))
        add_scaled(dual.pull[dual.ends[link, 1]], 1.0, z[link], len(dual.l1))


@kernel
def push(z: Floats, memory: Floats, streak: int) -> int:
    """Nesterov's momentum, with `memory` for the last z and its last push. Returns the next streak."""
    agreement = 0.0
    for n in range(len(z) if streak else 0):
        agreement += (z[n] - memory[0, n]) * (z[n] - memory[0, n] - memory[1, n])
    streak = streak + 1 if agreement > 0.0 else 1
    for n in range(len(z)):
        memory[1, n] = (streak - 1.0) / (streak + 2.0) * (z[n] - memory[0, n])
        memory[0, n] = z[n]
        z[n] += memory[1, n]
    return streak


@inlined
def _follow_mu(dual: Dual, bundle: int, column: Floats) -> float:
    """Solve every entry for the present μ. That is all that the columns inside their balls need."""
    change = splat(0.0)
    m = column[_OTHER_MU]
    mu = dual.mu[:, bundle]
    for start in range(0, len(dual.l1), len(m)):
        stop = min(start + len(m), len(dual.l1))
        for entry in range(start, stop):
            pair = dual.pairs[np.uint64(min(entry, len(dual.pairs) - 1))]
            m[np.uint64(entry - start)] = mu[np.uint64(pair[0])] + mu[np.uint64(pair[1])]
        for link in links_of(dual, bundle):
            a, b = dual.ends[link]
            z = dual.z[link]
            for n in range(start, stop, LANES):
                old = load(z, n)
                l1 = load(dual.l1, n)
                step = load(dual.steps[a], n)
                first = load(dual.pull[a], n) + old
                second = load(dual.pull[b], n) - old
                ends = first, second, step, load(dual.steps[b], n), l1
                new = solve_link(ends, load(m, n - start), dual.is_euclidean)[0]
                store(dual.pull[a], n, first - new)
                store(dual.pull[b], n, second + new)
                store(z, n, new)
                change = change + (new - old) * (new - old) * step
    return lane_sum(change)


@inlined
def _gather(dual: Dual, bundle: int, j: int, column: Floats) -> int:
    n = np.uint64(0)
    for link in links_of(dual, bundle):
        a = np.uint64(dual.ends[link, 0])
        b = np.uint64(dual.ends[link, 1])
        for place in range(dual.starts[j], dual.starts[j + 1]):
            entry = np.uint64(dual.entries[place])
            i = dual.others[place]
            z = dual.z[link, entry]
            column[_FIRST, n] = dual.pull[a, entry] + z
            column[_SECOND, n] = dual.pull[b, entry] - z
            column[_FIRST_STEP, n] = dual.steps[a, entry]
            column[_SECOND_STEP, n] = dual.steps[b, entry]
            column[_L1, n] = dual.l1[entry]
            column[_OWN, n] = 1.0 + (i == j)
            column[_OTHER_MU, n] = dual.mu[np.uint64(i), bundle] * (i != j)
            n += np.uint64(1)
    count = len(links_of(dual, bundle)) * (dual.starts[j + 1] - dual.starts[j])
    for rest in range(count, padded(count)):
        for row in range(_Z):
            column[row, rest] = row > _SECOND
    return count


@inlined
def _scatter(dual: Dual, bundle: int, j: int, column: Floats) -> float:
    n = np.uint64(0)
    change = 0.0
    for link in links_of(dual, bundle):
        a = np.uint64(dual.ends[link, 0])
        b = np.uint64(dual.ends[link, 1])
        for place in range(dual.starts[j], dual.starts[j + 1]):
            entry = np.uint64(dual.entries[place])
            z = column[_Z, n]
            move = z - dual.z[link, entry]
            dual.z[link, entry] = z
            dual.pull[a, entry] -= move
            dual.pull[b, entry] += move
            change += move * move * column[_FIRST_STEP, n]
            n += np.uint64(1)
    return change


@inlined
def _balance(dual: Dual, count: int, mu: float, column: Floats) -> float:
    """Newton's method in a bracket, on a norm that falls as μ_j grows."""
    low = -1.0
    high = math.inf
    enough = 0.0
    for attempt in range(60):
        norm, slope = _column_norm(dual, count, mu, column)
        excess = norm - dual.ball
        if abs(excess) <= max(enough, 1e-14 * dual.ball) or (excess < 0.0 and mu == 0.0) or attempt == 59:
            break
        enough = enough or 0.05 * min(abs(excess), dual.ball)
        if excess > 0.0:
            low = mu
        else:
            high = mu
        stretch = norm / dual.ball if dual.is_euclidean else 1.0
        step = excess / slope * stretch if slope else -math.inf
        mu = max(mu + step, 0.0)
        if not low < mu < high:
            if high == math.inf:  # Rounding has swallowed the step.
                return low
            mu = 0.5 * (max(low, 0.0) + high)
    return mu


@compiled
def _column_norm(dual: Dual, count: int, mu: float, column: Floats) -> tuple[float, float]:
    """Set the column's z for this μ_j. Returns its dual norm, and how fast that falls."""
    totals = slopes = splat(0.0)
    for n in range(0, count, LANES):
        own = load(column[_OWN], n)
        l1 = load(column[_L1], n)
        first = column[_FIRST]
        second = column[_SECOND]
        ends = load(first, n), load(second, n), load(column[_FIRST_STEP], n), load(column[_SECOND_STEP], n), l1
        z, softness = solve_link(ends, own * splat(mu) + load(column[_OTHER_MU], n), dual.is_euclidean)
        store(column[_Z], n, z)
        totals = totals + (z * z if dual.is_euclidean else magnitude(z))
        slopes = slopes + own * (z * z if dual.is_euclidean else exceeds(magnitude(z), splat(0.0))) / softness
    total = lane_sum(totals)
    slope = lane_sum(slopes)
    if dual.is_euclidean and total:
        return math.sqrt(total), slope / math.sqrt(total)
    return total, slope
