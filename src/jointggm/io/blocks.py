"""One table's numbers, apart from its names and labels."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jointggm.arrays import Floats
from jointggm.errors import InputError, listing
from jointggm.io.delimited import Request, Sheet
from jointggm.io.headers import MISSING, key
from jointggm.parsing import parse_numbers
from jointggm.runtime import memory

MAX_CELLS = 500_000_000


class Block(NamedTuple):
    path: Path
    values: Any  # NaN where missing. Sparse if the file is.
    variables: list[str] | None
    samples: list[str] | None  # The rows' names.
    columns: dict[str, pd.Series]  # Those that are not variables, as text.
    part: str = ""  # Its name, where a file holds several.
    left_out: tuple[str, ...] = ()  # The file's columns that are not samples, where its rows are the variables.

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    def transposed(self) -> "Block":
        return self._replace(values=self.values.T, variables=self.samples, samples=self.variables, columns={})

    def take(self, rows: np.ndarray) -> "Block":
        if len(rows) == self.n_rows and (np.diff(rows) == 1).all():
            return self
        samples = self.samples and [self.samples[n] for n in rows]
        columns = {name: column.iloc[rows].reset_index(drop=True) for name, column in self.columns.items()}
        return self._replace(values=self.values[rows], samples=samples, columns=columns)


def dense(values: Any, path: Path) -> Floats:
    if not issparse(values):
        return np.asarray(values)
    check_size(path, math.prod(values.shape), "Keep fewer variables with `top`")
    return np.asarray(values.astype(float).toarray())


def check_size(path: Path, n_cells: int, remedy: str = "Save fewer variables or rows") -> None:
    if n_cells > MAX_CELLS:
        raise InputError(f"{path} has {n_cells:,} cells, and the limit is {MAX_CELLS:,}. {remedy}.")
    memory.require(8.0 * n_cells, f"Reading {path}", remedy)


def find(names: Sequence[str], name: str) -> int | None:
    """Letter case and stray spaces count only where they tell two names apart."""
    matches = [n for n, other in enumerate(names) if other == name.strip()]
    matches = matches or [n for n, other in enumerate(names) if key(other) == key(name)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    return matches[0] if matches else None


def counts_rows(names: Iterable[object]) -> bool:
    texts = list(map(str, names))
    return any(texts == [str(n + first) for n in range(len(texts))] for first in (0, 1))


def to_block(
    path: Path, sheet: Sheet, labels: Collection[str], request: Request, by_rows: bool, notes: list[str]
) -> Block:
    """The columns named in `labels` are kept as text. `by_rows` says that each row is a variable."""
    cells, filled = _filled(path, sheet)
    header = sheet.header
    if by_rows:
        first, filled = _names_of_variables(header, cells, filled)
        is_sample = _is_a_sample(header, cells, first)
        ignored = set(map(key, request.ignored))
        kept = {n for n in cells.columns if (n != first or is_sample) and key(header[n]) in ignored}
        is_index = sheet.has_header and not is_sample
    else:
        first = filled[0]
        is_sample = False
        places = [find(header, name) for name in labels]
        kept = {n for n in places if n is not None}
        is_index = sheet.has_header and header[first] in ("", "Unnamed: 0")
    if empty := [header[n] for n in cells.columns.difference([*filled, *kept]) if header[n]]:
        notes.append(f"Left out as empty: {listing(empty)}.")
    if is_index and not by_rows:
        notes.append("Took the first column, which has no name, as row names.")
    candidates = [n for n in filled if n not in kept and not (is_index and n == first)]
    values, positions = _numbers(path, sheet._replace(cells=cells), candidates, request.missing, notes)
    texts = set(candidates) - set(positions)
    names = [header[n] or f"#{n + 1}" for n in positions] if sheet.has_header else None
    if is_sample:
        row_names = [""] * len(values)
    elif is_index or first in kept | texts:
        row_names = cells[first].fillna("").astype(str).tolist()
    else:
        row_names = None
    columns = {header[n]: cells[n].reset_index(drop=True) for n in sorted(kept | {n for n in texts if header[n]})}
    block = Block(path, values, names, row_names, columns)
    if _ends_in_a_summary(block):
        notes.append(f"Left out line {cells.index[-1]}, which holds the totals or means of the others.")
        block = block.take(np.arange(len(values) - 1))
    return _rows_as_variables(block, sheet.margins, positions, notes) if by_rows else block


def _filled(path: Path, sheet: Sheet) -> tuple[pd.DataFrame, list[int]]:
    """The rows that are not empty, and the numbers of such columns."""
    is_filled = sheet.cells.notna().to_numpy()
    if not is_filled.any():
        raise InputError(f"{path} has a header but no rows.")
    cells = sheet.cells if is_filled.any(axis=1).all() else sheet.cells[is_filled.any(axis=1)]
    filled = cells.columns[is_filled.any(axis=0)].tolist()
    if filled[-1] == len(sheet.header) - 1:  # The spare column, past the header's end.
        raise InputError(f"Line {cells[filled[-1]].first_valid_index()} of {path} has more cells than the header.")
    return cells, filled


def _names_of_variables(header: list[str], cells: pd.DataFrame, filled: list[int]) -> tuple[int, list[int]]:
    """The column that names the rows, and the filled columns without any row numbers that stand before it."""
    first = filled[0]
    if cells[first].dtype.kind == "f" and cells[filled[-1]].dtype.kind == "O":
        return filled[-1], filled
    if not header[first] and len(filled) > 2 and cells[filled[1]].dtype.kind == "O" and counts_rows(cells[first]):
        return filled[1], filled[1:]
    return first, filled


def _is_a_sample(header: list[str], cells: pd.DataFrame, first: int) -> bool:
    """Numbers can name variables, as masses do. But not under a title like the other samples', nor if they repeat."""
    stem, *others = (re.sub(r"\d+", "0", name) for name in header[first : first + 20])
    own = pd.Series(parse_numbers(cells[first].dropna()[:1000]))
    if not stem or own.isna().any():
        return False
    has_fractions = (cells.iloc[:1000, first + 1 : first + 20].select_dtypes("number") % 1 > 0).any().sum() > 0
    if not (own % 1).any() and (has_fractions or (len(own) >= 50 and own.is_unique)):
        return False  # Identifiers, such as Entrez's.
    return stem in others or cells[first].nunique() < 0.5 * cells[first].count()


