"""Both sides of the sizes at which the code changes its ways. A limit that is slow to reach is lowered."""

import json
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import signal, stats

import jointggm as jg
from jointggm.cli.summary import describe_results
from jointggm.correlations import gram
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.datasets import simulate
from jointggm.inference import compare
from jointggm.models import difference, precision, ratio_features
from jointggm.plot import graphs
from jointggm.report import page_data
from jointggm.results import comparison
from jointggm.runtime.threads import Team

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")


def noise(n_rows, size):
    return np.random.default_rng(0).normal(size=(n_rows, size))


def halves(n_rows):
    return np.arange(n_rows) % 2


def summary_of(X, y=None, correlation="pearson", **design):
    return prepare(describe(X, y, **design), Preparation(correlation=correlation), Team())


def chain_of(size, n_groups=1):
    """Its edges grow stronger along the chain."""
    pairs = np.column_stack([np.arange(size - 1), np.arange(1, size)])
    weights = np.linspace(0.1, 0.5, size - 1)[:, None].repeat(n_groups, axis=1)
    return jg.Network([f"v{n}" for n in range(size)], [f"g{k}" for k in range(n_groups)], pairs, weights)


def report_of(folder, *results):
    """The page, and the data that its script draws from."""
    jg.write_report(folder / "report.html", *results)
    page = (folder / "report.html").read_text(encoding="utf-8")
    return page, json.JSONDecoder().raw_decode(page, page.index('{"variables":'))[0]


@pytest.fixture
def closed_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(("size", "count"), [(500, 499), (501, 199)])
def test_many_variables_get_fewer_permutations(monkeypatch, size, count):
    permute = compare.permute
    asked = []

    def once(estimator, observed, size, count, *rest):
        asked.append(count)
        return permute(estimator, observed, size, 1, *rest)

    monkeypatch.setattr(compare, "permute", once)
    assert [jg.compare(noise(12, size), halves(12)).info["n_permutations"]] == asked == [count]


@pytest.mark.parametrize("count", [1, 19, 20, 21, 41])
def test_every_batch_of_permutations_counts(count):
    X = noise(200, 3)
    X[:, 1] += (6 * halves(200) - 3) * X[:, 0]
    assert jg.compare(X, halves(200), n_permutations=count).p_value == pytest.approx(1 / (count + 1))


def test_the_limits_of_a_comparison(monkeypatch):
    monkeypatch.setattr(compare, "MAX_VARIABLES", 4)
    assert len(jg.compare(noise(12, 4), halves(12), n_permutations=9).edges) == 6
    with pytest.raises(jg.InputError, match="limit is 4 variables, not 5"):
        jg.compare(noise(12, 5), halves(12))
    with pytest.raises(jg.InputError, match="at least 6 rows"):
        jg.compare(noise(11, 4), halves(11))


@pytest.mark.parametrize("n_rows", [69, 70])
def test_a_comparison_finds_a_change_with_chosen_predictors_as_with_all(n_rows):
    """Each variable is regressed on all others from 3 p + 10 rows on."""
    X = noise(2 * n_rows, 20)
    X[:, 1] += 2 * halves(len(X)) * X[:, 0]
    first = jg.compare(X, halves(len(X)), n_permutations=19).edges.iloc[0]
    assert (first["source"], first["target"]) == ("x0", "x1")
    assert first["partial_correlation[1]"] == pytest.approx(2 / 5**0.5, abs=0.07)


def test_a_statistic_beyond_the_histogram_has_the_least_p_value():
    X = noise(2000, 3)
    X[:, 1] += (20 * halves(2000) - 10) * X[:, 0]
    first = jg.compare(X, halves(2000), n_permutations=9).edges.iloc[0]
    assert first["statistic"] > 50
    assert first["p_value"] == pytest.approx(1 / 30)


