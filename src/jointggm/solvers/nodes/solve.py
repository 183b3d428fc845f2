"""Douglas-Rachford splitting between the likelihood and the whole penalty, block by independent block."""

import math
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.correlations.gram import Covariances, block
from jointggm.penalties.group import Group
from jointggm.runtime import memory
from jointggm.runtime.threads import Meter, Progress, Team
from jointggm.solvers.anderson import Anderson
from jointggm.solvers.glasso.screening import components
from jointggm.solvers.glasso.solve import Solution, solve_blocks
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.certificate import certify, node_scores
from jointggm.solvers.nodes.prox import Dual, aim, ascend, make_dual, push, read_primal

_ROUGH_PASSES, _EXACT_PASSES = 20, 1000  # The most in one prox: for an iteration, and for a certificate.
_MEMORY = 8
_REVIEWS = (3, 8, 16, 32, 64, 128, 256, 512)  # The iterations at which the metric may change.


class NodePenalty(NamedTuple):
    is_hub: bool
    is_euclidean: bool
    strength: float


def solve_nodes(
    problem: Problem,
    penalty: NodePenalty,
    tol: float,
    max_iter: int,
    team: Team,
    progress: Progress,
    screen: bool = True,
) -> Solution:
    """`problem.penalty` is not used."""
    size = problem.covariances.shape[1]
    labels = components(problem._replace(penalty=Group(0.0)), team) if screen else np.zeros(size, dtype=np.int64)
    solver = partial(_solve_block, problem.weights, problem.l1, penalty, tol, max_iter)
    return solve_blocks(labels, solver, problem.covariances, team, progress)


def _solve_block(
    weights: Floats,
    l1: float | Floats,
    penalty: NodePenalty,
    tol: float,
    max_iter: int,
    covariances: Covariances,
    variables: Ints,
    team: Team,
    progress: Progress,
) -> Solution:
    n_groups, size = len(weights), len(variables)
    n_links = n_groups if penalty.is_hub else math.comb(n_groups, 2)
    job = f"A node penalty on {size:,} connected variables in {n_groups:,} groups"
    memory.require(8.0 * size**2 * ((2 * _MEMORY + 14) * n_groups + 3 * n_links), job)
    l1 = np.minimum(np.broadcast_to(l1, covariances.shape[1:])[np.ix_(variables, variables)], 1e150)
    np.fill_diagonal(l1, 0.0)
    splitting = _Splitting(block(covariances, variables), weights, l1, penalty, team)
    return splitting.run(tol, max_iter, progress)


