"""The report: one HTML file that needs no network.

Users' text enters the markup only through `html.escape`, and the script only as JSON that it sets as text.
"""

import json
import os
import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import pandas as pd

from jointggm import __version__
from jointggm.errors import InputError, listing
from jointggm.files import replacing
from jointggm.report import findings
from jointggm.report.methods import methods
from jointggm.report.page_data import MOST_TESTS, page_data
from jointggm.results.comparison import Comparison
from jointggm.results.network import Network

_MOST_GROUPS = 12


def write_report(
    path: str | os.PathLike[str],
    network: Network | None = None,
    comparison: Comparison | None = None,
    *,
    nodes: pd.DataFrame | None = None,
    color: str | None = None,
    position: tuple[str, str] | None = None,
) -> None:
    """Write the report of a fitted network, of a comparison, or of both.

    It shows a difference only where that is probable, or where the comparison confirms it. `nodes` is a table about
    the variables, with their names in its index or first column. `color` and `position` name columns of it.
    """
    tests = None if comparison is None else tests_of(comparison, network)
    page = render(network, tests, nodes=nodes, color=color, position=position)
    with replacing(path) as stream:
        stream.write(page)


def tests_of(comparison: Comparison, network: Network | None) -> Network:
    """All that a report needs of a comparison."""
    return comparison.network(max(comparison.test.n_differences, MOST_TESTS), network)


def render(
    network: Network | None,
    tests: Network | None,
    notes: Iterable[str] = (),
    command: str = "",
    version: str = __version__,
    **drawing: Any,
) -> bytes:
    """`notes` are on how the data were read. `drawing` holds the last three parameters of `write_report`."""
    if (main := network or tests) is None:
        raise InputError("A report needs a network, a comparison or both.")
    if tests is not None and not set(tests.variables) <= set(main.variables):
        raise InputError("The comparison and the network are of different variables.")
    sizes = {} if main.record.data is None else main.record.data.n_samples
    title = f"Networks of {len(main.variables):,} variables in {listing(sizes or main.groups, 4)}"
    groups = [f"{label}: {size:,.0f} rows" for label, size in sizes.items()]
    fitting = [] if network is None else [*findings.how_it_was_fitted(network), *findings.chosen_nodes(network)]
    reading_notes = [note for note in notes if note not in main.record.notes]
    paragraph, works = methods(network, tests, version)
    data = json.dumps(page_data(main, network, tests, **drawing), separators=(",", ":"), allow_nan=False)
    parts = {
        "title": escape(title.replace("'", "")),
        "groups": escape("; ".join(groups if len(groups) <= _MOST_GROUPS else [*groups[:_MOST_GROUPS], "…"])),
        "cautions": "".join(f'<p class="caution">{_prose(text)}</p>' for text in main.cautions().values()),
        "cards": _cards(network, tests),
        "fitting": _items(fitting),
        "notes": _items([*reading_notes, *main.record.all_notes] or ["Nothing was left out or repaired."]),
        "methods": escape(paragraph),
        "works": _items(works),
        "command": f"<h3>To repeat this run</h3><pre>{escape(command)}</pre>" if command else "",
        "data": data.replace("<", "\\u003c"),
        "style": _asset("report.css"),
        "d3": _asset("d3.min.js"),
        "licence": _asset("d3.LICENSE"),
        "script": "\n".join(_asset(f"{name}.js") for name in ("graph", "tables", "tuning", "main")),
    }
    return Template(_asset("report.html")).substitute(parts).encode(errors="replace")


def _cards(network: Network | None, tests: Network | None) -> str:
    only_tested = findings.Finding("A comparison tests only what differs. A fit shows what is shared.")
    cards = {
        "What is shared": only_tested if network is None else findings.what_is_shared(network),
        "What differs": findings.what_differs(network, tests),
        "Which variables changed most": findings.what_changed_most(network, tests),
    }
    return "".join(
        f"<article><h2>{title}</h2><p>{escape(sentence)}</p><ol>{_items(examples)}</ol></article>"
        for title, (sentence, examples) in cards.items()
    )


def _asset(name: str) -> str:
    return (files("jointggm.report") / "assets" / name).read_text(encoding="utf-8")


def _items(texts: Iterable[str]) -> str:
    return "".join(f"<li>{_prose(text)}</li>" for text in texts)


def _prose(text: str) -> str:
    return escape(re.sub(r"`(\w+)`", r"\1", text)).replace(" -- ", " – ")
