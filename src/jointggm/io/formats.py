"""Each kind of file, to sheets of cells or straight to blocks of numbers."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from scipy.sparse import csr_array, issparse

from jointggm.errors import InputError, listing, needing
from jointggm.io.blocks import Block, check_size
from jointggm.io.codes import Codes
from jointggm.io.delimited import MAX_BYTES, Dialect, Request, Sheet, parse_lines, read_lines
from jointggm.io.headers import MAX_TITLE_ROWS, key

TEXTS = (".csv", ".tsv", ".txt", ".1d", ".dat", ".tab", ".gct")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ARRAYS = (".npy", ".npz", ".h5ad")
SUFFIXES = (*TEXTS, *WORKBOOKS, *ARRAYS, ".sav", ".zsav", ".parquet", ".pq")


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_sheet(path: Path, request: Request, name: str | None = None) -> Sheet:
    """`name` picks one of a workbook's sheets."""
    kind = suffix(path)
    if kind in WORKBOOKS:
        return _pick(path, read_workbook(path, name), request)
    if kind in (".sav", ".zsav"):
        return _spss(path, request)
    if kind in (".parquet", ".pq"):
        with _reading(path, "Parquet"):
            shape = needing("pyarrow.parquet", "Reading Parquet").read_metadata(path)
            check_size(path, shape.num_rows * shape.num_columns)
            frame = pd.read_parquet(path)
        return _from_frame(_with_row_names(frame, request), request)
    lines, dialect = read_lines(path, request.dialect)
    return parse_lines(path, lines, request._replace(dialect=dialect))


def read_gct(path: Path, request: Request) -> Sheet:
    """Version 1.2 or 1.3. The second line counts the genes, the samples, and in 1.3 the annotations of each."""
    lines, dialect = read_lines(path, request.dialect)
    counts = [int(cell) for cell in "".join(lines[1:2]).split() if cell.isdigit()]
    if not lines or not lines[0].startswith("#1.") or len(counts) not in (2, 4) or len(lines) < 4:
        raise InputError(f"{path} is not a GCT file, which starts with its version and then its size.")
    n_genes, n_samples, n_about_genes, n_about_samples = [*counts, 1, 0][:4]
    margins = tuple([cell.strip() for cell in line.split("\t")] for line in lines[3 : 3 + n_about_samples])
    lines[:2] = ["\n"] * 2
    lines[3 : 3 + n_about_samples] = ["\n"] * n_about_samples
    sheet = parse_lines(path, lines, Request(header=True, dialect=dialect._replace(delimiter="\t")))
    cells = sheet.cells.drop(columns=range(1, 1 + n_about_genes), errors="ignore")
    found = int(cells[0].notna().sum()), sum(map(bool, sheet.header[1 + n_about_genes :]))
    if found != (n_genes, n_samples):
        raise InputError(
            f"{path} announces {n_genes} genes and {n_samples} samples, but holds {found[0]} and {found[1]}."
        )
    return sheet._replace(cells=cells, margins=margins)


def read_workbook(path: Path, name: str | None) -> dict[str, list[str]]:
    """The lines of each sheet that is not empty, as if it had been saved with tabs."""
    needing("python_calamine", "Reading Excel")
    with _reading(path, "Excel"):
        if zipfile.is_zipfile(path):
            _check_archive(path)
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    filled = {title: cells for title, cells in sheets.items() if cells.size and name in (None, title)}
    if not filled and name is None:
        raise InputError(f"{path} is empty.")
    if not filled:
        raise InputError(f"`sheet` is {name!r}, but {path} has {listing(sheets)}.")
    return {
        title: cells.replace(r"[\t\r\n]+", " ", regex=True).to_csv(sep="\t", header=False, index=False).splitlines(True)
        for title, cells in filled.items()
    }


def parse_worksheet(path: Path, lines: list[str], request: Request) -> Sheet:
    return parse_lines(path, lines, request._replace(dialect=request.dialect._replace(delimiter="\t")))


def _pick(path: Path, sheets: dict[str, list[str]], request: Request) -> Sheet:
    """Of several sheets, the one whose header has the columns that are wanted."""
    wanted = set(map(key, request.wanted))
    fitting = [
        lines
        for lines in sheets.values()
        if any(wanted <= set(map(key, line.split("\t"))) for line in lines[:MAX_TITLE_ROWS])
    ]
    if len(sheets) > 1 and len(fitting) != 1:
        raise InputError(f"{path} has the sheets {listing(sheets)}. Choose one with `sheet`.")
    return parse_worksheet(path, (fitting or list(sheets.values()))[0], request)


def _spss(path: Path, request: Request) -> Sheet:
    """The file's own missing codes are missing. Columns that are read as text get their value labels."""
    reader = needing("pyreadstat", "Reading SPSS")
    with _reading(path, "SPSS"):
        shape = reader.read_sav(str(path), metadataonly=True)[1]
        check_size(path, (shape.number_rows or 0) * shape.number_columns)
        frame, about = reader.read_sav(str(path))
    for name, labels in about.variable_value_labels.items():
        if key(name) in map(key, request.wanted):
            frame[name] = frame[name].mask(
                Codes(list(request.missing), refuses_others=False).within(_as_text(frame[name]))
            )
            if frame[name].dropna().isin(list(labels)).all():
                frame[name] = frame[name].map(labels)
    return _from_frame(frame, request)


