"""What a run says on the screen."""

import sys

import numpy as np

from jointggm.cli.parser import with_flags
from jointggm.errors import listing
from jointggm.io.table import Table
from jointggm.network import Network

_MOST_GROUPS, _MOST_EDGES = 10, 5


def show(lines: list[str]) -> None:
    """Print lines that hold users' text, which must not steer the terminal or fail to encode."""
    text = "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe_table(table: Table) -> list[str]:
    n_groups = 1 if table.y is None else table.y.nunique()
    groups = "one group" if n_groups == 1 else f"{n_groups} groups"
    return [f"Read {len(table.X):,} rows of {table.X.shape[1]:,} variables in {groups}.", *table.notes]


def describe_fit(network: Network) -> list[str]:
    cautions = [f"WARNING: {with_flags(caution)}" for caution in network.cautions().values()]
    return [
        "",
        *_group_sizes(network),
        "",
        *_overlap(network),
        *_strongest(network),
        *_top_nodes(network),
        *_convergence(network),
        *cautions,
    ]


def _group_sizes(network: Network) -> list[str]:
    n_rows = {label: f"{count:,.0f}" for label, count in network.info["n_samples"].items()}
    counts = np.count_nonzero(network.weights, axis=0)
    n_edges = {str(group): f"{count:,}" for group, count in zip(network.groups, counts, strict=True)}
    labels = list(n_rows | n_edges)
    rows = [(label, n_rows.get(label, ""), n_edges.get(label, "")) for label in labels[:_MOST_GROUPS]]
    width = max(map(len, ["group", *labels[:_MOST_GROUPS]]))
    lines = [f"  {label:{width}} {size:>8} {edges:>8}" for label, size, edges in [("group", "rows", "edges"), *rows]]
    return lines + [f"  and {len(labels) - len(rows)} more"] * (len(labels) > len(rows))


def _overlap(network: Network) -> list[str]:
    counts, info = network.counts(), network.info
    if "reference" in info:
        finding = f"Each weight is a {info['weight']}: {info['case']!r} minus {info['reference']!r}."
    elif "variability" in network.edge_values:
        common, varying = (np.count_nonzero(network.edge_values[name][:, 0]) for name in ("population", "variability"))
        finding = f"The population has {common:,} edges, and {varying:,} edges vary between subjects."
    elif len(network.groups) > 1:
        finding = (
            f"Of {sum(counts.values()):,} linked pairs, {counts['shared']:,} are shared by all groups, "
            f"{counts['specific']:,} are specific to some, and {counts['opposite']:,} have opposite signs."
        )
    else:
        return []
    return [finding, "These are estimates, not tests: chance alone makes groups differ a little."]


def _strongest(network: Network) -> list[str]:
    means = network.weights.mean(axis=1)
    measure = "mean " * (len(network.groups) > 1) + network.info["weight"]
    lines = [f"The strongest edges, by {measure}:"] * bool(means.any())
    for pair in np.argsort(-np.abs(means), kind="stable")[: min(_MOST_EDGES, np.count_nonzero(means))]:
        source, target = (network.variables[i] for i in network.pairs[pair])
        lines.append(f"  {means[pair]:+.2f}  {source} -- {target}")
    return lines


def _top_nodes(network: Network) -> list[str]:
    if "score" not in network.node_values:
        return []
    chosen = network.nodes().query("score > 0").sort_values("rank", kind="stable")["variable"]
    return [
        f"The penalty chose {len(chosen):,} variables{', led by ' * (len(chosen) > 0)}{listing(chosen[:_MOST_EDGES])}."
    ]


def _convergence(network: Network) -> list[str]:
    info = network.info
    proofs = [f"duality gap {info['dual_gap']:.1g}"] if info.get("dual_gap", np.inf) < np.inf else []
    proofs += (
        [f"every entry within {info['error_bound']:.1g} of the optimum"]
        if info.get("error_bound", np.inf) < np.inf
        else []
    )
    return [f"Converged{': ' * bool(proofs)}{', '.join(proofs)}."] * info["converged"]
