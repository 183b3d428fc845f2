"""A quick approximation of differential CLIME, from which the simplex method has little left to do.

From x = 0, a basis of s entries can take 20 s pivots to find. ADMM's linear step is diagonal in the
eigenvectors of the two covariances, and a few hundred iterations find nearly all of that basis. On an
infeasible problem they point along a ray that proves it so.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats
from jointggm.runtime.threads import Team
from jointggm.solvers.clime.sandwich import Sandwich

_STEP = 10.0
_RELAXATION = 1.7
_SETTLED = 0.02  # The share of the support that may still be changing. Pivots see to that sooner.
_ROUND = 100
_MAX_ROUNDS = 40
_MARGIN = 1e-7  # Of the largest offset. Rounding alone must not prove a problem infeasible.
_NULL = 1e-11  # An eigenvalue that only rounding keeps from zero.


class Guess(NamedTuple):
    x: Floats  # (p, p) Δ
    y: Floats  # (p, p) The multipliers of its constraints.
    bound: float  # No smaller λ has a solution.


def cost(operator: Sandwich) -> float:
    """About the nanoseconds that `approximate` takes."""
    size = len(operator.case)
    return 400.0 * (50_000.0 + 6.0 * size**2 + 0.1 * size**3)


def approximate(operator: Sandwich, lambda1: float, costs: Floats, team: Team) -> Guess:
    """`costs` is for each entry of the whole matrix Δ."""
    spreads = np.sqrt(np.sqrt(operator.reference.diagonal() * operator.case.diagonal()))
    units = np.outer(spreads, spreads)
    reference = operator.reference / units
    case = operator.case / units
    left_values, left = np.linalg.eigh(reference)
    right_values, right = np.linalg.eigh(case)
    gains = np.outer(left_values, right_values)
    damping = 1.0 / (1.0 + gains**2)
    target = reference - case
    limits = lambda1 / units
    thresholds = costs / units
    price = _STEP * np.median(thresholds[np.isfinite(thresholds) & (thresholds > 0.0)].tolist() or [1.0])
    thresholds /= price

    def symmetrised(matrix: Floats) -> Floats:
        return 0.5 * (matrix + matrix.T) if operator.symmetric else matrix

    # Single precision is twice as fast, and enough for a guess.
    left, right, gains, damping, goal, limits, thresholds = np.array(
        [left, right, gains, damping, target, limits, thresholds], dtype=np.float32
    )
    # Copies of Δ and of S_0 Δ S_1 that the norm and the limits act on, and their scaled multipliers.
    delta, image, delta_dual, image_dual = np.zeros((4, *units.shape), dtype=gains.dtype)
    for _ in range(_MAX_ROUNDS):
        last_delta = delta
        last_dual = image_dual
        for _ in range(_ROUND):
            team.check()
            core = damping * (left.T @ (delta - delta_dual) @ right + gains * (left.T @ (image - image_dual) @ right))
            point = _RELAXATION * (left @ core @ right.T - delta) + delta + delta_dual
            delta = _shrunk(symmetrised(point), thresholds)
            delta_dual = point - delta
            point = _RELAXATION * (left @ (gains * core) @ right.T - image) + image + image_dual
            image_dual = _shrunk(symmetrised(point) - goal, limits)
            image = point - image_dual
        ray = _in_null_space(last_dual - image_dual, reference, case, operator.symmetric)
        bound = float((ray * target).sum() / (np.abs(ray) / units).sum()) if ray.any() else 0.0
        bound -= _MARGIN * np.abs(target * units).max()
        moved = np.count_nonzero((delta == 0.0) ^ (last_delta == 0.0))
        mismatch = abs(np.count_nonzero(delta) - np.count_nonzero(image_dual))
        if bound > lambda1 or max(moved, 0.5 * mismatch) <= _SETTLED * np.count_nonzero(delta):
            break
    return Guess(delta / units, -price * image_dual / units, bound)


def _shrunk(matrix: Floats, thresholds: Floats) -> Floats:
    return matrix - np.minimum(np.maximum(matrix, -thresholds), thresholds)


def _in_null_space(matrix: Floats, reference: Floats, case: Floats, symmetric: bool) -> Floats:
    """A nearby Y that the transposed operator sends to zero. One congruence makes both covariances diagonal."""
    totals, vectors = np.linalg.eigh(reference + case)
    seen = totals > _NULL * totals[-1]
    whitened = vectors[:, seen] / np.sqrt(totals[seen])
    shares, rotation = scipy.linalg.eigh(whitened.T @ reference @ whitened)
    basis = np.hstack([whitened @ rotation, vectors[:, ~seen]])
    dual_basis = np.hstack([(whitened * totals[seen]) @ rotation, vectors[:, ~seen]])
    unseen = np.zeros(np.count_nonzero(~seen), dtype=bool)
    alive = np.outer(np.append(shares > _NULL, unseen), np.append(shares < 1.0 - _NULL, unseen))
    ray: Floats = basis @ np.where(alive | (alive.T & symmetric), 0.0, dual_basis.T @ matrix @ dual_basis) @ basis.T
    return ray
