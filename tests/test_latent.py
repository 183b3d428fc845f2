"""The sparse plus low-rank estimator."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import covariances_of, latent_objective, sample_weights, solve_latent
from sklearn.exceptions import ConvergenceWarning

import jointggm as jg
from jointggm.cli import main
from jointggm.models.factors import Factors
from jointggm.solvers.latent.alternation import Alternation
from jointggm.solvers.latent.expansion import Expansion


def confounded(n_factors, size=40, n_samples=400, seed=0):
    """Rows, groups, the true networks and the true loadings."""
    data = jg.datasets.simulate(n_features=size, n_groups=2, n_samples=n_samples, random_state=seed)
    rng = np.random.default_rng(seed + 100)
    loadings = rng.normal(0.0, 0.7, (size, n_factors))
    return data.X + rng.standard_normal((len(data.X), n_factors)) @ loadings.T, data.y, data.precision, loadings


@pytest.fixture(scope="module")
def two_factors():
    X, y, truth, loadings = confounded(2)
    return X, y, truth, loadings, jg.LatentGraphicalLasso().fit(X, y)


def on_fitted_scale(matrices, spreads):
    return matrices * spreads[:, None] * spreads[:, :, None]


PRIOR = np.ones((8, 8))
PRIOR[[0, 1, 2, 5], [1, 0, 5, 2]] = np.inf, np.inf, 0.0, 0.0


@pytest.mark.parametrize(
    ("penalty", "settings"),
    [
        ("group", {}),
        ("group", {"penalty_weights": PRIOR, "scale": None}),
        ("fused", {}),
        ("chain", {"fuse_diagonal": False, "scale": "pooled"}),
    ],
)
def test_both_methods_find_cvxpys_optimum_within_their_certificates(monkeypatch, penalty, settings):
    X, y, _, _ = confounded(1, size=8, n_samples=[40, 90])
    covariances, spreads = covariances_of(X, y, settings.get("scale", "group"))
    problem = covariances, sample_weights(y), 0.25, penalty, 0.08, 0.05
    keywords = {"fuse_diagonal": settings.get("fuse_diagonal", True)}
    keywords["pair_weights"] = settings.get("penalty_weights", 1.0)
    sparse, low_rank, minimum = solve_latent(*problem, **keywords)
    assert np.abs(low_rank).max() > 0.05
    model = jg.LatentGraphicalLasso(penalty=penalty, lambda1=0.08, lambda2=0.05, mu=0.25, **settings)
    # The quick method never gives up, and then at once.
    for name, replacement in [("has_stalled", lambda self: False), ("step", lambda self, team: math.nan)]:
        monkeypatch.setattr(Alternation, name, replacement)
        for tol in (0.1, 1e-5):
            model.set_params(tol=tol).fit(X, y)
            found = [on_fitted_scale(part, spreads) for part in (model.sparse_precision_, model.low_rank_)]
            assert model.error_bound_ <= tol
            error = np.abs(on_fitted_scale(model.precision_, spreads) - (sparse - low_rank)).max()
            assert error <= model.error_bound_ + 2e-5  # CVXPY's own accuracy.
            assert latent_objective(*found, *problem, **keywords).value <= minimum + model.dual_gap_ + 1e-8
        np.testing.assert_allclose(found, [sparse, low_rank], atol=1e-4)
        assert (model.rank_ == np.linalg.matrix_rank(low_rank, tol=1e-5)).all()


@pytest.mark.parametrize("max_iter", [1, 2, 4, 6])
def test_a_fit_that_is_cut_short_says_so_and_its_gap_holds(max_iter):
    X, y, _, _ = confounded(2, size=20, n_samples=60)
    covariances, spreads = covariances_of(X, y)

    def objective(model):
        parts = [on_fitted_scale(part, spreads) for part in (model.sparse_precision_, model.low_rank_)]
        return latent_objective(*parts, covariances, np.ones(2), 0.4, "group", 0.05, 0.05).value

    settings = {"lambda1": 0.05, "lambda2": 0.05, "mu": 0.4}
    best = jg.LatentGraphicalLasso(**settings, tol=1e-5).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        short = jg.LatentGraphicalLasso(**settings, max_iter=max_iter).fit(X, y)
    assert 0.0 < objective(short) - objective(best) <= short.dual_gap_
    assert np.abs(on_fitted_scale(short.precision_ - best.precision_, spreads)).max() <= short.error_bound_
    assert np.linalg.eigvalsh(short.precision_).min() > 0.0


def test_an_ill_conditioned_problem_is_still_proved():
    X, y, _, _ = confounded(0, size=30, n_samples=20)
    X += 5.0 * np.random.default_rng(0).standard_normal((len(X), 1))
    assert jg.LatentGraphicalLasso(lambda1=0.01, lambda2=0.01, mu=1.0).fit(X, y).error_bound_ <= 1e-3


def test_few_rows_in_unequal_units_are_still_proved():
    for seed in range(6):
        X, y, _, _ = confounded(2, size=30, n_samples=8, seed=seed)
        X *= np.exp(np.random.default_rng(seed).standard_normal(30))
        assert jg.LatentGraphicalLasso(lambda1=0.3, lambda2=0.0, mu=0.3, scale=None).fit(X, y).error_bound_ <= 1e-3


def test_the_expansion_is_right_to_first_order():
    rng = np.random.default_rng(0)
    shifted, conditional, move = (np.cov(rng.standard_normal((10, n))) for n in (12, 200, 3))
    near = Expansion(shifted, conditional)
    errors = [
        np.abs(near.after(t * move) - Expansion(shifted, conditional + t * move).common).max() for t in (1e-3, 1e-4)
    ]
    assert errors[1] < errors[0] / 50


def test_the_rank_is_zero_from_the_largest_residual_eigenvalue_on(two_factors):
    X, y, *_ = two_factors
    settings = {"lambda1": 0.15, "lambda2": 0.05, "tol": 1e-5}
    plain = jg.JointGraphicalLasso(**settings).fit(X, y)
    covariances, spreads = covariances_of(X, y)
    threshold = np.linalg.eigvalsh(covariances - on_fitted_scale(plain.covariance_, 1.0 / spreads)).max()
    above = jg.LatentGraphicalLasso(mu=1.01 * threshold, **settings).fit(X, y)
    assert above.loadings_.shape == (2, 40, 0)
    np.testing.assert_allclose(above.precision_, plain.precision_, atol=1e-4)
    assert jg.LatentGraphicalLasso(mu=0.99 * threshold, **settings).fit(X, y).rank_.max() == 1


def test_tuning_finds_the_edges_and_the_factors(two_factors):
    X, y, truth, loadings, model = two_factors
    assert jg.datasets.recovery(truth, model.network_).f1 > 0.8
    assert jg.datasets.recovery(truth, jg.JointGraphicalLasso().fit(X, y).network_).f1 < 0.5
    assert model.n_factors_.tolist() == [2, 2]
    for found in model.loadings_[:, :, :2]:
        assert np.linalg.svd(np.linalg.qr(found)[0].T @ np.linalg.qr(loadings)[0])[1].min() > 0.95
    again = jg.LatentGraphicalLasso(lambda1=model.lambda1_, lambda2=model.lambda2_, mu=model.mu_).fit(X, y)
    np.testing.assert_allclose(again.precision_, model.precision_, atol=2e-3)


def test_with_no_factor_it_is_the_graphical_lasso():
    X, y, _, _ = confounded(0, size=40, n_samples=400)
    model = jg.LatentGraphicalLasso().fit(X, y)
    assert model.rank_.tolist() == [0, 0]
    np.testing.assert_array_equal(model.precision_, jg.JointGraphicalLasso().fit(X, y).precision_)
    noise = jg.LatentGraphicalLasso().fit(np.random.default_rng(0).standard_normal(X.shape), y)
    assert (noise.network_.n_edges, noise.rank_.max()) == (0, 0)


def test_the_parts_add_up_and_survive_saving(two_factors, tmp_path):
    *_, model = two_factors
    np.testing.assert_allclose(model.precision_, model.sparse_precision_ - model.low_rank_, atol=1e-12)
    common = model.loadings_ @ model.loadings_.mT
    np.testing.assert_allclose(model.covariance_, np.linalg.inv(model.sparse_precision_) + common, atol=1e-10)
    assert (np.linalg.matrix_rank(model.low_rank_) == model.rank_).all()
    model.network_.save(tmp_path / "network.npz")
    loaded = jg.Network.load(tmp_path / "network.npz")
    np.testing.assert_array_equal(loaded.precision(), model.precision_)
    assert loaded.record == model.network_.record


def test_it_predicts_new_rows_better_than_a_network_alone():
    X, y, _, _ = confounded(2, n_samples=200)
    latent, plain = (kind().fit(X[::2], y[::2]) for kind in (jg.LatentGraphicalLasso, jg.JointGraphicalLasso))
    assert latent.score(X[1::2], y[1::2]) > plain.score(X[1::2], y[1::2]) + 0.3


def test_the_refit_is_a_stationary_point_of_the_likelihood(two_factors):
    X, y, _, _, shrunken = two_factors
    model = jg.LatentGraphicalLasso(refit=True).fit(X, y)
    assert model.rank_.tolist() == [2, 2]
    np.testing.assert_array_equal(model.partial_correlation_ != 0.0, shrunken.partial_correlation_ != 0.0)
    covariances, spreads = covariances_of(X, y)
    gradient = covariances - on_fitted_scale(model.covariance_, 1.0 / spreads)
    assert np.abs(gradient[model.partial_correlation_ != 0.0]).max() < 2e-3
    assert np.abs(gradient @ on_fitted_scale(model.low_rank_, spreads)).max() < 2e-3


def test_bootstrap_intervals_cover_the_weights_given_the_factors(two_factors):
    X, y, truth, _, model = two_factors
    network = model.bootstrap(X, y, 30)
    true = -truth[:, *network.pairs.T].T
    is_covered = (network.edge_values["lower"] <= true) & (true <= network.edge_values["upper"])
    assert is_covered[true != 0.0].mean() > 0.8


@pytest.mark.parametrize("selection", ["bic", "cv"])
def test_other_rules_see_past_the_factors(selection):
    X, y, truth, _ = confounded(1, size=25)
    model = jg.LatentGraphicalLasso(selection=selection, cv=2, lambda2=0.03).fit(X, y)
    assert jg.datasets.recovery(truth, model.network_).f1 > 0.7


def test_conditioned_rows_have_the_expected_covariance_of_the_remainder():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((1, 6, 2))
    conditional = np.cov(rng.standard_normal((6, 20)))[None]
    rows = math.sqrt(6.0) * np.linalg.cholesky(conditional + loadings @ loadings.mT)[0].T
    (remainder,) = Factors(loadings, conditional).conditioned_rows([rows])
    np.testing.assert_allclose(remainder.T @ remainder / len(remainder), conditional[0], atol=1e-12)


def test_covariances_one_group_and_an_unmeasured_variable():
    X, y, _, _ = confounded(1, size=20)
    X[y == 1, 3] = np.nan
    model = jg.LatentGraphicalLasso(lambda1=0.05, lambda2=0.05).fit(X, y)
    assert np.abs(model.loadings_[1, 3]).max() < 1e-12
    rows = jg.LatentGraphicalLasso().fit(X[y == 0])
    matrix = jg.LatentGraphicalLasso().fit_covariances([np.cov(X[y == 0].T, bias=True)], 400)
    np.testing.assert_allclose(matrix.precision_, rows.precision_, atol=2e-3)


def test_heavy_tails_are_named():
    X, y, _, _ = confounded(1, size=10)
    model = jg.LatentGraphicalLasso(lambda1=0.1, lambda2=0.1, mu=0.5)
    assert "heavy tails" not in " ".join(model.fit(X, y).network_.record.notes)
    assert "heavy tails" in " ".join(model.fit(X**3, y).network_.record.notes)


@pytest.mark.parametrize("settings", [{"mu": 0.0}, {"mu": -1.0}, {"mu": "auto"}, {"penalty": "co-hub"}])
def test_bad_parameters_are_named(small, settings):
    with pytest.raises(jg.InputError, match=f"`{next(iter(settings))}`"):
        jg.LatentGraphicalLasso(**settings).fit(*small)


@pytest.mark.usefixtures("in_a_folder")
def test_the_command_line_reports_the_factors(capsys):
    X, y, _, _ = confounded(1, size=15)
    pd.DataFrame(X).add_prefix("v").assign(site=y).to_csv("data.csv", index=False)
    command = "fit data.csv --group site --method latent --penalty fused --mu 0.5 --compare no --out fit"
    assert main(command.split()) == 0
    assert "At mu = 0.5 the low-rank part has rank" in capsys.readouterr().out
    assert {"loading1[0]", "loading1[1]"} <= set(pd.read_csv("fit/nodes.csv"))
    assert json.loads(Path("fit/run.json").read_text("utf-8"))["fit"]["penalty"] == "fused"
