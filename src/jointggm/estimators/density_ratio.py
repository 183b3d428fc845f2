"""The density ratio."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.data.preparation import FROM_ROWS
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.data.weights import pair_weights, weighted
from jointggm.errors import InputError, NoEstimate, listing
from jointggm.estimators.base import parameters
from jointggm.estimators.difference import DifferenceEstimator
from jointggm.network import Network
from jointggm.runtime import memory
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.differences import refit_features
from jointggm.selection.family import Penalties, Plane, Refit
from jointggm.solvers.ratio.features import Features, Monomials, Tabulated
from jointggm.solvers.ratio.newton import lengths
from jointggm.solvers.ratio.solve import Unbounded, solve_ratio

MAX_DEGREE = 8
MAX_TABLE = 250_000_000  # The values of a user's features in one group: 2 GB.


@parameters
class DensityRatio(DifferenceEstimator):
    """The change between two groups, as a sparse model of the ratio of their densities (Liu and others 2014).

    With ``p_case(x) / p_reference(x) ∝ exp(Σ_{u≤v} θ_uv' f(x_u, x_v))``, it minimises::

        − mean_case θ'f + log mean_reference exp(θ'f) + (ridge / 2) ‖θ‖² + λ1 Σ_{u≤v} ‖θ_uv‖₂

    It is not symmetric in the groups: the reference should be the more spread out one.

    Parameters
    ----------
    lambda1 : float, optional
        The larger, the fewer edges.
    ridge : float, default=0.1
        With 0, a small `lambda1` has no solution.
    features : {"gaussian", "polynomial"} or callable, default="gaussian"
        ``x_u x_v``; every ``x_u^a x_v^b`` up to `degree`, which sees changes in non-Gaussian dependence; or a
        function of two columns, u ≤ v, on the fitted scale, that returns shape (n_rows,) or (n_rows, m).
    degree : int, default=4
    reference : label, optional
        The denominator. The default is the first of `classes_`.
    tol : float, default=1e-3
        The fit stops when it has proved that no entry is further than this from the optimum. With no ridge,
        it stops when the least subgradient is below ``tol / 10,000``.
    max_iter : int, default=1000
        The most Newton steps.
    Others
        As for `DifferentialClime`. `correlation` may be "pearson" or "normal-scores". It uses the complete rows.

    Attributes
    ----------
    delta_ : ndarray of shape (p, p)
        For Gaussian features only: Ω_case − Ω_reference, on the fitted scale.
    theta_ : ndarray of shape (p, p, m)
        θ_uv for u ≤ v. Polynomial features are in the order (a, b) = (1, 1), (1, 2), … (2, 1), …
    network_ : Network
        One group, "CASE minus REFERENCE". Its weights are the entries of Δ, or for other features ‖θ_uv‖₂.
    effective_sample_size_ : float
        Of the reference rows under the importance weights. A warning says when it has collapsed.
    case_, reference_, classes_, lambda1_, converged_, dual_gap_, error_bound_, n_iter_

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=30, n_samples=500, random_state=0)
    >>> jg.DensityRatio(lambda1=0.2).fit(data.X, data.y).delta_.shape
    (30, 30)
    """

    ridge: float = 0.1
    features: str | Callable[[Floats, Floats], Any] = "gaussian"
    degree: int = 4
    tol: float = 1e-3
    max_iter: int = 1000

    @property
    def delta_(self) -> Floats:
        if hasattr(self, "network_") and self.network_.info["features"] != "gaussian":
            raise AttributeError("Only Gaussian features give `delta_`. See `theta_` and `network_`.")
        return super().delta_

    @property
    def theta_(self) -> Floats:
        def build() -> Floats:
            names = [name for name in self.network_.edge_values if name.startswith("_theta")]
            return np.dstack([np.triu(self.network_.stack(name).to_dense()[0]) for name in names])

        return self._built("theta", build)

    def _sample(self, X: Any, y: Any, subjects: Any = None, covariates: Any = None) -> Sample:
        """Features need whole rows. A variable that a group lacks altogether does not count against them."""
        if self.correlation not in FROM_ROWS:
            raise InputError(f"The density ratio works on rows, so `correlation` must be one of {listing(FROM_ROWS)}.")
        sample = super()._sample(X, y, subjects, covariates)
        missing = np.isnan(sample.values)
        if missing.any():
            is_common = ~np.any([missing[rows].all(axis=0) for rows in sample.members()], axis=0)
            kept = np.flatnonzero(~missing[:, is_common].any(axis=1))
            if np.bincount(sample.codes[kept], minlength=len(sample.groups.labels)).min() < 2:
                raise InputError(
                    "The density ratio needs complete rows, and a group has fewer than two. Use differential CLIME."
                )
            note = f"Left out {len(missing) - len(kept):,} rows with missing cells: this method needs whole rows."
            sample = sample.take(kept)._replace(notes=(*sample.notes, *[note] * (len(kept) < len(missing))))
        return sample

    def _usable(self, summary: Summary) -> Summary:
        if summary.rows is None:
            raise InputError("The density ratio needs the rows themselves, and cannot work from covariances.")
        return super()._usable(summary)

    def _plane(self, summary: Summary) -> Plane:
        if self.features == "gaussian":
            return super()._plane(summary)
        reference, target = self._both(summary, Team())
        change = lengths(target - reference.sums(np.full(reference.n_rows, 1.0 / reference.n_rows)))
        return Plane(float(change.max()), max(0.25 * summary.n_effective.sum() / target.shape[1], 1.0))

    def _judge(self, summary: Summary, network: Network, team: Team) -> Refit:
        if self.features == "gaussian":
            return super()._judge(summary, network, team)
        variables, places = np.unique(np.append(network.pairs, 0), return_inverse=True)
        size = len(variables)
        u, v = places[:-1].reshape(-1, 2).T
        numbers = [_pair_numbers(touched := np.union1d(u, v), touched, size), _pair_numbers(u, v, size)]

        def features(rows: Floats) -> tuple[Floats, Floats]:
            own = self._features(rows[:, variables])
            singles, paired = (own.of(some).reshape(-1, len(rows)) for some in numbers)
            return singles.T, paired.T

        return refit_features(summary, len(u), features)

    def _unshrunk(self, summary: Summary, network: Network, team: Team) -> Network:
        """This loss overshoots with no penalty, so Gaussian features use the D-trace loss. Others keep the ridge."""
        if self.features == "gaussian":
            return super()._unshrunk(summary, network, team)
        size = len(summary.variables)
        l1 = np.full(math.comb(len(summary.variables) + 1, 2), np.inf)
        singles = np.union1d(network.pairs, np.flatnonzero(network.node_values["weight"][0]))
        l1[_pair_numbers(network.pairs[:, 0], network.pairs[:, 1], size)] = l1[
            _pair_numbers(singles, singles, size)
        ] = 0.0
        return self._fit(summary, l1, {**network.info, "refit": True}, None, team)

    def _parts(self, delta: SparseStack) -> dict[str, SparseStack]:
        return {"_theta0": SparseStack(delta.pairs, -delta.values, -0.5 * delta.diagonal)}

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        u, v = np.triu_indices(len(summary.variables))
        weights = 1.0 if self.penalty_weights is None else pair_weights(self.penalty_weights, summary.variables)[u, v]
        return self._fit(
            summary, weighted(penalties.lambda1, np.full(len(u), weights)), {"lambda1": penalties.lambda1}, start, team
        )

    def _both(self, summary: Summary, team: Team) -> tuple[Features, Floats]:
        """The reference group's features, and their means in the case group."""
        size = len(summary.variables)
        width = 1 if self.features != "polynomial" else options.count("degree", self.degree, 2) ** 2 / 2
        memory.require(
            size**2 * (60.0 + 16.0 * min(width, MAX_DEGREE**2)),
            f"The density ratio on {size:,} variables",
            "Fit fewer variables",
        )
        reference, case = team.map(self._features, [(summary.rows or [])[k] for k in self._roles(summary)])
        return reference, case.sums(np.full(case.n_rows, 1.0 / case.n_rows))

    def _fit(self, summary: Summary, l1: Floats, info: dict[str, Any], start: Network | None, team: Team) -> Network:
        lambda1 = info["lambda1"]
        ridge = options.number("ridge", self.ridge)
        size = len(summary.variables)
        tol = options.number("tol", self.tol, positive=True)
        max_iter = options.count("max_iter", self.max_iter)
        reference, target = self._both(summary, team)
        goal = tol * (0.5 * ridge or 1e-4)
        u, v = np.triu_indices(size)
        try:
            fit = solve_ratio(reference, target, l1, ridge, goal, max_iter, team, _thetas(start) if start else None)
        except Unbounded:
            raise NoEstimate(
                f"The objective is unbounded at `lambda1` = {lambda1:g}: no weighting of the reference rows comes "
                "that near the case group. Raise `lambda1`, or use a `ridge` above 0."
            ) from None
        u = u[fit.pairs]
        v = v[fit.pairs]
        is_gaussian = self.features == "gaussian"
        sizes = -fit.theta[:, 0] * (1 + (u == v)) if is_gaussian else lengths(fit.theta)
        values = np.column_stack([sizes, fit.theta])
        diagonal = np.zeros((1 + target.shape[1], size))
        diagonal[:, u[u == v]] = values[u == v].T
        layers = SparseStack.from_unordered(np.column_stack([u, v])[u != v], values[u != v], diagonal)
        info |= {"features": self.features if isinstance(self.features, str) else "custom"}
        info |= {"ridge": ridge, "converged": fit.violation <= goal, "n_iter": fit.n_steps}
        info |= {"dual_gap": fit.gap, "error_bound": 2.0 * fit.violation / ridge if fit.gap < np.inf else np.inf}
        info |= {"effective_sample_size": float(1.0 / (fit.weights @ fit.weights))}
        info |= {} if is_gaussian else {"weight": "size of change"}
        thetas = {f"_theta{n}": layers.only(1 + n) for n in range(target.shape[1])}
        return self._difference_network(summary, layers.only(0), info, **thetas)

    def _features(self, rows: Floats) -> Features:
        if callable(self.features):
            return Tabulated(_tabulate(self.features, rows))
        if options.choice("features", self.features, ("gaussian", "polynomial")) == "gaussian":
            return Monomials(rows, None)
        if options.count("degree", self.degree, least=2) > MAX_DEGREE:
            raise InputError(f"`degree` must be at most {MAX_DEGREE}, not {self.degree}.")
        return Monomials(rows, self.degree)


