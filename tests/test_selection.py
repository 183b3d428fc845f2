"""Choosing penalties, and refitting."""

import numpy as np
import pytest
from oracles import covariances_of, fitted_rows
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

import jointggm as jg
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.data.units import Units
from jointggm.datasets import recovery, simulate
from jointggm.models.pseudo_likelihood import fit_neighbourhoods
from jointggm.models.spike_slab import JointSpikeSlabModel
from jointggm.runtime.threads import Team

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
Lasso = jg.JointGraphicalLasso
JOINT = [
    *(Lasso(penalty=name) for name in ("group", "fused", "cooperative", "perturbed-node", "co-hub")),
    jg.JointNeighborhoodSelection(),
    jg.MixedNeighborhoodSelection(),
    jg.Clime(),
    jg.Simule(),
]
DIFFERENCES = [jg.DifferentialClime(), jg.DensityRatio()]
DATA = simulate(n_features=30, n_samples=[500, 400], random_state=5)


def f1(network):
    return recovery(DATA.precision if len(network.groups) > 1 else np.diff(DATA.precision, axis=0), network).f1


@pytest.mark.parametrize("model", JOINT + DIFFERENCES, ids=repr)
def test_the_default_is_near_the_best_of_its_path_and_can_be_repeated(model):
    model = clone(model).fit(DATA.X, DATA.y)
    assert f1(model.network_) > max(0.7, *(f1(network) - 0.1 for network in model.path_networks_))
    chosen = model.path_.query("chosen").iloc[0]
    assert chosen["criterion"] == pytest.approx(model.path_["criterion"].min())
    assert model.path_["n_edges"].tolist() == [network.n_edges for network in model.path_networks_]
    assert model.path_["n_edges"].min() == 0 < chosen["n_edges"] < model.path_["n_edges"].max()
    again = clone(model).set_params(**chosen.filter(like="lambda")).fit(DATA.X, DATA.y)
    np.testing.assert_allclose(again.network_.stack().to_dense(), model.network_.stack().to_dense(), atol=3e-3)


@pytest.mark.parametrize("model", JOINT, ids=repr)
@pytest.mark.parametrize(("size", "n_groups", "n_rows"), [(20, 6, 300), (60, 2, 25)])
def test_noise_has_next_to_no_edges(model, size, n_groups, n_rows):
    X = np.random.default_rng(size).normal(size=(n_groups * n_rows, size))
    assert clone(model).fit(X, np.arange(len(X)) % n_groups).network_.n_edges <= 3


@pytest.mark.parametrize("model", [*DIFFERENCES, jg.DensityRatio(features="polynomial", degree=3)], ids=repr)
@pytest.mark.parametrize("tails", [None, 4])
def test_one_distribution_has_next_to_no_difference(model, tails):
    X, y, *_ = simulate(n_features=30, n_samples=[60, 140], change="shared", random_state=1)
    X = X / np.sqrt(np.random.default_rng(0).chisquare(tails, (200, 1))) if tails else X
    assert clone(model).fit(X, y).network_.n_edges <= 3


@pytest.mark.parametrize("model", [Lasso(), jg.JointNeighborhoodSelection(), jg.DifferentialClime()], ids=repr)
@pytest.mark.parametrize("selection", ["aic", "bic", "ebic", "cv", "stars"])
def test_every_rule_finds_edges_and_ignores_the_threads(model, selection):
    one, two = (clone(model).set_params(selection=selection, n_jobs=n).fit(DATA.X, DATA.y) for n in (1, 2))
    assert one.path_.equals(two.path_)
    assert f1(one.network_) > (0.1 if selection == "aic" else 0.45)


def test_the_criterion_is_of_the_refitted_regressions_and_counts_a_fused_edge_once(small):
    X, y = small
    model = Lasso(selection="ebic", gamma=0.3, lambda2=0.02).fit(X, y)
    expected = 0.0
    for rows, edges in zip(fitted_rows(X, y), model.partial_correlation_ - np.eye(7) != 0, strict=True):
        for j, near in enumerate(edges):
            residuals = rows[:, j] - rows[:, near] @ np.linalg.lstsq(rows[:, near], rows[:, j])[0]
            expected += 0.5 * (len(rows) - 2 - near.sum() / 2) * np.log(residuals.var())
        expected += edges.sum() / 2 * (np.log(len(rows)) + 1.2 * np.log(7))
    assert model.path_.query("chosen")["criterion"].item() == pytest.approx(expected)
    fused = Lasso(penalty="fused", lambda1=0.1, lambda2=5.0).fit(X, y)
    refit = fit_neighbourhoods(prepare(describe(X, y), Preparation(), Team()), fused.network_, Team())
    assert refit.value_sizes.tolist() == [135] * fused.network_.n_edges


