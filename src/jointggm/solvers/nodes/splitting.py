"""Douglas-Rachford splitting between the likelihood and the whole penalty.

It is slower than the sweeps, but sure. It takes over when they give up, and does all of q = ∞. There μ sets
hard limits on the links, so sweeps with μ fixed would leave all the ill conditioning to the steps in μ.
"""

import math

import numpy as np

from jointggm.arrays import Floats
from jointggm.runtime import memory
from jointggm.runtime.threads import Team
from jointggm.solvers.anderson import Anderson
from jointggm.solvers.glasso.certificate import Certificate, columns_as_stack
from jointggm.solvers.glasso.method import Setup
from jointggm.solvers.nodes.prox import NodePenalty, NodeProx

_ROUGH_PASSES = 20
_MEMORY = 8
_REVIEWS = (3, 8, 16, 32, 64, 128, 256, 512)  # The iterations at which the metric may change.


class Splitting:
    """Entry (i, j) of group k has the curvature w_k v_ki v_kj, and v follows the estimate's own scale."""

    def __init__(self, nodes: NodePenalty, setup: Setup) -> None:
        block = self._block = setup.block
        size, n_groups = block.diagonal.shape
        job = f"A node penalty on {size:,} connected variables in {n_groups:,} groups"
        memory.require(8.0 * size**2 * (2 * _MEMORY + 12) * n_groups, job)
        self._prox = NodeProx(nodes, block, setup.workspaces)
        self._samples = block.samples[:, :, :size]
        self._variances = self._samples.diagonal(axis1=1, axis2=2)
        self._use_metric(self._variances)
        self._point = columns_as_stack(block).to_dense()
        self._anderson = Anderson(self._point.size, _MEMORY)
        block.sizes[:] = 0
        self._length = math.inf
        self._count = 0  # Of the last residual, and of the iterations.

    def step(self, team: Team) -> float:
        sparse = self._penalty_prox(team)
        smooth = likelihood_prox(2.0 * sparse - self._point, self._samples, self._units, team)
        residual = (smooth - sparse) * self._units * np.sqrt(self._block.weights)[:, None, None]
        self._length = math.sqrt(np.vdot(residual, residual))
        self._count = self._count + 1
        diagonal = smooth.diagonal(axis1=1, axis2=2)
        if self._count not in _REVIEWS or not self._review(sparse, diagonal):
            self._point = self._anderson.next_point(self._point + 1.6 * (smooth - sparse), residual)
        largest = min(float(np.maximum(diagonal, diagonal * self._variances).max()), 1e6)
        return self._length * largest / math.sqrt(self._block.weights.min())

    def has_stalled(self) -> bool:
        return self._length < 1e-13 or self._prox.has_stalled()

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate:
        return self._prox.certify(tol, self._length, team, is_last)

    def scores(self, tol: float, team: Team) -> Floats:
        return self._prox.scores(tol, team)

    def _use_metric(self, metric: Floats) -> None:
        self._metric = metric
        roots = np.sqrt(metric)
        self._units = roots[:, None] * roots[:, :, None]

    def _review(self, sparse: Floats, diagonal: Floats) -> bool:
        """Fit the metric to the estimate, and keep the subgradient. Returns whether it changed."""
        wanted = self._variances * (self._variances * diagonal) ** -0.6  # Between the variance and the residual's.
        if np.abs(np.log(wanted / self._metric)).mean() < 0.15:
            return False
        subgradient = (self._point - sparse) * self._units**2
        self._use_metric(wanted)
        self._point = sparse + subgradient / self._units**2
        self._anderson.forget()
        return True

    def _penalty_prox(self, team: Team) -> Floats:
        """The point is posed as a gradient step from its own diagonal."""
        block = self._block
        size = self._point.shape[1]
        block.diagonal[:] = self._point.diagonal(axis1=1, axis2=2).T
        sparse = block.diagonal.T[:, None] * np.eye(size)
        block.covariances[:, :, :size] = self._samples + (self._point - sparse) * self._units**2
        roots = np.ascontiguousarray(1.0 / (self._metric.T * np.sqrt(block.weights)))
        self._prox.solve(roots, 0.1 * self._length, _ROUGH_PASSES, team)
        i, j = self._prox.dual.pairs.T
        sparse[:, i, j] = sparse[:, j, i] = self._prox.primal()[:, :-1].T
        return sparse


def likelihood_prox(point: Floats, samples: Floats, units: Floats, team: Team) -> Floats:
    """Overwrite the point with the prox of tr(S Ω) − log det Ω, where each entry has the curvature `units` squared."""

    def solve(k: int) -> None:
        values, vectors = np.linalg.eigh(point[k] * units[k] - samples[k] / units[k])
        vectors *= np.exp(0.5 * np.arcsinh(0.5 * values))  # The root of (v + √(v² + 4)) / 2.
        np.divide(vectors @ vectors.T, units[k], out=point[k])

    team.for_work(100.0 * point.size).map(solve, range(len(point)))
    return point
