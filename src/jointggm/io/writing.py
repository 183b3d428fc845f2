"""Tables as CSV that spreadsheets open safely."""

import re
from typing import IO

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")


def write_csv(table: pd.DataFrame, stream: IO[bytes]) -> None:
    """Write a few rows at a time, with an apostrophe before any text that a spreadsheet would run as a formula."""
    titles = [_inert(str(title)) for title in table.columns]
    is_ascii = all(title.isascii() for title in titles)
    table = table.copy(deep=False)
    for n, dtype in enumerate(table.dtypes):
        if dtype.kind in "biufc":
            continue
        column = table.iloc[:, n]
        cells = column.unique()
        is_ascii = is_ascii and all(str(cell).isascii() for cell in cells)
        if escaped := {cell: _inert(cell) for cell in cells if isinstance(cell, str) and _inert(cell) != cell}:
            table.isetitem(n, _replaced(column, escaped))
    encoding = "utf-8" if is_ascii else "utf-8-sig"  # Excel needs the mark to see UTF-8.
    table.to_csv(stream, index=False, header=titles, lineterminator="\n", encoding=encoding, errors="replace")


def _replaced(column: pd.Series, replacements: dict[str, str]) -> pd.Series:
    """`Series.map` would take several times the memory, to guess the result's type."""
    return pd.Series([replacements.get(cell, cell) for cell in column], column.index, dtype=object)


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
