"""Covariances that are too many to hold, formed piece by piece from the rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime import memory
from jointggm.runtime.threads import Team

TILE = 512
_MOST_STRONG = 4_000_000  # Covariances that `Gram.strong` keeps.


class Strong(NamedTuple):
    """The pairs i < j whose entry in some group's tile is beyond a bound."""

    bound: float
    pairs: Ints  # (n, 2)
    values: np.ndarray  # (K, n) As in the tiles.


class Gram:
    """Stands for the (K, p, p) array of the rows' mean products, with `variances` on its diagonals."""

    def __init__(self, rows: list[Floats], variances: Floats) -> None:
        self.rows = rows
        self.variances = variances
        self.shape = (*variances.shape, variances.shape[1])
        self._strong: Strong | None = None  # The pairs that were last collected.
        self._is_first_request = True
        self._crowded_bound = 0.0  # Too many pairs exceed this bound, and so any lower one.

    @cached_property
    def columns(self) -> Floats:
        """(K, p, most rows) Vectors whose inner products are the covariances."""
        columns = np.zeros((*self.variances.shape, max(map(len, self.rows))))
        for own, rows in zip(columns, self.rows, strict=True):
            own[:, : len(rows)] = rows.T * len(rows) ** -0.5
        return columns

    def block(self, k: int, variables: Ints, out: Floats | None = None) -> Floats:
        some = self.columns[k, variables, : len(self.rows[k])]
        matrix: Floats = np.matmul(some, some.T, out=out)
        np.fill_diagonal(matrix, self.variances[k, variables])
        return matrix

    def tiles(self, first: int) -> Iterator[tuple[int, np.ndarray]]:
        """The rows from `first`, up to the diagonal: each tile's first column, and its entries over `unit`.

        They are in single precision, which is twice as fast, and share one buffer.
        """
        tile = np.zeros((self.shape[0], TILE, TILE), dtype=np.float32)
        for left in range(0, first + 1, TILE):
            for out, rough in zip(tile, self._rough, strict=True):
                np.matmul(rough[first : first + TILE], rough[left : left + TILE].T, out=out)
            yield left, tile

    def strong(self, bound: float, team: Team) -> Strong | None:
        """These pairs and some more, which serve the next points of a search too.

        None if they are too many, and at the first call, since a single fit is better off with `tiles`.
        """
        known = self._strong
        if known is not None and known.bound <= bound:
            return known
        if self._is_first_request:
            self._is_first_request = False
            return None
        if bound <= self._crowded_bound:
            return None
        found = self._pairs_beyond(0.85 * bound, team)
        if found is None:
            self._crowded_bound = bound
        else:
            self._strong = found
        return found

    def _pairs_beyond(self, bound: float, team: Team) -> Strong | None:
        """None if they are too many to keep."""
        found: list[tuple[Ints, np.ndarray]] = []
        n_values = 0

        def collect(first: int) -> None:
            nonlocal n_values
            for left, tile in self.tiles(first):
                if n_values > _MOST_STRONG:
                    return
                j, i = np.divmod(np.flatnonzero((np.abs(tile) > bound).any(axis=0)), TILE)
                is_below = left + i < first + j
                pairs = np.column_stack([left + i, first + j])[is_below]
                found.append((pairs, tile[:, j[is_below], i[is_below]]))
                n_values += len(j) * len(tile)

        team.map(collect, range(0, self.shape[1], TILE)[::-1])
        if n_values > _MOST_STRONG:
            return None
        pairs, values = zip(*found, strict=True)
        return Strong(bound, np.vstack(pairs), np.ascontiguousarray(np.hstack(values)))

    @cached_property
    def unit(self) -> float:
        return float(self.variances.max())

    @property
    def tile_error(self) -> float:
        """The most that rounding moves a covariance in a tile."""
        return float(self.unit * (self.columns.shape[2] + 3) * 2.0**-24)

    @cached_property
    def _rough(self) -> list[np.ndarray]:
        padding = [(0, -self.shape[1] % TILE), (0, 0)]
        return [
            np.pad((rows.T * (len(rows) * self.unit) ** -0.5).astype(np.float32, order="C"), padding)
            for rows in self.rows
        ]


Covariances = Floats | Gram


def block(covariances: Covariances, variables: Ints) -> Floats:
    """The dense covariances among these variables."""
    if not isinstance(covariances, Gram):
        return np.ascontiguousarray(covariances[:, variables[:, None], variables])
    matrices = empty_covariances(covariances.shape[0], len(variables))
    for k, matrix in enumerate(matrices):
        covariances.block(k, variables, matrix)
    return matrices


def strongest(covariances: Covariances, weights: Floats) -> float:
    """The largest weighted covariance of two different variables, in magnitude."""
    if not isinstance(covariances, Gram):
        return max(weight * _largest_off_diagonal(matrix) for weight, matrix in zip(weights, covariances, strict=True))
    largest = 0.0
    for first in range(0, covariances.shape[1], TILE):
        for left, tile in covariances.tiles(first):
            for weight, matrix in zip(weights, tile, strict=True):
                own = _largest_off_diagonal(matrix) if left == first else float(max(matrix.max(), -matrix.min()))
                largest = max(largest, weight * own)
    return covariances.unit * largest


def empty_covariances(n_groups: int, size: int, temporaries: int = 0) -> Floats:
    """`temporaries` counts the further matrices that filling them takes."""
    job = f"Holding the covariances of {size:,} variables in {n_groups:,} groups"
    memory.require(
        8.0 * (n_groups + temporaries) * size**2, job, "Check that the samples are in rows, or fit fewer variables"
    )
    return np.empty((n_groups, size, size))


def _largest_off_diagonal(matrix: Floats) -> float:
    # Each row runs from one diagonal entry to the next.
    between = matrix.ravel()[1:].reshape(-1, len(matrix) + 1)[:, :-1]
    return float(max(between.max(initial=0.0), -between.min(initial=0.0)))