class _Splitting:
    """Entry (i, j) of group k has the curvature w_k u_ki² u_kj², and u follows the estimate's own scale."""

    def __init__(self, samples: Floats, weights: Floats, l1: Floats, penalty: NodePenalty, team: Team) -> None:
        n_groups, size, _ = samples.shape
        ends = (
            [[(k, -1) for k in range(n_groups)]]
            if penalty.is_hub
            else [[pair] for pair in combinations(range(n_groups), 2)]
        )
        self.samples, self.weights, self.team = samples, weights, team
        self.dual: Dual = make_dual(
            np.array(ends), penalty.is_euclidean, penalty.strength / 2, l1, np.empty_like(samples)
        )
        variances = samples.diagonal(axis1=1, axis2=2)
        self.point = np.eye(size) / variances[:, None]
        self._use_metric(variances)
        # An order that the data decide, and the order of the columns does not.
        self.order = np.argsort(-np.einsum("kij,kij->j", samples, samples), kind="stable")
        self.anderson = Anderson(samples.size, _MEMORY)
        self.memory = np.zeros((2, self.dual.z.size))
        self.length = math.inf  # Of the last residual.

    def run(self, tol: float, max_iter: int, progress: Progress) -> Solution:
        caution, meter = 1.0, Meter(tol, progress)
        for n in range(1, max_iter + 1):
            self.team.check()
            sparse = self._prox(0.1 * self.length, _ROUGH_PASSES)
            smooth = self._likelihood_prox(2.0 * sparse - self.point)
            residual = (smooth - sparse) * self.root_curvatures
            self.length = math.sqrt(np.vdot(residual, residual))
            diagonal = smooth.diagonal(axis1=1, axis2=2)
            expected = self.length * np.maximum(diagonal, diagonal * self.samples.diagonal(axis1=1, axis2=2)).max()
            expected = min(expected, 1e6 * self.length) / math.sqrt(self.weights.min())
            if expected * caution <= tol or n == max_iter:
                self._prox(max(self.length**2, 1e-14), _EXACT_PASSES if expected * caution <= tol else _ROUGH_PASSES)
                certificate = certify(self.dual, self.samples, self.weights)
                if certificate.error <= tol or n == max_iter or self.length < 1e-13:
                    break
                caution = min(1.2 * certificate.error / max(expected, 1e-300), 10.0 * caution)
            if n in _REVIEWS and self._review(sparse, smooth):
                continue
            self.point = self.anderson.next_point(self.point + 1.6 * (smooth - sparse), residual)
            meter.show(max(expected, 2.0 * tol))
        meter.show(0.0)
        scores = self._scores(_EXACT_PASSES if certificate.error < math.inf else _ROUGH_PASSES)
        return Solution(*certificate, n, scores)

    def _scores(self, max_passes: int) -> Floats:
        """V need not be unique. The mean of what the two directions through the order find is fair to both ends."""
        found = []
        for _ in range(2):
            self.order = self.order[::-1].copy()
            self.dual.z[:], self.dual.mu[:] = 0.0, 0.0
            self._prox(max(1e-3 * self.length, 1e-12), max_passes)
            found.append(node_scores(self.dual))
        return 0.5 * (found[0] + found[1])

    def _use_metric(self, variances: Floats) -> None:
        self.variances, roots = variances, np.sqrt(variances)
        self.units = roots[:, None] * roots[:, :, None]
        self.root_curvatures = self.units * np.sqrt(self.weights)[:, None, None]
        self.dual.steps[:] = self.root_curvatures**-2
        self.scaled_samples = self.samples / self.units

    def _review(self, sparse: Floats, smooth: Floats) -> bool:
        """Fit the metric to the estimate, and keep the subgradient. Returns whether it changed."""
        diagonal, variances = smooth.diagonal(axis1=1, axis2=2), self.samples.diagonal(axis1=1, axis2=2)
        wanted = variances * (variances * diagonal) ** -0.6  # Between the variance and the residual variance.
        if np.abs(np.log(wanted / self.variances)).mean() < 0.15:
            return False
        subgradient = (self.point - sparse) / self.dual.steps
        self._use_metric(wanted)
        self.point = sparse + subgradient * self.dual.steps
        self.anderson.forget()
        return True

    def _prox(self, accuracy: float, max_passes: int) -> Floats:
        aim(self.dual, self.point)
        batches = np.array_split(np.arange(len(self.dual.z)), min(len(self.dual.z), self.dual.z.size // 3_000_000 + 1))
        z, streak = self.dual.z, 0
        for n in range(max_passes):
            self.team.check()
            # Among more than two groups, z creeps around cycles of links. Momentum is stable there and back.
            way = slice(None, None, -1 if n % 2 else 1)
            if sum(ascend(self.dual, part[way].copy(), self.order[way].copy()) for part in batches[way]) <= accuracy**2:
                break
            if n % 2 and n < max_passes - 1:
                streak = push(z.reshape(-1), self.memory, streak)
                aim(self.dual, self.point)
        sparse = np.empty_like(self.point)
        read_primal(self.dual, sparse)
        return sparse

    def _likelihood_prox(self, point: Floats) -> Floats:
        def solve(k: int) -> None:
            values, vectors = np.linalg.eigh(point[k] * self.units[k] - self.scaled_samples[k])
            vectors *= np.exp(0.5 * np.arcsinh(0.5 * values))  # The root of (v + √(v² + 4)) / 2.
            np.divide(vectors @ vectors.T, self.units[k], out=point[k])

        self.team.for_work(100.0 * point.size).map(solve, range(len(point)))
        return point