@pytest.mark.parametrize(("most", "n_kept"), [(63, 63), (62, 60), (9, 9)])
def test_contrasts_that_are_left_out_still_count_as_tests(monkeypatch, small, most, n_kept):
    whole = jg.compare(*small, n_permutations=19).contrasts
    monkeypatch.setattr(comparison, "_MOST_CONTRASTS", most)
    kept = jg.compare(*small, n_permutations=19).contrasts
    pd.testing.assert_frame_equal(kept.drop(columns="q_value"), whole[:n_kept].drop(columns="q_value"))
    expected = stats.false_discovery_control(np.append(kept["p_value"], np.ones(63 - n_kept)))
    np.testing.assert_allclose(kept["q_value"], expected[:n_kept])


@pytest.mark.parametrize(("n_subjects", "units"), [(3, "rows"), (4, "subjects")])
def test_the_bootstrap_draws_subjects_from_four_in_each_group(n_subjects, units):
    X = noise(40 * n_subjects, 3)
    subjects = np.arange(len(X)) // 20
    model = jg.JointGraphicalLasso(lambda1=0.02, lambda2=0.01).fit(X, subjects % 2, subjects=subjects)
    assert model.bootstrap(X, subjects % 2, 4, subjects=subjects).record.bootstrap.units == units


@pytest.mark.parametrize("size", [gram.TILE - 1, gram.TILE, gram.TILE + 1, 2 * gram.TILE])
def test_tiles_hold_every_pair_once(size):
    rows = stats.zscore(noise(40, size))
    rows[:, -1] = stats.zscore(rows[:, -1] + 5 * rows[:, 0])
    dense = np.triu(np.abs(rows.T @ rows) / 40, 1)
    source = gram.Gram([rows], np.ones((1, size)))
    assert gram.strongest(source, np.ones(1)) == pytest.approx(dense[0, -1], abs=1e-5)
    assert source.strong(0.6, Team()) is None
    strong = source.strong(0.6, Team())
    assert sorted(strong.pairs.tolist()) == np.argwhere(dense > 0.85 * 0.6).tolist()


@pytest.mark.parametrize("size", [1000, 1001])
def test_a_search_finds_the_same_edges_with_its_shorter_steps(size):
    X = noise(60, size)
    X[:, 1:10:2] += 3 * X[:, :10:2]
    network = jg.JointGraphicalLasso(selection="ebic", gamma=1.0).fit(X).network_
    assert network.pairs.tolist() == np.arange(10).reshape(5, 2).tolist()


@pytest.mark.parametrize("size", [200, 201, 400])
def test_clime_gives_the_same_edges_however_its_columns_are_batched(size):
    X = noise(100, size)
    X[:, -1] += X[:, 0]
    one, two = (jg.Clime(lambda1=0.3, n_jobs=n).fit(X).network_ for n in (1, 2))
    assert [0, size - 1] in one.pairs.tolist()
    pd.testing.assert_frame_equal(one.edges(), two.edges())


def test_a_search_for_differences_stops_at_its_limit_and_says_so(monkeypatch):
    X, y, *_ = simulate(n_features=20, n_samples=1000, change_share=0.8, random_state=0)
    whole = jg.DifferentialClime().fit(X, y).network_
    monkeypatch.setattr(difference, "_MOST_EDGES", 3)
    cut = jg.DifferentialClime().fit(X, y).network_
    assert cut.n_edges < whole.n_edges
    assert ["stopped early" in " ".join(network.info["notes"]) for network in (whole, cut)] == [False, True]


def test_a_stalled_refit_goes_to_newtons_method_up_to_its_limit(monkeypatch):
    X = noise(100, 7)
    X = X[:, :1] + 0.3 * X[:, 1:]
    model = jg.JointGraphicalLasso(lambda1=0.01, refit=True)

    def stalls(*arguments):
        raise precision.Unbounded(0, 0)

    monkeypatch.setattr(precision, "solve_on_support", stalls)
    monkeypatch.setattr(precision, "MOST_ENTRIES", 6 + 15)
    np.testing.assert_allclose(model.fit(X).covariance_[0], np.cov(X.T, bias=True), atol=1e-4)
    monkeypatch.setattr(precision, "MOST_ENTRIES", 6 + 14)
    with pytest.raises(jg.InputError, match="do without `refit`"):
        model.fit(X)


