"""What every estimator does before and after its own solver."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from jointggm import options
from jointggm.arrays import Floats, Ints
from jointggm.data.groups import encode_groups, factorize
from jointggm.data.matrices import summarise_covariances
from jointggm.data.rows import numeric_rows
from jointggm.data.summary import Summary, summarise
from jointggm.errors import EstimateWarning, InputError, listing
from jointggm.network import Network, plain_labels
from jointggm.runtime.threads import Progress, Team, team_of

T = TypeVar("T", bound=type)

# What a network's `info` may hold that is also an attribute, with a trailing underscore.
_REPORTED = (
    "lambda1",
    "lambda2",
    "converged",
    "n_iter",
    "dual_gap",
    "error_bound",
    "positive_definite",
    "effective_sample_size",
    "case",
    "reference",
)


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: T) -> T:
    """Make an estimator's annotated attributes, and its bases', the keyword-only parameters of `__init__`."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    return cls


@parameters
class NetworkEstimator(BaseEstimator):
    """A subclass turns a `Summary` into a `Network` in `_estimate`."""

    scale: str | None = "group"
    order: Any = None
    n_jobs: int | None = None
    progress: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the networks from samples.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, p)
        y : array-like of shape (n_rows,), optional
            Each row's group. Without it, all rows are one group.
        """
        with self._working() as (team, progress):
            summary = self._summarise(X, y, team)
            network = self._estimate(summary, team, progress)
        self._adopt(network, summary, named=all(isinstance(name, str) for name in getattr(X, "columns", [0])))
        warn_about([network])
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
        with self._working() as (team, progress):
            summary, named = summarise_covariances(covariances, n_samples, self.order, self.scale)
            network = self._estimate(summary, team, progress)
        self._adopt(network, summary, named)
        warn_about([network])
        return self

    def _estimate(self, summary: Summary, team: Team, progress: Progress) -> Network:
        """The network, whose `info` holds at least ``converged``, ``n_iter`` and the penalties."""
        raise NotImplementedError

    @contextmanager
    def _working(self) -> Iterator[tuple[Team, Progress]]:
        with team_of(options.jobs(self.n_jobs)) as team, _progress_bar(options.flag("progress", self.progress)) as bar:
            yield team, bar

    def _summarise(self, X: Any, y: Any, team: Team) -> Summary:
        values, variables = numeric_rows(X)
        return summarise(values, variables, *encode_groups(y, len(values), self.order), self.scale, team)

    def _adopt(self, network: Network, summary: Summary, named: bool) -> None:
        self.network_, self.classes_, self.means_ = network, summary.groups.labels, summary.means
        self.__dict__.update({f"{name}_": network.info[name] for name in _REPORTED if name in network.info})
        self._dense: dict[str, Floats] = {}
        self.n_features_in_ = len(summary.variables)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(summary.variables, dtype=object)

    def _settings(self, summary: Summary) -> dict[str, Any]:
        n_samples = dict(zip(map(str, plain_labels(summary.groups.labels)), summary.n_samples.tolist(), strict=True))
        return {"estimator": type(self).__name__, "scale": self.scale, "n_samples": n_samples}

    def _network(
        self,
        summary: Summary,
        pairs: Ints,
        weights: Floats,
        info: dict[str, Any],
        edge_values: Mapping[str, Floats],
        node_values: Mapping[str, Floats] | None = None,
    ) -> Network:
        """A network of partial correlations, with a layer for each group. One layer of values serves for all."""
        nodes = {**(node_values or {}), "scale": summary.scales}
        return Network(
            summary.variables,
            plain_labels(summary.groups.labels),
            pairs,
            weights,
            {name: np.broadcast_to(values, weights.shape) for name, values in edge_values.items()},
            {name: np.broadcast_to(values, summary.scales.shape) for name, values in nodes.items()},
            self._settings(summary) | {"weight": "partial correlation"} | info,
        )

    def _built(self, name: str, build: Callable[[], Floats]) -> Floats:
        """A dense attribute, built from the network when it is first read."""
        check_is_fitted(self, "network_")
        if name not in self._dense:
            self._dense[name] = build()
        return self._dense[name]

    def _held_out(self, X: Any, y: Any) -> Iterator[tuple[int, Floats]]:
        """Each group's index, and its rows of X, centred and on the fitted scale."""
        check_is_fitted(self, "network_")
        values, _ = numeric_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if y is None and len(self.classes_) > 1:
            raise InputError("The model has several groups, so it needs y, each row's group.")
        codes, labels = factorize(y, len(values))
        index = {label: k for k, label in enumerate(labels if y is None else self.classes_)}
        if unseen := [label for label in labels if label not in index]:
            raise InputError(
                f"The model was not fitted on group {listing(unseen)}. In cross-validation, pass "
                "cv=StratifiedKFold() so that every fold has every group."
            )
        for code, label in enumerate(labels):
            k, rows = index[label], values[codes == code]
            means = rows.mean(axis=0) if self.means_ is None else self.means_[k]
            yield k, (rows - means) / self.network_.node_values["scale"][k]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_dense": {}} if "_dense" in state else state


def warn_about(networks: list[Network]) -> None:
    """Pass on the first caution of each kind."""
    cautions = {kind: text for network in reversed(networks) for kind, text in network.cautions().items()}
    for kind, text in cautions.items():
        warnings.warn(text, ConvergenceWarning if kind == "convergence" else EstimateWarning, stacklevel=3)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Progress]:
    if not shown:
        yield lambda share: None
        return
    layout = "Fitting {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0 + 1e-9, bar_format=layout, leave=False, miniters=0) as bar:
        yield bar.update
