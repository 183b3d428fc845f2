"""The edge penalties. Each is one file with a class that follows `EdgePenalty`, and a line below."""

from collections.abc import Callable

from jointggm.penalties.base import EdgePenalty
from jointggm.penalties.chain import Chain
from jointggm.penalties.cooperative import Cooperative
from jointggm.penalties.fused import Fused
from jointggm.penalties.group import Group

EDGE_PENALTIES: dict[str, Callable[[float], EdgePenalty]] = {
    "group": Group,
    "fused": Fused,
    "chain": Chain,
    "cooperative": Cooperative,
}
NODE_PENALTIES = ("perturbed-node", "co-hub")  # These do not split by edge, and have their own solver.
FUSING = {"fused", "chain", "perturbed-node"}  # These penalise differences, so they can apply to the diagonal too.
ORDERED = {"chain"}  # These depend on the order of the groups.


def edge_penalty(name: str, strength: float) -> EdgePenalty:
    """The penalty of this name. At strength 0 all are the same, and the cheapest stands for them."""
    return (EDGE_PENALTIES[name] if strength > 0 else Group)(float(strength))