@pytest.mark.parametrize("fixed", [{"lambda1": 0.05}, {"lambda2": 0.05}])
@pytest.mark.parametrize("penalty", ["group", "fused"])
def test_one_penalty_may_be_fixed(penalty, fixed):
    model, (name,) = Lasso(penalty=penalty, **fixed).fit(DATA.X, DATA.y), fixed
    assert set(model.path_[name]) == {0.05}
    assert model.path_[["lambda1", "lambda2"]].nunique().max() > 5


@pytest.mark.parametrize("model", [Lasso(), jg.Simule(), jg.DensityRatio()], ids=repr)
@pytest.mark.parametrize("n_edges", [0, 12, 150])
def test_a_network_of_a_given_size(model, n_edges):
    assert clone(model).set_params(n_edges=n_edges).fit(DATA.X, DATA.y).network_.n_edges == pytest.approx(
        n_edges, abs=2
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.lognormal(size=shape),
        lambda rng, shape: rng.poisson(0.1, shape),
        lambda rng, shape: rng.standard_t(3, shape),
    ],
)
def test_heavy_tailed_noise_has_next_to_no_edges(draw):
    counts = [
        Lasso().fit(draw(np.random.default_rng(seed), (300, 100)), np.arange(300) % 2).network_.n_edges
        for seed in range(5)
    ]
    assert max(counts) <= 5


def test_twin_columns_do_not_thin_the_rest():
    counts = np.zeros(2)
    for seed in range(6):
        X, y, *_ = simulate(n_features=30, n_samples=150, random_state=seed)
        networks = [Lasso().fit(rows, y).network_ for rows in (X, np.hstack([X, X[:, :3]]))]
        counts += [np.count_nonzero(network.stack().to_dense()[:, 3:30, 3:30]) for network in networks]
    assert counts[1] > 0.85 * counts[0], counts


def test_the_density_ratio_cross_validates_whole_rows():
    X = DATA.X.copy()
    X[0, 0] = np.nan
    assert (
        jg.DensityRatio(selection="cv")
        .fit(X, DATA.y)
        .path_.equals(jg.DensityRatio(selection="cv").fit(X[1:], DATA.y[1:]).path_)
    )


def test_an_infeasible_point_ends_only_its_branch():
    data = simulate(n_features=30, n_samples=12, random_state=0)
    model = jg.Clime(n_edges=435).fit(data.X, data.y)
    assert None in model.path_networks_
    assert model.path_["note"].str.contains("infeasible").any()
    assert "No penalty gives about 435 edges" in model.network_.info["notes"][-1]


def test_the_search_says_when_it_stops_early():
    X = np.random.default_rng(0).normal(size=(40, 25)) @ np.random.default_rng(1).normal(size=(25, 120))
    assert "stopped early" in Lasso(selection="aic").fit(X).network_.info["notes"][-1]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_choice_follows_the_units(unit):
    plain, scaled = (Lasso(scale=None).fit(DATA.X * factor, DATA.y) for factor in (1.0, unit))
    assert scaled.network_.n_edges == pytest.approx(plain.network_.n_edges, abs=1)
    assert scaled.lambda1_ + scaled.lambda2_ == pytest.approx((plain.lambda1_ + plain.lambda2_) * unit**2, rel=0.05)


def test_covariances_suffice_but_for_resampling():
    covariances, counts = covariances_of(DATA.X, DATA.y)[0], np.bincount(DATA.y)
    assert Lasso().fit_covariances(covariances, counts).lambda1_ == Lasso().fit(DATA.X, DATA.y).lambda1_
    with pytest.raises(jg.InputError, match="needs the rows"):
        Lasso(selection="cv").fit_covariances(covariances, counts)


def test_folds_follow_the_seed_or_a_splitter():
    paths = [
        Lasso(selection="cv", **more).fit(DATA.X, DATA.y).path_
        for more in ({}, {}, {"random_state": 1}, {"cv": StratifiedKFold(3)})
    ]
    assert [paths[0].equals(path) for path in paths[1:]] == [True, False, False]