def _pair_numbers(u: Ints, v: Ints, size: int) -> Ints:
    """As `numpy.triu_indices` numbers the pairs u ≤ v."""
    return u * (2 * size - u - 1) // 2 + v


def _thetas(network: Network) -> tuple[Ints, Floats]:
    """The numbers of the pairs that are not zero, and their θ."""
    size = len(network.variables)
    stacks = [network.stack(name) for name in network.edge_values if name.startswith("_theta")]
    u, v = np.vstack([network.pairs, np.arange(size)[:, None].repeat(2, axis=1)]).T
    theta = np.column_stack([np.append(stack.values, stack.diagonal) for stack in stacks])
    return _pair_numbers(u, v, size)[theta.any(axis=1)], theta[theta.any(axis=1)]


def _tabulate(function: Callable[[Floats, Floats], Any], rows: Floats) -> Floats:
    columns = rows.T.copy()
    pairs = np.column_stack(np.triu_indices(rows.shape[1]))
    columns.flags.writeable = False
    shape = np.shape(function(columns[0], columns[0]))
    if len(shape) not in (1, 2) or shape[0] != len(rows) or 0 in shape:
        raise InputError(
            f"`features` must return a value or a row for each of the {len(rows)} rows, not shape {shape}."
        )
    if len(pairs) * np.prod(shape) > MAX_TABLE:
        raise InputError(f"`features` would give more than the limit of {MAX_TABLE:,} values. Fit fewer variables.")
    table = np.empty((len(pairs), np.prod(shape) // len(rows), len(rows)))
    for block, (u, v) in zip(table, pairs, strict=True):
        block[:] = np.transpose(function(columns[u], columns[v]))
    if not np.isfinite(table).all():
        raise InputError("`features` returned a missing or infinite value.")
    return table
