"""A difference of two precision matrices, refitted by the D-trace loss tr(Δ S_0 Δ S_1) / 2 − tr(Δ (S_0 − S_1))."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.correlations.gram import block
from jointggm.correlations.pairwise import pearson
from jointggm.correlations.ranks import Ranking
from jointggm.data.summary import Summary
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.runtime import memory

_RIDGE = 1e-7


class _Minimum(NamedTuple):
    delta: Floats
    gain: float  # Twice the fall in the loss that the pairs bring, beyond the diagonal.
    gap: float  # What the ridge costs, by the Newton decrement.


def unshrunk_difference(summary: Summary, roles: tuple[int, int], pairs: Ints) -> tuple[SparseStack, float]:
    """Δ on these pairs and their variables' diagonal, and how far its loss is above the least."""
    diagonal = np.zeros((1, len(summary.variables)))
    if not len(pairs):
        return SparseStack(pairs, np.zeros((0, 1)), diagonal), 0.0
    variables, places = _among_their_variables(pairs)
    reference, case = block(summary.source, variables)[list(roles)]
    minimum = _minimise(reference, case, places)
    diagonal[0, variables] = minimum.delta.diagonal()
    return SparseStack(pairs, minimum.delta[*places.T][:, None], diagonal), minimum.gap


def fit_difference_support(summary: Summary, roles: tuple[int, int], pairs: Ints) -> SupportFit:
    def loss(held_out: list[Floats]) -> float:
        variables = np.unique(pairs)
        delta = unshrunk_difference(summary, roles, pairs)[0].restricted(variables).to_dense()[0]
        first, second = (delta @ _mean_products(held_out[k][:, variables]) for k in roles)
        return float(0.5 * np.vdot(first, second.T) - first.trace() + second.trace())

    size = 1.0 / (1.0 / (summary.n_effective - 1.0)).sum()
    statistic = _score_statistic(summary, pairs, size) if len(pairs) else 0.0
    return SupportFit(-statistic, np.full(len(pairs), size), loss)


def _score_statistic(summary: Summary, pairs: Ints, size: float) -> float:
    """Of the hypothesis that these pairs do not differ. It is deflated if the rows' tails are heavier than Gaussian."""
    variables, places = _among_their_variables(pairs)
    covariances = block(summary.source, variables)
    groups = [rows[:, variables] for rows in summary.rows or []]
    if summary.has_heavy_tails:  # One outlier can wipe out a variable's correlations in its group.
        groups = [
            _normal_scores(np.where(summary.seen(k)[:, variables], rows, np.nan)) for k, rows in enumerate(groups)
        ]
        covariances = np.array([pearson(rows, None) + 1e-9 * np.eye(len(variables)) for rows in groups])
    freedom = summary.n_effective - 1.0
    pooled = np.tensordot(freedom / freedom.sum(), covariances, 1)
    direction, gain, _ = _minimise(pooled, pooled, places, covariances[0] - covariances[1])
    gaussian_variance = 2.0 / size * float(np.vdot(direction @ pooled, pooled @ direction))
    is_standardised = np.allclose(covariances.diagonal(axis1=1, axis2=2), 1.0)
    variance = sum(_influence_variance(rows, direction, is_standardised) / freedom[k] for k, rows in enumerate(groups))
    return float(0.5 * size * gain * gaussian_variance / max(variance, gaussian_variance, 1e-300))


def _minimise(first: Floats, second: Floats, pairs: Ints, change: Floats | None = None) -> _Minimum:
    """Over the pairs and the diagonal. `change` stands in for ``first - second``."""
    size = len(first)
    change = first - second if change is None else change
    i, j = np.vstack([np.arange(size)[:, None].repeat(2, axis=1), pairs]).T
    memory.require(40.0 * len(i) ** 2, f"Refitting {len(pairs):,} edges", "Raise `lambda1`")
    hessian = first[np.ix_(j, i)] * second[np.ix_(i, j)]
    hessian = hessian + hessian.T
    hessian += first[np.ix_(j, j)] * second[np.ix_(i, i)]
    hessian += first[np.ix_(i, i)] * second[np.ix_(j, j)]
    ridge = _RIDGE * hessian.diagonal()
    hessian.flat[:: len(i) + 1] += ridge
    factor = np.linalg.cholesky(hessian)
    whitened = scipy.linalg.solve_triangular(factor, 2.0 * change[i, j], lower=True)
    values = scipy.linalg.solve_triangular(factor.T, whitened)
    left = scipy.linalg.solve_triangular(factor, ridge * values, lower=True)
    delta = np.zeros_like(first)
    delta[i, j] = values
    return _Minimum(delta + delta.T, float((whitened[size:] ** 2).sum()), 0.5 * float(left @ left))


def _among_their_variables(pairs: Ints) -> tuple[Ints, Ints]:
    variables, places = np.unique(pairs, return_inverse=True)
    return variables, places.reshape(-1, 2)


def _mean_products(rows: Floats) -> Floats:
    return rows.T @ rows / max(len(rows), 1)


def _normal_scores(values: Floats) -> Floats:
    scores = Ranking.of(values).normal_scores()
    standardised: Floats = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-9)
    return standardised


def _influence_variance(rows: Floats, delta: Floats, is_standardised: bool) -> float:
    """The variance of one row's influence on tr(Δ S)."""
    terms = (rows @ delta) * rows
    influences = terms.sum(axis=1)
    if is_standardised:
        influences -= rows**2 @ terms.mean(axis=0)
    return float(influences.var())
