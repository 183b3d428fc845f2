"""The estimators' programs written out for general solvers. Nothing here calls the package's own engines."""

from itertools import combinations

import cvxpy as cp
import numpy as np

PENALTIES = ["group", "fused", "chain", "cooperative"]


def coupling(name, x):
    """The edge penalty summed over the columns of x, which has a row for each group."""
    n_groups = x.shape[0]
    if name == "group":
        return cp.sum(cp.norm(x, 2, axis=0))
    if name == "cooperative":
        return cp.sum(cp.norm(cp.pos(x), 2, axis=0) + cp.norm(cp.neg(x), 2, axis=0))
    links = combinations(range(n_groups), 2) if name == "fused" else ((k, k + 1) for k in range(n_groups - 1))
    return sum((cp.norm1(x[a] - x[b]) for a, b in links), cp.Constant(0.0))


def minimise(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return problem.value


def glasso_objective(precisions, covariances, weights, penalty, lambda1, lambda2, fuse_diagonal=True, pair_weights=1.0):
    """An expression in variables or in constants."""
    size = covariances.shape[1]
    above = np.triu_indices(size, 1)
    edges = cp.vstack([precision[above] for precision in precisions])
    l1 = np.broadcast_to(lambda1 * np.where(np.isinf(pair_weights), 0.0, pair_weights), (size, size))[above]
    total = 2 * cp.sum(cp.abs(edges) @ l1) + 2 * lambda2 * coupling(penalty, edges)
    if fuse_diagonal and penalty in ("fused", "chain"):
        total += lambda2 * coupling(penalty, cp.vstack([cp.diag(precision) for precision in precisions]))
    for weight, covariance, precision in zip(weights, covariances, precisions, strict=True):
        total += weight * (cp.trace(covariance @ precision) - cp.log_det(precision))
    return total


def solve_glasso(covariances, *settings, pair_weights=1.0, **keywords):
    precisions = [cp.Variable(covariances.shape[1:], symmetric=True) for _ in covariances]
    forbidden = np.nonzero(np.isinf(np.atleast_2d(pair_weights)))
    constraints = [precision[forbidden] == 0 for precision in precisions if len(forbidden[0])]
    value = minimise(
        glasso_objective(precisions, covariances, *settings, pair_weights=pair_weights, **keywords), constraints
    )
    return np.array([precision.value for precision in precisions]), value


def covariances_of(X, y, scale="group"):
    """Each group's covariance on the fitted scale, and the divisors that lead there."""
    parts = [X[y == label] for label in np.unique(y)]
    spreads = np.array([part.std(axis=0) for part in parts])
    if scale != "group":
        pooled = np.sqrt(np.average(spreads**2, axis=0, weights=[len(part) for part in parts]))
        spreads[:] = pooled if scale == "pooled" else 1.0
    return np.array([np.cov((part / s).T, bias=True) for part, s in zip(parts, spreads, strict=True)]), spreads


def sample_weights(y):
    counts = np.unique(y, return_counts=True)[1]
    return counts / counts.mean()
