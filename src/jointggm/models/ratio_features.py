"""The density ratio's features other than Gaussian ones: a user's own, and how a set of them is judged."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints
from jointggm.data.summary import Summary
from jointggm.errors import InputError
from jointggm.models.pseudo_likelihood import SupportFit
from jointggm.solvers.ratio.features import Features

FeatureFunction = Callable[[Floats, Floats], Any]
MAX_DEGREE = 8
MAX_TABLE = 250_000_000  # The values of a user's features in one group: 2 GB.


def pair_numbers(u: Ints, v: Ints, size: int) -> Ints:
    """As `numpy.triu_indices` numbers the pairs u ≤ v."""
    return u * (2 * size - u - 1) // 2 + v


def tabulate(function: FeatureFunction, rows: Floats) -> Floats:
    """(n_pairs, n_features, n_rows) The function of each pair of columns u ≤ v."""
    columns = rows.T.copy()
    columns.flags.writeable = False
    pairs = np.column_stack(np.triu_indices(rows.shape[1]))
    shape = np.shape(function(columns[0], columns[0]))
    if len(shape) not in (1, 2) or shape[0] != len(rows) or 0 in shape:
        raise InputError(
            f"`features` must return a value or a row for each of the {len(rows)} rows, not shape {shape}."
        )
    if len(pairs) * np.prod(shape) > MAX_TABLE:
        raise InputError(f"`features` would give more than the limit of {MAX_TABLE:,} values. Fit fewer variables.")
    table = np.empty((len(pairs), np.prod(shape) // len(rows), len(rows)))
    for block, (u, v) in zip(table, pairs, strict=True):
        block[:] = np.transpose(function(columns[u], columns[v]))
    if not np.isfinite(table).all():
        raise InputError("`features` returned a missing or infinite value.")
    return table


def fit_feature_support(summary: Summary, pairs: Ints, features_of: Callable[[Floats], Features]) -> SupportFit:
    """Regress the group on the features. Those of single variables are free, and those of pairs must earn a place."""
    assert summary.rows is not None
    share = summary.n_samples[1] / summary.n_samples.sum()

    def regression(groups: list[Floats]) -> tuple[Floats, Floats, Floats]:
        """The free predictors, all predictors, and the centred group."""
        singles, paired = _feature_columns(np.vstack(groups), pairs, features_of)
        free = np.column_stack([np.ones(len(singles)), singles])
        return free, np.hstack([free, paired]), np.repeat([-share, 1.0 - share], list(map(len, groups)))

    free, predictors, labels = regression(summary.rows)
    _, n_free, before = _least_squares(free, labels)
    slopes, n_all, after = _least_squares(predictors, labels)
    n_values = max(n_all - n_free, 0)
    n_effective = summary.n_effective.sum()
    is_saturated = n_free + n_values >= 0.7 * len(labels)
    bartlett = 0.0 if is_saturated else max(n_effective - n_free - 0.5 * n_values - 1.0, 0.0)

    def loss(held_out: list[Floats]) -> float:
        _, unseen, truth = regression(held_out)
        return float(((truth - (unseen @ slopes).clip(-share, 1.0 - share)) ** 2).mean())

    return SupportFit(bartlett * float(np.log(after / before)), np.full(n_values, n_effective), loss)


def _feature_columns(rows: Floats, pairs: Ints, features_of: Callable[[Floats], Features]) -> tuple[Floats, Floats]:
    """The features of the pairs' single variables, and those of the pairs."""
    variables, places = np.unique(np.append(pairs, 0), return_inverse=True)  # There must be at least one.
    u, v = places[:-1].reshape(-1, 2).T
    singles = np.union1d(u, v)
    features = features_of(rows[:, variables])
    of_singles = features.of(pair_numbers(singles, singles, len(variables)))
    of_pairs = features.of(pair_numbers(u, v, len(variables)))
    return of_singles.reshape(-1, len(rows)).T, of_pairs.reshape(-1, len(rows)).T


def _least_squares(predictors: Floats, response: Floats) -> tuple[Floats, int, float]:
    """The slopes, the rank and the residual sum of squares."""
    slopes, _, rank, _ = scipy.linalg.lstsq(predictors, response, cond=1e-9, lapack_driver="gelsy")
    return slopes, rank, max(float(((response - predictors @ slopes) ** 2).sum()), 1e-9)
