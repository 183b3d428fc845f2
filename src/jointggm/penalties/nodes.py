"""The penalties that act on all of a variable's edges at once. They have their own solver, in `solvers.nodes`."""

import math
from typing import ClassVar, NamedTuple, Protocol

from jointggm import citations
from jointggm.penalties.traits import Traits


class EdgeForm(NamedTuple):
    """An edge penalty, by name, and what to add to λ1."""

    name: str
    strength: float
    l1: float = 0.0


class OnNodes(Protocol):
    is_hub: ClassVar[bool]  # Whether it acts on the networks themselves, and not on their differences.

    @staticmethod
    def at_q1(strength: float) -> EdgeForm:
        """What it equals at q = 1."""


class PerturbedNode:
    """Groups differ only in the edges of a few variables."""

    is_hub: ClassVar[bool] = False

    @staticmethod
    def at_q1(strength: float) -> EdgeForm:
        return EdgeForm("fused", strength / 2.0)

    @staticmethod
    def traits() -> Traits:
        def balance(n_groups: int, size: int, q: float) -> tuple[float, float]:
            return n_groups**-0.5, 1.4 * _column_noise(size, q) / max(n_groups - 1, 1)

        return Traits(fuses=True, balance=balance, citation=citations.MOHAN)


class CoHub:
    """All edges meet a few hubs, which are the same in all groups."""

    is_hub: ClassVar[bool] = True

    @staticmethod
    def at_q1(strength: float) -> EdgeForm:
        return EdgeForm("group", 0.0, l1=strength / 2.0)

    @staticmethod
    def traits() -> Traits:
        def balance(n_groups: int, size: int, q: float) -> tuple[float, float]:
            return 0.5, _column_noise(size, q) * n_groups ** (1.0 - 1.0 / q)

        return Traits(balance=balance, citation=citations.MOHAN)


def _column_noise(size: int, q: float) -> float:
    """About the dual norm of a column of noise, in units of its largest entry."""
    return {1: 2.0, 2: 0.3 * size**0.5, math.inf: 0.1 * size}[q]
