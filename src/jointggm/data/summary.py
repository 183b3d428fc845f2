"""What every estimator fits: each group's covariance on the fitted scale, and how much evidence is behind it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.correlations.gram import Covariances, Gram, block
from jointggm.data.groups import Groups, plain_labels
from jointggm.errors import InputError, listing

SCALES = ("group", "pooled", None)
_SPREADS = (1e-30, 1e30)  # Within these, no product that a solver forms can overflow.


@dataclass(frozen=True, eq=False)
class Summary:
    """Where a variable is unmeasured it has the variance 1 and no covariances, so it can have no edges."""

    variables: list[str]
    groups: Groups
    n_samples: Floats  # (K,)
    n_effective: Floats  # (K,) The complete and independent Gaussian rows that would tell as much.
    scales: Floats  # (K, p) One unit of the fitted scale, in the data's units.
    variances: Floats  # (K, p) On the fitted scale.
    measured: Bools  # (K, p)
    source: Covariances  # (K, p, p), or for very many variables a stand-in that forms the parts that are asked for.
    rows: list[Floats] | None = None  # Each group's, in the order of `Sample.members`: centred, fitted, 0 if missing.
    observed: list[Bools | None] = field(default_factory=list)  # None for a group with no missing cell.
    means: Floats | None = None  # (K, p) None unless the fitted scale is only a shift and a factor away.
    block_length: int = 1  # Above 1 for autocorrelated rows: so many in a row are nearly independent of the next.
    is_series: bool = False
    is_adjusted: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def covariances(self) -> Floats:
        return block(self.source, np.arange(len(self.variables))) if isinstance(self.source, Gram) else self.source

    def seen(self, k: int) -> Bools:
        """Which cells of a group's rows are observed, also where all are."""
        mask = self.observed[k]
        return np.ones((int(self.n_samples[k]), len(self.variables)), dtype=bool) if mask is None else mask

    def facts(self) -> dict[str, Any]:
        """What every result records about its data."""
        labels = [str(label) for label in plain_labels(self.groups.labels)]
        return {
            "n_samples": dict(zip(labels, self.n_samples.tolist(), strict=True)),
            "n_effective": dict(zip(labels, self.n_effective.tolist(), strict=True)),
            "series": self.is_series,
            "adjusted": self.is_adjusted,
            "notes": list(self.notes),
        }

    def densest(self) -> float:
        """The most edges that a group's rows can support: about n / (2 log p) at each variable."""
        size = len(self.variables)
        n_rows = float(self.n_effective.mean())
        return 0.5 * size * max(0.5 * n_rows / np.log(size + 1.0), 6.0)

    def with_common_variables(self) -> "Summary":
        """A variable that is unmeasured in any group becomes so in all."""
        gone = np.count_nonzero(~self.measured, axis=0) > 0
        if not (partly := gone & self.measured.any(axis=0)).any():
            return self
        names = listing(np.array(self.variables, dtype=object)[partly])
        if gone.all():
            raise InputError("No variable is measured in every group, and this method needs that.")
        note = f"Left out {names} in every group, because this method needs a variable to be measured in all."
        rows = self.rows and [rows * ~gone for rows in self.rows]
        variances = np.where(gone, 1.0, self.variances)
        if isinstance(self.source, Gram):
            source: Covariances = Gram(rows or [], variances)
        else:
            source = np.where(gone | gone[:, None], np.eye(len(gone)), self.source)
        notes = (*self.notes, note)
        return replace(self, measured=self.measured & ~gone, variances=variances, source=source, rows=rows, notes=notes)


def fitted_scales(variances: Floats, n_samples: Floats, scale: str | None, variables: list[str]) -> Floats:
    """What each variable is divided by in each group. A variance of zero marks it as unmeasured there."""
    if scale not in SCALES:
        raise InputError(f"`scale` must be 'group', 'pooled' or None, not {scale!r}.")
    spreads = check_spreads(variances, variables)
    if scale == "pooled":
        pooled = n_samples @ variances / np.maximum(n_samples @ (variances > 0.0), 1.0)
        return np.sqrt(np.where(variances > 0.0, pooled, 1.0))
    return spreads if scale == "group" else np.ones_like(spreads)


def check_spreads(variances: Floats, variables: list[str]) -> Floats:
    """The standard deviations, and 1 for a constant."""
    spreads = np.sqrt(np.where(variances == 0.0, 1.0, variances))
    if (extreme := ~((_SPREADS[0] <= spreads) & (spreads <= _SPREADS[1])).all(axis=0)).any():
        raise InputError(
            f"Column {variables[extreme.argmax()]!r} has a standard deviation outside {_SPREADS[0]:g} to "
            f"{_SPREADS[1]:g}. Change its units, or look for a stray value."
        )
    return spreads


def unmeasured_notes(measured: Bools, variables: list[str], groups: Groups) -> list[str]:
    if measured.all():
        return []
    if not measured.any(axis=1).all():
        raise InputError(
            f"Every variable is constant or missing in group {listing(groups.labels[~measured.any(axis=1)])}."
        )
    names = np.array(variables, dtype=object)
    nowhere = ~measured.any(axis=0)
    places = {"every group": nowhere} | {
        f"group {str(label)!r}": ~row & ~nowhere for label, row in zip(groups.labels, measured, strict=True)
    }
    found = [f"{listing(names[mask])} in {place}" for place, mask in places.items() if mask.any()]
    rest = f"; and others in {len(found) - 6} more groups" * (len(found) > 6)
    return [f"Constant or missing, so unmeasured and without edges: {'; '.join(found[:6])}{rest}."]
