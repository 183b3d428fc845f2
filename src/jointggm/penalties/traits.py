"""What the layers above the solvers need to know about a penalty."""

from collections.abc import Callable
from dataclasses import dataclass

from jointggm import citations

# Of the number of groups, the number of variables and q.
Balance = Callable[[int, int, float], tuple[float, float]]


def _group_balance(n_groups: int, size: int, q: float) -> tuple[float, float]:
    """λ1 stays above 0, so that an edge can be absent from one group, and `penalty_weights` act."""
    return 0.125, ((n_groups + 3.0) / 4.0) ** 0.5


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A penalty's class returns these from a static method `traits`. One that has none gets the defaults."""

    # Whether it charges differences between groups. It then can apply to the diagonal, vanishes for one group, and
    # needs each variable in every group, lest it pull an edge toward the zero of a group that cannot see it.
    fuses: bool = False
    needs_order: bool = False
    # The λ1 and λ2 that couple the groups fully, and give about as many edges as λ1 = 1 alone does.
    balance: Balance = _group_balance
    for_two_groups: str | None = None  # A penalty that is the same for two groups, and compiles sooner.
    citation: str = citations.DANAHER
