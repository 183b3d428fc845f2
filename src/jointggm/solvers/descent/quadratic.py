"""Descent to the minimum on the working set, for a problem whose gains stay fixed."""

from jointggm.arrays import Floats
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.jit import inlined
from jointggm.solvers.descent.momentum import push
from jointggm.solvers.descent.passes import descend, multiply
from jointggm.solvers.descent.workspace import Workspace


@inlined
def minimise(penalty: EdgePenalty, rows: Floats, size: int, goal: float, max_passes: int, work: Workspace) -> int:
    """Descend until Σ curvature · error² is likely below `goal`. Returns the number of passes."""
    multiply(rows, work.slots, size, work)
    streak = 0
    for n in range(max_passes):
        if n >= 2:
            streak, _ = push(size, rows.shape[2], streak, work)
        if not descend(penalty, rows, size, n, work) * condition_after(n) ** 2 > goal:
            return n + 1
    return max_passes


@inlined
def condition_after(n_passes: int) -> float:
    """The error that is left, over the last step. With momentum it grows as the square of the passes needed."""
    return 1.0 + (n_passes / 8.0) ** 2
