"""CLIME and SIMULE."""

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import LinearProgramEstimator
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.models.clime import ClimeModel, SimuleModel


@parameters
class Clime(LinearProgramEstimator, PrecisionEstimator):
    """Each group's sparsest approximate inverse of its covariance (Cai, Liu and Luo 2011).

    For each group and column j, minimises ``‖u‖₁`` subject to ``‖S u − e_j‖∞ ≤ λ1``. Of two mirrored entries
    it keeps the smaller. The result need not be positive definite.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges. From 1 on, the answer is zero.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Weights the l1 norm entry by entry, the diagonal included. Infinity forbids an entry.
    tol : float, default=1e-6
        The fit counts as converged if its certificate's relative gap and infeasibilities are within this.
        The answer is a vertex, so it does not depend on `tol`.
    max_iter : int, default=100000
        The most pivots in one program.
    Others
        As for `JointGraphicalLasso`.

    Attributes
    ----------
    network_, precision_, partial_correlation_, classes_, lambda1_, converged_, dual_gap_, n_iter_
        As for `JointGraphicalLasso`.
    positive_definite_ : bool
        Whether every group's estimate is. If not, there is no `covariance_`, and `score` is −∞.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> jg.Clime(lambda1=0.2).fit(data.X, data.y).positive_definite_
    True
    """

    model_type = ClimeModel


@parameters
class Simule(LinearProgramEstimator, PrecisionEstimator):
    """Precision matrices that are a shared part plus an individual part (Wang, Singh and Qi 2017).

    For each column j, minimises ``Σ_k ‖u_k‖₁ + ε K ‖s‖₁`` subject to ``‖S_k (u_k + s) − e_j‖∞ ≤ λ1`` in every
    group. Of two mirrored entries it keeps the smaller, once for the totals and once for the shared part.
    The result need not be positive definite.

    Parameters
    ----------
    epsilon : float, default=0.45
        The smaller, the more is shared. An entry is shared when more than K (1 + ε) / 2 groups give it one
        sign, so from 1 on nothing is.
    Others
        As for `Clime`. `penalty_weights` weights both norms, which is W-SIMULE.

    Attributes
    ----------
    shared_ : ndarray of shape (p, p)
    individual_ : ndarray of shape (K, p, p)
        The two parts, on the fitted scale. ``network_.edges()`` has a column for each.
    network_, precision_, positive_definite_, classes_, lambda1_, converged_, dual_gap_, n_iter_
        As for `Clime`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_groups=3, n_samples=200, random_state=0)
    >>> model = jg.Simule(lambda1=0.2).fit(data.X, data.y)
    >>> model.shared_.shape, model.individual_.shape
    ((30, 30), (3, 30, 30))
    """

    model_type = SimuleModel

    epsilon: float = 0.45

    @property
    def shared_(self) -> Floats:
        return self._built("shared", lambda network: network.stack("shared").only(0).to_dense()[0])

    @property
    def individual_(self) -> Floats:
        return self._built("individual", lambda network: network.stack("individual").to_dense())
