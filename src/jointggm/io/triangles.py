"""One triangle of a matrix, with no header above it."""

import re
from itertools import pairwise
from pathlib import Path

import pandas as pd

from jointggm.errors import InputError
from jointggm.io.headers import MISSING, key

_ENTRY = re.compile(r"\(?[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\)?[*†]*|[-–—]")


def bare_triangle(path: Path, rows: list[list[str]]) -> pd.DataFrame | None:
    """Its cells in a square, after the rows' names if they have any, and indexed by line. None for any other table."""
    body = _body(rows)
    size = len(body)
    if size < 2:
        return None
    n_entries_first = sum(bool(_ENTRY.fullmatch(cells[0])) for cells in body.values())
    n_names = int(not n_entries_first)
    entries = [cells[n_names:] for cells in body.values()]
    if 0 < n_entries_first <= size / 2 or _is_numbering(entries[0]):
        return None  # The header is numbers.
    lengths = list(map(len, entries))
    is_lower = lengths[0] == 1
    expected = list(range(1, size + 1) if is_lower else range(size, 0, -1))
    if lengths != expected:
        if n_names or not is_lower or set(lengths[1:]) == {size - 1}:  # That is a square under its sample size.
            return None
        line, found, due = next(each for each in zip(body, lengths, expected, strict=True) if each[1] != each[2])
        raise InputError(f"{path} starts as a triangle, so line {line} should have {due} entries, but it has {found}.")
    square = []
    for cells, row in zip(body.values(), entries, strict=True):
        gap = [None] * (size - len(row))
        square.append([*cells[:n_names], *([*row, *gap] if is_lower else [*gap, *row])])
    return pd.DataFrame(square, list(body), dtype=object)


def _is_numbering(cells: list[str]) -> bool:
    """Such as "(1)", "(2)" and on, or years."""
    numbers = [cell.strip("()").removesuffix(".") for cell in cells]
    return len(cells) > 1 and all(map(str.isdigit, numbers)) and all(int(a) < int(b) for a, b in pairwise(numbers))


def _body(rows: list[list[str]]) -> dict[int, list[str]]:
    """The filled cells of each line between titles and footnotes. Nothing, if a header stands above."""
    filled = {}
    for line, row in enumerate(rows, 1):
        cells = [cell for cell in row if key(cell) not in MISSING or _ENTRY.fullmatch(cell)]
        if cells and not re.match(r"#( |$)", row[0]):
            filled[line] = cells
    numeric = [line for line, cells in filled.items() if all(map(_ENTRY.fullmatch, cells[1:] or cells))]
    if not numeric or any(len(cells) > 1 for line, cells in filled.items() if line < numeric[0]):
        return {}
    return {line: cells for line, cells in filled.items() if numeric[0] <= line <= numeric[-1]}
