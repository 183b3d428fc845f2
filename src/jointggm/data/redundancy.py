"""Columns that others determine exactly: duplicates, and combinations of a few such as a total score."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints
from jointggm.data.design import Sample
from jointggm.errors import listing

_LEAST_ROWS = 12  # With fewer, ratings repeat each other by chance.
_MOST_VARIABLES = 1000  # Among which combinations are looked for.
_FEW_TERMS = 5  # More must all have one weight, as in a total. Smooth signals are combinations of many in any case.
_EXACT = 1e-9  # A share of variance that rounding could have left.
_MOST_NAMED = 6


def without_redundant_columns(sample: Sample, is_exact: bool) -> Sample:
    """Such a column becomes missing, so it keeps its place and gets no edges."""
    found = _redundant(sample.values) if len(sample.values) >= _LEAST_ROWS else {}
    if not found:
        return sample
    names = np.array(sample.variables, dtype=object)
    causes = [
        f"{names[j]!r} {'repeats' if len(terms) == 1 else 'is a combination of'} {listing(names[terms], 3)}"
        for j, terms in list(found.items())[:_MOST_NAMED]
    ]
    if len(found) > _MOST_NAMED:
        causes.append(f"and {len(found) - _MOST_NAMED:,} more")
    if is_exact:
        return sample.with_note(f"Redundant, which makes edges, but fitted as asked: {'; '.join(causes)}.")
    values = sample.values.copy()
    values[:, list(found)] = np.nan
    return replace(sample, values=values).with_note(f"Redundant, and so left without edges: {'; '.join(causes)}.")


def _redundant(values: Floats) -> dict[int, Ints]:
    """Each redundant column, and those that determine it."""
    size = values.shape[1]
    if not _may_be_redundant(values[:: max(len(values) // (2 * size + 50), 1)]):
        return {}
    units = _unit_columns(values)
    found = _duplicates(units)
    is_left = np.asarray(units.any(axis=0))
    is_left[list(found)] = False
    left = np.flatnonzero(is_left)
    complete = values[:, left][~np.isnan(values[:, left]).any(axis=1)]
    if 2 < len(left) <= min(len(complete) - _LEAST_ROWS, _MOST_VARIABLES):
        found |= {int(left[j]): left[terms] for j, terms in _combinations(complete).items()}
    return found


def _may_be_redundant(some_rows: Floats) -> bool:
    """A quick look. What holds for all rows holds for some."""
    n_rows, size = some_rows.shape
    if size >= min(n_rows, _MOST_VARIABLES) or np.isnan(some_rows).any():
        return True
    units = _unit_columns(some_rows)
    return bool(scipy.linalg.lapack.dpstrf(units.T @ units, tol=_EXACT)[2] < size)


def _unit_columns(values: Floats) -> Floats:
    """Centred and of length 1, with zero for a missing cell and for a constant."""
    is_missing = np.isnan(values)
    with np.errstate(over="ignore", invalid="ignore"):
        centred = values - np.fmax.reduce(values)
        centred[is_missing] = 0.0
        centred -= centred.sum(axis=0) / np.maximum(len(values) - is_missing.sum(axis=0), 1)
        centred[is_missing] = 0.0
        lengths = np.sqrt(np.einsum("ni,ni->i", centred, centred))
        centred /= np.where(lengths > 0.0, lengths, np.inf)
    return centred


def _duplicates(units: Floats) -> dict[int, Ints]:
    """Equal columns, up to units and sign, are neighbours when sorted by any one projection."""
    projections = np.abs(np.random.default_rng(0).standard_normal(len(units)) @ units)
    order = np.argsort(projections)
    order = order[projections[order] > 0.0]
    is_near = np.diff(projections[order]) < 10.0 * np.sqrt(_EXACT)
    pairs = np.column_stack([order[:-1], order[1:]])[is_near]
    is_same = np.abs(np.einsum("ni,ni->i", units[:, pairs[:, 0]], units[:, pairs[:, 1]])) > 1.0 - _EXACT
    runs: list[list[int]] = []
    for first, second in pairs[is_same].tolist():
        if runs and runs[-1][-1] == first:
            runs[-1].append(second)
        else:
            runs.append([first, second])
    return {j: np.array([min(run)]) for run in sorted(runs, key=min) for j in sorted(run)[1:]}


def _combinations(complete: Floats) -> dict[int, Ints]:
    """Take out one redundant column at a time, so that a total of subtotals is found too."""
    units = _unit_columns(complete)
    spreads = complete.std(axis=0)
    products = units.T @ units
    left = np.flatnonzero(units.any(axis=0))
    found = {}
    while (relation := _first_relation(products[np.ix_(left, left)])) is not None:
        terms = np.flatnonzero(np.abs(relation) > 1e-4)
        weights = relation[terms] / spreads[left[terms]]
        place = _place_of_total(weights)
        others = np.abs(np.delete(weights, place))
        if len(terms) < 2 or (len(others) > _FEW_TERMS and np.ptp(others) > 1e-3 * others.max()):
            break
        found[int(left[terms[place]])] = left[np.delete(terms, place)]
        left = np.delete(left, terms[place])
    return found


def _first_relation(products: Floats) -> Floats | None:
    """The weights with which the first column that earlier ones determine, and those, sum to zero."""
    factor, _ = scipy.linalg.lapack.dpotrf(products + 1e-3 * _EXACT * np.eye(len(products)), lower=True)
    is_determined = factor.diagonal() < np.sqrt(_EXACT)
    if not is_determined.any():
        return None
    j = int(is_determined.argmax())
    return np.append(scipy.linalg.cho_solve((factor[:j, :j], True), products[:j, j]), -1.0)


def _place_of_total(weights: Floats) -> int:
    """The one term whose sign differs from all the others', or else the last."""
    for is_lone in (weights < 0.0, weights > 0.0):
        if is_lone.sum() == 1:
            return int(is_lone.argmax())
    return len(weights) - 1
