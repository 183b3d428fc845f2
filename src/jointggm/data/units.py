"""The units that resampling keeps whole: subjects, stretches of a time series, or single rows."""

from functools import cached_property

import numpy as np

from jointggm.arrays import Bools, Ints
from jointggm.data.design import Design, Sample


class Units:
    """Units that span the same groups form a stratum, and every resample keeps the sizes of the strata."""

    def __init__(self, design: Design, block_length: int, least: int = 2) -> None:
        """Subjects are the units if each group has at least `least` of them."""
        self.codes = design.codes
        self.n_groups = len(design.members)
        n_series = min(len(design.series_starts(members)) for members in design.members)
        if design.subjects is not None and n_series >= least:
            self.kind = "subjects"
            self.of_row = np.unique(design.subjects, return_inverse=True)[1]
        elif block_length > 1:
            self.kind = "blocks"
            self.of_row = _blocks(design, block_length, least)
        else:
            self.kind = "rows"
            self.of_row = np.arange(len(design.codes))
        self.lengths = np.bincount(self.of_row)
        self.cells, self.cell_of_row = np.unique(self.of_row * self.n_groups + design.codes, return_inverse=True)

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

    def bootstrap(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """The units drawn with replacement. A subject that is drawn twice counts as two."""
        drawn = np.concatenate([units[rng.integers(len(units), size=len(units))] for units in self.strata])
        if self.kind == "rows":
            return sample.take(drawn)
        lengths = self.lengths[drawn]
        firsts = np.cumsum(self.lengths) - self.lengths
        offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        resample = sample.take(np.argsort(self.of_row, kind="stable")[np.repeat(firsts[drawn], lengths) + offsets])
        if self.kind == "blocks":
            return resample
        return resample.with_design(subjects=np.repeat(np.arange(len(drawn)), lengths))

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


def _blocks(design: Design, block_length: int, least: int) -> Ints:
    """Each row's block: a stretch of one series, which is cut into at least `least` of them."""
    blocks = np.empty(len(design.codes), dtype=np.int64)
    count = 0
    for members in design.members:
        for series in np.split(members, design.series_starts(members)[1:]):
            n_blocks = min(max(len(series) // block_length, least), len(series))
            blocks[series] = count + np.arange(len(series)) * n_blocks // len(series)
            count += n_blocks
    return blocks
