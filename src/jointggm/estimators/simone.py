"""Joint neighbourhood selection, or SIMONE."""

from typing import Any

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import PenalisedEstimator
from jointggm.models.regressions import coefficient_matrices
from jointggm.models.simone import JointNeighborhoodSelectionModel


@parameters
class JointNeighborhoodSelection(PenalisedEstimator):
    """Each variable regressed on the others in all groups at once (Chiquet, Grandvalet and Ambroise 2011).

    For each variable i, with b_k its coefficients in group k, minimises::

        Σ_k w_k [b_k' S_k[−i,−i] b_k / 2 − b_k' S_k[−i,i]] + λ1 Σ_j norm(b_1j .. b_Kj)

    Parameters
    ----------
    coupling : {"cooperative", "group", "intertwined"}, default="cooperative"
        The norm asks that an edge have one sign in all groups, or be in all or none. "intertwined" is the
        l1 norm, after each S_k is blended with the pooled covariance.
    lambda1 : float, optional
        The larger, the fewer edges.
    alpha : float, default=0.5
        The share of a group's own covariance in that blend.
    rule : {"and", "or"}, default="and"
        Keep the edges that both of their regressions select, or that either does.
    tol : float, default=1e-3
        The accuracy of each coefficient.
    max_iter : int, default=20000
        The most passes over one regression's coefficients.
    Others
        As for `JointGraphicalLasso`.

    Attributes
    ----------
    coef_ : ndarray of shape (K, p, p)
        ``coef_[k, i]`` is the regression of variable i in group k, on the fitted scale. It is no precision matrix.
    network_ : Network
        An edge's weight is the mean of the partial correlations that its two coefficients imply.
    classes_, lambda1_, converged_, dual_gap_, n_iter_
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> jg.JointNeighborhoodSelection(lambda1=0.2).fit(data.X, data.y).coef_.shape
    (2, 30, 30)
    """

    model_type = JointNeighborhoodSelectionModel

    coupling: str = "cooperative"
    alpha: float = 0.5
    rule: str = "and"
    weights: Any = "sample_size"
    tol: float = 1e-3
    max_iter: int = 20_000

    @property
    def coef_(self) -> Floats:
        return self._built("coef", lambda network: coefficient_matrices(network, "coef"))
