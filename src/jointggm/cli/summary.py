"""What a run says on the screen."""

import sys

import numpy as np

from jointggm.cli.parser import escaped, with_flags
from jointggm.errors import listing
from jointggm.io.table import Table
from jointggm.network import Network
from jointggm.report import findings

_MOST_GROUPS = 10


def show(lines: list[str]) -> None:
    """Print lines that hold users' text, which must not steer the terminal or fail to encode."""
    text = "\n".join(map(escaped, lines))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe_table(table: Table) -> list[str]:
    labels = [] if table.y is None else table.y.unique()
    groups = "one group" if len(labels) < 2 else f"{len(labels):,} groups: {listing(labels)}"
    subjects = "" if table.subjects is None else f" from {table.subjects.nunique():,} subjects"
    return [f"Read {len(table.X):,} rows of {table.X.shape[1]:,} variables{subjects} in {groups}.", *table.notes]


def describe_results(network: Network | None, tests: Network | None) -> list[str]:
    main = network or tests
    assert main is not None
    lines = [*map(with_flags, main.info["notes"]), ""]
    if network is not None:
        lines += [findings.tuning(network), *findings.convergence(network), "", *_group_sizes(network), ""]
    is_difference = "reference" in main.info
    parts = [findings.what_is_shared(network)] if network and not is_difference else []
    parts += [findings.what_differs(network, None)] if is_difference and tests else []
    if len(main.info["n_samples"]) > 1:
        parts.append(findings.what_differs(network, tests))
        parts += [findings.what_changed_most(network, tests)] if parts[-1][1] else []
    for sentence, examples in parts:
        lines += [sentence, *(f"  {example}" for example in examples)]
    cautions = [f"WARNING: {with_flags(caution)}" for caution in main.cautions().values()]
    return [*lines, *findings.chosen_nodes(main), *cautions, ""]


def _group_sizes(network: Network) -> list[str]:
    n_rows = {label: f"{count:,.0f}" for label, count in network.info["n_samples"].items()}
    counts = np.count_nonzero(network.weights, axis=0)
    n_edges = {str(group): f"{count:,}" for group, count in zip(network.groups, counts, strict=True)}
    labels = list(n_rows | n_edges)
    rows = [(label, n_rows.get(label, ""), n_edges.get(label, "")) for label in labels[:_MOST_GROUPS]]
    width = max(map(len, ["group", *labels[:_MOST_GROUPS]]))
    lines = [f"  {label:{width}} {size:>8} {edges:>8}" for label, size, edges in [("group", "rows", "edges"), *rows]]
    return lines + [f"  and {len(labels) - len(rows)} more"] * (len(labels) > len(rows))
