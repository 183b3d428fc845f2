"""Data, clocks and tables for all suites."""

import time
import tracemalloc
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jointggm as jg

ACCURACY = 1e-3


class Data(NamedTuple):
    folder: Path | None
    only: str

    def cases(self, table):
        """Each row of the table whose data are at hand, with X and y after its name.

        A name is "GRAPH p=.. K=.. n=.." for a simulation, or a real data set's, perhaps followed by "p=.." for
        its most variable columns, "first=.." for its first ones, and "K=.." for its first groups.
        """
        for name, *settings in table:
            if self.only in name and (loaded := _load(name, self.folder)) is not None:
                yield name, *loaded, *settings


@cache
def _load(name, folder):
    source, *terms = name.split()
    sizes = {key: int(value) for key, value in (term.split("=") for term in terms)}
    if "n" in sizes:
        data = jg.datasets.simulate(
            graph=source,
            n_features=sizes["p"],
            n_groups=sizes["K"],
            n_samples=sizes["n"],
            random_state=sizes["p"],
            change="varying" if "varying" in sizes else "specific",
        )
        return np.ascontiguousarray(data.X), data.y
    if folder is None:
        return None
    table = jg.read_table(folder / f"{source}.csv.gz", "group")
    X = table.X.to_numpy()
    y = np.unique(table.y, return_inverse=True)[1]
    X = X[:, np.sort(np.argsort(-X.var(axis=0))[: sizes.get("p")])][:, : sizes.get("first")]
    return np.ascontiguousarray(X[y < sizes.get("K", np.inf)]), y[y < sizes.get("K", np.inf)]


def best_time(work, seconds=1.0, repeats=3):
    """The least time of several runs, after one that loads kernels. A slow job runs only once more."""
    work()
    time.sleep(0.3)  # BLAS threads spin for a while after the peer has finished.
    times = []
    while not times or sum(times) < seconds or (len(times) < repeats and sum(times) < 5 * seconds):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def peak_memory(work):
    """The most that the work had allocated at once. Kernels allocate nothing, so Python sees it all."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:,.0f} MB"


def bisect(fit, excess, low, high):
    """The model ``fit(x)`` for which ``excess(model)``, which falls as x grows, is about 1."""
    for _ in range(9):
        middle = np.sqrt(low * high)
        ratio = excess(model := fit(middle))
        if abs(ratio - 1.0) < 0.04:
            break
        low, high = (middle, high) if ratio > 1.0 else (low, middle)
    return model


def n_edges(network):
    return np.count_nonzero(network.weights)


def correlations(X, y):
    return np.array([np.corrcoef(X[y == label].T) for label in np.unique(y)])


def fitted(model):
    return model.network_.stack("precision").to_dense()


def density(model):
    """The share of a group's pairs that are edges."""
    size = model.n_features_in_
    return f"{n_edges(model.network_) / len(model.classes_) / (size * (size - 1) / 2):.1%}"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def times(ratio):
    return f"{ratio:,.0f}" if ratio >= 9.95 else f"{ratio:.1f}"


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def conclude(ratios):
    if ratios:
        print(f"\nGeometric mean {times(np.exp(np.log(ratios).mean()))}, least {times(min(ratios))}.")
