"""SIMONE and mixed neighbourhood selection."""

import warnings

import numpy as np
import pandas as pd
import pytest
from oracles import covariances_of, fitted_rows, sample_weights, solve_regressions
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from statsmodels.regression.mixed_linear_model import MixedLM

from jointggm import JointNeighborhoodSelection, MixedNeighborhoodSelection, Network
from jointggm.datasets import recovery, simulate

COUPLINGS = pytest.mark.parametrize("coupling", ["cooperative", "group", "intertwined"])


@COUPLINGS
@pytest.mark.parametrize("kind", ["plain", "weighted", "few rows", "near twins"])
def test_simone_matches_cvxpy(small, coupling, kind):
    (X, y), rng, pair_weights = small, np.random.default_rng(0), np.ones((7, 7))
    if kind == "weighted":
        pair_weights = np.triu(rng.choice([0.0, 0.5, 2.0, np.inf], (7, 7)), 1)
        pair_weights += pair_weights.T
    elif kind == "few rows":
        X, y = X[::7], y[::7]
    elif kind == "near twins":
        X = np.column_stack([X[:, :6], X[:, 0] + 0.02 * rng.normal(size=len(X))])
    scale = None if kind == "weighted" else "group"
    covariances, weights = covariances_of(X, y, scale)[0], sample_weights(y)
    if coupling == "intertwined":
        covariances = 0.7 * covariances + 0.3 * np.average(covariances, axis=0, weights=weights)
    model = JointNeighborhoodSelection(coupling=coupling, lambda1=0.1, alpha=0.7, scale=scale)
    model.set_params(penalty_weights=pair_weights).fit(X, y)
    expected = solve_regressions(covariances, weights, coupling, 0.1 * pair_weights)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-3)
    assert model.dual_gap_ < 1e-3 or kind == "weighted"
    assert not hasattr(model, "precision_")


@pytest.mark.parametrize(("rule", "combine"), [("and", np.logical_and), ("or", np.logical_or)])
def test_rules(small, rule, combine, tmp_path):
    model = JointNeighborhoodSelection(lambda1=0.2, rule=rule).fit(*small)
    is_selected = model.coef_ != 0.0
    assert (is_selected != is_selected.transpose(0, 2, 1)).any()
    model.network_.save(tmp_path / "saved.npz")
    edges = Network.load(tmp_path / "saved.npz").stack().to_dense() != 0.0
    np.testing.assert_array_equal(edges, combine(is_selected, is_selected.transpose(0, 2, 1)))


