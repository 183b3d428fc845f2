"""Tells which way round a table with a header is, from the names on its two sides."""

import re
from itertools import islice
from pathlib import Path

import pandas as pd

from jointggm.errors import InputError, listing
from jointggm.io.blocks import counts_rows
from jointggm.io.delimited import Request, Sheet
from jointggm.io.headers import NUMBER, key

_KIND = "gene|probe|feature|protein|region|roi"
_VARIABLE_TITLE = re.compile(rf"(\w+[ ._])?(({_KIND})s?([ ._]?(id|name))?|symbol)|id_ref")
_UNIT = "sample|subject|subj|sub|patient|participant|donor|cell"
_SAMPLE_TITLE = re.compile(rf"({_UNIT}|date|time|trial|response|respondent|worker|mouse)s?([ ._]?(id|name))?")
_BLANK_TITLE = re.compile(r"|unnamed: 0|x|v1|id|index|name|row[ ._]?names?")
# Ensembl, RefSeq, Affymetrix, Illumina, Agilent, miRBase, Arabidopsis and FlyBase, and then names like "gene_12".
_VARIABLE = re.compile(
    r"(?i)ens[a-z]*[gtp]\d{6}|[nx][mrp]_\d{6}|.+_[as]t$|ilmn_\d|cg\d{8}|a_\d\d_p\d|[a-z]{3}-(mir|let)-|at\dg\d{5}|fbgn\d|"
    rf"({_KIND}|transcript|otu|asv|metabolite|peak)[ ._-]?\d"
)
_SAMPLE = re.compile(rf"(?i)(gsm|[sed]rr)\d|(tcga|gtex)[.-]|({_UNIT}|control|ctrl|case)[ ._-]?\d")
_ITEM = re.compile(r"(?i)(q|item|pc)[ ._-]?\d")
_SYMBOL = re.compile(r"[A-Z][A-Z\d.-]+$|[A-Z][a-z]+\d[a-z\d]*$")  # TP53 and MYC, or a mouse's Trp53.
_SHORT_GENE = re.compile(r"(?i)g_?\d+$")
_SHORT_SAMPLE = re.compile(r"(?i)s_?\d+$")
_ENOUGH = 500  # So many names show what kind they all are.


def has_variables_in_rows(
    path: Path, sheet: Sheet, request: Request, samples: pd.DataFrame | None, is_grouped_by_name: bool
) -> bool:
    """Only labels or a sample sheet can show that it has. Names that merely suggest so are an error."""
    labels = set(map(key, request.wanted)) - set(map(key, request.ignored))  # What is ignored may be a sample.
    if any(key(row[0]) in labels or _is_text(row[1:]) for row in sheet.margins):
        return True
    place = _naming_column(sheet)
    title = sheet.header[place]
    first = sheet.cells[place].dropna()
    above = 0 if samples is None else overlap(pd.Series(sheet.header), samples)
    beside = 0 if samples is None else overlap(first, samples)
    if above > max(2, beside):
        return True
    if (
        first.dtype.kind != "O"
        or key(title) in map(key, request.ignored)
        or labels & set(map(key, sheet.header))
        or beside > 0.5 * len(first)
        or first.nunique() <= 0.5 * len(first)
    ):
        return False
    names = list(filter(None, sheet.header[place + 1 :]))
    if _VARIABLE_TITLE.fullmatch(key(title)):
        sign = f"The first column of {path} is {title!r}"
    elif len(names) > 2 and counts_rows(names) and not first.str.isdigit().any():
        sign = f"{path} has named rows and numbered columns"
    elif is_grouped_by_name and len(first) > len(names) > 3:
        sign = f"{path} has more named rows than columns"
    elif len(names) > 2 and _are_named_as_if_turned(key(title), first, pd.Series(names)):
        sign = f"{path} has rows named {listing(first[:3])} under columns named {listing(names[:3])}"
    else:
        return False
    raise InputError(f"{sign}, so its variables may be in rows. Say where they are with `variables_in`.")


def overlap(names: pd.Series, samples: pd.DataFrame) -> int:
    """How many of the names the best column of the sample sheet has."""
    own = set(map(key, names.dropna().astype(str))) - {""}
    return max(len(own & set(map(key, column.dropna()))) for _, column in samples.items())


def _is_text(cells: list[str]) -> bool:
    return not any(map(NUMBER.fullmatch, cells))


def _naming_column(sheet: Sheet) -> int:
    """The first, past empty ones and past row numbers that have names beside them."""
    cells = sheet.cells
    place, following = [*islice((n for n in cells.columns if cells[n].count()), 2), 0, 0][:2]
    is_passed = (
        not sheet.header[place] and cells[following].dtype.kind == "O" and counts_rows(cells[place].dropna()[:_ENOUGH])
    )
    return int(following if is_passed and following else place)


def _are_named_as_if_turned(title: str, rows: pd.Series, columns: pd.Series) -> bool:
    """Samples are named by a scheme, such as a prefix and a number. Genes and the like each have their own name."""
    if counts_rows(rows[:_ENOUGH]):
        return False
    is_long = len(rows) > max(len(columns), 1000)
    rows = _thinned(rows)
    columns = _thinned(columns)
    if _SAMPLE_TITLE.fullmatch(title) or _share(rows, _SAMPLE) > 0.5 or _share(columns, _VARIABLE) > 0.5:
        return False
    if _share(rows, _VARIABLE) > 0.5:
        return True
    if _share(columns, _ITEM) > 0.5:
        return False
    if _share(columns, _SAMPLE) > 0.8:
        return is_long or not rows.str.isdigit().all()  # Entrez names its genes with numbers.
    if not _BLANK_TITLE.fullmatch(title):
        return False
    is_series = _stems(columns) <= 0.5 * len(columns)
    if _stems(rows) <= 0.3 * len(rows) or rows.str.len().value_counts(normalize=True).iloc[:2].sum() > 0.9:
        # Numbered, or codes of a fixed length. So are a simulation's genes, "g1" and on.
        return _share(rows, _SHORT_GENE) > 0.8 and (_share(columns, _SHORT_SAMPLE) > 0.8 or (is_series and is_long))
    are_symbols = _share(rows, _SYMBOL) > 0.5
    return (are_symbols and (is_series or is_long)) or (is_series and is_long)


def _thinned(names: pd.Series) -> pd.Series:
    return names[:: len(names) // _ENOUGH + 1].astype(str)


def _share(names: pd.Series, pattern: re.Pattern[str]) -> float:
    return sum(bool(pattern.match(name)) for name in names) / len(names)


def _stems(names: pd.Series) -> int:
    """How many differ in more than their numbers."""
    return len({re.sub(r"\d+", "0", name) for name in names})
