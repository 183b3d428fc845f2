"""What the solvers of this family return and raise."""

import math
from typing import NamedTuple

from jointggm.arrays import Floats, Ints
from jointggm.solvers.simplex.certificate import Certificate


class Entries(NamedTuple):
    """The non-zeros of a stack of matrices that need not be symmetric, at one λ."""

    layers: Ints
    rows: Ints
    columns: Ints
    values: Floats
    certificate: Certificate
    n_pivots: int


class Infeasible(Exception):
    """No λ below `bound` has a solution. `feasible` has one."""

    def __init__(self, bound: float, feasible: float) -> None:
        super().__init__(bound, feasible)
        self.bound = bound
        self.feasible = feasible


def rounded_up(value: float) -> float:
    """To three significant digits, so that a user can type it."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.ceil(value / unit) * unit:.3g}")
