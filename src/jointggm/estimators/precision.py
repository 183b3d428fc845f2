"""What the estimators of precision matrices have in common."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from jointggm.arrays import Floats, SparseStack
from jointggm.data.groups import factorize, plain_labels
from jointggm.data.preparation import Recipe, summarise
from jointggm.data.rows import numeric_rows
from jointggm.data.sample import make_sample
from jointggm.data.summary import Summary
from jointggm.errors import EstimateWarning, InputError, NoEstimate, listing
from jointggm.estimators.base import NetworkEstimator
from jointggm.network import Network
from jointggm.runtime.lapack import invert, log_determinant
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.solve import Unbounded, solve_on_support
from jointggm.solvers.sparse import which_are_definite

_REFIT_LIMITS = 1e-4, 500  # Its accuracy, and its sweeps.


class PrecisionEstimator(NetworkEstimator):
    """An estimator whose network holds a precision matrix for each group."""

    @property
    def precision_(self) -> Floats:
        """Each group's precision matrix, in the data's units."""
        return self._built("precision", lambda: self._in_data_units().to_dense())

    @property
    def covariance_(self) -> Floats:
        """The inverse of each precision matrix."""
        return self._built("covariance", self._inverses)

    @property
    def partial_correlation_(self) -> Floats:
        """Each group's partial correlations, with ones on the diagonal."""
        return self._built("partial", lambda: self.network_.stack().to_dense() + np.eye(self.n_features_in_))

    def score(self, X: Any, y: Any = None, *, subjects: Any = None, covariates: Any = None) -> float:
        """The mean Gaussian log-likelihood of held-out rows' observed cells, each row under the model of its group.

        Rows are centred on the fitted means, or after `fit_covariances` on their own group's. Ranks, covariates
        and the scaling of subjects are worked out from the held-out rows themselves.
        """
        if caution := self._indefinite():
            warnings.warn(f"{caution} Its score is -inf.", EstimateWarning, stacklevel=2)
            return -math.inf
        total = n_rows = 0.0
        for k, rows in self._held_out(X, y, subjects, covariates):
            precision = self.network_.stack("precision").only(k).to_dense()[0]
            missing = np.isnan(rows)
            pulls = np.nan_to_num(rows) @ precision
            patterns = np.unique(missing, axis=0, return_inverse=True)
            cells = (~missing).sum(axis=0) @ np.log(2.0 * math.pi * self.network_.node_values["scale"][k] ** 2)
            total += len(rows) * log_determinant(precision.copy()) - np.vdot(pulls, np.nan_to_num(rows)) - cells
            for number, gone in enumerate(patterns[0]):  # Integrate the missing cells out.
                if gone.any():
                    own = pulls[patterns[1].ravel() == number][:, gone].T
                    block = precision[np.ix_(gone, gone)]
                    total += np.vdot(own, np.linalg.solve(block, own)) - own.shape[1] * np.linalg.slogdet(block)[1]
            n_rows += len(rows)
        return float(0.5 * total / n_rows)

    def _held_out(self, X: Any, y: Any, subjects: Any, covariates: Any) -> Iterator[tuple[int, Floats]]:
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
        if self.network_.info["series"] and subjects is None:
            raise InputError("The model was fitted on subjects' series, so it needs `subjects`.")
        if self.network_.info["adjusted"] and covariates is None:
            raise InputError("The model was adjusted for covariates, so it needs `covariates`.")
        if self.correlation != "pearson" or self.network_.info["series"] or self.network_.info["adjusted"]:
            recipe = Recipe(None, "pearson" if self.correlation == "pearson" else "normal-scores", False)
            own = summarise(make_sample(values, codes, None, subjects, covariates), recipe, Team())
            parts = [np.where(own.seen(k), rows, np.nan) for k, rows in enumerate(own.rows or [])]
        else:
            parts = [values[codes == code] for code in range(len(labels))]
        for label, rows in zip(labels, parts, strict=True):
            k = index[label]
            nodes = self.network_.node_values
            means = np.ma.masked_invalid(rows).mean(axis=0).filled(0.0) if self.means_ is None else self.means_[k]
            yield (
                k,
                np.where(
                    nodes["measured"][k] if "measured" in nodes else True, (rows - means) / nodes["scale"][k], np.nan
                ),
            )

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        """Each group's maximum likelihood on its own edges, which frees any that were fused."""
        values = np.zeros(network.weights.shape)
        diagonal = np.empty(summary.scales.shape)
        size = len(summary.variables)
        keys = network.pairs @ [size, 1]
        errors = []
        for k, label in enumerate(summary.groups.labels):
            try:
                fit = solve_on_support(
                    summary.source, k, network.pairs[network.weights[:, k] != 0.0], *_REFIT_LIMITS, team
                )
            except Unbounded:
                fit = None
            if fit is None or not fit.error < math.inf:
                raise NoEstimate(
                    f"Without shrinkage, group {str(label)!r} has no estimate: its rows are too few or too "
                    "dependent for these edges. Raise `lambda1`, or do without `refit`."
                )
            values[np.searchsorted(keys, fit.precision.pairs @ [size, 1]), k] = fit.precision.values[:, 0]
            diagonal[k] = fit.precision.diagonal[0]
            errors.append(fit.error)
        info = {
            **network.info,
            "refit": True,
            "fuses": False,
            "converged": network.info["converged"] and max(errors) <= 1e-3,
        }
        info |= {"positive_definite": True, "indefinite_groups": []} if "positive_definite" in info else {}
        scores = {name: values for name, values in network.node_values.items() if name == "score"}
        precision = SparseStack(network.pairs, values, diagonal)
        return self._precision_network(summary, precision, info, scores, **self._parts(network, precision))

    def _parts(self, network: Network, precision: SparseStack) -> dict[str, SparseStack]:
        """What else goes with the refitted `precision` of a network."""
        return {}

    def _precision_network(
        self,
        summary: Summary,
        precision: SparseStack,
        info: dict[str, Any],
        node_values: dict[str, Floats] | None = None,
        **parts: SparseStack,
    ) -> Network:
        # Where an indefinite estimate's diagonal is not positive, the least that a true one can be stands in.
        least = 1.0 / summary.variances
        diagonal = np.where(precision.diagonal > 0.0, precision.diagonal, least)
        weights = 0.0 - precision.rescaled(diagonal**-0.5).values  # Negation would write -0.0.
        stacks = {"precision": precision} | parts
        edge_values = {name: stack.values for name, stack in stacks.items()}
        node_values = {name: stack.diagonal for name, stack in stacks.items()} | (node_values or {})
        return self._network(summary, precision.pairs, weights, info, edge_values, node_values)

    def _indefinite(self) -> str | None:
        check_is_fitted(self, "network_")
        return self.network_.cautions().get("definiteness")

    def _in_data_units(self) -> SparseStack:
        return self.network_.stack("precision").rescaled(1.0 / self.network_.node_values["scale"])

    def _inverses(self) -> Floats:
        if caution := self._indefinite():
            raise InputError(f"{caution} It has no covariance.")
        matrices = self._in_data_units().to_dense()
        for matrix in matrices:
            invert(matrix)
        return matrices


def definiteness(precision: SparseStack, summary: Summary) -> dict[str, Any]:
    """The `info` of an estimate that need not be positive definite."""
    labels = plain_labels(summary.groups.labels)
    failing = [label for label, holds in zip(labels, which_are_definite(precision), strict=True) if not holds]
    return {"positive_definite": not failing, "indefinite_groups": failing}
