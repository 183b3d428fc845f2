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
        count, (n_groups, size) = 2 * len(stack.pairs), stack.diagonal.shape
        starts, columns, values = np.zeros(size + 2, np.int64), np.empty(count, np.int64), np.empty((count, n_groups))
        _sort_by_row(
            np.ascontiguousarray(stack.pairs), np.ascontiguousarray(stack.values), cls(starts, columns, values)
        )
        return cls(starts[:-1], columns, values)


@kernel
def _sort_by_row(pairs: Ints, values: Floats, adjacency: Adjacency) -> None:
    """A counting sort, for which `starts` has one place more."""
    starts = adjacency.starts
    for n in range(len(pairs)):
        starts[pairs[n, 0] + 2] += 1
        starts[pairs[n, 1] + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for n in range(len(pairs)):
        for end in range(2):
            place = starts[pairs[n, end] + 1]
            adjacency.columns[place], starts[pairs[n, end] + 1] = pairs[n, 1 - end], place + 1
            for k in range(values.shape[1]):
                adjacency.values[place, k] = values[n, k]


def which_are_definite(stack: SparseStack) -> list[bool]:
    adjacency, scales = Adjacency.of(stack), np.empty(stack.diagonal.shape[1])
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
