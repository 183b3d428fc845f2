"""Delimited text, as people and spreadsheets save it, to a frame of cells."""

import csv
import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd

from jointggm.errors import InputError

MAX_BYTES = 2**31  # After decompression.
_ENCODINGS = ["utf-8", "utf-16", "windows-1252"]
_MAX_TITLE_ROWS = 50
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Dialect(NamedTuple):
    """How a text file is written. What is None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Sheet(NamedTuple):
    header: list[str]  # Stripped, and "" where a column has no name. The last is a spare, which should be empty.
    cells: pd.DataFrame  # Columns are numbered like the header, and rows by their line in the file.
    dialect: Dialect


def key(name: str) -> str:
    """What is left of a name or label without letter case and stray spaces."""
    return " ".join(name.split()).casefold()


def read_delimited(path: Path, text_columns: Collection[str], dialect: Dialect) -> Sheet:
    """Read a table. Cells of `text_columns` stay text, and the first row that names one is the header."""
    text, encoding = _decode(path, dialect.encoding)
    lines = io.StringIO(text, newline=None).readlines()
    del text
    try:
        delimiter = dialect.delimiter or _sniff(lines)
        if delimiter == " ":
            lines = [line.strip() + "\n" for line in lines]
        body = [row for row in _rows(_middle(lines), delimiter) if any(row)]
        if not body:
            raise InputError(f"{path} is empty.")
        header, first_line = _find_header(lines, delimiter, body, {key(name) for name in text_columns})
        dialect = Dialect(delimiter, dialect.decimal or _decimal_mark(body, delimiter), encoding)
        header = _aligned(header, body)
        as_text = [n for n, name in enumerate(header) if key(name) in map(key, text_columns)]
        cells = _parse(lines, first_line, len(header), as_text, dialect)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{path} is not a well-formed table: {str(error).split('C error: ')[-1].strip()}") from None
    return Sheet(header + [""] * (cells.shape[1] - len(header)), cells, dialect)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            too_large = path.stat().st_size > MAX_BYTES or len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from None
    if too_large:
        raise InputError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB of text, which is the limit.")
    tried = [encoding] if encoding else _ENCODINGS
    # Of the encodings that fit, take the first. Scoring them by language mistakes some UTF-8 for Windows-1252.
    matches = charset_normalizer.from_bytes(content, cp_isolation=tried, threshold=math.inf, steps=1, chunk_size=64)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not CSV or TSV text in {' or '.join(tried)}. If it is text, give its `encoding`.")
    return str(match), match.encoding


def _middle(lines: list[str]) -> list[str]:
    """A few lines that are unlikely to be titles or footnotes."""
    filled = [line for line in lines if not line.isspace()]
    count = max(min(len(filled) // 2, 20, 100_000 // len(filled[len(filled) // 2])), 2) if filled else 0
    return filled[len(filled) // 2 :][:count]


def _sniff(lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", " "]  # Commas between tabs or semicolons are decimal marks.
    # Only what is outside quotes counts, and a run of spaces counts once.
    sample = re.sub(r" +", " ", re.sub(r'"[^"\n]*"', "x", "".join(line.strip(" \n") + "\n" for line in _middle(lines))))
    try:
        return sniffer.sniff(sample, delimiters="\t;,| ").delimiter
    except csv.Error:
        return ","  # One column, or uneven rows, which parsing will point out.


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in _reader(lines, delimiter)]


def _find_header(lines: list[str], delimiter: str, body: list[list[str]], wanted: set[str]) -> tuple[list[str], int]:
    """The header, and the number of lines up to its end. Titles above it fill few of the columns."""
    enough = 0.6 * max(sum(map(bool, row)) for row in body)
    reader, found = _reader(lines, delimiter), None
    for row in islice(reader, _MAX_TITLE_ROWS):
        cells = [cell.strip() for cell in row]
        if sum(map(bool, cells)) >= enough:
            found = found or (cells, reader.line_num)
            if not wanted or wanted & set(map(key, cells)):
                return cells, reader.line_num
    if found is None:
        raise InputError(f"None of the first {_MAX_TITLE_ROWS} rows is a header with a name for each column.")
    return found


def _aligned(header: list[str], body: list[list[str]]) -> list[str]:
    """R writes no header cell above its row names."""
    width = Counter(len(row) for row in body).most_common(1)[0][0]
    return ["", *header] if width == len(header) + 1 and any(row[-1] for row in body) else header


def _decimal_mark(body: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in body for cell in row]
    for mark in ",." if delimiter == ";" else ",":  # Semicolons come from countries where a point marks thousands.
        numbers = (cell for cell in cells if mark in cell and _FRACTION.fullmatch(cell))
        if first := next(numbers, None):
            if all(map(_MAYBE_THOUSANDS.fullmatch, chain([first], numbers))):
                raise InputError(
                    f"The {mark!r} in {first!r} could mark decimals or thousands. For decimals, give it as the "
                    "`decimal` mark. For thousands, save the file without it."
                )
            return mark
    return "."


def _parse(lines: list[str], first_line: int, width: int, as_text: list[int], dialect: Dialect) -> pd.DataFrame:
    # A first row of the full width makes pandas report any longer row. One spare cell allows a trailing separator.
    ruler = str(dialect.delimiter).join(['""'] * (width + 1)) + "\n"
    cells = pd.read_csv(
        io.BytesIO("".join([ruler, *["\n"] * (first_line - 1), *lines[first_line:]]).encode()),
        sep=dialect.delimiter,
        decimal=dialect.decimal,
        header=None,
        converters=dict.fromkeys(as_text, "_{}".format),  # The prefix stops "NA" from counting as missing.
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    for column in as_text:
        cells[column] = cells[column].str[1:].str.strip().replace("", None)
    cells.index += 1
    return cells.iloc[first_line:]
