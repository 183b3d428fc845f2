"""One group's values, to the standardised rows whose dependence is modelled."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.ranks import Ranking
from jointggm.data.covariates import Covariates
from jointggm.data.design import Sample
from jointggm.data.standardising import standardise
from jointggm.data.within import centre_series


class Likelihood(NamedTuple):
    """What maximum likelihood makes of a group with missing cells."""

    correlations: Floats
    say: float  # Its weight, against the correlations of each pair's own rows.
    n_thin: int  # The pairs that were shrunk because few rows have both.


@dataclass(frozen=True, eq=False)
class GroupRows:
    rows: Floats  # (n, p) Standardised, and zero where missing.
    observed: Bools | None  # None if no cell is missing.
    means: Floats  # (p,) In the data's units, also where the rows are ranks.
    variances: Floats  # (p,) Likewise, less what covariates explain. Zero where unmeasured, and 1 within subjects.
    n_spent: int  # Degrees of freedom, beyond one mean.
    ranking: Ranking | None = None
    explained: Floats | None = None  # The part of the standardised normal scores that covariates account for.
    likelihood: Likelihood | None = None

    @property
    def measured(self) -> Bools:
        return self.variances > 0.0


def transform(sample: Sample, members: Ints, is_ranked: bool) -> GroupRows:
    """Take the variation within subjects if that is the level, then normal scores if asked, then the residuals."""
    design = sample.design
    values = sample.values.take(members, axis=0)
    covariates = design.covariates_of(members)
    n_spent = 0
    if design.level == "within":
        values, n_spent = centre_series(values, design.series_starts(members), covariates)
        covariates = None

    ranking = Ranking.of(values) if is_ranked else None
    scores = None if ranking is None else np.where(np.isnan(values), np.nan, ranking.normal_scores())
    in_units = standardise(values, covariates)
    modelled = in_units
    explained = None
    if scores is not None:
        explained = _explained(scores, covariates)
        modelled = standardise(scores, covariates)

    variances = np.sign(in_units.variances) if design.level == "within" else in_units.variances
    if is_ranked:  # Ranks take any spread, however extreme.
        variances = np.where(modelled.variances > 0.0, np.clip(variances, 1e-300, 1e300), 0.0)
    n_spent += modelled.n_spent
    return GroupRows(modelled.rows, modelled.observed, in_units.means, variances, n_spent, ranking, explained)


def pair_share(group: GroupRows) -> float:
    """The mean share of the rows that have both of two measured variables."""
    size = int(group.measured.sum())
    if group.observed is None or size < 2:
        return 1.0
    counts = np.count_nonzero(group.observed[:, group.measured], axis=1)
    return float(counts @ (counts - 1.0)) / (len(counts) * size * (size - 1))


def _explained(scores: Floats, covariates: Covariates | None) -> Floats | None:
    if covariates is None:
        return None
    whole = standardise(scores.copy())
    left = standardise(scores.copy(), covariates)
    shares = left.variances / np.where(whole.variances > 0.0, whole.variances, 1.0)
    explained: Floats = whole.rows - left.rows * np.sqrt(shares)
    return explained
