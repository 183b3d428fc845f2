"""Counts and compositions."""

import json
import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import jointggm as jg
from jointggm.cli import main
from jointggm.data import counts
from jointggm.data.data_types import recognise
from jointggm.datasets import recovery, simulate


def poisson_log_normal(size=60, n_rows=400, seed=0, **settings):
    """The simulation, its counts, and their depths, which vary more in the second group."""
    data = simulate(n_features=size, n_samples=n_rows, random_state=seed, **settings)
    rng = np.random.default_rng(seed)
    depth = np.exp(rng.normal(0.0, np.array([0.3, 0.7])[data.y]))
    expression = np.exp(np.log(8.0) + 0.5 * rng.normal(size=size) + 0.7 * data.X / data.X.std(axis=0))
    return data, rng.poisson(depth[:, None] * expression) * 1.0, depth


DATA, COUNTS, DEPTH = poisson_log_normal()


def f1(model, data=DATA):
    return recovery(data.precision, model.network_).f1


@pytest.mark.parametrize("model", [jg.JointSpikeSlab(), jg.JointGraphicalLasso()], ids=repr)
def test_counts_give_the_network_behind_them(model):
    assert f1(model.fit(COUNTS, DATA.y)) > 0.8
    assert model.network_.info["data_type"] == "counts"
    assert model.network_.info["decisions"][0]["option"] == "data_type"
    assert f1(model.fit(COUNTS, DATA.y, depth=DEPTH)) > 0.8
    assert np.isfinite(model.score(COUNTS, DATA.y, depth=DEPTH))
    assert model.bootstrap(COUNTS, DATA.y, 2, depth=DEPTH).edges()["stability"].max() == 1.0
    assert f1(type(model)(data_type="continuous").fit(COUNTS, DATA.y)) < 0.7


@pytest.mark.parametrize("log", [np.log, np.log2])
def test_counts_are_found_behind_their_logarithms(log):
    expected = jg.JointSpikeSlab().fit(COUNTS, DATA.y).network_
    assert jg.JointSpikeSlab().fit(log(1.0 + COUNTS).round(5), DATA.y).network_.edges().equals(expected.edges())


def test_with_many_rows_the_weights_are_those_of_the_expression():
    data, values, depth = poisson_log_normal(15, 10_000)
    found = jg.JointSpikeSlab().fit(values, data.y, depth=depth).network_.stack().to_dense()
    true = jg.JointSpikeSlab().fit(data.X, data.y).network_.stack().to_dense()
    is_edge = np.abs(true) > 0.1
    assert np.median(found[is_edge] / true[is_edge]) == pytest.approx(1.0, abs=0.1)


def test_the_expected_logarithm_is_that_of_the_gamma_posterior():
    rng = np.random.default_rng(0)
    depth = rng.uniform(0.5, 1.5, 40_001)
    expression = rng.gamma(4.0, 0.75, (40_001, 1))
    values = rng.poisson(depth[:, None] * expression) * 1.0
    logs, noise_shares, _ = counts.log_expression(values, depth, np.zeros(40_001, dtype=int))
    line = stats.linregress(logs[:, 0], np.log(expression[:, 0]))
    assert (line.slope, line.intercept) == pytest.approx((1.0, 0.0), abs=0.04)
    assert 1.0 - noise_shares[0, 0] == pytest.approx(np.corrcoef(logs[:, 0], expression[:, 0])[0, 1] ** 2, abs=0.04)


def test_one_large_variable_does_not_decide_the_depth():
    values = COUNTS.copy()
    values[:, 0] = np.random.default_rng(0).poisson(DEPTH * np.exp(7.0 + 1.5 * DATA.X[:, 0]))
    errors = [np.log(depth / DEPTH).std() for depth in (counts.estimate_depth(values, DATA.y), values.sum(axis=1))]
    assert errors[0] < 0.2 < 0.8 < errors[1]


