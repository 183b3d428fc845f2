"""What a run says on the screen."""

import sys

import numpy as np

from jointggm.cli.parser import escaped, with_flags
from jointggm.errors import listing
from jointggm.io.table import Table
from jointggm.report import findings
from jointggm.results.network import Network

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
    lines = [*map(with_flags, main.record.all_notes), ""]
    if network is not None:
        lines += [*findings.how_it_was_fitted(network), "", *_group_sizes(network), ""]
    for sentence, examples in _findings(network, tests):
        lines += [sentence, *(f"  {example}" for example in examples)]
    cautions = [f"WARNING: {with_flags(caution)}" for caution in main.cautions().values()]
    return [*lines, *findings.chosen_nodes(main), *cautions, ""]


def _findings(network: Network | None, tests: Network | None) -> list[findings.Finding]:
    found = []
    if network is not None:
        if not network.is_difference:
            found.append(findings.what_is_shared(network))
            if len(network.groups) == 1:
                return found
        if tests is not None and (network.is_difference or network.record.posterior is not None):
            found.append(findings.what_differs(network, None))
    found.append(findings.what_differs(network, tests))
    return [*found, findings.what_changed_most(network, tests)] if found[-1].examples else found


def _group_sizes(network: Network) -> list[str]:
    assert network.record.data is not None
    n_rows = {label: f"{count:,.0f}" for label, count in network.record.data.n_samples.items()}
    counts = np.count_nonzero(network.weights, axis=0)
    n_edges = {str(group): f"{count:,}" for group, count in zip(network.groups, counts, strict=True)}
    labels = list(n_rows | n_edges)
    rows = [(label, n_rows.get(label, ""), n_edges.get(label, "")) for label in labels[:_MOST_GROUPS]]
    width = max(map(len, ["group", *labels[:_MOST_GROUPS]]))
    lines = [f"  {label:{width}} {size:>8} {edges:>8}" for label, size, edges in [("group", "rows", "edges"), *rows]]
    if len(labels) > len(rows):
        lines.append(f"  and {len(labels) - len(rows)} more")
    return lines
