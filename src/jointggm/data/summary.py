"""Rows to means, scales and covariances."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.groups import Groups
from jointggm.errors import InputError, listing
from jointggm.runtime.threads import Team

SCALES = ("group", "pooled", None)
MAX_COVARIANCE_ENTRIES = 10**9  # K p²: 8 GB, and the solver needs about three times as much again.
_SPREADS = (1e-30, 1e30)  # Within these, no product that a solver forms can overflow.


class Summary(NamedTuple):
    variables: list[str]
    groups: Groups
    n_samples: Floats  # (K,)
    means: Floats | None  # (K, p). Covariances alone do not give them.
    scales: Floats  # (K, p) One unit of the fitted scale, in the data's units.
    covariances: Floats  # (K, p, p) on the fitted scale.
    rows: list[Floats] | None = None  # Each group's, centred and on the fitted scale.


def summarise(
    values: Floats, variables: list[str], groups: Groups, codes: Ints, scale: str | None, team: Team
) -> Summary:
    n_groups, size = len(groups.labels), len(variables)
    counts = np.bincount(codes, minlength=n_groups)
    if (counts < 2).any():
        raise InputError(
            f"Each group needs at least 2 rows, but there is only 1 sample in {listing(groups.labels[counts < 2])}."
        )
    check_size(n_groups, size)
    rows = np.split(values.take(np.argsort(codes, kind="stable"), axis=0), np.cumsum(counts)[:-1])
    means, variances = np.empty((2, n_groups, size))
    with np.errstate(over="ignore", invalid="ignore"):
        for k, part in enumerate(rows):
            means[k] = part.sum(axis=0) / counts[k]
            part -= means[k]
            variances[k] = np.einsum("ni,ni->i", part, part) / counts[k]
        # What is left of a constant after centring is its mean's rounding error.
        variances[np.sqrt(variances) <= np.abs(means) * counts[:, None] * np.finfo(float).eps / 2] = 0.0
    scales = fitted_scales(variances, counts, scale, variables, groups)
    covariances = np.empty((n_groups, size, size))

    def multiply(k: int) -> None:
        rows[k] *= 1.0 / scales[k]
        np.matmul(rows[k].T, rows[k], out=covariances[k])
        covariances[k] *= 1.0 / counts[k]

    team.for_work(0.02 * values.size * size).map(multiply, range(n_groups))
    return Summary(variables, groups, counts.astype(float), means, scales, covariances, rows)


def fitted_scales(
    variances: Floats, n_samples: Floats | Ints, scale: str | None, variables: list[str], groups: Groups
) -> Floats:
    """What each variable is divided by in each group."""
    if scale not in SCALES:
        raise InputError(f"`scale` must be 'group', 'pooled' or None, not {scale!r}.")
    if (variances == 0.0).any():
        k = int((variances == 0.0).any(axis=1).argmax())
        constant = listing(np.array(variables, dtype=object)[variances[k] == 0.0])
        raise InputError(f"These columns are constant in group {str(groups.labels[k])!r}: {constant}. Leave them out.")
    spreads = np.sqrt(variances)
    if (extreme := ~((_SPREADS[0] <= spreads) & (spreads <= _SPREADS[1])).all(axis=0)).any():
        raise InputError(
            f"Column {variables[extreme.argmax()]!r} has a standard deviation outside {_SPREADS[0]:g} to "
            f"{_SPREADS[1]:g}. Change its units, or look for a stray value."
        )
    if scale == "pooled":
        return np.tile(np.sqrt(n_samples @ variances / n_samples.sum()), (len(variances), 1))
    return spreads if scale == "group" else np.ones_like(spreads)


def check_size(n_groups: int, size: int) -> None:
    if n_groups * size**2 > MAX_COVARIANCE_ENTRIES:
        raise InputError(
            f"{size:,} variables in {n_groups:,} groups are past the limit of {MAX_COVARIANCE_ENTRIES:,} for "
            "groups × variables². Fit fewer variables, and check that the samples are in rows."
        )