def test_the_order_of_rows_and_columns_does_not_matter():
    rows = np.argsort(COUNTS.sum(axis=1))
    model = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05, tol=1e-6, data_type="counts")
    expected = model.fit(COUNTS, DATA.y).partial_correlation_
    found = model.fit(COUNTS[rows, ::-1], DATA.y[rows]).partial_correlation_
    np.testing.assert_allclose(found[:, ::-1, ::-1], expected, atol=1e-4)


def test_a_shallower_group_is_no_difference():
    p_values = []
    for seed in range(12):
        _, values, _ = poisson_log_normal(20, 300, seed, change="shared")
        rng = np.random.default_rng(seed)
        y = rng.permutation(600) % 2
        thinned = rng.binomial(values.astype(int), np.where(y, rng.uniform(0.02, 0.2, 600), 1.0)[:, None])
        results = [jg.compare(thinned, y, data_type=kind, n_permutations=39) for kind in ("counts", "continuous")]
        p_values.append([result.p_value for result in results])
    rejected = (np.array(p_values) <= 0.1).sum(axis=0)
    assert rejected[0] <= 3 < 6 < rejected[1]


def test_a_shallower_group_gets_the_same_weights():
    data, values, _ = poisson_log_normal(50, 600, change="shared")
    rng = np.random.default_rng(0)
    y = rng.permutation(1200) % 2
    thinned = rng.binomial(values.astype(int), np.where(y, 0.15, 1.0)[:, None])
    model = jg.JointGraphicalLasso(lambda1=0.01, lambda2=0.0, data_type="counts").fit(thinned, y)
    is_edge = np.triu(data.precision[0], 1) != 0.0
    deep, shallow = -model.partial_correlation_[:, is_edge] @ np.sign(data.precision[0][is_edge])
    assert shallow == pytest.approx(deep, rel=0.12)


def test_thinning_gives_all_groups_one_distribution_of_depth():
    thinned, kept = counts.with_equal_depths(COUNTS, DEPTH, DATA.y, np.random.default_rng(0))
    np.testing.assert_allclose(*(np.sort((DEPTH * kept)[DATA.y == k]) for k in (0, 1)))
    assert thinned.sum() == pytest.approx(COUNTS.sum(axis=1) @ kept, rel=0.01)


def test_empty_and_nearly_empty_samples_are_left_out():
    values = 50.0 * COUNTS
    values[:2] = 0.0
    values[1, :5] = 1.0
    network = jg.JointGraphicalLasso(lambda1=0.2, lambda2=0.1, data_type="counts").fit(values, DATA.y).network_
    assert network.info["n_samples"] == {"0": 398, "1": 400}
    assert "Left out 2 rows that are empty" in network.info["notes"][0]


@pytest.mark.parametrize("request_", [{"lambda1": 0.2}, {"correlation": "pearson"}, {"scale": None}], ids=str)
def test_an_exact_request_is_of_the_values_as_they_are(request_):
    model = jg.JointGraphicalLasso(n_jobs=1, **request_)
    with pytest.warns(jg.EstimateWarning, match="look like counts.*`data_type`"):
        found = model.fit(COUNTS, DATA.y).precision_
    np.testing.assert_array_equal(found, model.set_params(data_type="continuous").fit(COUNTS, DATA.y).precision_)


def test_some_variables_may_be_counts():
    X = pd.DataFrame(np.column_stack([COUNTS[:, :50], DATA.X[:, 50:]])).add_prefix("v")
    model = jg.JointSpikeSlab(data_type=dict.fromkeys(X.columns[:50], "counts")).fit(X, DATA.y)
    assert f1(model) > 0.8
    assert np.isfinite(model.score(X, DATA.y))


