"""Each rule that chooses penalties, against its formula written out apart from the library."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import PredefinedSplit

import jointggm as jg
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.data.units import Units
from jointggm.datasets import simulate
from jointggm.models.d_trace import fit_difference_support
from jointggm.models.graphical_lasso import JointGraphicalLassoModel
from jointggm.models.pseudo_likelihood import fit_neighbourhoods
from jointggm.runtime.threads import Team
from jointggm.selection import resampling, rules

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
INDEPENDENT = DesignOptions(autocorrelation=False)


def prepared(X, y, scale="group"):
    preparation = Preparation(scale=scale)
    rows = resampling.Rows(describe(X, y, given=INDEPENDENT), lambda sample, team: prepare(sample, preparation, team))
    return rows, rows.summarise(rows.sample, Team())


def network_of(size, weights, **edge_values):
    """`weights` maps each pair to its weight in each group."""
    values = np.array(list(weights.values()), dtype=float)
    columns = {name: np.array(column) for name, column in edge_values.items()}
    names = [f"x{n}" for n in range(size)]
    return jg.Network(names, list(range(values.shape[1])), np.array(list(weights)), values, columns)


def neighbours(network):
    """(K, p, p)"""
    return (network.stack().to_dense() != 0.0) & ~np.eye(len(network.variables), dtype=bool)


@pytest.mark.parametrize(
    ("selection", "charge"),
    [("aic", lambda n: 2.0), ("bic", np.log), ("ebic", lambda n: np.log(n) + 2.0 * np.log(7))],
)
def test_an_information_criterion_is_the_deviance_and_a_charge_for_each_edge(small, selection, charge):
    X, y = small
    model = jg.JointGraphicalLasso(selection=selection, lambda2=0.02).fit(X, y)
    expected = []
    for network in model.path_networks_:
        total = 0.0
        for k, edges in enumerate(neighbours(network)):
            rows = stats.zscore(X[y == k])
            for j, near in enumerate(edges):
                residuals = rows[:, j] - rows[:, near] @ np.linalg.lstsq(rows[:, near], rows[:, j])[0]
                total += 0.5 * (len(rows) - 2 - near.sum() / 2) * np.log(residuals.var())
            total += edges.sum() / 2 * charge(len(rows))
        expected.append(total)
    assert model.path_["n_edges"].max() > 5
    np.testing.assert_allclose(model.path_["criterion"], expected, atol=1e-6)


def test_a_fused_edge_pays_for_what_the_groups_do_not_share():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [100, 300])
    X = rng.normal(size=(400, 2))
    X[:, 1] += np.where(y, 0.8, 0.1) * X[:, 0]
    summary = prepared(X, y)[1]
    fit = fit_neighbourhoods(summary, network_of(2, {(0, 1): [0.3, 0.3]}), Team())
    r = np.array([np.corrcoef(X[y == k].T)[0, 1] for k in (0, 1)])
    factors = np.array([100, 300]) - 2.5
    slope = np.average(r, weights=factors / (1 - r**2))
    assert fit.deviance == pytest.approx(factors @ np.log(1 - 2 * slope * r + slope**2))
    assert fit.value_sizes.tolist() == [400]


@pytest.mark.parametrize(("penalty", "f1"), [("group", 4.5 / 5.55), ("fused", 6.1 / 8.75)])
def test_only_a_penalty_that_fuses_is_judged_on_its_differences(small, penalty, f1):
    """Per group, 2.5 edges are claimed, 1.75 of them right, of 2.05. And 2 differences, 0.8 right, of 1.2."""
    posterior = network_of(
        7,
        {(0, 1): [1, 1], (0, 2): [1, 0], (1, 2): [1, 0], (3, 4): [0, 0]},
        probability=[[1.0, 1.0], [0.9, 0.6], [0.5, 0.1], [0.0, 0.0]],
        difference_probability=[[0.1, 0.1], [0.8, 0.8], [0.3, 0.3], [0.0, 0.0]],
    )
    network = network_of(7, {(0, 1): [0.3, 0.3], (0, 2): [0.4, 0.2], (5, 6): [0.1, 0.0]})
    rule = rules.agreement_rule(
        JointGraphicalLassoModel(penalty=penalty), prepared(small[0], small[1] > 1)[1], posterior
    )
    assert rule.score([network], Team()).criterion == pytest.approx(1 - f1)


def score_statistic(matrices, counts, pairs):
    """d' V⁻¹ d, for the differences d of the Gaussian covariances on these pairs and on their diagonal."""
    pooled = np.average(matrices, axis=0, weights=counts - 1)
    entries = [(i, i) for i in np.unique(pairs)] + list(map(tuple, pairs))
    variance = [[pooled[i, k] * pooled[j, m] + pooled[i, m] * pooled[j, k] for k, m in entries] for i, j in entries]
    change = np.array([matrices[0][entry] - matrices[1][entry] for entry in entries])
    return change @ np.linalg.solve(variance, change) / (1 / (counts - 1)).sum()


