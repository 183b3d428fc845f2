"""The prior on one pair's K partial correlations: empty, or one component of a mixture.

A component is a class, which says how the groups share the edge, at one signed size from a geometric grid. Each pair
also stretches the grid by a factor of its own, so that all sizes in between are possible too.
"""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints

N_SIZES = 8
N_SIGNED = 2 * N_SIZES
CLASSES = ("equal", "some", "few", "varying", "about_zero")

# The first component of each class. The last class has no sign, so it is half as long as the others.
EQUAL = 0  # One value in all groups.
SOME = N_SIGNED  # About the size in some groups, and zero in the rest.
FEW = 2 * N_SIGNED  # Likewise, in one group or a few.
VARYING = 3 * N_SIGNED  # Widely scattered about the size.
ABOUT_ZERO = 4 * N_SIGNED  # Scattered about zero, so that signs may be opposite.
N_COMPONENTS = ABOUT_ZERO + N_SIZES
EMPTY = -1

CLASS_OF = np.arange(N_COMPONENTS) // N_SIGNED
SIZE_OF = np.arange(N_COMPONENTS) % N_SIZES
SIGN_OF = np.repeat([1, -1] * (len(CLASSES) - 1) + [0], N_SIZES)

_DETECTABLE = 1.8  # Standard errors. Smaller sizes mimic the empty class, and the density would not be identified.
_SPREADS = np.array([0.2, 0.2, 0.2, 0.45, 1.0])  # Each class's standard deviation, over the size.


class GroupTree(NamedTuple):
    """Which groups have an edge that not all have: a Markov chain along a tree, given neither all nor none."""

    order: Ints  # (K,) Each group comes after its parent.
    parents: Ints  # (K,) The root's is itself.
    chances: Floats  # (K, 2) That a group has the edge if its parent lacks it, and if it has it. Equal at the root.


class Prior(NamedTuple):
    means: Floats  # (N_COMPONENTS,)
    variances: Floats  # (N_COMPONENTS,)
    weights: (
        Floats  # (N_COMPONENTS,) Those of "some" and "few" are over the tree's chance of neither all groups nor none.
    )
    step: float  # From one size to the next, in logarithms. A stretch is uniform over one such step.
    some: GroupTree
    few: GroupTree
    attraction: Floats  # (p,) By a variable's number of other edges. A pair's odds are the product over its two ends.


def size_grid(n_effective: Floats) -> Floats:
    """The last size is half a step below 1."""
    return np.geomspace(min(_DETECTABLE / np.sqrt(n_effective.sum()), 0.3), 1.0, 2 * N_SIZES)[::2]


def slabs(sizes: Floats) -> tuple[Floats, Floats]:
    """Each component's mean and variance."""
    return SIGN_OF * sizes[SIZE_OF], (_SPREADS[CLASS_OF] * sizes[SIZE_OF]) ** 2


def identifiable(sizes: Floats, n_effective: Floats) -> Floats:
    """How far each component can be told from the empty pair and from the simpler classes, from 0 to 1.

    A value that no other group shares must be large enough for one group to show it.
    """
    n_groups = len(n_effective)
    exists = np.array([True, n_groups > 2, n_groups > 1, n_groups > 1, n_groups > 1])
    is_unshared = np.isin(CLASS_OF, [FEW // N_SIGNED, ABOUT_ZERO // N_SIGNED])
    least = min(_DETECTABLE / np.sqrt(n_effective.mean()), sizes[-1])
    steps_above = np.log(sizes[SIZE_OF] / least) / np.log(sizes[1] / sizes[0])
    return exists[CLASS_OF] * np.where(is_unshared, np.clip(1.0 + steps_above, 0.0, 1.0), 1.0)
