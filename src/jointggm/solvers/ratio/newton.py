"""Newton's method on the dual, whose unknowns are the importance weights w of the reference rows.

It minimises Σ w log w + Σ (‖target − F w‖ − l1)₊² / (2 ridge). Then θ is that residual, shrunk, over the ridge.
A step costs a system in the rows or in the active features, whichever are fewer.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats

_SINGLE = 1e5  # Below this trace of the Hessian, single precision gives nearly the same step in half the time.


class Subproblem(NamedTuple):
    features: Floats  # (n_pairs, width, n_rows) F
    target: Floats  # (n_pairs, width)
    l1: Floats
    ridge: float


class Point(NamedTuple):
    logits: Floats  # log w
    weights: Floats
    pull: Floats
    kept: Floats  # The share of each pair's pull that shrinking leaves.
    theta: Floats
    value: float


def normalised(logits: Floats) -> tuple[Floats, Floats]:
    """log w and w, for weights that sum to 1."""
    shifted = logits - logits.max()
    weights = np.exp(shifted)
    total = weights.sum()
    return shifted - np.log(total), weights / total


def lengths(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("mb,mb->m", vectors, vectors))
    return norms


def evaluate(problem: Subproblem, logits: Floats) -> Point:
    logits, weights = normalised(logits)
    pull = problem.target - (problem.features.reshape(-1, len(logits)) @ weights).reshape(problem.target.shape)
    norms = lengths(pull)
    kept = np.maximum(norms - problem.l1, 0.0) / np.maximum(norms, 1e-300)
    theta = pull * (kept / problem.ridge)[:, None]
    return Point(logits, weights, pull, kept, theta, weights @ logits + 0.5 * problem.ridge * np.vdot(theta, theta))


def step(problem: Subproblem, point: Point) -> tuple[Point, float]:
    """The next point, and the Newton decrement, which is about twice what the step gained."""
    n_rows = len(point.weights)
    weights = point.weights
    mismatch = point.logits - point.theta.ravel() @ problem.features.reshape(-1, n_rows)
    mismatch -= weights @ mismatch
    direction = _explained(_curvature_factors(problem, point), weights, mismatch, problem.ridge) - mismatch
    decrement = -float((weights * mismatch) @ direction)
    # The model does not see rows of tiny weight, and must not lift one above all the others.
    rising = direction > 1.0
    length = float(np.min((3.0 - point.logits[rising]) / direction[rising], initial=1.0))
    for _ in range(40):
        trial = evaluate(problem, point.logits + length * direction)
        if trial.value <= point.value - 1e-4 * length * decrement + 1e-14 * (1.0 + abs(point.value)):
            break
        length *= 0.5
    return trial, max(decrement, float(np.abs(trial.weights - weights).sum()) ** 2)


def _curvature_factors(problem: Subproblem, point: Point) -> Floats:
    """The active features, times the root of the derivative of θ in the pull."""
    active = np.flatnonzero(point.kept)
    factors = problem.features[active]
    if factors.shape[1] > 1:
        unit = point.pull[active] / lengths(point.pull[active])[:, None]
        root = np.sqrt(point.kept[active])[:, None]
        factors = root[:, :, None] * factors + ((1.0 - root) * unit)[:, :, None] * (unit[:, None] @ factors)
    return factors.reshape(-1, len(point.weights))


def _explained(factors: Floats, weights: Floats, mismatch: Floats, ridge: float) -> Floats:
    """The weighted ridge regression of the mismatch on the factors, which it overwrites."""
    roots = np.sqrt(weights / ridge)
    factors -= (factors @ weights)[:, None]
    scaled = factors * roots
    if np.vdot(scaled, scaled) < _SINGLE:
        scaled = scaled.astype(np.float32)
    if len(scaled) < len(weights):
        response = _solve_with_identity(scaled @ scaled.T, factors @ (roots * roots * mismatch))
    else:
        response = factors @ (roots * _solve_with_identity(scaled.T @ scaled, roots * mismatch))
    explained: Floats = response @ factors
    return explained


def _solve_with_identity(gram: Floats, right: Floats) -> Floats:
    size = np.abs(right).max(initial=0.0)
    if not len(gram) or not size:
        return right
    gram.flat[:: len(gram) + 1] += 1.0 + 1e-15 * gram.trace()
    solve = scipy.linalg.get_lapack_funcs("posv", [gram])
    solution: Floats = size * solve(gram.T, right / size, lower=True, overwrite_a=True)[1]
    return solution
