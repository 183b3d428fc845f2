"""The array types that pass between layers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


class SparseStack(NamedTuple):
    """K symmetric p×p matrices, stored on the pairs that are non-zero in any of them."""

    pairs: Ints  # (n_pairs, 2), each (i, j) with i < j, in lexical order.
    values: Floats  # (n_pairs, K)
    diagonal: Floats  # (K, p)

    @classmethod
    def from_dense(cls, matrices: Floats) -> "SparseStack":
        """Reads the diagonal and what is above it."""
        rows, columns = np.nonzero(np.triu(matrices.any(axis=0), 1))
        values = np.ascontiguousarray(matrices[:, rows, columns].T)
        return cls(np.column_stack([rows, columns]), values, matrices.diagonal(axis1=1, axis2=2).copy())

    @classmethod
    def from_unordered(cls, pairs: Ints, values: Floats, diagonal: Floats) -> "SparseStack":
        """Takes distinct pairs in any order, each either way round."""
        low = np.minimum(*pairs.T)
        high = np.maximum(*pairs.T)
        order = np.argsort(low * diagonal.shape[1] + high)
        return cls(np.column_stack([low[order], high[order]]), values.take(order, axis=0), diagonal)

    def to_dense(self) -> Floats:
        n_groups, size = self.diagonal.shape
        matrices = np.zeros((n_groups, size, size))
        rows, columns = self.pairs.T
        matrices[:, rows, columns] = matrices[:, columns, rows] = self.values.T
        matrices[:, np.arange(size), np.arange(size)] = self.diagonal
        return matrices

    def rescaled(self, factors: Floats) -> "SparseStack":
        """Entry (i, j) of matrix k times ``factors[k, i] * factors[k, j]``."""
        by_variable = np.ascontiguousarray(factors.T)
        both = by_variable.take(self.pairs[:, 0], axis=0) * by_variable.take(self.pairs[:, 1], axis=0)
        return SparseStack(self.pairs, self.values * both, self.diagonal * factors**2)

    def only(self, k: int) -> "SparseStack":
        """The stack of matrix k alone."""
        return SparseStack(self.pairs, self.values[:, k : k + 1], self.diagonal[k : k + 1])

    def restricted(self, variables: Ints) -> "SparseStack":
        """The rows and columns of these variables, in this order."""
        position = np.full(self.diagonal.shape[1], -1)
        position[variables] = np.arange(len(variables))
        pairs = position[self.pairs]
        inside = (pairs >= 0).all(axis=1)
        return SparseStack.from_unordered(pairs[inside], self.values[inside], self.diagonal[:, variables])


def values_at(wanted: Ints, pairs: Ints, values: np.ndarray) -> Floats:
    """The rows of `values` that go with the wanted pairs, and zeros for one that is not among `pairs`.

    `pairs` are in lexical order.
    """
    key = [2**32, 1]
    keys = np.append(pairs @ key, np.iinfo(np.int64).max)
    places = np.searchsorted(keys, wanted @ key)
    is_found = keys[places] == wanted @ key
    found = np.zeros((len(wanted), *values.shape[1:]))
    found[is_found] = values[places[is_found]]
    return found


def low_rank_root(precisions: Floats, loadings: Floats) -> Floats:
    """For each Ω and its loadings F, the B with (Ω⁻¹ + F F')⁻¹ = Ω − B B'."""
    products = precisions @ loadings
    factors = np.linalg.cholesky(np.eye(loadings.shape[2]) + loadings.transpose(0, 2, 1) @ products)
    roots: Floats = products @ np.linalg.inv(factors).transpose(0, 2, 1)
    return roots
