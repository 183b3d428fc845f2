"""The joint graphical lasso finds the optimum, and its certificate is true."""

import cvxpy as cp
import numpy as np
import pytest
from oracles import PENALTIES, covariances_of, glasso_objective, sample_weights, solve_glasso
from scipy.sparse.csgraph import connected_components
from sklearn.covariance import graphical_lasso
from sklearn.exceptions import ConvergenceWarning

from jointggm import JointGraphicalLasso
from jointggm.datasets import recovery, simulate
from jointggm.penalties import edge_penalty
from jointggm.runtime.threads import Team, team_of
from jointggm.solvers.glasso.screening import components
from jointggm.solvers.glasso.solve import solve
from jointggm.solvers.glasso.state import Problem


def fit(X, y=None, penalty="group", lambda1=0.1, lambda2=0.05, **settings):
    return JointGraphicalLasso(penalty=penalty, lambda1=lambda1, lambda2=lambda2, **settings).fit(X, y)


def fitted(model):
    return model.network_.stack("precision").to_dense()


def objective(model, covariances, y):
    settings = sample_weights(y), model.penalty, model.lambda1, model.lambda2
    return glasso_objective([cp.Constant(matrix) for matrix in fitted(model)], covariances, *settings).value


def assert_well_formed(model):
    for matrices in (fitted(model), model.precision_):
        assert (matrices == matrices.transpose(0, 2, 1)).all()
        np.linalg.cholesky(matrices)


def factor_data(seed, n_rows, size, n_groups=2, n_factors=3, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows * n_groups, n_factors)) @ rng.normal(size=(n_factors, size))
    return X + noise * rng.normal(size=X.shape), np.repeat(np.arange(n_groups), n_rows)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("scale", "fuse_diagonal"), [("group", True), ("pooled", True), (None, False)])
def test_matches_cvxpy(small, penalty, scale, fuse_diagonal):
    X, y = small
    covariances, spreads = covariances_of(X, y, scale)
    expected, _ = solve_glasso(covariances, sample_weights(y), penalty, 0.08, 0.06, fuse_diagonal)
    model = fit(X, y, penalty, 0.08, 0.06, scale=scale, fuse_diagonal=fuse_diagonal)
    assert np.abs(fitted(model) - expected).max() <= min(model.error_bound_ + 5e-5, 1e-3)
    np.testing.assert_allclose(model.precision_ * spreads[:, None] * spreads[:, :, None], fitted(model), rtol=1e-12)
    assert_well_formed(model)
    exact = fitted(fit(X, y, penalty, 0.08, 0.06, scale=scale, fuse_diagonal=fuse_diagonal, tol=1e-8))
    assert (exact[np.abs(expected) < 1e-7] == 0.0).all()
    assert 0.1 < np.mean(exact == 0.0) < 0.8
    if penalty in ("fused", "chain"):
        tied = np.abs(expected[0] - expected[1]) < 1e-7
        assert (exact[0] == exact[1])[tied].all()
        assert exact[0][tied].any()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_weights_on_groups_and_pairs_match_cvxpy(small, penalty):
    X, y = small
    upper = np.triu(np.random.default_rng(2).choice([0.0, 0.5, 2.0, np.inf], (7, 7)), 1)
    pair_weights, weights = upper + upper.T, [3.0, 0.2, 1.0]
    expected, _ = solve_glasso(covariances_of(X, y)[0], weights, penalty, 0.1, 0.04, pair_weights=pair_weights)
    model = fit(X, y, penalty, 0.1, 0.04, weights=weights, penalty_weights=pair_weights)
    np.testing.assert_allclose(fitted(model), expected, atol=1e-3)
    assert not model.precision_[:, np.isinf(pair_weights)].any()


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("lambda1", "lambda2"), [(0.02, 0.02), (0.0, 0.1)])
def test_singular_covariances_match_cvxpy(penalty, lambda1, lambda2):
    X, y = factor_data(3, n_rows=6, size=8, n_groups=3, noise=1.0)
    if lambda1:
        X[:, 1] = X[:, 0]
    expected, least = solve_glasso(covariances_of(X, y)[0], np.ones(3), penalty, lambda1, lambda2)
    model = fit(X, y, penalty, lambda1, lambda2)
    np.testing.assert_allclose(fitted(model), expected, atol=1e-3, rtol=2e-4)  # CVXPY's own error grows with Ω.
    assert objective(model, covariances_of(X, y)[0], y) <= least + 1e-6


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("max_iter", [1, 2, 3, 5])
def test_gap_and_bound_hold_far_from_the_optimum(penalty, max_iter):
    X, y = factor_data(4, n_rows=15, size=30)
    covariances = covariances_of(X, y)[0]
    best = fit(X, y, penalty, tol=1e-8)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        early = fit(X, y, penalty, max_iter=max_iter)
    assert not early.converged_
    assert early.n_iter_ == max_iter
    assert_well_formed(early)
    excess = objective(early, covariances, y) - objective(best, covariances, y)
    assert 0.0 < excess <= early.dual_gap_
    assert np.abs(fitted(early) - fitted(best)).max() <= early.error_bound_


