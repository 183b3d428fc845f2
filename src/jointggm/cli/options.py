"""The options, each stored under the name of the parameter that it sets."""

import argparse
import codecs
from pathlib import Path
from typing import Any

Options = dict[str, tuple[str, dict[str, Any]]]


def _option(
    flag: str, purpose: str, metavar: str | tuple[str, ...] | None = None, **settings: Any
) -> tuple[str, dict[str, Any]]:
    return flag, {"help": purpose, **({"metavar": metavar} if metavar else {}), **settings}


def _several(flag: str, purpose: str, metavar: str, **settings: Any) -> tuple[str, dict[str, Any]]:
    return _option(flag, purpose, metavar, nargs="+", action="extend", **settings)


def _character(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one plain character, 'tab' or 'space'")
    return character


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding") from None


def _count_or_auto(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number or auto")
    return text if text == "auto" else int(text)


def _yes_or_no(text: str) -> bool:
    if text not in ("yes", "no"):
        raise argparse.ArgumentTypeError(f"{text!r} is not yes or no")
    return text == "yes"


DESIGN: Options = {
    "group": _option("--group", "each row's group (default: each file is one)", "COLUMN"),
    "group_pattern": _option("--group-pattern", "find the group in the samples' or files' names", "REGEX"),
    "groups": _several("--groups", "use only the rows of these groups", "GROUP"),
    "samples": _option("--samples", "a sheet that describes the samples or the files", "FILE", type=Path),
    "sample_column": _option("--sample-column", "its column of names (default: the best match)", "COLUMN"),
    "subject": _option("--subject", "each row's subject, for series and for paired designs", "COLUMN"),
    "depth": _option("--depth", "counts: each row's library size (default: estimated)", "COLUMN"),
    "covariates": _several("--covariates", "adjust for these", "COLUMN"),
    "categorical": _several("--categorical", "adjust for these as categories, though they are numbers", "COLUMN"),
}
VARIABLES: Options = {
    "ignore": _several("--ignore", "columns that are not variables", "COLUMN"),
    "variables": _several("--variables", "use only these, or those in a file with one on each line", "NAME"),
    "top": _option("--top", "use the N that vary most", "N", type=int),
    "log": _option(
        "--log", "take log2 first, of x + 1 if there are zeros; for counts, allow for depth", action="store_true"
    ),
    "missing": _several("--missing", "codes for a missing cell, such as -99, or none", "CODE"),
}
DIALECT: Options = {
    "delimiter": _option("--delimiter", "between the cells", "CHAR", type=_character),
    "decimal": _option("--decimal", "the decimal mark", "CHAR", choices=[".", ","]),
    "encoding": _option("--encoding", "if not UTF-8, UTF-16 or Windows-1252", "NAME", type=_encoding),
}
LAYOUT: Options = {
    "variables_in": _option("--variables-in", "which way round the table is", choices=["columns", "rows"]),
    "header": _option("--header", "whether the first row has names", "{yes,no}", type=_yes_or_no),
    "sheet": _option("--sheet", "a workbook's sheet, or an AnnData layer", "NAME"),
    **DIALECT,
}
READING = DESIGN | VARIABLES | LAYOUT

ROWS: Options = {
    "data_type": _option(
        "--data-type",
        "what the values are (default: told from strong evidence)",
        choices=["auto", "continuous", "counts", "compositions"],
    ),
    "hidden": _option("--hidden", "adjust for so many hidden factors, or auto (default: 0)", "N", type=_count_or_auto),
    "level": _option(
        "--level",
        "with --subject, which variation to model (default: within, if subjects have several rows)",
        choices=["within", "between", "total"],
    ),
    "autocorrelation": _option(
        "--autocorrelation", "whether rows are a time series (default: tested)", "{yes,no}", type=_yes_or_no
    ),
}
COMMON: Options = ROWS | {
    "order": _several("--order", "the order of the groups (default: sorted)", "GROUP"),
    "reference": _option("--reference", "the group that is subtracted (default: the first)", "GROUP"),
    "random_state": _option("--seed", "of chains, folds, resamples and permutations (default: 0)", "N", type=int),
    "n_jobs": _option("--jobs", "threads (default: every core)", "N", type=int),
}
TUNING: Options = {
    "lambda1": _option("--lambda1", "the larger, the fewer edges (default: chosen)", "X", type=float),
    "lambda2": _option("--lambda2", "the larger, the more alike the groups (default: chosen)", "X", type=float),
    "selection": _option(
        "--selection", "the rule that chooses them", choices=["default", "aic", "bic", "ebic", "cv", "stars"]
    ),
    "gamma": _option("--gamma", "of ebic (default: 0.5)", "X", type=float),
    "cv": _option("--folds", "of cv (default: 5)", "N", type=int),
    "n_edges": _option("--edges", "choose the penalties that link about N pairs", "N", type=int),
    "refit": _option("--refit", "fit the chosen edges again without shrinkage", action="store_true"),
}
MODEL: Options = {
    "correlation": _option(
        "--correlation",
        "fit exactly these (default: Pearson's, which the default method guards against heavy tails)",
        choices=["pearson", "spearman", "kendall", "normal-scores", "polychoric"],
    ),
    "known_pairs": _option("--known-pairs", "prior knowledge: two columns of linked variables", "FILE", type=Path),
    "penalty_weights": _option(
        "--penalty-weights", "prior knowledge: a square table, lower for likelier edges", "FILE", type=Path
    ),
}
EDGES: Options = {
    "min_probability": _option("--min-probability", "keep the edges this probable (default: 0.5)", "X", type=float),
    "fdr": _option("--fdr", "or keep as many as have this false discovery rate", "X", type=float),
    "max_sweeps": _option("--max-sweeps", "sample at most this long for the chains to agree", "N", type=int),
}
PENALISED: Options = {
    "scale": _option(
        "--scale", "standardise in each group (default), together, or not", choices=["group", "pooled", "none"]
    ),
    "weights": _several("--weights", "sample_size (default), equal, or a number for each group", "W"),
    "fuse_diagonal": _option("--no-fuse-diagonal", "fused and chain: leave the diagonal free", action="store_false"),
    "q": _option("--q", "node penalties: the norm, 1, 2 (default) or inf", "Q", type=float),
    "mu": _option("--mu", "latent: the larger, the fewer hidden factors (default: chosen)", "X", type=float),
    "penalty": _option("--penalty", "latent: what ties the groups", choices=["group", "fused", "chain", "cooperative"]),
    "coupling": _option("--coupling", "simone", choices=["cooperative", "group", "intertwined"]),
    "alpha": _option("--alpha", "intertwined: a group's own share (default: 0.5)", "X", type=float),
    "rule": _option("--rule", "simone and mns: edges that both or either side selects", choices=["and", "or"]),
    "features": _option("--features", "density-ratio", choices=["gaussian", "polynomial"]),
    "degree": _option("--degree", "of polynomial features (default: 4)", "N", type=int),
    "ridge": _option("--ridge", "density-ratio (default: 0.1)", "X", type=float),
    "denominator": _option("--denominator", "density-ratio (default: the more spread out group)", "GROUP"),
    "epsilon": _option("--epsilon", "simule: the smaller, the more is shared", "X", type=float),
    "symmetric": _option("--textbook", "diff-clime: the form without symmetry", action="store_false"),
    "tol": _option("--tol", "the accuracy that the fit must prove", "X", type=float),
    "max_iter": _option("--max-iter", "the most iterations", "N", type=int),
}
TESTING: Options = {
    "correlation": _option("--correlation", "default: normal-scores", choices=["normal-scores", "pearson"]),
    "alpha": _option("--alpha", "the false discovery rate (default: 0.05)", "X", type=float),
    "n_permutations": _option("--permutations", "default: 499, or 199 past 500 variables", "N", type=int),
}
MATRICES: Options = {
    "n_samples": _several("--n-samples", "DATA are correlation matrices, from samples of these sizes", "N", type=float),
}
EXTRAS: Options = {
    "n_resamples": _option("--bootstrap", "add each edge's stability in N resamples", "N", type=int),
    "compare": _option(
        "--compare", "also test the differences (default: if that is quick)", "{yes,no}", type=_yes_or_no
    ),
    "matrices": _option("--matrices", "also write each group's matrix, and a group-by-edge table", action="store_true"),
}
DRAWING: Options = {
    "figures": _option("--figures", "also draw figures in this format", choices=["svg", "pdf", "png"]),
    "nodes": _option("--nodes", "a table about the variables, with their names first", "FILE", type=Path),
    "color": _option("--color", "its column to colour them by", "COLUMN"),
    "position": _option("--position", "its columns to place them by", ("X", "Y"), nargs=2),
}
CLUSTER: Options = {"scheduler": _option("--scheduler", "run on the Dask cluster at this address", "ADDRESS")}

FLAGS = {
    name: flag
    for options in (READING, COMMON, MODEL, EDGES, TUNING, PENALISED, TESTING, MATRICES, EXTRAS, DRAWING, CLUSTER)
    for name, (flag, _) in options.items()
} | {"out": "--out", "subjects": "--subject", "method": "--method"}


def given(arguments: argparse.Namespace, options: Options) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in options}
