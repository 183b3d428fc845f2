"""The bootstrap."""

import numpy as np
import pytest
from planting import partial_correlations, planted

import jointggm as jg
from jointggm.datasets import simulate


def test_the_bootstrap_is_separate_fits_of_resamples():
    X, y, _ = planted(12, 300, 0.4, seed=4)
    model = jg.JointGraphicalLasso(lambda1=0.08, lambda2=0.04)
    rng = np.random.default_rng(0)
    draws = [np.append(rng.integers(300, size=300), rng.integers(300, 600, 300)) for _ in range(300)]
    network = model.fit(X, y).bootstrap(X, y, 300, level=0.8)

    def at_pairs(fits):
        return np.array(fits)[:, :, *network.pairs.T].transpose(0, 2, 1)

    shrunk = at_pairs([model.fit(X[rows], y).partial_correlation_ for rows in draws])
    unshrunk = at_pairs([[partial_correlations(X[rows][y == k]) for k in (0, 1)] for rows in draws])
    expected = {
        "stability": ((shrunk != 0).mean(axis=0), 0.15),
        "refit_weight": (unshrunk.mean(axis=0), 0.04),
        "lower": (np.quantile(unshrunk, 0.1, axis=0), 0.04),
        "difference_upper": (np.quantile(unshrunk - unshrunk[:, :, ::-1], 0.9, axis=0), 0.05),
        "difference_stability": ((np.sign(shrunk) != np.sign(shrunk[:, :, ::-1])).mean(axis=0), 0.15),
    }
    for name, (values, noise) in expected.items():
        np.testing.assert_allclose(network.edge_values[name], values, atol=noise, err_msg=name)
    widths = np.diff(np.quantile(unshrunk, [0.1, 0.9], axis=0), axis=0)
    assert np.mean(network.edge_values["upper"] - network.edge_values["lower"]) == pytest.approx(widths.mean(), rel=0.1)


def test_a_bootstrapped_difference_is_from_the_mean_of_the_other_groups():
    X, y, _ = planted(8, 300, 0.4, seed=4, n_groups=3)
    columns = jg.JointGraphicalLasso(lambda1=0.08, lambda2=0.04).fit(X, y).bootstrap(X, y, 40).edge_values
    expected = columns["refit_weight"] @ (1.5 * np.eye(3) - 0.5)
    np.testing.assert_allclose(columns["difference"], expected, atol=1e-12)
    np.testing.assert_allclose((columns["difference_lower"] + columns["difference_upper"]) / 2, expected, atol=0.07)


@pytest.mark.parametrize("model", [jg.JointGraphicalLasso(), jg.JointNeighborhoodSelection(), jg.Simule()], ids=repr)
def test_bootstrap_intervals_cover_the_true_weights(model):
    covered = []
    for seed in range(3):
        X, y, precision, *_ = simulate(n_features=20, n_samples=400, random_state=seed)
        network = model.fit(X, y).bootstrap(X, y, 100)
        spreads = np.sqrt(precision.diagonal(axis1=1, axis2=2))
        true = (-precision / spreads[:, None] / spreads[:, :, None])[:, *network.pairs.T].T
        is_inside = (network.edge_values["lower"] <= true) & (true <= network.edge_values["upper"])
        covered += list(is_inside[true != 0.0])
    assert 0.89 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: {"X": X[1:], "y": y[1:]},
        lambda X, y: {"X": np.random.default_rng(0).normal(size=X.shape), "y": y},
        lambda X, y: {"X": X, "y": np.roll(y, 5)},
        lambda X, y: {"X": X[:, ::-1], "y": y},
        lambda X, y: {"X": X, "y": y, "covariates": np.arange(len(y))},
    ],
)
def test_the_bootstrap_refuses_other_data(small, change):
    model = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05).fit(*small)
    with pytest.raises(jg.InputError, match=r"data.* of the last fit"):
        model.bootstrap(**change(*small), n_resamples=4)


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@pytest.mark.parametrize(
    "model",
    [
        jg.JointGraphicalLasso(refit=True),
        jg.JointNeighborhoodSelection(),
        jg.MixedNeighborhoodSelection(),
        jg.Simule(),
        jg.DifferentialClime(),
        jg.DensityRatio(),
    ],
    ids=repr,
)
def test_any_estimator_resamples_alike_on_any_number_of_threads(model):
    X, y, _ = planted(12, 300, 0.4, seed=4)
    one, two = (model.set_params(n_jobs=n).fit(X, y).bootstrap(X, y, 16).edges() for n in (1, 2))
    assert one.equals(two)
    assert one["stability"].max() == 1.0


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
def test_failed_resamples_are_counted():
    X = simulate(n_features=10, n_groups=1, n_samples=17, random_state=0).X
    network = jg.Clime(lambda1=0.02).fit(X).bootstrap(X, None, 30)
    assert 0 < network.info["bootstrap"]["n_failed"] < 30
    assert "resamples failed" in network.info["notes"][-1]
