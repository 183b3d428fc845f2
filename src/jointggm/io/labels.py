"""The columns that are not variables: groups, subjects and covariates."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from jointggm.errors import InputError, listing
from jointggm.io.blocks import Block, find, to_numbers
from jointggm.io.codes import Codes
from jointggm.io.headers import MISSING, key

FILE = "\0file"
OWNER = "\0owner"  # Columns of our own: each row's file, and the subject whose file that is.
PLACE = "\0place"  # The file's name, after those of its subfolders.


def column_of(block: Block, name: str) -> pd.Series:
    titles = list(block.columns)
    position = find(titles, name)
    if position is None:
        known = [title for title in titles if title and not title.startswith("\0")] + (block.variables or [])
        message = f"There is no column {name!r}. The columns are {listing(known)}."
        if block.samples and not titles:
            message += " If the samples' names hold their group, give `group_pattern`."
        raise InputError(message)
    return block.columns[titles[position]].rename(titles[position])


def group_labels(
    block: Block, group: str | None, pattern: str | None, codes: Codes, notes: list[str]
) -> pd.Series | None:
    if group is None and pattern is None:
        return block.columns[FILE].rename("file") if FILE in block.columns else None
    labels = column_of(block, group) if group is not None else _found_in_names(block, str(pattern))
    is_absent = labels.isna() | codes.within(labels)
    labels = labels.where(~is_absent, None)
    codes.check_labels(labels)
    if is_absent.all():
        raise InputError(f"Column {labels.name!r} gives no row a group.")
    if is_absent.any():
        notes.append(f"Left out {is_absent.sum():,} rows that have no {labels.name!r}.")
    n_labels = _check_spellings(labels)
    if n_labels > 1 and n_labels == (~is_absent).sum():
        raise InputError(f"Column {labels.name!r} has a different value in every row, so it cannot be the group.")
    return labels


def _found_in_names(block: Block, pattern: str) -> pd.Series:
    names = block.columns.get(FILE, block.samples)
    if names is None:
        raise InputError("`group_pattern` needs samples that have names, or several files.")
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"`group_pattern` is not a regular expression: {error}.") from None
    labels = _matches(expression, names)
    if labels.nunique() < 2 and FILE in block.columns:  # The subfolders may tell apart what the names do not.
        names = block.columns[PLACE]
        labels = max(labels, _matches(expression, names), key=pd.Series.nunique)
    if labels.isna().all():
        raise InputError(f"`group_pattern` matches none of the names {listing(dict.fromkeys(names))}.")
    return labels


def _matches(expression: re.Pattern[str], names: Collection[str]) -> pd.Series:
    matches = {name: expression.search(name) for name in set(names)}
    labels = {name: match and (match[match.lastindex or 0] or None) for name, match in matches.items()}
    return pd.Series([labels[name] for name in names], name="group", dtype=object)


def _check_spellings(labels: pd.Series) -> int:
    """Returns the number of labels."""
    spellings: dict[str, str] = {}
    for label in labels.dropna().unique():
        first = spellings.setdefault(key(label), label)
        if first != label:
            raise InputError(
                f"Column {labels.name!r} has both {first!r} and {label!r}, which differ only in case or spaces. "
                "Spell them alike, or more differently."
            )
    return len(spellings)


def chosen_rows(labels: pd.Series, groups: Sequence[str] | None) -> np.ndarray | None:
    """None for all of them."""
    present = labels.dropna().unique()
    if unknown := [label for label in groups or () if label not in present]:
        raise InputError(f"`groups` names {listing(unknown)}, but the groups are {listing(present)}.")
    is_kept = labels.isin(present if groups is None else groups)
    return None if is_kept.all() else np.flatnonzero(is_kept)


def subject_labels(block: Block, subject: str | None, is_grouped: bool) -> pd.Series | None:
    if subject is not None:
        subjects = column_of(block, subject)
    elif OWNER in block.columns:
        subjects = block.columns[OWNER]
    elif is_grouped and FILE in block.columns:
        subjects = block.columns[FILE]
    else:
        return None
    if subjects.isna().any():
        raise InputError(f"Column {subjects.name!r} gives no subject for {subjects.isna().sum():,} of the rows.")
    _check_spellings(subjects)
    return subjects.rename("subject")


def covariate(column: pd.Series, is_categorical: bool, codes: Codes) -> pd.Series:
    column = column.where(~column.str.casefold().isin(MISSING - {"none"}) & ~codes.within(column), None)
    decimal = "," if column.str.fullmatch(r"[-+]?\d+,\d+").any() else "."
    numbers = None
    if not is_categorical:
        by_line = column.set_axis(column.index + 2)
        numbers = to_numbers(by_line, str(column.name), decimal, (), may_be_text=True)
    if numbers is None:
        _check_spellings(column)
        return column
    codes.clear(numbers[:, None], [str(column.name)], [])
    return pd.Series(numbers)
