"""The density ratio."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.difference import DifferenceEstimator
from jointggm.models.density_ratio import DensityRatioModel, theta_stacks
from jointggm.results.network import Network


@parameters
class DensityRatio(DifferenceEstimator):
    """The change between two groups, as a sparse model of the ratio of their densities (Liu and others 2014).

    With ``p_case(x) / p_reference(x) ∝ exp(Σ_{u≤v} θ_uv' f(x_u, x_v))``, it minimises::

        − mean_case θ'f + log mean_reference exp(θ'f) + (ridge / 2) ‖θ‖² + λ1 Σ_{u≤v} ‖θ_uv‖₂

    That reweights the rows of the denominator, which works well only if it is the more spread out group. If that is
    the case, the two groups change places in the objective, and θ is negated: it is always of case over reference.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges.
    ridge : float, default=0.1
        With 0, a small `lambda1` has no solution.
    features : {"gaussian", "polynomial"} or callable, default="gaussian"
        ``x_u x_v``; every ``x_u^a x_v^b`` up to `degree`, which sees changes in non-Gaussian dependence; or a
        function of two columns, u ≤ v, on the fitted scale, that returns shape (n_rows,) or (n_rows, m).
    degree : int, default=4
    reference : label, optional
        The group that is subtracted. The default is the first of `classes_`.
    denominator : label, optional
        The default is the more spread out group, or with a given `lambda1` the reference.
    tol : float, default=1e-3
        The fit stops when it has proved that no entry is further than this from the optimum. With no ridge,
        it stops when the least subgradient is below ``tol / 10,000``.
    max_iter : int, default=1000
        The most Newton steps.
    Others
        As for `DifferentialClime`. `correlation` may be "pearson" or "normal-scores". It uses the complete rows.

    Attributes
    ----------
    delta_ : ndarray of shape (p, p)
        For Gaussian features only: Ω_case − Ω_reference, on the fitted scale.
    theta_ : ndarray of shape (p, p, m)
        θ_uv for u ≤ v. Polynomial features are in the order (a, b) = (1, 1), (1, 2), … (2, 1), …
    network_ : Network
        One group, "CASE minus REFERENCE". Its weights are the entries of Δ, or for other features ‖θ_uv‖₂.
    effective_sample_size_ : float
        Of the denominator's rows under the importance weights. A warning says when it has collapsed.
    case_, reference_, classes_, lambda1_, converged_, dual_gap_, error_bound_, n_iter_

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=500, random_state=0)
    >>> jg.DensityRatio(lambda1=0.2).fit(data.X, data.y).delta_.shape
    (30, 30)
    """

    model_type = DensityRatioModel

    ridge: float = 0.1
    features: str | Callable[[Floats, Floats], Any] = "gaussian"
    degree: int = 4
    denominator: Any = None
    tol: float = 1e-3
    max_iter: int = 1000

    @property
    def delta_(self) -> Floats:
        if hasattr(self, "network_") and self.network_.record.parameters["features"] != "gaussian":
            raise AttributeError("Only Gaussian features give `delta_`. See `theta_` and `network_`.")
        return super().delta_

    @property
    def theta_(self) -> Floats:
        return self._built("theta", _dense_theta)


def _dense_theta(network: Network) -> Floats:
    return np.dstack([np.triu(stack.to_dense()[0]) for stack in theta_stacks(network)])
