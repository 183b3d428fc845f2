"""The penalties of joint regression, in which one λ, weighted edge by edge, multiplies a whole norm."""

import math
from typing import NamedTuple

from jointggm.arrays import Floats
from jointggm.penalties.cooperative import Cooperative
from jointggm.penalties.group import Group
from jointggm.runtime.jit import compiled_methods

COUPLINGS = ("cooperative", "group", "intertwined")
COOPERATIVE, GROUP, SEPARATE = range(3)


@compiled_methods
class Coupling(NamedTuple):
    """An edge's norm has the strength ``least + l1 √K``, so that `l1` still bounds where zero is optimal.

    Under `SEPARATE` the norm is the l1 norm, and its strength is `l1`.
    """

    kind: int
    least: float

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        strength = 0.0 if self.kind == SEPARATE else self.least + l1 * math.sqrt(len(x))
        if self.kind == COOPERATIVE:
            Cooperative(strength).prox(linear, curvature, 0.0, x, scratch)
        else:
            Group(strength).prox(linear, curvature, l1 if self.kind == SEPARATE else 0.0, x, scratch)

    def radius(self) -> float:
        return self.least

    def dual_norm(self, gradient: Floats, i: int, l1: float) -> float:
        """The dual norm of column i of the gradient, over the edge's strength."""
        positive = negative = largest = 0.0
        for k in range(len(gradient)):
            positive += max(gradient[k, i], 0.0) ** 2
            negative += min(gradient[k, i], 0.0) ** 2
            largest = max(largest, abs(gradient[k, i]))
        if self.kind == SEPARATE:
            return largest / l1
        squares = max(positive, negative) if self.kind == COOPERATIVE else positive + negative
        return math.sqrt(squares) / (self.least + l1 * math.sqrt(len(gradient)))
