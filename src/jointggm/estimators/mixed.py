"""Mixed neighbourhood selection."""

from sklearn.utils.validation import check_is_fitted

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import PenalisedEstimator
from jointggm.models.mixed import MixedNeighborhoodSelectionModel
from jointggm.models.regressions import coefficient_matrices


@parameters
class MixedNeighborhoodSelection(PenalisedEstimator):
    """A population's network, the edges that vary, and each subject's own (Monti, Anagnostopoulos, Montana 2017).

    Each group is a subject. Each variable y is regressed on the others, X, in the mixed model::

        y_k = X_k (β + d ∘ b_k) + e_k,    b_k ~ N(0, σ² I),    e_k ~ N(0, σ² I),    d ≥ 0

    It minimises ``−(1/N) log marginal likelihood + λ1 ‖β‖₁ + λ2 ‖d‖₁``. That is not convex: the answer is a
    point that no change of β, of σ² or of a single d_j improves.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges in the population.
    lambda2 : float, optional
        The larger, the fewer edges vary.
    rule : {"and", "or"}, default="and"
        Keep the edges that both of their regressions select, or that either does.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Multiplies `lambda1` pair by pair. Infinity forbids an edge in every subject.
    tol : float, default=1e-3
        The fit stops when a sweep moves each standardised coefficient by far less than this.
    max_iter : int, default=2000
        The most sweeps for one variable.
    Others
        As for `JointGraphicalLasso`.

    Attributes
    ----------
    coef_, random_scale_ : ndarray of shape (p, p)
        β and d, with a row for each regression, on the fitted scale.
    subject_coef_ : ndarray of shape (K, p, p)
        ``β + d ∘ E[b_k]``
    noise_variance_ : ndarray of shape (p,)
        σ²
    network_ : Network
        Each subject's partial correlations. ``edges()`` adds ``population``, and ``variability``, the standard
        deviation between subjects. Each is zero where the rule selects no such edge.
    classes_, lambda1_, lambda2_, converged_, n_iter_
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=20, n_groups=8, change="varying", random_state=0)
    >>> jg.MixedNeighborhoodSelection(lambda1=0.1, lambda2=0.02).fit(data.X, data.y).subject_coef_.shape
    (8, 20, 20)
    """

    model_type = MixedNeighborhoodSelectionModel

    lambda2: float | None = None
    rule: str = "and"
    tol: float = 1e-3
    max_iter: int = 2000

    @property
    def coef_(self) -> Floats:
        return self._built("coef", lambda network: coefficient_matrices(network, "coef", slice(1))[0])

    @property
    def random_scale_(self) -> Floats:
        return self._built("scale", lambda network: coefficient_matrices(network, "scale", slice(1))[0])

    @property
    def subject_coef_(self) -> Floats:
        return self._built("subject_coef", lambda network: coefficient_matrices(network, "subject_coef"))

    @property
    def noise_variance_(self) -> Floats:
        check_is_fitted(self, "network_")
        variances: Floats = self.network_.node_values["noise"][0]
        return variances
