"""The refits of a difference between two groups."""

import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import scipy.linalg

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.gram import block
from jointggm.correlations.pairwise import pearson
from jointggm.correlations.ranks import Ranking
from jointggm.data.summary import Summary
from jointggm.runtime import memory
from jointggm.selection.evidence import top_sum
from jointggm.selection.family import Refit
from jointggm.selection.tails import is_heavy

_HEAVY = WeakKeyDictionary[Summary, bool]()


def unshrunk_difference(summary: Summary, roles: tuple[int, int], pairs: Ints) -> tuple[Ints, Floats]:
    """The variables of the pairs, and among them the Δ with the least tr(Δ S_0 Δ S_1) / 2 − tr(Δ (S_0 − S_1))."""
    variables, places = np.unique(pairs, return_inverse=True)
    first, second = block(summary.source, variables)[list(roles)]
    return variables, _solve(first, second, first - second, places)[0]


def refit_difference(summary: Summary, roles: tuple[int, int], pairs: Ints) -> Refit:
    """The deviance is minus the score statistic of the pairs, deflated if the rows' tails are heavier than Gaussian."""
    if not len(pairs):
        return Refit(0.0, np.empty(0), 0.0, lambda held_out: 0.0)
    variables, places = np.unique(pairs, return_inverse=True)
    covariances = block(summary.source, variables)
    freedom = summary.n_effective - 1.0
    groups = [rows[:, variables] for rows in summary.rows or []]
    if _has_heavy_tails(summary):  # One outlier can wipe out a variable's correlations in its group.
        groups = [_ranked(rows, summary.seen(k)[:, variables]) for k, rows in enumerate(groups)]
        covariances = np.array([pearson(rows, None) + 1e-9 * np.eye(len(variables)) for rows in groups])
    pooled = np.tensordot(freedom / freedom.sum(), covariances, 1)
    size = 1.0 / (1.0 / freedom).sum()
    direction, gain = _solve(pooled, pooled, covariances[0] - covariances[1], places)
    variance = gaussian = 2.0 / size * float(np.vdot(direction @ pooled, pooled @ direction))
    if groups:
        spreads = [
            _spread(rows, direction, np.allclose(covariances.diagonal(axis1=1, axis2=2), 1.0)) for rows in groups
        ]
        variance = max(float(spreads @ (1.0 / freedom)), gaussian)

    def loss(held_out: list[Floats]) -> float:
        delta = unshrunk_difference(summary, roles, pairs)[1]
        first, second = (
            delta @ (rows.T @ rows) / max(len(rows), 1) for rows in (held_out[k][:, variables] for k in roles)
        )
        return float(0.5 * np.vdot(first, second.T) - first.trace() + second.trace())

    deviance = -0.5 * size * gain * gaussian / max(variance, 1e-300)
    return Refit(deviance, np.full(len(pairs), size), _chance(summary, len(pairs), len(pairs)), loss)


def _has_heavy_tails(summary: Summary) -> bool:
    """The test reads every cell, and a search asks at each of its points."""
    if summary not in _HEAVY:
        _HEAVY[summary] = any(map(is_heavy, summary.rows or []))
    return _HEAVY[summary]


def _solve(first: Floats, second: Floats, change: Floats, pairs: Ints) -> tuple[Floats, float]:
    """The least D-trace loss on the pairs and the diagonal. Returns Δ, and twice the fall that the pairs bring."""
    i, j = np.vstack([np.arange(len(first))[:, None].repeat(2, axis=1), pairs.reshape(-1, 2)]).T
    memory.require(40.0 * len(i) ** 2, f"Refitting {len(i) - len(first):,} edges", "Raise `lambda1`")
    hessian = first[np.ix_(j, i)] * second[np.ix_(i, j)]
    hessian = (
        hessian + hessian.T + first[np.ix_(j, j)] * second[np.ix_(i, i)] + first[np.ix_(i, i)] * second[np.ix_(j, j)]
    )
    hessian.flat[:: len(i) + 1] *= 1.0 + 1e-7
    factor = np.linalg.cholesky(hessian)
    whitened = scipy.linalg.solve_triangular(factor, 2.0 * change[i, j], lower=True)
    delta = np.zeros_like(first)
    delta[i, j] = scipy.linalg.solve_triangular(factor.T, whitened)
    return delta + delta.T, float((whitened[len(first) :] ** 2).sum())


def _chance(summary: Summary, n_pairs: int, n_values: int) -> float:
    return top_sum(n_pairs, math.comb(len(summary.variables), 2), n_values / max(n_pairs, 1))


def _ranked(rows: Floats, observed: Bools) -> Floats:
    scores = Ranking.of(np.where(observed, rows, np.nan)).normal_scores()
    standardised: Floats = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-9)
    return standardised


def _spread(rows: Floats, delta: Floats, is_standardised: bool) -> float:
    """The variance of one row's influence on tr(Δ S)."""
    terms = (rows @ delta) * rows
    return float((terms.sum(axis=1) - is_standardised * (rows**2 @ terms.mean(axis=0))).var())


def refit_features(summary: Summary, n_pairs: int, features: Callable[[Floats], tuple[Floats, Floats]]) -> Refit:
    """Regress the group on the features. Those of single variables are free, and those of the pairs must earn a place.

    `features` gives both kinds for some rows, with a column for each feature.
    """
    assert summary.rows is not None
    share = len(summary.rows[1]) / summary.n_samples.sum()

    def pose(groups: list[Floats]) -> tuple[Floats, Floats, Floats]:
        singles, paired = features(np.vstack(groups))
        singles = np.column_stack([np.ones(len(singles)), singles])
        return singles, np.hstack([singles, paired]), np.repeat([-share, 1.0 - share], list(map(len, groups)))

    *designs, labels = pose(summary.rows)
    slopes, _, ranks, _ = zip(
        *(scipy.linalg.lstsq(design, labels, cond=1e-9, lapack_driver="gelsy") for design in designs), strict=True
    )
    before, after = (
        max(float(((labels - design @ b) ** 2).sum()), 1e-9) for design, b in zip(designs, slopes, strict=True)
    )
    n_free = ranks[0]
    n_values = max(ranks[1] - ranks[0], 0)
    factor = max(summary.n_effective.sum() - n_free - 0.5 * n_values - 1.0, 0.0) * (
        n_free + n_values < 0.7 * len(labels)
    )

    def loss(held_out: list[Floats]) -> float:
        _, design, truth = pose(held_out)
        return float(((truth - (design @ slopes[1]).clip(-share, 1.0 - share)) ** 2).mean())

    return Refit(
        factor * float(np.log(after / before)),
        np.full(n_values, summary.n_effective.sum()),
        _chance(summary, n_pairs, n_values),
        loss,
    )
