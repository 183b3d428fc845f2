"""Poses the prox at the present iterate, on the entries that it may leave non-zero."""

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.group import Group
from jointggm.runtime import memory
from jointggm.runtime.jit import inlined, kernel
from jointggm.runtime.simd import aligned_empty, aligned_zeros, padded
from jointggm.solvers.descent.violators import find_candidates
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.state import Block, recall
from jointggm.solvers.nodes.ascent import Dual, take
from jointggm.solvers.sparse import index_by_row


def no_entries(ends: Ints, is_euclidean: bool, ball: float, mu: Floats) -> Dual:
    none = np.empty(0, dtype=np.int64)
    starts = np.zeros(len(mu) + 1, dtype=np.int64)
    rows = np.empty((0, 0))
    return Dual(ends, is_euclidean, ball, mu, none.reshape(0, 2), np.empty(0), rows, rows, rows, starts, none, none)


def list_entries(last: Dual, block: Block, roots: Floats, work: Workspace) -> Dual:
    """A gradient step from the block's Ω, with the last z. Entry (i, j) has the steps ``roots[i] * roots[j]``."""
    size, n_groups = roots.shape
    pairs = np.empty((size * (size + 1) // 2, 2), dtype=np.int64)  # Only the part that is used gets mapped.
    pairs = pairs[: _find_pairs(block, pairs, work)]
    width = padded(len(pairs))
    job = f"A node penalty on {len(pairs):,} pairs in {n_groups:,} groups"
    memory.require(32.0 * width * (len(last.ends) + n_groups), job, "Raise `lambda1`, or fit fewer groups")
    steps, pull = aligned_empty(2, n_groups + 1, width)
    z = aligned_zeros(len(last.ends), width)
    dual = Dual(*last[:4], pairs, aligned_zeros(width), steps, pull, z, *index_by_row(pairs, size))
    _fill(dual, last, block, roots, work)
    take(dual, z)
    return dual


@kernel
def _find_pairs(block: Block, pairs: Ints, work: Workspace) -> int:
    """Those with a value, or a gradient beyond the l1 term. Each column's are in order."""
    count = 0
    for j in range(len(block.sizes)):
        for k in range(len(block.weights)):
            for i in range(j):
                work.gradient[k, i] = _gradient(block, k, i, j)
        for m in range(block.sizes[j]):
            work.gradient[0, block.members[m, j]] = np.inf
        for n in range(find_candidates(Group(0.0), block.l1[j % len(block.l1)], j, work)):
            pairs[count, 0] = work.candidates[n]
            pairs[count, 1] = j
            count += 1
        if block.fuse_diagonal:
            pairs[count, 0] = pairs[count, 1] = j
            count += 1
    return count


@kernel
def _fill(dual: Dual, last: Dual, block: Block, roots: Floats, work: Workspace) -> None:
    n_groups = len(block.weights)
    old = 0
    column = -1
    places = work.slots
    for entry in range(len(dual.pairs)):
        i, j = dual.pairs[entry]
        if j != column:
            places[:j] = -1
            column = j
            for m in range(recall(block, j, work)):
                places[work.members[m]] = m
        dual.l1[entry] = min(block.l1[j % len(block.l1), i], 1e150) if i != j else 0.0
        for k in range(n_groups):
            if i == j:
                x = block.diagonal[j, k]
            elif places[i] >= 0:
                x = work.x[places[i], k]
            else:
                x = 0.0
            dual.steps[k, entry] = roots[i, k] * roots[j, k]
            dual.pull[k, entry] = x / dual.steps[k, entry] - _gradient(block, k, i, j)
        dual.steps[n_groups, entry] = dual.pull[n_groups, entry] = 0.0
        while old < len(last.pairs) and last.pairs[old, 1] * len(roots) + last.pairs[old, 0] < j * len(roots) + i:
            old += 1
        if old < len(last.pairs) and last.pairs[old, 0] == i and last.pairs[old, 1] == j:
            for link in range(len(dual.ends)):
                dual.z[link, entry] = last.z[link, old]
    for entry in range(len(dual.pairs), len(dual.l1)):
        for k in range(n_groups + 1):
            dual.steps[k, entry] = 1.0
            dual.pull[k, entry] = 0.0


@inlined
def _gradient(block: Block, k: int, i: int, j: int) -> float:
    return block.weights[k] * (block.samples[k, j, i] - block.covariances[k, j, i])