def test_the_limit_on_a_users_features(monkeypatch):
    model = jg.DensityRatio(lambda1=0.2, features=np.multiply)
    monkeypatch.setattr(ratio_features, "MAX_TABLE", 6 * 50)  # Each pair, and each variable with itself.
    assert model.fit(noise(100, 3), halves(100)).converged_
    with pytest.raises(jg.InputError, match="limit of 300 values"):
        model.fit(noise(102, 3), halves(102))


@pytest.mark.parametrize(("size", "n_groups"), [(24, 1), (25, 1), (200, 1), (201, 1), (10, 20), (10, 21)])
def test_a_series_is_judged_alike_from_some_of_its_columns_and_groups(size, n_groups):
    X = signal.lfilter([1], [1, -0.6], noise(400 * n_groups, size), axis=0)
    summary = summary_of(X, np.arange(len(X)) // 400)
    assert summary.n_effective.mean() == pytest.approx(400 * (1 - 0.36) / (1 + 0.36), rel=0.08)


@pytest.mark.parametrize("n_values", [12, 13, 100])
def test_polychoric_correlations_of_few_and_many_values(n_values):
    latent = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 2000)
    X = np.floor(n_values * stats.norm.cdf(latent))
    found = summary_of(X, correlation="polychoric").covariances[0, 0, 1]
    assert found == pytest.approx(np.corrcoef(latent.T)[0, 1], abs=0.01)


@pytest.mark.parametrize("size", [40, 80])
def test_gaps_are_filled_with_no_jump_at_two_and_four_variables_a_row(size):
    X = noise(20, size + 1)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    fewer, more = (summary_of(X[:, :n], given=DesignOptions(autocorrelation=False)) for n in (size - 1, size + 1))
    np.testing.assert_allclose(more.covariances[:, :-2, :-2], fewer.covariances, atol=0.03)
    np.testing.assert_allclose(more.n_effective, fewer.n_effective, rtol=0.01)


def test_a_covariate_may_have_a_thousand_categories():
    X = noise(4000, 2)
    assert summary_of(X, covariates=(np.arange(4000) % 1000).astype(str)).n_effective == [4000 - 999]
    with pytest.raises(jg.InputError, match="1,001 categories"):
        summary_of(X, covariates=(np.arange(4000) % 1001).astype(str))


@pytest.mark.parametrize(("n_groups", "n_rows", "is_refused"), [(10, 19, False), (11, 19, True), (11, 20, False)])
def test_many_small_numbered_groups_are_taken_for_a_score(n_groups, n_rows, is_refused):
    y = np.append([0, 0], np.arange(n_groups).repeat(n_rows))
    if is_refused:
        with pytest.raises(jg.InputError, match="continuous score"):
            describe(noise(len(y), 3), y)
    else:
        assert len(describe(noise(len(y), 3), y).design.members) == n_groups


def test_a_header_is_sought_in_the_first_fifty_rows(tmp_path):
    path = tmp_path / "table.csv"
    table = "a,b,c,d\n" + "0.5,1.5,2.5,3.5\n" * 200
    path.write_text("A title,,,\n" * 49 + table)
    assert jg.read_table(path).X.shape == (200, 4)
    path.write_text("A title,,,\n" * 50 + table)
    with pytest.raises(jg.InputError, match="first 50 rows"):
        jg.read_table(path)


@pytest.mark.parametrize(("least", "size"), [(1, 201), (0, 26)])
def test_among_many_counts_a_stray_one_is_no_code(tmp_path, least, size):
    """Many are more than 200 columns, or more than 24 that run from zero to beyond any rating scale."""
    path = tmp_path / "table.csv"
    counts = np.random.default_rng(0).integers(least, 120, (300, size))
    counts[-1] = least
    counts[:, 0] = np.append(99, counts[1:, 0] % 5 + 1)
    frame = pd.DataFrame(counts).add_prefix("gene")
    frame.to_csv(path, index=False)
    assert jg.read_table(path).X.shape == (300, size)
    frame.iloc[:, :-1].to_csv(path, index=False)
    with pytest.raises(jg.InputError, match="99 in 'gene0' looks like a code"):
        jg.read_table(path)


