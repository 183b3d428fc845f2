"""Finds the files, reads each the right way round, and stacks them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointggm.errors import InputError, listing
from jointggm.io import formats
from jointggm.io.blocks import Block, dense, distinct, to_block
from jointggm.io.delimited import Request
from jointggm.io.headers import key
from jointggm.io.orientation import has_variables_in_rows, overlap
from jointggm.io.results import RECORD

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_HIDDEN = re.compile(r"(?i)(\.|~\$).*|.*~|thumbs\.db|desktop\.ini|icon\r|__macosx|__pycache__|\$recycle\.bin")


class Layout(NamedTuple):
    request: Request
    sheet: str | None
    variables_in: str | None
    samples: pd.DataFrame | None  # The sample sheet, whose names show which way round a table is.
    is_grouped_by_name: bool = False  # The names of the samples, on one side or the other, hold their groups.


def find_files(data: Paths, notes: list[str], besides: Path | None = None) -> list[Path]:
    """A folder stands for the tables in and below it, but for hidden ones, descriptions and our own results."""
    found: list[Path] = []
    for path in map(Path, [data] if isinstance(data, str | os.PathLike) else data):
        inside = _tables_in(path, besides, notes) if path.is_dir() else [path]
        found += [file for file in inside if besides is None or not file.samefile(besides)]
    if not found:
        raise InputError("There is no file to read.")
    if twice := [path for path, count in Counter(path.resolve() for path in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    return found


def _tables_in(folder: Path, besides: Path | None, notes: list[str]) -> list[Path]:
    tables = []
    skipped = []
    for file in sorted(folder.rglob("*")):
        if not _may_be_data(file, folder):
            continue
        if formats.suffix(file) in formats.SUFFIXES:
            tables.append(file)
        elif besides is None or file.resolve() != besides.resolve():
            skipped.append(file.relative_to(folder).as_posix())
    if not tables:
        raise InputError(f"{folder} holds no file of a kind that jointggm reads: {', '.join(formats.SUFFIXES)}.")
    if skipped:
        notes.append(f"Left out of {folder}, for an ending that is not a table's: {listing(skipped)}.")
    return tables


def _may_be_data(file: Path, folder: Path) -> bool:
    inner = file.relative_to(folder)
    return not (
        file.is_dir()
        or any(_HIDDEN.fullmatch(part) for part in inner.parts)
        or file.name.lower().startswith(("participants.", "readme", "license", "licence"))
        or (file.parent / RECORD).exists()
    )


def short_names(paths: Sequence[Path]) -> list[str]:
    """The files' names without their endings, or with as much of the path as tells them apart."""
    stems = [Path(re.sub(r"(?i)\.gz$", "", str(path.absolute()))).with_suffix("") for path in paths]
    if len({stem.name for stem in stems}) == len(stems):
        return [stem.name for stem in stems]
    whole = stems if len(set(stems)) == len(stems) else [path.absolute() for path in paths]
    common = os.path.commonpath(whole)
    return [path.relative_to(common).as_posix() for path in whole]


def with_subfolders(blocks: list[Block]) -> list[str]:
    """Their names, after the folders that they do not all share."""
    folders = [block.path.absolute().parent for block in blocks]
    common = os.path.commonpath(folders)
    return [
        (folder.relative_to(common) / block.part.rpartition("/")[2]).as_posix()
        for folder, block in zip(folders, blocks, strict=True)
    ]


def read_blocks(paths: list[Path], layout: Layout, notes: list[str]) -> list[Block]:
    """Each with its variables in columns, and named after its file."""
    blocks = []
    for path, name in zip(paths, short_names(paths), strict=True):
        own_notes: list[str] = []
        for block in _read(path, layout, own_notes):
            title = f"{name} {block.part}" if len(paths) > 1 or not block.part else block.part
            blocks.append(block._replace(part=title.strip()))
        notes += [note for note in own_notes if note not in notes]
    nameless = [block for block in blocks if block.variables is None and not block.columns]
    if nameless and layout.variables_in is None:
        is_turned = _are_turned(nameless, [len(block.variables) for block in blocks if block.variables], layout.samples)
        notes.append(f"There is no header. Took each {'row' if is_turned else 'column'} as a variable.")
        blocks = [block.transposed() if is_turned and block.variables is None else block for block in blocks]
    return blocks