def test_resamples_keep_the_design():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 60)
    subjects = np.concatenate([np.arange(60) // 3, 10 + np.arange(60) // 3])  # Ten are in both groups.
    sample = describe(
        np.arange(120)[:, None] + rng.random((120, 2)), y, subjects, given=DesignOptions(autocorrelation=False)
    )
    units = Units(sample.design, 1)
    folds = units.folds(5, rng)
    drawn = units.bootstrap(sample, rng).design.positions
    shuffled = units.shuffled_codes(rng)
    assert len(set(zip(subjects, folds, strict=True))) == 30
    assert np.bincount(2 * folds + y).tolist() == [12] * 10
    assert np.bincount(y[drawn]).tolist() == [60, 60]
    assert len(set(zip(subjects, np.bincount(drawn, minlength=120), strict=True))) == 30
    assert [shuffled[subjects == s].sum() for s in range(10, 20)] == [3] * 10
    assert (shuffled != y).any()
    blocks = Units(describe(rng.normal(size=(120, 2)), y).design, 6).folds(5, rng)
    assert blocks.tolist() == np.repeat(range(5), 12).tolist() * 2


@pytest.mark.parametrize("model", [Lasso(), Lasso(penalty="fused"), jg.Simule()], ids=repr)
def test_a_refit_is_the_maximum_likelihood_on_the_same_edges(model):
    shrunk, refitted = (clone(model).set_params(refit=refit).fit(DATA.X, DATA.y) for refit in (False, True))
    free = (shrunk.precision_ != 0.0) | np.eye(30, dtype=bool)
    np.testing.assert_array_equal(refitted.precision_ != 0.0, free)
    np.testing.assert_allclose(refitted.covariance_[free], covariances_of(DATA.X, DATA.y, None)[0][free], atol=1e-3)


@pytest.mark.parametrize(
    "model", [jg.JointNeighborhoodSelection(), jg.MixedNeighborhoodSelection(), *DIFFERENCES], ids=repr
)
def test_other_refits_undo_the_shrinkage(model):
    shrunk, refitted = (
        clone(model).set_params(refit=refit, scale=None).fit(DATA.X, DATA.y).network_.stack().to_dense()
        for refit in (False, True)
    )
    truth = (-DATA.precision if len(shrunk) > 1 else np.diff(DATA.precision, axis=0)) * (1 - np.eye(30))
    found = (shrunk != 0.0) & (truth != 0.0)
    before, after = (np.median(estimate[found] / truth[found]) for estimate in (shrunk, refitted))
    assert abs(after - 1.0) < min(0.25, abs(before - 1.0))


def test_a_refit_that_does_not_exist_says_so():
    data = simulate(n_features=30, n_samples=8, random_state=0)
    with pytest.raises(jg.InputError, match="do without `refit`"):
        Lasso(lambda1=0.001, lambda2=0.0, refit=True).fit(data.X, data.y)


def test_a_refit_has_its_own_certificate():
    shrunk, refitted = (
        Lasso(lambda1=0.1, lambda2=0.05, tol=0.03, refit=refit).fit(DATA.X, DATA.y) for refit in (False, True)
    )
    assert refitted.error_bound_ <= 1e-4 < shrunk.error_bound_
    assert refitted.dual_gap_ < shrunk.dual_gap_
    assert refitted.network_.info["refit"]
    assert "primal_infeasibility" not in jg.Clime(lambda1=0.2, refit=True).fit(DATA.X, DATA.y).network_.info


@pytest.mark.parametrize("noise", [0.15, 0.03])
@pytest.mark.parametrize(("size", "n_edges"), [(20, 10), (20, 100), (20, 190), (50, 600)])
def test_with_more_rows_than_variables_every_refit_exists(noise, size, n_edges):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(160, 1)) + noise * rng.normal(size=(160, size))
    y = np.arange(160) % 2
    model = Lasso(n_edges=n_edges, refit=True).fit(X, y)
    is_free = model.precision_ != 0.0
    np.testing.assert_allclose(model.covariance_[is_free], covariances_of(X, y, None)[0][is_free], atol=1e-4)
    assert model.error_bound_ <= 1e-4


class EveryOther:
    """Trains on every `step`-th of the other half of the rows."""

    def __init__(self, step):
        self.step = step

    def split(self, X, y=None, groups=None):
        rows = np.arange(len(X))
        return [(rows[rows % 2 != k][:: self.step], rows[rows % 2 == k]) for k in (0, 1)]


def test_only_a_splitters_training_rows_are_fitted():
    losses = [
        Lasso(selection="cv", cv=EveryOther(step)).fit(DATA.X, DATA.y).path_["criterion"].min() for step in (1, 5)
    ]
    assert losses[1] > losses[0] + 0.3


def test_a_splitter_numbers_the_rows_as_the_user_does():
    X = np.vstack([np.full((1, 30), np.nan), DATA.X])
    y = np.append(0, DATA.y)
    folds = np.random.default_rng(0).integers(3, size=len(X))
    with_empty_row = Lasso(selection="cv", cv=PredefinedSplit(folds)).fit(X, y)
    assert with_empty_row.path_.equals(Lasso(selection="cv", cv=PredefinedSplit(folds[1:])).fit(X[1:], y[1:]).path_)


@pytest.mark.parametrize("penalty", ["group", "cooperative", "fused"])
def test_a_search_keeps_lambda1_above_zero_so_that_weights_on_pairs_act(penalty):
    data = simulate(n_features=30, n_samples=60, change="shared", random_state=0)
    assert Lasso(penalty=penalty).fit(data.X, data.y).path_["lambda1"].min() > 0.0
    known = np.where(data.precision[0] != 0.0, 0.2, 2.0)
    plain, informed = (Lasso(penalty=penalty, penalty_weights=w).fit(data.X, data.y).network_ for w in (None, known))
    assert recovery(data.precision, informed).f1 > recovery(data.precision, plain).f1 + 0.1


def test_the_default_criterion_is_one_less_the_expected_f1():
    summary = prepare(describe(DATA.X, DATA.y), Preparation(), Team())
    posterior = JointSpikeSlabModel().rough(summary).fit(summary, Team()).stack("probability").to_dense()
    model = Lasso().fit(DATA.X, DATA.y)
    is_edge = model.network_.stack().to_dense() != 0.0
    n_right, n_claimed, n_true = np.array([posterior[is_edge].sum(), is_edge.sum(), posterior.sum()]) / 4
    expected = (2 * n_right + 1) / (n_claimed + n_true + 1)
    assert model.path_["criterion"].min() == pytest.approx(1 - expected)
    assert f1(model.network_) == pytest.approx(expected, abs=0.04)


def test_a_look_alike_column_adds_about_one_edge():
    X, y, *_ = simulate(n_features=30, n_samples=80, random_state=3)
    alike = X[:, 0] + 0.2 * X[:, 0].std() * np.random.default_rng(0).normal(size=len(X))
    before, after = (Lasso().fit(rows, y).network_.n_edges for rows in (X, np.column_stack([X, alike])))
    assert after == pytest.approx(before + 1, rel=0.2)


def test_readings_of_one_quantity_are_densely_linked():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(1000, 1)) + 0.05 * rng.normal(size=(1000, 20))
    assert Lasso().fit(X, np.arange(1000) % 2).network_.n_edges > 150


