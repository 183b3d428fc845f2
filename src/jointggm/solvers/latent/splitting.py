"""The sure method: ADMM on Θ = Ω − L, with a metric that follows the estimate, under Anderson's acceleration.

Each step takes two eigendecompositions for each group, but their number hardly depends on the conditioning.
"""

import math

import numpy as np

from jointggm.arrays import Floats, SparseStack, low_rank_root
from jointggm.runtime.threads import Team
from jointggm.solvers.anderson import Anderson
from jointggm.solvers.descent.workspace import make_workspace
from jointggm.solvers.glasso.certificate import Certificate, error_units, made_definite, proximal_step
from jointggm.solvers.glasso.start import first_block
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.latent.certificate import certify
from jointggm.solvers.latent.factors import all_loadings, inverses, outer
from jointggm.solvers.latent.state import LatentProblem
from jointggm.solvers.nodes.splitting import likelihood_prox

MEMORY = 10
_REVIEWS = (3, 8, 16, 32, 64, 128, 256, 512)  # The steps at which the metric may change.
_BALANCE = 2.0  # In the metric, Ω is kept so many times as large as G.
_PATIENCE = 200


class Splitting:
    """Entry (i, j) of group k has the curvature w_k v_ki v_kj. The state is Ω + G / (v_i v_j), and L."""

    def __init__(self, problem: LatentProblem, start: SparseStack | None, team: Team) -> None:
        self._problem = problem
        n_groups, size, _ = problem.covariances.shape
        self._block, _ = first_block(Problem(*problem[:5]), np.arange(size), None, team)
        self._workspaces = [make_workspace(n_groups, self._block.samples.shape[2]) for _ in range(team.size)]
        self._anderson = Anderson(2 * problem.covariances.size, MEMORY)
        self._count = 0
        self._best = math.inf, 0  # The last residual that was a clear record, and its step.
        if start is None:
            start = SparseStack.from_dense(np.eye(size) / problem.variances()[:, None])
        sparse = start.to_dense()
        self.loadings = all_loadings(problem.shifted(), start)
        duals = inverses(start) + outer(self.loadings) - problem.covariances
        self._use_metric(1.0 / start.diagonal)
        self._state = np.array([sparse + duals / self._units**2, outer(low_rank_root(sparse, self.loadings))])

    def step(self, team: Team) -> float:
        self._count += 1
        self._precision = self._penalty_prox(team)
        sparse = self._precision.to_dense()
        if self._count in _REVIEWS:
            self._review(sparse)
        point, low_rank = self._state
        scaled_duals = point - sparse
        marginal = likelihood_prox(sparse - low_rank - scaled_duals, self._problem.covariances, self._units, team)
        low_rank = self._trace_prox(sparse - marginal - scaled_duals, team)
        image = np.array([marginal + low_rank + scaled_duals, low_rank])
        residual = (image - self._state) * self._units
        self._state = self._anderson.next_point(image, residual)
        length = math.sqrt(np.vdot(residual, residual))
        if length < 0.8 * self._best[0]:
            self._best = length, self._count
        return length * float(error_units(self._block).max())

    def has_stalled(self) -> bool:
        return self._best[0] < 1e-13 or self._count > self._best[1] + _PATIENCE

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate:
        self.loadings = all_loadings(self._problem.shifted(), made_definite(self._precision)[0])
        return certify(self._problem, self._block, self.loadings, team, self._workspaces)

    def _use_metric(self, metric: Floats) -> None:
        self._metric = metric
        self._block.variances[: metric.shape[1]] = metric.T
        roots = np.sqrt(metric)
        self._units = roots[:, None] * roots[:, :, None]

    def _review(self, sparse: Floats) -> None:
        """Fit the metric to the estimate, and keep Ω, G and L."""
        duals = (self._state[0] - sparse) * self._units**2
        metric = 1.0 / np.maximum(self._precision.diagonal, 1.0 / self._problem.variances())
        units = np.sqrt(metric[:, None] * metric[:, :, None])
        ratio = _BALANCE * np.linalg.norm(duals / units) / np.linalg.norm(sparse * units)
        metric *= math.sqrt(max(ratio, 1e-4))
        if np.abs(np.log(metric / self._metric)).mean() > 0.15:
            self._use_metric(metric)
            self._state = np.array([sparse + duals / self._units**2, self._state[1]])
            self._anderson.forget()

    def _penalty_prox(self, team: Team) -> SparseStack:
        """The point is posed as a gradient step from its own diagonal."""
        block = self._block
        point = self._state[0]
        size = point.shape[1]
        block.sizes[:] = 0
        block.diagonal[:] = point.diagonal(axis1=1, axis2=2).T
        block.covariances[:, :, :size] = self._problem.covariances + point * (1.0 - np.eye(size)) * self._units**2
        return proximal_step(self._problem.penalty, block, team.for_work(point.size), self._workspaces)

    def _trace_prox(self, point: Floats, team: Team) -> Floats:
        """Overwrites the point."""

        def solve(k: int) -> None:
            charges = self._problem.mu / (self._problem.weights[k] * self._metric[k])
            values, vectors = np.linalg.eigh(point[k] * self._units[k] - np.diag(charges))
            root = vectors[:, values > 0.0] * np.sqrt(values[values > 0.0])
            np.divide(root @ root.T, self._units[k], out=point[k])

        team.for_work(100.0 * point.size).map(solve, range(len(point)))
        return point
