"""Sparse Gaussian graphical models for several groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jointggm.registry import ESTIMATORS

if TYPE_CHECKING:  # For editors alone.
    from jointggm import datasets as datasets
    from jointggm import plot as plot
    from jointggm.errors import EstimateWarning as EstimateWarning
    from jointggm.errors import InputError as InputError
    from jointggm.estimators.clime import Clime as Clime
    from jointggm.estimators.clime import Simule as Simule
    from jointggm.estimators.density_ratio import DensityRatio as DensityRatio
    from jointggm.estimators.differential_clime import DifferentialClime as DifferentialClime
    from jointggm.estimators.graphical_lasso import JointGraphicalLasso as JointGraphicalLasso
    from jointggm.estimators.latent import LatentGraphicalLasso as LatentGraphicalLasso
    from jointggm.estimators.mixed import MixedNeighborhoodSelection as MixedNeighborhoodSelection
    from jointggm.estimators.simone import JointNeighborhoodSelection as JointNeighborhoodSelection
    from jointggm.estimators.spike_slab import JointSpikeSlab as JointSpikeSlab
    from jointggm.inference.compare import compare as compare
    from jointggm.io.matrices import read_correlations as read_correlations
    from jointggm.io.table import read_table as read_table
    from jointggm.report.page import write_report as write_report
    from jointggm.results.comparison import Comparison as Comparison
    from jointggm.results.network import Network as Network

__version__ = "0.1.0"

# Names load on first use, so that `jointggm --help` imports no numerical library.
_HOMES = {
    **{name: f"estimators.{method.module}" for name, method in ESTIMATORS.items()},
    "Comparison": "results.comparison",
    "EstimateWarning": "errors",
    "InputError": "errors",
    "Network": "results.network",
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
