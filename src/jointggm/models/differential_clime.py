"""Differential CLIME."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointggm import citations, options
from jointggm.arrays import Floats
from jointggm.data.summary import Summary
from jointggm.models.base import model
from jointggm.models.difference import DifferenceModel, difference_network
from jointggm.models.linear_program import LinearProgramModel
from jointggm.results.network import Network
from jointggm.results.records import Certificate
from jointggm.runtime.threads import Progress, Team
from jointggm.solvers.clime.difference import solve_difference
from jointggm.solvers.clime.mirror import smaller_of_mirrored
from jointggm.solvers.clime.outcome import Entries
from jointggm.solvers.clime.sandwich import Sandwich


@model
class DifferentialClimeModel(LinearProgramModel, DifferenceModel):
    """Minimises ‖Δ‖₁ subject to ‖S_0 Δ S_1 − (S_0 − S_1)‖∞ ≤ λ1."""

    symmetric: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        options.flag("symmetric", self.symmetric)

    def solve(
        self, summary: Summary, lambdas: Floats, weights: Floats | None, team: Team, progress: Progress
    ) -> list[Entries]:
        reference, case = self.roles(summary)
        operator = Sandwich(summary.covariances[reference], summary.covariances[case], bool(self.symmetric))
        return solve_difference(operator, lambdas, weights, self.max_iter, team, progress)

    def network(self, summary: Summary, entries: Entries, certificate: Certificate) -> Network:
        if self.symmetric:  # Only the upper triangle was solved for.
            layers, rows, columns, values, *rest = entries
            both = np.tile(layers, 2), np.append(rows, columns), np.append(columns, rows), np.tile(values, 2)
            entries = Entries._make([*both, *rest])
        delta = smaller_of_mirrored(entries, 1, len(summary.variables))
        return difference_network(summary, self.record(summary, certificate), delta)

    def parameters(self, summary: Summary) -> dict[str, Any]:
        return {"symmetric": bool(self.symmetric)}

    @classmethod
    def describe(cls, parameters: Mapping[str, Any]) -> tuple[str, str]:
        return "differential CLIME", citations.ZHAO
