"""Splits a problem into independent blocks, exactly.

A pair needs no link if the penalty's prox at its weighted covariances is zero. The optimum is zero between
the connected components of the other pairs.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jointggm.arrays import Floats, Ints
from jointggm.correlations.gram import TILE, Gram, Strong
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.simd import padded, padded_rows
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.violators import find_candidates, first_step
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.glasso.state import Problem, l1_rows

_SMALLEST_BLOCK = 96  # Below this, setting a block up costs more than solving it.


def components(problem: Problem, team: Team | None = None) -> Ints:
    """For each variable, the number of its component."""
    n_groups, size, _ = problem.covariances.shape
    l1 = l1_rows(problem.l1, np.arange(size))
    if isinstance(problem.covariances, Gram):
        return _components_by_tiles(problem, problem.covariances, l1, team or Team())
    parents = np.arange(size)
    work = make_workspace(n_groups, padded(size))
    _link(problem.penalty, problem.covariances, 0, 0, problem.weights, l1, parents, work)
    _flatten(parents)
    return parents


def _components_by_tiles(problem: Problem, gram: Gram, l1: Floats, team: Team) -> Ints:
    """Covariances are inflated by more than their rounding error. A needless link only joins two blocks."""
    n_groups, size, _ = gram.shape
    # A pair needs no link if all its weighted covariances are within this.
    safe = float(np.min(problem.l1)) + problem.penalty.radius() / n_groups**0.5
    error = gram.tile_error * float(problem.weights.max())
    weights = problem.weights * gram.unit * (1.0 + 2.0 * error / max(safe, error))
    strong = gram.strong(0.999 * safe / float(weights.max()), team)
    if strong is not None:
        parents = np.arange(size)
        i, j = strong.pairs.T
        thresholds = padded_rows(l1[j % len(l1), i])
        _link_pairs(problem.penalty, strong, weights, thresholds, parents, make_workspace(n_groups, TILE))
        _flatten(parents)
        return parents
    strips = iter(range(0, size, TILE)[::-1])

    def screen(member: int) -> Ints:
        parents = np.arange(size)
        work = make_workspace(n_groups, TILE)
        for first in strips:
            team.check()
            for left, tile in gram.tiles(first):
                _link(problem.penalty, tile, first, left, weights, l1, parents, work)
        return parents

    forests = np.concatenate(team.run(screen))
    return linked(np.column_stack([np.arange(len(forests)) % size, forests]), size)


def linked(pairs: Ints, size: int) -> Ints:
    """The components of a graph."""
    labels: Ints = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size)))[1]
    return labels.astype(np.int64)


def bundles(labels: Ints) -> list[Ints]:
    """The variables of each block, largest first. Small components share a block or join a much larger one."""
    if not labels.any():
        return [np.arange(len(labels))]
    sizes = np.bincount(labels)[labels]
    variables = np.lexsort((labels, -sizes))
    boundaries = np.append(np.flatnonzero(np.diff(labels[variables])) + 1, len(labels))
    blocks = []
    first = 0
    while first < len(labels):
        capacity = max(_SMALLEST_BLOCK, 1.15 * sizes[variables[first]])
        stop = boundaries[np.searchsorted(boundaries, first + capacity, side="right") - 1]
        blocks.append(variables[first:stop])
        first = stop
    return blocks


@kernel
def _link(
    penalty: EdgePenalty, tile: Floats, top: int, left: int, weights: Floats, l1: Floats, parents: Ints, work: Workspace
) -> None:
    """Union-find over the pairs that need a link, in the part below the diagonal of a tile of the covariances."""
    remaining = len(parents)
    for j in range(min(top + tile.shape[1], len(parents)) - 1, top - 1, -1):
        length = min(j - left, tile.shape[2])
        for k in range(len(weights)):
            weight = weights[k]
            row = tile[k, j - top]
            gradient = work.gradient[k]
            for i in range(length):
                gradient[i] = weight * row[i]
        thresholds = l1[j % len(l1)][left:]
        for n in range(find_candidates(penalty, thresholds, length, work)):
            i = work.candidates[n]
            remaining -= _join(penalty, left + i, j, i, thresholds[i], parents, work)
        if remaining == 1:
            break


@kernel
def _link_pairs(
    penalty: EdgePenalty, strong: Strong, weights: Floats, l1: Floats, parents: Ints, work: Workspace
) -> None:
    for first in range(0, len(strong.pairs), TILE):
        length = min(len(strong.pairs) - first, TILE)
        for k in range(len(weights)):
            for n in range(length):
                work.gradient[k, n] = weights[k] * strong.values[k, first + n]
        for n in work.candidates[: find_candidates(penalty, l1[first:], length, work)]:
            _join(penalty, strong.pairs[first + n, 0], strong.pairs[first + n, 1], n, l1[first + n], parents, work)


@inlined
def _join(penalty: EdgePenalty, i: int, j: int, place: int, l1: float, parents: Ints, work: Workspace) -> bool:
    """Join two variables' components if their column of `work.gradient` needs a link. Returns whether it did."""
    one = _root(parents, i)
    other = _root(parents, j)
    is_new = one != other and first_step(penalty, place, l1, work) > 0.0
    if is_new:
        parents[max(one, other)] = min(one, other)
    return is_new


@kernel
def _flatten(parents: Ints) -> None:
    for j in range(len(parents)):
        parents[j] = _root(parents, j)


@inlined
def _root(parents: Ints, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i
