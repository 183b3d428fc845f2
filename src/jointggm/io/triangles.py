"""One triangle of a matrix, with no header above it."""

import re

import pandas as pd

from jointggm.io.headers import MISSING, key

_ENTRY = re.compile(r"\(?[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\)?[*†]*|[-–—]")


def bare_triangle(rows: list[list[str]]) -> pd.DataFrame | None:
    """Its cells in a square, after the rows' names if they have any, and indexed by line. None for any other table."""
    filled = {
        line: cells
        for line, row in enumerate(rows, 1)
        if not "".join(row[:1]).startswith("# ")
        and row[:1] != ["#"]
        and (cells := [cell for cell in row if _ENTRY.fullmatch(cell) or key(cell) not in MISSING])
    }
    numeric = {line: cells for line, cells in filled.items() if _ENTRY.fullmatch(cells[-1])}
    if len(numeric) < 2 or any(len(cells) > 1 for line, cells in filled.items() if line < min(numeric)):
        return None  # Only a title may stand above.
    n_names = int(not any(_ENTRY.fullmatch(cells[0]) for cells in numeric.values()))
    entries, size = [cells[n_names:] for cells in numeric.values()], len(numeric)
    counting = [str(n + 1) for n in range(size)]
    if entries[0] == counting or not all(_ENTRY.fullmatch(cell) for row in entries for cell in row):
        return None
    lengths = list(map(len, entries))
    if lengths not in (list(range(1, size + 1)), list(range(size, 0, -1))):
        return None
    square = []
    for cells, row in zip(numeric.values(), entries, strict=True):
        gap = [None] * (size - len(row))
        square.append([*cells[:n_names], *([*row, *gap] if lengths[0] == 1 else [*gap, *row])])
    return pd.DataFrame(square, list(numeric), dtype=object)
