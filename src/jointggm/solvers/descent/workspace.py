"""One thread's memory for block descent."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.penalties.base import make_scratch
from jointggm.runtime.simd import LANES, aligned_empty, aligned_zeros, padded

GATHER_BELOW = 0.08  # The share of the unknowns above which gathering a working set costs more than it saves.


class Workspace(NamedTuple):
    """Sized for a working set of all `width` unknowns."""

    # By position m in the working set.
    members: Ints  # (width,) The unknown at each position.
    slots: Ints  # (width,) Its place in the rows that descent reads.
    order: Ints  # (width,) The positions, shuffled.
    x: Floats  # (width, K)
    previous_x: Floats  # (width, K) After the pass before.
    velocity: Floats  # (width, K) What momentum added to that.
    linear: Floats  # (width, K) weight_k b_k
    diagonal: Floats  # (width, K) of A_k
    l1: Floats  # (width,)
    gram: Floats  # Room for the set's block of each A_k.

    # By slot.
    product: Floats  # (K, width) A_k x_k
    previous_product: Floats  # (K, width)

    # By unknown i.
    gradient: Floats  # (K, width)
    excess: Floats  # (width,) Positive where zero may not be optimal.
    candidates: Ints  # (width,)
    factors: Floats  # (width,)

    # By group.
    gain: Floats
    previous_gain: Floats
    penalty_share: Floats  # Each group's part of the penalty's value.
    prox_linear: Floats
    prox_curvature: Floats
    prox_x: Floats
    moved: Ints
    scratch: Floats


def make_workspace(n_groups: int, width: int) -> Workspace:
    x, previous_x, velocity, linear, diagonal = np.zeros((5, width, n_groups))
    members, slots, order, candidates = np.empty((4, width), dtype=np.int64)
    rows = aligned_zeros(3, n_groups + 1, width)
    l1, excess, factors = rows[:, 0]
    product, previous_product, gradient = rows[:, 1:]
    by_group = aligned_zeros(6, padded(n_groups))[:, :n_groups]
    gain, previous_gain, penalty_share, prox_linear, prox_curvature, prox_x = by_group
    gathered = padded(int(GATHER_BELOW * width))
    return Workspace(
        members=members,
        slots=slots,
        order=order,
        x=x,
        previous_x=previous_x,
        velocity=velocity,
        linear=linear,
        diagonal=diagonal,
        l1=l1,
        gram=aligned_empty(n_groups * gathered * gathered),
        product=product,
        previous_product=previous_product,
        gradient=gradient,
        excess=excess,
        candidates=candidates,
        factors=factors,
        gain=gain,
        previous_gain=previous_gain,
        penalty_share=penalty_share,
        prox_linear=prox_linear,
        prox_curvature=prox_curvature,
        prox_x=prox_x,
        moved=np.zeros(n_groups + LANES, dtype=np.int64),
        scratch=make_scratch(n_groups),
    )
