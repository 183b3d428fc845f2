"""The commands."""

import argparse
import re
from pathlib import Path
from typing import NoReturn

from jointggm import __version__
from jointggm.cli import options
from jointggm.registry import DEFAULT_METHOD, METHODS

_READING = {
    "groups and design": options.DESIGN,
    "variables": options.VARIABLES,
    "how the file is written, where that cannot be told from it": options.LAYOUT,
}
_RUNNING = {"general": options.COMMON | options.CLUSTER, "report and figures": options.DRAWING}


def with_flags(message: str) -> str:
    """Spell the parameters that a message names as the command line's options."""
    return re.sub(r"`(\w+)`", lambda name: options.FLAGS.get(name[1], name[0]), message)


def escaped(line: str) -> str:
    """Spell out what in users' text could steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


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
    _add_data(fit)
    purpose = f"see below (default: {DEFAULT_METHOD}, or group with an option of the penalised methods)"
    fit.add_argument("--method", choices=METHODS, default=argparse.SUPPRESS, metavar="NAME", help=purpose)
    fitting = {
        "any method": options.MODEL,
        "the default method": options.EDGES,
        "the penalised methods": options.TUNING | options.PENALISED,
        "further results": options.EXTRAS,
    }
    _add_options(fit, _READING | {"published matrices": options.MATRICES} | fitting | _RUNNING)

    purpose = "test which partial correlations differ between the groups"
    compare = commands.add_parser("compare", help=purpose, description=f"{purpose.capitalize()}.")
    _add_data(compare)
    _add_options(compare, _READING | {"the test": options.TESTING} | _RUNNING)

    purpose = "write the report of a saved run again, and its figures"
    report = commands.add_parser("report", help=purpose, description=f"{purpose.capitalize()}.")
    report.add_argument("out", type=Path, metavar="DIR", help="the folder of the run")
    _add_options(report, {"report and figures": options.DRAWING})

    demo = commands.add_parser("demo", help="fit the chemistry of three wine cultivars, offline")
    demo.add_argument("--out", type=Path, default=Path("jointggm-demo"), metavar="DIR", help="default: jointggm-demo")
    return parser


def _add_data(command: argparse.ArgumentParser) -> None:
    command.usage = "%(prog)s DATA... --group COLUMN --out DIR [OPTION...]"
    kinds = "files or a folder: CSV, TSV, .1D, GCT, Excel, SPSS, Parquet, NumPy or AnnData"
    command.add_argument("data", type=Path, nargs="+", metavar="DATA", help=kinds)
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")


def _add_options(command: argparse.ArgumentParser, sections: dict[str, options.Options]) -> None:
    for title, members in sections.items():
        section = command.add_argument_group(title)
        for name, (flag, settings) in members.items():
            section.add_argument(flag, dest=name, default=argparse.SUPPRESS, **settings)
