"""The likelihood of new rows under a fit."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jointggm.analysis import Fit
from jointggm.arrays import Floats
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.groups import factorize
from jointggm.data.transforming import transform
from jointggm.errors import InputError, listing
from jointggm.results.records import DataRecord
from jointggm.runtime.lapack import log_determinant


def mean_log_likelihood(fit: Fit, precisions: Floats, values: Floats, y: Any, **design: Any) -> float:
    """Of each row's observed cells. `precisions` are in the data's units."""
    data = fit.network.record.data
    assert data is not None
    nodes = fit.network.node_values
    total = 0.0
    n_rows = 0
    for k, rows in _centred_groups(fit, data, values, y, **design):
        scale = nodes["scale"][k]
        if "measured" in nodes:
            rows[:, nodes["measured"][k] == 0.0] = np.nan
        if data.correlation == "pearson":  # Normal scores have no units.
            rows /= scale
            total -= np.count_nonzero(~np.isnan(rows), axis=0) @ np.log(scale)
        total += _log_likelihood(rows, precisions[k] * np.outer(scale, scale))
        n_rows += len(rows)
    return float(total / n_rows)


def _log_likelihood(rows: Floats, precision: Floats) -> float:
    missing = np.isnan(rows)
    filled = np.nan_to_num(rows)
    gradients = filled @ precision
    twice = len(rows) * log_determinant(precision.copy()) - np.vdot(gradients, filled)
    twice -= np.count_nonzero(~missing) * math.log(2.0 * math.pi)
    patterns, pattern_of_row = np.unique(missing, axis=0, return_inverse=True)
    for number, is_missing in enumerate(patterns):  # Integrate the missing cells out.
        if is_missing.any():
            own = gradients[pattern_of_row.ravel() == number][:, is_missing].T
            block = precision[np.ix_(is_missing, is_missing)]
            twice += np.vdot(own, np.linalg.solve(block, own)) - own.shape[1] * np.linalg.slogdet(block)[1]
    return 0.5 * float(twice)


def _centred_groups(
    fit: Fit, data: DataRecord, values: Floats, y: Any, subjects: Any, covariates: Any, depth: Any
) -> Iterator[tuple[int, Floats]]:
    """Each group's index, and its rows as the model sees them: in the data's units, or as normal scores."""
    groups = _group_indices(fit, y, len(values))
    is_by_subject = data.level in ("within", "between")
    if is_by_subject and subjects is None:
        raise InputError(f"The model is of the variation {data.level} subjects, so it needs `subjects`.")
    if data.adjusted and covariates is None:
        raise InputError("The model was adjusted for covariates, so it needs `covariates`.")
    is_ranked = data.correlation != "pearson"
    if not (is_ranked or is_by_subject or data.adjusted or data.hidden or data.data_type != "continuous"):
        for k in np.unique(groups):
            rows = values[groups == k]
            means = np.ma.masked_invalid(rows).mean(axis=0).filled(0.0) if fit.means is None else fit.means[k]
            yield k, rows - means
        return
    level = str(data.level) if is_by_subject else "auto"
    given = DesignOptions(
        order=list(np.unique(groups)),
        level=level,
        autocorrelation=False,
        data_type=data.data_type,
        hidden=data.hidden,
        is_exact=True,
    )
    table = pd.DataFrame(values, columns=fit.network.variables)
    sample = describe(
        table, groups, subjects if is_by_subject else None, covariates if data.adjusted else None, depth, given
    )
    for k, members in zip(sample.design.groups.labels, sample.design.members, strict=True):
        group = transform(sample, members, is_ranked)
        rows = group.rows if is_ranked else group.rows * np.sqrt(group.variances)
        yield k, rows if group.observed is None else np.where(group.observed, rows, np.nan)


def _group_indices(fit: Fit, y: Any, n_rows: int) -> np.ndarray:
    """Each row's position among the fitted groups."""
    if y is None and len(fit.labels) > 1:
        raise InputError("The model has several groups, so it needs y, each row's group.")
    codes, labels = factorize(y, n_rows)
    if y is None:
        return codes
    index = {label: k for k, label in enumerate(fit.labels)}
    if unseen := [label for label in labels if label not in index]:
        raise InputError(
            f"The model was not fitted on group {listing(unseen)}. In cross-validation, pass "
            "cv=StratifiedKFold() so that every fold has every group."
        )
    return np.array([index[label] for label in labels])[codes]
