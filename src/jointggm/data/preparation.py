"""From a sample to its summary: centring, covariates, missing cells, correlations and effective sizes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations import pairwise
from jointggm.correlations.gram import Gram, empty_covariances
from jointggm.correlations.polychoric import polychoric
from jointggm.correlations.ranks import Ranking, kendall
from jointggm.data import dependence
from jointggm.data.sample import Sample, check_group_sizes
from jointggm.data.standardising import standardise
from jointggm.data.summary import Summary, check_spreads, fitted_scales, unmeasured_notes
from jointggm.errors import InputError, listing
from jointggm.runtime.threads import Team

CORRELATIONS = ("pearson", "spearman", "kendall", "normal-scores", "polychoric")
FROM_ROWS = ("pearson", "normal-scores")  # These are products of transformed rows.
WIDE = 3000  # Past this many variables, such covariances are formed only where a solver asks for them.
_RANK_EFFICIENCY = 9.0 / math.pi**2


class Recipe(NamedTuple):
    scale: str | None = "group"
    correlation: str = "pearson"
    autocorrelation: Any = "auto"


@dataclass
class _Group:
    rows: Floats  # Standardised, and zero where missing.
    observed: Bools | None
    means: Floats
    variances: Floats  # Zero where unmeasured.
    runs: list[slice]
    spent: int = 0  # Degrees of freedom, beyond one mean.
    ranking: Ranking | None = None
    explained: Floats | None = None  # The part of the standardised normal scores that covariates account for.
    efficiency: float = 1.0
    n_thin: int = 0
    repaired: float = 0.0


def summarise(sample: Sample, recipe: Recipe, team: Team, remedy: str = "") -> Summary:
    """A caller that fills the gaps in the rows itself says how in `remedy`, which replaces the notes on ours."""
    correlation = options.choice("correlation", recipe.correlation, CORRELATIONS)
    check_group_sizes(sample)
    members = sample.members()
    size = len(sample.variables)
    counts = np.array([len(rows) for rows in members], dtype=float)
    groups = team.for_work(10.0 * sample.values.size).map(lambda rows: _prepare(sample, rows, correlation), members)
    if (spent := counts - [group.spent for group in groups] < 2).any():
        raise InputError(f"The `covariates` use up all the rows of group {listing(sample.groups.labels[spent])}.")
    variances = np.array([group.variances for group in groups])
    scales = fitted_scales(variances, counts, recipe.scale, sample.variables)
    measured = variances > 0.0
    notes = [*sample.notes, *unmeasured_notes(measured, sample.variables, sample.groups)]
    matrices = None
    if size <= WIDE or correlation not in FROM_ROWS:
        matrices = _correlations(groups, correlation, team)
    inflations, serial = _inflations(sample, groups, recipe.autocorrelation)
    effective = np.array([(len(group.rows) - group.spent) * group.efficiency for group in groups]) / inflations
    spreads = np.where(measured & (recipe.scale != "group"), np.sqrt(variances) / scales, 1.0)
    for k, group in enumerate(groups):
        if matrices is None and group.observed is not None:
            _fill_with_means(group)
            effective[k] *= group.efficiency
        if recipe.scale != "group":
            group.rows *= spreads[k]
            if matrices is not None:
                matrices[k] *= np.outer(spreads[k], spreads[k])
    rows = [group.rows for group in groups]
    is_plain = correlation == "pearson" and not sample.is_series and sample.covariates is None
    return Summary(
        sample.variables,
        sample.groups,
        counts,
        np.maximum(effective, 2.0),
        scales,
        spreads**2,
        measured,
        Gram(rows, spreads**2) if matrices is None else matrices,
        rows,
        [group.observed for group in groups],
        np.array([group.means for group in groups]) if is_plain else None,
        math.ceil(5.0 * inflations.mean()) if serial else 1,
        sample.is_series,
        sample.covariates is not None,
        (*notes, *_notes(sample, groups, effective, serial, matrices is None, remedy)),
    )


def _prepare(sample: Sample, members: Ints, correlation: str) -> _Group:
    rows = sample.values.take(members, axis=0)
    runs = sample.runs(members)
    design = None if sample.covariates is None else sample.covariates[members]
    spent = 0
    if sample.is_series:
        for run in runs:
            own = _standardise(rows[run], None if design is None else design[run])
            check_spreads(own.variances[None], sample.variables)
            rows[run][:, own.variances == 0.0] = np.nan
            rows[run][False if own.observed is None else ~own.observed] = np.nan
            spent += 1 + own.spent
        design = None
        spent = spent - 1
    if correlation == "pearson":
        group = _standardise(rows, design)
    else:
        ranking = Ranking.of(rows)
        scores = np.where(np.isnan(rows), np.nan, ranking.normal_scores())
        group = _standardise(scores if design is None else scores.copy(), None)
        if design is not None:
            plain = group
            group = _standardise(scores, design)
            group.variances = group.variances / np.where(plain.variances > 0.0, plain.variances, 1.0)
            group.explained = plain.rows - group.rows * np.sqrt(group.variances)
        group.ranking = ranking
    if sample.is_series or correlation != "pearson":  # The data's units are gone.
        group.variances = np.sign(group.variances)
    group.runs = runs
    group.spent = group.spent + spent
    return group


def _standardise(rows: Floats, design: Floats | None) -> _Group:
    observed, means, variances, spent = standardise(rows, design)
    return _Group(rows, observed, means, variances, [], spent)


def _correlations(groups: list[_Group], correlation: str, team: Team) -> Floats:
    size = groups[0].rows.shape[1]
    is_simple = correlation in FROM_ROWS and all(group.observed is None for group in groups)
    matrices = empty_covariances(len(groups), size, 0 if is_simple else 7 * min(team.size, len(groups)))
    if correlation in ("kendall", "polychoric"):
        for group, matrix in zip(groups, matrices, strict=True):
            _correlate(group, correlation, matrix, team)
    else:
        work = 0.02 * sum(group.rows.size for group in groups) * size
        team.for_work(work).map(lambda k: _correlate(groups[k], correlation, matrices[k], team), range(len(groups)))
    return matrices


def _correlate(group: _Group, correlation: str, matrix: Floats, team: Team) -> None:
    measured = group.variances > 0.0
    if correlation in FROM_ROWS:
        pairwise.pearson(group.rows, group.observed, matrix)
    else:
        matrix[:] = _latent(group, correlation, team) * np.outer(measured, measured)
    np.fill_diagonal(matrix, 1.0)
    if group.observed is not None:
        counts = pairwise.pair_counts(group.observed)
        usual = pairwise.usual_count(counts, measured)
        group.n_thin = pairwise.temper(matrix, counts, usual)
        group.efficiency *= usual / len(group.rows)
    if group.observed is not None or correlation not in FROM_ROWS:
        group.repaired = pairwise.repair(matrix)


def _latent(group: _Group, correlation: str, team: Team) -> Floats:
    """The correlation of the Gaussian variables of which the data are increasing functions."""
    assert group.ranking is not None
    reliabilities = np.ones(len(group.variances))
    group.efficiency = _RANK_EFFICIENCY
    if correlation == "polychoric":
        matrix, reliabilities = polychoric(group.ranking, team)
        group.efficiency = float(reliabilities[reliabilities > 1e-9].mean()) ** 2
    elif correlation == "kendall":
        matrix = np.sin(0.5 * np.pi * kendall(group.ranking, team))
    else:
        ranks = _standardise(np.where(group.ranking.levels < 0, np.nan, group.ranking.quantiles).T.copy(), None)
        matrix = 2.0 * np.sin(np.pi / 6.0 * pairwise.pearson(ranks.rows, ranks.observed))
    if group.explained is not None:
        counts = len(group.rows) if group.observed is None else np.maximum(pairwise.pair_counts(group.observed), 1.0)
        explained = group.explained / np.sqrt(np.maximum(reliabilities, 0.05))
        shared = explained.T @ explained / counts
        left = np.sqrt(np.maximum(1.0 - shared.diagonal(), 0.02))
        matrix = ((matrix - shared) / np.outer(left, left)).clip(-1.0, 1.0)
    return matrix


def _fill_with_means(group: _Group) -> None:
    """Let the rows stand for a covariance, which is then semidefinite with no repair."""
    assert group.observed is not None
    shares = np.maximum(group.observed.mean(axis=0), 1e-9)
    group.efficiency = float(shares[group.variances > 0.0].mean())
    group.rows /= np.sqrt(np.maximum(shares, group.efficiency))  # A sparser column would be noisier than the rest.


def _inflations(sample: Sample, groups: list[_Group], autocorrelation: Any) -> tuple[Floats, bool]:
    """What dependent rows multiply each group's variance of a correlation by, and whether they are serial."""
    is_auto = isinstance(autocorrelation, str) and autocorrelation == "auto"
    if not is_auto and not isinstance(autocorrelation, bool | np.bool_):
        raise InputError(f"`autocorrelation` must be 'auto', True or False, not {autocorrelation!r}.")
    if sample.subjects is not None and not sample.is_series:
        return np.array([dependence.cluster_inflation(group.rows, group.runs) for group in groups]), False
    if not (dependence.are_autocorrelated([group.rows for group in groups]) if is_auto else autocorrelation):
        return np.ones(len(groups)), False
    return np.array([dependence.serial_inflation(group.rows, group.runs) for group in groups]), True


