"""The sample sheet, and its join with the rows or the files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jointggm.arrays import Ints
from jointggm.errors import InputError, listing
from jointggm.io.blocks import Block, distinct, find
from jointggm.io.delimited import Request, key
from jointggm.io.formats import read_sheet


def read_samples(path: Path, wanted: list[str]) -> pd.DataFrame:
    """All its cells as text. "n/a" is how a BIDS sheet says that a value is missing."""
    sheet = read_sheet(path, Request(wanted, as_text=None, header=True))
    cells = sheet.cells.dropna(how="all").dropna(how="all", axis=1)
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    cells = cells.set_axis(distinct([sheet.header[n] for n in cells.columns], []), axis=1)
    return cells.astype(object).where(cells != "n/a", None).drop_duplicates().reset_index(drop=True)


def join_rows(block: Block, sheet: pd.DataFrame, title: str | None, notes: list[str]) -> Ints:
    """Each row's line in the sheet, or −1."""
    own = [block.samples] * bool(block.samples) + [column.fillna("").tolist() for column in block.columns.values()]
    if not own:
        has_names = block.path.suffix not in (".npy", ".npz") and any(column.is_unique for _, column in sheet.items())
        if len(sheet) != len(block.values) or has_names:
            raise InputError(
                f"{block.path} does not name its {len(block.values):,} samples as the sheet names its {len(sheet):,}. "
                "Give the two a column of the same name, or put the names first."
            )
        notes.append("The samples have no names, so they were matched to the sheet by position.")
        return np.arange(len(sheet))
    pairs = [(column, names or []) for names in own for column in _candidates(sheet, title)]
    column, names = max(pairs, key=lambda pair: len(set(map(key, sheet[pair[0]].dropna())) & set(map(key, pair[1]))))
    index = _index(sheet[column], [key(name) for name in sheet[column].fillna("")])
    return _reported(np.array([index.get(key(name), -1) for name in names]), names, sheet[column], notes)


def join_files(blocks: list[Block], sheet: pd.DataFrame, title: str | None, notes: list[str]) -> tuple[Ints, pd.Series]:
    """Each file's line in the sheet, or −1, and the sheet's column of names. A name is looked for within the file's."""
    files = [_words(block.part) for block in blocks]
    common = set.intersection(*map(set, files))
    found = {}
    for column in _candidates(sheet, title):
        known = {_words(name) for name in sheet[column].dropna()}
        found[column] = [_longest_within(words, known, common) for words in files]
    column = max(found, key=lambda column: len({names[0] for names in found[column] if len(names) == 1}))
    if unclear := [block.part for block, names in zip(blocks, found[column], strict=True) if len(names) > 1]:
        raise InputError(
            f"The name {unclear[0]!r} fits several lines of column {column!r}. Put the files' names in the sheet."
        )
    index = _index(sheet[column], [_words(name) for name in sheet[column].fillna("")])
    lines = np.array([index[names[0]] if names else -1 for names in found[column]])
    return _reported(lines, [block.part for block in blocks], sheet[column], notes), sheet[column]


def _candidates(sheet: pd.DataFrame, title: str | None) -> list[str]:
    if title is None:
        return list(sheet.columns)
    if (position := find(list(sheet.columns), title)) is None:
        raise InputError(f"`sample_column` is {title!r}, but the sheet has {listing(sheet.columns)}.")
    return [sheet.columns[position]]


def _words(name: str) -> tuple[str, ...]:
    """So that "sub-007" is found in "sub_7_rest", and "sub-1" is not in "sub-10"."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def _longest_within(words: tuple[str, ...], known: set[tuple[str, ...]], common: set[str]) -> list[tuple[str, ...]]:
    for length in range(len(words), 0, -1):
        runs = {words[first : first + length] for first in range(len(words) - length + 1)} & known
        if runs:
            return [run for run in runs if not set(run) <= common] or list(runs)
    return [name for name in known if name[: len(words)] == words]  # The sheet may give the file's ending too.


def _index(column: pd.Series, keys: Sequence[object]) -> dict[object, int]:
    index: dict[object, int] = {}
    for line, name in enumerate(keys):
        if name and index.setdefault(name, line) != line:
            raise InputError(
                f"Column {column.name!r} of the sheet has {column[line]!r} more than once, so it cannot name "
                "the samples. "
                "Remove the repeat, or name another with `sample_column`."
            )
    return index


def _reported(lines: Ints, names: list[str], column: pd.Series, notes: list[str]) -> Ints:
    if (lines < 0).all():
        raise InputError(
            f"No column of the sheet has any of the names {listing(names)}. Column {column.name!r} has "
            f"{listing(column)}."
        )
    notes.append(f"Joined the sample sheet by its column {column.name!r}.")
    if (lines < 0).any():
        notes.append(
            f"Left out, as not in the sheet: {listing(dict.fromkeys(np.array(names, dtype=object)[lines < 0]))}."
        )
    if len(unused := column.drop(lines[lines >= 0]).dropna()):
        notes.append(f"In the sheet but not in the data: {listing(unused)}.")
    return lines
