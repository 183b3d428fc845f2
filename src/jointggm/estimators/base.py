"""What all estimators have in common."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jointggm import options
from jointggm.analysis import Analysis, Fit
from jointggm.arrays import Floats
from jointggm.data.matrices import labelled_matrices
from jointggm.errors import EstimateWarning
from jointggm.models.base import Model
from jointggm.results.network import Network
from jointggm.runtime import memory
from jointggm.runtime.runner import Runner

T = TypeVar("T", bound=type)

# These fields of a network's records are attributes too, with a trailing underscore.
_REPORTED = {
    "settings": ("lambda1", "lambda2"),
    "certificate": ("converged", "n_iter", "dual_gap", "error_bound", "positive_definite"),
    "contrast": ("case", "reference", "effective_sample_size"),
}


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: T) -> T:
    """Make an estimator's annotated attributes, and its bases', the keyword-only parameters of `__init__`."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    return cls


@parameters
class NetworkEstimator(BaseEstimator):
    """A subclass names its model, and repeats that one's parameters. `JointSpikeSlab` describes those here."""

    model_type: ClassVar[type[Model]]

    penalty_weights: Any = None
    scale: str | None = "group"
    correlation: str = "auto"
    data_type: Any = "auto"
    hidden: Any = 0
    level: str = "auto"
    autocorrelation: Any = "auto"
    order: Any = None
    checkpoint: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    progress: bool = False

    def fit(self, X: Any, y: Any = None, *, subjects: Any = None, covariates: Any = None, depth: Any = None) -> Self:
        """Estimate the networks from samples.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, p)
            NaN marks a missing cell.
        y : array-like of shape (n_rows,), optional
            Each row's group. Without it, all rows are one group.
        subjects : array-like of shape (n_rows,), optional
            Each row's subject. Resampling keeps a subject's rows together, and `level` says how they are modelled.
        covariates : array or data frame of shape (n_rows, c), optional
            Regressed out within each group. Columns that are not numbers are categories.
        depth : array-like of shape (n_rows,), optional
            Each row's library size, which says that the values are counts. Without it, depth is estimated from X.
        """
        analysis, runner = self._plan()
        fit = analysis.fit(analysis.describe(X, y, subjects, covariates, depth), runner, self._warm_start())
        runner.discard_checkpoints()
        self._adopt(fit, X)
        warn_about([fit.network])
        return self

    def fit_covariances(self, covariances: Any, n_samples: Any) -> Self:
        """Estimate the networks from covariance or correlation matrices.

        Parameters
        ----------
        covariances : array of shape (K, p, p), list of matrices, or dict from group label to matrix
            Each with divisor n_k. Data frames give the variables their names, and are matched by them.
        n_samples : number, array of shape (K,), or dict
            The number of rows behind each matrix.
        """
        analysis, runner = self._plan()
        fit = analysis.fit_covariances(covariances, n_samples, runner, self._warm_start())
        runner.discard_checkpoints()
        self._adopt(fit, next(iter(labelled_matrices(covariances).values())))
        warn_about([fit.network])
        return self

    def bootstrap(
        self,
        X: Any,
        y: Any = None,
        n_resamples: int = 200,
        *,
        subjects: Any = None,
        covariates: Any = None,
        depth: Any = None,
        level: float = 0.95,
    ) -> Network:
        """`network_`, with each edge's stability under the bootstrap. Pass the data that were fitted.

        A resample keeps the sizes of the groups, each subject's rows, and stretches of autocorrelated rows.
        ``edges()`` gains ``stability``, the share of resamples with the edge. With several groups it gains
        ``difference``, the weight less the other groups' mean, with its own stability and interval.

        A penalised estimator fits every resample at the chosen penalties, and then without shrinkage. It gains
        ``refit_weight``, and the percentile interval ``lower`` to ``upper`` of that, at this `level`.
        """
        check_is_fitted(self, "network_")
        analysis, runner = self._plan()
        sample = analysis.describe(X, y, subjects, covariates, depth)
        network = analysis.bootstrap(self._fit, sample, n_resamples, level, runner)
        runner.discard_checkpoints()
        return network

    def _plan(self) -> tuple[Analysis, Runner]:
        given = {name: getattr(self, name) for name in options.names_of(cast(Any, type(self)))}
        runner = options.gather(Runner, given)
        return Analysis.of(self.model_type, given, runner.seed), runner

    def _warm_start(self) -> Network | None:
        return None

    def _adopt(self, fit: Fit, table: Any) -> None:
        """Set the attributes. The columns of `table` name the variables, if they are all text."""
        network = fit.network
        assert network.record.data is not None
        self._fit = fit
        self._dense: dict[str, Floats] = {}
        self.network_ = network
        self.classes_ = fit.labels
        self.means_ = fit.means
        self.factor_scores_ = None if fit.factors is None else fit.factors.scores
        self.factor_loadings_ = None if fit.factors is None else fit.factors.loadings
        self.n_effective_ = np.array(list(network.record.data.n_effective.values()))
        self.n_features_in_ = len(network.variables)
        for part, names in _REPORTED.items():
            values = {name: getattr(getattr(network.record, part), name, None) for name in names}
            self.__dict__.update({f"{name}_": value for name, value in values.items() if value is not None})
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in getattr(table, "columns", [0])):
            self.feature_names_in_ = np.array(network.variables, dtype=object)

    def _built(self, name: str, build: Callable[[Network], Floats]) -> Floats:
        """A dense attribute, built from the network when it is first read."""
        check_is_fitted(self, "network_")
        if name not in self._dense:
            n_entries = len(self.network_.groups) * self.n_features_in_**2
            memory.require(8.0 * n_entries, "A dense attribute", "Use `network_`, which is sparse")
            self._dense[name] = build(self.network_)
        return self._dense[name]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_dense": {}} if "_dense" in state else state


def warn_about(networks: list[Network]) -> None:
    """Pass on the first caution of each kind."""
    cautions = {kind: text for network in reversed(networks) for kind, text in network.cautions().items()}
    for kind, text in cautions.items():
        warnings.warn(text, ConvergenceWarning if kind == "convergence" else EstimateWarning, stacklevel=3)