def test_each_difference_must_gain_what_benjamini_and_hochberg_ask():
    X, y, *_ = simulate(n_features=12, n_samples=[300, 500], change_share=0.5, random_state=0)
    matrices = [np.corrcoef(X[y == k].T) for k in (0, 1)]
    model = jg.DifferentialClime().fit_covariances(matrices, np.bincount(y))
    expected = []
    for network in model.path_networks_:
        ranks = np.arange(1, network.n_edges + 1)
        charge = stats.chi2.isf(0.25 * ranks / 66, 1).sum() + 2 * np.log(10)
        expected.append(charge - score_statistic(matrices, np.bincount(y), network.pairs) if len(ranks) else 0.0)
    assert model.network_.n_edges > 2
    np.testing.assert_allclose(model.path_["criterion"], expected, atol=1e-3)


def test_rows_of_uneven_spread_do_not_inflate_the_evidence_for_a_difference():
    """Under the null hypothesis the statistic is a χ² with a degree of freedom for each pair."""
    rng = np.random.default_rng(0)
    pairs = np.arange(20).reshape(10, 2)
    statistics = []
    for _ in range(60):
        X = rng.normal(size=(1000, 20)) * rng.choice([0.3, 1.0], (1000, 1))
        summary = prepared(X, np.arange(1000) % 2)[1]
        statistics.append(-fit_difference_support(summary, (0, 1), pairs).deviance)
    assert np.mean(statistics) == pytest.approx(10, rel=0.15)


def test_the_d_trace_refit_of_all_pairs_is_the_difference_of_the_inverses(small):
    X, y = (part[25:] for part in small)
    first, second = (np.corrcoef(X[y == k].T) for k in (1, 2))
    delta = np.linalg.inv(second) - np.linalg.inv(first)
    network = jg.DifferentialClime(lambda1=1e-6, refit=True).fit(X, y).network_
    np.testing.assert_allclose(network.stack().to_dense()[0], delta, atol=1e-4)

    held_out = list(np.random.default_rng(0).normal(size=(2, 30, 7)))
    first, second = (rows.T @ rows / 30 for rows in held_out)
    expected = np.trace(delta @ first @ delta @ second) / 2 - np.trace(delta @ (first - second))
    fit = fit_difference_support(prepared(X, y)[1], (0, 1), network.pairs)
    assert fit.loss(held_out) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scale", ["group", None])
def test_cross_validation_scores_rows_as_the_training_rows_would_predict_them(small, scale):
    X, y = small
    folds = np.arange(len(X)) % 3
    network = network_of(7, {(0, 1): [0.1, 0.2, 0.3], (0, 2): [0.0, 0.1, 0.2], (4, 5): [0.2, 0.0, 0.1]})
    losses = np.zeros(3)
    for fold, k in np.ndindex(3, 3):
        training = X[(y == k) & (folds != fold)]
        unit = training.std(axis=0) if scale else 1.0
        test = (X[(y == k) & (folds == fold)] - training.mean(axis=0)) / unit
        training = (training - training.mean(axis=0)) / unit
        for j, near in enumerate(neighbours(network)[k]):
            slopes = np.linalg.lstsq(training[:, near], training[:, j])[0]
            variance = np.mean((training[:, j] - training[:, near] @ slopes) ** 2)
            variance *= (len(training) + near.sum()) / (len(training) - near.sum())  # Akaike's prediction error.
            densities = stats.norm.logpdf(test[:, j], test[:, near] @ slopes, np.sqrt(variance))
            losses[fold] -= (densities + np.log(2 * np.pi) / 2).sum() / np.count_nonzero(folds == fold)
    model = JointGraphicalLassoModel()
    rule = resampling.cross_validation(PredefinedSplit(folds), model, *prepared(X, y, scale), 0, Team())
    assert rule.score([network] * 4, Team()).criterion == pytest.approx(losses.mean())


@pytest.mark.parametrize(("n_rows", "n_drawn"), [(100, 80), (400, 200), (2500, 500)])
def test_stars_draws_ten_times_the_root_of_the_rows_or_four_fifths(n_rows, n_drawn):
    X = np.random.default_rng(0).normal(size=(2 * n_rows, 3))
    rule = resampling.stars(*prepared(X, np.arange(len(X)) % 2), 0, Team())
    assert [summary.n_samples.tolist() for summary in rule.summaries[1:]] == [[n_drawn, n_drawn]] * 20


@pytest.mark.parametrize(("n_having", "is_stable"), [(20, True), (4, True), (5, False), (10, False)])
def test_stars_accepts_an_instability_of_up_to_a_twentieth(n_having, is_stable):
    """Of 7 groups with one pair each, the first has its edge in some of the subsamples."""
    X = np.random.default_rng(0).normal(size=(140, 2))
    rule = resampling.stars(*prepared(X, np.arange(140) % 7), 0, Team())
    networks = [network_of(2, {(0, 1): [n < n_having, 1, 1, 0, 0, 0, 0]}) for n in [0, *range(20)]]
    score = rule.score(networks, Team())
    share = n_having / 20
    assert score.criterion == pytest.approx(2 * share * (1 - share) / 7)
    assert (score.loss < math.inf) == is_stable


def test_a_subject_that_is_drawn_twice_counts_as_two():
    rng = np.random.default_rng(0)
    sample = describe(rng.normal(size=(120, 3)), np.arange(120) // 60, np.arange(120) // 6, given=INDEPENDENT)
    design = Units(sample.design, 1).bootstrap(sample, rng).design
    assert len(np.unique(design.positions)) < 120
    assert np.bincount(design.subjects).tolist() == [6] * 20