def hard_cases():
    X, y = factor_data(5, n_rows=8, size=200)
    yield pytest.param(X, y, {"lambda1": 0.2}, id="p far above n")
    X, y = factor_data(6, n_rows=30, size=20)
    yield pytest.param(np.hstack([X, X[:, :10], -X[:, :5]]), y, {"lambda1": 0.02, "lambda2": 0.01}, id="duplicates")
    yield pytest.param(np.repeat(X[:, :1], 40, axis=1), y, {}, id="all the same")
    yield pytest.param(X * np.logspace(-1.5, 1.5, 20), y, {"scale": None}, id="unequal units")
    yield pytest.param(X * np.where(y, 30.0, 1.0)[:, None], y, {"scale": "pooled"}, id="unequal gains")
    yield pytest.param(X, y, {"weights": [1.99, 0.01]}, id="a slight group")
    X, y = factor_data(7, n_rows=60, size=40, n_groups=6, n_factors=12, noise=1e-6)
    yield pytest.param(X, y, {"lambda1": 0.03, "lambda2": 0.01}, id="nearly singular")


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("X", "y", "settings"), list(hard_cases()))
def test_hard_input_is_solved_to_tolerance(penalty, X, y, settings):
    model, best = fit(X, y, penalty, **settings), fit(X, y, penalty, tol=1e-6, **settings)
    assert np.abs(fitted(model) - fitted(best)).max() <= model.error_bound_ + 1e-6 <= 1.001e-3
    assert_well_formed(model)


@pytest.mark.parametrize("seed", range(60))
def test_converges_on_random_ill_conditioned_problems(seed):
    rng = np.random.default_rng(seed)
    size, rank = rng.choice([2, 5, 12, 30]), rng.choice([1, 3, 10])
    counts = rng.choice([2, 3, 10, 200], rng.choice([1, 2, 3, 8]))
    y = np.repeat(np.arange(len(counts)), counts)
    X = rng.normal(size=(len(y), rank)) @ rng.normal(size=(rank, size))
    X += rng.choice([1e-5, 0.1, 1.0]) * rng.normal(size=X.shape)
    lambdas = rng.choice([0.01, 0.03, 0.3]), rng.choice([0.0, 0.01, 0.1, 1.0])
    model = fit(X.cumsum(axis=1) if seed % 3 else X, y, PENALTIES[seed % 4], *lambdas)
    assert model.converged_
    assert_well_formed(model)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_units_change_nothing(small, penalty):
    X, y = small
    units = np.logspace(-9, 9, 7)
    for scale in ("group", "pooled"):
        expected = fit(X, y, penalty, scale=scale).precision_
        found = fit(X * units, y, penalty, scale=scale).precision_ * np.outer(units, units)
        np.testing.assert_allclose(found, expected, atol=1e-9)
    expected = fit(X, y, penalty, scale=None, tol=1e-7).precision_
    for unit in (1e-9, 1e-2, 1e9):
        model = fit(X * unit, y, penalty, 0.1 * unit**2, 0.05 * unit**2, scale=None)
        np.testing.assert_allclose(model.precision_ * unit**2, expected, atol=1e-3)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_screening_changes_nothing(penalty):
    data = simulate(n_features=400, n_groups=3, n_samples=300, graph="block", degree=4, change="shared", random_state=8)
    covariances, _ = covariances_of(data.X * np.array([1.0, 1.1, 0.9])[data.y, None], data.y, "pooled")
    problem = Problem(covariances, np.array([1.2, 1.0, 0.8]), 0.27, edge_penalty(penalty, 0.04), penalty == "fused")
    labels = components(problem)
    with team_of(None) as team:
        screened, whole = (solve(problem, 1e-7, 200, team, screen=screen).precision for screen in (True, False))
    np.testing.assert_allclose(screened.to_dense(), whole.to_dense(), atol=2e-7)
    assert len(np.unique(labels)) > 10
    # Exact, not only safe: each component is connected in the answer.
    assert connected_components(whole.to_dense().any(axis=0))[0] == len(np.unique(labels))


@pytest.mark.parametrize("size", [2, 3, 7])
def test_threads_change_nothing(size):
    X, y = factor_data(9, n_rows=40, size=150)
    problem = Problem(covariances_of(X, y)[0], np.ones(2), 0.3, edge_penalty("group", 0.1))
    team = Team(size)
    alone, together = (solve(problem, 1e-3, 200, members).precision for members in (Team(1), team))
    team.close()
    np.testing.assert_array_equal(alone.to_dense(), together.to_dense())


