"""From the user's arguments to a `Sample`: the one place that fills in what the user left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointggm import options
from jointggm.data.autocorrelation import decide_autocorrelation
from jointggm.data.covariates import covariate_table, encode_covariates, varying_within
from jointggm.data.data_types import DATA_TYPES
from jointggm.data.design import Design, Sample
from jointggm.data.factors import MOST_FACTORS, with_hidden_factors
from jointggm.data.groups import encode_groups, factorize
from jointggm.data.levels import LEVELS, at_level, decide_level
from jointggm.data.measuring import measure
from jointggm.data.mistakes import check_grouping, refuse_matrices
from jointggm.data.outliers import with_wild_rows_pulled_in
from jointggm.data.redundancy import without_redundant_columns
from jointggm.data.rows import numeric_rows
from jointggm.errors import InputError, listing
from jointggm.runtime.blas import single_threaded_blas


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """What the user says about the rows. The fields are the public parameters of these names."""

    order: Any = None
    level: str = "auto"
    autocorrelation: Any = "auto"
    data_type: Any = "auto"
    hidden: Any = 0
    # These two follow from the rest of the call.
    is_exact: bool = field(default=False, repr=False)  # Whether the values as they are were asked for.
    is_for_test: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data_type, Mapping):
            options.choice("data_type", self.data_type, ("auto", *DATA_TYPES))
        if not options.is_auto(self.hidden) and options.count("hidden", self.hidden, 0) > MOST_FACTORS:
            raise InputError(f"`hidden` must be 'auto', or at most {MOST_FACTORS}, not {self.hidden}.")
        options.choice("level", self.level, ("auto", *LEVELS))
        if not options.is_auto(self.autocorrelation) and not isinstance(self.autocorrelation, bool | np.bool_):
            raise InputError(f"`autocorrelation` must be 'auto', True or False, not {self.autocorrelation!r}.")


def describe(
    X: Any,
    y: Any = None,
    subjects: Any = None,
    covariates: Any = None,
    depth: Any = None,
    given: DesignOptions | None = None,
) -> Sample:
    """Check the arguments of `fit`, and settle what `given` leaves open. Each such choice is a `Decision`."""
    given = given or DesignOptions()
    values, variables = numeric_rows(X)
    groups, codes = encode_groups(y, len(values), given.order)
    sample = Sample(values, variables, Design(groups, codes, np.arange(len(values)), len(values)))
    refuse_matrices(sample)
    sample = check_grouping(sample)
    if subjects is not None:
        sample = sample.with_design(subjects=factorize(subjects, len(values), "`subjects`", "subject")[0])
    sample = _without_empty_rows(sample)
    sample.design.require_rows(2)
    sample = measure(sample, given.data_type, depth, given.is_exact, equal_depths=given.is_for_test)
    sample = _with_level(sample, given.level)
    with single_threaded_blas():
        sample = without_redundant_columns(sample, given.is_exact)
    if not given.is_exact:
        sample = with_wild_rows_pulled_in(sample)
    if covariates is not None:
        sample = _with_covariates(sample, covariates, given.is_for_test)
    sample = at_level(sample)
    sample.design.require_rows(2)
    if given.hidden != 0:
        with single_threaded_blas():
            sample = with_hidden_factors(sample, given.hidden)
    if options.is_auto(given.autocorrelation):
        return decide_autocorrelation(sample)
    return sample.with_design(is_autocorrelated=bool(given.autocorrelation))


def with_whole_rows(sample: Sample) -> Sample:
    """For a method that can use no other. A variable that a group lacks altogether does not count against a row."""
    missing = np.isnan(sample.values)
    if not missing.any():
        return sample
    is_absent = np.any([missing[rows].all(axis=0) for rows in sample.design.members], axis=0)
    has_gap = missing[:, ~is_absent].any(axis=1)
    whole = sample.without_rows(has_gap, "with missing cells: this method needs whole rows")
    if whole.design.group_sizes.min() < 2:
        raise InputError("This method needs complete rows, and a group has fewer than two. Use differential CLIME.")
    return whole


def _without_empty_rows(sample: Sample) -> Sample:
    if not np.isnan(sample.values[:, 0]).any():
        return sample
    return sample.without_rows(np.isnan(sample.values).all(axis=1), "in which every variable is missing")


def _with_level(sample: Sample, level: str) -> Sample:
    if sample.design.subjects is None:
        if level != "auto":
            raise InputError("`level` says how to treat each subject's rows, so it needs `subjects`.")
        return sample
    if level != "auto":
        return sample.with_design(level=level)
    decision = decide_level(sample.design)
    return sample.with_design(level=decision.value).with_decision(decision)


def _with_covariates(sample: Sample, covariates: Any, is_for_test: bool) -> Sample:
    design = sample.design
    table = covariate_table(covariates, design.n_given)
    encoded = encode_covariates(table).take(design.positions)
    table = table.iloc[design.positions]
    in_groups = varying_within(table, design.codes)
    if not in_groups.any():
        raise InputError(
            f"The `covariates` {listing(table.columns)} have one value throughout each group, so adjusting for them "
            "can change nothing. If they tell the groups apart, no difference can be put down to the groups alone. "
            "Leave them out."
        )
    if not in_groups.all():
        sample = sample.with_caution(
            f"Adjusting for {listing(table.columns[~in_groups])} has no effect, because each group has one value "
            "of it throughout. Leave it out of `covariates`."
        )
    is_active = varying_within(table, design.series) if design.level == "within" else in_groups
    if (of_subjects := in_groups & ~is_active).any() and not is_for_test:
        sample = sample.with_caution(
            f"Adjusting for {listing(table.columns[of_subjects])} has no effect on a network within subjects, "
            "because each subject has one value of it throughout. Leave it out of `covariates`, or set `level` to "
            "'between'. Only a comparison of the groups allows for it."
        )
    for note in _adjustment_notes(table.loc[:, is_active], "subject" if design.level == "within" else "group"):
        sample = sample.with_note(note)
    if len(gappy := table.columns[table.isna().any() & is_active]):
        sample = sample.with_caution(
            f"Rows in which {listing(gappy)} is missing cannot be adjusted for its value. If it has a strong effect, "
            "they make false edges, so leave them out."
        )
    return sample.with_design(covariates=encoded)


def _adjustment_notes(table: Any, unit: str) -> list[str]:
    is_number = table.columns.isin(table.select_dtypes(["number", "bool"], exclude="timedelta").columns)
    kinds = {"numbers": table.columns[is_number], "categories": table.columns[~is_number]}
    described = " and ".join(f"{listing(names)} as {kind}" for kind, names in kinds.items() if len(names))
    notes = [f"Adjusted within each {unit} for {described}."] if described else []
    if len(gappy := table.columns[table.isna().any()]):
        notes.append(f"Where {listing(gappy)} is missing, that was adjusted for as a category of its own.")
    return notes
