"""The features of all pairs u ≤ v, numbered as by `numpy.triu_indices`. Each pair has `width` of them."""

from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from jointggm.arrays import Floats, Ints


class Features(Protocol):
    n_rows: int

    def sums(self, weights: Floats) -> Floats:
        """(n_pairs, width) Each feature's weighted sum over the rows."""

    def of(self, pairs: Ints) -> Floats:
        """(len(pairs), width, n_rows) The features of a few pairs."""


class Monomials:
    """x_u^a x_v^b, whose sums are matrix products, so that the features of all pairs never exist at once."""

    def __init__(self, rows: Floats, degree: int | None) -> None:
        """No `degree` is the Gaussian x_u x_v."""
        self.n_rows, size = rows.shape
        self._exponents = [(a, b) for a in range(1, degree or 2) for b in range(1, (degree or 2) - a + 1)]
        self._singles = [2] if degree is None else list(range(1, degree + 1))
        self._powers = np.empty((degree or 2, size, self.n_rows))
        self._powers[0] = rows.T
        for lower, higher in pairwise(self._powers):
            np.multiply(lower, self._powers[0], out=higher)
        self._width = max(len(self._exponents), len(self._singles))
        self._u, self._v = np.triu_indices(size)

    def sums(self, weights: Floats) -> Floats:
        sums = np.zeros((self._width, len(self._u)))
        powers = self._powers[: self._exponents[-1][0]] * np.sqrt(weights)
        for n, (a, b) in enumerate(self._exponents):
            if a <= b:
                products = (powers[a - 1] @ powers[b - 1].T).ravel()
                sums[n] = products.take(self._places[0])
                if a < b:
                    sums[self._exponents.index((b, a))] = products.take(self._places[1])
        size = len(powers[0])
        singles = np.arange(size) * (2 * size - np.arange(size) + 1) // 2
        sums[:, singles] = 0.0
        for n, a in enumerate(self._singles):
            sums[n, singles] = self._powers[a - 1] @ weights
        return sums.T

    def of(self, pairs: Ints) -> Floats:
        u = self._u[pairs]
        v = self._v[pairs]
        features = np.zeros((len(pairs), self._width, self.n_rows))
        for n, (a, b) in enumerate(self._exponents):
            features[:, n] = self._powers[a - 1, u] * self._powers[b - 1, v]
        features[u == v] = 0.0
        for n, a in enumerate(self._singles):
            features[u == v, n] = self._powers[a - 1, u[u == v]]
        return features

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        size = self._powers.shape[1]
        return self._u * size + self._v, self._v * size + self._u


class Tabulated:
    """Any features, computed beforehand."""

    def __init__(self, table: Floats) -> None:
        self._table = table
        self.n_rows = table.shape[2]

    def sums(self, weights: Floats) -> Floats:
        return (self._table.reshape(-1, self.n_rows) @ weights).reshape(self._table.shape[:2])

    def of(self, pairs: Ints) -> Floats:
        return self._table[pairs]
