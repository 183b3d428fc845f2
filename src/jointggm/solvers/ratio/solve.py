"""Grows a working set of pairs until the optimality conditions hold for all."""

import math
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime.threads import Team
from jointggm.solvers.ratio.features import Features
from jointggm.solvers.ratio.newton import Subproblem, evaluate, lengths, normalised, step

_FIRST_PULL = 0.3  # Toward the last θ. It stands in for a ridge that is small or absent, and fades away.


class Ratio(NamedTuple):
    pairs: Ints
    theta: Floats  # (len(pairs), width)
    weights: Floats  # The reference rows' importance weights.
    violation: float  # The length of the least subgradient. Over the ridge, it bounds the distance to the optimum.
    gap: float  # Infinite with no ridge.
    n_steps: int


class Unbounded(Exception):
    """The objective falls without limit along the last θ."""


def solve_ratio(
    reference: Features,
    target: Floats,
    l1: Floats,
    ridge: float,
    goal: float,
    max_steps: int,
    team: Team,
    start: tuple[Ints, Floats] | None = None,
) -> Ratio:
    """`target` holds the features' means in the case group. It stops when the violation is within `goal`.

    `start` holds pairs and their θ.
    """
    pairs, theta = (np.empty(0, dtype=np.int64), target[:0]) if start is None else start
    features = reference.of(pairs)
    n_steps = 0
    pull = max(_FIRST_PULL - 10.0 * ridge, 0.0)
    logits = scores = theta.ravel() @ features.reshape(-1, reference.n_rows)
    accuracy = 1e-3
    is_rough = True
    while True:
        weights = normalised(logits if is_rough else scores)[1]
        slopes = target - reference.sums(weights)
        excess = np.maximum(lengths(slopes) - l1, 0.0)
        violation, gap = _optimality(slopes, excess, pairs, theta, l1[pairs], ridge)
        if (violation <= goal and not is_rough) or n_steps >= max_steps:
            return Ratio(pairs, theta, normalised(scores)[1], violation, gap if not is_rough else math.inf, n_steps)
        excess[pairs] = 0.0
        new = np.flatnonzero(excess)
        is_rough = len(new) > 0.1 * len(pairs) + 1
        limit = len(pairs) + 200
        if len(new) > limit:
            new = new[np.argpartition(-excess[new], limit)[:limit]]
        pairs = np.append(pairs, new)
        features = np.concatenate([features, reference.of(new)])
        centre = np.concatenate([theta, np.zeros_like(target[new])])
        problem = Subproblem(features, target[pairs] + pull * centre, l1[pairs], ridge + pull)
        point = evaluate(problem, logits)
        decrement = math.inf
        # While the working set is far from right, a few steps tell as much as a solution would. That must not
        # last, or the set can cycle.
        stop = min(max_steps, n_steps + max(3, n_steps // 8)) if is_rough else max_steps
        while decrement > (max(0.3 * 0.85**n_steps, 1e-4) if is_rough else accuracy * 1e-4) and n_steps < stop:
            team.check()
            point, decrement = step(problem, point)
            n_steps = n_steps + 1
        logits = point.logits
        scores = point.theta.ravel() @ features.reshape(-1, reference.n_rows)
        if ridge == 0.0 and _is_a_ray(point.theta, scores, target[pairs], l1[pairs]):
            raise Unbounded
        is_kept = point.kept > 0.0
        pairs = pairs[is_kept]
        theta = point.theta[is_kept]
        features = features[is_kept]
        if not is_rough:
            accuracy = max(0.01 * accuracy, 1e-14)
            pull = max(0.2 * pull, 1e-7) if ridge < 0.01 * pull or ridge < 1e-5 else 0.0


def _optimality(
    slopes: Floats, excess: Floats, pairs: Ints, theta: Floats, l1: Floats, ridge: float
) -> tuple[float, float]:
    """The violation, and the duality gap at the weights that θ gives."""
    sizes = lengths(theta)
    outside = excess.copy()
    outside[pairs] = 0.0
    inside = slopes[pairs] - theta * (ridge + l1 / sizes)[:, None]
    squares = float(outside @ outside + np.vdot(inside, inside))
    return math.sqrt(squares), 0.5 * squares / ridge if ridge else math.inf


def _is_a_ray(theta: Floats, scores: Floats, target: Floats, l1: Floats) -> bool:
    """Far along θ, the logarithm of the mean grows as the largest score."""
    sizes = lengths(theta)
    return bool(scores.max() + l1 @ sizes - np.vdot(theta, target) < -1e-9 * sizes.sum())
