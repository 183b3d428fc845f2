"""Finds the header among the first lines of a text, and tells it from titles, comments and data."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from jointggm.errors import InputError

MAX_TITLE_ROWS = 50
MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", "#null!", "<na>", ".", "-", "–", "—", "?"}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def key(name: str) -> str:
    """What is left of a name or label without letter case and stray spaces."""
    return " ".join(name.split()).casefold()


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def split_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in _reader(lines, delimiter)]


def find_header(lines: list[str], delimiter: str, body: list[list[str]], wanted: set[str]) -> tuple[list[str], int]:
    """The header, and the number of lines up to its end. Titles above it fill few of the columns."""
    enough = 0.6 * max(sum(map(bool, row)) for row in body)
    reader = _reader(lines, delimiter)
    found = None
    for row in islice(reader, MAX_TITLE_ROWS):
        cells = [cell.strip() for cell in row]
        if sum(map(bool, cells)) >= enough:
            if found is None or (not wanted and _is_title(found[0], cells)):
                found = cells, reader.line_num
            elif not wanted:
                return found
            if is_margin(cells, wanted) and len(cells) == len(found[0]):
                return found
            if wanted & set(map(key, cells)):
                return cells, reader.line_num
    if found is None:
        raise InputError(f"None of the first {MAX_TITLE_ROWS} rows is a header with a name for each column.")
    return found


def _is_title(row: list[str], following: list[str]) -> bool:
    """A title with commas or spaces can fill most columns, but the header under it fills more, and with words."""
    return (
        sum(map(bool, row)) < sum(map(bool, following))
        and not any(map(NUMBER.fullmatch, following))
        and all(following[1:-1])
    )


def is_margin(row: list[str], wanted: set[str]) -> bool:
    """Whether it gives each column's group or the like, in a table with a column for each sample."""
    labels = list(filter(None, row[1:]))
    return len(labels) > 3 and key(row[0]) in wanted and 2 * len(set(labels)) <= len(labels)


def take_margins(lines: list[str], delimiter: str, first_line: int, wanted: set[str]) -> tuple[list[str], ...]:
    """Also blanks their lines."""
    if not wanted:
        return ()
    margins = []
    for n in range(max(first_line - 1, 0), min(first_line + MAX_TITLE_ROWS, len(lines))):
        if key(lines[n][:200].split(delimiter)[0].strip('" ')) in wanted:
            (row,) = split_rows(lines[n : n + 1], delimiter)
            if n >= first_line or is_margin(row, wanted):
                margins.append(row)
                lines[n] = "\n"
    return tuple(margins)


def blank_comments(lines: list[str], delimiter: str, width: int) -> None:
    """The last of the opening lines that start with "#" is the header, if it has a name for each column."""
    count = next((n for n, line in enumerate(lines) if not line.startswith("#")), 0)
    if count:
        header = re.sub(r"^#\s+", "", lines[count - 1])
        names, following = split_rows([header, lines[count]], delimiter)
        is_header = len(names) == width and (not any(following) or any(map(NUMBER.fullmatch, following)))
        lines[:count] = ["\n"] * (count - 1) + [header if is_header else "\n"]


def names_columns(path: Path, row: list[str], body: list[list[str]]) -> bool:
    """Whether the first row is a header. Numbers can be names too: of regions, genes or wavelengths."""
    cells = [cell for cell in row[1:] if key(cell) not in MISSING]
    if not cells or not all(map(NUMBER.fullmatch, cells)):
        return True
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    is_rising = all(one < other for one, other in pairwise(numbers))
    is_whole = all(cell.removesuffix(".").isdigit() for cell in cells)
    is_falling = all(one > other for one, other in pairwise(numbers))
    is_numbering = row[:3] in (["0", "1", "2"], ["1", "2", "3"]) and is_rising
    is_axis = (is_rising or is_falling) and len(numbers) > 7
    if is_numbering or is_axis:
        return True
    if not is_whole or (NUMBER.fullmatch(row[0]) and len(set(numbers)) < len(numbers)):
        return False
    n_fractions = sum("." in cell or "," in cell for line in body for cell in line)
    if not NUMBER.fullmatch(row[0]) or n_fractions > 0.5 * len(row) * len(body):
        return True
    raise InputError(f"The first row of {path} is all numbers, and could be names or data. Say which with `header`.")


def aligned(header: list[str], body: list[list[str]]) -> list[str]:
    """R writes no header cell above its row names."""
    width = Counter(len(row) for row in body).most_common(1)[0][0]
    return ["", *header] if width == len(header) + 1 and any(row[-1] for row in body) else header
