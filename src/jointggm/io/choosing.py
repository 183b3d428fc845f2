"""From the numbers of a file to the variables that are fitted: leave out, clear codes, log, and keep the top."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jointggm import options
from jointggm.arrays import Floats, Ints
from jointggm.data.counts import log_expression
from jointggm.data.data_types import Recognised, counts_behind, recognise
from jointggm.data.measuring import WholeTable
from jointggm.errors import InputError, listing
from jointggm.io import counts
from jointggm.io import variables as cleaning
from jointggm.io.blocks import Block, dense
from jointggm.io.codes import Codes
from jointggm.io.headers import key

_SAMPLE_CELLS = 2_000_000


class Choice(NamedTuple):
    """The parameters of `read_table` of these names."""

    ignore: list[str]
    variables: list[str] | None
    top: int | None
    log: bool
    data_type: str
    depth: Floats | None


class Chosen(NamedTuple):
    X: pd.DataFrame
    depth: Floats | WholeTable | None  # For a fit of `unlogged`, or else of `X`.
    unlogged: pd.DataFrame | None = None  # The counts, if `X` holds their logarithms.


class _Columns(NamedTuple):
    values: Any  # Dense or sparse.
    names: list[str]

    def keep(self, places: Sequence[int]) -> "_Columns":
        if list(places) == list(range(len(self.names))):
            return self
        return _Columns(self.values[:, list(places)], [self.names[n] for n in places])


def choose_variables(block: Block, choice: Choice, codes: Codes, groups: Ints, notes: list[str]) -> Chosen:
    whole = _without_non_variables(block, choice, notes)
    whole_table = None
    if choice.log or choice.top is not None or choice.variables is not None:
        whole_table = _whole_table(whole.values, choice, codes, groups)
    columns = whole if choice.variables is None else whole.keep(cleaning.named(whole.names, choice.variables, notes))
    if not issparse(columns.values):
        codes.clear(columns.values, columns.names, notes)
    depth = None if whole_table is None else whole_table.depth
    if choice.log and depth is None:
        columns = columns._replace(values=cleaning.logarithms(columns.values, columns.names, notes))
    if choice.top is not None and options.count("top", choice.top) < len(columns.names):
        columns = columns.keep(_top(columns.values, choice.top, depth, notes))
    X = pd.DataFrame(dense(columns.values, block.path), columns=columns.names, copy=False)
    for_fit: Floats | WholeTable | None = choice.depth
    if choice.depth is None and (depth is not None or not choice.log):
        for_fit = whole_table
    if not choice.log or depth is None:
        return Chosen(X, for_fit)
    notes.append("The values are counts, so their logarithms, log2, allow for each row's depth.")
    return Chosen(_corrected_logarithms(X, depth, groups), for_fit, X)


def _without_non_variables(block: Block, choice: Choice, notes: list[str]) -> _Columns:
    columns = _Columns(block.values, block.variables or [])
    if choice.ignore:
        known = set(map(key, [*block.columns, *block.left_out, *columns.names]))
        if unknown := [name for name in choice.ignore if key(name) not in known]:
            raise InputError(
                f"`ignore` names {listing(unknown)}, but the variables are {listing(columns.names)}. "
                "It can name a sample only where samples are columns."
            )
        ignored = set(map(key, choice.ignore))
        columns = columns.keep([n for n, name in enumerate(columns.names) if key(name) not in ignored])
        notes.append(f"Left out as asked: {listing(choice.ignore)}.")
    if choice.variables is None and not issparse(columns.values):
        columns = columns.keep(cleaning.without_identifiers(columns.values, columns.names, notes))
    if not columns.names:
        raise InputError("No variables are left.")
    return columns


def _whole_table(values: Any, choice: Choice, codes: Codes, groups: Ints) -> WholeTable | None:
    """What all the variables show. It has a depth only if they surely are counts."""
    if not issparse(values):
        values = codes.cleared(values)
    found = None
    if choice.data_type == "counts" or (choice.data_type == "auto" and choice.depth is not None):
        is_logged = counts_behind(_some_rows(values)) is not None
        found = Recognised("counts", "The table was read as counts.", is_logged=is_logged)
    elif choice.data_type == "auto":
        found = recognise(_some_rows(values))
    if found is None:
        return None
    if found.data_type != "counts" or not found.is_clear or found.is_logged:
        return WholeTable(found, None)
    if (values.min() if issparse(values) else np.nanmin(values)) < 0.0:
        raise InputError("`data_type` or `depth` says that the values are counts, but some are negative.")
    return WholeTable(found, counts.depth_of(values, groups) if choice.depth is None else choice.depth)


def _some_rows(values: Any) -> Floats:
    some = values[:: 1 + values.shape[0] * values.shape[1] // _SAMPLE_CELLS]
    return np.asarray(some.toarray() if issparse(some) else some, dtype=float)


def _top(values: Any, count: int, depth: Floats | None, notes: list[str]) -> list[int]:
    if depth is not None:
        scores = counts.variation_beyond_noise(values, depth)
    else:
        scores = counts.variances(values) if issparse(values) else cleaning.variances(values)
    measure = "largest variance" if depth is None else "most variation beyond that of depth and counting"
    notes.append(f"Kept the {count:,} of {values.shape[1]:,} variables with the {measure}.")
    return sorted(np.argsort(-scores, kind="stable")[:count].tolist())


def _corrected_logarithms(X: pd.DataFrame, depth: Floats, groups: Ints) -> pd.DataFrame:
    """A row of no depth is missing."""
    logs = np.full(X.shape, np.nan)
    has_depth = depth > 0.0
    logs[has_depth] = log_expression(X.to_numpy()[has_depth], depth[has_depth], groups[has_depth]).logs / np.log(2.0)
    return pd.DataFrame(logs, columns=X.columns, copy=False)
