"""The likelihood: a symmetric pseudo-likelihood that is exactly Gaussian in the off-diagonal entries.

With S a group's correlations and Ω its precision, the group contributes

    −Σ_i w_i [½ (ΩSΩ)_ii − Ω_ii],    w_i = n t_i / v_i,

where v_i is the variance of the residual (XΩ)_i, and the power t_i is about ½ because each pair enters two regressions.
The diagonal is integrated out, which leaves Ω_ii = 1 − Σ_j Ω_ij S_ij. So it follows every move of an edge, and a
sampler is not pinned down where the variables are strongly correlated.

This is a tangent at the present v. An edge that is far stronger than its variables' diagonals yet allow for would seem
surer than it is, as Wald's statistic does, and small groups of noise would have edges. So the share 1 − S_ij² in a
pair's curvature is kept above 1 / (Ω_ii Ω_jj), which changes nothing once the diagonals have grown.

S is held as a root, S = AA' + ridge · I, whose width is at most the number of rows. Nothing is p × p. The ridge keeps
the precision finite where a column is duplicated, or a tiny group could be fitted exactly. It falls as 1/n², so it is
far below the sampling error of any other group.
"""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.simd import aligned_zeros, padded

_LEAST_RIDGE = 1e-5
_RIDGE_ROWS = 2.0


class Likelihood(NamedTuple):
    roots: Floats  # (p, width) The groups' roots side by side, each padded with zeros.
    starts: Ints  # (K + 1,) Where each group's begins.
    ridges: Floats  # (K,)
    powers: Floats  # (p, K) n t. Zero where a variable is unmeasured.
    units: Floats  # (p, K) √Ω_ii on average, which turns entries into partial correlations. Zero likewise.

    @classmethod
    def of(cls, roots: list[Floats], n_effective: Floats) -> "Likelihood":
        """Takes a (p, rank) root of each group's correlations. The powers and units are left to be filled in."""
        size = len(roots[0])
        starts = np.cumsum([0, *(padded(max(root.shape[1], 1)) for root in roots)])
        joined = aligned_zeros(size, starts[-1])
        ridges = _LEAST_RIDGE + (_RIDGE_ROWS / (n_effective + _RIDGE_ROWS + 1.0)) ** 2
        for start, root, ridge in zip(starts, roots, ridges, strict=False):
            lengths = np.linalg.norm(root, axis=1, keepdims=True)
            factors = np.divide(np.sqrt(1.0 - ridge), lengths, out=np.zeros_like(lengths), where=lengths > 0.0)
            joined[:, start : start + root.shape[1]] = root * factors
        return cls(joined, starts, ridges, np.zeros((size, len(roots))), np.zeros((size, len(roots))))

    def variances(self, residuals: Floats) -> Floats:
        """(p, K) Each group's sums of squares."""
        return np.add.reduceat(residuals**2, self.starts[:-1], axis=1)

    def segments(self) -> list[slice]:
        """Each group's columns of `roots`."""
        return [slice(start, stop) for start, stop in zip(self.starts, self.starts[1:], strict=False)]
