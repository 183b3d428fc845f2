"""`compare`, and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import jointggm as jg
from jointggm.datasets import simulate

N_DRAWS = 40


def one_network(rng, size, counts):
    return simulate(n_features=size, n_groups=len(counts), n_samples=counts, change="shared", random_state=rng)[:2]


def gaussian(rng):
    return *one_network(rng, 8, [40, 120]), {}


def heavy_and_wide(rng):
    X, y = one_network(rng, 40, [20, 45])
    return X / np.sqrt(rng.chisquare(3, (len(X), 1))), y, {}


def other_units_and_gaps(rng):
    X, y = one_network(rng, 8, [80, 60, 100])
    X[(y == 0)[:, None] & (rng.random(X.shape) < 0.2)] = np.nan
    return np.where((y == 1)[:, None], np.exp(X), 1e6 * X + 1e6 * y[:, None]), y, {}


def paired(rng):
    X, y = one_network(rng, 8, [60, 60])
    return X + 2 * np.tile(rng.normal(size=(60, 8)), (2, 1)), y, {"subjects": np.arange(120) % 60}


def autocorrelated(rng):
    X, y = one_network(rng, 8, [200, 300])
    return signal.lfilter([1], [1, -0.8], X, axis=0), y, {}


def subjects_that_differ(rng):
    X, subjects = simulate(n_features=8, n_groups=14, change="varying", change_share=1, random_state=rng)[:2]
    return X, subjects < 5, {"subjects": subjects}


def with_covariates(rng):
    return *one_network(rng, 40, [25, 35]), {"covariates": rng.normal(size=(60, 4))}


def gaps_in_one_group(rng):
    X, y = one_network(rng, 12, [150, 150])
    X[:150][rng.random((150, 12)) < 0.3] = X[:135, 3] = np.nan
    return X, y, {}


def one_autocorrelated(rng):
    X, y = one_network(rng, 12, [200, 200])
    return np.vstack([signal.lfilter([1], [1, -0.8], X[:200], axis=0), X[200:]]), y, {}


def one_strong_factor(rng):
    return 4 * rng.normal(size=(330, 1)) + rng.normal(size=(330, 15)), np.arange(330) < 30, {}


@pytest.mark.parametrize(
    "draw",
    [
        with_covariates,
        gaps_in_one_group,
        one_autocorrelated,
        one_strong_factor,
        gaussian,
        heavy_and_wide,
        other_units_and_gaps,
        paired,
        autocorrelated,
        subjects_that_differ,
    ],
)
def test_false_alarms_are_rare(draw):
    results = [
        jg.compare(X, y, **design, alpha=0.1, n_permutations=39)
        for X, y, design in (draw(np.random.default_rng(seed)) for seed in range(N_DRAWS))
    ]
    most = stats.binom.isf(0.01, N_DRAWS, 0.1)
    assert sum(result.p_value <= 0.1 for result in results) <= most
    assert sum(result.info["n_differences"] > 0 for result in results) <= most
    least = 0.04 if draw is one_autocorrelated else 0.06  # Mixing two kinds of blocks makes the test cautious.
    assert least < np.mean([(result.edges["p_value"] <= 0.1).mean() for result in results]) < 0.14
    assert min(result.edges["p_value"].min() for result in results) > 0.0


def planted(size, n_rows, change, seed, n_groups=2):
    precision, rng = (
        np.tile(np.eye(size) + 0.15 * (np.eye(size, k=1) + np.eye(size, k=-1)), (n_groups, 1, 1)),
        np.random.default_rng(seed),
    )
    i = np.arange(0, size // 2, max(size // 20, 2))
    precision[-1, i, i + size // 2] = precision[-1, i + size // 2, i] = -change
    X = np.vstack([rng.multivariate_normal(np.zeros(size), np.linalg.inv(matrix), n_rows) for matrix in precision])
    return X, np.repeat(range(n_groups), n_rows), {(f"x{n}", f"x{n + size // 2}") for n in i}


def found(table, alpha=0.1):
    return set(map(tuple, table.loc[table["q_value"] <= alpha, ["source", "target"]].to_numpy()))


def test_planted_differences_are_found_with_more_variables_than_rows():
    hits = misses = 0
    for seed in range(4):
        X, y, truth = planted(200, 150, 0.5, seed)
        result = jg.compare(np.exp(X), y, n_permutations=99)
        hits, misses = hits + len(found(result.edges) & truth), misses + len(found(result.edges) - truth)
        assert result.p_value <= 0.02
        assert result.edges["difference"][:3].between(0.35, 0.75).all()
    assert hits > 24
    assert misses <= stats.binom.isf(0.01, hits + misses, 0.1)


def test_edges_that_cancel_in_the_pooled_rows_do_not_leak():
    rng, links = np.random.default_rng(0), 0.45 * (np.eye(60, k=1) + np.eye(60, k=-1))
    X = np.vstack(
        [rng.multivariate_normal(np.zeros(60), np.linalg.inv(np.eye(60) + sign * links), 150) for sign in (1, -1)]
    )
    pairs, truth = found(jg.compare(X, np.arange(300) // 150).edges, 0.05), {(f"x{n}", f"x{n + 1}") for n in range(59)}
    assert truth <= pairs
    assert len(pairs - truth) <= 6


def test_with_many_rows_it_is_fishers_test():
    X, y, _ = planted(10, 1000, 0.2, seed=1)
    edges = jg.compare(X, y, correlation="pearson", reference=1).edges
    i, j = (edges[end].str[1:].astype(int) for end in ("source", "target"))
    inverses = [np.linalg.inv(np.cov(X[y == k].T)) for k in (0, 1)]
    first, second = (-matrix[i, j] / np.sqrt(matrix[i, i] * matrix[j, j]) for matrix in inverses)
    z = (np.arctanh(first) - np.arctanh(second)) / np.sqrt(2 / 989)
    np.testing.assert_allclose(edges["partial_correlation[0]"], first, atol=1e-5)
    np.testing.assert_allclose(edges["difference"], first - second, atol=1e-5)
    np.testing.assert_allclose(edges["p_value"], 2 * stats.norm.sf(np.abs(z)), atol=0.025)
    np.testing.assert_allclose(edges["q_value"], stats.false_discovery_control(edges["p_value"]))
    assert set(edges["contrast"]) == {"0 minus 1"}


def test_intervals_cover_the_true_differences():
    covered = []
    for seed in range(15):
        X, y, truth = planted(20, 200, 0.3, seed)
        edges = jg.compare(X, y, n_permutations=39).edges
        true = [0.3 * (pair in truth) for pair in zip(edges["source"], edges["target"], strict=True)]
        covered.append(((edges["lower"] <= true) & (true <= edges["upper"])).groupby(np.array(true)).mean())
    assert (pd.concat(covered, axis=1).mean(axis=1) > [0.93, 0.87]).all()


def test_contrasts_and_nodes_name_what_changed():
    X, y, truth = planted(12, 1000, 0.4, seed=2, n_groups=3)
    result = jg.compare(X, y)
    assert found(result.edges, 0.01) == truth
    assert set(result.contrasts.query("q_value < 0.01")["contrast"]) == {"2 minus 0", "2 minus 1"}
    assert len(result.contrasts) == 3 * len(result.edges) == 3 * 66
    assert set(result.nodes["variable"][:6]) == {name for pair in truth for name in pair}
    assert result.edges.equals(jg.compare(X, y, n_jobs=1).edges)


@pytest.mark.parametrize("is_paired", [False, True])
def test_subjects_are_the_units(is_paired):
    X, y, truth = planted(12, 600, 0.35, seed=3)
    result = jg.compare(X, y, subjects=np.arange(1200) // 40 % (15 if is_paired else 30))
    assert (result.info["units"], result.info["paired"]) == ("subjects", is_paired)
    assert truth <= found(result.edges)
    assert len(found(result.edges)) <= len(truth) + 2


def test_a_subjects_covariate_can_explain_a_difference():
    rng = np.random.default_rng(0)
    subjects, age = np.arange(3000) // 100, np.append(rng.uniform(0, 0.6, 15), rng.uniform(0.3, 0.9, 15))
    X = rng.normal(size=(3000, 4))
    X[:, 1] += age[subjects] * X[:, 0]
    assert jg.compare(X, subjects >= 15, subjects=subjects).p_value < 0.01
    assert jg.compare(X, subjects >= 15, subjects=subjects, covariates=age[subjects]).p_value > 0.1
    with pytest.raises(jg.InputError, match="tell the groups apart"):
        jg.compare(X, subjects >= 15, subjects=subjects, covariates=1.0 * (subjects >= 15))


def test_duplicated_and_constant_columns(small):
    X, y = small
    result = jg.compare(np.column_stack([X, X[:, 0], y]), y)
    assert result.variables == [f"x{n}" for n in range(8)]
    assert np.isfinite(result.edges.select_dtypes("number")).all(axis=None)
    assert ("x0", "x7") not in found(result.edges)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros(135)}, "two groups"),
        ({"y": np.arange(135) < 3}, "at least 6 rows"),
        ({"reference": 7}, "`reference`"),
        ({"alpha": 5}, "`alpha`"),
    ],
)
def test_bad_comparisons_are_named(small, change, message):
    with pytest.raises(jg.InputError, match=message):
        jg.compare(small[0], **{"y": small[1]} | change)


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


def partial_correlations(rows):
    inverse = np.linalg.inv(np.cov(rows.T))
    return -inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))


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


def test_the_notes_tell_only_how_the_test_treats_gaps():
    X = np.random.default_rng(0).normal(size=(40, 30))
    X[:14, 0] = np.nan
    notes = jg.compare(X, np.repeat([0, 1], 20), n_permutations=19).info["notes"]
    assert notes[0] == "14 cells are missing. For the test, they were drawn from regressions on the pooled rows."
    assert not any(note.startswith(("Shrank", "Repaired")) for note in notes)
