"""Each group's correlations, from its standardised rows."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats
from jointggm.correlations import pairwise
from jointggm.correlations.gram import Covariances, Gram, empty_covariances
from jointggm.correlations.polychoric import polychoric
from jointggm.correlations.ranks import kendall
from jointggm.data.groups import Groups
from jointggm.data.standardising import standardise
from jointggm.data.transforming import GroupRows, pair_share
from jointggm.errors import listing
from jointggm.runtime.threads import Team

CORRELATIONS = ("pearson", "spearman", "kendall", "normal-scores", "polychoric")
FROM_ROWS = ("pearson", "normal-scores")  # These are products of transformed rows.
WIDE = 3000  # Past this many variables, such products are formed only where a solver asks. No value depends on that.
_RANK_EFFICIENCY = 9.0 / np.pi**2


class Correlations(NamedTuple):
    source: Covariances
    efficiencies: Floats  # (K,) What a row is worth, beside a whole Gaussian one.
    notes: list[str]


class _Outcome(NamedTuple):
    """Of correlating one group."""

    efficiency: float = 1.0
    n_tempered: int = 0
    largest_repair: float = 0.0


def correlate(groups: list[GroupRows], labels: Groups, correlation: str, team: Team) -> Correlations:
    size = groups[0].rows.shape[1]
    shares = np.array([_mean_filled_share(group, correlation) for group in groups])
    has_gaps = np.array([group.observed is not None for group in groups])
    notes = gap_notes(groups, _gap_remedy(groups, shares[has_gaps]))
    efficiencies = np.array([pair_share(group) for group in groups]) ** (1.0 - 0.5 * shares)
    if size > WIDE and correlation in FROM_ROWS and (shares[has_gaps] == 1.0).all():
        return Correlations(Gram(list(map(_mean_filled, groups)), np.ones((len(groups), size))), efficiencies, notes)

    is_plain = correlation in FROM_ROWS and not has_gaps.any()
    matrices = empty_covariances(len(groups), size, 0 if is_plain else 7 * min(team.size, len(groups)))
    if correlation in ("kendall", "polychoric"):  # Each of these shares out its own work.
        across, within = team.alone(), team
    else:
        across, within = team.for_work(0.02 * size * sum(group.rows.size for group in groups)), team.alone()
    outcomes = across.map(lambda k: _fill(matrices[k], groups[k], correlation, shares[k], within), range(len(groups)))
    efficiencies *= [outcome.efficiency for outcome in outcomes]
    return Correlations(matrices, efficiencies, notes + _repair_notes(outcomes, labels))


def gap_notes(groups: list[GroupRows], remedy: str) -> list[str]:
    gaps = [np.count_nonzero(~group.observed[:, group.measured]) for group in groups if group.observed is not None]
    return [f"{sum(gaps):,} cells are missing. {remedy}."] if gaps else []


def _mean_filled_share(group: GroupRows, correlation: str) -> float:
    """How far a missing cell counts as its group's mean: not at all up to 2 variables a row, and wholly from 4.

    The more variables a row, the nearer the repair of pairwise correlations comes to that anyway, at far greater cost.
    """
    if group.observed is None or correlation not in FROM_ROWS:
        return 0.0
    n_rows, size = group.rows.shape
    return float(np.clip(0.5 * size / n_rows - 1.0, 0.0, 1.0))


def _mean_filled(group: GroupRows) -> Floats:
    """Rows whose products are correlations. A column with far more gaps than the rest stays shrunk."""
    if group.observed is None:
        return group.rows
    shares = group.observed.mean(axis=0)
    scaled: Floats = group.rows / np.sqrt(np.maximum(shares, pairwise.THIN * shares[group.measured].mean()))
    return scaled


def _fill(matrix: Floats, group: GroupRows, correlation: str, mean_filled_share: float, team: Team) -> _Outcome:
    outcome = _Outcome()
    likelihood = group.likelihood
    if likelihood is not None and likelihood.say == 1.0:
        matrix[:] = likelihood.correlations
        return _Outcome(n_tempered=likelihood.n_thin)
    if mean_filled_share < 1.0:
        outcome = _fill_pairwise(matrix, group, correlation, team)
    else:
        matrix[:] = 0.0
    if likelihood is not None:
        matrix += likelihood.say * (likelihood.correlations - matrix)
    if mean_filled_share > 0.0:
        matrix += mean_filled_share * (pairwise.pearson(_mean_filled(group), None) - matrix)
        np.fill_diagonal(matrix, 1.0)
    return outcome


def _fill_pairwise(matrix: Floats, group: GroupRows, correlation: str, team: Team) -> _Outcome:
    efficiency = 1.0
    if correlation in FROM_ROWS:
        pairwise.pearson(group.rows, group.observed, matrix)
    else:
        latent, efficiency = _latent(group, correlation, team)
        matrix[:] = latent * np.outer(group.measured, group.measured)
    np.fill_diagonal(matrix, 1.0)
    if group.observed is None and correlation in FROM_ROWS:
        return _Outcome()
    n_tempered = 0
    if group.observed is not None:
        n_tempered = pairwise.temper(matrix, pairwise.pair_counts(group.observed), pair_share(group) * len(group.rows))
    return _Outcome(efficiency, n_tempered, pairwise.repair(matrix))


def _latent(group: GroupRows, correlation: str, team: Team) -> tuple[Floats, float]:
    """The correlation of the Gaussian variables of which the data are increasing functions, and its efficiency."""
    ranking = group.ranking
    assert ranking is not None
    reliabilities = np.ones(len(group.variances))
    efficiency = _RANK_EFFICIENCY
    if correlation == "polychoric":
        matrix, reliabilities = polychoric(ranking, team)
        efficiency = float(reliabilities[reliabilities > 1e-9].mean()) ** 2
    elif correlation == "kendall":
        matrix = np.sin(0.5 * np.pi * kendall(ranking, team))
    else:
        ranks = standardise(np.where(ranking.levels < 0, np.nan, ranking.quantiles).T.copy())
        matrix = 2.0 * np.sin(np.pi / 6.0 * pairwise.pearson(ranks.rows, ranks.observed))
    if group.explained is not None:
        matrix = _partialled(matrix, group, group.explained / np.sqrt(np.maximum(reliabilities, 0.05)))
    return matrix, efficiency


def _partialled(matrix: Floats, group: GroupRows, explained: Floats) -> Floats:
    """The correlations of what the covariates leave of the latent variables."""
    counts = len(group.rows) if group.observed is None else np.maximum(pairwise.pair_counts(group.observed), 1.0)
    shared = explained.T @ explained / counts
    left = np.sqrt(np.maximum(1.0 - shared.diagonal(), 0.02))
    partial: Floats = ((matrix - shared) / np.outer(left, left)).clip(-1.0, 1.0)
    return partial


def _gap_remedy(groups: list[GroupRows], mean_filled_shares: Floats) -> str:
    says = [0.0 if group.likelihood is None else group.likelihood.say for group in groups if group.observed is not None]
    if any(says):
        extent = "" if min(says) == 1.0 else ", as far as there are rows enough for that"
        return f"They are allowed for by maximum likelihood{extent}"
    if not mean_filled_shares.any():
        return "Each pair uses all the rows that have both"
    extent = "" if mean_filled_shares.min() == 1.0 else " in part"
    return f"With so many more variables than rows, each counts{extent} as its group's mean"


def _repair_notes(outcomes: list[_Outcome], groups: Groups) -> list[str]:
    notes = []
    if n_tempered := sum(outcome.n_tempered for outcome in outcomes):
        notes.append(f"Shrank {n_tempered:,} correlations toward zero, because few rows have both of their variables.")
    repairs = np.array([outcome.largest_repair for outcome in outcomes])
    if repairs.any():
        notes.append(
            f"Repaired the correlations of group {listing(groups.labels[repairs > 0.0])} to be positive "
            f"semidefinite, which moved none by more than {repairs.max():.2g}."
        )
    return notes
