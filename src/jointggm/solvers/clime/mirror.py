"""Makes an answer symmetric: of two mirrored entries, the one of smaller magnitude stands."""

import numpy as np

from jointggm.arrays import SparseStack
from jointggm.solvers.clime.outcome import Entries


def smaller_of_mirrored(entries: Entries, n_layers: int, size: int, add_last: bool = False) -> SparseStack:
    """With `add_last`, the last layer is first added to each of the others."""
    low = np.minimum(entries.rows, entries.columns)
    high = np.maximum(entries.rows, entries.columns)
    keys, places = np.unique(low * size + high, return_inverse=True)
    halves = np.zeros((2, len(keys), n_layers))
    halves[(entries.rows > entries.columns).view(np.int8), places, entries.layers] = entries.values
    if add_last:
        halves[:, :, :-1] += halves[:, :, -1:]
    upper, lower = halves
    low, high = np.divmod(keys, size)
    diagonal = np.zeros((n_layers, size))
    diagonal[:, low[low == high]] = upper[low == high].T
    values = np.where(np.abs(upper) <= np.abs(lower), upper, lower)
    kept = np.flatnonzero(values.any(axis=1))
    return SparseStack(np.column_stack([low[kept], high[kept]]), values[kept], diagonal)
