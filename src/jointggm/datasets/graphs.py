"""The families of graphs. Each gives the pairs (i, j), i < j, of one graph with about this mean degree."""

import math
from collections.abc import Callable

import numpy as np

from jointggm.arrays import Ints


def random_graph(size: int, degree: float, rng: np.random.Generator) -> Ints:
    """Every pair is as likely as any other."""
    n_pairs = size * (size - 1) // 2
    chosen = np.sort(rng.choice(n_pairs, min(round(size * degree / 2), n_pairs), replace=False))
    later = ((1 + np.sqrt(1 + 8 * chosen)) // 2).astype(np.int64)
    return np.column_stack([chosen - later * (later - 1) // 2, later])


def hub_graph(size: int, degree: float, rng: np.random.Generator) -> Ints:
    """Stars of ten variables, and random pairs for any degree beyond theirs."""
    spokes = np.flatnonzero(np.arange(size) % 10)
    stars = np.column_stack([spokes - spokes % 10, spokes])
    return np.unique(np.vstack([stars, random_graph(size, max(degree - 1.8, 0.0), rng)]), axis=0)


def lattice_graph(size: int, degree: float, rng: np.random.Generator) -> Ints:
    """A square grid, whatever the degree."""
    side = math.ceil(math.sqrt(size))
    nodes = np.arange(size)
    across = nodes[(nodes % side < side - 1) & (nodes + 1 < size)]
    down = nodes[nodes + side < size]
    return np.vstack([np.column_stack([across, across + 1]), np.column_stack([down, down + side])])


def block_graph(size: int, degree: float, rng: np.random.Generator) -> Ints:
    """Five unconnected random graphs."""
    blocks = np.array_split(np.arange(size), min(5, size // 2))
    return np.vstack([block[random_graph(len(block), degree, rng)] for block in blocks])


GRAPHS: dict[str, Callable[[int, float, np.random.Generator], Ints]] = {
    "hub": hub_graph,
    "random": random_graph,
    "lattice": lattice_graph,
    "block": block_graph,
}
