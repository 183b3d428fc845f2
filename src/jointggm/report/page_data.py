"""The JSON from which the report's script draws. `tests` is a comparison's network."""

from typing import Any

import numpy as np
import pandas as pd

from jointggm.report import findings, style
from jointggm.report.layout import colour_classes, describe_nodes
from jointggm.results.network import Network
from jointggm.results.records import PathPoint, to_json

MOST_TESTS = 500  # The pairs of a comparison that a report lists, if fewer differ.
_MOST_VALUES = 400_000  # Pairs times groups.
_BEST_OF_GROUPS = {
    "probability": "probability",
    "difference_probability": "probability of difference",
    "stability": "stability",
    "difference_stability": "stability of difference",
}


def page_data(main: Network, network: Network | None, tests: Network | None, **drawing: Any) -> dict[str, Any]:
    """`main` is the network if there is one, and else the tests. `drawing` is as for `describe_nodes`."""
    places, categories = describe_nodes(_drawn(main, network, tests), **drawing)
    classes = np.zeros(len(places), dtype=int)
    names: list[str] = []
    if categories is not None:
        classes, names = colour_classes(categories, len(style.CATEGORIES))
    colours = {"positive": style.POSITIVE, "negative": style.NEGATIVE}
    return {
        "variables": main.variables,
        "places": _plain(places),
        "classes": classes.tolist(),
        "classNames": names,
        "colours": {**colours, "nodes": style.CATEGORIES if names else [style.NEUTRAL]},
        "nodes": _node_data(main, network, tests),
        "fit": network and _fit_data(network, tests),
        "tests": tests and _test_data(main, tests),
    }


def _drawn(main: Network, network: Network | None, tests: Network | None) -> Network:
    """Every pair that some view can show, for the layout."""
    pairs = [main.pairs[:0]]
    sizes = [np.empty(0)]
    if network is not None:
        is_linked = network.weights.any(axis=1)
        pairs.append(network.pairs[is_linked])
        sizes.append(np.abs(network.weights[is_linked]).max(axis=1))
    if tests is not None:
        is_confirmed = findings.confirmed(tests)
        pairs.append(_pairs_among(main, tests)[is_confirmed])
        sizes.append(0.3 * tests.changes()[is_confirmed])
    return Network(main.variables, ["all"], np.vstack(pairs), np.concatenate(sizes)[:, None])


def _pairs_among(main: Network, tests: Network) -> np.ndarray:
    return np.sort(pd.Index(main.variables).get_indexer(tests.variables)[tests.pairs], axis=1)


def _node_data(main: Network, network: Network | None, tests: Network | None) -> dict[str, Any]:
    table = network.nodes() if network else pd.DataFrame({"variable": main.variables})
    # Where each group has a network of its own, the range of their weights says more about the sizes of the groups.
    shown = ["variable", "degree", "strength", "score", *(["rewiring"] if main.is_difference else [])]
    table = table[[name for name in shown if name in table]]
    if tests is not None:
        scores = {"test statistic": tests.node_values["_rewiring"][0], "q-value": tests.node_values["_q_value"][0]}
        table = table.join(pd.DataFrame(scores, tests.variables), on="variable")
    return {name: _plain(column.to_numpy(float)) for name, column in table.iloc[:, 1:].items()}


def _fit_data(network: Network, tests: Network | None) -> dict[str, Any]:
    sizes = np.abs(network.weights).max(axis=1)
    kept = np.argsort(-sizes, kind="stable")[: min(network.n_edges, _MOST_VALUES // len(network.groups))]
    columns = {
        title: network.edge_values[name][kept].max(axis=1)
        for name, title in _BEST_OF_GROUPS.items()
        if name in network.edge_values and (len(network.groups) > 1 or "difference" not in name)
    }
    if tests is not None:
        key = [len(network.variables), 1]
        q_values = pd.Series(tests.edge_values["q_value"][:, 0], _pairs_among(network, tests) @ key)
        columns["q-value"] = q_values.reindex(network.pairs[kept] @ key).to_numpy()
    statuses = network.statuses()[kept]
    is_probable = findings.probable_differences(network)
    if is_probable is None:
        statuses[np.isin(statuses, ["specific", "opposite"])] = "untested"
    search = network.record.search
    return _edge_data(network, network.pairs, kept, columns) | {
        "statuses": statuses.tolist(),
        "probable": None if is_probable is None else is_probable[kept].tolist(),
        "total": network.n_edges,
        "path": [] if search is None else list(map(_path_data, search.path)),
    }


def _path_data(point: PathPoint) -> dict[str, Any]:
    return {**to_json(point), "criterion": _plain(np.array([point.criterion], dtype=float))[0]}


def _test_data(main: Network, tests: Network) -> dict[str, Any]:
    test = findings.test_of(tests)
    n_listed = min(max(test.n_differences, MOST_TESTS), _MOST_VALUES // len(tests.groups))
    kept = np.argsort(-tests.edge_values["_statistic"][:, 0], kind="stable")[:n_listed]
    columns = {name.replace("_", "-"): tests.edge_values[name][kept, 0] for name in ("p_value", "q_value")}
    found = {"confirmed": findings.confirmed(tests)[kept].tolist(), "total": test.n_pairs, "baseline": test.baseline}
    return _edge_data(tests, _pairs_among(main, tests), kept, columns) | found


def _edge_data(network: Network, pairs: np.ndarray, kept: np.ndarray, columns: dict[str, Any]) -> dict[str, Any]:
    return {
        "groups": [str(group) for group in network.groups],
        "measure": network.record.weight,
        "pairs": pairs[kept].tolist(),
        "weights": _plain(network.weights[kept]),
        "columns": {name: _plain(values) for name, values in columns.items()},
    }


def _plain(values: np.ndarray) -> Any:
    """Four significant digits, and None for what is not finite."""
    is_finite = np.isfinite(values)
    finite = np.where(is_finite, values, 0.0)
    unit = 10.0 ** np.clip(3 - np.floor(np.log10(np.abs(finite) + (finite == 0.0))), 0, 22)
    return np.where(is_finite, (np.round(finite * unit) / unit).astype(object), np.array(None)).tolist()