def _numbers(
    path: Path, sheet: Sheet, candidates: list[int], missing: Collection[str], notes: list[str]
) -> tuple[Floats, list[int]]:
    """The values of the candidates that are not text, and which columns those are."""
    header = sheet.header
    cells = sheet.cells
    decimal = str(sheet.dialect.decimal)
    kinds = dict(zip(cells.columns, cells.dtypes, strict=True))
    converted = {
        n: to_numbers(cells[n], header[n] or f"#{n + 1}", decimal, missing, may_be_text=True)
        for n in candidates
        if kinds[n].kind not in "biuf"
    }
    if texts := [header[n] or f"#{n + 1}" for n, numbers in converted.items() if numbers is None]:
        notes.append(f"Left out as text: {listing(texts)}.")
    positions = [n for n in candidates if converted.get(n, True) is not None]
    if not positions:
        raise InputError(f"{path} has no columns of numbers. If its columns are not told apart, give the `delimiter`.")
    values = _as_matrix(cells, positions, converted)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"Column {header[positions[column]]!r} is infinite on line {cells.index[row]}.")
    unnamed = [n for n in positions if not header[n]]
    if sheet.has_header and unnamed:
        notes.append(f"Named by position the columns that have no name: {listing(f'#{n + 1}' for n in unnamed)}.")
    return values, positions


def _rows_as_variables(block: Block, margins: Iterable[list[str]], positions: list[int], notes: list[str]) -> Block:
    """Its rows become the variables, and the margins its columns of labels."""
    is_blank = np.isnan(block.values).all(axis=1)
    if is_blank.any():
        notes.append(f"Left out {is_blank.sum():,} lines that hold no number.")
        block = block.take(np.flatnonzero(~is_blank))
    columns = {row[0]: pd.Series(row).reindex(positions).replace("", None).reset_index(drop=True) for row in margins}
    block = block._replace(samples=block.samples and [name or f"#{n + 1}" for n, name in enumerate(block.samples)])
    return block.transposed()._replace(columns=columns, left_out=tuple(block.columns))


def _ends_in_a_summary(block: Block) -> bool:
    if block.samples and key(block.samples[-1]) in ("mean", "average", "total", "sum"):
        return len(block.values) > 1
    rest = block.values[:-1]
    last = block.values[-1]
    return len(rest) > 2 and bool(last.any()) and np.allclose(np.nansum(rest, axis=0), last, rtol=1e-4, atol=0.0)


def _as_matrix(cells: pd.DataFrame, positions: list[int], converted: dict[int, Floats | None]) -> Floats:
    values = np.empty((len(cells), len(positions)), order="F")
    is_plain = ~np.isin(positions, list(converted))
    values[:, is_plain] = cells[np.array(positions)[is_plain]].to_numpy(dtype=np.float64, na_value=np.nan)
    for place in np.flatnonzero(~is_plain):
        values[:, place] = converted[positions[place]]
    return values


def to_numbers(
    column: pd.Series, name: str, decimal: str, missing: Collection[str], may_be_text: bool = False
) -> Floats | None:
    """None for a column that is mostly text. Text among numbers is an error."""
    text = column.astype("string").str.strip()
    words = [
        key(code) for code in missing if not code.lstrip("-").isdigit()
    ]  # Numbers are cleared, and counted, later.
    text = text.mask(text.str.casefold().isin([*MISSING, *words]))
    spelling = str.maketrans("−", "-")
    if decimal == ",":
        spelling |= str.maketrans(",.", ".?")  # A point may then mark thousands, so it must not pass as a number.
    numbers = parse_numbers(text.str.translate(spelling).tolist())
    is_text = np.isnan(numbers) & text.notna().to_numpy()
    if not is_text.any():
        return numbers
    # Numbers with a unit or a mark between thousands are a variable that must not vanish as text.
    n_numeric = text.str.fullmatch(r"[<>≤≥$€£]?\s*[-+−]?[\d.,'’\s]*\d\s*[%€]?").sum()
    n_plain = np.count_nonzero(~np.isnan(numbers))
    if n_plain:  # Beside plain numbers, "(1.5)" and "1.5-" are accountants' negatives, and not labels.
        n_numeric += text.str.fullmatch(r"\([\d.,]*\d\)|[\d.,]*\d-").sum()
    if may_be_text and max(n_plain, n_numeric) < 0.5 * text.count():
        return None
    line = column.index[is_text.argmax()]
    raise InputError(
        f"Column {name!r} has the text {text[line][:40]!r} on line {line}. Correct the cell, declare it with "
        "`missing`, or if the column is not a variable, leave it out with `ignore`."
    )


def distinct(names: list[str], notes: list[str]) -> list[str]:
    """Number the repeats of a name: "TP53", "TP53 (2)"."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen = Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    renamed = [new for new, old in zip(numbered, names, strict=True) if new != old]
    notes.append(f"Numbered the repeated names of variables: {listing(renamed)}.")
    return numbered