def test_with_no_penalty_the_weights_are_the_partial_correlations(small):
    precision = np.linalg.inv(covariances_of(*small)[0])
    spreads = np.sqrt(precision.diagonal(axis1=1, axis2=2))
    network = JointNeighborhoodSelection(lambda1=0.0, scale=None, tol=1e-6).fit(*small).network_
    expected = np.eye(7) - precision / spreads[:, None] / spreads[:, :, None]
    np.testing.assert_allclose(network.stack().to_dense(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "model", [JointNeighborhoodSelection(lambda1=0.05), MixedNeighborhoodSelection(lambda1=0.1, lambda2=0.02)], ids=repr
)
def test_threads_and_the_order_of_the_columns_change_nothing(model):
    data = simulate(n_features=150, n_groups=4, change="varying", random_state=0)
    order = np.random.default_rng(0).permutation(150)
    expected = model.set_params(n_jobs=1).fit(data.X, data.y).coef_[..., order, :][..., order]
    np.testing.assert_allclose(model.set_params(n_jobs=2).fit(data.X[:, order], data.y).coef_, expected, atol=1e-3)
    with pytest.warns(ConvergenceWarning):
        assert not type(model)(**model.get_params() | {"max_iter": 1}).fit(data.X, data.y).converged_


def mixed_objective(model, subjects, v, beta=None, scales=None):
    beta, scales = model.coef_[v] if beta is None else beta, model.random_scale_[v] if scales is None else scales
    total = 0.0
    for rows in subjects:
        covariance = model.noise_variance_[v] * (np.eye(len(rows)) + (rows * scales**2) @ rows.T)
        total -= multivariate_normal(rows @ beta, covariance).logpdf(rows[:, v])
    return total / sum(map(len, subjects)) + model.lambda1 * np.abs(beta).sum() + model.lambda2 * scales.sum()


@pytest.fixture
def cohort():
    sizes = [30, 45, 60, 25, 50, 40]
    return simulate(n_features=6, n_groups=6, n_samples=sizes, change="varying", change_share=0.8, random_state=1)


def test_the_mixed_objective_never_rises_and_ends_at_a_local_minimum(cohort):
    subjects, model = fitted_rows(cohort.X, cohort.y), MixedNeighborhoodSelection(lambda1=0.03, lambda2=0.01, tol=1e-5)
    history = []
    with warnings.catch_warnings(action="ignore"):
        for max_iter in [*range(1, 9), 500]:
            model.set_params(max_iter=max_iter).fit(cohort.X, cohort.y)
            history.append([mixed_objective(model, subjects, v) for v in range(6)])
    assert np.diff(history, axis=0).max() < 1e-10
    assert np.diff(history, axis=0).min() < -1e-4
    assert model.random_scale_.any()
    for step in np.vstack([0.01 * np.eye(6)[1:], -0.01 * np.eye(6)[1:], 0.3 * np.eye(6)[1:]]):
        assert mixed_objective(model, subjects, 0, beta=model.coef_[0] + step) > history[-1][0]
        assert mixed_objective(model, subjects, 0, scales=np.abs(model.random_scale_[0] + step)) > history[-1][0]


def test_with_no_penalty_it_is_the_mixed_model_of_statsmodels():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(12), rng.integers(20, 60, 12))
    X = rng.normal(size=(len(y), 3))
    X[:, 0] += (X[:, 1:] * rng.normal([0.5, -0.2], [0.4, 0.7], (12, 2))[y]).sum(axis=1)
    frame = pd.DataFrame(np.vstack(fitted_rows(X, y, None)), columns=["v", "a", "b"])
    slopes = {"a": "0 + a", "b": "0 + b"}
    oracle = MixedLM.from_formula("v ~ 0 + a + b", frame, "0", slopes, groups=y).fit(reml=False, method="powell")
    model = MixedNeighborhoodSelection(lambda1=0.0, lambda2=0.0, scale=None).fit(X, y)
    np.testing.assert_allclose(model.coef_[0, 1:], oracle.fe_params, atol=1e-4)
    np.testing.assert_allclose(model.random_scale_[0, 1:], np.sqrt(oracle.vcomp / oracle.scale), atol=1e-3)
    assert model.noise_variance_[0] == pytest.approx(oracle.scale, rel=1e-4)
    expected = oracle.fe_params.to_numpy() + np.array(list(oracle.random_effects.values()))
    np.testing.assert_allclose(model.subject_coef_[:, 0, 1:], expected, atol=1e-3)


def test_recovers_the_population_and_what_varies():
    settings = {"n_features": 30, "n_groups": 15, "n_samples": 200, "random_state": 0}
    data = simulate(change="varying", **settings)
    network = MixedNeighborhoodSelection(lambda1=0.045, lambda2=0.025).fit(data.X, data.y).network_
    population = simulate(change="shared", **settings).precision[0]
    assert recovery(population, network.stack("population").to_dense()[0]).f1 > 0.9
    assert recovery(np.ptp(data.precision, axis=0), network.stack("variability").to_dense()[0]).f1 > 0.85
    assert 0.1 < network.edges().query("variability > 0")["variability"].median() < 0.25


def test_duplicates_forbidden_edges_and_short_subjects(cohort):
    X, y = np.column_stack([cohort.X, cohort.X[:, 0]])[::6], cohort.y[::6]
    weights = np.ones((7, 7))
    weights[1], weights[:, 1] = np.inf, np.inf
    model = MixedNeighborhoodSelection(lambda1=0.02, lambda2=0.01, penalty_weights=weights).fit(X, y)
    assert model.coef_[0, 6] == pytest.approx(1.0, abs=1e-3)
    assert np.isfinite(model.network_.weights).all()
    assert not model.subject_coef_[:, 1].any()
