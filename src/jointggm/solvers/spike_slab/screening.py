"""Finds the pairs worth visiting: for each variable, those that a draw's residuals speak for most.

This is the only step that looks at all pairs. It does so a tile at a time, in single precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.simd import dot
from jointggm.runtime.threads import Team
from jointggm.solvers.spike_slab.knowledge import Knowledge
from jointggm.solvers.spike_slab.likelihood import Likelihood

_TILE_CELLS = 1 << 19
_MOST_NOMINEES = 48
_OCCAM = 2.0  # About what a log Bayes factor loses by averaging over the slab.
_LEAST_SCORE = -8.0  # That of a pair whose probability is about 0.002.
_N_PARTS = 4  # Fixed, so that ties fall the same way on any number of threads.


class Best(NamedTuple):
    """Each variable's best pairs so far, in rising order."""

    scores: Any  # (p, count) float32
    partners: Ints  # (p, count)
    floors: Any  # (p,) The first column of the scores, where a loop over the variables finds it in the cache.


def nominate(
    likelihood: Likelihood, residuals: Floats, weights: Floats, odds: Floats, knowledge: Knowledge | None, team: Team
) -> tuple[Ints, Floats]:
    """Each variable's best pairs, if they have a fair chance: keys i·p + j, which may repeat, and rough probabilities.

    `residuals` and `weights` are as in a chain. A pair's prior odds are the product of `odds` at its two ends.
    """
    size, n_groups = weights.shape
    count = min(_MOST_NOMINEES, size)
    bonuses = 2.0 * np.log(odds, dtype=np.float32)
    weights = np.ascontiguousarray(weights.T, dtype=np.float32)
    factors = [
        _factors(likelihood.roots[:, segment], residuals[:, segment], own)
        for own, segment in zip(weights, likelihood.segments(), strict=True)
    ]
    side = max(math.isqrt(_TILE_CELLS // n_groups), 128)
    blocks = [slice(first, min(first + side, size)) for first in range(0, size, side)]
    tiles = [(rows, columns) for place, rows in enumerate(blocks) for columns in blocks[place:]]

    def best_of_part(part: int) -> Best:
        floors = np.full(size, _LEAST_SCORE, dtype=np.float32)
        best = Best(floors.repeat(count).reshape(size, count), np.zeros((size, count), dtype=np.int64), floors)
        for rows, columns in tiles[part::_N_PARTS]:
            team.check()
            gradients = np.empty((n_groups, rows.stop - rows.start, columns.stop - columns.start), dtype=np.float32)
            for (left, right), out in zip(factors, gradients, strict=True):
                np.matmul(left[rows], right[columns].T, out=out)
            scores = np.empty_like(gradients[0])
            sums = np.empty((4, side), dtype=np.float32)
            _score(gradients, weights, bonuses, rows.start, columns.start, sums, scores)
            if knowledge is not None:
                scores += 2.0 * knowledge.of_tile(rows, columns)
            _keep_best(scores, rows.start, columns.start, best)
        return best

    parts = team.map(best_of_part, range(min(_N_PARTS, len(tiles))))
    scores = np.hstack([part.scores for part in parts])
    places = np.argpartition(scores, -count, axis=1)[:, -count:]
    scores = np.take_along_axis(scores, places, axis=1)
    partners = np.take_along_axis(np.hstack([part.partners for part in parts]), places, axis=1)
    is_filled = scores > _LEAST_SCORE
    i = np.nonzero(is_filled)[0]
    j = partners[is_filled]
    return np.minimum(i, j) * size + np.maximum(i, j), expit(0.5 * scores[is_filled] - _OCCAM)


def _factors(roots: Floats, residuals: Floats, weights: Any) -> tuple[Any, Any]:
    """Two matrices whose product holds one group's gradient in every pair."""
    scaled = residuals * weights[:, None]
    return np.hstack([scaled, roots], dtype=np.float32), np.hstack([roots, scaled], dtype=np.float32)


def distinct(keys: Ints) -> Ints:
    """Like `np.unique`, whose hashing is many times slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


@kernel
def _score(gradients: Any, weights: Any, bonuses: Any, top: int, left: int, sums: Any, scores: Any) -> None:
    """Twice the log odds, up to a constant, of the best of: one value for all groups, one group alone, K values."""
    n_groups, height, width = gradients.shape
    one_of_many = np.float32(2.0 * math.log(n_groups))
    each_its_own = np.float32(n_groups + math.sqrt(n_groups))
    for row in range(height):
        for part in range(4):
            for j in range(width):
                sums[part, j] = 0.0
        for k in range(n_groups):
            if weights[k, top + row] > 0.0:
                _add_group(gradients[k, row], weights[k, top + row], weights[k, left : left + width], sums)
        others = bonuses[left : left + width]
        for j in range(width):
            apart = max(sums[2, j] - one_of_many, sums[3, j] - each_its_own)
            best = max(sums[0, j] * sums[0, j] / sums[1, j], apart) + bonuses[top + row] + others[j]
            scores[row, j] = best if sums[1, j] > 0.0 else np.float32(-np.inf)


@inlined
def _add_group(gradients: Any, own: Any, weights: Any, sums: Any) -> None:
    for j in range(len(weights)):
        curvature = own + weights[j]
        square = gradients[j] * gradients[j] / curvature
        sums[0, j] += gradients[j]
        sums[1, j] += curvature if weights[j] > 0.0 else np.float32(0.0)
        sums[2, j] = max(sums[2, j], square)
        sums[3, j] += square


@kernel
def _keep_best(scores: Any, top: int, left: int, best: Best) -> None:
    """Offer each pair i < j of a tile to both of its variables."""
    for row in range(scores.shape[0]):
        i = top + row
        for column in range(max(i + 1 - left, 0), scores.shape[1]):
            score = scores[row, column]
            if score > best.floors[i]:
                _insert(best, i, left + column, score)
            if score > best.floors[left + column]:
                _insert(best, left + column, i, score)


@inlined
def _insert(best: Best, variable: int, partner: int, score: float) -> None:
    place = 0
    while place + 1 < best.scores.shape[1] and best.scores[variable, place + 1] < score:
        best.scores[variable, place] = best.scores[variable, place + 1]
        best.partners[variable, place] = best.partners[variable, place + 1]
        place += 1
    best.scores[variable, place] = score
    best.partners[variable, place] = partner
    best.floors[variable] = best.scores[variable, 0]


def correlations_of(likelihood: Likelihood, pairs: Ints) -> Floats:
    """(M, K)"""
    correlations = np.empty((len(pairs), len(likelihood.starts) - 1))
    _correlate(likelihood.roots, likelihood.starts, pairs, correlations)
    return correlations


@kernel
def _correlate(roots: Floats, starts: Ints, pairs: Ints, out: Floats) -> None:
    for pair in range(len(pairs)):
        for k in range(len(starts) - 1):
            first = roots[pairs[pair, 0], starts[k] : starts[k + 1]]
            second = roots[pairs[pair, 1], starts[k] : starts[k + 1]]
            out[pair, k] = dot(first, second, len(first))
