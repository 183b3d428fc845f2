"""A list of pairs of variables that are known to be linked."""

from pathlib import Path

import numpy as np
import pandas as pd

from jointggm.arrays import Floats
from jointggm.errors import InputError, listing
from jointggm.io.delimited import Request
from jointggm.io.formats import read_sheet
from jointggm.runtime import memory


def read_known_pairs(path: Path, variables: list[str], notes: list[str]) -> Floats:
    """As `penalty_weights`: 0 for a listed pair, and 1 for any other.

    The names are in the two columns that hold most of them, so a header and further columns do no harm.
    """
    cells = read_sheet(path, Request(as_text=None, header=False)).cells.dropna(how="all")
    places = np.array([_places(cells[column], variables) for column in cells.columns])
    fullest = np.argsort(-(places >= 0).sum(axis=1), kind="stable")[:2]
    pairs = places[fullest].T
    pairs = pairs[(pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, -1])]
    if not len(pairs):
        raise InputError(
            f"{path} names no pair of the variables that are fitted. It needs two columns with names of the "
            f"variables, such as {listing(variables, 2)}."
        )
    memory.require(32.0 * len(variables) ** 2, f"Prior knowledge on {len(variables):,} variables", "Fit fewer of them")
    weights = np.ones((len(variables), len(variables)))
    weights[pairs[:, 0], pairs[:, 1]] = 0.0
    weights[pairs[:, 1], pairs[:, 0]] = 0.0
    n_known = np.count_nonzero(weights == 0.0) // 2
    notes.append(f"The {len(cells):,} lines of {path.name} name {n_known:,} pairs of the variables that are fitted.")
    return weights


def _places(names: pd.Series, variables: list[str]) -> np.ndarray:
    """Each name's position among the variables, or −1. Case matters only where it tells variables apart."""
    positions = {name.casefold(): n for n, name in enumerate(variables)}
    exact = {name: n for n, name in enumerate(variables)}
    texts = names.fillna("").astype(str).str.strip()
    return np.array([exact.get(text, positions.get(text.casefold(), -1)) for text in texts], dtype=np.int64)
