"""`compare`."""

import numpy as np
import pandas as pd
import pytest
from planting import partial_correlations, planted
from scipy import signal, stats

import jointggm as jg
from jointggm.data.describing import describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.data.units import Units
from jointggm.datasets import simulate
from jointggm.inference.estimates import RowEstimates, pooled_rows
from jointggm.inference.partial import impute
from jointggm.inference.permutations import permute
from jointggm.results.pair_tests import Estimates
from jointggm.runtime.checkpoints import Checkpoints
from jointggm.runtime.threads import Team, silent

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
        jg.compare(X, y, **design, alpha=0.1, n_permutations=39, n_jobs=1)
        for X, y, design in (draw(np.random.default_rng(seed)) for seed in range(N_DRAWS))
    ]
    most = stats.binom.isf(0.01, N_DRAWS, 0.1)
    assert sum(result.p_value <= 0.1 for result in results) <= most
    assert sum(result.info["n_differences"] > 0 for result in results) <= most
    least = 0.04 if draw is one_autocorrelated else 0.06  # Mixing two kinds of blocks makes the test cautious.
    assert least < np.mean([(result.edges["p_value"] <= 0.1).mean() for result in results]) < 0.14
    assert min(result.edges["p_value"].min() for result in results) > 0.0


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
    np.testing.assert_allclose(edges["statistic"], z, rtol=0.05, atol=1e-3)
    assert set(edges["contrast"]) == {"0 minus 1"}


def at_pairs_of(table, matrices):
    i, j = (table[end].str[1:].astype(int) for end in ("source", "target"))
    return np.array(matrices)[:, i, j]


def test_three_unequal_groups_give_the_textbook_tests():
    counts = np.array([150, 400, 1200])
    X, y = one_network(np.random.default_rng(0), 10, counts)
    result = jg.compare(X, y, correlation="pearson", alpha=0.1, n_permutations=199)
    partial = [partial_correlations(X[y == k]) for k in range(3)]
    weights = counts - 11.0

    z = np.arctanh(at_pairs_of(result.edges, partial))
    cochran = weights @ (z - np.average(z, axis=0, weights=weights)) ** 2
    np.testing.assert_allclose(result.edges["statistic"], cochran, rtol=0.1, atol=0.01)
    np.testing.assert_allclose(result.edges["p_value"], stats.chi2.sf(cochran, 2), atol=0.03)

    table = result.contrasts
    z = np.arctanh(at_pairs_of(table, partial))
    case, reference = (table["contrast"].str[n].astype(int).to_numpy() for n in (0, -1))
    rows = np.arange(len(table))
    expected = (z[case, rows] - z[reference, rows]) / np.sqrt(1 / weights[case] + 1 / weights[reference])
    np.testing.assert_allclose(table["statistic"], expected, rtol=0.05, atol=1e-3)
    np.testing.assert_allclose(table["p_value"], 2 * stats.norm.sf(np.abs(expected)), atol=0.03)
    for tests in (table, result.nodes):
        np.testing.assert_allclose(tests["q_value"], stats.false_discovery_control(tests["p_value"]))

    ends = result.edges.melt("statistic", ["source", "target"])
    np.testing.assert_allclose(
        result.nodes["rewiring"], ends.groupby("value")["statistic"].mean()[result.nodes["variable"]]
    )


def test_with_many_rows_the_intervals_are_zous():
    X, y, _ = planted(10, 400, 0.6, seed=1)
    edges = jg.compare(X, y, correlation="pearson", alpha=0.1, n_permutations=199).edges
    r = at_pairs_of(edges, [partial_correlations(X[y == k]) for k in (0, 1)])
    low, high = (np.tanh(np.arctanh(r) + stats.norm.ppf(tail) / np.sqrt(389)) for tail in (0.05, 0.95))
    below = np.hypot(r[1] - low[1], high[0] - r[0])
    above = np.hypot(high[1] - r[1], r[0] - low[0])
    np.testing.assert_allclose(edges["difference"] - edges["lower"], below, rtol=0.06)
    np.testing.assert_allclose(edges["upper"] - edges["difference"], above, rtol=0.06)


def test_the_statistic_is_a_z_also_where_one_groups_rows_are_of_uneven_spread():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 40))
    X[:500] *= rng.choice([0.3, 1.0], (500, 1))
    edges = jg.compare(X, np.arange(2500) < 500, correlation="pearson", n_permutations=1).edges
    assert edges["statistic"].std() == pytest.approx(1.0, abs=0.08)


