"""The group penalty: an edge tends to be present in all groups or in none."""

import math
from typing import NamedTuple

from jointggm.arrays import Floats
from jointggm.penalties.base import soft_threshold
from jointggm.runtime.jit import compiled_methods, inlined


@compiled_methods
class Group(NamedTuple):
    """φ(x) = strength · ‖x‖₂."""

    strength: float

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        if len(x) == 1 or self.strength == 0.0:
            for k in range(len(x)):
                x[k] = soft_threshold(linear[k], l1 + self.strength) * (1.0 / curvature[k])
            return
        pull = scratch[0]
        guess = 0.0
        for k in range(len(x)):
            pull[k] = soft_threshold(linear[k], l1)
            guess += x[k] * x[k]
            x[k] = 0.0
        add_group_shrinkage(pull, curvature, self.strength, math.sqrt(guess), x)

    def radius(self) -> float:
        return self.strength


@inlined
def add_group_shrinkage(pull: Floats, curvature: Floats, strength: float, guess: float, x: Floats) -> None:
    """Add to `x` the minimiser of ``Σ_k (curvature_k z_k²/2 − pull_k z_k) + strength ‖z‖₂``.

    It is ``z_k = pull_k t / (curvature_k t + strength)``, where t = ‖z‖₂ is about `guess`.
    """
    squares = 0.0
    for k in range(len(x)):
        squares += pull[k] * pull[k]
    if squares <= strength * strength:
        return
    norm = _solve_for_norm(pull, curvature, strength, guess, len(x)) if strength > 0.0 else 1.0
    for k in range(len(x)):
        x[k] += pull[k] * norm / (curvature[k] * norm + strength)


@inlined
def _solve_for_norm(pull: Floats, curvature: Floats, strength: float, norm: float, n_groups: int) -> float:
    """Newton's method on ``‖pull / (curvature t + strength)‖⁻¹ = 1``, which is concave and nearly linear in t."""
    for _ in range(100):
        squares = slope = 0.0
        for k in range(n_groups):
            inverse = 1.0 / (curvature[k] * norm + strength)
            term = (pull[k] * inverse) ** 2
            squares += term
            slope += term * curvature[k] * inverse
        length = math.sqrt(squares)
        norm = max(norm + squares * (length - 1.0) / slope, 0.0)
        if abs(length - 1.0) < 1e-7:  # The step just taken squared that error.
            break
    return norm