def look_alikes():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(500, 1))
    items = np.digitize(trait[:, :, None] + rng.normal(size=(500, 60, 9)), [0.3, 1.2, 2.0])
    arrays = rng.normal(size=(40, 300))
    return {
        "ratings": items[:, :, 0],
        "sum scores": items.sum(axis=2),
        "a few sum scores": items[:, :12].sum(axis=2),
        "laboratory values": np.round(np.exp(rng.uniform(2, 6, 60) + 0.4 * rng.normal(size=(500, 60)))),
        "floored intensities": np.round(np.exp(3 + 0.3 * trait + rng.normal(size=(500, 60)))).clip(20, 16_000),
        "rankings": rng.permuted(np.tile(np.arange(1, 13), (500, 1)), axis=1),
        "standardised arrays": stats.zscore(arrays, axis=1),
        "many small values": 0.01 * arrays,
        "wide noise": arrays,
        "logs beside indicators": np.hstack([12 + 0.3 * trait + 0.4 * rng.normal(size=(500, 60)), items[:, :2, 0] > 0]),
        "normalised arrays": 8 + stats.zscore(arrays, axis=1),
        "one category": np.eye(12)[rng.integers(12, size=500)],
        "two percentages among small measurements": np.hstack([50 + 9 * trait, 50 - 9 * trait, rng.random((500, 5))]),
    }


@pytest.mark.parametrize("name", look_alikes())
def test_what_only_looks_like_counts_or_compositions_is_left_alone(name):
    assert recognise(look_alikes()[name] * 1.0) is None


def test_shares_are_recognised_as_people_save_them():
    shares = np.random.default_rng(0).dirichlet(np.full(6, 3.0), 200)
    with_a_gap = shares.copy()
    with_a_gap[3, 2] = np.nan
    for table in (shares.round(2), (100 * shares).round(), (1440 * shares).round(), with_a_gap):
        assert jg.JointSpikeSlab().fit(table).network_.n_edges <= 3


def test_sum_scores_laboratory_values_and_mixed_tables_are_never_transformed_unasked():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(400, 1))
    scores = rng.binomial(
        3 * rng.integers(4, 25, 60), stats.norm.cdf(0.5 * trait + 0.5 * rng.normal(size=(400, 60)) - 1)
    )
    values = np.round(np.exp(rng.uniform(2, 6, 60) + 0.3 * trait + 0.4 * rng.normal(size=(400, 60))))
    minutes = np.hstack([np.round(1440 * rng.dirichlet([8, 8, 2, 2, 3], 400)), rng.integers(1, 8, (400, 8))])
    for table in (scores * 1.0, values, minutes):
        found = recognise(table)
        assert found is None or not found.is_clear


def test_logged_shares_with_zeros_are_those_shares():
    shares = 1e4 * COUNTS / COUNTS.sum(axis=1, keepdims=True)
    plain, logged = (jg.JointSpikeSlab().fit(table, DATA.y) for table in (shares, np.log1p(shares)))
    np.testing.assert_allclose(logged.n_effective_, plain.n_effective_, rtol=1e-3)


def test_mixed_evidence_stops_and_names_the_option():
    with pytest.raises(jg.InputError, match=r"whole numbers.*Set `data_type`"):
        jg.JointSpikeSlab().fit(COUNTS[:, :20], DATA.y)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"data_type": "count"}, {}, "`data_type` must be one of"),
        ({"data_type": {"gene": "counts"}}, {}, "`data_type` names 'gene'"),
        ({"data_type": "continuous"}, {"depth": DEPTH}, "`depth` is for counts"),
        ({}, {"depth": DEPTH[1:]}, "a number for each of the 800 rows"),
        ({}, {"depth": np.append(DEPTH[1:], np.nan)}, "missing in row 800"),
        ({"data_type": "counts"}, {"X": COUNTS - 1.0}, "negative value"),
        ({"data_type": "counts"}, {"X": COUNTS[:, :2]}, "Give `depth`"),
    ],
)
def test_bad_arguments_are_named(settings, arguments, message):
    with pytest.raises(jg.InputError, match=message):
        jg.JointSpikeSlab(**settings).fit(**{"X": COUNTS, "y": DATA.y} | arguments)


def forms_of(logs):
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    ratios = logs - logs.mean(axis=1, keepdims=True)
    return [shares, (100 * shares).round(4), np.log(shares), np.log2(1e6 * shares), ratios]


