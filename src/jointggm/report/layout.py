"""One seeded layout for all groups, so that a variable has the same place in every picture."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jointggm.arrays import Floats, Ints
from jointggm.errors import InputError, listing
from jointggm.parsing import parse_numbers
from jointggm.results.network import Network

_N_STEPS = 160


def layout(network: Network, seed: int = 0) -> Floats:
    """(p, 2) Places in about the unit disc, and NaN for a variable with no edge."""
    sizes = np.abs(network.weights).max(axis=1)
    places = np.full((len(network.variables), 2), np.nan)
    pairs = network.pairs[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    if not len(pairs):
        return places
    linked, firsts, ends = np.unique(pairs, return_index=True, return_inverse=True)
    # Weak edges would pull everything into a ball. Each variable keeps its strongest.
    kept = np.union1d(np.arange(min(2 * len(linked), len(pairs))), firsts // 2)
    points = _settle(ends.reshape(-1, 2)[kept], len(linked), np.random.default_rng(seed))
    points -= points.mean()
    places[linked] = np.column_stack([points.real, points.imag]) / np.abs(points).max()
    return places


def _settle(pairs: Ints, size: int, rng: np.random.Generator) -> np.ndarray:
    """Springs on the edges, against charges that alone would fill a disc evenly. Points are complex numbers."""
    points = ([1.0, 1j] @ rng.normal(size=(2, size)) * size**0.5 / 2).astype(np.complex64)
    degrees = np.bincount(pairs.ravel(), minlength=size)
    stiffness = 3.0 * size**0.3 / np.sqrt(degrees[pairs].min(axis=1))
    masses = 2.0 + np.bincount(pairs.ravel(), stiffness.repeat(2), size)
    n_charges = max(20, 30_000 // size)  # In a large graph, a sample of the points stands for all.
    for step in range(_N_STEPS):
        others = points if size <= n_charges else points[rng.choice(size, n_charges, replace=False)]
        away = points[:, None] - others
        forces = (away / (away.real**2 + away.imag**2 + 0.2)).mean(axis=1) * size - points
        spans = points[pairs[:, 0]] - points[pairs[:, 1]]
        forces += _pushes(pairs, stiffness * spans * (1.0 / (np.abs(spans) + 1e-6) - 1.0), size)  # At rest at length 1.
        points += forces / masses * min(0.95, 4.0 * (1.0 - step / _N_STEPS))
    points -= points.mean()
    radii = np.abs(points)
    rim = np.quantile(radii, 0.8)
    points *= np.minimum(1.0, (0.4 + 0.6 * rim / (radii + 1e-9)))  # Strays would shrink all the rest.
    for _ in range(25):  # Make room for the marks and their labels.
        near = KDTree(np.column_stack([points.real, points.imag])).query_pairs(1.2, output_type="ndarray")
        away = points[near[:, 0]] - points[near[:, 1]]
        points += _pushes(near, 0.4 * away * (1.2 / (np.abs(away) + 1e-3) - 1.0), size)
    return points.astype(complex)


def _pushes(pairs: Ints, forces: np.ndarray, size: int) -> np.ndarray:
    """Each force on the first of its pair, and the opposite on the second."""
    ends = pairs.T.ravel()
    both = np.append(forces, -forces)
    return np.bincount(ends, both.real, size) + 1j * np.bincount(ends, both.imag, size)


def describe_nodes(
    network: Network,
    nodes: pd.DataFrame | None = None,
    color: str | None = None,
    position: tuple[str, str] | None = None,
    seed: int = 0,
) -> tuple[Floats, pd.Series | None]:
    """Each variable's place and category, from a table whose index or first column has the variables' names."""
    wanted = [name for name in (color, *(position or ())) if name is not None]
    if nodes is None:
        if wanted:
            raise InputError("`color` and `position` name columns of `nodes`, which was not given.")
        return layout(network, seed), None
    if absent := [name for name in wanted if name not in nodes.columns]:
        raise InputError(f"`nodes` has no column {listing(absent)}. Its columns are {listing(nodes.columns)}.")
    names = max(
        [nodes.iloc[:, 0].astype(str), nodes.index.astype(str)], key=lambda names: names.isin(network.variables).sum()
    )
    if not names.isin(network.variables).any():
        raise InputError(f"The first column of `nodes` names none of the variables {listing(network.variables)}.")
    table = nodes.set_axis(list(names))[~np.asarray(names.duplicated())].reindex(network.variables)
    categories = None
    if color is not None:
        categories = table[color].astype(object).astype(str).mask(table[color].isna(), "unknown")
    if position is None:
        return layout(network, seed), categories
    places = np.column_stack([parse_numbers(table[name]) for name in position])
    is_lost = ~np.isfinite(places).all(axis=1)
    if is_lost.any():
        raise InputError(f"`nodes` gives no `position` for {listing(table.index[is_lost])}.")
    places = places - (places.max(axis=0) + places.min(axis=0)) / 2.0
    return places / (np.abs(places).max() or 1.0), categories


def colour_classes(categories: pd.Series, most: int) -> tuple[Ints, list[str]]:
    """Each variable's class, and the classes' names. The rarest are merged, so that there are at most `most`."""
    counts = categories.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    names = sorted(counts.index[: most if len(counts) <= most else most - 1])
    codes = pd.Index(names).get_indexer(categories)
    classes = np.where(codes < 0, len(names), codes)
    if len(counts) > most:
        names.append("other")
    return classes, names
