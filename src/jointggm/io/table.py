"""Users' files, as the arguments of `fit`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.data_types import DATA_TYPES
from jointggm.data.mistakes import is_correlation_matrix
from jointggm.errors import InputError, listing
from jointggm.io.blocks import Block
from jointggm.io.choosing import Choice, choose_variables
from jointggm.io.codes import Codes
from jointggm.io.delimited import Dialect, Request
from jointggm.io.files import Layout, Paths, find_files, read_blocks, stack, with_subfolders
from jointggm.io.headers import key
from jointggm.io.labels import FILE, OWNER, PLACE, chosen_rows, column_of, covariate, group_labels, subject_labels
from jointggm.io.samples import join_files, join_rows, read_samples


class Table(NamedTuple):
    X: pd.DataFrame
    y: pd.Series | None  # The labels, as text.
    notes: list[str]  # All that was left out, renamed or assumed.
    subjects: pd.Series | None = None
    covariates: pd.DataFrame | None = None
    files: tuple[Path, ...] = ()
    depth: Any = None  # The column that was named, or what all the variables showed before some were left out.
    unlogged: pd.DataFrame | None = None  # The counts, if `X` holds their logarithms. `depth` then goes with these.

    @property
    def design(self) -> dict[str, Any]:
        """The rest of the arguments: ``model.fit(table.X, table.y, **table.design)``."""
        design = {"subjects": self.subjects, "covariates": self.covariates}
        return design if self.depth is None or self.unlogged is not None else design | {"depth": self.depth}


def read_table(
    data: Paths,
    group: str | None = None,
    *,
    samples: str | os.PathLike[str] | None = None,
    sample_column: str | None = None,
    group_pattern: str | None = None,
    groups: Sequence[str] | None = None,
    subject: str | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    variables: Sequence[str] | None = None,
    top: int | None = None,
    log: bool = False,
    data_type: str = "auto",
    depth: str | None = None,
    missing: Sequence[Any] | None = None,
    variables_in: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read samples from delimited text, GCT, Excel, SPSS, Parquet, NumPy or AnnData files.

    Parameters
    ----------
    data : path, folder or list of them
        Of several files, each is a group. If `group` or `group_pattern` is given, each is a subject.
    group, subject : str, optional
        Columns of the data or of the sample sheet. Letter case and stray spaces do not matter.
    samples : path, optional
        A sample sheet, joined by the names of the samples or files. A folder's ``participants.tsv`` is the default.
    sample_column : str, optional
        Its column of names. The default is the one that matches best.
    group_pattern : str, optional
        A regular expression that finds the group in the name of each sample or file, such as ``"^[A-Z]+"``.
        If the files' names give fewer than two groups, it also sees their subfolders, as in ``patients/sub-01``.
    groups : list of str, optional
        Keep only the rows of these groups.
    covariates, categorical : list of str
        Columns to adjust for. Those in `categorical` are categories even if they are written as numbers.
    ignore : list of str
        Columns that are not variables. Text and identifiers are left out without being asked. Where variables are in
        rows, these may be variables or samples.
    variables : list of str, optional
        Keep only these.
    log : bool
        Take log2(x), or log2(x + 1) if any value is 0. For counts, take log2 of the expression behind them.
    top : int, optional
        Then keep this many variables, with the largest variances. Counts are ranked by their variation beyond that of
        depth and counting. A sparse AnnData matrix stays sparse until then.
    data_type : {"auto", "continuous", "counts", "compositions"}, default="auto"
        Whether `log` and `top` treat the values as counts. Give it to the estimator too.
    depth : str, optional
        The column of library sizes. The default is to estimate them from all the variables.
    missing : list, optional
        Codes for a missing cell. What looks like a further code is an error, unless this is empty or has "none".
    variables_in : {"columns", "rows"}, optional
    header : bool, optional
    sheet : str, optional
        A workbook's sheet, or an AnnData layer.
    delimiter, decimal, encoding : str, optional
        Each of these last six says how the file is written, where that cannot be told from the file.
    """
    notes: list[str] = []
    categorical = _listed(categorical)
    ignore = _listed(ignore)
    declared = _listed(missing)
    codes = Codes(declared, refuses_others=missing is None or (bool(declared) and "none" not in declared))
    covariates = list(dict.fromkeys([*_listed(covariates), *categorical]))
    wanted = [name for name in (group, subject, depth, *covariates) if name is not None]
    if group is not None and group_pattern is not None:
        raise InputError("Give `group` or `group_pattern`, not both.")
    options.choice("data_type", data_type, ("auto", *DATA_TYPES))
    if variables_in is not None:
        options.choice("variables_in", variables_in, ("columns", "rows"))
    if samples is None and wanted:
        samples = _participants(data)
    sheet_path = None if samples is None else Path(samples)
    paths = find_files(data, notes, sheet_path)
    about = None if sheet_path is None else read_samples(sheet_path, wanted)
    shared = [] if about is None else [name for name in about.columns if name]
    request = Request(
        [*wanted, *ignore], shared, header, Dialect(delimiter, decimal, encoding), codes.declared, ignored=ignore
    )
    layout = Layout(request, sheet, variables_in, about, group_pattern is not None and len(paths) == 1)
    block = _joined(read_blocks(paths, layout, notes), about, sample_column, notes)

    labels = group_labels(block, group, group_pattern, codes, notes)
    if groups is not None and labels is None:
        raise InputError("`groups` needs `group`, the column that names them.")
    if labels is not None:
        rows = chosen_rows(labels, None if groups is None else _listed(groups))
        if rows is not None:
            block = block.take(rows)
            labels = labels.iloc[rows].reset_index(drop=True)
    subjects = subject_labels(block, subject, is_grouped=group is not None or group_pattern is not None)
    design = {name: covariate(column_of(block, name), name in categorical, codes) for name in covariates}
    depths = None if depth is None else _depths(column_of(block, depth), codes)
    choice = Choice(ignore, None if variables is None else _listed(variables), top, log, data_type, depths)
    group_codes = np.zeros(block.n_rows, dtype=np.int64) if labels is None else pd.factorize(labels)[0]
    chosen = choose_variables(block, choice, codes, group_codes, notes)
    files = (*paths, *([] if sheet_path is None else [sheet_path]))
    X = _scaled_by_file(chosen.X, block, notes)
    return Table(X, labels, notes, subjects, pd.DataFrame(design) if design else None, files, *chosen[1:])


