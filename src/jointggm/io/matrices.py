"""Square tables: correlation matrices as papers print them, and weights."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from jointggm.errors import InputError, listing
from jointggm.io import formats
from jointggm.io.blocks import counts_rows, to_numbers
from jointggm.io.delimited import Dialect, Request, Sheet
from jointggm.io.files import Paths, find_files, short_names
from jointggm.io.headers import key

_FOOTNOTE = re.compile(r"(?i)notes?[.:]|[*†]+ ?p\b|n ?=")


def read_correlations(
    data: Paths, *, delimiter: str | None = None, decimal: str | None = None, encoding: str | None = None
) -> dict[str, pd.DataFrame]:
    """Read each group's correlation or covariance matrix, for `fit_covariances`.

    Each file is a group, and so is each sheet of a workbook that has several. One triangle is enough. A diagonal
    of blanks or dashes is 1, and stars of significance are ignored.
    """
    paths = find_files(data, [])
    matrices = {}
    request = Request(as_text=None, dialect=Dialect(delimiter, decimal, encoding), is_ragged=True)
    for path, name in zip(paths, short_names(paths), strict=True):
        if formats.suffix(path) in formats.WORKBOOKS:
            sheets = formats.read_workbook(path, None)
            for title, lines in sheets.items():
                if len(sheets) == 1:
                    label = name
                elif len(paths) == 1:
                    label = title
                else:
                    label = f"{name} {title}"
                matrices[label] = _square(path, formats.parse_worksheet(path, lines, request))
        elif formats.suffix(path) in formats.ARRAYS:
            for block in formats.read_arrays(path, None):
                matrices[f"{name} {block.part}".strip()] = pd.DataFrame(block.values, block.variables, block.variables)
        else:
            matrices[name] = _square(path, formats.read_sheet(path, request))
    spellings = {key(str(name)): name for matrix in list(matrices.values())[::-1] for name in matrix.columns}
    for label, matrix in matrices.items():
        if len({key(str(name)) for name in matrix.columns}) == len(matrix.columns):
            names = [spellings[key(str(name))] for name in matrix.columns]
            matrices[label] = pd.DataFrame(matrix.to_numpy(), names, names)
    return matrices


def read_matrix(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a square table of numbers that has the variables' names above it, to its left, or both."""
    return _square(Path(path), formats.read_sheet(Path(path), Request(as_text=None)))


def _square(path: Path, sheet: Sheet) -> pd.DataFrame:
    cells = sheet.cells.dropna(how="all")
    while len(cells) and _FOOTNOTE.match(str(cells.iloc[-1].dropna().iloc[0])):
        cells = cells.iloc[:-1]
    used = [n for n in cells.columns if sheet.header[n] or cells[n].notna().any()]
    if len(used) > len(cells) + 1:  # Papers print summaries beside the matrix.
        used = [n for n in used if key(sheet.header[n]) not in ("m", "mean", "sd", "α", "alpha")]
    if counts_rows(sheet.header[n].strip("().") for n in used[1:]) and len(used) == len(cells):
        used.append(cells.columns[-1])  # The last column would hold only its diagonal, and papers omit it.
    size = len(cells)
    decimal = str(sheet.dialect.decimal)
    has_names = bool(size) and not cells[used[0]].str.match(r"(?i)[-+−]?([.,]?\d|inf)|[-–—]$", na=False).any()
    if len(used) - size not in (int(has_names), 1) or not size:
        raise InputError(f"{path} must be square, but has {size} rows and {len(used) - has_names} columns of numbers.")
    above = [sheet.header[n] or f"#{place + 1}" for place, n in enumerate(used[-size:])]
    beside = cells[used[0]].fillna("").tolist() if len(used) > size else above
    texts = cells[used[-size:]].astype("string").apply(lambda column: column.str.rstrip("*†"))
    for n in range(size):  # A reliability, in brackets on the diagonal.
        if str(texts.iat[n, n]).startswith("("):
            texts.iat[n, n] = "1"
    values = np.array(
        [to_numbers(texts[n], name, decimal, ()) for n, name in zip(texts, above, strict=True)], dtype=float
    ).T
    if sorted(map(key, above)) == sorted(map(key, beside)) and len(set(map(key, above))) == size:
        values = values[pd.Index(map(key, beside)).get_indexer(list(map(key, above)))]
    elif above != beside:  # Papers number the columns, and name the rows.
        if not all(name.strip("#().").isdigit() for name in above):
            raise InputError(f"{path} has the columns {listing(above)}, but the rows {listing(beside)}.")
        above = beside
    if np.isnan(values).any() and (np.abs(values[~np.isnan(values)]) <= 1.0).all() and (values.diagonal() < 1.0).all():
        raise InputError(
            f"The diagonal of {path} is below 1, as if it held reliabilities or were left out. Put 1 there, or for "
            "covariances give both triangles."
        )
    values = np.where(np.isnan(values), values.T, values)
    np.fill_diagonal(values, np.nan_to_num(values.diagonal(), nan=1.0, posinf=np.inf))
    return pd.DataFrame(values, above, above)