def test_the_place_of_a_duplicated_column_does_not_matter():
    X, y, *_ = simulate(n_features=20, n_samples=150, graph="hub", random_state=0)
    tables = [np.column_stack(columns) for columns in ([X, X[:, 3]], [X[:, 3], X])]
    first, second = (Lasso(penalty="co-hub").fit(table, y).network_.n_edges for table in tables)
    assert first > 15
    assert second == pytest.approx(first, rel=0.15)


def test_a_small_part_of_one_group_has_no_specific_edges():
    X = simulate(n_features=25, n_groups=1, n_samples=1000, degree=5, random_state=0).X
    counts = Lasso().fit(X, np.arange(1000) < 130).network_.counts()
    assert counts["specific"] + counts["opposite"] == 0
    assert counts["shared"] > 50


def test_the_density_ratio_reweights_the_wider_group_and_reports_case_minus_reference():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 8))
    X[:600, 1::2] += X[:600, ::2]  # Four pairs are linked in the reference alone, so it is the narrower group.
    y = np.repeat(["a", "b"], 600)
    forward, backward = (jg.DensityRatio(reference=reference).fit(X, y) for reference in "ab")
    assert forward.network_.info["denominator"] == backward.network_.info["denominator"] == "b"
    assert forward.network_.groups == ["b minus a"]
    assert (forward.delta_[[0, 2, 4, 6], [1, 3, 5, 7]] > 0.2).all()
    np.testing.assert_allclose(backward.delta_, -forward.delta_, atol=1e-3)