def test_every_form_of_a_composition_gives_the_network_of_the_abundances():
    data = simulate(n_features=30, n_samples=300, graph="hub", random_state=0)
    truth = f1(jg.JointSpikeSlab().fit(data.X, data.y), data)
    for table in forms_of(0.5 * data.X):
        model = jg.JointSpikeSlab().fit(table, data.y)
        assert model.network_.info["data_type"] == "compositions"
        assert f1(model, data) > truth - 0.06


def test_closure_makes_no_edges_among_ten_independent_parts():
    tables = np.random.default_rng(0).normal(size=(8, 1000, 10)) * np.linspace(0.2, 0.6, 10)
    assert sum(jg.JointSpikeSlab().fit(forms_of(logs)[0]).network_.n_edges for logs in tables) <= 2


def test_shares_with_zeros_are_read_as_counts():
    assert (COUNTS == 0.0).any()
    assert f1(jg.JointSpikeSlab().fit(COUNTS / COUNTS.sum(axis=1, keepdims=True), DATA.y)) > 0.75


@pytest.fixture
def genome(in_a_folder):
    """The simulated genes, among 300 that are higher and vary only by depth and counting."""
    steady = np.random.default_rng(1).poisson(DEPTH[:, None] * np.geomspace(1, 500, 300))
    table = pd.DataFrame(np.hstack([COUNTS.astype(int), steady])).add_prefix("g")
    table.assign(kind=DATA.y).to_csv("counts.csv", index=False)
    return table


def test_top_ranks_counts_beyond_noise_and_takes_depth_from_all_of_them(genome):
    table = jg.read_table("counts.csv", "kind", top=60)
    assert list(table.X.columns) == list(genome.columns[:60])
    assert np.log(table.depth.depth / DEPTH).std() < 0.03
    assert f1(jg.JointSpikeSlab().fit(table.X, table.y, **table.design)) > 0.8
    logged = jg.read_table("counts.csv", "kind", top=60, log=True)
    assert abs(stats.linregress(np.log(DEPTH), logged.X.mean(axis=1)).slope) < 0.1  # Plain logarithms have 1.3.
    assert f1(jg.JointSpikeSlab().fit(logged.X, logged.y, **logged.design)) > 0.8


def test_the_command_line_records_the_decision_and_log_changes_nothing(genome):
    edges = []
    for options in ("", "--log"):
        assert main(f"fit counts.csv --group kind --top 60 --compare no --out out {options}".split()) == 0
        edges.append(Path("out/edges.csv").read_bytes())
    command = json.loads(Path("out/run.json").read_bytes())["command"]
    assert "--data-type counts" in " ".join(command)
    assert main(command[1:]) == 0
    assert edges[0] == edges[1] == Path("out/edges.csv").read_bytes()


def test_a_column_gives_the_depth(genome):
    genome.iloc[:, :60].assign(kind=DATA.y, reads=DEPTH).to_csv("counts.csv", index=False)
    assert main(["fit", "counts.csv", "--group", "kind", "--depth", "reads", "--compare", "no", "--out", "out"]) == 0
    expected = jg.JointSpikeSlab().fit(genome.iloc[:, :60], DATA.y, depth=DEPTH).network_
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), expected.edges(), check_dtype=False)


def test_a_sparse_file_stays_sparse(genome):
    rare = sparse.random_array((800, 60_000), density=0.002, rng=0, data_sampler=lambda size: np.ones(size))
    matrix = sparse.csr_matrix(sparse.hstack([sparse.csr_array(genome), rare]), dtype=np.float32)
    about = pd.DataFrame({"kind": DATA.y}, index=[f"cell{n}" for n in range(800)])
    anndata.AnnData(matrix, about).write_h5ad("cells.h5ad")
    tracemalloc.start()
    table = jg.read_table("cells.h5ad", "kind", top=60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(table.X, COUNTS)
    assert np.log(table.depth.depth / DEPTH).std() < 0.2
    assert peak < 800 * 60_000 * 8 / 4
