"""The sample sheet, and its join with the rows or the files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jointggm.arrays import Ints
from jointggm.errors import InputError, listing
from jointggm.io.blocks import Block, counts_rows, distinct, find
from jointggm.io.delimited import Request
from jointggm.io.formats import SUFFIXES, read_sheet
from jointggm.io.headers import key


def read_samples(path: Path, wanted: list[str]) -> pd.DataFrame:
    """All its cells as text. "n/a" is how a BIDS sheet says that a value is missing."""
    sheet = read_sheet(path, Request(wanted, as_text=None, header=True))
    cells = sheet.cells.dropna(how="all").dropna(how="all", axis=1)
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    cells = cells.set_axis(distinct([sheet.header[n] for n in cells.columns], []), axis=1)
    has_names = cells.nunique().max() > 0.5 * len(cells)
    cells = cells.astype(object).where(cells != "n/a", None)
    return (cells.drop_duplicates() if has_names else cells).reset_index(drop=True)


def join_rows(block: Block, sheet: pd.DataFrame, title: str | None, notes: list[str]) -> Ints:
    """Each row's line in the sheet, or −1."""
    own = {name: column.fillna("").tolist() for name, column in block.columns.items()}
    if block.samples and (title is not None or not counts_rows(block.samples)):  # Row numbers name nothing.
        own = {"": block.samples} | own
    if not own:
        has_names = block.path.suffix not in (".npy", ".npz") and any(column.is_unique for _, column in sheet.items())
        if len(sheet) != block.n_rows or has_names:
            raise InputError(
                f"{block.path} does not name its {block.n_rows:,} samples as the sheet names its {len(sheet):,}. "
                "Give the two a column of the same name, or put the names first."
            )
        notes.append("The samples have no names, so they were matched to the sheet by position.")
        return np.arange(len(sheet))

    def merit(pair: tuple[str, str]) -> tuple[bool, bool, bool, int]:
        """Of the columns that could name the samples: words before numbers, and then one of the same title."""
        column = sheet[pair[0]].dropna()
        name = pair[1]
        count = len(set(map(key, column)) & set(map(key, own[name])))
        fits = column.is_unique and count >= 0.5 * min(len(sheet), len(set(own[name])))
        is_name = column.str.contains(r"[^\d.,-]|^0\d").any()
        return fits and is_name, fits and key(pair[0]) == key(name), fits and not counts_rows(column), count

    column, name = max(((column, name) for name in own for column in _candidates(sheet, title)), key=merit)
    index = _index(sheet[column], [key(name) for name in sheet[column].fillna("")])
    return _reported(np.array([index.get(key(name), -1) for name in own[name]]), own[name], sheet[column], notes)


def join_files(blocks: list[Block], sheet: pd.DataFrame, title: str | None, notes: list[str]) -> tuple[Ints, pd.Series]:
    """Each file's line in the sheet, or −1, and the sheet's column of names. A name is looked for within the file's."""
    files = [_words(block.part) for block in blocks]
    found = {
        column: _found_within(files, {_words(name) for name in sheet[column].dropna()})
        for column in _candidates(sheet, title)
    }
    merits = {
        column: (len(set(names) - {()}), sum(map(len, names)), not counts_rows(sheet[column]))
        for column, names in found.items()
    }
    column = max(found, key=merits.__getitem__)
    index = _index(sheet[column], [_words(name) for name in sheet[column].fillna("")])
    lines = np.array([index.get(name, -1) for name in found[column]])
    return _reported(lines, [block.part for block in blocks], sheet[column], notes), sheet[column]


def _candidates(sheet: pd.DataFrame, title: str | None) -> list[str]:
    if title is None:
        return [name for name, column in sheet.items() if name or not counts_rows(column)] or list(sheet.columns)
    position = find(list(sheet.columns), title)
    if position is None:
        raise InputError(f"`sample_column` is {title!r}, but the sheet has {listing(sheet.columns)}.")
    return [sheet.columns[position]]


def _words(name: str) -> tuple[str, ...]:
    """So that "sub-007" is found in "sub_7_rest", and "sub-1" is not in "sub-10"."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def _found_within(files: list[tuple[str, ...]], known: set[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Each file's name in the sheet. It has one place in all, so that the 1 of "ses-1" is never taken for a subject."""
    whole = {name[:-1]: name for name in known if name and f".{name[-1]}" in SUFFIXES}  # With the file's ending.

    def at(words: tuple[str, ...], place: int) -> tuple[str, ...]:
        rest = words[place:]
        return whole.get(rest) or next((rest[:n] for n in range(len(rest), 0, -1) if rest[:n] in known), ())

    longest = max(map(len, files))
    options = [[at(words, place) for words in files] for place in [*range(longest), *range(-longest, 0)]]
    return max(options, key=lambda names: (len(set(names) - {()}), sum(map(len, names))), default=[()] * len(files))


def _index(column: pd.Series, keys: Sequence[object]) -> dict[object, int]:
    index: dict[object, int] = {}
    for line, name in enumerate(keys):
        if name and index.setdefault(name, line) != line:
            raise InputError(
                f"Column {column.name!r} of the sheet has {column[line]!r} more than once, so it cannot name "
                "the samples. Remove the repeat, or name another with `sample_column`."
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
    unused = column.drop(lines[lines >= 0]).dropna()
    if len(unused):
        notes.append(f"In the sheet but not in the data: {listing(unused)}.")
    return lines
