"""What every estimator does before and after its own solver."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jointggm import options
from jointggm.arrays import Floats, Ints
from jointggm.data.groups import plain_labels
from jointggm.data.matrices import summarise_covariances
from jointggm.data.preparation import Recipe, summarise
from jointggm.data.sample import Sample, make_sample
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import EstimateWarning, InputError
from jointggm.journal import Journal
from jointggm.network import Network
from jointggm.runtime import memory
from jointggm.runtime.progress import working
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.choice import Wishes, choose
from jointggm.selection.family import Family, Penalties, Plane, Refit
from jointggm.selection.neighbourhoods import refit_neighbourhoods
from jointggm.selection.rules import SELECTIONS
from jointggm.selection.stability import with_stability

_INCIDENTAL = ("checkpoint", "n_jobs", "progress", "random_state")  # These do not change the answer, given the seed.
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
    """A subclass turns a `Summary` into a `Network` in `_estimate`, and lays out its penalties in `_plane`.

    `JointGraphicalLasso` describes the parameters.
    """

    lambda1: float | None = None
    penalty_weights: Any = None
    scale: str | None = "group"
    correlation: str = "pearson"
    autocorrelation: Any = "auto"
    order: Any = None
    selection: str = "default"
    gamma: float = 0.5
    cv: Any = 5
    n_edges: int | None = None
    refit: bool = False
    checkpoint: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    progress: bool = False

    def fit(self, X: Any, y: Any = None, *, subjects: Any = None, covariates: Any = None) -> Self:
        """Estimate the networks from samples.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, p)
            NaN marks a missing cell.
        y : array-like of shape (n_rows,), optional
            Each row's group. Without it, all rows are one group.
        subjects : array-like of shape (n_rows,), optional
            Each row's subject. Resampling keeps a subject's rows together. Subjects of ten rows or more are time
            series, and each is centred and scaled on its own.
        covariates : array or data frame of shape (n_rows, c), optional
            Regressed out within each group. Columns that are not numbers are categories.
        """
        with self._working() as (team, progress):
            sample = self._sample(X, y, subjects, covariates)
            summary = self._summarise(sample, team)
            network, path = self._choose(sample, summary, team, progress)
        self._adopt(network, path, summary, named=all(isinstance(name, str) for name in getattr(X, "columns", [0])))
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
        if self.correlation != "pearson":
            raise InputError("`correlation` says how to treat rows, and does not apply to ready-made matrices.")
        with self._working() as (team, progress):
            summary, named = summarise_covariances(covariances, n_samples, self.order, self.scale)
            network, path = self._choose(None, summary := self._usable(summary), team, progress)
        self._adopt(network, path, summary, named)
        warn_about([network])
        return self

    def bootstrap(
        self,
        X: Any,
        y: Any = None,
        n_resamples: int = 200,
        *,
        subjects: Any = None,
        covariates: Any = None,
        level: float = 0.95,
    ) -> Network:
        """`network_`, with each edge's stability under the bootstrap. Pass the data that were fitted.

        Every resample is fitted at the chosen penalties. It keeps the sizes of the groups, each subject's rows,
        and stretches of autocorrelated rows. ``edges()`` gains ``stability``, the share of resamples with the
        edge, and the percentile interval ``lower`` to ``upper`` of its weight. With several groups it gains
        ``difference``, the weight less the other groups' mean, with the same three figures.
        """
        check_is_fitted(self, "network_")
        settings = options.count("n_resamples", n_resamples, least=2), options.share("level", level)
        seed = options.seed(self.random_state)
        with self._working("Resampling") as (team, progress):
            sample = self._sample(X, y, subjects, covariates)
            summary = self._summarise(sample, team)
            if summary.variables != self.network_.variables or any(
                self.network_.info[name] != value for name, value in self._settings(summary).items() if name != "notes"
            ):
                raise InputError("The bootstrap needs the data, subjects, covariates and settings of the last fit.")
            family = self._family(summary)
            journal = self._journal(sample, self.network_.weights, *settings, seed)
            if self.refit:
                family = family._replace(estimate=partial(_estimate_and_refit, family, self._unshrunk))
            units = Units(sample, summary.block_length, least=4)
            network = with_stability(family, sample, units, self.network_, *settings, seed, journal, team, progress)
        journal.discard()
        return network

    @property
    def path_(self) -> pd.DataFrame:
        """A row for each point of the search, or for the one that was given. `path_networks_` has their networks."""
        check_is_fitted(self, "network_")
        return self.network_.path()

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        """The network, whose `info` holds at least ``converged``, ``n_iter`` and the penalties."""
        raise NotImplementedError

    def _plane(self, summary: Summary) -> Plane:
        raise NotImplementedError

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        """The same edges with no penalty."""
        raise NotImplementedError

    def _judge(self, summary: Summary, network: Network, team: Team) -> Refit:
        return refit_neighbourhoods(summary, network, team)

    def _lambda2(self, summary: Summary) -> float | None:
        """None if it is to be chosen."""
        return 0.0

    def _rough(self, summary: Summary) -> dict[str, Any]:
        """Looser settings for resamples, and for the points of a search that are not chosen."""
        return {}

    def _first_start(self, summary: Summary) -> Network | None:
        return None

    def _usable(self, summary: Summary) -> Summary:
        """An estimator that lets a variable be unmeasured in some groups overrides this."""
        return summary.with_common_variables()

    def _sample(self, X: Any, y: Any, subjects: Any = None, covariates: Any = None) -> Sample:
        return make_sample(X, y, self.order, subjects, covariates)

    def _summarise(self, sample: Sample, team: Team) -> Summary:
        return self._usable(summarise(sample, Recipe(self.scale, self.correlation, self.autocorrelation), team))

    def _choose(
        self, sample: Sample | None, summary: Summary, team: Team, progress: Progress
    ) -> tuple[Network, list[Network | None]]:
        lambda1 = None if self.lambda1 is None else options.number("lambda1", self.lambda1)
        lambda2 = self._lambda2(summary)
        path = list[Network | None]()
        if lambda1 is not None and lambda2 is not None:
            if self.n_edges is not None:
                raise InputError("`n_edges` chooses the penalties, so leave `lambda1` out.")
            options.choice("selection", self.selection, SELECTIONS)
            network = self._estimate(summary, Penalties(lambda1, lambda2), self._first_start(summary), team, progress)
        else:
            wishes = Wishes(self.selection, self.gamma, self.cv, self.n_edges, options.seed(self.random_state))
            journal = self._journal(sample or summary.covariances, summary.n_samples, wishes.random_state)
            setting = self._family(summary), self._plane(summary), (lambda1, lambda2), wishes
            network, path = choose(*setting, sample, summary, journal, team, progress)
            journal.discard()
        if options.flag("refit", self.refit):
            return self._unshrunk(summary, network, team), path or [network]
        return network, path or [network]

    def _family(self, summary: Summary) -> Family:
        """It may travel to a cluster, so it carries no earlier result. Resamples inherit what the rows showed."""
        settings = self.get_params(deep=False) | {"autocorrelation": summary.block_length > 1}
        rough = self._rough(summary)
        plain = type(self)(**settings | rough)
        finish = type(self)(**settings)._estimate if rough else None
        return Family(plain._summarise, plain._estimate, plain._judge, finish)

    def _journal(self, *identity: Any) -> Journal:
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in _INCIDENTAL}
        return Journal(self.checkpoint, type(self).__name__, settings, *identity)

    def _working(self, title: str = "Fitting") -> AbstractContextManager[tuple[Team, Progress]]:
        return working(self.n_jobs, self.progress, title)

    def _adopt(self, network: Network, path: list[Network | None], summary: Summary, named: bool) -> None:
        self.path_networks_ = path
        self.n_effective_ = summary.n_effective
        self.network_ = network
        self.classes_ = summary.groups.labels
        self.means_ = summary.means
        self.__dict__.update({f"{name}_": network.info[name] for name in _REPORTED if name in network.info})
        self._dense: dict[str, Floats] = {}
        self.n_features_in_ = len(summary.variables)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(summary.variables, dtype=object)

    def _settings(self, summary: Summary) -> dict[str, Any]:
        return {
            "estimator": type(self).__name__,
            "scale": self.scale,
            "correlation": self.correlation,
        } | summary.facts()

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
        nodes |= {} if summary.measured.all() else {"measured": summary.measured.astype(float)}
        return Network(
            summary.variables,
            plain_labels(summary.groups.labels),
            pairs,
            weights,
            {name: _spread(values, weights.shape) for name, values in edge_values.items()},
            {name: _spread(values, summary.scales.shape) for name, values in nodes.items()},
            self._settings(summary) | {"weight": "partial correlation"} | info,
        )

    def _built(self, name: str, build: Callable[[], Floats]) -> Floats:
        """A dense attribute, built from the network when it is first read."""
        check_is_fitted(self, "network_")
        if name not in self._dense:
            n_entries = len(self.network_.groups) * self.n_features_in_**2
            memory.require(8.0 * n_entries, "A dense attribute", "Use `network_`, which is sparse")
            self._dense[name] = build()
        return self._dense[name]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_dense": {}} if "_dense" in state else state


def _spread(values: Floats, shape: tuple[int, ...]) -> Floats:
    return values if values.shape == shape else np.broadcast_to(values, shape)


def warn_about(networks: list[Network]) -> None:
    """Pass on the first caution of each kind."""
    cautions = {kind: text for network in reversed(networks) for kind, text in network.cautions().items()}
    for kind, text in cautions.items():
        warnings.warn(text, ConvergenceWarning if kind == "convergence" else EstimateWarning, stacklevel=3)


def _estimate_and_refit(
    family: Family,
    unshrunk: Callable[[Summary, Network, Team], Network],
    summary: Summary,
    penalties: Penalties,
    start: Network | None,
    team: Team,
    progress: Progress,
) -> Network:
    return unshrunk(summary, family.estimate(summary, penalties, None, team, progress), team)
