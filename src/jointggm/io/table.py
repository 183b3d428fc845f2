"""A file with a row for each sample, as the arguments of `fit`."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointggm.arrays import Floats
from jointggm.errors import InputError, listing
from jointggm.io.delimited import Dialect, Sheet, key, read_delimited


class Table(NamedTuple):
    X: pd.DataFrame
    y: pd.Series | None  # The labels, as text.
    notes: list[str]  # All that was left out or renamed.


def read_table(
    path: str | os.PathLike[str],
    group: str | None = None,
    *,
    groups: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a CSV or TSV file, gzipped or not, with a header and a row for each sample.

    Parameters
    ----------
    path : path
    group : str, optional
        The column that holds each row's group. Letter case and stray spaces do not matter.
    groups : list of str, optional
        Keep only the rows of these groups.
    ignore : list of str
        Columns that are not variables, such as identifiers.
    delimiter, decimal, encoding : str, optional
        How the file is written, where that cannot be told from the file.
    """
    named = [*([] if group is None else [group]), *([ignore] if isinstance(ignore, str) else ignore)]
    sheet = read_delimited(Path(path), named, Dialect(delimiter, decimal, encoding))
    positions = [_position(sheet.header, name) for name in named]
    is_filled = sheet.cells.notna().to_numpy()
    if not is_filled.any():
        raise InputError(f"{path} has a header but no rows.")
    sheet = sheet._replace(cells=sheet.cells[is_filled.any(axis=1)])
    notes = [f"Left out as asked: {listing(ignored)}."] if (ignored := named[group is not None :]) else []
    if sheet.dialect.encoding == "cp1252" and encoding is None:
        notes.append("The file is not UTF-8, and was read as Windows-1252. If names look wrong, give its encoding.")
    if groups is not None:
        if group is None:
            raise InputError("`groups` needs `group`, the column that names them.")
        labels = sheet.cells[positions[0]]
        if unknown := [label for label in groups if label not in set(labels)]:
            raise InputError(f"`groups` names {listing(unknown)}, but the groups are {listing(labels.unique())}.")
        sheet = sheet._replace(cells=sheet.cells[labels.isin(groups)])
    variables = _variables(sheet, positions, is_filled.any(axis=0), notes)
    X = pd.DataFrame(
        _numbers(sheet, variables), columns=_distinct([sheet.header[n] for n in variables], notes), copy=False
    )
    return Table(X, None if group is None else _labels(sheet, positions[0]), notes)


def _position(header: list[str], name: str) -> int:
    matches = [n for n, cell in enumerate(header) if cell == name.strip()]
    matches = matches or [n for n, cell in enumerate(header) if key(cell) == key(name)]
    if not matches:
        raise InputError(f"There is no column {name!r}. The columns are {listing(filter(None, header))}.")
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    return matches[0]


def _variables(sheet: Sheet, taken: list[int], is_filled: np.ndarray, notes: list[str]) -> list[int]:
    """The positions of the columns that are variables. Gives the header a name for any that lacks one."""
    header = sheet.header
    if empty := [header[n] for n in np.flatnonzero(~is_filled) if header[n] and n not in taken]:
        notes.append(f"Left out as empty: {listing(empty)}.")
    variables = [n for n in np.flatnonzero(is_filled).tolist() if n not in taken]
    first = int(is_filled.argmax())
    if first in variables and header[first] in ("", "Unnamed: 0"):
        notes.append("Left out the first column, which has no name, as row names.")
        variables.remove(first)
    if variables and variables[-1] == len(header) - 1:  # The spare column, past the header's end.
        line = sheet.cells[variables[-1]].first_valid_index()
        raise InputError(f"Line {line} has more cells than the header.")
    if unnamed := [n for n in variables if not header[n]]:
        for n in unnamed:
            header[n] = f"column {n + 1}"
        notes.append(f"Named by position the columns that have no name: {listing(header[n] for n in unnamed)}.")
    if not variables:
        raise InputError("The table has no variables. If its columns are not told apart, give the `delimiter`.")
    return variables


def _numbers(sheet: Sheet, variables: list[int]) -> Floats:
    cells = sheet.cells[variables]
    for position, dtype in zip(variables, cells.dtypes, strict=True):
        if dtype.kind not in "iuf":
            cells = cells.copy(deep=False)
            cells[position] = _from_text(cells[position], sheet.header[position], str(sheet.dialect.decimal))
    values = cells.to_numpy(dtype=np.float64)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        kind = "missing" if np.isnan(values[row, column]) else "infinite"
        raise InputError(
            f"Column {sheet.header[variables[column]]!r} is {kind} "
            f"on line {cells.index[row]}. Every cell must be a finite number, and "
            f"{np.count_nonzero(~np.isfinite(values))} in all are not."
        )
    return values


def _from_text(column: pd.Series, name: str, decimal: str) -> pd.Series:
    """Numbers with a typographic minus or unusual spaces around them. Anything else is an error."""
    text = column.astype("string").str.strip().replace("", None)
    spelling = str.maketrans({"−": "-"} | ({",": ".", ".": "?"} if decimal == "," else {}))
    numbers = pd.to_numeric(text.str.translate(spelling), errors="coerce").astype(float)
    if (is_text := numbers.isna() & text.notna()).any():
        line = is_text.idxmax()
        raise InputError(
            f"Column {name!r} has the text {text[line][:40]!r} on line {line}. Correct the cell, or if the "
            "column is not a variable, leave it out with `ignore`."
        )
    return numbers


def _distinct(names: list[str], notes: list[str]) -> list[str]:
    """Number the repeats of a name: "TP53", "TP53 (2)"."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    if renamed := [new for new, old in zip(distinct, names, strict=True) if new != old]:
        notes.append(f"Numbered the repeated column names: {listing(renamed)}.")
    return distinct


def _labels(sheet: Sheet, position: int) -> pd.Series:
    labels, name = sheet.cells[position], sheet.header[position]
    if labels.isna().any():
        raise InputError(f"Column {name!r} gives no group on line {labels.isna().idxmax()}.")
    spellings: dict[str, str] = {}
    for label in labels.unique():
        if (first := spellings.setdefault(key(label), label)) != label:
            raise InputError(
                f"Column {name!r} has both {first!r} and {label!r} (line {(labels == label).idxmax()}), which "
                "differ only in case or spaces. Spell them alike, or more differently."
            )
    if len(spellings) == len(labels) > 1:
        raise InputError(f"Column {name!r} has a different value in every row, so it cannot be the group.")
    return labels.astype(str).reset_index(drop=True).rename(name)


def read_matrix(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a square table of numbers that has the variables' names above it, and perhaps to its left."""
    sheet = read_delimited(Path(path), [], Dialect())
    cells = sheet.cells.dropna(how="all").dropna(how="all", axis=1)
    n_rows, n_columns = cells.shape
    names = [sheet.header[n] for n in cells.columns[n_columns - n_rows :]]
    if n_columns - n_rows not in (0, 1) or not n_rows:
        raise InputError(f"{path} must be square, but has {n_rows} rows and {n_columns} columns.")
    index = names
    if n_columns > n_rows:
        title = sheet.header[cells.columns[0]]
        index = read_delimited(Path(path), [title], sheet.dialect).cells.loc[cells.index, cells.columns[0]].tolist()
    columns = [
        _from_text(cells[n], sheet.header[n], str(sheet.dialect.decimal))
        if cells[n].dtype.kind not in "iuf"
        else cells[n]
        for n in cells.columns[-n_rows:]
    ]
    return pd.DataFrame(np.column_stack(columns), index=index, columns=names)