def _depths(column: pd.Series, codes: Codes) -> Floats:
    values = covariate(column, False, codes)
    if not pd.api.types.is_numeric_dtype(values) or not (values >= 0.0).all():
        raise InputError(f"`depth` needs a number of 0 or more in every row, and column {column.name!r} lacks some.")
    return np.asarray(values, dtype=float)


def _listed(names: Any) -> list[str]:
    if names is None:
        return []
    return [str(names)] if np.isscalar(names) else [str(name) for name in names]


def _participants(data: Paths) -> Path | None:
    folders = [data] if isinstance(data, str | os.PathLike) else data
    sheets = [Path(folder, "participants.tsv") for folder in folders]
    return next(filter(Path.is_file, sheets), None)


def _is_matrix(block: Block) -> bool:
    if issparse(block.values):
        return False
    if is_correlation_matrix(block.values):
        return True
    has_same_names = block.samples is not None and block.samples == block.variables
    return has_same_names and len(block.values) > 2 and np.allclose(block.values, block.values.T)


def _joined(blocks: list[Block], about: pd.DataFrame | None, title: str | None, notes: list[str]) -> Block:
    """All rows, with the columns of the sample sheet. That describes either the rows or the files."""
    block = stack(blocks, notes)
    files = np.repeat(np.arange(len(blocks)), [part.n_rows for part in blocks])
    if matrices := [part for part in blocks if _is_matrix(part)]:
        raise InputError(
            f"{matrices[0].path} is a correlation matrix, not samples. Give the size of its sample with `n_samples`."
        )
    if len(blocks) > 1:
        notes.append(f"Stacked {len(blocks):,} tables.")
        block.columns[FILE] = pd.Series(np.array([part.part for part in blocks], dtype=object)[files])
        block.columns[PLACE] = pd.Series(np.array(with_subfolders(blocks), dtype=object)[files])
    if about is None:
        return block
    names = set(map(key, block.samples or []))
    if len(blocks) == 1 or any(
        len(names & set(map(key, column.dropna()))) > 2 * len(blocks) for _, column in about.items()
    ):
        block.columns.pop(FILE, None)
        lines = join_rows(block, about, title, notes)
    else:
        by_file, owners = join_files(blocks, about, title, notes)
        lines = by_file[files]
        about = about.assign(**{OWNER: owners})
    if both := [name for name in block.columns if key(name) in map(key, about.columns)]:
        notes.append(f"In the data and in the sheet too, so not taken as variables: {listing(both)}.")
    block = block.take(np.flatnonzero(lines >= 0))
    own = {name: column for name, column in block.columns.items() if key(name) not in map(key, about.columns)}
    return block._replace(columns=own | dict(about.iloc[lines[lines >= 0]].reset_index(drop=True).items()))


def _scaled_by_file(X: pd.DataFrame, block: Block, notes: list[str]) -> pd.DataFrame:
    if OWNER in block.columns and block.columns[FILE].nunique() > block.columns[OWNER].nunique():
        runs = X.groupby(block.columns[FILE])
        X = (X - runs.transform("mean")) / runs.transform("std").replace(0.0, np.nan)
        notes.append("Some subjects have several files, so each file was centred and scaled on its own.")
    return X
