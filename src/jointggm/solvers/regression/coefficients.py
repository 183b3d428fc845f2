"""The sparse result of p regressions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from jointggm.arrays import Floats, Ints


class Coefficients(NamedTuple):
    """Regression i holds the entries from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: Ints  # (p + 1,)
    predictors: Ints  # (n_entries,)
    values: Floats  # (n_entries, n_layers)

    @classmethod
    def empty(cls, size: int, n_layers: int) -> "Coefficients":
        return cls(np.zeros(size + 1, dtype=np.int64), np.empty(0, dtype=np.int64), np.empty((0, n_layers)))

    @classmethod
    def joined(cls, sizes: Ints, predictors: list[Ints], values: list[Floats]) -> "Coefficients":
        return cls(np.append(0, np.cumsum(sizes)), np.concatenate(predictors), np.concatenate(values))

    @classmethod
    def stacked(cls, parts: Sequence["Coefficients"]) -> "Coefficients":
        """One part's regressions after another's."""
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        return cls.joined(sizes, [part.predictors for part in parts], [part.values for part in parts])

    @classmethod
    def from_pairs(cls, pairs: Ints, halves: Floats, size: int) -> "Coefficients":
        """The inverse of `by_pair`."""
        responses = pairs.T.ravel()
        predictors = pairs.T[::-1].ravel()
        values = np.vstack(list(halves))
        used = np.flatnonzero(values.any(axis=1))
        order = used[np.argsort(responses[used], kind="stable")]
        return cls(np.searchsorted(responses[order], np.arange(size + 1)), predictors[order], values[order])

    @property
    def responses(self) -> Ints:
        """Each entry's regression."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def residual_map(self, layer: int) -> csr_array:
        """I − B, which takes the variables to the residuals of their regressions."""
        size = len(self.starts) - 1
        return eye_array(size, format="csr") - csr_array(
            (self.values[:, layer], self.predictors, self.starts), (size, size)
        )

    def by_pair(self) -> tuple[Ints, Floats]:
        """The pairs (i, j), i < j, and a (2, n_pairs, n_layers) array: j in the regression of i, then i in j's."""
        size = len(self.starts) - 1
        responses = self.responses
        keys = np.minimum(responses, self.predictors) * size + np.maximum(responses, self.predictors)
        keys, places = np.unique(keys, return_inverse=True)
        halves = np.zeros((2, len(keys), self.values.shape[1]))
        halves[(responses > self.predictors).view(np.int8), places] = self.values
        return np.column_stack(np.divmod(keys, size)), halves
