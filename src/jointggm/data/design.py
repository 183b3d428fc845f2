"""Every fact about the rows. `describe` makes a `Design`, and nothing after it guesses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.data.covariates import Covariates
from jointggm.data.groups import Groups
from jointggm.errors import InputError, listing
from jointggm.results.records import Decision


class Factors(NamedTuple):
    scores: Floats  # (n, r)
    loadings: Floats  # (p, r) On standardised variables.


@dataclass(frozen=True, eq=False)
class Design:
    """Within a group or a subject, the rows are in their order of time."""

    groups: Groups
    codes: Ints  # (n,) Each row's group.
    positions: Ints  # (n,) Each row's place in the user's table.
    n_given: int  # The rows of that table.
    subjects: Ints | None = None  # (n,)
    level: str | None = None  # With subjects: one of `LEVELS`.
    covariates: Covariates | None = None
    factors: Factors | None = None  # Hidden ones, of the whole sample. They are the last of the `covariates`.
    is_autocorrelated: bool = False
    data_type: str | Mapping[str, str] = "continuous"  # Of the user's table. Counts and compositions become logarithms.
    noise_shares: Floats | None = None  # (2, K, p) Of counts: the last two fields of `counts.Expression`.
    decisions: tuple[Decision, ...] = ()
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()

    @property
    def group_sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.groups.labels))

    @cached_property
    def members(self) -> list[Ints]:
        """Each group's rows, with those of one subject together."""
        keys = [self.codes] if self.subjects is None else [self.subjects, self.codes]
        return np.split(np.lexsort(keys), np.cumsum(self.group_sizes)[:-1])

    @property
    def series(self) -> Ints:
        """Each row's series, from 0: the rows of one subject in one group. With no subjects, the group."""
        if self.subjects is None:
            return self.codes
        return np.unique(self.subjects * len(self.groups.labels) + self.codes, return_inverse=True)[1]

    def series_starts(self, members: Ints) -> Ints:
        """Where each series starts among the members of one group."""
        if self.subjects is None:
            return np.zeros(1, dtype=np.int64)
        return np.flatnonzero(np.diff(self.subjects[members], prepend=-1))

    @property
    def n_factors(self) -> int:
        return 0 if self.factors is None else self.factors.loadings.shape[1]

    @property
    def is_adjusted(self) -> bool:
        """Whether the user gave covariates."""
        known = self.covariates
        return known is not None and bool(known.columns.shape[1] > self.n_factors or known.categories.any())

    def given_rows(self, values: Floats) -> Floats:
        """With a row for each of the user's, and NaN in those that were left out."""
        placed = np.full((self.n_given, values.shape[1]), np.nan)
        placed[self.positions] = values
        return placed

    def covariates_of(self, rows: Ints) -> Covariates | None:
        return None if self.covariates is None else self.covariates.take(rows)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            codes=self.codes[rows],
            positions=self.positions[rows],
            subjects=None if self.subjects is None else self.subjects[rows],
            covariates=self.covariates_of(rows),
        )

    def require_rows(self, least: int) -> None:
        """Refuse a group with fewer."""
        sizes = self.group_sizes
        if sizes.min() < least:
            found = "there is only 1 sample" if sizes.min() == 1 else "there are fewer"
            small = listing(self.groups.labels[sizes < least])
            raise InputError(f"Each group needs at least {least} rows, but {found} in {small}.")


@dataclass(frozen=True, eq=False)
class Sample:
    """The checked rows, and their design."""

    values: Floats  # (n, p) NaN where missing.
    variables: list[str]
    design: Design

    @property
    def contents(self) -> tuple[Any, ...]:
        """All that a result depends on, without what is cached."""
        design = self.design
        facts = (design.level, design.is_autocorrelated, design.positions, design.noise_shares)
        return self.values, self.variables, design.groups, design.codes, design.subjects, design.covariates, facts

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values.take(rows, axis=0), design=self.design.take(rows))

    def with_design(self, **changes: Any) -> Self:
        return replace(self, design=replace(self.design, **changes))

    def with_note(self, note: str) -> Self:
        return self.with_design(notes=(*self.design.notes, note))

    def with_caution(self, caution: str) -> Self:
        return self.with_design(cautions=(*self.design.cautions, caution))

    def with_decision(self, decision: Decision) -> Self:
        """One that makes a difference to the rows is among the notes too."""
        decided = self.with_design(decisions=(*self.design.decisions, decision))
        return decided if decision.value is False else decided.with_note(decision.evidence)

    def without_rows(self, is_dropped: Any, reason: str) -> Self:
        """`reason` finishes the note "Left out 3 rows"."""
        if not is_dropped.any():
            return self
        return self.take(np.flatnonzero(~is_dropped)).with_note(f"Left out {is_dropped.sum():,} rows {reason}.")
