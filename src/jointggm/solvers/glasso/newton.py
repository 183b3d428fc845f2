"""The maximum likelihood on a given support, by Newton's method.

Its steps are dense in the number of edges. In return it does not slow down where the variables are nearly collinear,
as coordinate descent does.
"""

import math

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.runtime.lapack import log_determinant
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.solve import Solution

MOST_ENTRIES = 6000  # Edges and linked variables. A step then takes a few seconds.
_MOST_STEPS = 100


def solve_by_newton(covariance: Floats, pairs: Ints, tol: float, team: Team) -> Solution | None:
    """None if the likelihood seems to have no maximum."""
    i, j = np.vstack([np.arange(len(covariance)).repeat(2).reshape(-1, 2), pairs]).T
    precision = np.diag(1.0 / covariance.diagonal())
    for n_steps in range(_MOST_STEPS):
        team.check()
        try:
            step, decrement = _newton_step(precision, covariance, i, j)
        except np.linalg.LinAlgError:
            return None
        if decrement < 0.25:
            # The objective is self-concordant, so a decrement this small proves that there is an optimum, and how near.
            error = decrement / (1.0 - decrement) * float(precision.diagonal().max())
            if error <= tol or decrement < 1e-9:
                return Solution(SparseStack.from_dense(precision[None]), decrement**2, error, n_steps)
        precision += _step_length(precision, step, covariance, decrement) * step
    return None


def _newton_step(precision: Floats, covariance: Floats, i: Ints, j: Ints) -> tuple[Floats, float]:
    """In the coordinates whose matrices are e_i e_j' + e_j e_i'. Also returns the Newton decrement."""
    inverse = np.linalg.inv(precision)
    hessian = inverse[np.ix_(i, i)] * inverse[np.ix_(j, j)]
    hessian += inverse[np.ix_(i, j)] * inverse[np.ix_(j, i)]
    descent = (inverse - covariance)[i, j]
    values = scipy.linalg.cho_solve(scipy.linalg.cho_factor(hessian, overwrite_a=True), descent)
    step = np.zeros_like(precision)
    step[i, j] = values
    return step + step.T, math.sqrt(max(2.0 * float(values @ descent), 0.0))


def _step_length(precision: Floats, step: Floats, covariance: Floats, decrement: float) -> float:
    """Backtrack, but no further than to the length that is sure to descend."""

    def objective(matrix: Floats) -> float:
        return float(np.vdot(covariance, matrix)) - log_determinant(matrix.copy())

    before = objective(precision)
    sure = 1.0 / (1.0 + decrement)
    length = 1.0
    while length > sure and not objective(precision + length * step) <= before - 0.1 * length * decrement**2:
        length /= 2.0
    return max(length, sure)
