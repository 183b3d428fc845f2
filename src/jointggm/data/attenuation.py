"""Counting noise weakens every correlation. This undoes as much of that as the rows allow."""

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats
from jointggm.correlations.gram import Gram
from jointggm.data.correlating import Correlations
from jointggm.data.transforming import GroupRows

_MOST_OF_AN_EIGENVALUE = 0.8


def without_noise(correlations: Correlations, groups: list[GroupRows], noise_shares: Floats) -> Correlations:
    """Bring all groups to the noise of the shallowest, and then take one share of that off every diagonal.

    The share is all of it, unless that leaves a matrix nearly singular. So the correction is complete with many rows,
    and vanishes as the variables come to outnumber them. Either way, depth makes no difference between groups.
    """
    matrices = correlations.source
    if isinstance(matrices, Gram):
        return correlations
    own_noise, noise = np.minimum(noise_shares, 0.999) * [group.measured for group in groups]
    share = 0.0
    if all(len(group.rows) > group.measured.sum() for group in groups):
        largest = max(_largest_ratio(own, matrix) for own, matrix in zip(noise, matrices, strict=True))
        share = min(1.0, _MOST_OF_AN_EIGENVALUE / max(largest, 1e-12))
    divisors = (1.0 - own_noise) / (1.0 - noise) * (1.0 - share * noise)
    for matrix, own in zip(matrices, divisors, strict=True):
        matrix /= np.sqrt(np.outer(own, own))
        np.fill_diagonal(matrix, 1.0)
    efficiencies = correlations.efficiencies * np.minimum(divisors.mean(axis=1), 1.0) ** 2
    return Correlations(matrices, efficiencies, [*correlations.notes, _note(share, float(noise.mean()))])


def _note(share: float, noise: float) -> str:
    found = f"Counting noise is about {noise:.0%} of the variance."
    if share == 1.0:
        return f"{found} The correlations were corrected for it."
    remedy = f"The rows allow a correction for {share:.0%} of that"
    return f"{found} {remedy}, so weights are too small, and their intervals do not allow for it."


def _largest_ratio(noise: Floats, matrix: Floats) -> float:
    """Of the noise's variance to the whole, in any direction."""
    try:
        return float(scipy.linalg.eigvalsh(np.diag(noise), matrix)[-1])
    except np.linalg.LinAlgError:
        return np.inf