@pytest.mark.parametrize(("n_rows", "columns"), [(11, ["place", "a", "b"]), (12, ["a", "b"])])
def test_a_column_that_counts_a_dozen_rows_is_an_identifier(tmp_path, n_rows, columns):
    frame = pd.DataFrame(noise(n_rows, 3), columns=["a", "place", "b"]).assign(place=np.arange(n_rows))
    frame.to_csv(tmp_path / "table.csv", index=False)
    assert set(jg.read_table(tmp_path / "table.csv").X) == set(columns)


@pytest.mark.parametrize("n_groups", [10, 11, 12, 13])
def test_the_terminal_lists_ten_groups_and_the_report_twelve(tmp_path, n_groups):
    y = [f"g{k}" for k in range(n_groups)] * 20
    network = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05).fit(noise(len(y), 3), y).network_
    text = "\n".join(describe_results(network, None))
    assert len(re.findall(r"g\d+ +20 ", text)) == 10
    assert re.findall(r"and (\d+) more", text) == [str(n_groups - 10)] * (n_groups > 10)
    page = report_of(tmp_path, network)[0]
    assert len(set(re.findall(r"g\d+: 20 rows", page))) == min(n_groups, 12)
    assert ("20 rows; …" in page) == (n_groups > 12)


@pytest.mark.parametrize(("most", "n_kept"), [(18, 9), (17, 8)])
def test_a_report_keeps_the_strongest_weights_and_counts_all(monkeypatch, tmp_path, most, n_kept):
    monkeypatch.setattr(page_data, "_MOST_VALUES", most)
    network = chain_of(10, 2)
    fit = report_of(tmp_path, network)[1]["fit"]
    assert fit["pairs"] == network.pairs[::-1][:n_kept].tolist()
    assert fit["total"] == 9


@pytest.mark.parametrize(("size", "n_pairs", "n_listed"), [(32, 496, 496), (33, 528, 500)])
def test_a_report_lists_the_clearest_five_hundred_tests(tmp_path, size, n_pairs, n_listed):
    result = jg.compare(noise(60, size), halves(60), n_permutations=9)
    tests = report_of(tmp_path, None, result)[1]["tests"]
    names = [[f"x{i}", f"x{j}"] for i, j in tests["pairs"]]
    assert names == result.edges[["source", "target"]][:n_listed].to_numpy().tolist()
    assert tests["total"] == n_pairs


def test_a_report_lists_every_pair_that_differs(tmp_path):
    X = noise(1000, 35)
    X[::2] -= 0.98 * X[::2].mean(axis=1, keepdims=True)
    result = jg.compare(X, halves(1000), n_permutations=19)
    assert sum(report_of(tmp_path, None, result)[1]["tests"]["confirmed"]) == result.info["n_differences"] > 500


@pytest.mark.usefixtures("closed_figures")
@pytest.mark.parametrize(("n_groups", "title"), [(4, ""), (12, ""), (13, "The first 12 of 13 groups")])
def test_a_figure_has_at_most_twelve_panels(n_groups, title):
    figure = jg.plot.networks(chain_of(3, n_groups), labels=0)
    assert len(figure.axes) == min(n_groups, 12)
    assert figure.get_suptitle() == title


@pytest.mark.usefixtures("closed_figures")
@pytest.mark.parametrize(("size", "title"), [(6, "g0: 5 edges"), (7, "g0: the strongest 5 of 6 edges")])
def test_a_figure_draws_the_strongest_edges_and_says_so(monkeypatch, size, title):
    monkeypatch.setattr(graphs, "_MOST_EDGES", 5)
    axis = jg.plot.networks(chain_of(size), labels=0).axes[0]
    lines, marks = axis.collections
    assert axis.get_title() == title
    np.testing.assert_allclose([line[0] for line in lines.get_segments()], marks.get_offsets()[-6:-1])


@pytest.mark.usefixtures("closed_figures")
@pytest.mark.parametrize(("size", "most"), [(2, 1), (45, 45), (46, 45), (300, 300), (301, 301)])
def test_heatmaps_of_few_and_many_variables(size, most):
    panel, bar = jg.plot.heatmaps(chain_of(size), most=most).axes
    assert panel.images[0].get_array().shape == (most, most)
    assert ("most connected" in bar.get_ylabel()) == (size > most)
