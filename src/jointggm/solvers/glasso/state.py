"""The problem, and the arrays of one independent block of it as the kernels need them."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.correlations.gram import Covariances
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.jit import inlined
from jointggm.runtime.simd import aligned_zeros, padded
from jointggm.solvers.descent.workspace import Workspace

MAX_PANEL = 32


class Problem(NamedTuple):
    covariances: Covariances  # (K, p, p) S
    weights: Floats  # (K,)
    l1: float | Floats  # One number, or (p, p).
    penalty: EdgePenalty
    fuse_diagonal: bool = False


class Block(NamedTuple):
    """Rows of `width` numbers are padded with zeros."""

    samples: Floats  # (K, p, width) S
    weights: Floats  # (K,)
    l1: Floats  # See `l1_rows`.
    fuse_diagonal: bool

    covariances: Floats  # (K, p, width) W, the dual iterate.
    variances: Floats  # (width, K) Its diagonal.

    # Each column of Ω as last solved. Position comes first, so only as much is mapped as the fullest needs.
    sizes: Ints  # (p,)
    members: Ints  # (p, p) by position and column
    values: Floats  # (p, p, K)
    diagonal: Floats  # (p, K)

    products: Floats  # (MAX_PANEL, K, width) W_k x_k for the columns being solved side by side.
    moves: Floats  # (2, K, p) Each row's last move in W: its squared size, and its sum under random signs.
    signs: Floats  # (width,)


class SweepSettings(NamedTuple):
    """How to run one sweep."""

    number: int
    panels: Ints  # (n_panels, panel size) The columns to solve side by side.
    lengths: Ints  # (n_panels,) How many of each panel's places are taken.
    tolerance: float  # A column is done when a pass changes it by no more than this,
    reduction: float  # or than this share of its first pass.
    stiffness: float  # The largest d_j W_jj so far, which stands for the condition of W.
    relaxation: float  # W takes this multiple of each column's step.


def l1_rows(l1: float | Floats, variables: Ints) -> Floats:
    """The l1 penalties among these variables, in padded rows. One row stands for all if they are equal."""
    size = len(variables)
    rows = aligned_zeros(size if isinstance(l1, np.ndarray) else 1, padded(size))
    rows[:, :size] = l1[np.ix_(variables, variables)] if isinstance(l1, np.ndarray) else l1
    return rows


@inlined
def recall(block: Block, j: int, work: Workspace) -> int:
    """Make column j the working set. Returns its size."""
    for m in range(block.sizes[j]):
        work.members[m] = block.members[m, j]
        for k in range(len(block.weights)):
            work.x[m, k] = block.values[m, j, k]
    return block.sizes[j]


@inlined
def remember(block: Block, j: int, size: int, work: Workspace) -> None:
    """Store the working set as column j."""
    block.sizes[j] = size
    for m in range(size):
        block.members[m, j] = work.members[m]
        for k in range(len(block.weights)):
            block.values[m, j, k] = work.x[m, k]
