"""Samples that are wild in most variables at once, as a failed array or a careless answer sheet is."""

from dataclasses import replace

import numpy as np

from jointggm.arrays import Floats
from jointggm.data.design import Sample
from jointggm.data.standardising import standardise

_FEW = 10  # With fewer rows or variables, nothing can be said of a typical distance.
_DEVIATIONS = 5.0  # Of the rows' log distances.
_LEAST_FACTOR = 2.0  # Over the typical distance.
_MOST_NAMED = 6


def with_wild_rows_pulled_in(sample: Sample) -> Sample:
    """Each is moved toward its group's mean until it is at the limit, so a row just past that barely changes."""
    design = sample.design
    if design.level == "within" or len(sample.variables) < _FEW:
        return sample
    excesses = np.ones(len(sample.values))
    for members in design.members:
        if len(members) >= _FEW:
            excesses[members] = _excesses(sample.values.take(members, axis=0))
    wild = np.flatnonzero(excesses > 1.0)
    if not len(wild):
        return sample
    numbers = [f"{row + 1:,}" for row in design.positions[wild[np.argsort(-excesses[wild])]]]
    rest = f" and {len(wild) - _MOST_NAMED:,} more" if len(wild) > _MOST_NAMED else ""
    rows = f"row{'s' if len(wild) > 1 else ''} {', '.join(numbers[:_MOST_NAMED])}{rest}"
    values = sample.values.copy()
    for k in np.unique(design.codes[wild]):
        own = wild[design.codes[wild] == k]
        means = standardise(values[(design.codes == k) & (excesses <= 1.0)]).means
        values[own] = means + (values[own] - means) / excesses[own, None]
    return replace(sample, values=values).with_note(f"Far out in most variables, and so pulled in: {rows}.")


def _excesses(values: Floats) -> Floats:
    """Each row's distance over the limit, if that is above 1. A distance is a median, which no few cells decide."""
    columns = standardise(values)
    squares = np.einsum("ni,ni->n", columns.rows, columns.rows)
    if not squares.max() > _LEAST_FACTOR**2 * np.median(squares):  # Spares most tables the sorting.
        return np.ones(len(values))
    is_varying = columns.variances > 0.0
    sizes = np.abs(columns.rows[:, is_varying])
    distances = np.log(np.maximum(np.median(sizes, axis=1), 1e-9))
    typical = np.median(distances)
    spread = np.quantile(distances, 0.9) - typical
    limit = typical + max(_DEVIATIONS * spread / 1.28, np.log(_LEAST_FACTOR))  # 1.28 is the normal's 90% point.
    return np.asarray(np.exp(np.maximum(distances - limit, 0.0)))
