"""The default estimator, as users meet it. Its sampler has tests of its own."""

import pickle

import numpy as np
import pytest
from oracles import covariances_of
from scipy.stats import multivariate_normal

import jointggm as jg
from jointggm.datasets import recovery, simulate
from jointggm.models.spike_slab import least_probability

DATA = simulate(n_features=30, n_groups=3, n_samples=[300, 200, 250], random_state=11)
SPREADS = np.sqrt(DATA.precision.diagonal(axis1=1, axis2=2))
TRUTH = 2 * np.eye(30) - DATA.precision / SPREADS[:, None] / SPREADS[:, :, None]


@pytest.fixture(scope="module")
def model():
    return jg.JointSpikeSlab().fit(DATA.X, DATA.y)


def test_it_finds_the_edges_at_their_full_size(model):
    assert recovery(DATA.precision, model.network_).f1 > 0.9
    is_edge = (model.partial_correlation_ != 0.0) & (TRUTH != 0.0) & (np.eye(30) == 0)
    assert np.median(model.partial_correlation_[is_edge] / TRUTH[is_edge]) == pytest.approx(1.0, abs=0.08)
    assert model.converged_


def test_the_attributes_and_the_table_agree(model):
    edges = model.network_.edges()
    at = (edges["group"].to_numpy(int), *(edges[end].str[1:].to_numpy(int) for end in ("source", "target")))
    np.testing.assert_array_equal(model.edge_probability_[at], edges["probability"])
    np.testing.assert_array_equal(model.difference_probability_[at[1:]], edges["difference_probability"])
    np.testing.assert_array_equal(model.partial_correlation_[at], edges["weight"])
    assert len(edges) == np.count_nonzero(model.edge_probability_ >= 0.5) // 2
    spreads = np.sqrt(model.network_.node_values["precision"])
    np.testing.assert_allclose(-edges["precision"] / spreads[at[:2]] / spreads[at[::2]], edges["weight"])
    assert (edges["lower"] <= edges["weight"]).all()
    assert (edges["weight"] <= edges["upper"]).all()
    assert model.network_.info["posterior"]["expected_false_edges"] == pytest.approx((1 - edges["probability"]).sum())


def test_only_a_probable_difference_is_specific_or_opposite(model):
    edges = model.network_.edges()
    claimed = edges["status"].isin(["specific", "opposite"])
    undecided = edges["status"] == "undecided"
    assert claimed.any()
    assert undecided.any()
    assert edges["difference_probability"][claimed].min() >= 0.9 > edges["difference_probability"][undecided].max()
    assert sum(model.network_.counts().values()) == model.network_.n_edges


def test_edges_follow_the_least_probability_or_the_false_discovery_rate(model):
    strict = jg.JointSpikeSlab(min_probability=0.95).fit(DATA.X, DATA.y)
    np.testing.assert_array_equal(strict.network_.stack().to_dense() != 0.0, model.edge_probability_ >= 0.95)
    for fdr in (0.01, 0.2):
        rate = 1 - jg.JointSpikeSlab(fdr=fdr).fit(DATA.X, DATA.y).network_.edges()["probability"].mean()
        assert fdr - 0.015 < rate <= fdr


def test_equal_probabilities_are_kept_or_dropped_together():
    probabilities = np.array([1.0, 0.9, 0.6, 0.6, 0.0])
    assert [least_probability(probabilities, fdr) for fdr in (0.01, 0.05, 0.2, 0.23, 0.9)] == [1.0, 0.9, 0.9, 0.6, 0.6]
    assert least_probability(probabilities[2:], 0.1) == np.inf


def test_the_precision_is_in_the_units_of_the_data(model):
    units = 10.0 ** np.random.default_rng(0).uniform(-3, 3, (3, 30))
    scaled = jg.JointSpikeSlab().fit(DATA.X * units[DATA.y] + 5.0, DATA.y)
    np.testing.assert_allclose(scaled.precision_ * units[:, None] * units[:, :, None], model.precision_, atol=0.03)
    assert np.linalg.norm(model.precision_ - DATA.precision) < 0.15 * np.linalg.norm(DATA.precision)
    assert np.linalg.eigvalsh(model.precision_).min() > 0.0


def test_score_is_the_log_likelihood(model):
    densities = [multivariate_normal(model.means_[k], model.covariance_[k]) for k in range(3)]
    expected = np.mean([densities[k].logpdf(row) for row, k in zip(DATA.X[::9], DATA.y[::9], strict=True)])
    assert model.score(DATA.X[::9], DATA.y[::9]) == pytest.approx(expected)


def test_a_named_correlation_is_fitted_exactly():
    X = np.exp(DATA.X / DATA.X.std(axis=0))
    exact = jg.JointSpikeSlab(correlation="pearson").fit(X, DATA.y)
    matrices = jg.JointSpikeSlab().fit_covariances(covariances_of(X, DATA.y, None)[0], np.bincount(DATA.y))
    np.testing.assert_allclose(exact.edge_probability_, matrices.edge_probability_, atol=0.02)
    robust = jg.JointSpikeSlab().fit(X, DATA.y)
    assert recovery(DATA.precision, robust.network_).f1 > 0.9 > recovery(DATA.precision, exact.network_).f1


def test_the_design_is_taken_into_account():
    rng = np.random.default_rng(0)
    subjects = np.arange(750) // 25
    age = rng.normal(size=750)
    X = DATA.X + age[:, None] + 3.0 * rng.normal(size=(30, 1))[subjects]
    X[rng.random(X.shape) < 0.03] = np.nan
    X[DATA.y == 0, 0] = np.nan
    model = jg.JointSpikeSlab().fit(X, DATA.y, subjects=subjects, covariates=age)
    assert recovery(DATA.precision, model.network_).f1 > 0.85
    assert not model.edge_probability_[0, 0].any()
    assert np.isfinite(model.score(X, DATA.y, subjects=subjects, covariates=age))


def test_an_infinite_weight_forbids_an_edge(model):
    i, j = model.network_.pairs[np.abs(model.network_.weights).min(axis=1).argmax()]
    weights = np.ones((30, 30))
    weights[i, j] = weights[j, i] = np.inf
    assert not jg.JointSpikeSlab(penalty_weights=weights).fit(DATA.X, DATA.y).edge_probability_[:, i, j].any()


def test_the_bootstrap_adds_stability_and_keeps_the_posterior_intervals(model):
    before = model.network_.edges()
    after = model.bootstrap(DATA.X, DATA.y, 12).edges()
    assert after[before.columns].equals(before)
    is_sure = before["probability"] > 0.999
    assert after["stability"][is_sure].mean() > 0.95 > after["stability"][~is_sure].mean()
    assert after["difference_stability"][after["status"] == "specific"].mean() > 0.6


def test_it_survives_pickling_and_its_network_saving(model, tmp_path):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).precision_, model.precision_)
    model.network_.save(tmp_path / "network.npz")
    loaded = jg.Network.load(tmp_path / "network.npz")
    assert loaded.edges().equals(model.network_.edges())
    assert loaded.record == model.network_.record


@pytest.mark.parametrize(
    "setting",
    [{"min_probability": 0}, {"fdr": 1.5}, {"fdr": 0.1, "min_probability": 0.9}, {"max_sweeps": 1}, {"level": "all"}],
    ids=str,
)
def test_bad_options_are_named(setting):
    with pytest.raises(jg.InputError, match=f"`{next(iter(setting))}`"):
        jg.JointSpikeSlab(**setting).fit(DATA.X, DATA.y)
