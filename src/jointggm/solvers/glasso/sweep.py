"""One pass over the columns, shared among threads.

The columns of a panel are solved side by side against the same W, and then each group's W takes them all.
Where no two of them are linked, that is exactly the same as solving them one after another. The arithmetic
does not depend on the number of threads.
"""

import math

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.atomics import claim, finish, next_task, task_counters
from jointggm.runtime.jit import compiled, inlined, kernel
from jointggm.runtime.simd import LANES, lane_sum, load, splat, store
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.column import solve_column
from jointggm.solvers.glasso.state import Block, SweepSettings

# The kernel returns to Python, where Ctrl-C is heard, after this many multiplications or as long a wait.
_PATIENCE = 50_000_000
_COST_OF_WAITING = 200


def sweep(penalty: EdgePenalty, block: Block, settings: SweepSettings, team: Team, workspaces: list[Workspace]) -> None:
    counters = task_counters()

    def take_part(member: int) -> None:
        if member < settings.panels.shape[1]:
            while not _work_on_sweep(penalty, block, settings, counters, workspaces[member]):
                team.check()

    team.run(take_part)


@kernel
def _work_on_sweep(
    penalty: EdgePenalty, block: Block, settings: SweepSettings, counters: Ints, work: Workspace
) -> bool:
    """Each panel is a task for each column, then one for each group. Returns whether none is left to claim."""
    n_groups, _, width = block.covariances.shape
    n_panels, panel_size = settings.panels.shape
    budget = _PATIENCE
    while budget > 0:
        task = next_task(counters)
        panel, position = divmod(task, panel_size + n_groups)
        if panel >= n_panels:
            return True
        budget -= _COST_OF_WAITING
        columns = settings.panels[panel, : settings.lengths[panel]]
        group = position - panel_size
        if not claim(counters, task, task - (group if group >= 0 else position)):
            continue
        if group >= 0:
            _commit(block, group, columns, settings.relaxation, work)
        elif position < len(columns):
            solve_column(penalty, block, columns[position], settings, work, block.products[position])
            budget -= n_groups * block.sizes[columns[position]] * width
        finish(counters)
    return False


@compiled
def _commit(block: Block, k: int, columns: Ints, relaxation: float, work: Workspace) -> None:
    """Move the panel's rows of W_k toward −W_k x_k / d_k, and then its columns, a cache line at a time."""
    covariance = block.covariances[k]
    diagonal = work.excess
    for i in range(len(covariance)):
        diagonal[i] = block.diagonal[i, k]
    for position in range(len(columns)):
        j = columns[position]
        product = block.products[position, k]
        size = _nonzeros(block, k, j, work)
        coupling = 0.0
        for other in range(len(columns)):
            i = columns[other]
            link = _entry(i, size, work)
            if link != 0.0:
                coupling += abs(link) / math.sqrt(diagonal[i] * diagonal[j])
            elif other < position:  # Row i has just moved. At a link, the penalty pins the entry.
                product[i] = _sparse_dot(covariance[i], size, work)
        product[j] = -1.0 - _sparse_dot(product, size, work) / diagonal[j]
        # Strongly linked columns that were solved side by side both correct one error.
        factor = relaxation if coupling == 0.0 else min(relaxation, 1.5 / (1.0 + coupling))
        _move_row(block, k, j, product, diagonal, factor)
        for i in columns:
            covariance[i, j] = covariance[j, i]
    for i in range(len(covariance)):
        for j in columns:
            covariance[i, np.uint64(j)] = covariance[np.uint64(j), i]


@inlined
def _move_row(block: Block, k: int, j: int, product: Floats, diagonal: Floats, relaxation: float) -> None:
    row = block.covariances[k, j]
    to_row = splat(-1.0 / diagonal[j])
    squares = signed = splat(0.0)
    for i in range(0, len(row), LANES):
        move = to_row * load(product, i) - load(row, i)
        squares = squares + move * move * load(diagonal, i)
        signed = signed + move * load(block.signs, i)
        store(row, i, load(row, i) + splat(relaxation) * move)
    block.moves[0, k, j] = lane_sum(squares) * diagonal[j]
    block.moves[1, k, j] = lane_sum(signed) * diagonal[j]
    block.variances[j, k] = row[j]


@inlined
def _nonzeros(block: Block, k: int, j: int, work: Workspace) -> int:
    """List the non-zeros of x_k in `work`, and count them."""
    size = 0
    for m in range(block.sizes[j]):
        work.candidates[size] = block.members[m, j]
        work.factors[size] = block.values[m, j, k]
        size += block.values[m, j, k] != 0.0
    return size


@inlined
def _entry(i: int, size: int, work: Workspace) -> float:
    entry = 0.0
    for m in range(size):
        entry += work.factors[m] * (work.candidates[m] == i)
    return entry


@inlined
def _sparse_dot(dense: Floats, size: int, work: Workspace) -> float:
    total = 0.0
    for m in range(size):
        total += work.factors[m] * dense[work.candidates[m]]
    return total
