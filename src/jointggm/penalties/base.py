"""What a solver needs of an edge penalty."""

from typing import Any, Protocol

from jointggm.arrays import Floats
from jointggm.runtime.jit import inlined, overridable
from jointggm.runtime.simd import LANES, aligned_zeros, load, magnitude, maximum, padded, splat


def make_scratch(n_groups: int) -> Floats:
    """The room that any penalty's `prox` may use: six rows, each of at least K + `LANES` numbers."""
    return aligned_zeros(6, padded(n_groups) + LANES)


class EdgePenalty(Protocol):
    """A convex, positively homogeneous function φ of one edge's values in the K groups.

    An implementation is a NamedTuple under `@compiled_methods`. The l1 term that every estimator adds
    comes as an argument of `prox`, since it can differ from edge to edge.
    """

    def prox(self, linear: Floats, curvature: Floats, l1: float, x: Floats, scratch: Floats) -> None:
        """Overwrite `x` with the exact minimiser of ``Σ_k (curvature_k x_k²/2 − linear_k x_k + l1 |x_k|) + φ(x)``.

        On entry `x` is a guess. `l1` may be infinite. `scratch` comes from `make_scratch`.
        """

    def radius(self) -> float:
        """A number r with φ(x) ≥ r ‖x‖₂ everywhere. The larger it is, the fewer zeros need a call of `prox`."""


@overridable
def zero_violation(self: EdgePenalty, gradient: Floats, start: int, l1: Any) -> Any:
    """A vector that is positive unless zero is surely optimal, for `LANES` columns of a (K, width) gradient.

    This tests the ball of `radius`. A penalty that has a better test overrides it.
    """
    excess = splat(-(self.radius() ** 2))
    zero = splat(0.0)
    for k in range(len(gradient)):
        beyond = maximum(magnitude(load(gradient[k], start)) - l1, zero)
        excess = excess + beyond * beyond
    return excess


@overridable
def at_variable(self: EdgePenalty, i: int) -> EdgePenalty:
    """A penalty that differs from pair to pair overrides this. It acts on the last two variables that it was given."""
    return self


@overridable
def ray_curvature(self: EdgePenalty) -> float:
    """A penalty that is not homogeneous overrides this: along a ray, its curvature as a multiple of its slope."""
    return 0.0


@inlined
def soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)
