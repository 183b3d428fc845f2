"""Finds the pairs worth visiting: for each variable, those that a draw's residuals speak for most.

This is the only step that looks at all pairs. It does so a tile at a time, in single precision.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.simd import dot
from jointggm.runtime.threads import Team
from jointggm.solvers.spike_slab.likelihood import Likelihood

_TILE_CELLS = 1 << 21


def nominate(
    likelihood: Likelihood, residuals: Floats, log_odds: Callable[[slice], Any] | None, count: int, team: Team
) -> Ints:
    """The `count` best pairs of each variable, as sorted keys i·p + j. `log_odds` is prior knowledge, by rows."""
    size, n_groups = likelihood.weights.shape
    weights = np.ascontiguousarray(likelihood.weights.T, dtype=np.float32)
    left = []
    right = []
    for own, segment in zip(weights, likelihood.segments(), strict=True):
        roots = likelihood.roots[:, segment].astype(np.float32)
        scaled = residuals[:, segment].astype(np.float32) * own[:, None]
        left.append(np.hstack([scaled, roots]))
        right.append(np.hstack([roots, scaled]))
    height = max(_TILE_CELLS // (size * n_groups), 64)

    def best_of_rows(first: int) -> Ints:
        rows = slice(first, min(first + height, size))
        gradients = np.empty((n_groups, rows.stop - first, size), dtype=np.float32)
        for k in range(n_groups):
            np.matmul(left[k][rows], right[k].T, out=gradients[k])
        scores = np.empty(gradients.shape[1:], dtype=np.float32)
        _score(gradients, weights, first, np.empty((4, size), dtype=np.float32), scores)
        if log_odds is not None:
            scores += 2.0 * log_odds(rows)
        bounds = np.partition(scores, size - count, axis=1)[:, size - count, None]
        i, j = np.divmod(np.flatnonzero(scores >= np.maximum(bounds, -1e30)), size)
        return np.minimum(i + first, j) * size + np.maximum(i + first, j)

    return distinct(np.concatenate(team.map(best_of_rows, range(0, size, height))))


def distinct(keys: Ints) -> Ints:
    """Like `np.unique`, whose hashing is many times slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


@kernel
def _score(gradients: Any, weights: Any, first: int, sums: Any, scores: Any) -> None:
    """About twice the log Bayes factor of the best of: one value for all groups, one group alone, and K values."""
    n_groups, n_rows, size = gradients.shape
    for row in range(n_rows):
        for part in range(4):
            for j in range(size):
                sums[part, j] = 0.0
        for k in range(n_groups):
            if weights[k, first + row] > 0.0:
                _add_group(gradients[k, row], weights[k, first + row], weights[k], sums)
        one_of_many = np.float32(2.0 * math.log(n_groups))
        each_its_own = np.float32(1.5 * n_groups)
        for j in range(size):
            apart = max(sums[2, j] - one_of_many, sums[3, j] - each_its_own)
            best = max(sums[0, j] * sums[0, j] / sums[1, j], apart)
            scores[row, j] = best if sums[1, j] > 0.0 else np.float32(-np.inf)
        scores[row, first + row] = -np.inf


@inlined
def _add_group(gradients: Any, own: Any, weights: Any, sums: Any) -> None:
    for j in range(len(weights)):
        curvature = own + weights[j]
        square = gradients[j] * gradients[j] / curvature
        sums[0, j] += gradients[j]
        sums[1, j] += curvature if weights[j] > 0.0 else np.float32(0.0)
        sums[2, j] = max(sums[2, j], square)
        sums[3, j] += square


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
