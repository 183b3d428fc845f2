"""Heat maps, the path of a search, and the ranking of variables."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from jointggm.errors import InputError
from jointggm.plot.canvas import chosen_groups, literal, network_of, note_cut, panels, printable
from jointggm.report import style
from jointggm.results.comparison import Comparison

_DIVERGING = LinearSegmentedColormap.from_list("jointggm", [style.NEGATIVE, "white", style.POSITIVE])


def heatmaps(result: Any, groups: Any = None, *, ax: Any = None, most: int = 45) -> Any:
    """Each group's weights among the `most` strongly connected variables, in one clustered order and one scale."""
    network = network_of(result)
    chosen = chosen_groups(network, groups)
    strengths = network.nodes()["strength"].to_numpy()
    kept = np.sort(np.argsort(-strengths, kind="stable")[:most])
    matrices = network.stack().restricted(kept).to_dense() * (1.0 - np.eye(len(kept)))
    likeness = np.sqrt(np.abs(matrices).mean(axis=0))
    distances = squareform(likeness.max() - likeness, checks=False)
    order = (
        hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=len(kept) <= 300))
        if len(kept) > 1
        else [0]
    )
    limit = np.abs(matrices).max() or 1.0
    names = [printable(network.variables[n]) for n in kept[order]]
    figure, axes = panels(ax, len(chosen), 6.4, 5.8)
    for axis, k in zip(axes, chosen, strict=True):
        image = axis.imshow(
            matrices[k][np.ix_(order, order)], cmap=_DIVERGING, vmin=-limit, vmax=limit, interpolation="none"
        )
        axis.set_title(printable(network.groups[k]), **literal(11))
        points = 52.0 * axis.bbox.height / figure.dpi  # What the labels have, once they have taken their own room.
        ticks = range(0, len(names), int(np.ceil(4.2 * len(names) / points)))
        text = literal(min(9.0, 0.9 * points / len(ticks)))
        axis.set_xticks(ticks, [names[n] for n in ticks], rotation=90, **text)
        axis.set_yticks(ticks, [names[n] for n in ticks], **text)
        axis.tick_params(length=0)
    cut = f"\n({len(kept)} most connected of {len(strengths):,} variables)" * (len(kept) < len(strengths))
    figure.colorbar(image, ax=axes, shrink=0.6, label=network.record.weight + cut)
    note_cut(figure, ax, groups, network)
    return figure


def path(result: Any, *, ax: Any = None) -> Any:
    """The criterion against the number of edges, with a line for each branch of the search, and the chosen point."""
    network = network_of(result)
    if (search := network.record.search) is None:
        raise InputError("No penalty was searched for, so there is no path. Leave `lambda1` out to have it chosen.")
    table = network.path().dropna(subset="criterion").astype({"n_edges": int})
    figure, (axis,) = panels(ax, 1, 6.0, 4.0)
    for (number, branch), marker in zip(table.groupby("branch"), "os^vD<>ph*" * 4, strict=False):
        label = _branch_label(branch.iloc[0]) if table["branch"].nunique() > 1 else None
        axis.plot(
            branch["n_edges"],
            branch["criterion"],
            marker=marker,
            ms=4,
            color=style.CATEGORIES[number % len(style.CATEGORIES)],
            label=label,
        )
    chosen = table[table["chosen"]]
    axis.plot(chosen["n_edges"], chosen["criterion"], "o", ms=12, mfc="none", mec=style.NEGATIVE, mew=2, label="chosen")
    axis.set(xlabel="linked pairs", ylabel=f"criterion ({search.selection})")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False, fontsize=9)
    return figure


def _branch_label(point: Any) -> str:
    return f"λ2 / λ1 = {point['lambda2'] / point['lambda1']:.2g}" if point["lambda1"] else "λ1 = 0"


def ranking(result: Any, by: str | None = None, *, ax: Any = None, most: int = 20) -> Any:
    """The variables that rank highest by a column of the table of nodes, of a `Network` or a `Comparison`.

    The default is a node penalty's score, or else the rewiring, or for one group the strength.
    """
    network = result.network() if isinstance(result, Comparison) else network_of(result)
    table = network.nodes()
    if (test := network.record.test) is not None:
        table = table[["variable"]].assign(
            rewiring=network.node_values["_rewiring"][0], q_value=network.node_values["_q_value"][0]
        )
    by = by or ("score" if "score" in table else "rewiring" if table["rewiring"].any() else "strength")
    if by not in table.columns[1:]:
        raise InputError(f"`by` must be a column of the table of nodes, such as 'rewiring', not {by!r}.")
    top = table.nlargest(most, by)[::-1]
    figure, (axis,) = panels(ax, 1, 5.5, 1.0 + 0.22 * len(top))
    is_clear = top["q_value"] <= test.alpha if test else np.ones(len(top), dtype=bool)
    axis.barh(range(len(top)), top[by], color=np.where(is_clear, style.POSITIVE, "#BBBBBB"))
    axis.set_yticks(range(len(top)), [printable(name) for name in top["variable"]], **literal(9))
    remark = f" (blue: q ≤ {test.alpha:g})" if test else " (untested)" * (by == "rewiring")
    axis.set_xlabel(printable(by) + remark, **literal(10))
    axis.margins(y=0.01)
    axis.spines[["top", "right"]].set_visible(False)
    return figure
