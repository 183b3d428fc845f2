"""Each call in docs/migrating.md solves the peer's program, which is written out here for a general solver."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracles import minimise

import jointggm as jg

X, Y, *_ = jg.datasets.simulate(n_features=5, n_groups=3, n_samples=[30, 50, 90], change_share=0.5, random_state=2)
X = X * np.linspace(0.8, 1.3, 5)
ROWS = [X[k == Y] for k in range(3)]
N = np.bincount(Y)
S = np.array([np.cov(rows.T, bias=True) for rows in ROWS])
R = np.array([np.corrcoef(rows.T) for rows in ROWS])
OFF = 1.0 - np.eye(5)
W = 0.5 + np.add.outer(np.arange(5), np.arange(5)) / 5


def total(x):
    return cp.sum(cp.abs(x))


def penalised_likelihood(covariances, weights, penalty):
    thetas = [cp.Variable((5, 5), symmetric=True) for _ in covariances]
    terms = zip(weights, covariances, thetas, strict=True)
    minimise(sum(w * (cp.trace(s @ theta) - cp.log_det(theta)) for w, s, theta in terms) + penalty(thetas))
    return np.array([theta.value for theta in thetas])


def lasso(thetas, strengths):
    return sum(total(cp.multiply(strengths * OFF, theta)) for theta in thetas)


def across_groups(thetas):
    return cp.sum(cp.norm(cp.vstack([theta[OFF > 0] for theta in thetas]), 2, axis=0))


def all_differences(thetas):
    return sum(total(thetas[a] - thetas[b]) for a, b in [(0, 1), (0, 2), (1, 2)])


def neighbours_differences(thetas):
    return lasso([thetas[1] - thetas[0], thetas[2] - thetas[1]], 1.0)


@pytest.mark.parametrize(("penalty", "coupling"), [("fused", all_differences), ("group", across_groups)])
@pytest.mark.parametrize(
    ("weights", "lambda1", "options"),
    [
        (np.ones(3), 0.04, {"weights": "equal"}),
        (N / N.sum(), 0.04, {"weights": N / N.sum()}),
        (N / N.sum(), 0.04, {"weights": "sample_size", "lambda1": 3 * 0.04, "lambda2": 3 * 0.02}),
        (np.ones(3), 0.04 * W, {"weights": "equal", "lambda1": 1, "penalty_weights": 0.04 * W}),
    ],
)
def test_jgl(penalty, coupling, weights, lambda1, options):
    expected = penalised_likelihood(S, weights, lambda thetas: lasso(thetas, lambda1) + 0.02 * coupling(thetas))
    options = {"lambda1": 0.04, "lambda2": 0.02} | options
    model = jg.JointGraphicalLasso(penalty=penalty, scale=None, tol=1e-6, **options).fit(X, Y)
    np.testing.assert_allclose(model.precision_, expected, atol=1e-3)


@pytest.mark.parametrize("diagonal", [0.0, 0.1])
def test_glasso(diagonal):
    expected = penalised_likelihood(S[:1], [1.0], lambda thetas: lasso(thetas, 0.1) + diagonal * cp.trace(thetas[0]))
    model = jg.JointGraphicalLasso(lambda1=0.1, scale=None, tol=1e-6).fit_covariances(S[0] + diagonal * np.eye(5), 30)
    np.testing.assert_allclose(model.precision_, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("coupling", "options"),
    [(across_groups, {}), (neighbours_differences, {"penalty": "chain", "fuse_diagonal": False})],
)
def test_gglasso(coupling, options):
    expected = penalised_likelihood(S, np.ones(3), lambda thetas: lasso(thetas, 0.05) + 0.03 * coupling(thetas))
    model = jg.JointGraphicalLasso(lambda1=0.05, lambda2=0.03, weights="equal", scale=None, tol=1e-6, **options)
    np.testing.assert_allclose(model.fit_covariances(S, N).precision_, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("coupling", "factor", "norm"),
    [
        ("cooperative", 5**0.5, lambda b: cp.sum(cp.norm(cp.pos(b), 2, axis=0) + cp.norm(cp.neg(b), 2, axis=0))),
        ("group", 5**0.5, lambda b: cp.sum(cp.norm(b, 2, axis=0))),
        ("intertwined", 1.0, total),
    ],
)
def test_simone(coupling, factor, norm):
    """Its program for the first variable, whose solution is minus the regression."""
    blends = (R + np.average(R, axis=0, weights=N)) / 2 if coupling == "intertwined" else R
    b = cp.Variable((3, 4))
    loss = sum(cp.quad_form(b[k], r[1:, 1:]) / 2 + b[k] @ r[1:, 0] for k, r in enumerate(blends))
    minimise(loss + 0.03 * factor * norm(b))
    model = jg.JointNeighborhoodSelection(coupling=coupling, lambda1=0.03 * factor, weights="equal", tol=1e-6)
    assert np.abs(b.value).max() > 0.05
    np.testing.assert_allclose(model.fit(X, Y).coef_[:, 0, 1:], -b.value, atol=1e-4)


def smaller_mirror(matrix):
    return np.where(np.abs(matrix) < np.abs(matrix.T), matrix, matrix.T)


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("form", ["cov", "kendall"])
def test_simule(form, weights):
    matrices = [np.cov(rows.T) if form == "cov" else pd.DataFrame(rows).corr("kendall").to_numpy() for rows in ROWS]
    shared = cp.Variable((5, 5))
    own = [cp.Variable((5, 5)) for _ in ROWS]
    costs = 1.0 if weights is None else weights
    minimise(
        sum(total(cp.multiply(costs, part)) for part in [*own, 0.6 * 3 * shared]),
        [cp.abs(matrix @ (part + shared) - np.eye(5)) <= 0.05 for matrix, part in zip(matrices, own, strict=True)],
    )
    model = jg.Simule(lambda1=0.05, epsilon=0.6, scale=None, penalty_weights=weights).fit_covariances(matrices, N)
    np.testing.assert_allclose(model.precision_, [smaller_mirror((part + shared).value) for part in own], atol=1e-5)
    np.testing.assert_allclose(model.shared_, smaller_mirror(shared.value), atol=1e-5)


@pytest.mark.parametrize("scale", [None, "group"])
def test_dpm(scale):
    """With X1 the group 1 and X0 the group 0. It sums mirrored residuals, and halves the bound on the diagonal."""
    s0, s1, _ = R if scale else S
    difference = cp.Variable((5, 5), symmetric=True)
    residuals = s1 @ difference @ s0 - (s1 - s0)
    bounds = [cp.abs((residuals + residuals.T)[OFF > 0]) <= 0.2, cp.abs(cp.diag(residuals)) <= 0.2 / 2]
    minimise(total(difference[np.tril_indices(5)]), bounds)
    model = jg.DifferentialClime(lambda1=0.2 / 2, reference=1, scale=scale).fit(X[Y < 2], Y[Y < 2])
    assert np.abs(difference.value).max() > 0.05
    np.testing.assert_allclose(model.delta_, difference.value, atol=1e-5)
