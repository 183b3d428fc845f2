"""From counts and compositions to the logarithms of the quantities behind them, which are what is modelled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats, Ints
from jointggm.data import counts
from jointggm.data.closure import row_shifts
from jointggm.data.data_types import DATA_TYPES, Recognised, are_whole, counts_behind, log_base, recognise
from jointggm.data.design import Sample
from jointggm.data.rows import unmasked
from jointggm.errors import InputError, listing
from jointggm.results.records import Decision

_NEARLY_EMPTY = 0.01  # Of the median total.


class WholeTable(NamedTuple):
    """What a reader saw before it left variables out. It can be passed as `depth`."""

    recognised: Recognised
    depth: Floats | None  # Of counts.


def measure(sample: Sample, data_type: Any, depth: Any, is_exact: bool, equal_depths: bool) -> Sample:
    """With `is_exact`, the values are transformed only if the user says what they are."""
    seen = depth.recognised if isinstance(depth, WholeTable) else None
    depths = _checked_depth(depth.depth if isinstance(depth, WholeTable) else depth, sample)
    if options.is_auto(data_type):
        if depth is not None and seen is None:
            data_type = "counts"
        else:
            sample, data_type = _decided(sample, seen or recognise(sample.values), is_exact)
    columns = _columns_by_type(data_type, sample.variables)
    if "counts" not in columns and depth is not None and seen is None:
        raise InputError("`depth` is for counts, and `data_type` says that there are none.")
    if not columns:
        return sample
    if "counts" in columns and (unlogged := counts_behind(_some(sample.values, columns["counts"]))) is not None:
        sample = replace(sample, values=sample.values.copy())
        sample.values[:, columns["counts"]] = unlogged
    is_empty = np.any([_is_nearly_empty(_some(sample.values, own), kind) for kind, own in columns.items()], axis=0)
    if depths is not None:
        is_empty |= depths == 0.0
        depths = depths[~is_empty]
    sample = sample.without_rows(is_empty, f"that are empty, or have under {_NEARLY_EMPTY:.0%} of the median total")
    sample.design.require_rows(2)
    values = sample.values.copy()
    noise_shares = np.zeros((2, len(sample.design.groups.labels), len(sample.variables)))
    for kind, own in columns.items():
        _check_values(sample, kind, own, needs_depth=kind == "compositions" or depths is None)
        if kind == "counts":
            found = _from_counts(_some(sample.values, own), depths, sample.design.codes, equal_depths)
        else:
            found = _from_compositions(_some(sample.values, own), sample.design.codes, equal_depths)
        values[:, own], noise_shares[0][:, own], noise_shares[1][:, own] = found.expression
        sample = sample.with_note(found.note)
    recorded = {name: kind for kind, own in columns.items() for name in np.array(sample.variables)[own].tolist()}
    sample = sample.with_design(data_type=data_type if isinstance(data_type, str) else recorded)
    return replace(sample, values=values).with_design(noise_shares=noise_shares if noise_shares.any() else None)


class _Measured(NamedTuple):
    expression: counts.Expression
    note: str


def _from_counts(values: Floats, depth: Floats | None, codes: Ints, equal_depths: bool) -> _Measured:
    note = "Each count was replaced by the expected logarithm of the expression behind it, given its row's depth."
    if equal_depths:
        totals = np.nansum(values, axis=1) if depth is None else depth
        values, kept = counts.with_equal_depths(values, totals, codes, np.random.default_rng(0))
        depth = None if depth is None else depth * kept
        note += f" For the test, the groups were first thinned to equal depths, which keeps {kept.mean():.0%} of a row."
    if depth is None:
        depth = counts.estimate_depth(values, codes)
    return _Measured(counts.log_expression(values, depth, codes), note)


def _from_compositions(values: Floats, codes: Ints, equal_depths: bool) -> _Measured:
    if np.nanmin(values) == 0.0:
        if np.nanmax(values) > 1.0 and (base := log_base(values)) is not None:
            values = base**values - 1.0  # They were log(1 + share × total).
        if are_whole(values):
            return _from_counts(values, None, codes, equal_depths)
        found = _from_counts(_as_counts(values), None, codes, equal_depths)
        return found._replace(note=f"There are zeros, so each row's least share was taken as one count. {found.note}")
    is_shares = np.nanmin(values) > 0.0 and (np.nanmax(values) <= 1.0 or log_base(values) is None)
    logs = np.log(values) if is_shares else values
    logs = logs - row_shifts(logs, codes)[:, None]
    note = "The network is of the logarithms of the abundances behind the shares, so their fixed total makes no edges."
    no_noise = np.zeros((codes.max() + 1, logs.shape[1]))
    return _Measured(counts.Expression(logs, no_noise, no_noise), note)


def _some(values: Floats, columns: Bools) -> Floats:
    """With no copy if they are all."""
    return values if columns.all() else values[:, columns]


def _as_counts(shares: Floats) -> Floats:
    """A row with no zero may be far above its limit of detection, and is given at least the typical depth."""
    shares = shares / np.nansum(shares, axis=1, keepdims=True)
    least = np.min(shares, axis=1, where=shares > 0.0, initial=1.0)
    has_zero = (shares == 0.0).any(axis=1)
    limits = np.where(has_zero, least, np.minimum(least, np.median(least[has_zero])))
    found: Floats = shares / limits[:, None]
    return found


def _decided(sample: Sample, found: Recognised | None, is_exact: bool) -> tuple[Sample, str]:
    if found is None:
        return sample, "continuous"
    if is_exact:
        caution = (
            f"The values look like {found.data_type}, but were fitted as they are, as the options ask. What ties "
            f"each row together then makes edges. To allow for it, set `data_type` to '{found.data_type}'."
        )
        return sample.with_caution(caution), "continuous"
    if not found.is_clear:
        raise InputError(
            f"{found.evidence} Set `data_type` to 'counts' if that total is a depth to correct for, or to "
            "'continuous' if they are scores or measurements."
        )
    return sample.with_decision(Decision("data_type", found.data_type, found.evidence)), found.data_type


def _columns_by_type(data_type: Any, variables: list[str]) -> dict[str, Bools]:
    """Of the types that are transformed. A variable that a mapping leaves out is continuous."""
    if isinstance(data_type, Mapping):
        by_name = {str(name): options.choice("data_type", kind, DATA_TYPES) for name, kind in data_type.items()}
        if unknown := [name for name in by_name if name not in variables]:
            raise InputError(f"`data_type` names {listing(unknown)}, but the variables are {listing(variables)}.")
        kinds = np.array([by_name.get(name, "continuous") for name in variables])
        return {kind: kinds == kind for kind in DATA_TYPES[1:] if kind in kinds}
    return {} if data_type == "continuous" else {data_type: np.ones(len(variables), dtype=bool)}


def _checked_depth(depth: Any, sample: Sample) -> Floats | None:
    if depth is None:
        return None
    try:
        values = np.asarray(unmasked(depth), dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) != sample.design.n_given:
        raise InputError(f"`depth` must be a number for each of the {sample.design.n_given} rows.")
    values = values[sample.design.positions]
    if (is_bad := ~((values >= 0.0) & (values < np.inf))).any():
        row = sample.design.positions[is_bad.argmax()] + 1
        raise InputError(f"`depth` is negative, infinite or missing in row {row}.")
    return values


def _is_nearly_empty(values: Floats, kind: str) -> Bools:
    totals = np.sum(np.abs(values), axis=1, where=~np.isnan(values))
    return totals <= (_NEARLY_EMPTY * np.median(totals) if kind == "counts" else 0.0)


def _check_values(sample: Sample, kind: str, columns: Bools, needs_depth: bool) -> None:
    if needs_depth and columns.sum() < 3:
        remedy = " Give `depth`." if kind == "counts" else ""
        raise InputError(f"With fewer than three variables, {kind} tell nothing about their dependence.{remedy}")
    if kind == "counts" and (is_negative := (sample.values < 0.0).any(axis=0) & columns).any():
        name = sample.variables[is_negative.argmax()]
        raise InputError(f"`data_type` or `depth` says that {name!r} is counts, but it has a negative value.")
