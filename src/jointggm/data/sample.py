"""The checked rows, with all that is known of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.covariates import design_matrix
from jointggm.data.groups import Groups, encode_groups, factorize
from jointggm.data.rows import numeric_rows
from jointggm.errors import InputError, listing

SERIES_ROWS = 10  # From this many rows each, subjects are time series.
MAX_VARIABLES = 200_000


class Sample(NamedTuple):
    values: Floats  # (n, p) NaN where missing. Within a group or a subject, rows are in their order of time.
    variables: list[str]
    groups: Groups
    codes: Ints  # (n,) Each row's group.
    subjects: Ints | None = None
    is_series: bool = False  # Each subject is then centred and scaled on its own.
    covariates: Floats | None = None  # (n, c) A design matrix.
    notes: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "Sample":
        return self._replace(
            values=self.values.take(rows, axis=0),
            codes=self.codes[rows],
            subjects=None if self.subjects is None else self.subjects[rows],
            covariates=None if self.covariates is None else self.covariates[rows],
        )

    def members(self) -> list[Ints]:
        """Each group's rows, with those of one subject together."""
        keys = [self.codes] if self.subjects is None else [self.subjects, self.codes]
        counts = np.bincount(self.codes, minlength=len(self.groups.labels))
        return np.split(np.lexsort(keys), np.cumsum(counts)[:-1])

    def runs(self, members: Ints) -> list[slice]:
        """Where each subject's rows are among those of one group. With no subjects, the group is one run."""
        changes = [] if self.subjects is None else (np.flatnonzero(np.diff(self.subjects[members])) + 1).tolist()
        return [slice(*ends) for ends in zip([0, *changes], [*changes, len(members)], strict=True)]


def make_sample(X: Any, y: Any, order: Sequence[Any] | None, subjects: Any = None, covariates: Any = None) -> Sample:
    values, variables = numeric_rows(X)
    if len(variables) > MAX_VARIABLES:
        raise InputError(
            f"{len(variables):,} variables are past the limit of {MAX_VARIABLES:,}. Are the samples in rows?"
        )
    if is_correlation_matrix(values):
        raise InputError("X is a correlation matrix, not samples. Pass it to `fit_covariances`, with its sample size.")
    sample = Sample(values, variables, *encode_groups(y, len(values), order))
    notes = list[str]()
    if subjects is not None:
        sample = _with_subjects(sample, subjects, notes)
    if covariates is not None:
        sample = sample._replace(covariates=design_matrix(covariates, len(values), notes))
    if np.isnan(values[:, 0]).any() and (is_empty := np.isnan(values).all(axis=1)).any():
        notes.append(f"Left out {is_empty.sum():,} rows in which every variable is missing.")
        sample = sample.take(np.flatnonzero(~is_empty))
    return sample._replace(notes=tuple(notes))


def check_group_sizes(sample: Sample, least: int = 2) -> None:
    counts = np.bincount(sample.codes, minlength=len(sample.groups.labels))
    if (counts < least).any():
        found = "there is only 1 sample" if counts.min() == 1 else "there are fewer"
        raise InputError(
            f"Each group needs at least {least} rows, but {found} in {listing(sample.groups.labels[counts < least])}."
        )


def _with_subjects(sample: Sample, subjects: Any, notes: list[str]) -> Sample:
    codes, labels = factorize(subjects, len(sample.values), "`subjects`", "subject")
    lengths = np.unique(codes * len(sample.groups.labels) + sample.codes, return_counts=True)[1]
    if is_series := bool(np.median(lengths) >= SERIES_ROWS):
        notes.append(f"Centred and scaled each of the {len(labels):,} subjects' series on its own.")
    return sample._replace(subjects=codes, is_series=is_series)


def is_correlation_matrix(values: Floats) -> bool:
    """Whole, or only one triangle."""
    if not len(values) == values.shape[1] > 2 or (np.abs(values.diagonal() - 1.0) > 1e-6).any():
        return False
    is_mirrored = np.isnan(values) | np.isnan(values.T) | np.isclose(values, values.T, atol=0.011)
    return bool(is_mirrored.all() and not (np.abs(values) > 1.0 + 1e-6).any() and (values % 1.0 > 0.0).any())