def _read(path: Path, layout: Layout, notes: list[str]) -> list[Block]:
    kind = formats.suffix(path)
    request = layout.request
    if kind in formats.ARRAYS:
        blocks = formats.read_arrays(path, layout.sheet)
        return [block.transposed() if layout.variables_in == "rows" else block for block in blocks]
    sheet = formats.read_gct(path, request) if kind == ".gct" else formats.read_sheet(path, request, layout.sheet)
    if sheet.dialect.encoding == "cp1252" and request.dialect.encoding is None:
        notes.append("The file is not UTF-8, and was read as Windows-1252. If names look wrong, give its encoding.")
    by_rows = layout.variables_in == "rows"
    if layout.variables_in is None:
        by_rows = kind == ".gct" or has_variables_in_rows(
            path, sheet, request, layout.samples, layout.is_grouped_by_name
        )
        if by_rows:
            notes.append("Took each row as a variable, and each column as a sample.")
    labels = [*request.wanted, *(request.as_text or ())]
    if (
        layout.samples is not None
        and sheet.header[0]
        and overlap(sheet.cells[0], layout.samples) > 0.5 * len(sheet.cells)
    ):
        labels.append(sheet.header[0])  # It names the samples, even if with numbers.
    return [to_block(path, sheet, labels, request, by_rows, notes)]


def _are_turned(blocks: list[Block], known_sizes: list[int], samples: pd.DataFrame | None) -> bool:
    """The number of variables is the same in all files, and the number of samples is that of the sheet."""
    heights = {block.values.shape[0] for block in blocks} | set(known_sizes)
    widths = {block.values.shape[1] for block in blocks} | set(known_sizes)
    if (len(heights) == 1) != (len(widths) == 1):
        return len(heights) == 1
    height, width = blocks[0].values.shape
    if samples is not None and len(blocks) == 1 and height != width and len(samples) in (height, width):
        return len(samples) == width
    if height <= width:
        raise InputError(
            f"{blocks[0].path} has no header, {height:,} rows and {width:,} columns. Say with `variables_in` whether "
            "the variables are in its rows or its columns."
        )
    return False


def stack(blocks: list[Block], notes: list[str]) -> Block:
    """One above another. Variables are matched by name, and by position only where a file names none."""
    own_notes: list[str] = []
    names = [block.variables and distinct(block.variables, own_notes) for block in blocks]
    notes += dict.fromkeys(own_notes)
    usual = next(filter(None, names), None) or [f"#{n + 1}" for n in range(blocks[0].values.shape[1])]
    if len(blocks) == 1:
        return blocks[0]._replace(variables=usual)
    if odd := [block for block in blocks if not block.variables and block.values.shape[1] != len(usual)]:
        raise InputError(
            f"{odd[0].path} has no header and {odd[0].values.shape[1]} variables, where others have {len(usual)}."
        )
    if any(names) and not all(names):
        notes.append(
            "Matched by position, for lack of a header: "
            f"{listing(block.part for block in blocks if not block.variables)}."
        )
    variables, places = _matched([own or usual for own in names])
    files_having = np.bincount(np.concatenate(places))
    if not (files_having == len(blocks)).any():
        raise InputError(
            f"The files have no variable in common, among {listing(variables)}. Check `header` and `variables_in`."
        )
    if partial := [name for name, count in zip(variables, files_having, strict=True) if count < len(blocks)]:
        notes.append(f"Absent from some files, and so missing there: {listing(partial)}.")
    ends = np.cumsum([block.n_rows for block in blocks])
    values = np.full((ends[-1], len(variables)), np.nan)
    for block, own_places, end in zip(blocks, places, ends, strict=True):
        values[end - block.n_rows : end, own_places] = dense(block.values, block.path)
    titles = {key(title): title for block in blocks[::-1] for title in block.columns}
    frames = [
        pd.DataFrame({titles[key(title)]: column for title, column in block.columns.items()}, index=range(block.n_rows))
        for block in blocks
    ]
    samples = None
    if all(block.samples for block in blocks):
        samples = [name for block in blocks for name in block.samples or []]
    columns = dict(pd.concat(frames, ignore_index=True).items())
    left_out = [name for block in blocks for name in block.left_out]
    return Block(blocks[0].path, values, variables, samples, columns, left_out=tuple(left_out))


def _matched(names: list[list[str]]) -> tuple[list[str], list[np.ndarray]]:
    """All the variables, as they are first spelled, and the places among them of each file's."""
    lists = [[key(name) for name in own] for own in names]
    clashing = {name for own in lists for name, count in Counter(own).items() if count > 1}
    index: dict[str, tuple[int, str]] = {}
    places = []
    for own, keys in zip(names, lists, strict=True):
        own_places = []
        for name, short in zip(own, keys, strict=True):
            place, _ = index.setdefault(name if short in clashing else short, (len(index), name))
            own_places.append(place)
        places.append(np.array(own_places))
    return [name for _, name in index.values()], places
