"""Delimited text, as people and spreadsheets save it, to a frame of cells."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Collection
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd

from jointggm.errors import InputError
from jointggm.io.headers import (
    MAX_TITLE_ROWS,
    NUMBER,
    aligned,
    blank_comments,
    find_header,
    is_margin,
    key,
    names_columns,
    split_rows,
    take_margins,
)
from jointggm.io.triangles import bare_triangle

MAX_BYTES = 2**31  # After decompression.
_ENCODINGS = ["utf-8", "utf-16", "windows-1252"]
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# As in the hexadecimal ID 3e2999999999ab. A pattern that starts with one fixed letter is found much faster.
_HUGE_EXPONENTS = [re.compile(letter + rb"[-+]?\d{9}") for letter in (b"e", b"E")]


class Dialect(NamedTuple):
    """How a text file is written. What is None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Sheet(NamedTuple):
    header: list[str]  # Stripped, and "" where a column has no name. The last is a spare, which should be empty.
    cells: pd.DataFrame  # Columns are numbered like the header, and rows by their line in the file.
    dialect: Dialect
    has_header: bool = True
    margins: tuple[list[str], ...] = ()  # Rows that hold a name, and then a label for each column.


class Request(NamedTuple):
    """What is known of a table before it is read."""

    wanted: Collection[str] = ()  # Names of columns. The first row that has one is the header.
    # Further columns that stay text, or None for all. So does the first, which may name the rows.
    as_text: Collection[str] | None = ()
    header: bool | None = None
    dialect: Dialect = Dialect()
    missing: Collection[str] = ()
    is_ragged: bool = False  # A triangle, in which only the longest line shows the delimiter.
    ignored: Collection[str] = ()  # Those of the wanted that are to be left out.


def read_lines(path: Path, dialect: Dialect) -> tuple[list[str], Dialect]:
    text, encoding = _decode(path, dialect.encoding)
    # StringIO would first widen each character to four bytes.
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8").readlines(), dialect._replace(encoding=encoding)


def parse_lines(path: Path, lines: list[str], request: Request) -> Sheet:
    wanted = {key(name) for name in request.wanted}
    dialect = request.dialect
    try:
        delimiter = dialect.delimiter or _sniff([max(lines, key=_n_numbers)] if request.is_ragged and lines else lines)
        if delimiter == " ":
            lines = [line.strip() + "\n" for line in lines]
        if request.is_ragged:
            rows = split_rows(lines, delimiter)
            triangle = bare_triangle(path, rows)
            if triangle is not None:
                dialect = _completed(dialect, delimiter, rows)
                return Sheet([""] * (triangle.shape[1] + 1), triangle, dialect, has_header=False)
        body = [row for row in split_rows(_middle(lines), delimiter) if any(row)]
        if not body:
            raise InputError(f"{path} is empty.")
        blank_comments(lines, delimiter, len(body[0]))
        header, first_line = find_header(lines, delimiter, body, wanted)
        dialect = _completed(dialect, delimiter, body)
        has_header = names_columns(path, header, body) if request.header is None else request.header
        if has_header:
            header = aligned(header, body)
        else:
            header = [""] * len(header)
            first_line -= 1
        _blank_qualtrics_rows(lines, first_line)
        absent = wanted and wanted - set(map(key, header[1:] if is_margin(header, wanted) else header))
        margins = take_margins(lines, delimiter, first_line, absent)
        as_text = _text_columns(header, body, request)
        cells = _parse(lines, first_line, len(header), as_text, dialect)
        if len(cells) < len(lines) - first_line:
            _check_quotes(path, cells, delimiter, len(header))
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{path} is not a well-formed table: {str(error).split('C error: ')[-1].strip()}") from None
    return Sheet(header + [""] * (cells.shape[1] - len(header)), cells, dialect, has_header, margins)


def _completed(dialect: Dialect, delimiter: str, rows: list[list[str]]) -> Dialect:
    return dialect._replace(delimiter=delimiter, decimal=dialect.decimal or _decimal_mark(rows, delimiter))


def _blank_qualtrics_rows(lines: list[str], first_line: int) -> None:
    """Qualtrics writes the questions and their codes under the header."""
    for n in range(first_line, min(first_line + MAX_TITLE_ROWS, len(lines))):
        if "ImportId" in lines[n][:200]:
            lines[first_line : n + 1] = ["\n"] * (n + 1 - first_line)