def test_the_global_p_value_is_exactly_uniform():
    """Each of twenty exchangeable draws takes its turn as the observed one."""
    rng = np.random.default_rng(0)
    draws = [Estimates(rng.normal(size=(2, 45)), np.ones((2, 45))) for _ in range(20)]

    def p_value(n):
        others = iter(draws[:n] + draws[n + 1 :])
        return permute(lambda rng: next(others), draws[n], 10, 19, 0, Checkpoints(), Team(), silent).p_value

    p_values = np.array([p_value(n) for n in range(20)])
    np.testing.assert_allclose(p_values, stats.rankdata(p_values, "max") / 20)
    assert len(set(p_values)) > 15


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize(("n_rows", "tolerance"), [(40, 1e-4), (149, 1e-4), (150, 150**-0.5 / 3)])
def test_a_permuted_group_is_ranked_and_adjusted_as_an_observed_one(n_rows, tolerance, is_adjusted):
    """From 150 rows on it is not ranked again, which must move no estimate by a third of its standard error."""
    rng = np.random.default_rng(0)
    X, y = one_network(rng, 5, [n_rows, n_rows])
    covariates = rng.normal(size=(len(X), 3))
    sample = describe(X, y, covariates=covariates if is_adjusted else None)
    summary = prepare(sample, Preparation(correlation="normal-scores"), Team())
    units = Units(sample.design, 1)
    pooled = pooled_rows(sample.design, summary, 0)
    found = RowEstimates(pooled, sample.design, summary, units, is_ranked=True)(np.random.default_rng(1))
    codes = units.shuffled_codes(np.random.default_rng(1))
    for k, values in enumerate(found.values):
        rows = stats.norm.ppf(stats.rankdata(pooled[codes == k], axis=0) / (n_rows + 1))
        if is_adjusted:
            terms = np.column_stack([np.ones(n_rows), covariates[codes == k]])
            rows -= terms @ np.linalg.lstsq(terms, rows)[0]
        np.testing.assert_allclose(np.tanh(values), partial_correlations(rows)[np.triu_indices(5, 1)], atol=tolerance)


def test_drawn_cells_are_as_noisy_as_observed_ones():
    rng = np.random.default_rng(0)
    truth = 0.6 ** np.abs(np.subtract.outer(range(4), range(4)))
    rows = rng.multivariate_normal(np.zeros(4), truth, 4000)
    observed = rng.random(rows.shape) > 0.3
    rows[~observed] = 0.0
    impute(rows, observed, rng)
    np.testing.assert_allclose(np.cov(rows.T), truth, atol=0.06)


def compare_series(z, y, subjects, covariates=None):
    """Of series of two variables whose correlations are exactly tanh(z)."""
    angles = 2 * np.pi * np.arange(12) / 12
    X = np.vstack([np.column_stack([np.cos(angles), np.cos(angles + shift)]) for shift in np.arccos(np.tanh(z))])
    design = {"subjects": subjects.repeat(12), "covariates": None if covariates is None else covariates.repeat(12)}
    return jg.compare(X, y.repeat(12), **design, correlation="pearson", autocorrelation=False, n_permutations=999)


def test_with_subjects_it_is_welchs_test():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [25, 60])
    z = rng.normal(0.1 * y, np.where(y, 0.15, 0.3))
    edge = compare_series(z, y, np.arange(85)).edges.iloc[0]
    expected = stats.ttest_ind(z[25:], z[:25], equal_var=False)
    assert edge["difference"] == pytest.approx(np.tanh(z[25:].mean()) - np.tanh(z[:25].mean()), abs=1e-4)
    assert edge["statistic"] == pytest.approx(expected.statistic, rel=0.03)
    assert edge["p_value"] == pytest.approx(expected.pvalue, abs=0.03)


def test_paired_subjects_give_the_paired_t_test_however_they_differ():
    rng = np.random.default_rng(0)
    y, subjects = np.divmod(np.arange(40), 20)
    z = rng.normal(0.02 * y, 0.1)
    alike, unlike = (compare_series(z + spread * np.sin(subjects), y, subjects).edges for spread in (0.0, 0.8))
    assert alike["p_value"][0] == pytest.approx(stats.ttest_rel(z[20:], z[:20]).pvalue, abs=0.03)
    np.testing.assert_allclose(unlike[["statistic", "p_value"]], alike[["statistic", "p_value"]], atol=2e-3)


def test_the_effect_of_a_subjects_covariate_changes_no_p_value():
    """That is what permuting the residuals gains over permuting the values."""
    rng = np.random.default_rng(0)
    y = np.arange(16) % 2
    age = np.append(rng.normal(0.0, 0.1, 15), 1.0) + 0.1 * y
    z = rng.normal(0.05 * y, 0.1)
    without, with_effect = (compare_series(z + slope * age, y, np.arange(16), age).edges for slope in (0.0, 1.5))
    columns = ["statistic", "p_value"]
    np.testing.assert_allclose(with_effect[columns], without[columns], atol=2e-3)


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
    assert result.variables == [f"x{n}" for n in range(7)]
    result = jg.compare(np.column_stack([X, X[:, 0], y]), y, correlation="pearson")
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


def test_the_notes_tell_only_how_the_test_treats_gaps():
    X = np.random.default_rng(0).normal(size=(40, 30))
    X[:14, 0] = np.nan
    notes = jg.compare(X, np.repeat([0, 1], 20), n_permutations=19).info["notes"]
    assert notes[0] == "14 cells are missing. For the test, they were drawn from regressions on the pooled rows."
    assert not any(note.startswith(("Shrank", "Repaired")) for note in notes)
