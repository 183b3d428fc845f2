"""Proves how near the optimum a network and its factors are.

G is dual feasible if w G lies in the penalty's dual ball and G ⪰ −(μ / w) I. With W = S + G, the duality gap is then

    Σ_k w_k [tr(Θ_k W_k) − log det(Θ_k W_k) − p] + [penalty(Ω) − ⟨w G, Ω⟩] + Σ_k ⟨μ I + w_k G_k, L_k⟩

and each term is formed on its own, so that little is lost to rounding. The gap bounds the error of Θ, in which the
objective is strictly convex. The split of Θ into Ω and L need not be unique, and has no such bound.
"""

import math

import numpy as np
import scipy.linalg

from jointggm.arrays import Bools, Floats, low_rank_root
from jointggm.runtime.lapack import log_determinant
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.certificate import Certificate, error_units, made_definite, proximal_step
from jointggm.solvers.glasso.state import Block
from jointggm.solvers.latent.factors import outer
from jointggm.solvers.latent.state import LatentProblem

_MOST_CORRECTIONS = 30
_ROUNDING = 4.0 * float(np.finfo(float).eps)


def certify(
    problem: LatentProblem, block: Block, loadings: Floats, team: Team, workspaces: list[Workspace]
) -> Certificate:
    """The block holds Ω, and G as its covariances less its samples."""
    size = len(block.sizes)
    sparse = proximal_step(problem.penalty, block, team, workspaces).to_dense()
    for k, directions in enumerate(sparse @ loadings):
        dual = (block.covariances[k] - block.samples[k])[:, :size]
        block.covariances[k, :, :size] += _correction(dual, problem.mu / problem.weights[k], directions, sparse[k] == 0)
    precision, _ = made_definite(proximal_step(problem.penalty, block, team, workspaces))
    gap = _gap(problem, precision.to_dense(), loadings, (block.covariances - block.samples)[:, :, :size])
    return Certificate(precision, gap, _error(gap, block))


def _correction(dual: Floats, bound: float, directions: Floats, is_free: Bools) -> Floats:
    """A change of G, where Ω has zeros and so leaves it free, that puts G at its bound within the range of L.

    The gap is then of the second order in the iterate's error and not of the first, which halves the work.
    It is found by conjugate gradients, on matrices of the size of the rank.
    """
    basis = np.linalg.qr(directions[:, directions.any(axis=0)])[0]
    transposed = basis.T.copy()
    residual = -transposed @ dual @ basis - bound * np.eye(len(transposed))
    residual = 0.5 * (residual + residual.T)
    squares = first = np.vdot(residual, residual)
    direction = residual
    change = np.zeros_like(dual)
    for _ in range(_MOST_CORRECTIONS):
        if squares <= max(first**2 / bound**2, (_ROUNDING * bound) ** 2):
            break
        move = basis @ direction @ transposed
        move *= is_free
        image = transposed @ (move @ basis)
        curvature = np.vdot(direction, image)
        if curvature <= 1e-4 * np.vdot(direction, direction):  # The zeros cannot reach this direction.
            break
        change += squares / curvature * move
        residual = residual - squares / curvature * image
        before = squares
        squares = np.vdot(residual, residual)
        direction = residual + squares / before * direction
    return 0.5 * (change + change.T)


def _gap(problem: LatentProblem, sparse: Floats, loadings: Floats, duals: Floats) -> float:
    """`duals` are a subgradient at Ω. They are scaled toward zero until they obey μ too."""
    weights = problem.weights
    lowest = [scipy.linalg.eigvalsh(dual, subset_by_index=(0, 0), check_finite=False)[0] for dual in duals]
    share = problem.mu / max(problem.mu, float(np.max(-weights * lowest)))
    low_rank = outer(low_rank_root(sparse, loadings))
    gap = 0.0
    for k, weight in enumerate(weights):
        penalty = weight * np.vdot(duals[k], sparse[k])
        trace = problem.mu * np.trace(low_rank[k])
        gap += weight * _divergence(sparse[k] - low_rank[k], problem.covariances[k] + share * duals[k])
        gap += (1.0 - share + _ROUNDING) * abs(penalty)
        gap += abs(trace + share * weight * np.vdot(duals[k], low_rank[k])) + _ROUNDING * trace
    return float(gap)


def _divergence(precision: Floats, covariance: Floats) -> float:
    """tr(Θ W) − log det(Θ W) − p or a little more, and infinity unless W is positive definite as Θ is."""
    excess = precision @ covariance - np.eye(len(precision))
    norm = math.sqrt(abs(np.vdot(excess, excess.T)))
    if norm < 0.1:
        return norm**2 * (0.5 + norm / (3.0 * (1.0 - norm)))
    divergence = float(np.trace(excess)) - log_determinant(precision.copy()) - log_determinant(covariance.copy())
    return math.inf if math.isnan(divergence) else divergence


def _error(gap: float, block: Block) -> float:
    """By self-concordance, Θ's distance δ from the optimum, in that one's metric, has w δ² / (2 + 2δ) ≤ gap."""
    excess = gap / block.weights
    distances = excess + np.sqrt(excess * (excess + 2.0))
    if not distances.max() < 1.0:
        return math.inf
    return float((distances / (1.0 - distances) * error_units(block)).max())