def _text_columns(header: list[str], body: list[list[str]], request: Request) -> list[int]:
    """Those that are asked for, and the first that is filled, which may name the rows."""
    if request.as_text is None:
        return list(range(len(header)))
    texts = set(map(key, [*request.wanted, *request.as_text]))
    first = min(next(n for n, cell in enumerate(row) if cell) for row in body)
    may_be_names = not any(_FRACTION.fullmatch(row[first]) for row in body)
    return [n for n, name in enumerate(header) if (n == first and may_be_names) or (texts and key(name) in texts)]


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    too_large = InputError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB of text, which is the limit.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from None
    if len(content) > MAX_BYTES:
        raise too_large
    tried = [encoding] if encoding else _ENCODINGS
    # Of the encodings that fit, take the first. Scoring them by language mistakes some UTF-8 for Windows-1252.
    matches = charset_normalizer.from_bytes(content, cp_isolation=tried, threshold=math.inf, steps=1, chunk_size=64)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not CSV or TSV text in {' or '.join(tried)}. If it is text, give its `encoding`.")
    return str(match), match.encoding


def _check_quotes(path: Path, cells: pd.DataFrame, delimiter: str, width: int) -> None:
    """A cell may span lines, but one that holds a whole row began with a stray quotation mark."""
    for _, column in cells.select_dtypes(exclude="number").items():
        for line, text in column.dropna().astype(str).items():
            if "\n" in text and text.count(delimiter) >= max(width - 1, 2) and len(NUMBER.findall(text)) >= width / 2:
                raise InputError(f"A quotation mark near line {line} of {path} swallows the rows after it. Remove it.")


def _middle(lines: list[str]) -> list[str]:
    """A few lines that are unlikely to be titles or footnotes."""
    filled = list(filterfalse(str.isspace, lines))
    if not filled:
        return []
    middle = len(filled) // 2
    count = max(min(middle, 20, 100_000 // len(filled[middle])), 2)
    return filled[middle : middle + count]


def _n_numbers(line: str) -> int:
    """A title may be longer than a triangle's longest row, but has fewer. Those like "p < .05" do not count."""
    return len(NUMBER.findall(re.sub(r"[<=>]\s*[\d.,]+", "", line)))


def _sniff(lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", " "]  # Commas between tabs or semicolons are decimal marks.
    # Only what is outside quotes counts, and a run of spaces counts once.
    sample = "".join(line.strip(" \n") + "\n" for line in _middle(lines))
    sample = re.sub(r'"[^"\n]*"', "x", sample)
    sample = re.sub(r" +", " ", sample)
    try:
        return sniffer.sniff(sample, delimiters="\t;,| ").delimiter
    except csv.Error:
        return ","  # One column, or uneven rows, which parsing will point out.


def _decimal_mark(body: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in body for cell in row]
    columns = [
        {n for row in body for n, cell in enumerate(row) if mark in cell and _FRACTION.fullmatch(cell)} for mark in ",."
    ]
    if delimiter != ";" and len(columns[0]) <= len(columns[1]):  # Such commas part the answers to a multiple choice.
        return "."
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
    content = "".join([ruler, "\n" * (first_line - 1), *lines[first_line:]]).encode()
    # pandas's fast parser of floats crashes the interpreter on a huge exponent. Its safe one takes twice as long.
    is_hazardous = any(pattern.search(content) for pattern in _HUGE_EXPONENTS)
    cells = pd.read_csv(
        io.BytesIO(content),
        float_precision="round_trip" if is_hazardous else None,
        sep=dialect.delimiter,
        decimal=dialect.decimal,
        header=None,
        converters=dict.fromkeys(as_text, "_".__add__),  # The prefix stops "NA" from counting as missing.
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    for column in as_text:
        codes, texts = pd.factorize(cells[column], use_na_sentinel=False)  # Labels repeat, so each is cleaned once.
        cells[column] = np.array([text[1:].strip() or None for text in texts], dtype=object)[codes]
    cells.index += min(first_line, 1)
    return cells.iloc[max(first_line, 1) :]
