"""The files of a run, by name."""

import io
import re
import shlex
from argparse import Namespace
from typing import Any

import numpy as np

from jointggm.cli import options
from jointggm.inference.comparison import Comparison
from jointggm.io.results import csv_bytes
from jointggm.io.samples import read_samples
from jointggm.network import Network
from jointggm.report.layout import describe_nodes
from jointggm.report.page import render
from jointggm.runtime import memory

NETWORK = "network.npz"
TESTS = "comparison.npz"
REPORT = "report.html"
OF_FIT = ["edges.csv", "nodes.csv", "path.csv", "network.graphml", NETWORK, REPORT]
OF_COMPARISON = ["differences.csv", "rewiring.csv", "contrasts.csv", TESTS, REPORT]
Files = dict[str, bytes]


def network_files(network: Network, with_matrices: bool) -> Files:
    tables = {"edges.csv": network.edges(), "nodes.csv": network.nodes(), "path.csv": network.path()}
    if with_matrices:
        memory.require(
            30.0 * len(network.groups) * len(network.variables) ** 2, "Writing the matrices", "Do without `matrices`"
        )
        tables["edges_by_group.csv"] = network.to_wide().reset_index()
        for k, group in enumerate(network.groups):
            name = re.sub(r"\W+", "_", str(group))[:40]  # The number keeps apart the labels that this makes alike.
            tables[f"matrix_{k + 1}_{name}.csv"] = network.to_matrix(group).reset_index(names="", allow_duplicates=True)
    files = {name: csv_bytes(table) for name, table in tables.items()}
    return files | {"network.graphml": network.to_graphml(), NETWORK: _archive(network)}


def comparison_files(comparison: Comparison, tests: Network) -> Files:
    tables = {"differences.csv": comparison.edges, "rewiring.csv": comparison.nodes}
    tables |= {"contrasts.csv": comparison.contrasts} if len(comparison.groups) > 2 else {}
    return {name: csv_bytes(table) for name, table in tables.items()} | {TESTS: _archive(tests)}


def drawing(arguments: Namespace, variables: list[str]) -> dict[str, Any]:
    """The options of the report and the figures, checked before any long work."""
    settings = options.given(arguments, options.DRAWING)
    if settings.pop("figures", None):
        import jointggm.plot  # noqa: F401  # Says so now if matplotlib is missing.
    if "nodes" in settings:
        settings["nodes"] = read_samples(settings["nodes"], [])
    nothing = np.empty((0, 2), dtype=int)
    describe_nodes(Network(variables, [0], nothing, nothing[:, :1]), **settings)
    return settings


def report_files(
    network: Network | None, tests: Network | None, record: dict[str, Any], settings: dict[str, Any], kind: str | None
) -> Files:
    page = render(
        network,
        tests,
        record["data"]["notes"],
        shlex.join(record["command"]),
        record["versions"]["jointggm"],
        **settings,
    )
    return {REPORT: page} | ({} if kind is None else _figures(network, tests, settings, kind))


def _figures(network: Network | None, tests: Network | None, settings: dict[str, Any], kind: str) -> Files:
    from matplotlib import pyplot

    from jointggm import plot

    pyplot.switch_backend("agg")
    main = tests or network
    figures = dict[str, Any]()
    files = {}
    assert main is not None
    if network is not None:
        figures |= {"networks": plot.networks(network, **settings), "heatmaps": plot.heatmaps(network)}
        figures |= {"path": plot.path(network)} if "path" in network.info else {}
    if len(main.info["n_samples"]) > 1:
        figures["difference"] = plot.difference(main, **settings)
    figures["ranking"] = plot.ranking(network if network and "score" in network.node_values else main)
    for name, figure in figures.items():
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=150)
        pyplot.close(figure)
        files[f"{name}.{kind}"] = buffer.getvalue()
    return files


def _archive(network: Network) -> bytes:
    network.save(buffer := io.BytesIO())
    return buffer.getvalue()
