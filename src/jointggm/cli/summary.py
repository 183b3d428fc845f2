"""What a run says on the screen."""

import sys

import numpy as np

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
    counts = network.counts()
    lines = ["", *_group_sizes(network), ""]
    if len(network.groups) > 1:
        lines.append(
            f"Of {len(network.pairs):,} linked pairs, {counts['shared']:,} are shared by all groups, "
            f"{counts['specific']:,} are specific to some, and {counts['opposite']:,} have opposite signs."
        )
        lines.append("These are estimates, not tests: chance alone makes groups differ a little.")
    return [*lines, *_strongest(network), _convergence(network)]


def _group_sizes(network: Network) -> list[str]:
    labels = [str(group) for group in network.groups[:_MOST_GROUPS]]
    width = max(map(len, ["group", *labels]))
    rows = zip(labels, network.info["n_samples"], np.count_nonzero(network.weights, axis=0), strict=False)
    lines = [f"  {'group':{width}}     rows    edges"]
    lines += [f"  {label:{width}} {n_rows:8,.0f} {n_edges:8,}" for label, n_rows, n_edges in rows]
    return lines + [f"  and {len(network.groups) - len(labels)} more"] * (len(network.groups) > len(labels))


def _strongest(network: Network) -> list[str]:
    means = network.weights.mean(axis=1)
    lines = [f"The strongest edges, by mean {network.info['weight']}:"] * (len(means) > 0)
    for pair in np.argsort(-np.abs(means), kind="stable")[:_MOST_EDGES]:
        source, target = (network.variables[i] for i in network.pairs[pair])
        lines.append(f"  {means[pair]:+.2f}  {source} -- {target}")
    return lines


def _convergence(network: Network) -> str:
    info = network.info
    if not info["converged"]:
        return (
            f"WARNING: the fit did not converge in {info['n_iter']} iterations (duality gap {info['dual_gap']:.2g}). "
            "Raise --max-iter, --tol or the penalties."
        )
    bound = f", every entry within {info['error_bound']:.1g} of the optimum" if "error_bound" in info else ""
    return f"Converged: duality gap {info['dual_gap']:.1g}{bound}."
