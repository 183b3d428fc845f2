"""Gaussian samples from related networks."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jointggm import options
from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.datasets.graphs import GRAPHS, random_graph
from jointggm.errors import InputError

_SMALLEST_EIGENVALUE = 0.2


class Simulation(NamedTuple):
    X: Floats  # (n_rows, p)
    y: Ints  # (n_rows,) Each row's group, from 0.
    precision: Floats  # (K, p, p) The truth. Its diagonal is 1.
    perturbed: Ints  # The rewired variables, for change="perturbed-node".


def simulate(
    *,
    n_features: int = 100,
    n_groups: int = 2,
    n_samples: Any = 100,
    graph: str = "random",
    degree: float = 3.0,
    change: str = "specific",
    change_share: float = 0.2,
    n_perturbed: int = 2,
    random_state: int | np.random.Generator | None = None,
) -> Simulation:
    """Draw groups of samples whose precision matrices share a graph and differ in a known way.

    Parameters
    ----------
    n_features, n_groups : int
    n_samples : int or list of int
        The rows in each group.
    graph : {"random", "hub", "lattice", "block"}
        The graph that all groups share.
    degree : float
        Its mean degree. A lattice has its own, and hubs have at least 1.8.
    change : {"specific", "shared", "perturbed-node", "varying"}
        Each group gains edges of its own; no group does; or each group joins a few variables to neighbours
        of its own; or a few further edges vary about zero, with a standard deviation of 0.2. All other entries
        are exactly equal across groups.
    change_share : float
        A group's own edges, as a share of the number that all have.
    n_perturbed : int
        The number of rewired variables.
    random_state : int or Generator, optional

    Examples
    --------
    >>> simulate(n_features=20, n_groups=3, n_samples=[30, 40, 50], graph="hub", random_state=0).X.shape
    (120, 20)
    """
    size = options.count("n_features", n_features, least=2)
    n_groups = options.count("n_groups", n_groups)
    counts = [options.count("n_samples", n) for n in (n_samples if np.iterable(n_samples) else [n_samples] * n_groups)]
    if len(counts) != n_groups:
        raise InputError(f"`n_samples` has {len(counts)} numbers for {n_groups} groups.")
    options.choice("change", change, ("specific", "shared", "perturbed-node", "varying"))
    rng = np.random.default_rng(random_state)
    shared = GRAPHS[options.choice("graph", graph, GRAPHS)](size, options.number("degree", degree), rng)
    n_own = 0.0 if change == "shared" else options.number("change_share", change_share) * len(shared)
    n_perturbed = min(options.count("n_perturbed", n_perturbed), size) if change == "perturbed-node" else 0
    perturbed = np.sort(rng.choice(size, n_perturbed, replace=False))

    precision = np.repeat(_weighted(shared, size, rng)[None], n_groups, axis=0)
    for matrix in precision if change != "varying" else []:
        own = _around(perturbed, n_own, size, rng) if n_perturbed else random_graph(size, 2 * n_own / size, rng)
        matrix += _weighted(own, size, rng) * (matrix == 0.0)
    _make_positive_definite(precision)
    if change == "varying":
        _vary(precision, random_graph(size, 2 * n_own / size, rng), rng)
    samples = [_draw(matrix, n, rng) for matrix, n in zip(precision, counts, strict=True)]
    return Simulation(np.vstack(samples), np.repeat(np.arange(n_groups), counts), precision, perturbed)


def _around(centres: Ints, n_pairs: float, size: int, rng: np.random.Generator) -> Ints:
    each = min(max(round(n_pairs / len(centres)), 3), size - 1)
    others = [(centre + 1 + rng.choice(size - 1, each, replace=False)) % size for centre in centres]
    return np.unique(np.sort(np.column_stack([centres.repeat(each), np.concatenate(others)]), axis=1), axis=0)


def _vary(matrices: Floats, pairs: Ints, rng: np.random.Generator) -> None:
    """Move these entries at random, and shrink all groups alike if one would be nearly singular."""
    n_groups, size, _ = matrices.shape
    matrices += SparseStack(pairs, rng.normal(0.0, 0.2, (len(pairs), n_groups)), -np.ones((n_groups, size))).to_dense()
    matrices *= (1.0 - 0.5 * _SMALLEST_EIGENVALUE) / max(
        -np.linalg.eigvalsh(matrices).min(), 1.0 - 0.5 * _SMALLEST_EIGENVALUE
    )
    matrices += np.eye(size)


def _weighted(pairs: Ints, size: int, rng: np.random.Generator) -> Floats:
    values = rng.uniform(0.6, 1.0, (len(pairs), 1)) * rng.choice([-1.0, 1.0], (len(pairs), 1))
    return SparseStack(pairs, values, np.zeros((1, size))).to_dense()[0]


def _make_positive_definite(matrices: Floats) -> None:
    """Scale all groups alike, so that equal entries stay equal, and add a unit diagonal."""
    degrees = np.maximum(np.count_nonzero(matrices, axis=2).max(axis=0), 1)
    matrices /= np.sqrt(np.maximum.outer(degrees, degrees))  # Otherwise one hub would weaken every edge.
    lowest = min(scipy.linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0] for matrix in matrices)
    matrices *= (1.0 - _SMALLEST_EIGENVALUE) / max(-lowest, 1.0)
    matrices += np.eye(matrices.shape[1])


def _draw(precision: Floats, n_rows: int, rng: np.random.Generator) -> Floats:
    noise = rng.standard_normal((len(precision), n_rows))
    return scipy.linalg.solve_triangular(scipy.linalg.cholesky(precision), noise).T
