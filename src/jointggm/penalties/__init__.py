"""The penalties of the joint graphical lasso. Each is a class in a file here, and a line in `jointggm.registry`."""

from collections.abc import Callable

from jointggm import registry
from jointggm.penalties.base import EdgePenalty
from jointggm.penalties.group import Group
from jointggm.penalties.nodes import OnNodes
from jointggm.penalties.traits import Traits

_CLASSES = {name: registry.load(f"penalties.{entry.path}") for name, entry in registry.PENALTIES.items()}
EDGE_PENALTIES: dict[str, Callable[[float], EdgePenalty]] = {
    name: kind for name, kind in _CLASSES.items() if hasattr(kind, "prox")
}
NODE_PENALTIES: dict[str, type[OnNodes]] = {name: kind for name, kind in _CLASSES.items() if name not in EDGE_PENALTIES}


def traits_of(name: str) -> Traits:
    traits: Traits = getattr(EDGE_PENALTIES.get(name, NODE_PENALTIES.get(name)), "traits", Traits)()
    return traits


def edge_penalty(name: str, strength: float) -> EdgePenalty:
    """The penalty of this name. At strength 0 all are the same, and the cheapest stands for them."""
    return (EDGE_PENALTIES[name] if strength > 0 else Group)(float(strength))
