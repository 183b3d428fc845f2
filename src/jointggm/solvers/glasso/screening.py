"""Splits a problem into independent blocks, exactly.

A pair needs no link if the penalty's prox at its weighted covariances is zero. The optimum is zero between
the connected components of the other pairs.
"""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.simd import padded
from jointggm.solvers.descent.violators import find_candidates, first_step
from jointggm.solvers.descent.workspace import Workspace, make_workspace
from jointggm.solvers.glasso.state import Problem, l1_rows

_SMALLEST_BLOCK = 96  # Below this, setting a block up costs more than solving it.


def components(problem: Problem) -> Ints:
    """For each variable, the first variable of its component."""
    n_groups, size, _ = problem.covariances.shape
    parents = np.arange(size)
    l1, work = l1_rows(problem.l1, parents), make_workspace(n_groups, padded(size))
    _link(problem.penalty, problem.covariances, problem.weights, l1, parents, work)
    return parents


def bundles(labels: Ints) -> list[Ints]:
    """The variables of each block, largest first. Small components share a block or join a much larger one."""
    sizes = np.bincount(labels)[labels]
    variables = np.lexsort((labels, -sizes))
    boundaries = np.append(np.flatnonzero(np.diff(labels[variables])) + 1, len(labels))
    blocks, first = [], 0
    while first < len(labels):
        room = max(_SMALLEST_BLOCK, 1.15 * sizes[variables[first]])
        stop = boundaries[np.searchsorted(boundaries, first + room, side="right") - 1]
        blocks.append(variables[first:stop])
        first = stop
    return blocks


@kernel
def _link(penalty: EdgePenalty, samples: Floats, weights: Floats, l1: Floats, parents: Ints, work: Workspace) -> None:
    """Union-find over the pairs that need a link."""
    size = remaining = len(parents)
    for j in range(size - 1, 0, -1):
        for k in range(len(weights)):
            for i in range(j):
                work.gradient[k, i] = weights[k] * samples[k, j, i]
        thresholds = l1[j % len(l1)]
        for n in range(find_candidates(thresholds, penalty.radius(), j, work)):
            i = work.candidates[n]
            left, right = _root(parents, i), _root(parents, j)
            if left != right and first_step(penalty, i, thresholds[i], work) > 0.0:
                parents[max(left, right)] = min(left, right)
                remaining -= 1
        if remaining == 1:
            break
    for j in range(size):
        parents[j] = _root(parents, j)


@inlined
def _root(parents: Ints, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i
