"""What all figures share: their panels, their groups and their text."""

import math
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, pyplot

from jointggm.errors import InputError, listing
from jointggm.results.network import Network

MOST_PANELS = 12


def network_of(result: Any) -> Network:
    network = getattr(result, "network_", result)
    if not isinstance(network, Network):
        raise InputError(f"A figure needs a Network or a fitted estimator, not {type(result).__name__}.")
    return network


def chosen_groups(network: Network, groups: Any) -> list[int]:
    if groups is None:
        return list(range(min(len(network.groups), MOST_PANELS)))
    groups = [groups] if np.isscalar(groups) else list(groups)
    if unknown := [group for group in groups if group not in network.groups]:
        raise InputError(f"`groups` names {listing(unknown)}, but the groups are {listing(network.groups)}.")
    return [network.groups.index(group) for group in groups]


def panels(ax: Any, count: int, width: float, height: float) -> tuple[Any, list[Any]]:
    """The figure, and its axes: the user's, or new ones of this size in inches."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < count:
            raise InputError(f"`ax` must hold {count} axes, one for each group, or `groups` must name fewer.")
        return axes[0].get_figure(), axes[:count]
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    figure, grid = pyplot.subplots(
        rows, columns, figsize=(width * columns, height * rows), squeeze=False, layout="constrained"
    )
    for spare in grid.ravel()[count:]:
        spare.remove()
    return figure, list(grid.ravel()[:count])


def note_cut(figure: Any, ax: Any, groups: Any, network: Network) -> None:
    if ax is None and groups is None and len(network.groups) > MOST_PANELS:
        figure.suptitle(f"The first {MOST_PANELS} of {len(network.groups)} groups")


def literal(size: float) -> dict[str, Any]:
    """The properties of users' text: never mathematics, and in any script for which a font is installed."""
    return {
        "fontsize": size,
        "parse_math": False,
        "usetex": False,
        "fontfamily": [*pyplot.rcParams["font.family"], *_fallbacks()],
    }


def printable(text: object) -> str:
    shown = "".join(c if c.isprintable() else "?" for c in str(text))
    return shown if len(shown) <= 40 else shown[:39] + "…"


@cache
def _fallbacks() -> list[str]:
    wide = (
        "Noto Sans CJK",
        "Source Han Sans",
        "PingFang",
        "Hiragino Sans",
        "Microsoft YaHei",
        "Malgun Gothic",
        "Arial Unicode",
        "Nirmala",
        "Noto Sans Devanagari",
        "Noto Sans Thai",
    )
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    return [name for start in wide for name in [name for name in installed if name.startswith(start)][:1]]
