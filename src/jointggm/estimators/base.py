"""What every estimator does before and after its own solver."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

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
from jointggm.errors import InputError, listing
from jointggm.network import Network, plain_labels
from jointggm.runtime.threads import Team, team_of


class NetworkEstimator(BaseEstimator):
    """A subclass has the parameters below, and turns a `Summary` into a `Network` in `_estimate`."""

    scale: str | None
    order: Any
    n_jobs: int | None
    progress: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the networks from samples.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, p)
        y : array-like of shape (n_rows,), optional
            Each row's group. Without it, all rows are one group.
        """
        values, variables = numeric_rows(X)
        groups, codes = encode_groups(y, len(values), self.order)
        with team_of(options.jobs(self.n_jobs)) as team:
            self._fit_summary(summarise(values, variables, groups, codes, self.scale, team), team)
        self._note_features(variables, named=all(isinstance(name, str) for name in getattr(X, "columns", [0])))
        return self._warn_unless_converged()

    def fit_covariances(self, covariances: Any, n_samples: Any) -> Self:
        """Estimate the networks from covariance or correlation matrices.

        Parameters
        ----------
        covariances : array of shape (K, p, p), list of matrices, or dict from group label to matrix
            Each with divisor n_k. Data frames give the variables their names, and are matched by them.
        n_samples : number, array of shape (K,), or dict
            The number of rows behind each matrix.
        """
        with team_of(options.jobs(self.n_jobs)) as team:
            summary, named = summarise_covariances(covariances, n_samples, self.order, self.scale)
            self._fit_summary(summary, team)
        self._note_features(summary.variables, named)
        return self._warn_unless_converged()

    def _estimate(self, summary: Summary, team: Team, progress: Callable[[float], object]) -> Network:
        """The network, whose `info` holds ``converged``, ``n_iter``, ``dual_gap`` and the penalties."""
        raise NotImplementedError

    def _fit_summary(self, summary: Summary, team: Team) -> None:
        with _progress_bar(options.flag("progress", self.progress)) as progress:
            network = self._estimate(summary, team, progress)
        self.network_, self.classes_, self.means_ = network, summary.groups.labels, summary.means
        for name in ("lambda1", "lambda2", "converged", "n_iter", "dual_gap", "error_bound"):
            if name in network.info:
                setattr(self, f"{name}_", network.info[name])
        self._dense: dict[str, Floats] = {}

    def _note_features(self, variables: list[str], named: bool) -> None:
        self.n_features_in_ = len(variables)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(variables, dtype=object)

    def _warn_unless_converged(self) -> Self:
        if not self.network_.info["converged"]:
            warnings.warn(
                f"The fit did not converge in {self.n_iter_} iterations: its duality gap is {self.dual_gap_:.3g}. "
                "Raise `max_iter`, `tol` or the penalties.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _network(
        self,
        summary: Summary,
        pairs: Ints,
        weights: Floats,
        info: dict[str, Any],
        edge_values: dict[str, Floats],
        node_values: dict[str, Floats],
    ) -> Network:
        """A network with the labels and settings that all estimators record."""
        shared = {"estimator": type(self).__name__, "scale": self.scale, "n_samples": summary.n_samples.tolist()}
        labels = plain_labels(summary.groups.labels)
        return Network(
            summary.variables,
            labels,
            pairs,
            weights,
            edge_values,
            node_values | {"scale": summary.scales},
            shared | info,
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


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[float], object]]:
    if not shown:
        yield lambda share: None
        return
    layout = "Fitting {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0 + 1e-9, bar_format=layout, leave=False, miniters=0) as bar:
        yield bar.update
