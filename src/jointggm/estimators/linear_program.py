"""What the estimators that solve linear programs have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.data.weights import pair_weights
from jointggm.errors import InputError, NoEstimate
from jointggm.estimators.base import NetworkEstimator, parameters, warn_about
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.family import Penalties
from jointggm.solvers.clime.outcome import Entries, Infeasible
from jointggm.solvers.simplex.state import MAX_BASIS, TooDense


@parameters
class LinearProgramEstimator(NetworkEstimator):
    """A subclass solves along descending penalties in `_solve`, and makes each answer a network in `_present`."""

    tol: float = 1e-6
    max_iter: int = 100_000

    def path(self, X: Any, y: Any, lambdas: Iterable[float]) -> list[Network]:
        """The network at each value of `lambda1`, for little more than the cost of the smallest alone.

        The estimator itself is not fitted or changed.
        """
        values = np.array([options.number("lambda1", value) for value in lambdas])
        if not len(values):
            raise InputError("A path needs at least one value of `lambda1`.")
        order = np.argsort(-values, kind="stable")
        with self._working() as (team, progress):
            networks = self._estimate_path(self._summarise(self._sample(X, y), team), values[order], team, progress)
        warn_about(networks)
        return [networks[n] for n in np.argsort(order)]

    def _solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        raise NotImplementedError

    def _present(self, summary: Summary, entries: Entries, info: dict[str, Any]) -> Network:
        raise NotImplementedError

    def _estimate(
        self, summary: Summary, penalties: Penalties, start: Network | None, team: Team, progress: Progress
    ) -> Network:
        return self._estimate_path(summary, np.array([penalties.lambda1]), team, progress)[0]

    def _estimate_path(self, summary: Summary, lambdas: Floats, team: Team, progress: Progress) -> list[Network]:
        tol = options.number("tol", self.tol, positive=True)
        options.count("max_iter", self.max_iter)
        weights = None if self.penalty_weights is None else pair_weights(self.penalty_weights, summary.variables)
        try:
            answers = self._solve(summary, lambdas, weights, team, progress)
        except Infeasible as failure:
            cause = "a covariance is singular" + " or `penalty_weights` forbids too much" * (weights is not None)
            raise NoEstimate(
                f"`lambda1` = {lambdas[-1]:g} is infeasible: because {cause}, no value below {failure.bound:.4g} "
                f"has a solution. `lambda1` = {failure.feasible:g} works."
            ) from None
        except TooDense:
            raise NoEstimate(
                f"At `lambda1` = {lambdas[-1]:g} one program's answer passes the limit of {MAX_BASIS:,} non-zero "
                "entries. Raise `lambda1`."
            ) from None
        return [
            self._present(summary, entries, {"lambda1": float(lambda1)} | _verdict(entries, tol))
            for lambda1, entries in zip(lambdas, answers, strict=True)
        ]


def _verdict(entries: Entries, tol: float) -> dict[str, Any]:
    primal, dual, relative_gap, gap = entries.certificate
    verdict = {"converged": all(figure <= tol for figure in (primal, dual, relative_gap)), "n_iter": entries.n_pivots}
    return verdict | {"dual_gap": gap, "primal_infeasibility": primal, "dual_infeasibility": dual}
