"""From a `Sample` to its `Summary`: transform, correlate, count the effective rows, and scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.correlations.gram import Covariances, Gram
from jointggm.data.attenuation import without_noise
from jointggm.data.correlating import CORRELATIONS, Correlations, correlate
from jointggm.data.dependence import cluster_inflation, serial_inflation
from jointggm.data.design import Design, Sample
from jointggm.data.gaps import with_likelihood
from jointggm.data.summary import SCALES, Summary, fitted_scales, unmeasured_notes
from jointggm.data.transforming import GroupRows, transform
from jointggm.errors import InputError, listing
from jointggm.runtime.threads import Team

_BLOCK_PER_INFLATION = 5.0  # A block of rows this many times the correlation time is nearly independent of the next.


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The fields are the public parameters of these names."""

    scale: str | None = "group"
    correlation: str = "pearson"
    uses_likelihood: bool = field(default=False, repr=False)  # For missing cells, unless the correlation was named.

    def __post_init__(self) -> None:
        options.choice("correlation", self.correlation, CORRELATIONS)
        if self.scale not in SCALES:
            raise InputError(f"`scale` must be 'group', 'pooled' or None, not {self.scale!r}.")

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """The correlation "auto" is Pearson's, and leaves the model free to allow for heavy tails."""
        correlation = options.choice("correlation", parameters.get("correlation", "auto"), ("auto", *CORRELATIONS))
        if correlation == "auto":
            return options.gather(cls, {**parameters, "correlation": "pearson", "uses_likelihood": True})
        return options.gather(cls, parameters)


def prepare(sample: Sample, preparation: Preparation, team: Team) -> Summary:
    groups = transform_groups(sample, preparation, team)
    correlations = correlate(groups, sample.design.groups, preparation.correlation, team)
    is_pearson = preparation.correlation == "pearson"
    noise_shares = sample.design.noise_shares
    if is_pearson and noise_shares is not None:
        correlations = without_noise(correlations, groups, noise_shares)
    summary = summarise(sample, preparation, groups, correlations)
    # Ranking would spread tied counts out by their depth, and tied residuals by their covariates.
    if is_pearson and noise_shares is not None:
        return replace(summary, scores=[group.rows for group in groups])
    if is_pearson and sample.design.covariates is not None:
        ranked = transform_groups(sample, replace(preparation, correlation="normal-scores"), team)
        return replace(summary, scores=[group.rows for group in ranked])
    return summary


def transform_groups(sample: Sample, preparation: Preparation, team: Team) -> list[GroupRows]:
    design = sample.design
    design.require_rows(2)
    is_ranked = preparation.correlation != "pearson"
    groups = team.for_work(10.0 * sample.values.size).map(
        lambda rows: transform(sample, rows, is_ranked), design.members
    )
    is_used_up = design.group_sizes - [group.n_spent for group in groups] < 2
    if is_used_up.any():
        raise InputError(f"The `covariates` use up all the rows of group {listing(design.groups.labels[is_used_up])}.")
    if preparation.uses_likelihood and any(group.observed is not None for group in groups):
        return team.map(with_likelihood, groups)
    return groups


def summarise(sample: Sample, preparation: Preparation, groups: list[GroupRows], correlations: Correlations) -> Summary:
    design = sample.design
    n_samples = design.group_sizes.astype(float)
    inflations = np.array([_inflation(design, k, group) for k, group in enumerate(groups)])
    n_effective = (n_samples - [group.n_spent for group in groups]) * correlations.efficiencies / inflations

    variances = np.array([group.variances for group in groups])
    measured = variances > 0.0
    # Latent variables have no units.
    modelled = variances if preparation.correlation == "pearson" else measured.astype(float)
    scales = fitted_scales(modelled, n_samples, preparation.scale, sample.variables)
    rows = [group.rows for group in groups]
    source = correlations.source
    spreads = np.ones_like(scales)
    if preparation.scale != "group":
        spreads = np.where(measured, np.sqrt(modelled) / scales, 1.0)
        rows = [own * factors for own, factors in zip(rows, spreads, strict=True)]
        source = _rescaled(source, spreads)

    notes = [*design.notes, *unmeasured_notes(measured, sample.variables, design.groups), *correlations.notes]
    if (n_effective != n_samples).any():
        notes.append(_effective_note(n_effective, design.groups.labels))
    return Summary(
        variables=sample.variables,
        groups=design.groups,
        scale=preparation.scale,
        correlation=preparation.correlation,
        n_samples=n_samples,
        n_effective=np.maximum(n_effective, 2.0),
        scales=scales,
        variances=spreads**2,
        deviations=np.sqrt(np.where(measured, variances, 1.0)),
        measured=measured,
        source=source,
        notes=tuple(notes),
        design=design,
        rows=rows,
        observed=[group.observed for group in groups],
        means=np.array([group.means for group in groups]),
        block_length=math.ceil(_BLOCK_PER_INFLATION * inflations.mean()) if design.is_autocorrelated else 1,
    )


def _inflation(design: Design, k: int, group: GroupRows) -> float:
    """What dependence between group k's rows multiplies the variance of a correlation by."""
    starts = design.series_starts(design.members[k])
    serial = serial_inflation(group.rows, starts) if design.is_autocorrelated else 1.0
    return max(serial, cluster_inflation(group.rows, starts)) if design.level == "total" else serial


def _rescaled(correlations: Covariances, spreads: Floats) -> Covariances:
    """A dense array is overwritten."""
    if isinstance(correlations, Gram):
        return Gram([rows * factors for rows, factors in zip(correlations.rows, spreads, strict=True)], spreads**2)
    for matrix, factors in zip(correlations, spreads, strict=True):
        matrix *= np.outer(factors, factors)
    return correlations


def _effective_note(n_effective: Floats, labels: np.ndarray) -> str:
    sizes = [f"{size:,.0f} in {str(label)!r}" for label, size in zip(labels[:6], n_effective, strict=False)]
    rest = ", and so on" if len(labels) > len(sizes) else ""
    return f"The effective sample size is {', '.join(sizes)}{rest}."
