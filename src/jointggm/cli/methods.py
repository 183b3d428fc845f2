"""What each ``--method`` stands for."""

from typing import Any, NamedTuple


class Method(NamedTuple):
    estimator: str  # Its name in the package, so that listing the methods imports nothing.
    fixed: dict[str, Any]
    purpose: str


def _penalty(name: str, purpose: str) -> tuple[str, Method]:
    return name, Method("JointGraphicalLasso", {"penalty": name}, purpose)


METHODS = dict(
    [
        _penalty("group", "an edge tends to be in all groups or in none"),
        _penalty("fused", "an edge tends to have one value in all groups"),
        _penalty("chain", "an edge tends to keep its value from one ordered group to the next"),
        _penalty("cooperative", "an edge tends to have one sign in all groups"),
        _penalty("perturbed-node", "groups differ only around a few variables"),
        _penalty("co-hub", "all edges meet a few hubs, the same in all groups"),
        (
            "simone",
            Method("JointNeighborhoodSelection", {}, "joint regressions: the fastest, with no precision matrix"),
        ),
        ("mns", Method("MixedNeighborhoodSelection", {}, "groups are subjects: the population, and what varies")),
        ("clime", Method("Clime", {}, "each group's network on its own, by linear programming")),
        ("simule", Method("Simule", {}, "a shared network, plus an individual one for each group")),
        ("diff-clime", Method("DifferentialClime", {}, "only the difference of two networks, which may be dense")),
        ("density-ratio", Method("DensityRatio", {}, "only the change between two groups, Gaussian or not")),
    ]
)
