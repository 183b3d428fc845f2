"""The joint graphical lasso."""

from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats, SparseStack
from jointggm.data.matrices import is_positive_definite
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights, l1_penalties
from jointggm.errors import InputError, listing
from jointggm.estimators.base import parameters
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.network import Network
from jointggm.penalties import EDGE_PENALTIES, FUSING, NODE_PENALTIES, ORDERED, edge_penalty
from jointggm.runtime.lapack import invert
from jointggm.runtime.threads import Progress, Team
from jointggm.solvers.glasso.solve import Unbounded, solve
from jointggm.solvers.glasso.start import Start
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.certificate import even_scores
from jointggm.solvers.nodes.solve import NodePenalty, solve_nodes

_SINGULAR = 1e-10  # An eigenvalue of a correlation matrix that rounding could have made.


@parameters
class JointGraphicalLasso(PrecisionEstimator):
    """A sparse precision matrix for each group, under a penalty that shares evidence between groups.

    Minimises, over positive definite Ω_1..Ω_K::

        Σ_k w_k [tr(S_k Ω_k) − log det Ω_k] + λ1 Σ_k Σ_{i≠j} |Ω_k,ij| + λ2 Σ_{i≠j} P(Ω_1,ij .. Ω_K,ij)

    Parameters
    ----------
    penalty : {"group", "fused", "chain", "cooperative", "perturbed-node", "co-hub"}, default="group"
        What P asks of an edge: that all groups have it or none, that all have one value, that each has
        the value of the group before it, or that all have one sign. The last two act on nodes: groups differ
        only around a few variables, or all edges meet a few hubs.
    lambda1 : float
        The larger, the fewer edges.
    lambda2 : float
        The larger, the more alike the groups. With one group it may be left out.
    q : {1, 2, inf}, default=2
        The norm that a node penalty takes of each node's edges.
    fuse_diagonal : bool, default=True
        Whether the fused and chain penalties apply to the diagonal too.
    weights : {"sample_size", "equal"}, array of shape (K,) or dict, default="sample_size"
        The w_k. The default is K n_k / N. An array follows `classes_`.
    scale : {"group", "pooled", None}, default="group"
        Divide each variable by its standard deviation in each group, by the pooled one, or by nothing.
        Penalties apply on that fitted scale.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Multiplies `lambda1` pair by pair. 0 frees an edge of it, and infinity forbids the edge.
    order : list, optional
        The order of the groups. The chain penalty needs it for more than two groups named by words.
    tol : float, default=1e-3
        The fit stops when it has proved that no entry is further than this from the optimum.
    max_iter : int, default=2000
        The most sweeps over the columns.
    warm_start : bool, default=False
        Start from the last fit, if it had the same variables and groups.
    n_jobs : int, optional
        The number of threads. The default is every core.
    progress : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : Network
        The sparse result, whose weights are partial correlations.
    precision_, covariance_ : ndarray of shape (K, p, p)
        Ω and its inverse, in the data's units.
    partial_correlation_ : ndarray of shape (K, p, p)
    node_scores_ : ndarray of shape (p,), for a node penalty
        How much of the difference, or of the edges, each variable accounts for. Zero unless it is chosen.
    classes_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, p), or None after `fit_covariances`
    lambda1_, lambda2_ : float
    converged_ : bool
    dual_gap_ : float
        The objective is within this of its minimum.
    error_bound_ : float
        Each entry of Ω, on the fitted scale, is within this of the optimum.
    n_iter_ : int
    feature_names_in_ : ndarray of shape (p,), if the variables had names

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> model = jg.JointGraphicalLasso(penalty="fused", lambda1=0.15, lambda2=0.05).fit(data.X, data.y)
    >>> model.precision_.shape, model.converged_
    ((2, 30, 30), True)
    """

    penalty: str = "group"
    lambda1: float | None = None
    lambda2: float | None = None
    q: float = 2
    fuse_diagonal: bool = True
    weights: Any = "sample_size"
    penalty_weights: Any = None
    tol: float = 1e-3
    max_iter: int = 2000
    warm_start: bool = False

    @property
    def node_scores_(self) -> Floats:
        if hasattr(self, "network_") and "score" not in self.network_.node_values:
            raise AttributeError("Only the penalties 'perturbed-node' and 'co-hub' give `node_scores_`.")
        return self._built("scores", lambda: self.network_.node_values["score"][0])

    def _estimate(self, summary: Summary, team: Team, progress: Progress) -> Network:
        labels = summary.groups.labels
        name = options.choice("penalty", self.penalty, [*EDGE_PENALTIES, *NODE_PENALTIES])
        if name in ORDERED and len(labels) > 2 and not summary.groups.is_ordered:
            raise InputError(f"The {name} penalty needs `order`, since {listing(labels)} have none of their own.")
        if self.q not in (1, 2, np.inf):
            raise InputError(f"`q` must be 1, 2 or infinity, not {self.q!r}.")
        lambda1 = options.number("lambda1", self.lambda1)
        lambda2 = 0.0 if self.lambda2 is None and len(labels) == 1 else options.number("lambda2", self.lambda2)
        limits = options.number("tol", self.tol, positive=True), options.count("max_iter", self.max_iter)
        strength = 0.0 if name in FUSING and len(labels) == 1 else lambda2
        problem = self._problem(summary, lambda1, strength)
        start = _unpenalised_start(problem, strength, labels) if name != "co-hub" or not strength else None
        if name in NODE_PENALTIES and self.q != 1 and strength > 0.0:
            nodes = NodePenalty(name == "co-hub", self.q == 2, strength)
            solution, scores = solve_nodes(problem, nodes, *limits, team, progress)
        else:
            try:
                solution = solve(problem, *limits, team, start or self._last_fit(summary, lambda1, lambda2), progress)
            except Unbounded as failure:
                raise InputError(
                    f"In group {str(labels[failure.group])!r} the covariance is singular: other columns determine "
                    f"{summary.variables[failure.variable]!r}, and the penalty on those edges is too small for an "
                    "estimate to exist. Raise `lambda1`, or any `penalty_weights` of 0."
                ) from None
            scores = even_scores(solution.precision, name == "co-hub") if name in NODE_PENALTIES else np.empty(0)
        info = {"penalty": name, "lambda1": lambda1, "lambda2": lambda2, "weights": problem.weights.tolist()}
        info |= {"converged": solution.error <= self.tol, "n_iter": solution.n_sweeps}
        info |= {"dual_gap": solution.gap, "error_bound": solution.error}
        return self._precision_network(summary, solution.precision, info, {"score": scores} if len(scores) else {})

    def _problem(self, summary: Summary, lambda1: float, strength: float) -> Problem:
        """A node penalty appears as the edge penalty that it is at q = 1."""
        name, l1 = self.penalty, l1_penalties(lambda1, self.penalty_weights, summary)
        fuses = options.flag("fuse_diagonal", self.fuse_diagonal) and name in FUSING
        if name == "perturbed-node":
            name, strength, fuses = "fused", strength / 2.0, True
        elif name == "co-hub":
            name, strength, l1 = "group", 0.0, l1 + (self.q == 1) * strength / 2.0
        weights = group_weights(self.weights, summary)
        return Problem(summary.covariances, weights, l1, edge_penalty(name, strength), fuses and strength > 0.0)

    def _last_fit(self, summary: Summary, lambda1: float, lambda2: float) -> Start | None:
        last = getattr(self, "network_", None) if options.flag("warm_start", self.warm_start) else None
        if last is None or last.variables != summary.variables or list(self.classes_) != list(summary.groups.labels):
            return None
        precision = last.stack("precision")
        variances = summary.covariances.diagonal(axis1=1, axis2=2)
        if (
            np.abs(np.log(summary.scales / last.node_values["scale"])).max() > 1.0
            or (precision.diagonal * variances).min() < 0.1
        ):
            return None  # In other units, the last fit is worse than no start.
        ratios = [new / old for new, old in [(lambda1, last.info["lambda1"]), (lambda2, last.info["lambda2"])] if old]
        return Start(precision, max(min(ratios, default=1.0), 0.01))


def _unpenalised_start(problem: Problem, strength: float, labels: np.ndarray) -> Start | None:
    """With no penalty, the answer. Refuses a problem in which nothing bounds a singular direction."""
    is_free = not (np.triu(problem.l1, 1).any() if isinstance(problem.l1, np.ndarray) else problem.l1)
    if not is_free or problem.penalty.radius() > 0.0:
        return None
    if strength > 0.0:  # Only differences are penalised.
        if not is_positive_definite(problem.covariances.sum(axis=0), _SINGULAR):
            raise InputError("The pooled covariance is singular, so `lambda1` must be above 0.")
        return None
    if singular := [
        label
        for label, matrix in zip(labels, problem.covariances, strict=True)
        if not is_positive_definite(matrix, _SINGULAR)
    ]:
        raise InputError(
            f"The covariance of group {listing(singular)} is singular, from too few rows or dependent columns. "
            "No estimate exists without a penalty, so `lambda1` must be above 0."
        )
    inverses = problem.covariances.copy()
    for matrix in inverses:
        invert(matrix)
    return Start(SparseStack.from_dense(inverses), penalty_ratio=0.0, is_answer=True)
