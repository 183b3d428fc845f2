"""The learned-prior estimator."""

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.models.spike_slab import JointSpikeSlabModel


@parameters
class JointSpikeSlab(PrecisionEstimator):
    """Each group's network, with a probability and an unshrunk weight for every edge. It needs no tuning.

    It learns from the data how dense the networks are, how large their edges are, and how much the groups share.

    Parameters
    ----------
    min_probability : float, default=0.5
        A group has the edges whose probability is at least this.
    fdr : float, optional
        Take instead the most probable edges, as many as keep the expected share of false ones within this.
    penalty_weights : symmetric array or data frame of shape (p, p), optional
        Prior knowledge: the lower a pair's weight, the likelier its edge. Infinity forbids the edge.
        How much the knowledge is worth is learned, so a useless one does no harm.
    correlation : {"auto", "pearson", "spearman", "kendall", "normal-scores", "polychoric"}, default="auto"
        The default takes normal scores, gives outlying rows less weight, and allows for heavy tails.
        With any other, exactly those correlations are fitted.
    scale : {"group", "pooled", None}, default="group"
        The edges do not depend on the variables' units. None asks for Pearson's correlations as they are.
    data_type : {"auto", "continuous", "counts", "compositions"} or dict, default="auto"
        The network of counts or compositions is that of the logarithms of the abundances behind them. A dict gives
        variables their own types. The default needs strong evidence, and stops if the evidence is mixed. It
        transforms nothing if `correlation` is named, `scale` is None, or a penalty is given.
    hidden : int or "auto", default=0
        The number of hidden factors, such as an unrecorded batch, to estimate and adjust for.
    level : {"auto", "within", "between", "total"}, default="auto"
        With `subjects`: model each row less its subject's mean, the subjects' means, or the rows as they are.
        The default is "within" if subjects have several rows in a group, and "total" if they have one.
    autocorrelation : "auto" or bool, default="auto"
        Whether neighbouring rows depend on each other, and so count for less. The default tests for it.
    order : list, optional
        The order of the groups. With it, or with numbers as labels, neighbouring groups may share more.
    max_sweeps : int, optional
        The most sweeps of each chain. Sampling stops sooner once the chains agree. The default bounds the work.
    checkpoint : path, optional
        A folder in which a long bootstrap or search saves its progress, and from which the same call resumes.
    random_state : int or Generator, default=0
    n_jobs : int, optional
        The number of threads, which does not change the answer. The default is every core.
    progress : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : Network
        The selected edges. ``edges()`` has each one's ``weight``, its ``probability``, the 95% interval ``lower`` to
        ``upper``, and the pair's ``difference_probability``.
    edge_probability_ : ndarray of shape (K, p, p)
    difference_probability_ : ndarray of shape (p, p)
        That a pair's partial correlation is not the same in all groups.
    partial_correlation_ : ndarray of shape (K, p, p)
        The selected edges, each at its posterior mean given that it is there. Zero elsewhere, and 1 on the diagonal.
    precision_, covariance_ : ndarray of shape (K, p, p)
        The posterior mean over all pairs, and its inverse, in the data's units. They are always positive definite.
    classes_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, p)
        None after `fit_covariances`, and where the rows were transformed, adjusted or taken by subject.
    factor_scores_, factor_loadings_ : ndarray of shape (n_rows, r) and (p, r), or None with no hidden factors
    n_effective_ : ndarray of shape (K,)
        What each group's rows are worth, given missing cells, covariates, ranks and dependence.
    converged_ : bool
        Whether the chains agreed.
    n_iter_ : int
        The sweeps of each chain.
    feature_names_in_ : ndarray of shape (p,), if the variables had names

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=200, random_state=0)
    >>> model = jg.JointSpikeSlab().fit(data.X, data.y)
    >>> model.edge_probability_.shape, model.converged_
    ((2, 30, 30), True)
    """

    model_type = JointSpikeSlabModel

    min_probability: float = 0.5
    fdr: float | None = None
    max_sweeps: int | None = None

    @property
    def edge_probability_(self) -> Floats:
        return self._built("probability", lambda network: network.stack("probability").to_dense())

    @property
    def difference_probability_(self) -> Floats:
        return self._built("difference", lambda network: network.stack("difference_probability").only(0).to_dense()[0])
