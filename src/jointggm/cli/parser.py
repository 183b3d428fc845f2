"""The commands and their options. An option for an estimator is stored under its parameter's name."""

import argparse
import codecs
import re
from pathlib import Path
from typing import Any, NoReturn

from jointggm import __version__
from jointggm.cli.methods import METHODS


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


_Options = dict[str, tuple[str, dict[str, Any]]]

READING: _Options = {
    "group": (
        "--group",
        {"metavar": "COLUMN", "help": "the column with each row's group (default: all rows are one group)"},
    ),
    "groups": ("--groups", {"nargs": "+", "metavar": "GROUP", "help": "use only the rows of these groups"}),
    "ignore": (
        "--ignore",
        {"nargs": "+", "action": "extend", "metavar": "COLUMN", "help": "columns that are not variables"},
    ),
    "delimiter": ("--delimiter", {"type": _character, "metavar": "CHAR", "help": "if it cannot be told from the file"}),
    "decimal": ("--decimal", {"choices": [".", ","], "metavar": "CHAR", "help": "the decimal mark, likewise"}),
    "encoding": ("--encoding", {"type": _encoding, "metavar": "NAME", "help": "if not UTF-8, UTF-16 or Windows-1252"}),
}
ESTIMATING: _Options = {
    "lambda1": ("--lambda1", {"type": float, "metavar": "X", "help": "the larger, the fewer edges; try 0.2"}),
    "lambda2": (
        "--lambda2",
        {"type": float, "metavar": "X", "help": "the larger, the more alike the groups; try 0.05"},
    ),
    "order": ("--order", {"nargs": "+", "metavar": "GROUP", "help": "the order of the groups (default: sorted)"}),
    "scale": (
        "--scale",
        {"choices": ["group", "pooled", "none"], "help": "standardise in each group (default), together, or not"},
    ),
    "weights": (
        "--weights",
        {"nargs": "+", "metavar": "W", "help": "sample_size (default), equal, or a number for each group"},
    ),
    "penalty_weights": (
        "--penalty-weights",
        {"type": Path, "metavar": "FILE", "help": "a square table that multiplies --lambda1 pair by pair"},
    ),
    "fuse_diagonal": (
        "--no-fuse-diagonal",
        {"action": "store_false", "help": "fused and chain: leave the diagonal free"},
    ),
    "q": ("--q", {"type": float, "metavar": "Q", "help": "node penalties: the norm, 1, 2 (default) or inf"}),
    "coupling": ("--coupling", {"choices": ["cooperative", "group", "intertwined"], "help": "simone"}),
    "alpha": ("--alpha", {"type": float, "metavar": "X", "help": "intertwined: a group's own share (default: 0.5)"}),
    "rule": ("--rule", {"choices": ["and", "or"], "help": "simone and mns: edges that both or either side selects"}),
    "features": ("--features", {"choices": ["gaussian", "polynomial"], "help": "density-ratio"}),
    "degree": ("--degree", {"type": int, "metavar": "N", "help": "of polynomial features (default: 4)"}),
    "ridge": ("--ridge", {"type": float, "metavar": "X", "help": "density-ratio (default: 0.1)"}),
    "epsilon": ("--epsilon", {"type": float, "metavar": "X", "help": "simule: the smaller, the more is shared"}),
    "reference": ("--reference", {"metavar": "GROUP", "help": "the group that is subtracted (default: the first)"}),
    "symmetric": ("--textbook", {"action": "store_false", "help": "diff-clime: the form without symmetry"}),
    "tol": ("--tol", {"type": float, "metavar": "X", "help": "the accuracy that the fit must prove"}),
    "max_iter": ("--max-iter", {"type": int, "metavar": "N", "help": "the most iterations"}),
    "n_jobs": ("--jobs", {"type": int, "metavar": "N", "help": "threads (default: every core)"}),
}
_FLAGS = {name: flag for name, (flag, _) in (READING | ESTIMATING).items()} | {"out": "--out"}


def with_flags(message: str) -> str:
    """Spell the parameters that a message names as the command line's options."""
    return re.sub(r"`(\w+)`", lambda name: _FLAGS.get(name[1], name[0]), message)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jointggm: error: {message}. See '{self.prog} --help'.\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jointggm", description="Sparse networks of direct dependence for several groups.")
    parser.add_argument("--version", action="version", version=f"jointggm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    fit = commands.add_parser(
        "fit",
        help="estimate each group's network from a table",
        description="Estimate each group's network from a table, and write the results into a folder.",
        epilog="methods:\n" + "\n".join(f"  {name:16}{method.purpose}" for name, method in METHODS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument("data", type=Path, metavar="DATA", help="a CSV or TSV file, gzipped or not, with samples in rows")
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    fit.add_argument("--method", choices=METHODS, default="group", metavar="NAME", help="see below (default: group)")
    for title, options in [("reading the table", READING), ("estimating", ESTIMATING)]:
        section = fit.add_argument_group(title)
        for name, (flag, settings) in options.items():
            section.add_argument(flag, dest=name, default=argparse.SUPPRESS, **settings)

    demo = commands.add_parser("demo", help="fit the chemistry of three wine cultivars, offline")
    demo.add_argument("--out", type=Path, default=Path("jointggm-demo"), metavar="DIR", help="default: jointggm-demo")
    return parser
