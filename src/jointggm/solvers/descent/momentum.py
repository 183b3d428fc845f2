"""Nesterov's momentum between passes, which turns κ passes into about √κ."""

from jointggm.runtime.jit import compiled
from jointggm.runtime.simd import LANES, load, splat, store
from jointggm.solvers.descent.workspace import Workspace


@compiled
def push(size: int, stride: int, streak: int, work: Workspace) -> tuple[int, float]:
    """Carry x on in the direction of its last move, further the longer that direction has held.

    `streak` counts the passes for which it has, and is 0 at the first call. Returns the next streak, and the
    multiple of the last move that was added. x has no exact zeros again until after the next pass.
    """
    n_groups = len(work.gain)
    agreement = 0.0
    for m in range(size if streak else 0):
        for k in range(n_groups):
            move = work.x[m, k] - work.previous_x[m, k]
            agreement += work.gain[k] * work.diagonal[m, k] * move * (move - work.velocity[m, k])
    streak = streak + 1 if agreement > 0.0 else 1
    momentum = (streak - 1.0) / (streak + 2.0)
    factor = splat(momentum)
    for i in range(0, size * n_groups, LANES):
        x = load(work.x, i)
        velocity = factor * (x - load(work.previous_x, i))
        store(work.previous_x, i, x)
        store(work.velocity, i, velocity)
        store(work.x, i, x + velocity)
    for k in range(n_groups):
        for i in range(0, stride, LANES):
            product = load(work.product[k], i)
            store(work.product[k], i, product + factor * (product - load(work.previous_product[k], i)))
            store(work.previous_product[k], i, product)
    return streak, momentum
