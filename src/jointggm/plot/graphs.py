"""Networks as pictures."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from jointggm.arrays import Floats, Ints
from jointggm.errors import InputError
from jointggm.plot.canvas import chosen_groups, literal, network_of, note_cut, panels, printable
from jointggm.report import findings, style
from jointggm.report.layout import colour_classes, describe_nodes
from jointggm.results.comparison import Comparison
from jointggm.results.network import PROBABLE, Network

_MOST_EDGES = 3000
_DASHED = (0, (3.0, 1.5))


class _Nodes(NamedTuple):
    names: list[str]
    places: Floats
    colours: np.ndarray
    classes: list[str]


def networks(
    result: Any,
    groups: Any = None,
    *,
    ax: Any = None,
    nodes: pd.DataFrame | None = None,
    color: str | None = None,
    position: tuple[str, str] | None = None,
    labels: int = 40,
    seed: int = 0,
) -> Any:
    """The groups' networks side by side, on one layout and one scale.

    Parameters
    ----------
    result : Network or fitted estimator
    groups : list, optional
        The default is all of them, or the first twelve.
    ax : axes, or one for each group
    nodes : DataFrame, optional
        A table about the variables, with their names in its index or first column.
    color, position : optional
        The column of `nodes` to colour by, and the two to place by.
    labels : int
        The most variables to name in each panel. The most connected come first, and none covers another.
    seed : int
        Of the layout.
    """
    network = network_of(result)
    chosen = chosen_groups(network, groups)
    marks = _nodes(network, nodes, color, position, seed)
    figure, axes = panels(ax, len(chosen), *((6.0, 6.0) if len(chosen) <= 2 else (4.6, 4.6)))
    for axis, k in zip(axes, chosen, strict=True):
        _draw(
            axis,
            network.pairs,
            network.weights[:, k],
            np.abs(network.weights).max(initial=0.0),
            marks,
            printable(network.groups[k]),
        )
    note_cut(figure, ax, groups, network)
    _legend(
        figure,
        axes[-1] if ax is not None else None,
        [f"{sign} {network.record.weight}" for sign in ("positive", "negative")],
        marks,
    )
    _label(
        figure,
        [(axis, network.pairs, network.weights[:, k]) for axis, k in zip(axes, chosen, strict=True)],
        marks,
        labels,
    )
    return figure


def difference(
    result: Any,
    groups: Any = None,
    *,
    ax: Any = None,
    nodes: pd.DataFrame | None = None,
    color: str | None = None,
    position: tuple[str, str] | None = None,
    labels: int = 60,
    seed: int = 0,
) -> Any:
    """What differs: the pairs that a `Comparison` confirms, or the probable ones, or else all, marked as untested.

    `groups` names a reference and a case. Without it, more than two groups show each pair's range. The other
    parameters are as for `networks`.
    """
    network = result.network() if isinstance(result, Comparison) else network_of(result)
    values, title, signs = _differences(network, groups)
    laid_out = network
    if (test := network.record.test) is not None:
        values = values * findings.confirmed(network)
        title += f" (q ≤ {test.alpha:g})"
        laid_out = Network(network.variables, [title], network.pairs, values[:, None])
    elif (is_probable := network.probable_differences()) is not None:
        values = values * is_probable
        title += f" (probability ≥ {PROBABLE:g})"
    else:
        title += " (untested)"
    marks = _nodes(laid_out, nodes, color, position, seed)
    figure, (axis,) = panels(ax, 1, 7.0, 7.0)
    _draw(axis, network.pairs, values, np.abs(values).max(initial=0.0), marks, title)
    _legend(figure, ax and axis, signs, marks)
    _label(figure, [(axis, network.pairs, values)], marks, labels)
    return figure


def _differences(network: Network, groups: Any) -> tuple[Floats, str, list[str]]:
    if network.is_difference:
        return (
            network.weights[:, 0],
            printable(network.groups[0]),
            [f"{sign} {network.record.weight}" for sign in ("positive", "negative")],
        )
    if groups is None and len(network.groups) > 2:
        return network.changes(), f"Range over {len(network.groups)} groups", ["range of the weights"]
    sides = chosen_groups(network, groups)
    if groups is None and network.record.test is not None and network.record.test.baseline:
        sides = sides[::-1]
    if len(sides) != 2:
        raise InputError("A difference needs two `groups`: the reference, and then the case.")
    reference, case = (printable(network.groups[k]) for k in sides)
    values = (network.weights[:, sides[1]] - network.weights[:, sides[0]]) * (network.changes() > 0.0)
    return values, f"{case} minus {reference}", [f"higher in {case}", f"higher in {reference}"]


def _nodes(
    network: Network, nodes: pd.DataFrame | None, color: str | None, position: tuple[str, str] | None, seed: int
) -> _Nodes:
    places, categories = describe_nodes(network, nodes, color, position, seed)
    if categories is None:
        return _Nodes(network.variables, places, np.full(len(places), style.NEUTRAL), [])
    codes, classes = colour_classes(categories, len(style.CATEGORIES))
    return _Nodes(network.variables, places, np.array(style.CATEGORIES)[codes], classes)


def _draw(axis: Any, pairs: Ints, values: Floats, largest: float, marks: _Nodes, title: str) -> None:
    count = int(np.count_nonzero(values))
    placed = ~np.isnan(marks.places[:, 0])
    order = np.argsort(-np.abs(values), kind="stable")[: min(count, _MOST_EDGES)][::-1]
    scale = float(np.clip(9.0 / np.sqrt(placed.sum() + 1.0), 0.3, 1.0))
    for side, colour, dashes in [
        (order[values[order] > 0], style.POSITIVE, "solid"),
        (order[values[order] < 0], style.NEGATIVE, _DASHED),
    ]:
        if len(side):
            shares = np.abs(values[side]) / largest
            widths = 0.3 + 3.0 * scale * shares
            opacities = 0.25 + 0.75 * np.sqrt(shares)
            axis.add_collection(
                LineCollection(
                    marks.places[pairs[side]],
                    colors=colour,
                    linewidths=widths,
                    linestyles=dashes,
                    alpha=opacities,
                    zorder=1,
                )
            )
    if placed.any():
        is_linked = np.isin(np.flatnonzero(placed), pairs[order])
        axis.scatter(
            *marks.places[placed].T,
            s=45.0 * scale**1.5,
            c=marks.colours[placed],
            alpha=np.where(is_linked, 1.0, 0.25),
            linewidths=0,
            zorder=2,
        )
    cut = f"the strongest {_MOST_EDGES:,} of " * (count > _MOST_EDGES)
    axis.set_title(f"{title}: {cut}{count:,} edge{'s' * (count != 1)}", **literal(11))
    axis.set(xlim=(-1.15, 1.15), ylim=(-1.08, 1.08), aspect="equal")
    axis.set_axis_off()


def _legend(figure: Any, axis: Any, signs: list[str], marks: _Nodes) -> None:
    strokes = [Line2D([], [], color=style.POSITIVE, lw=2), Line2D([], [], color=style.NEGATIVE, lw=2, ls=_DASHED)]
    handles = strokes[: len(signs)] + [
        Line2D([], [], color=colour, marker="o", ls="") for colour in style.CATEGORIES[: len(marks.classes)]
    ]
    blank = ["x"] * len(handles)  # The texts are set afterwards, so that matplotlib reads nothing into them.
    if axis is None:
        legend = figure.legend(
            handles, blank, loc="outside lower center", ncols=int(figure.get_figwidth() // 2.2), frameon=False
        )
    else:
        legend = axis.legend(handles, blank, loc="upper center", bbox_to_anchor=(0.5, 0.0), ncols=2, frameon=False)
    for text, label in zip(legend.get_texts(), [*signs, *marks.classes], strict=True):
        text.set(text=printable(label), **literal(9))


def _label(figure: Any, drawn: list[tuple[Any, Ints, Floats]], marks: _Nodes, most: int) -> None:
    """Each label takes the first side of its node that is free, or is left out."""
    figure.draw_without_rendering()
    halo = [withStroke(linewidth=2.0, foreground="white")]
    for axis, pairs, values in drawn:
        strengths = np.bincount(pairs.ravel(), np.abs(values).repeat(2), len(marks.names))
        boxes = list[Any]()
        for n in np.argsort(-strengths, kind="stable")[: min(np.count_nonzero(strengths), 2 * most)]:
            if len(boxes) == most:
                break
            text = axis.annotate(
                printable(marks.names[n]),
                marks.places[n],
                (0, 0),
                textcoords="offset points",
                path_effects=halo,
                in_layout=False,
                **literal(7),
            )
            for x, y, across, up in [
                (0, 4, "center", "bottom"),
                (0, -4, "center", "top"),
                (5, 0, "left", "center"),
                (-5, 0, "right", "center"),
            ]:
                text.set(position=(x, y), ha=across, va=up)
                box = text.get_window_extent().padded(1.5)
                if not box.count_overlaps(boxes) and axis.bbox.x0 <= box.x0 and box.x1 <= axis.bbox.x1:
                    boxes.append(box)
                    break
            else:
                text.remove()
