"""Plans each sweep from how the earlier ones went. The plan affects only the speed, never the certificate."""

import math
from functools import lru_cache

import numpy as np

from jointggm.arrays import Ints
from jointggm.runtime.jit import kernel
from jointggm.solvers.glasso.state import MAX_PANEL, Block, SweepSettings

_REDUCTION = 0.02
_STIFF = 15.0
_PATIENCE = 200


class Schedule:
    """A `careful` schedule solves one column at a time with no over-relaxation, so W stays positive definite.

    `stiffness` is a first guess at the largest d_j W_jj. Unless the penalty is `steady`, large moves are made one
    column at a time too.
    """

    def __init__(self, block: Block, stiffness: float, careful: bool, warm: bool, steady: bool) -> None:
        self._block = block
        self._careful = careful
        self._steady = steady
        self._strictness = 6e-3
        self._direction = np.zeros(block.moves[1].size)
        self._best = math.inf, 0  # The last change that was a clear record, and its sweep.
        self._rates: list[float] = []  # Since the relaxation was last reviewed.
        self.change = math.inf  # How far the last sweep moved W, in the norm of the duality gap.
        self.rate = 0.3  # Its ratio to the sweep before.
        tolerance = (1e-5 if warm or careful else 1e-2) * float(block.weights.sum())
        neighbours = max(self._neighbours(), 24)
        panels = self._panels(
            1 if careful or not steady or stiffness > _STIFF else self._width(neighbours), unlinked=False
        )
        self.settings = SweepSettings(0, *panels, tolerance, _REDUCTION, stiffness, 1.0)

    def advance(self) -> None:
        """Take note of the sweep just run, and plan the next."""
        block = self._block
        settings = self.settings
        change = math.sqrt(block.moves[0].sum(axis=1) @ block.weights)
        if 0.0 < self.change < math.inf:
            self.rate = change / self.change
        self.change = change
        if change < 0.8 * self._best[0]:
            self._best = change, settings.number
        if self.rate > 0.9:  # Perhaps because the columns are too rough.
            self._strictness = max(0.5 * self._strictness, 1e-7)
        # Columns need only be much more accurate than the next sweep is expected to move them.
        expected = (change * min(self.rate, 1.0)) ** 2 / len(block.sizes)
        reduction = _REDUCTION if self.rate < 0.7 else _REDUCTION**2
        stiffness = float((block.diagonal * block.variances[: len(block.sizes)]).max())
        rounding = 1e-30 * (stiffness**3 + 1000.0) * len(block.weights)  # Passes cannot get below this.
        tolerance = max(min(settings.tolerance, self._strictness * expected), rounding)
        relaxation = 1.0 if self._careful else self._next_relaxation()
        # Linked columns in one panel can diverge under over-relaxation, or while a stiff W moves far.
        unlinked = relaxation > 1.0 or (stiffness > _STIFF and change > 1.0)
        is_serial = self._careful or (change > 3.0 and not self._steady)
        panels = self._panels(1 if is_serial else self._width(self._neighbours()), unlinked)
        self.settings = SweepSettings(settings.number + 1, *panels, tolerance, reduction, stiffness, relaxation)

    def has_stalled(self) -> bool:
        """Whether rounding has ended all progress."""
        return self.settings.number > self._best[1] + _PATIENCE

    def _neighbours(self) -> float:
        return int(self._block.sizes.sum()) / len(self._block.sizes)

    def _width(self, neighbours: float) -> int:
        """About as wide a panel as leaves a column one neighbour in its own."""
        return int(min(max(2 ** round(math.log2(len(self._block.sizes) / max(neighbours, 1.0))), 4), MAX_PANEL))

    def _panels(self, width: int, unlinked: bool) -> tuple[Ints, Ints]:
        block = self._block
        return (
            _unlinked_panels(block.sizes, block.members, width) if unlinked else _plain_panels(len(block.sizes), width)
        )

    def _next_relaxation(self) -> float:
        """Young's best factor while slow sweeps keep one direction, and less when they oscillate."""
        factor = self.settings.relaxation
        previous = self._direction
        self._direction = self._block.moves[1].flatten()
        self._rates.append(self.rate)
        # The nearer the factor is to 2, the longer its effect takes to show.
        window = round(1.0 / (2.0 - factor))
        if len(self._rates) <= window or self.settings.number < 2:
            return factor
        rate = math.prod(self._rates[-window:]) ** (1.0 / window)
        # A dense graph has no unlinked columns, so there over-relaxation must be worth the loss of threads.
        is_dense = self._neighbours() > 0.7 * len(self._block.sizes)
        if rate < max(0.75 if is_dense else 0.3, (factor - 1.0) ** 0.75):
            return factor
        agreement = previous @ self._direction
        lengths = math.sqrt((previous @ previous) * (self._direction @ self._direction))
        if rate < 1.0 and agreement > 0.6 * lengths:
            self._rates.clear()
            unrelaxed_rate = (rate + factor - 1.0) ** 2 / (rate * factor**2)
            best = 2.0 / (1.0 + math.sqrt(max(1.0 - unrelaxed_rate, 0.0)))
            return min(best, factor + 0.35 * (2.0 - factor), 1.98)
        if rate >= 1.0 or agreement < 0.2 * lengths:
            self._rates.clear()
            return max(2.0 - 1.3 * (2.0 - factor), 1.0)
        return factor


@lru_cache(maxsize=256)
def _plain_panels(size: int, width: int) -> tuple[Ints, Ints]:
    return _unlinked_panels(np.zeros(size, dtype=np.int64), np.empty((0, size), dtype=np.int64), width)


def _unlinked_panels(sizes: Ints, members: Ints, width: int) -> tuple[Ints, Ints]:
    size = len(sizes)
    panels = np.empty((size, width), dtype=np.int64)
    lengths = np.zeros(size, dtype=np.int64)
    count = _fill_panels(sizes, members, np.arange(size), np.full(size, -1), panels, lengths)
    return panels[:count], lengths[:count]


@kernel
def _fill_panels(sizes: Ints, members: Ints, queue: Ints, barred_from: Ints, panels: Ints, lengths: Ints) -> int:
    """Take columns in order, but leave for a later panel the neighbours of those already in this one."""
    placed = panel = 0
    while placed < len(queue):
        for n in range(placed, len(queue)):
            j = queue[n]
            if barred_from[j] == panel:
                continue
            for waiting in range(n, placed, -1):
                queue[waiting] = queue[waiting - 1]
            for m in range(sizes[j]):
                barred_from[members[m, j]] = panel
            panels[panel, lengths[panel]] = j
            lengths[panel] += 1
            placed += 1
            if lengths[panel] == panels.shape[1]:
                break
        panel += 1
    return panel
