"""Every method and penalty, by name. It imports none of them, so `jointggm --help` starts at once."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple


class Penalty(NamedTuple):
    path: str  # Of its class, within `jointggm.penalties`.
    purpose: str


class Method(NamedTuple):
    module: str  # In `jointggm.estimators` for the public class, and in `jointggm.models` for its model.
    estimator: str  # The public class. Its model has the same name, followed by "Model".
    purpose: str
    fixed: Mapping[str, Any] = {}

    def model_type(self) -> Any:
        return load(f"models.{self.module}.{self.estimator}Model")


PENALTIES = {
    "group": Penalty("group.Group", "an edge tends to be in all groups or in none"),
    "fused": Penalty("fused.Fused", "an edge tends to have one value in all groups"),
    "chain": Penalty("chain.Chain", "an edge tends to keep its value from one ordered group to the next"),
    "cooperative": Penalty("cooperative.Cooperative", "an edge tends to have one sign in all groups"),
    "perturbed-node": Penalty("nodes.PerturbedNode", "groups differ only around a few variables"),
    "co-hub": Penalty("nodes.CoHub", "all edges meet a few hubs, the same in all groups"),
}

DEFAULT_METHOD = "spike-slab"

METHODS = {
    "spike-slab": Method("spike_slab", "JointSpikeSlab", "learns how the groups are related, and gives probabilities"),
    **{
        name: Method("graphical_lasso", "JointGraphicalLasso", penalty.purpose, {"penalty": name})
        for name, penalty in PENALTIES.items()
    },
    "latent": Method("latent", "LatentGraphicalLasso", "networks conditional on a few hidden factors"),
    "simone": Method("simone", "JointNeighborhoodSelection", "joint regressions, with no precision matrix"),
    "mns": Method("mixed", "MixedNeighborhoodSelection", "groups are subjects: the population, and what varies"),
    "clime": Method("clime", "Clime", "each group's network on its own, by linear programming"),
    "simule": Method("clime", "Simule", "a shared network, plus an individual one for each group"),
    "diff-clime": Method("differential_clime", "DifferentialClime", "only the difference of two dense networks"),
    "density-ratio": Method("density_ratio", "DensityRatio", "only the change between two groups, Gaussian or not"),
}

ESTIMATORS = {method.estimator: method for method in METHODS.values()}


def load(path: str) -> Any:
    """What a dotted path within the package names."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"jointggm.{module}"), name)
