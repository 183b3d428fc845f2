"""The first iterate of a block."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.correlations.gram import Gram
from jointggm.runtime import memory
from jointggm.runtime.jit import kernel
from jointggm.runtime.lapack import invert
from jointggm.runtime.simd import LANES, aligned_empty, lane_max, load, magnitude, maximum, padded, splat, store
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.state import MAX_PANEL, Block, Problem, l1_rows
from jointggm.solvers.sparse import Adjacency

_BLIND_SHRINKAGE = 0.03  # Where some pair is free, no shrinkage is feasible. The sweeps must then repair W.


class Start(NamedTuple):
    """An earlier answer to start from."""

    precision: SparseStack
    penalty_ratio: float = 1.0  # The new penalties over the old. Below 1, W moves toward S to stay feasible.
    is_answer: bool = False  # It needs only its certificate.


def first_block(problem: Problem, variables: Ints, start: Start | None, team: Team) -> tuple[Block, float]:
    """The block of these variables, and a guess at its largest d_j W_jj."""
    block = _allocate(problem, variables)
    groups = range(len(block.weights))
    team = team.for_work(block.samples.size)
    strongest = team.map(lambda k: _copy_samples(*_source(problem, k, variables), block.samples[k]), groups)
    if start is None:
        block.diagonal[:] = 1.0 / block.samples.diagonal(axis1=1, axis2=2).T
    else:
        precision = start.precision.restricted(variables)
        _copy_columns(block, precision)
    # The inverse of a large sparse Ω costs more than the sweeps that it saves.
    if start is None or len(variables) ** 2 > 40 * len(precision.pairs):
        stiffness = 0.25 / _shrink_samples(block, problem, float(np.max(block.weights * strongest)), team)
    else:
        _invert_precision(block, precision, min(start.penalty_ratio, 1.0), team)
        stiffness = float((precision.diagonal * block.samples.diagonal(axis1=1, axis2=2)).max())
    block.variances[: len(variables)] = block.covariances.diagonal(axis1=1, axis2=2).T
    return block, max(stiffness, 1.0)


def _source(problem: Problem, k: int, variables: Ints) -> tuple[Floats, Ints]:
    """A matrix that holds group k's covariances among the variables, and their places in it."""
    if isinstance(problem.covariances, Gram):
        return problem.covariances.block(k, variables), np.arange(len(variables))
    return problem.covariances[k], variables


def _allocate(problem: Problem, variables: Ints) -> Block:
    n_groups = len(problem.weights)
    size = len(variables)
    width = padded(size)
    memory.require(
        8.0 * (3 * n_groups + 3) * size**2,
        f"A connected block of {size:,} variables in {n_groups:,} groups",
        "Raise `lambda1`, or fit fewer variables",
    )
    samples, covariances = aligned_empty(2, n_groups, size, width)  # As one, they get huge pages sooner.
    return Block(
        samples=samples,
        weights=problem.weights,
        l1=l1_rows(problem.l1, variables),
        fuse_diagonal=problem.fuse_diagonal,
        covariances=covariances,
        variances=np.ones((width, n_groups)),
        sizes=np.zeros(size, dtype=np.int64),
        members=np.empty((size, size), dtype=np.int64),
        values=np.empty((size, size, n_groups)),
        diagonal=np.empty((size, n_groups)),
        products=aligned_empty(MAX_PANEL, n_groups, width),
        moves=np.zeros((2, n_groups, size)),
        signs=np.where(scrambled(width) % 2, 1.0, -1.0),
    )


@lru_cache(maxsize=256)
def scrambled(size: int) -> Ints:
    """A fixed random order."""
    return np.random.default_rng(size).permutation(size)


def _shrink_samples(block: Block, problem: Problem, strongest: float, team: Team) -> float:
    """Shrink S as far toward its diagonal as the penalty allows. Returns the share of the way."""
    n_groups = len(block.weights)
    allowed = float(np.min(block.l1[:, : len(block.sizes)])) + problem.penalty.radius() / math.sqrt(n_groups)
    if strongest <= allowed:
        shrinkage = 1.0
    elif allowed:
        shrinkage = max(allowed / strongest, 1e-8)
    else:
        shrinkage = _BLIND_SHRINKAGE
    team.map(lambda k: _shrink(block.samples[k], 1.0 - shrinkage, block.covariances[k]), range(n_groups))
    return shrinkage


def _invert_precision(block: Block, start: SparseStack, ratio: float, team: Team) -> None:
    size = len(block.sizes)
    dense = start.to_dense()
    team.map(invert, list(dense))
    np.multiply(block.samples, 1.0 - ratio, out=block.covariances)
    block.covariances[:, :, :size] += ratio * dense


def _copy_columns(block: Block, start: SparseStack) -> None:
    adjacency = Adjacency.of(start)
    block.sizes[:] = np.diff(adjacency.starts)
    columns = np.repeat(np.arange(len(block.sizes)), block.sizes)
    positions = np.arange(len(columns)) - adjacency.starts[columns]
    block.members[positions, columns] = adjacency.columns
    block.values[positions, columns] = adjacency.values
    block.diagonal[:] = start.diagonal.T


@kernel
def _copy_samples(covariance: Floats, variables: Ints, samples: Floats) -> float:
    """Returns the largest magnitude off the diagonal."""
    largest = splat(0.0)
    for j in range(len(variables)):
        source = covariance[variables[j]]
        row = samples[j]
        store(row, len(row) - LANES, splat(0.0))
        for i in range(len(variables)):
            row[i] = source[np.uint64(variables[i])]
        row[j] = 0.0
        for i in range(0, len(row), LANES):
            largest = maximum(largest, magnitude(load(row, i)))
        row[j] = source[variables[j]]
    return lane_max(largest)


@kernel
def _shrink(samples: Floats, factor: float, covariance: Floats) -> None:
    for i in range(0, samples.size, LANES):
        store(covariance, i, splat(factor) * load(samples, i))
    for j in range(len(samples)):
        covariance[j, j] = samples[j, j]
