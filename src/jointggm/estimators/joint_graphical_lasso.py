"""The joint graphical lasso."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointggm import options
from jointggm.arrays import Floats, SparseStack
from jointggm.correlations.gram import strongest
from jointggm.data.matrices import is_positive_definite
from jointggm.data.summary import Summary
from jointggm.data.weights import group_weights, l1_penalties
from jointggm.errors import InputError, NoEstimate, listing
from jointggm.estimators.base import parameters
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.network import Network
from jointggm.penalties import EDGE_PENALTIES, FUSING, NODE_PENALTIES, ORDERED, edge_penalty
from jointggm.runtime.lapack import invert
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.family import Penalties, Plane
from jointggm.solvers.glasso.solve import Unbounded, solve
from jointggm.solvers.glasso.start import Start
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.certificate import even_scores
from jointggm.solvers.nodes.prox import NodePenalty
from jointggm.solvers.nodes.sweeps import node_method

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
    lambda1 : float, optional
        The larger, the fewer edges. A penalty that is left out is chosen from the data.
    lambda2 : float, optional
        The larger, the more alike the groups.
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
    correlation : {"pearson", "spearman", "kendall", "normal-scores", "polychoric"}, default="pearson"
        All but the first estimate the correlation of latent Gaussian variables, which have no units.
    autocorrelation : "auto" or bool, default="auto"
        Whether neighbouring rows depend on each other, and so count for less. The default tests for it.
    selection : {"default", "aic", "bic", "ebic", "cv", "stars"}, default="default"
        The rule that chooses the penalties.
    gamma : float, default=0.5
        The γ of "ebic".
    cv : int or scikit-learn splitter, default=5
        The folds of "cv".
    n_edges : int, optional
        Choose the penalties that link about this many pairs.
    refit : bool, default=False
        Fit the edges that were found again, with no shrinkage.
    checkpoint : path, optional
        A folder in which a long search or bootstrap saves its progress, and from which the same call resumes.
    random_state : int or Generator, default=0
        Seeds the folds and the resamples.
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
    path_ : DataFrame
        The points that the search tried, and in `path_networks_` the network of each.
    n_effective_ : ndarray of shape (K,)
        What each group's rows are worth, given missing cells, covariates, ranks and dependence.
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
    lambda2: float | None = None
    q: float = 2
    fuse_diagonal: bool = True
    weights: Any = "sample_size"
    tol: float = 1e-3
    max_iter: int = 2000
    warm_start: bool = False

    @property
    def node_scores_(self) -> Floats:
        check_is_fitted(self, "network_")
        if "score" not in self.network_.node_values:
            raise AttributeError("Only the penalties 'perturbed-node' and 'co-hub' give `node_scores_`.")
        scores: Floats = self.network_.node_values["score"][0]
        return scores

    def _usable(self, summary: Summary) -> Summary:
        """Checks the settings too. Fusing would pull an edge toward the zero of a group that cannot see it."""
        labels = summary.groups.labels
        name = options.choice("penalty", self.penalty, [*EDGE_PENALTIES, *NODE_PENALTIES])
        if name in ORDERED and len(labels) > 2 and not summary.groups.is_ordered:
            raise InputError(f"The {name} penalty needs `order`, since {listing(labels)} have none of their own.")
        if self.q not in (1, 2, np.inf):
            raise InputError(f"`q` must be 1, 2 or infinity, not {self.q!r}.")
        return summary.with_common_variables() if name in FUSING else summary

    def _lambda2(self, summary: Summary) -> float | None:
        if self.lambda2 is None:
            return 0.0 if len(summary.groups.labels) == 1 else None
        return options.number("lambda2", self.lambda2)

    def _plane(self, summary: Summary) -> Plane:
        """Mix 0 leaves the groups apart. At mix 1, the coupling about equals the noise of one edge or node."""
        n_groups, size = summary.scales.shape
        others = max(n_groups - 1, 1)
        fused_l1 = n_groups**-0.5
        column = {1: 2.0, 2: 0.3 * size**0.5, np.inf: 0.1 * size}[self.q]
        corners = {
            "fused": (fused_l1, 0.7 / others),
            "chain": (fused_l1, 0.7),
            "perturbed-node": (fused_l1, 1.4 * column / others),
            "co-hub": (0.5, column * (1.0 if self.q == 1 else n_groups ** (1.0 - 1.0 / self.q))),
        }
        lambda1, lambda2 = corners.get(self.penalty, (0.0, ((n_groups + 3.0) / 4.0) ** 0.5))

        is_nodal = self.penalty in NODE_PENALTIES  # Without λ2 it would name no nodes, so it only nears 0.

        def direction(mix: float) -> tuple[float, float]:
            coupling = (
                16.0 ** (mix - 1.0) if mix > 1.0 else 0.25 * 81.0 ** (mix - 0.25) if is_nodal and mix < 0.25 else mix
            )
            return 1.0 + min(max(mix, 0.0), 1.0) * (lambda1 - 1.0), lambda2 * coupling

        ceiling = strongest(summary.source, group_weights(self.weights, summary))
        return Plane(ceiling, summary.densest(), direction, (-0.25 if is_nodal else 0.0, 2.0 if lambda1 else 1.0))

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        labels = summary.groups.labels
        name = self.penalty
        lambda1, lambda2 = penalties
        limits = options.number("tol", self.tol, positive=True), options.count("max_iter", self.max_iter)
        strength = 0.0 if name in FUSING and len(labels) == 1 else lambda2
        problem = self._problem(summary, lambda1, strength)
        exact = _unpenalised_start(problem, strength, summary) if name != "co-hub" or not strength else None
        method = None
        if name in NODE_PENALTIES and self.q != 1 and strength > 0.0:
            method = partial(node_method, NodePenalty(name == "co-hub", self.q == 2, strength))
            problem = problem._replace(penalty=edge_penalty(name, 0.0))
        try:
            solution = solve(problem, *limits, team, exact or _warm_start(start, penalties), progress, True, method)
        except Unbounded as failure:
            raise NoEstimate(
                f"In group {str(labels[failure.group])!r} the covariance is singular: other columns determine "
                f"{summary.variables[failure.variable]!r}, and the penalty on those edges is too small for an "
                "estimate to exist. Raise `lambda1`, or any `penalty_weights` of 0."
            ) from None
        if name in NODE_PENALTIES and method is None:
            solution = solution._replace(scores=even_scores(solution.precision, name == "co-hub"))
        info = {"penalty": name, "lambda1": lambda1, "lambda2": lambda2, "weights": problem.weights.tolist()}
        info |= {"converged": solution.error <= self.tol, "n_iter": solution.n_sweeps}
        info |= {"dual_gap": solution.gap, "error_bound": solution.error, "fuses": name in FUSING}
        info |= {"q": float(self.q)} if name in NODE_PENALTIES else {}
        return self._precision_network(
            summary, solution.precision, info, {"score": solution.scores} if name in NODE_PENALTIES else {}
        )

    def _problem(self, summary: Summary, lambda1: float, strength: float) -> Problem:
        """A node penalty appears as the edge penalty that it is at q = 1."""
        name = self.penalty
        l1 = l1_penalties(lambda1, self.penalty_weights, summary)
        fuses = options.flag("fuse_diagonal", self.fuse_diagonal) and name in FUSING
        if name == "perturbed-node":
            name = "fused"
            strength = strength / 2.0
            fuses = True
        elif name == "co-hub":
            name, strength, l1 = "group", 0.0, l1 + (self.q == 1) * strength / 2.0
        if name == "fused" and len(summary.groups.labels) == 2:
            name = "chain"  # The same penalty, and it compiles sooner.
        weights = group_weights(self.weights, summary)
        return Problem(summary.source, weights, l1, edge_penalty(name, strength), fuses and strength > 0.0)

    def _rough(self, summary: Summary) -> dict[str, Any]:
        """Among three groups or more, proving a perturbed-node fit takes ten times as long as finding it."""
        is_slow = self.penalty == "perturbed-node" and self.q != 1 and len(summary.groups.labels) > 2
        return {"tol": 100.0 * options.number("tol", self.tol, positive=True)} if is_slow else {}

    def _first_start(self, summary: Summary) -> Network | None:
        last = getattr(self, "network_", None) if options.flag("warm_start", self.warm_start) else None
        if last is None or last.variables != summary.variables or list(self.classes_) != list(summary.groups.labels):
            return None
        is_in_other_units = np.abs(np.log(summary.scales / last.node_values["scale"])).max() > 1.0
        return None if is_in_other_units or (last.node_values["precision"] * summary.variances).min() < 0.1 else last


def _warm_start(last: Network | None, penalties: Penalties) -> Start | None:
    if last is None:
        return None
    ratios = [new / old for new, old in zip(penalties, Penalties.of(last), strict=True) if old]
    return Start(last.stack("precision"), max(min(ratios, default=1.0), 0.01))


def _unpenalised_start(problem: Problem, strength: float, summary: Summary) -> Start | None:
    """With no penalty, the answer. Refuses a problem in which nothing bounds a singular direction."""
    is_free = not (np.triu(problem.l1, 1).any() if isinstance(problem.l1, np.ndarray) else problem.l1)
    if not is_free or problem.penalty.radius() > 0.0:
        return None
    if strength > 0.0:  # Only differences are penalised.
        if not is_positive_definite(summary.covariances.sum(axis=0), _SINGULAR):
            raise NoEstimate("The pooled covariance is singular, so `lambda1` must be above 0.")
        return None
    if singular := [
        label
        for label, matrix in zip(summary.groups.labels, summary.covariances, strict=True)
        if not is_positive_definite(matrix, _SINGULAR)
    ]:
        raise NoEstimate(
            f"The covariance of group {listing(singular)} is singular, from too few rows or dependent columns. "
            "No estimate exists without a penalty, so `lambda1` must be above 0."
        )
    inverses = summary.covariances.copy()
    for matrix in inverses:
        invert(matrix)
    return Start(SparseStack.from_dense(inverses), penalty_ratio=0.0, is_answer=True)