def _notes(
    sample: Sample, groups: list[_Group], effective: Floats, serial: bool, is_wide: bool, remedy: str
) -> list[str]:
    notes = []
    labels = sample.groups.labels
    gaps = [np.count_nonzero(~g.observed[:, g.variances > 0.0]) for g in groups if g.observed is not None]
    if gaps:
        ours = (
            "Among so many variables, each counts as its group's mean"
            if is_wide
            else "Each pair uses all the rows that have both"
        )
        notes.append(f"{sum(gaps):,} cells are missing. {remedy or ours}.")
    if not remedy and (n_thin := sum(group.n_thin for group in groups)):
        notes.append(f"Shrank {n_thin:,} correlations toward zero, because few rows have both of their variables.")
    if not remedy and (changes := np.array([group.repaired for group in groups])).any():
        notes.append(
            f"Repaired the correlations of group {listing(labels[changes > 0.0])} to be positive semidefinite, "
            f"which moved none by more than {changes.max():.2g}."
        )
    if serial:
        notes.append("Neighbouring rows are autocorrelated, so they count for less than independent ones.")
    if any(size != len(group.rows) for size, group in zip(effective, groups, strict=True)):
        sizes = [f"{size:,.0f} in {str(label)!r}" for label, size in zip(labels[:6], effective, strict=False)]
        notes.append(f"The effective sample size is {', '.join(sizes)}{', and so on' * (len(labels) > 6)}.")
    return notes
