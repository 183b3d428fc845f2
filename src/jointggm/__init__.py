"""Sparse Gaussian graphical models for several groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jointggm import datasets as datasets
    from jointggm import plot as plot
    from jointggm.errors import EstimateWarning as EstimateWarning
    from jointggm.errors import InputError as InputError
    from jointggm.estimators.clime import Clime as Clime
    from jointggm.estimators.clime import Simule as Simule
    from jointggm.estimators.density_ratio import DensityRatio as DensityRatio
    from jointggm.estimators.differential_clime import DifferentialClime as DifferentialClime
    from jointggm.estimators.joint_graphical_lasso import JointGraphicalLasso as JointGraphicalLasso
    from jointggm.estimators.joint_neighborhood_selection import (
        JointNeighborhoodSelection as JointNeighborhoodSelection,
    )
    from jointggm.estimators.mixed_neighborhood_selection import (
        MixedNeighborhoodSelection as MixedNeighborhoodSelection,
    )
    from jointggm.inference.compare import compare as compare
    from jointggm.inference.comparison import Comparison as Comparison
    from jointggm.io.matrices import read_correlations as read_correlations
    from jointggm.io.table import read_table as read_table
    from jointggm.network import Network as Network
    from jointggm.report.page import write_report as write_report

__version__ = "0.1.0"

# Names load on first use, so that `jointggm --help` imports no numerical library.
_HOMES = {
    "Clime": "estimators.clime",
    "Comparison": "inference.comparison",
    "DifferentialClime": "estimators.differential_clime",
    "EstimateWarning": "errors",
    "InputError": "errors",
    "JointGraphicalLasso": "estimators.joint_graphical_lasso",
    "DensityRatio": "estimators.density_ratio",
    "JointNeighborhoodSelection": "estimators.joint_neighborhood_selection",
    "MixedNeighborhoodSelection": "estimators.mixed_neighborhood_selection",
    "Network": "network",
    "Simule": "estimators.clime",
    "compare": "inference.compare",
    "read_correlations": "io.matrices",
    "read_table": "io.table",
    "write_report": "report.page",
}
__all__ = ["datasets"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plot"):
        return import_module(f"jointggm.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jointggm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jointggm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "plot", "__version__"])
