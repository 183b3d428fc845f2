"""Tables and labels that are valid as numbers, but are not what a fit takes them for."""

import numpy as np

from jointggm.arrays import Floats
from jointggm.data.design import Sample
from jointggm.errors import InputError

_FEW_GROUPS = 10
_FEW_ROWS = 20


def refuse_matrices(sample: Sample) -> None:
    """Refuse rows that are one correlation or covariance matrix, or several on top of each other."""
    n_rows, size = sample.values.shape
    if n_rows % size:
        return
    blocks = (sample.values[first : first + size] for first in range(0, n_rows, size))
    if not all(is_correlation_matrix(block) or _is_covariance_matrix(block) for block in blocks):
        return
    kind = "correlation" if is_correlation_matrix(sample.values[:size]) else "covariance"
    found = f"a {kind} matrix" if n_rows == size else f"{n_rows // size} {kind} matrices on top of each other"
    raise InputError(
        f"The table is {found}, not samples. Give each matrix on its own with its `n_samples`: to "
        "`fit_covariances` in Python, or as a file on the command line."
    )


def is_correlation_matrix(values: Floats) -> bool:
    """Whole, or only one triangle."""
    if not len(values) == values.shape[1] > 2 or (np.abs(values.diagonal() - 1.0) > 1e-6).any():
        return False
    is_mirrored = np.isnan(values) | np.isnan(values.T) | np.isclose(values, values.T, atol=0.011)
    return bool(is_mirrored.all() and not (np.abs(values) > 1.0 + 1e-6).any() and (values % 1.0 > 0.0).any())


def _is_covariance_matrix(values: Floats) -> bool:
    if len(values) < 3 or not values.diagonal().min() > 0.0:
        return False
    spreads = np.sqrt(values.diagonal())
    if not np.allclose(values[0], values[:, 0]):  # Spares real samples the work below.
        return False
    return is_correlation_matrix(values / np.outer(spreads, spreads))


def check_grouping(sample: Sample) -> Sample:
    """Notice a quantity, such as age, that was given as the group: many numbers, each in a chance share of the rows."""
    design = sample.design
    sizes = design.group_sizes
    if not design.groups.are_bare_numbers or len(sizes) <= _FEW_GROUPS or sizes.max() - sizes.min() <= 1 < sizes.min():
        return sample
    message = (
        f"The group takes {len(sizes):,} numerical values, typically in {np.median(sizes):,.0f} rows each, so it "
        "looks like a continuous score and not a grouping. To test whether the network changes along it, cut it "
        "into a few ranges and compare those. To adjust for it, put it in `covariates`. If these are your groups, "
        "list them in `order`."
    )
    if np.median(sizes) < _FEW_ROWS:
        raise InputError(message)
    # Subjects are often numbered too, but each one's rows stand together.
    is_scattered = np.count_nonzero(np.diff(design.codes)) > 0.5 * len(design.codes)
    return sample.with_caution(message) if is_scattered else sample
