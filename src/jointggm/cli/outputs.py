"""The files of a run, by name."""

import io
import math
import re
import shlex
from argparse import Namespace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jointggm.cli import options
from jointggm.data.design import Factors
from jointggm.errors import needing
from jointggm.io.samples import read_samples
from jointggm.report.layout import describe_nodes
from jointggm.report.page import render
from jointggm.results.comparison import Comparison
from jointggm.results.network import Network
from jointggm.runtime import memory

NETWORK = "network.npz"
TESTS = "comparison.npz"
REPORT = "report.html"
ARCHIVES = (NETWORK, TESTS)
OF_FIT = ["edges.csv", "nodes.csv", "path.csv", "network.graphml", NETWORK, REPORT]
OF_COMPARISON = ["differences.csv", "rewiring.csv", "contrasts.csv", TESTS, REPORT]
Files = dict[str, bytes | pd.DataFrame]


class Drawing(NamedTuple):
    """The options of the report and the figures."""

    nodes: dict[str, Any]  # For `describe_nodes`.
    figure_format: str | None

    @classmethod
    def of(cls, arguments: Namespace, variables: list[str]) -> Self:
        """They are checked now, before any long work."""
        settings = options.given(arguments, options.DRAWING)
        figure_format = settings.pop("figures", None)
        if figure_format is not None:
            needing("matplotlib", "`figures`")
        if "nodes" in settings:
            settings["nodes"] = read_samples(settings["nodes"], [])
        no_pairs = np.empty((0, 2), dtype=int)
        describe_nodes(Network(variables, [0], no_pairs, no_pairs[:, :1]), **settings)
        return cls(settings, figure_format)


def network_files(network: Network, with_matrices: bool) -> Files:
    n_bytes = network.n_edges * (1100.0 + 350.0 * len(network.groups))  # Most of it is for the GraphML.
    memory.require(n_bytes, f"Writing {network.n_edges:,} linked pairs", "Ask for fewer edges")
    files: Files = {"edges.csv": network.edges(), "nodes.csv": network.nodes()}
    if network.record.posterior is None:
        files["path.csv"] = network.path()
    if with_matrices:
        n_bytes = 16.0 * len(network.groups) * len(network.variables) ** 2 + 1300.0 * network.n_edges
        memory.require(n_bytes, "Writing the matrices", "Do without `matrices`")
        files["edges_by_group.csv"] = network.to_wide().reset_index()
        for k, group in enumerate(network.groups):
            name = re.sub(r"\W+", "_", str(group))[:40]  # The number keeps apart the labels that this makes alike.
            files[f"matrix_{k + 1}_{name}.csv"] = network.to_matrix(group).reset_index(names="", allow_duplicates=True)
    return files | {"network.graphml": network.to_graphml(), NETWORK: _archive(network)}


def factor_files(factors: Factors, variables: list[str]) -> Files:
    titles = [f"factor_{n + 1}" for n in range(factors.loadings.shape[1])]
    scores = pd.DataFrame(factors.scores, np.arange(1, len(factors.scores) + 1), titles)
    loadings = pd.DataFrame(factors.loadings, variables, titles)
    return {
        "factor_scores.csv": scores.reset_index(names="row"),
        "factor_loadings.csv": loadings.reset_index(names="variable"),
    }


def require_room_for_tests(n_variables: int, n_groups: int) -> None:
    """Refuse, before it runs, a comparison whose tables would not fit in memory."""
    n_bytes = math.comb(n_variables, 2) * (200.0 + 30.0 * n_groups)
    memory.require(n_bytes, f"The table of all pairs of {n_variables:,} variables", "Compare fewer, with `top`")


def comparison_files(comparison: Comparison, tests: Network) -> Files:
    files: Files = {"differences.csv": comparison.edges, "rewiring.csv": comparison.nodes}
    if len(comparison.groups) > 2:
        files["contrasts.csv"] = comparison.contrasts
    return files | {TESTS: _archive(tests)}


def report_files(network: Network | None, tests: Network | None, record: dict[str, Any], drawing: Drawing) -> Files:
    command = shlex.join(record["command"])
    page = render(network, tests, record["data"]["notes"], command, record["versions"]["jointggm"], **drawing.nodes)
    files: Files = {REPORT: page}
    return files if drawing.figure_format is None else files | _figures(network, tests, drawing)


def _figures(network: Network | None, tests: Network | None, drawing: Drawing) -> Files:
    from matplotlib import pyplot

    from jointggm import plot

    pyplot.switch_backend("agg")
    main = tests or network
    assert main is not None
    figures = {}
    if network is not None:
        figures["networks"] = plot.networks(network, **drawing.nodes)
        figures["heatmaps"] = plot.heatmaps(network)
        if network.record.search is not None:
            figures["path"] = plot.path(network)
    if len(main.groups) > 1 or main.is_difference:
        figures["difference"] = plot.difference(main, **drawing.nodes)
    figures["ranking"] = plot.ranking(network if network and "score" in network.node_values else main)
    files: Files = {}
    for name, figure in figures.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=drawing.figure_format, dpi=150)
        pyplot.close(figure)
        files[f"{name}.{drawing.figure_format}"] = buffer.getvalue()
    return files


def _archive(network: Network) -> bytes:
    buffer = io.BytesIO()
    network.save(buffer)
    return buffer.getvalue()