def _with_row_names(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The index goes first, with no title, and its levels that are asked for become columns too."""
    if isinstance(frame.index, pd.RangeIndex):
        return frame
    asked = set(map(key, [*request.wanted, *(request.as_text or ())])) - set(map(key, map(str, frame.columns)))
    levels = {
        name: frame.index.get_level_values(name)
        for name in frame.index.names
        if name is not None and key(str(name)) in asked
    }
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.index]
    return pd.concat([pd.DataFrame({"": names, **levels}), frame.reset_index(drop=True)], axis=1)


def _from_frame(frame: pd.DataFrame, request: Request) -> Sheet:
    header = [str(name).strip() for name in frame.columns]
    texts = set(map(key, [*request.wanted, *(request.as_text or ())]))
    cells = frame.set_axis(range(len(header)), axis=1).set_axis(range(1, len(frame) + 1))
    for n, dtype in enumerate(frame.dtypes):
        if request.as_text is None or key(header[n]) in texts or dtype.kind not in "biuf":
            cells[n] = _as_text(cells[n])
    return Sheet([*header, ""], cells.reindex(columns=range(len(header) + 1)), Dialect(decimal="."))


def _as_text(column: pd.Series) -> pd.Series:
    """A code that is stored as 1.0 was typed as 1."""
    text = column.astype(str).str.strip()
    is_filled = column.notna() & (text != "")
    if column.dtype.kind == "f":
        text = text.str.removesuffix(".0")
    return text.where(is_filled, None)


def read_arrays(path: Path, layer: str | None) -> list[Block]:
    if suffix(path) == ".h5ad":
        return [_anndata(path, layer)]
    with _reading(path, "NumPy"):
        if suffix(path) == ".npy":
            with path.open("rb") as stream:
                check_size(path, _n_cells(stream))
            return _stacked(path, "", np.load(path, allow_pickle=False))
        arrays = _read_npz(path)
    blocks = [block for name, array in arrays.items() if array.ndim > 1 for block in _stacked(path, name, array)]
    if not blocks:
        raise InputError(f"{path} holds no array of two dimensions.")
    if len(blocks) > 1:
        return blocks
    n_rows, size = blocks[0].values.shape
    names = next((arrays.pop(name) for name in ("variables", "feature_names", "columns") if name in arrays), None)
    columns = {name: _as_text(pd.Series(array)) for name, array in arrays.items() if array.shape == (n_rows,)}
    if names is not None and names.shape != (size,):
        raise InputError(f"{path} names {names.size} variables, but its array has {size} columns.")
    return [blocks[0]._replace(part="", variables=None if names is None else list(map(str, names)), columns=columns)]


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    _check_archive(path)
    with np.load(path, allow_pickle=False) as archive:
        members = [name for name in archive.zip.namelist() if name.endswith(".npy")]
        n_cells = 0
        for member in members:
            with archive.zip.open(member) as stream:
                n_cells += _n_cells(stream)
        check_size(path, n_cells)
        return {member.removesuffix(".npy"): archive[member] for member in members}


def _n_cells(stream: IO[bytes]) -> int:
    """From the header of a ``.npy`` file. Its versions 2 and 3 differ only in the encoding of fields' names."""
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, _ = read_header(stream)
    return math.prod(shape)


def _stacked(path: Path, name: str, array: np.ndarray) -> list[Block]:
    """An array of three dimensions is a stack of tables."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(
            f"{path} must hold numbers in two or three dimensions, not {array.dtype} of shape {array.shape}."
        )
    parts = {name: array} if array.ndim == 2 else {f"{name} {n + 1}".strip(): part for n, part in enumerate(array)}
    return [Block(path, part.astype(float), None, None, {}, title) for title, part in parts.items()]


def _anndata(path: Path, layer: str | None) -> Block:
    reader = needing("anndata", "Reading AnnData")
    with _reading(path, "AnnData"):
        data = reader.read_h5ad(path, backed="r")
        try:
            if layer is not None and layer not in data.layers:
                raise InputError(
                    f"`sheet` is {layer!r}, but the layers of {path} are {listing(data.layers) or 'none'}."
                )
            stored: Any = data.X if layer is None else data.layers[layer]
            if not hasattr(stored, "format"):  # Only a sparse matrix has one.
                check_size(path, data.n_obs * data.n_vars)
            matrix = stored[:] if layer is None else stored
            values = csr_array(matrix) if issparse(matrix) else np.asarray(matrix, dtype=float)
        finally:
            data.file.close()
    columns = {str(name): _as_text(column.reset_index(drop=True)) for name, column in data.obs.items()}
    return Block(path, values, list(map(str, data.var_names)), list(map(str, data.obs_names)), columns)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    if path.stat().st_size > 4 * MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {4 * MAX_BYTES / 2**30:g} GiB.")
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each reader has error classes of its own.
        raise InputError(f"{path} cannot be read as {kind}: {' '.join(str(error).split())[:200]}") from error


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES / 2**30:g} GiB.")
