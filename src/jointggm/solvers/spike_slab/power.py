"""The power to which each variable's regression is raised in the pseudo-likelihood.

An edge enters two regressions. If their two scores have the correlation c, then the power 1 / (1 + c) makes the edge's
evidence vary as much as it seems to. Where both variables have the same other neighbours, c is 1. Where they have none
in common, it is the share of variance that those leave unexplained, and a power of ½ would waste evidence.
"""

import numpy as np

from jointggm.arrays import Floats
from jointggm.solvers.spike_slab.state import Candidates

_CAUTION = 2.0 / 3.0  # `_overlap` sees only what neighbours explain together, and so finds too little.
_LEAST_PROBABILITY = 0.02  # Less likely pairs are many, and would hardly count.
_DOUBTFUL_Z = 3.0  # About the standard errors of a doubtful edge.


def powers(
    diagonal: Floats, degrees: Floats, candidates: Candidates, probabilities: Floats, n_effective: Floats
) -> Floats:
    """(p, K) From the mean `diagonal` and `degrees` of the draws, and the candidates' `probabilities`."""
    explained = 1.0 - 1.0 / diagonal
    # As many neighbours as rows span everything. Any power above ½ would then prefer an exact fit.
    room = np.maximum(1.0 - degrees[:, None] / n_effective, 0.0)
    apart = _CAUTION * room * (1.0 - _overlap(explained, candidates, probabilities, n_effective))[:, None]
    return 1.0 / (2.0 - apart * explained)


def _overlap(explained: Floats, candidates: Candidates, probabilities: Floats, n_effective: Floats) -> Floats:
    """(p,) How far the two ends of a variable's doubtful edges are explained by the same neighbours, from 0 to 1.

    At 1, their squared correlation is the product of their explained shares, plus the little that the edge adds.
    """
    listed = np.flatnonzero(probabilities > _LEAST_PROBABILITY)
    pairs = candidates.pairs[listed]
    doubts = probabilities[listed] * (1.0 - probabilities[listed])
    shares = n_effective / n_effective.sum()

    def by_variable(terms: Floats) -> Floats:
        sums = np.bincount(pairs.ravel(), (doubts * terms).repeat(2), len(explained))
        return sums + sums.mean()  # Halfway to all variables' value.

    found = by_variable((candidates.correlations[listed] @ shares) ** 2 - _DOUBTFUL_Z**2 / n_effective.sum())
    most = by_variable((explained[pairs[:, 0]] * explained[pairs[:, 1]]) @ shares)
    return np.clip(found / np.maximum(most, 1e-9), 0.0, 1.0)
