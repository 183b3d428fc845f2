"""The report: one HTML file that needs no network.

Users' text enters the markup only through `html.escape`, and the script only as JSON that it sets as text.
"""

import json
import os
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from jointggm import __version__
from jointggm.errors import InputError, listing
from jointggm.files import replacing
from jointggm.inference.comparison import Comparison
from jointggm.network import Network
from jointggm.report import findings, style
from jointggm.report.layout import colour_classes, describe_nodes
from jointggm.report.methods import methods

MOST_TESTS = 500  # The pairs of a comparison that a report lists, if fewer differ.
_MOST_VALUES = 400_000  # Pairs times groups.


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

    Without a comparison, what it says of differences is marked as untested. `nodes` is a table about the
    variables, with their names in its index or first column. `color` and `position` name columns of it.
    """
    page = render(
        network, tests_of(comparison, network) if comparison else None, nodes=nodes, color=color, position=position
    )
    with replacing(path) as stream:
        stream.write(page)


def tests_of(comparison: Comparison, network: Network | None) -> Network:
    """All that a report needs of a comparison."""
    return comparison.network(max(comparison.info["n_differences"], MOST_TESTS), network)


def render(
    network: Network | None,
    tests: Network | None,
    notes: Iterable[str] = (),
    command: str = "",
    version: str = __version__,
    *,
    nodes: pd.DataFrame | None = None,
    color: str | None = None,
    position: tuple[str, str] | None = None,
) -> bytes:
    if (main := network or tests) is None:
        raise InputError("A report needs a network, a comparison or both.")
    if tests is not None and not set(tests.variables) <= set(main.variables):
        raise InputError("The comparison and the network are of different variables.")
    sizes = main.info.get("n_samples", {})
    shared = (
        findings.what_is_shared(network)
        if network
        else ("A comparison tests only what differs. A fit shows what is shared.", [])
    )
    cards = [("What is shared", shared), ("What differs", findings.what_differs(network, tests))]
    cards.append(("Which variables changed most", findings.what_changed_most(network, tests)))
    fitting = (
        [findings.tuning(network), *findings.convergence(network), *findings.chosen_nodes(network)]
        if network and "lambda1" in network.info
        else []
    )
    all_notes = dict.fromkeys(
        [*notes, *main.info.get("notes", []), *(tests.info["notes"] if tests and not network else [])]
    )
    paragraph, works = methods(network, tests, version)
    groups = "; ".join(f"{label}: {size:,.0f} rows" for label, size in list(sizes.items())[:12]) + "; …" * (
        len(sizes) > 12
    )
    data = _data(network, tests, main, describe_nodes(_drawn(network, tests), nodes, color, position))
    parts = {
        "title": escape(
            f"Networks of {len(main.variables):,} variables in {listing(sizes or main.groups, 4)}".replace("'", "")
        ),
        "groups": escape(groups),
        "cautions": "".join(
            f'<p class="caution">{escape(text.replace("`", ""))}</p>' for text in main.cautions().values()
        ),
        "cards": "".join(
            f"<article><h2>{title}</h2><p>{escape(text)}</p><ol>{_items(examples)}</ol></article>"
            for title, (text, examples) in cards
        ),
        "fitting": _items(fitting),
        "notes": _items(all_notes or ["Nothing was left out or repaired."]),
        "methods": escape(paragraph),
        "works": _items(works),
        "command": f"<h3>To repeat this run</h3><pre>{escape(command)}</pre>" * bool(command),
        "data": json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    }
    assets = {
        name: _asset(file) for name, file in [("style", "report.css"), ("d3", "d3.min.js"), ("licence", "d3.LICENSE")]
    }
    assets["script"] = "\n".join(_asset(f"{name}.js") for name in ("graph", "tables", "tuning", "main"))
    return Template(_asset("report.html")).substitute(parts | assets).encode(errors="replace")


def _asset(name: str) -> str:
    return (files("jointggm.report") / "assets" / name).read_text(encoding="utf-8")


def _items(texts: Iterable[str]) -> str:
    return "".join(f"<li>{escape(text).replace(' -- ', ' – ')}</li>" for text in texts)


def _drawn(network: Network | None, tests: Network | None) -> Network:
    """Every pair that some view can show, for the layout."""
    main = network or tests
    assert main is not None
    pairs, sizes = (network.pairs, np.abs(network.weights).max(axis=1)) if network else (main.pairs[:0], np.empty(0))
    if tests is not None:
        found = findings.confirmed(tests)
        pairs = np.vstack([pairs, _pairs_among(main, tests)[found]])
        sizes = np.append(sizes, 0.3 * tests.changes()[found])
    return Network(main.variables, ["all"], pairs, sizes[:, None])


def _pairs_among(main: Network, tests: Network) -> np.ndarray:
    return np.sort(pd.Index(main.variables).get_indexer(tests.variables)[tests.pairs], axis=1)


def _data(
    network: Network | None, tests: Network | None, main: Network, nodes: tuple[np.ndarray, pd.Series | None]
) -> dict[str, Any]:
    places, categories = nodes
    classes, names = (
        (np.zeros(len(places), dtype=int), [])
        if categories is None
        else colour_classes(categories, len(style.CATEGORIES))
    )
    table = network.nodes() if network else pd.DataFrame({"variable": main.variables})
    table = table[[name for name in ("variable", "degree", "strength", "rewiring", "score") if name in table]]
    if tests is not None:
        scores = {"test statistic": tests.node_values["_rewiring"][0], "q-value": tests.node_values["_q_value"][0]}
        table = table.join(pd.DataFrame(scores, tests.variables), on="variable")
    return {
        "variables": main.variables,
        "places": _plain(places),
        "classes": classes.tolist(),
        "classNames": names,
        "colours": {
            "positive": style.POSITIVE,
            "negative": style.NEGATIVE,
            "nodes": style.CATEGORIES if names else [style.NEUTRAL],
        },
        "nodes": {name: _plain(column.to_numpy(float)) for name, column in table.iloc[:, 1:].items()},
        "fit": network and _fit_data(network, tests),
        "tests": tests and _test_data(main, tests),
    }


def _fit_data(network: Network, tests: Network | None) -> dict[str, Any]:
    sizes = np.abs(network.weights).max(axis=1)
    kept = np.argsort(-sizes, kind="stable")[: min(network.n_edges, _MOST_VALUES // len(network.groups))]
    columns = {}
    if "stability" in network.edge_values:
        columns["stability"] = network.edge_values["stability"][kept].max(axis=1)
    if "difference_stability" in network.edge_values:
        columns["stability of difference"] = network.edge_values["difference_stability"][kept, 0]
    if tests is not None:
        key = [len(network.variables), 1]
        q_values = pd.Series(tests.edge_values["q_value"][:, 0], _pairs_among(network, tests) @ key)
        columns["q-value"] = q_values.reindex(network.pairs[kept] @ key).to_numpy()
    return _edge_data(network, network.pairs, kept, columns) | {
        "statuses": network.statuses()[kept].tolist(),
        "total": network.n_edges,
        "isDifference": "reference" in network.info,
        "path": [
            point | {"criterion": _plain(np.array(point["criterion"], dtype=float))}
            for point in network.info.get("path", [])
        ],
    }


def _test_data(main: Network, tests: Network) -> dict[str, Any]:
    n_listed = min(max(tests.info["n_differences"], MOST_TESTS), _MOST_VALUES // len(tests.groups))
    kept = np.argsort(-tests.edge_values["_statistic"][:, 0], kind="stable")[:n_listed]
    columns = {name.replace("_", "-"): tests.edge_values[name][kept, 0] for name in ("p_value", "q_value")}
    found = {"confirmed": findings.confirmed(tests)[kept].tolist(), "total": tests.info["n_pairs"]}
    return _edge_data(tests, _pairs_among(main, tests), kept, columns) | found | {"baseline": tests.info["baseline"]}


def _edge_data(network: Network, pairs: np.ndarray, kept: np.ndarray, columns: dict[str, Any]) -> dict[str, Any]:
    return {
        "groups": [str(group) for group in network.groups],
        "measure": network.info.get("weight", "weight"),
        "pairs": pairs[kept].tolist(),
        "weights": _plain(network.weights[kept]),
        "columns": {name: _plain(values) for name, values in columns.items()},
    }


def _plain(values: np.ndarray) -> Any:
    """Four significant digits, and None for what is not finite."""
    finite = np.where(np.isfinite(values), values, 0.0)
    unit = 10.0 ** np.clip(3 - np.floor(np.log10(np.abs(finite) + (finite == 0.0))), 0, 22)
    return np.where(
        np.isfinite(values),
        (np.round(finite * unit) / unit).astype(object) if values.ndim else float(finite),
        np.array(None),
    ).tolist()