@pytest.mark.parametrize("penalty", PENALTIES)
def test_permuting_rows_columns_and_groups(penalty):
    data = simulate(n_features=40, n_groups=4, n_samples=[30, 60, 45, 80], random_state=10)
    rng = np.random.default_rng(10)
    rows, columns = rng.permutation(len(data.y)), rng.permutation(40)
    order = [3, 2, 1, 0] if penalty == "chain" else [2, 0, 3, 1]
    expected = fitted(fit(data.X, data.y, penalty, tol=1e-6))[np.ix_(order, columns, columns)]
    moved = fit(data.X[rows][:, columns], data.y[rows], penalty, order=order, tol=1e-6)
    np.testing.assert_allclose(fitted(moved), expected, atol=2e-6)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_without_coupling_each_group_is_a_graphical_lasso(small, penalty):
    X, y = small
    model = fit(X, y, penalty, 0.1, 0.0, tol=1e-6)
    for found, covariance, weight in zip(fitted(model), covariances_of(X, y)[0], sample_weights(y), strict=True):
        np.testing.assert_allclose(
            found, graphical_lasso(covariance, 0.1 / weight, tol=1e-9, enet_tol=1e-11)[1], atol=1e-5
        )


@pytest.mark.parametrize(("penalty", "total"), [("group", 0.15), ("cooperative", 0.15), ("fused", 0.1), ("chain", 0.1)])
def test_one_group(small, penalty, total):
    X = small[0][small[1] == 2]
    expected = fit(X, None, "group", total, None, tol=1e-7)
    np.testing.assert_allclose(fit(X, None, penalty, 0.1, 0.05, tol=1e-7).precision_, expected.precision_, atol=1e-6)
    assert expected.lambda2_ == 0.0
    assert expected.precision_.shape == (1, 7, 7)


def test_penalties_that_reduce_to_one_another(small):
    X, y = small
    two = X[y < 2], y[y < 2]
    np.testing.assert_allclose(fitted(fit(*two, "fused", tol=1e-7)), fitted(fit(*two, "chain", tol=1e-7)), atol=1e-6)
    pooled = np.average(covariances_of(X, y)[0], axis=0, weights=sample_weights(y))
    expected = fitted(JointGraphicalLasso(lambda1=0.1, tol=1e-7).fit_covariances(pooled, 135))
    for penalty in ("fused", "chain"):
        found = fitted(fit(X, y, penalty, 0.1, 10.0, tol=1e-7))
        assert (found == found[0]).all()
        np.testing.assert_allclose(found[:1], expected, atol=1e-6)
    copies = np.vstack([X] * 4), np.repeat(np.arange(4), len(X))
    for penalty in ("group", "cooperative"):
        found = fitted(fit(*copies, penalty, 0.05, 0.1, tol=1e-7))
        np.testing.assert_allclose(found[:1], fitted(fit(X, None, "group", 0.1, None, tol=1e-7)), atol=1e-6)


def test_no_penalty_inverts_the_covariance_and_a_huge_one_leaves_its_diagonal():
    X, y = factor_data(11, n_rows=50, size=12, noise=0.02)
    covariances = covariances_of(X, y, None)[0]
    np.testing.assert_allclose(fit(X, y, "fused", 0.0, 0.0).covariance_, covariances, atol=1e-7)
    np.testing.assert_allclose(fit(X, y, "group", 1e300, 1e300).covariance_, covariances * np.eye(12))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_warm_start_reaches_the_same_answer_sooner(penalty):
    X, y = factor_data(12, n_rows=40, size=60)
    cold = fit(X, y, penalty, 0.2, 0.05)
    warm = fit(X, y, penalty, 0.202, 0.0505, warm_start=True).set_params(lambda1=0.2, lambda2=0.05).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    np.testing.assert_allclose(fitted(warm), fitted(cold), atol=2e-3)
    other = factor_data(13, n_rows=10, size=60)
    np.testing.assert_allclose(fitted(warm.fit(*other)), fitted(fit(*other, penalty, 0.2, 0.05)), atol=2e-3)


def test_sharing_evidence_recovers_more_of_the_truth():
    data = simulate(n_features=60, n_groups=4, n_samples=100, change="shared", random_state=14)
    joint = recovery(data.precision, fit(data.X, data.y, "group", 0.02, 0.36).network_).f1
    apart = max(
        recovery(data.precision, fit(data.X, data.y, "group", l1, 0.0).network_).f1 for l1 in (0.15, 0.2, 0.25, 0.3)
    )
    assert joint > max(apart + 0.1, 0.8)
