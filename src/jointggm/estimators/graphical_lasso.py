"""The joint graphical lasso."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from jointggm import options
from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import PenalisedEstimator
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.models.graphical_lasso import JointGraphicalLassoModel
from jointggm.results.network import Network


@parameters
class JointGraphicalLasso(PenalisedEstimator, PrecisionEstimator):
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
    correlation : {"auto", "pearson", "spearman", "kendall", "normal-scores", "polychoric"}, default="auto"
        The default is Pearson's. The last four are of latent Gaussian variables, which have no units.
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
    random_state : int or Generator, default=0
        Seeds the default rule, the folds and the resamples.
    order : list, optional
        The order of the groups. The chain penalty needs it for more than two groups named by words.
    tol : float, default=1e-3
        The fit stops when it has proved that no entry is further than this from the optimum.
    max_iter : int, default=2000
        The most sweeps over the columns.
    warm_start : bool, default=False
        Start from the last fit, if it had the same variables and groups.
    data_type, hidden, level, autocorrelation, checkpoint, n_jobs, progress
        As for `JointSpikeSlab`.

    Attributes
    ----------
    network_ : Network
        The sparse result, whose weights are partial correlations.
    precision_, covariance_ : ndarray of shape (K, p, p)
        Ω and its inverse, in the data's units.
    partial_correlation_ : ndarray of shape (K, p, p)
    node_scores_ : ndarray of shape (p,), for a node penalty
        How much of the difference, or of the edges, each variable accounts for. Zero unless it is chosen.
    lambda1_, lambda2_ : float
    path_ : DataFrame
        The points that the search tried, and in `path_networks_` the network of each.
    converged_ : bool
    dual_gap_ : float
        The objective is within this of its minimum.
    error_bound_ : float
        Each entry of Ω, on the fitted scale, is within this of the optimum.
    n_iter_ : int
    classes_, means_, n_effective_, feature_names_in_
        As for `JointSpikeSlab`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> model = jg.JointGraphicalLasso(penalty="fused", lambda1=0.15, lambda2=0.05).fit(data.X, data.y)
    >>> model.precision_.shape, model.converged_
    ((2, 30, 30), True)
    """

    model_type = JointGraphicalLassoModel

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

    def _warm_start(self) -> Network | None:
        return getattr(self, "network_", None) if options.flag("warm_start", self.warm_start) else None
