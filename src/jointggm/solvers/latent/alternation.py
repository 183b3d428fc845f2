"""The quick method: a sweep of the graphical lasso on S − F F', then the best F, under Anderson's acceleration.

It takes about five eigendecompositions for each group in all. But it can overshoot or crawl where μ Ω is large or Ω
is dense, and then it gives up.
"""

import math

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime.threads import Team
from jointggm.solvers.anderson import Anderson
from jointggm.solvers.descent.workspace import make_workspace
from jointggm.solvers.glasso.certificate import Certificate, error_units
from jointggm.solvers.glasso.method import Setup, Sweeps
from jointggm.solvers.glasso.start import Start, first_block
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.latent.certificate import certify
from jointggm.solvers.latent.expansion import Expansion
from jointggm.solvers.latent.factors import are_definite, inverses, outer, principal_loadings, stacked
from jointggm.solvers.latent.state import LatentProblem

_MEMORY = 6
_WINDOW = 8  # It gives up unless so many steps cut the residual
_LEAST_GAIN = 4.0  # by this factor.
_TRUST = 0.9  # One step takes at most this share of W, in any direction.
_SAFE_LENGTH = 0.03  # A step from a residual this short needs no such check.
_REACH = 0.5  # An expansion serves while the square of W's move is within this share of the residual.
_CAUTION = 8.0  # The bound is looser than the residual, and a certificate that fails costs several steps.


class Alternation:
    def __init__(self, problem: LatentProblem, start: SparseStack | None, team: Team) -> None:
        self._problem = problem
        self._shifted = problem.shifted()
        n_groups, size, _ = problem.covariances.shape
        self._expansions: dict[int, Expansion] = {}  # By group.
        if start is None:
            groups = zip(self._shifted, problem.variances(), strict=True)
            self.loadings = stacked([principal_loadings(*group) for group in groups])
        else:
            first = inverses(start)
            self._expand(first)
        self._common = outer(self.loadings)  # F F', as the sweeps see it.
        remainder = Problem(problem.covariances - self._common, *problem[1:5])
        self._block, stiffness = first_block(remainder, np.arange(size), start and Start(start), team)
        self._conditional = self._block.covariances[:, :, :size]  # W
        if start is not None:
            self._set_conditional(first)
        self._workspaces = [make_workspace(n_groups, self._block.samples.shape[2]) for _ in range(team.size)]
        setup = Setup(self._block, self._workspaces, stiffness, careful=False, warm=start is not None)
        self._sweeps = Sweeps(problem.penalty, setup)
        self._anderson = Anderson(self._common.size, _MEMORY)
        self._pending: tuple[Floats, Floats] | None = None  # The best F F' after the last sweep, and its residual.
        self._lengths: list[float] = []  # Of the residuals.

    def step(self, team: Team) -> float:
        if self._pending is not None and not self._move_toward(self._anderson.next_point(*self._pending)):
            return math.nan
        expected = self._sweeps.step(team)
        if math.isnan(expected) or self._block.diagonal.min() <= 0.0:
            return math.nan
        common, residual = np.empty((2, *self._common.shape))
        try:
            for k in range(len(common)):
                common[k], residual[k] = self._best_common(k)
        except np.linalg.LinAlgError:
            return math.nan
        self._pending = common, residual
        self._lengths.append(math.sqrt(np.vdot(residual, residual)))
        return _CAUTION * (expected + self._lengths[-1] * float(error_units(self._block).max()))

    def has_stalled(self) -> bool:
        lengths = [length for length in self._lengths if length]  # With no factor, the sweeps are all that is left.
        if len(lengths) <= _WINDOW + 2 or not self._lengths[-1]:
            return self._sweeps.has_stalled()
        return _LEAST_GAIN * min(lengths[-_WINDOW:]) > min(lengths[2:-_WINDOW])

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate:
        self._expand(self._conditional)
        return certify(self._problem, self._block, self.loadings, team, self._workspaces)

    def _expand(self, conditional: Floats) -> None:
        """Find the best loadings for this W exactly."""
        self._expansions = {k: Expansion(self._shifted[k], own) for k, own in enumerate(conditional)}
        self.loadings = stacked([expansion.loadings for expansion in self._expansions.values()])

    def _best_common(self, k: int) -> tuple[Floats, Floats]:
        """Group k's best F F' for the present W, and its change on the scale of Ω."""
        roots = np.sqrt(self._block.diagonal[:, k])
        units = np.outer(roots, roots)
        common = None
        if self._lengths:
            move = self._conditional[k] - self._expansions[k].conditional
            scaled = move * units
            if np.vdot(scaled, scaled) <= _REACH * self._lengths[-1] / math.sqrt(len(self._common)):
                common = self._expansions[k].after(move)
        if common is None:
            self._expansions[k] = Expansion(self._shifted[k], self._conditional[k])
            common = self._expansions[k].common
        return common, (common - self._common[k]) * units

    def _move_toward(self, target: Floats) -> bool:
        """Take F F' as far as leaves the next sweep a bounded problem. False if no step does."""
        change = target - self._common
        share = 1.0
        while self._lengths[-1] > _SAFE_LENGTH and not are_definite(_TRUST * self._conditional - share * change):
            share /= 2.0
            if share < 0.01:
                return False
        if share < 1.0:
            self._anderson.forget()
            self._set_conditional(self._conditional - share * change)
            target = self._common + share * change
        self._common = target
        np.subtract(self._problem.covariances, target, out=self._block.samples[:, :, : target.shape[1]])
        return True

    def _set_conditional(self, conditional: Floats) -> None:
        self._conditional[:] = conditional
        self._block.variances[: conditional.shape[1]] = conditional.diagonal(axis1=1, axis2=2).T
