"""What independent variables explain by chance beyond Gaussian ones, if they have the data's own heavy tails."""

import math

import numpy as np

from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.selection.evidence import top_sum

_MOST_COLUMNS = 1500
_CAUTION = 1.5  # Coinciding outliers vary much from one shuffle to the next.


class Tails:
    """Shuffles each column on its own, which keeps its distribution and ends all dependence."""

    def __init__(self, summary: Summary) -> None:
        self._n_entries = len(summary.n_samples) * math.comb(len(summary.variables), 2)
        groups = [
            rows[:, kept][:, :: math.ceil(kept.sum() / _MOST_COLUMNS)]
            for rows, kept in zip(summary.rows or [], summary.measured, strict=False)
        ]
        self._sums = np.zeros(0)
        if self._n_entries and any(map(is_heavy, groups)) and not all(map(_is_pervasive, groups)):
            rng = np.random.default_rng(0)
            n_shuffles = min(max(200_000 // self._n_entries, 1), 20)
            gains = np.concatenate([_gains(rng.permuted(rows, axis=0)) for rows in groups * n_shuffles])
            self._sums = np.append(0.0, np.sort(gains)[::-1].cumsum())

    def excess(self, count: int) -> float:
        """For the best `count` entries of all groups."""
        if len(self._sums) < 2 or not count:
            return 0.0
        factor = (len(self._sums) - 1) / self._n_entries
        count = min(count, self._n_entries // 10 + 1)
        low = min(int(count * factor), len(self._sums) - 2)
        found = float(np.interp(count * factor, [low, low + 1], self._sums[low : low + 2])) / factor
        return _CAUTION * max(found - top_sum(count, self._n_entries, 1), 0.0)


def is_heavy(rows: Floats) -> bool:
    squares = rows * rows
    kurtoses = len(rows) * np.einsum("ni,ni->i", squares, squares) / np.maximum(squares.sum(axis=0), 1e-300) ** 2
    return bool(np.quantile(kurtoses, 0.9) > 4.5 + 4.0 * math.sqrt(24.0 / len(rows)))


def _is_pervasive(rows: Floats) -> bool:
    """Whether the typical pair is correlated. Outliers then coincide for a reason, and shuffling tells nothing."""
    return rows.shape[1] > 1 and bool(np.median(_gains(rows[:, :300])) > 4.0 * 0.455)  # The median of χ².


def _gains(rows: Floats) -> Floats:
    units = rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    correlations = (units.T @ units)[np.triu_indices(rows.shape[1], 1)]
    return -(len(rows) - 2.5) * np.log1p(-np.minimum(correlations**2, 0.999))
