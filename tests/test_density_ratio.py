import warnings

import cvxpy as cp
import numpy as np
import pytest
from oracles import explicit_features, fitted_rows, minimise
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from jointggm import DensityRatio, DifferentialClime, EstimateWarning, InputError
from jointggm.datasets import simulate


@pytest.fixture
def two(small):
    return small[0][small[1] > 0, :5], small[1][small[1] > 0]


@pytest.mark.parametrize(
    ("degree", "lambda1", "ridge"),
    [
        (None, 0.1, 0.1),
        (None, 0.0, 0.01),
        (None, 0.4, 0.0),
        (None, 0.1, 1e-4),
        (2, 0.1, 0.1),
        (4, 0.5, 0.1),
        (3, 0.9, 0.0),
    ],
)
def test_matches_cvxpy(two, degree, lambda1, ridge):
    case, reference = (explicit_features(rows, degree) for rows in fitted_rows(*two, "pooled"))
    thetas = [cp.Variable(block.shape[1]) for block in case]
    theta = cp.hstack(thetas)
    fit = cp.log_sum_exp(np.hstack(reference) @ theta) - np.hstack(case).mean(axis=0) @ theta
    minimise(fit + ridge / 2 * cp.sum_squares(theta) + lambda1 * sum(map(cp.norm2, thetas)))
    model = DensityRatio(lambda1=lambda1, ridge=ridge, reference=2, scale="pooled")
    model.set_params(**{"features": "polynomial", "degree": degree} if degree else {}).fit(*two)
    for found, expected in zip(model.theta_[np.triu_indices(5)], thetas, strict=True):
        np.testing.assert_allclose(found[: expected.size], expected.value, atol=min(model.error_bound_ + 1e-4, 1e-3))
    weights = softmax(np.hstack(reference) @ theta.value)
    assert model.effective_sample_size_ == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=1e-2)
    assert hasattr(model, "delta_") == (degree is None)
    assert model.network_.weights.any()


def test_a_users_features(two):
    expected = DensityRatio(lambda1=0.2).fit(*two)
    found = DensityRatio(lambda1=0.2, features=lambda u, v: np.column_stack([0.6 * u * v, 0.8 * u * v])).fit(*two)
    np.testing.assert_allclose(found.theta_, expected.theta_ * [0.6, 0.8], atol=1e-3)
    np.testing.assert_allclose(found.network_.weights, np.abs(expected.network_.weights), atol=1e-3)
    for function, message in [
        (lambda u, v: 1.0, "must return a value or a row"),
        (lambda u, v: u * np.inf, "infinite"),
    ]:
        with pytest.raises(InputError, match=message):
            DensityRatio(lambda1=0.2, features=function).fit(*two)


def test_delta_has_the_sign_and_size_of_the_truth():
    data = simulate(n_features=12, n_samples=20_000, random_state=0)
    X = data.X * np.where(np.arange(12) == 3, np.array([1.0, 0.8])[data.y, None], 1.0)
    gain = np.where(np.arange(12) == 3, 1 / 0.8, 1.0)
    truth = data.precision[1] * np.outer(gain, gain) - data.precision[0]
    delta = DensityRatio(lambda1=0.005, ridge=1e-3, scale=None).fit(X, data.y).delta_
    np.testing.assert_allclose(delta, truth, atol=0.08)
    assert min(truth[3, 3], np.abs(truth - np.diag(truth.diagonal())).max()) > 0.2


def test_polynomial_features_see_a_change_that_correlations_do_not():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-1, 1, (4000, 8)), np.repeat([0, 1], 2000)
    # Two variables come to share their magnitude in most rows. Their margins and their correlation stay.
    rows = (y == 1) & (rng.random(4000) < 0.7)
    X[rows, 5] = np.abs(X[rows, 2]) * np.sign(X[rows, 5])
    polynomial = DensityRatio(lambda1=0.25, features="polynomial").fit(X, y).network_
    assert polynomial.pairs.tolist() == [[2, 5]]
    for model in (DensityRatio(lambda1=0.06), DifferentialClime(lambda1=0.06)):
        assert abs(model.fit(X, y).delta_[2, 5]) < 0.01


def test_an_unbounded_problem_and_a_collapse_are_named():
    data = simulate(n_features=10, n_samples=50, random_state=0)
    with pytest.raises(InputError, match=r"unbounded at `lambda1` = 0\.02.*`ridge`"):
        DensityRatio(lambda1=0.02, ridge=0).fit(data.X, data.y)
    with pytest.warns(EstimateWarning, match="rests on about .* of the 50 rows of group '0'"):
        DensityRatio(lambda1=0.1, scale=None).fit(data.X * (1 + 2 * data.y[:, None]), data.y)
    with pytest.warns(ConvergenceWarning):
        DensityRatio(lambda1=0.1, max_iter=1).fit(data.X, data.y)
    with pytest.raises(InputError, match="needs the rows"):
        DensityRatio(lambda1=0.1).fit_covariances([np.eye(2)] * 2, 10)


def test_weights_free_and_forbid_pairs(two):
    weights = np.full((5, 5), np.inf)
    weights[1, 3] = weights[3, 1] = 0.0
    delta = DensityRatio(lambda1=5.0, penalty_weights=weights).fit(*two).delta_
    assert np.argwhere(delta).tolist() == [[1, 3], [3, 1]]


def test_the_working_set_does_not_cycle():
    rng = np.random.default_rng(0)
    for seed in range(16):
        size, n_rows = [4, 12, 25, 8][seed % 4], [60, 200][seed // 4 % 2]
        X = rng.standard_t([30, 3][seed % 2], (2 * n_rows, size)) @ (np.eye(size) + 0.2 * rng.normal(size=(size, size)))
        X[n_rows:, 1] += 0.7 * X[n_rows:, 0]
        for lambda1 in (0.3, 0.1):
            with warnings.catch_warnings(action="ignore", category=EstimateWarning):
                assert DensityRatio(lambda1=lambda1, max_iter=100).fit(X, np.repeat([0, 1], n_rows)).converged_
