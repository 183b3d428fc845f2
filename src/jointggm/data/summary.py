"""What every estimator fits: each group's covariance on the fitted scale, and how much evidence is behind it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.correlations.gram import Covariances, Gram, block
from jointggm.data.design import Design
from jointggm.data.groups import Groups, plain_labels
from jointggm.errors import InputError, listing
from jointggm.results.records import DataRecord

SCALES = ("group", "pooled", None)
_SPREADS = (1e-30, 1e30)  # Within these, no product that a solver forms can overflow.


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """Where a variable is unmeasured it has the variance 1 and no covariances, so it can have no edges."""

    variables: list[str]
    groups: Groups
    scale: str | None
    correlation: str
    n_samples: Floats  # (K,)
    n_effective: Floats  # (K,) The complete and independent Gaussian rows that would tell as much.
    scales: Floats  # (K, p) One unit of the fitted scale, in the data's units. 1 for latent variables.
    variances: Floats  # (K, p) On the fitted scale.
    deviations: Floats  # (K, p) Standard deviations in the data's units, also where ranks are fitted.
    measured: Bools  # (K, p)
    source: Covariances  # (K, p, p), or for very many variables a stand-in that forms the parts that are asked for.
    notes: tuple[str, ...] = ()

    # A summary of ready-made matrices has none of these.
    design: Design | None = None
    rows: list[Floats] | None = None  # Each group's, in the order of `Design.members`: centred, scaled, 0 if missing.
    observed: list[Bools | None] = field(default_factory=list)  # None for a group with no missing cell.
    scores: list[Floats] | None = None  # What stands in for the normal scores of `rows`, where those would mislead.
    means: Floats | None = None  # (K, p) In the data's units.
    block_length: int = 1  # Above 1 for autocorrelated rows: so many in a row are nearly independent of the next.

    @property
    def n_groups(self) -> int:
        return len(self.n_samples)

    @cached_property
    def covariances(self) -> Floats:
        return block(self.source, np.arange(len(self.variables))) if isinstance(self.source, Gram) else self.source

    def seen(self, k: int) -> Bools:
        """Which cells of a group's rows are observed, also where all are."""
        mask = self.observed[k]
        return np.ones((int(self.n_samples[k]), len(self.variables)), dtype=bool) if mask is None else mask

    @cached_property
    def record(self) -> DataRecord:
        """What every result says about its data."""
        labels = [str(label) for label in plain_labels(self.groups.labels)]
        n_samples = dict(zip(labels, self.n_samples.tolist(), strict=True))
        n_effective = dict(zip(labels, self.n_effective.tolist(), strict=True))
        design = self.design
        if design is None:
            return DataRecord(n_samples, n_effective, self.correlation, series=False, adjusted=False)
        return DataRecord(
            n_samples,
            n_effective,
            self.correlation,
            series=design.level == "within",
            adjusted=design.is_adjusted,
            hidden=design.n_factors,
            level=design.level,
            decisions=design.decisions,
            design_cautions=design.cautions,
            data_type=design.data_type,
        )

    @property
    def is_affine(self) -> bool:
        """Whether the fitted scale is only a shift and a factor away from the user's rows."""
        design = self.design
        if design is None or self.correlation != "pearson":
            return False
        return design.covariates is None and design.level in (None, "total") and design.data_type == "continuous"

    @cached_property
    def has_heavy_tails(self) -> bool:
        """Whether a tenth of some group's variables have a kurtosis clearly above 4.5."""
        return any(
            np.quantile(_kurtoses(rows), 0.9) > 4.5 + 4.0 * (24.0 / len(rows)) ** 0.5 for rows in self.rows or []
        )

    def fingerprint(self) -> Floats:
        """A few numbers that any change of the covariances or sizes moves, and the order of the rows does not."""
        probe = np.cos(np.arange(len(self.variables)))
        if isinstance(self.source, Gram):
            products = np.array([(rows @ probe) @ rows / len(rows) for rows in self.source.rows])
        else:
            products = self.source @ probe
        return np.column_stack([products, self.scales, self.n_effective])

    def densest(self) -> float:
        """The most edges that a group's rows can support: about n / (2 log p) at each variable."""
        size = len(self.variables)
        n_rows = float(self.n_effective.mean())
        return 0.5 * size * max(0.5 * n_rows / np.log(size + 1.0), 6.0)

    def with_common_variables(self) -> Self:
        """A variable that is unmeasured in any group becomes so in all."""
        is_common = np.asarray(self.measured.all(axis=0))
        is_partial = self.measured.any(axis=0) & ~is_common
        if not is_partial.any():
            return self
        if not is_common.any():
            raise InputError("No variable is measured in every group, and this method needs that.")
        variances = np.where(is_common, self.variances, 1.0)
        if isinstance(self.source, Gram):
            source: Covariances = Gram([rows * is_common for rows in self.source.rows], variances)
        else:
            source = np.where(is_common & is_common[:, None], self.source, np.eye(len(is_common)))
        names = listing(np.array(self.variables, dtype=object)[is_partial])
        note = f"Left out {names} in every group, because this method needs a variable to be measured in all."
        return replace(
            self,
            measured=self.measured & is_common,
            variances=variances,
            source=source,
            rows=None if self.rows is None else [rows * is_common for rows in self.rows],
            scores=None if self.scores is None else [scores * is_common for scores in self.scores],
            notes=(*self.notes, note),
        )


def fitted_scales(variances: Floats, n_samples: Floats, scale: str | None, variables: list[str]) -> Floats:
    """What each variable is divided by in each group. A variance of zero marks it as unmeasured there."""
    spreads = _checked_spreads(variances, variables)
    if scale == "pooled":
        pooled = n_samples @ variances / np.maximum(n_samples @ (variances > 0.0), 1.0)
        return np.sqrt(np.where(variances > 0.0, pooled, 1.0))
    return spreads if scale == "group" else np.ones_like(spreads)


def _checked_spreads(variances: Floats, variables: list[str]) -> Floats:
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
    rest = f"; and others in {len(found) - 6} more groups" if len(found) > 6 else ""
    return [f"Constant or missing, so unmeasured and without edges: {'; '.join(found[:6])}{rest}."]


def _kurtoses(rows: Floats) -> Floats:
    squares = rows * rows
    kurtoses: Floats = (
        len(rows) * np.einsum("ni,ni->i", squares, squares) / np.maximum(squares.sum(axis=0), 1e-150) ** 2
    )
    return kurtoses
