"""CLIME and SIMULE."""

from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats, SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.summary import Summary
from jointggm.errors import NoEstimate, listing
from jointggm.estimators.base import parameters
from jointggm.estimators.linear_program import LinearProgramEstimator
from jointggm.estimators.precision import PrecisionEstimator, definiteness
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.family import Plane
from jointggm.solvers.clime.columns import solve_columns
from jointggm.solvers.clime.mirror import smaller_of_mirrored
from jointggm.solvers.clime.outcome import Entries


class _ColumnEstimator(LinearProgramEstimator, PrecisionEstimator):
    def _plane(self, summary: Summary) -> Plane:
        """A column's first edge comes when its diagonal entry, 1 − λ, times a correlation passes λ."""
        _refuse_twins(summary)
        largest = min(strongest(summary.covariances, 1.0 / summary.variances.max(axis=1)), 1.0)
        return Plane(largest / (1.0 + largest), summary.densest())


def _refuse_twins(summary: Summary) -> None:
    if strongest(summary.covariances, 1.0 / summary.variances.min(axis=1)) < 0.999:
        return  # Looking for the pair takes several p×p arrays.
    for label, matrix, variances in zip(summary.groups.labels, summary.covariances, summary.variances, strict=True):
        twins = np.argwhere(np.triu(matrix**2 >= (1.0 - 1e-12) * np.outer(variances, variances), 1))
        if len(twins):
            raise NoEstimate(
                f"{listing(summary.variables[i] for i in twins[0])} are perfectly correlated in group "
                f"{str(label)!r}, so this method has no solution with any edge. Leave one of them out, or use "
                "the joint graphical lasso."
            )


@parameters
class Clime(_ColumnEstimator):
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

    def _usable(self, summary: Summary) -> Summary:
        return summary

    def _solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        return solve_columns(summary.covariances, lambdas, None, weights, self.max_iter, team, progress)

    def _present(self, summary: Summary, entries: Entries, info: dict[str, Any]) -> Network:
        precision = smaller_of_mirrored(entries, *summary.scales.shape)
        return self._precision_network(summary, precision, info | definiteness(precision, summary))


@parameters
class Simule(_ColumnEstimator):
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

    epsilon: float = 0.45

    @property
    def shared_(self) -> Floats:
        return self._built("shared", lambda: self.network_.stack("shared").only(0).to_dense()[0])

    @property
    def individual_(self) -> Floats:
        return self._built("individual", lambda: self.network_.stack("individual").to_dense())

    def _solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        epsilon = options.number("epsilon", self.epsilon, positive=True)
        return solve_columns(summary.covariances, lambdas, epsilon, weights, self.max_iter, team, progress)

    def _present(self, summary: Summary, entries: Entries, info: dict[str, Any]) -> Network:
        n_groups, size = summary.scales.shape
        pairs, values, diagonal = layers = smaller_of_mirrored(entries, n_groups + 1, size, add_last=True)
        precision = layers._replace(values=values[:, :-1], diagonal=diagonal[:-1])
        shared = layers._replace(values=values[:, [-1] * n_groups], diagonal=diagonal[[-1] * n_groups])
        individual = SparseStack(pairs, precision.values - shared.values, precision.diagonal - shared.diagonal)
        info = info | {"epsilon": float(self.epsilon), "fuses": True} | definiteness(precision, summary)
        return self._precision_network(summary, precision, info, shared=shared, individual=individual)

    def _parts(self, network: Network, precision: SparseStack) -> dict[str, SparseStack]:
        """Where there was a shared part, it is now the median of the groups."""
        pairs, values, diagonal = precision
        common = np.where(network.edge_values["shared"], np.median(values, axis=1, keepdims=True), 0.0)
        own = np.where(network.node_values["shared"], np.median(diagonal, axis=0), 0.0)
        return {
            "shared": SparseStack(pairs, common, own),
            "individual": SparseStack(pairs, values - common, diagonal - own),
        }
