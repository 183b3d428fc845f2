"""How well an estimate finds the true edges."""

import math
from typing import Any, NamedTuple

import numpy as np

from jointggm import options
from jointggm.arrays import Bools
from jointggm.errors import InputError
from jointggm.results.network import Network


class Recovery(NamedTuple):
    precision: float  # The share of the edges found that are true, and 1 if none was found.
    recall: float  # The share of the true edges that were found, and 1 if there is none.
    f1: float
    mcc: float  # Matthews' correlation, and 0 where it is undefined.
    true_positives: int
    false_positives: int
    false_negatives: int


def recovery(truth: Any, estimate: Any, of: str = "edges") -> Recovery:
    """Compare the non-zero entries above the diagonal.

    Parameters
    ----------
    truth, estimate : Network, or array of shape (K, p, p) or (p, p)
    of : {"edges", "shared", "differences"}
        Count each group's edges; the pairs that all groups have with one sign; or the pairs whose sign,
        zero included, is not the same in all groups.
    """
    options.choice("of", of, ("edges", "shared", "differences"))
    true = _support(truth, of)
    found = _support(estimate, of)
    if true.shape != found.shape:
        raise InputError("The truth and the estimate must have the same numbers of groups and variables.")
    hits, false_alarms, misses = (int(mask.sum()) for mask in (true & found, ~true & found, true & ~found))
    rest = true.size - hits - false_alarms - misses
    spread = math.sqrt((hits + false_alarms) * (hits + misses) * (rest + false_alarms) * (rest + misses))
    return Recovery(
        precision=hits / (hits + false_alarms) if hits + false_alarms else 1.0,
        recall=hits / (hits + misses) if hits + misses else 1.0,
        f1=2 * hits / (2 * hits + false_alarms + misses) if hits + false_alarms + misses else 1.0,
        mcc=(hits * rest - false_alarms * misses) / spread if spread else 0.0,
        true_positives=hits,
        false_positives=false_alarms,
        false_negatives=misses,
    )


def _support(matrices: Any, of: str) -> Bools:
    dense = matrices.stack().to_dense() if isinstance(matrices, Network) else np.array(matrices, dtype=float, ndmin=3)
    if dense.ndim != 3 or dense.shape[1] != dense.shape[2]:
        raise InputError(f"Recovery needs square matrices, not an array of shape {dense.shape}.")
    signs = np.sign(dense[:, *np.triu_indices(dense.shape[1], 1)])
    if of == "edges":
        return signs != 0
    alike = (signs == signs[0]).all(axis=0)
    return alike & (signs[0] != 0) if of == "shared" else ~alike
