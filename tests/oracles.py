"""The estimators' programs written out for general solvers. Nothing here calls the package's own engines."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import scipy.sparse
from scipy.optimize import LinearConstraint, linprog, milp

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


def penalties_on(precisions, penalty, lambda1, lambda2, fuse_diagonal=True, pair_weights=1.0):
    size = precisions[0].shape[0]
    above = np.triu_indices(size, 1)
    edges = cp.vstack([precision[above] for precision in precisions])
    l1 = np.broadcast_to(lambda1 * np.where(np.isinf(pair_weights), 0.0, pair_weights), (size, size))[above]
    total = 2 * cp.sum(cp.abs(edges) @ l1) + 2 * lambda2 * coupling(penalty, edges)
    if fuse_diagonal and penalty in ("fused", "chain"):
        total += lambda2 * coupling(penalty, cp.vstack([cp.diag(precision) for precision in precisions]))
    return total


def glasso_objective(precisions, covariances, weights, *settings, **keywords):
    """An expression in variables or in constants."""
    total = penalties_on(precisions, *settings, **keywords)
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


def latent_objective(sparse, low_rank, covariances, weights, mu, *settings, **keywords):
    total = penalties_on(sparse, *settings, **keywords)
    for weight, covariance, omega, low in zip(weights, covariances, sparse, low_rank, strict=True):
        total += weight * (cp.trace(covariance @ (omega - low)) - cp.log_det(omega - low)) + mu * cp.trace(low)
    return total


def solve_latent(covariances, *settings, pair_weights=1.0, **keywords):
    """The sparse parts, the low-rank parts and the minimum."""
    sparse = [cp.Variable(covariances.shape[1:], symmetric=True) for _ in covariances]
    low_rank = [cp.Variable(covariances.shape[1:], PSD=True) for _ in covariances]
    forbidden = np.nonzero(np.isinf(np.atleast_2d(pair_weights)))
    constraints = [omega[forbidden] == 0 for omega in sparse if len(forbidden[0])]
    objective = latent_objective(sparse, low_rank, covariances, *settings, pair_weights=pair_weights, **keywords)
    value = minimise(objective, constraints)
    return np.array([omega.value for omega in sparse]), np.array([low.value for low in low_rank]), value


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


def solve_linear_program(A, b, costs, lambda1):
    """Minimise Σ costs |x| subject to |A x − b| ≤ lambda1, with HiGHS. Returns x and the minimum, or None."""
    allowed = np.isfinite(costs)
    A = scipy.sparse.csc_array(A)[:, allowed]
    rows = LinearConstraint(scipy.sparse.hstack([A, -A]), b - lambda1, b + lambda1)
    result = milp(np.tile(costs[allowed], 2), constraints=rows)
    if result.status == 4:  # It can lose its way on an infeasible problem. The least feasible lambda1 always exists.
        slack = -np.ones((len(b), 1))
        stacked = scipy.sparse.block_array([[rows.A, slack], [-rows.A, slack]])
        least = linprog(np.append(np.zeros(rows.A.shape[1]), 1.0), stacked, np.append(b, -b))
        if least.status == 0 and least.fun > lambda1:
            return None
    if result.status == 2:
        return None
    assert result.status == 0, result.message
    x = np.zeros(len(costs))
    x[allowed] = np.subtract(*np.split(result.x, 2))
    return x, result.fun


def column_program(covariances, j, epsilon=None, weights=None):
    """A, b and the costs for column j of SIMULE, or with no epsilon, of CLIME."""
    n_groups, size, _ = covariances.shape
    A = scipy.sparse.hstack([scipy.sparse.block_diag(covariances), np.vstack(covariances)])
    costs = np.ones(size) if weights is None else weights[j]
    shared = np.full(size, np.inf) if epsilon is None else epsilon * n_groups * costs
    return A, np.tile(np.eye(size)[j], n_groups), np.concatenate([np.tile(costs, n_groups), shared])


def difference_program(reference, case, symmetric, weights=None):
    """A, b and the costs for differential CLIME, and the flat positions in Δ of the unknowns."""
    size = len(case)
    A, b = np.kron(reference, case), (reference - case).ravel()
    costs = np.ones(size**2) if weights is None else weights.ravel()
    if not symmetric:
        return A, b, costs, np.arange(size**2)
    i, j = np.triu_indices(size)
    upper, lower = i * size + j, j * size + i
    A = (A[upper] + A[lower]) / 2
    return A[:, upper] + A[:, lower] * (i != j), b[upper], costs[upper], upper


def node_problem(covariances, weights, penalty, q, lambda1, lambda2, pair_weights=1.0):
    """The program, its precision matrices, and each bundle's V."""
    size = covariances.shape[1]
    precisions, off = [cp.Variable((size, size), symmetric=True) for _ in covariances], 1.0 - np.eye(size)
    total = glasso_objective(precisions, covariances, weights, "group", lambda1, 0.0, pair_weights=pair_weights)
    bundles = [[a - b] for a, b in combinations(precisions, 2)]
    bundles = [[cp.multiply(off, precision) for precision in precisions]] if penalty == "co-hub" else bundles
    forbidden, above = np.nonzero(np.isinf(np.atleast_2d(pair_weights))), np.triu_indices(size)
    constraints, stacks = [precision[forbidden] == 0 for precision in precisions if len(forbidden[0])], []
    for links in bundles:
        halves = [cp.Variable((size, size)) for _ in links]
        constraints += [(half + half.T - link)[above] == 0 for half, link in zip(halves, links, strict=True)]
        stacks.append(cp.vstack(halves))
        total += lambda2 * cp.sum(cp.norm(stacks[-1], q, axis=0))
    return cp.Problem(cp.Minimize(total), constraints), precisions, stacks


def solve_regressions(covariances, weights, name, strengths):
    """SIMONE's coefficients, with the l1 norm for any name but "group" and "cooperative"."""
    n_groups, size, _ = covariances.shape
    values, vectors = np.linalg.eigh(covariances)
    roots, found = np.sqrt(np.maximum(values, 0.0))[:, :, None] * vectors.transpose(0, 2, 1), []
    for i, costs in enumerate(np.broadcast_to(strengths, (size, size))):
        b, is_barred = cp.Variable((n_groups, size)), np.isinf(costs) | (np.arange(size) == i)
        loss = sum(w * cp.sum_squares(roots[k] @ b[k] - roots[k][:, i]) / 2 for k, w in enumerate(weights))
        scaled = b @ np.diag(np.where(is_barred, 0.0, costs))
        norm = coupling(name, scaled) if name in ("group", "cooperative") else cp.sum(cp.abs(scaled))
        minimise(loss + norm, [b[:, is_barred] == 0])
        found.append(b.value)
    return np.array(found).transpose(1, 0, 2)


def explicit_features(rows, degree=None):
    """For each pair u ≤ v, a matrix with a column for each feature."""
    blocks = []
    for u, v in zip(*np.triu_indices(rows.shape[1]), strict=True):
        if degree is None:
            powers = [(1, 1)]
        else:
            powers = [(a, b) for a in range(1, degree + 1) for b in range(degree + 1 - a) if (b == 0) == (u == v)]
        blocks.append(np.column_stack([rows[:, u] ** a * rows[:, v] ** b for a, b in powers]))
    return blocks


def fitted_rows(X, y, scale="group"):
    spreads = covariances_of(X, y, scale)[1]
    return [(X[y == label] - X[y == label].mean(axis=0)) / s for label, s in zip(np.unique(y), spreads, strict=True)]
