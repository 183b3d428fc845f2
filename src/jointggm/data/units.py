"""The units that resampling keeps whole: subjects, stretches of a time series, or single rows."""

from functools import cached_property

import numpy as np

from jointggm.arrays import Bools, Ints
from jointggm.data.sample import Sample


class Units:
    """Units that span the same groups form a stratum, and every resample keeps the sizes of the strata."""

    def __init__(self, sample: Sample, block_length: int, least: int = 2) -> None:
        """Subjects are the units if each group has at least `least` of them."""
        self.codes = sample.codes
        members = sample.members()
        self.kind = "rows"
        self.of_row = np.arange(len(sample.codes))
        if sample.subjects is not None and min(len(sample.runs(rows)) for rows in members) >= least:
            self.kind = "subjects"
            self.of_row = np.unique(sample.subjects, return_inverse=True)[1]
        elif block_length > 1:
            self.kind = "blocks"
            count = 0
            for series in (rows[run] for rows in members for run in sample.runs(rows)):
                n_blocks = min(max(len(series) // block_length, least), len(series))
                self.of_row[series] = count + np.arange(len(series)) * n_blocks // len(series)
                count = count + n_blocks
        self.lengths = np.bincount(self.of_row)
        self.n_groups = len(members)
        self.cells, self.cell_of_row = np.unique(self.of_row * self.n_groups + sample.codes, return_inverse=True)

    @cached_property
    def strata(self) -> list[Ints]:
        units, groups = np.divmod(self.cells, self.n_groups)
        signatures = np.add.reduceat(
            np.random.default_rng(0).integers(2**40, size=self.n_groups)[groups],
            np.flatnonzero(np.diff(units, prepend=-1)),
        )
        order = np.argsort(signatures, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(signatures[order])) + 1)

    @property
    def is_paired(self) -> bool:
        return len(self.cells) > len(self.lengths)

    def bootstrap(self, rng: np.random.Generator) -> Ints:
        """Rows, drawn unit by unit with replacement."""
        drawn = np.concatenate([units[rng.integers(len(units), size=len(units))] for units in self.strata])
        if self.kind == "rows":
            return drawn
        lengths = self.lengths[drawn]
        firsts = np.cumsum(self.lengths) - self.lengths
        within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        rows: Ints = np.argsort(self.of_row, kind="stable")[np.repeat(firsts[drawn], lengths) + within]
        return rows

    def subsample(self, share: float, rng: np.random.Generator) -> Bools:
        """Whether each row is among a share of the units."""
        drawn = [rng.choice(units, max(round(share * len(units)), 1), replace=False) for units in self.strata]
        return np.isin(self.of_row, np.concatenate(drawn))

    def folds(self, count: int, rng: np.random.Generator) -> Ints:
        """Each row's fold. A time series is cut into consecutive stretches."""
        folds = np.empty(len(self.lengths), dtype=np.int64)
        dealt = 0
        for units in self.strata:
            places = np.arange(len(units))
            folds[units] = (
                places * count // len(units) if self.kind == "blocks" else (dealt + rng.permutation(places)) % count
            )
            dealt += len(units)
        return folds[self.of_row]

    def shuffle(self, rng: np.random.Generator) -> Ints:
        """A permutation of the cells, each one unit's rows in one group, that leaves the design as it is.

        A unit in several groups exchanges its own cells. The units in one group exchange theirs with each other.
        """
        units = self.cells // self.n_groups
        pools = np.where(np.bincount(units)[units] > 1, units, -1)
        permutation = np.empty(len(units), dtype=np.int64)
        permutation[np.argsort(pools, kind="stable")] = np.lexsort((rng.random(len(units)), pools))
        return permutation

    def shuffled_codes(self, rng: np.random.Generator) -> Ints:
        """Each row's group under such a permutation."""
        codes: Ints = (self.cells % self.n_groups)[self.shuffle(rng)][self.cell_of_row]
        return codes
