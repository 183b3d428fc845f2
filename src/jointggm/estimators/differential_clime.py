"""Differential CLIME."""

from jointggm.estimators.base import parameters
from jointggm.estimators.difference import DifferenceEstimator
from jointggm.estimators.penalised import LinearProgramEstimator
from jointggm.models.differential_clime import DifferentialClimeModel


@parameters
class DifferentialClime(LinearProgramEstimator, DifferenceEstimator):
    """The difference Δ of two precision matrices, neither of which need be sparse (Zhao, Cai and Li 2014).

    With 0 the reference, 1 the case and ``R = S_0 Δ S_1 − (S_0 − S_1)``, it minimises ``Σ_{i≤j} |Δ_ij|`` over
    symmetric Δ subject to ``‖(R + R')/2‖∞ ≤ λ1``.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges. From the largest entry of ``|S_0 − S_1|`` on, the answer is zero.
    symmetric : bool, default=True
        False is the textbook form: minimise ``Σ_ij |Δ_ij|`` subject to ``‖R‖∞ ≤ λ1``, then keep the smaller
        of each two mirrored entries.
    reference : label, optional
        The group that is subtracted. The default is the first of `classes_`.
    scale : {"group", "pooled", None}, default="group"
        The default ignores changes of gain. For the literal difference of the precision matrices, use another.
    Others
        As for `Clime`.

    Attributes
    ----------
    delta_ : ndarray of shape (p, p)
        Ω_case − Ω_reference, on the fitted scale. A positive entry is a fall in partial correlation.
    case_, reference_ : label
    network_ : Network
        It has one group, named "CASE minus REFERENCE", whose weights are the entries of Δ.
    classes_, lambda1_, converged_, dual_gap_, n_iter_
        As for `Clime`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=500, random_state=0)
    >>> y = ["ill" if k else "well" for k in data.y]
    >>> jg.DifferentialClime(lambda1=0.2, reference="well").fit(data.X, y).network_.groups
    ['ill minus well']
    """

    model_type = DifferentialClimeModel

    symmetric: bool = True
