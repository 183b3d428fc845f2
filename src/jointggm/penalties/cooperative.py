"""The cooperative penalty: an edge tends to keep its sign across groups."""

import math
from typing import NamedTuple

from jointggm import citations
from jointggm.arrays import Floats
from jointggm.penalties.group import add_group_shrinkage
from jointggm.penalties.traits import Traits
from jointggm.runtime.jit import compiled_methods


@compiled_methods
class Cooperative(NamedTuple):
    """φ(x) = strength · (‖max(x, 0)‖₂ + ‖max(−x, 0)‖₂)."""

    strength: float

    @staticmethod
    def traits() -> Traits:
        return Traits(citation=citations.CHIQUET)

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        # Each x_k has the sign of linear_k, so the two signs are separate group problems.
        positive = negative = 0.0
        for k in range(len(x)):
            scratch[0, k] = max(linear[k] - l1, 0.0)
            scratch[1, k] = min(linear[k] + l1, 0.0)
            positive += max(x[k], 0.0) ** 2
            negative += min(x[k], 0.0) ** 2
            x[k] = 0.0
        for side in range(2):
            guess = math.sqrt(negative if side else positive)
            add_group_shrinkage(scratch[side], curvature, self.strength, guess, x)

    def radius(self) -> float:
        return self.strength
