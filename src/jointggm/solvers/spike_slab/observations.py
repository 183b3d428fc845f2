"""The data of a run, and a root of each group's correlations."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.gram import Covariances, Gram
from jointggm.solvers.spike_slab.tails import gaussianised, standardised

_NEGLIGIBLE = 1e-9  # An eigenvalue of a correlation matrix.


class Observations(NamedTuple):
    covariances: Covariances
    n_effective: Floats  # (K,)
    measured: Bools  # (K, p)
    rows: list[Floats] | None
    series_starts: list[Ints] | None

    def scores(self, given: list[Floats] | None) -> list[Floats] | None:
        """The rows on a normal scale, and zero for an unmeasured variable."""
        if self.rows is None:
            return None
        if given is not None:
            return [standardised(own * mask) for own, mask in zip(given, self.measured, strict=True)]
        return [gaussianised(own * mask) for own, mask in zip(self.rows, self.measured, strict=True)]

    def root(self, k: int, scores: Floats | None = None) -> Floats:
        """A (p, rank) matrix A for which AA' is group k's correlations, and zero for an unmeasured variable.

        With standardised `scores`, the correlations move by as much as the scores' own differ from the rows'. That
        keeps whatever allowance for missing cells the covariances hold.
        """
        mask = self.measured[k]
        if isinstance(self.covariances, Gram):
            rows = standardised(self.covariances.rows[k] * mask) if scores is None else scores
            root = rows.T / np.sqrt(len(rows))
            return root if len(rows) <= len(root) else _root_of(root @ root.T) * mask[:, None]
        factors = mask / np.sqrt(np.where(mask, self.covariances[k].diagonal(), 1.0))
        correlations = self.covariances[k] * factors * factors[:, None]
        if self.rows is not None and scores is not None:
            plain = standardised(self.rows[k] * mask)
            correlations += (scores.T @ scores - plain.T @ plain) / len(plain)
        return _root_of(correlations) * mask[:, None]

    def roots(self, scores: list[Floats] | None) -> list[Floats]:
        return [self.root(k, None if scores is None else scores[k]) for k in range(len(self.measured))]


def _root_of(correlations: Floats) -> Floats:
    """A pivoted Cholesky factor. If that shows the matrix to be indefinite, its negative eigenvalues are dropped."""
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(correlations, tol=_NEGLIGIBLE, lower=True)
    root = np.empty((len(factor), rank))
    root[order - 1] = np.tril(factor[:, :rank])
    probe = np.cos(np.arange(len(root)))
    if np.abs(root @ (probe @ root) - correlations @ probe).max() < 1e-6:
        return root
    values, vectors = scipy.linalg.eigh(correlations, driver="evd")
    return np.asarray(vectors[:, values > _NEGLIGIBLE] * np.sqrt(values[values > _NEGLIGIBLE]))
