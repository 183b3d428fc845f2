"""What the methods that solve linear programs have in common."""

import numpy as np

from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.data.weights import pair_weights
from jointggm.errors import NoEstimate
from jointggm.models.base import model
from jointggm.models.penalised import PenalisedModel
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.clime.outcome import Entries, Infeasible
from jointggm.solvers.simplex.state import MAX_BASIS, TooDense


@model
class LinearProgramModel(PenalisedModel):
    tol: float = 1e-6
    max_iter: int = 100_000

    def solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        """The programs' answers along descending values of λ1."""
        raise NotImplementedError

    def network(self, summary: Summary, entries: Entries, certificate: Certificate) -> Network:
        raise NotImplementedError

    def fit(self, summary: Summary, team: Team, progress: Progress = silent, start: Network | None = None) -> Network:
        return self.fit_path(summary, np.array([self.penalty_value()]), team, progress)[0]

    def fit_path(self, summary: Summary, lambdas: Floats, team: Team, progress: Progress) -> list[Network]:
        """`lambdas` descend."""
        weights = None if self.penalty_weights is None else pair_weights(self.penalty_weights, summary.variables)
        try:
            answers = self.solve(summary, lambdas, weights, team, progress)
        except Infeasible as failure:
            other_cause = "" if weights is None else " or `penalty_weights` forbids too much"
            raise NoEstimate(
                f"`lambda1` = {lambdas[-1]:g} is infeasible: because a covariance is singular{other_cause}, no value "
                f"below {failure.bound:.4g} has a solution. `lambda1` = {failure.feasible:g} works."
            ) from None
        except TooDense:
            raise NoEstimate(
                f"At `lambda1` = {lambdas[-1]:g} one program's answer passes the limit of {MAX_BASIS:,} non-zero "
                "entries. Raise `lambda1`."
            ) from None
        return [
            self.at((float(lambda1),)).network(summary, entries, self._certificate(entries))
            for lambda1, entries in zip(lambdas, answers, strict=True)
        ]

    def _certificate(self, entries: Entries) -> Certificate:
        primal, dual, relative_gap, gap = entries.certificate
        converged = all(figure <= self.tol for figure in (primal, dual, relative_gap))
        return Certificate(converged, entries.n_pivots, gap, primal_infeasibility=primal, dual_infeasibility=dual)
