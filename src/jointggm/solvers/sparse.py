"""Sparse symmetric matrices row by row, and a quick proof that one is positive definite."""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.lapack import log_determinant


class Adjacency(NamedTuple):
    """The off-diagonal entries of a `SparseStack`, row by row."""

    starts: Ints  # (p + 1,)
    columns: Ints  # (2 n_pairs,)
    values: Floats  # (2 n_pairs, K)

    @classmethod
    def of(cls, stack: SparseStack) -> "Adjacency":
        starts, entries, columns = index_by_row(stack.pairs, stack.diagonal.shape[1])
        return cls(starts, columns, stack.values.take(entries, axis=0))


def index_by_row(pairs: Ints, size: int) -> tuple[Ints, Ints, Ints]:
    """Where each row starts, and along the rows each pair's number and other variable. A pair (j, j) comes once."""
    starts = np.zeros(size + 2, dtype=np.int64)
    entries, others = np.empty((2, 2 * len(pairs)), dtype=np.int64)
    _sort_by_row(np.ascontiguousarray(pairs), starts, entries, others)
    return starts[:-1], entries[: starts[-1]], others[: starts[-1]]


@kernel
def _sort_by_row(pairs: Ints, starts: Ints, entries: Ints, others: Ints) -> None:
    """A counting sort. `starts` has one place more than the result."""
    for entry in range(len(pairs)):
        starts[pairs[entry, 0] + 2] += 1
        starts[pairs[entry, 1] + 2] += pairs[entry, 0] != pairs[entry, 1]
    for j in range(2, len(starts)):
        starts[j] += starts[j - 1]
    for entry in range(len(pairs)):
        for end in range(1 + (pairs[entry, 0] != pairs[entry, 1])):
            j = pairs[entry, end]
            entries[starts[j + 1]] = entry
            others[starts[j + 1]] = pairs[entry, 1 - end]
            starts[j + 1] += 1


def which_are_definite(stack: SparseStack) -> list[bool]:
    adjacency = Adjacency.of(stack)
    scales = np.empty(stack.diagonal.shape[1])
    return [
        bool(diagonal.min() > 0.0)
        and (
            _is_dominant(adjacency, diagonal, k, scales) or not math.isnan(log_determinant(stack.only(k).to_dense()[0]))
        )
        for k, diagonal in enumerate(np.ascontiguousarray(stack.diagonal))
    ]


@compiled
def is_dominant(adjacency: Adjacency, diagonal: Floats, k: int, scales: Floats) -> bool:
    """Whether some scaling makes matrix k diagonally dominant, which proves it positive definite with no factor."""
    scales[: len(diagonal)] = 0.0
    for _ in range(12):
        dominant = True
        for j in range(len(diagonal)):
            scales[j] = (math.sqrt(diagonal[j]) + _row_weight(adjacency, j, k, scales)) / diagonal[j]
        for j in range(len(diagonal)):
            dominant = dominant and _row_weight(adjacency, j, k, scales) < 0.999 * diagonal[j] * scales[j]
        if dominant:
            return True
    return False


_is_dominant = kernel(is_dominant)


@inlined
def _row_weight(adjacency: Adjacency, j: int, k: int, scales: Floats) -> float:
    total = 0.0
    for n in range(adjacency.starts[j], adjacency.starts[j + 1]):
        total += abs(adjacency.values[n, k]) * scales[adjacency.columns[n]]
    return total
