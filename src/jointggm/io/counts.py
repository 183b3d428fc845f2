"""What is taken from all the variables of a table of counts, before most are left out. The table may be sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from jointggm.arrays import Floats, Ints
from jointggm.data.counts import estimate_depth

_SLICE_CELLS = 4_000_000
_FEW_VARIABLES = 2000
_TYPICAL_DISPERSION = 0.25


def depth_of(counts: Any, codes: Ints) -> Floats:
    """Among thousands of variables a weighted total will do. The weights keep the largest from deciding it."""
    if not issparse(counts) and counts.shape[1] <= _FEW_VARIABLES:
        has_counts = np.nansum(counts, axis=1) > 0.0
        depth = np.zeros(len(counts))
        depth[has_counts] = estimate_depth(counts[has_counts], codes[has_counts])
        return depth
    means = sum(part.sum(axis=0) for _, part in _slices(counts)) / counts.shape[0]
    weights = 1.0 / (1.0 + _TYPICAL_DISPERSION * means)
    return np.concatenate([part @ weights for _, part in _slices(counts)])


def variation_beyond_noise(counts: Any, depth: Floats) -> Floats:
    """The variance of each variable's log expression, discounted where few counts leave it unseen."""
    totals, squares, products = np.zeros((3, counts.shape[1]))
    for rows, part in _slices(counts):
        totals += part.sum(axis=0)
        squares += (part * part).sum(axis=0)
        products += depth[rows] @ part
    rates = totals / depth.sum()
    expected_squares = rates**2 * (depth @ depth)
    excess = squares - 2.0 * rates * products + expected_squares - totals
    dispersions = np.maximum(excess, 0.0) / np.maximum(expected_squares, 1e-300)
    variation: Floats = np.log1p(dispersions) * totals / (totals + len(depth))
    return variation


def variances(values: Any) -> Floats:
    """Of a sparse table's columns."""
    sums = sum(np.array([part.sum(axis=0), (part * part).sum(axis=0)]) for _, part in _slices(values))
    means, mean_squares = np.asarray(sums) / values.shape[0]
    return np.asarray(mean_squares - means**2)


def _slices(counts: Any) -> Iterator[tuple[slice, Any]]:
    """A few rows at a time, in double precision, with zero for a missing cell."""
    height = max(_SLICE_CELLS * counts.shape[0] // max(counts.size, 1), 1)
    for first in range(0, counts.shape[0], height):
        rows = slice(first, first + height)
        yield rows, counts[rows].astype(float) if issparse(counts) else np.nan_to_num(counts[rows])
