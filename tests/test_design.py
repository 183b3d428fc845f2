"""What is decided about the rows, and the mistakes that are named instead."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import jointggm as jg
from jointggm.data import correlating
from jointggm.data.describing import describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.datasets import simulate
from jointggm.runtime.threads import Team

LASSO = jg.JointGraphicalLasso(lambda1=0.05, lambda2=0.02, tol=1e-6)


def decisions(model):
    return {decision.option: decision.value for decision in model.network_.record.data.decisions}


def questionnaire(n_rows, size, seed=0):
    rng = np.random.default_rng(seed)
    return np.round(1.5 * rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, size)))


@pytest.mark.parametrize(("n_rows", "size"), [(1000, 25), (300, 6), (60, 200)])
@pytest.mark.parametrize("by", ["the total", "one item"])
def test_sorting_changes_nothing(n_rows, size, by):
    X = questionnaire(n_rows, size)
    order = np.argsort(X.sum(axis=1) if by == "the total" else X[:, 0], kind="stable")
    model = jg.JointGraphicalLasso(lambda1=0.3)
    expected = model.fit(X).precision_
    np.testing.assert_allclose(model.fit(X[order]).precision_, expected, atol=1e-8)
    assert model.n_effective_.tolist() == [n_rows]
    assert decisions(model) == {"autocorrelation": False}


@pytest.mark.parametrize(("n_rows", "size"), [(600, 10), (120, 110), (100, 400)])
def test_a_series_counts_for_less_however_many_its_variables(n_rows, size):
    X = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(n_rows, size)), axis=0)
    model = jg.JointGraphicalLasso(lambda1=0.6).fit(X)
    assert model.n_effective_[0] == pytest.approx(n_rows * (1 - 0.49) / (1 + 0.49), rel=0.25)
    assert decisions(model) == {"autocorrelation": True}
    assert "autocorrelated" in model.network_.info["notes"][0]


def test_sorting_by_several_ratings_makes_no_series():
    X = questionnaire(1000, 4)
    assert jg.JointGraphicalLasso(lambda1=0.3).fit(X[np.lexsort(X.T)]).n_effective_.tolist() == [1000]


def repeated_measures(n_each, n_subjects=150):
    """x0 and x1 go together between subjects, and x2 and x3 within them."""
    rng = np.random.default_rng(0)
    subjects = np.arange(n_subjects).repeat(n_each)
    X = rng.normal(size=(len(subjects), 4))
    X[:, :2] += 1.5 * rng.normal(size=n_subjects)[subjects, None]
    shared = pd.Series(rng.normal(size=len(subjects)))
    X[:, 2:] += 1.5 * (shared - shared.groupby(subjects).transform("mean")).to_numpy()[:, None]
    return X, subjects


@pytest.mark.parametrize("n_each", [2, 9, 10, 40])
@pytest.mark.parametrize(
    ("level", "expected"),
    [("auto", [False, True]), ("within", [False, True]), ("between", [True, False]), ("total", [True, True])],
)
def test_the_level_says_which_variation_is_modelled(n_each, level, expected):
    X, subjects = repeated_measures(n_each)
    model = jg.JointGraphicalLasso(lambda1=0.01, level=level).fit(X, subjects=subjects)
    weights = model.partial_correlation_[0, [0, 2], [1, 3]]
    assert (weights > 0.4).tolist() == expected
    assert (np.abs(weights) < 0.2).tolist() == [not is_edge for is_edge in expected]
    assert model.network_.info["level"] == ("within" if level == "auto" else level)
    assert ("level" in decisions(model)) == (level == "auto")
    assert np.isfinite(model.score(X, subjects=subjects))


def test_rows_within_subjects_lose_a_degree_of_freedom_each():
    X, subjects = repeated_measures(3)
    assert LASSO.fit(X, subjects=subjects).n_effective_ == pytest.approx([450 - 149])


def test_one_row_in_each_group_is_a_paired_design(small):
    X, y = small[0][:130], np.arange(130) % 2
    expected = LASSO.fit(X, y).precision_
    model = LASSO.fit(X, y, subjects=np.arange(130) // 2)
    np.testing.assert_allclose(model.precision_, expected, atol=1e-10)
    assert "paired" in model.network_.info["notes"][0]


def test_a_mixture_of_designs_stops_and_asks():
    X = np.random.default_rng(0).normal(size=(200, 4))
    subjects = np.append(np.arange(100), 100 + np.arange(100) // 4)
    with pytest.raises(jg.InputError, match=r"100 subjects have one row and 25 have several.*`level`"):
        LASSO.fit(X, subjects=subjects)
    assert jg.JointGraphicalLasso(lambda1=0.1, level="between").fit(X, subjects=subjects).n_effective_ == [125]
    with pytest.raises(jg.InputError, match="needs `subjects`"):
        jg.JointGraphicalLasso(level="within").fit(X)


def test_a_missing_cell_means_the_same_on_both_sides_of_wide(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 200))
    X[rng.random(X.shape) < 0.1] = np.nan
    dense = prepare(describe(X), Preparation(), Team())
    monkeypatch.setattr(correlating, "WIDE", 199)
    wide = prepare(describe(X), Preparation(), Team())
    assert not isinstance(wide.source, np.ndarray)
    np.testing.assert_allclose(wide.covariances, dense.covariances, atol=1e-10)
    assert wide.n_effective == dense.n_effective


def test_masked_cells_are_missing(small):
    X, y = small
    is_hidden = np.random.default_rng(0).random(X.shape) < 0.05
    expected = LASSO.fit(np.where(is_hidden, np.nan, X), y).precision_
    masked = np.ma.masked_array(np.where(is_hidden, 1e3, X), is_hidden)
    np.testing.assert_array_equal(LASSO.fit(masked, y).precision_, expected)
    with pytest.raises(jg.InputError, match="group is missing"):
        LASSO.fit(X, np.ma.masked_array(y, is_hidden[:, 0]))


def test_a_covariate_of_many_categories_needs_no_dummies():
    rng = np.random.default_rng(0)
    site = rng.integers(1000, size=100_000)
    X = rng.normal(size=(100_000, 3)) + rng.normal(size=1000)[site, None]
    tracemalloc.start()
    summary = prepare(describe(X, covariates=site.astype(str)), Preparation(), Team())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(summary.covariances[0] - np.eye(3)).max() < 0.015
    assert summary.n_effective == [100_000 - 999]
    assert peak < 100_000 * 1000


X8, Y8, *_ = simulate(n_features=8, n_samples=150, random_state=0)
MATRICES = [np.corrcoef(X8[k == Y8].T) for k in (0, 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X8, "y": np.random.default_rng(0).integers(20, 60, 300)}, r"continuous score.*ranges.*`covariates`"),
        ({"X": X8, "y": np.random.default_rng(0).normal(size=300)}, "continuous score"),
        ({"X": np.vstack(MATRICES), "y": np.arange(16) // 8}, r"2 correlation matrices.*`fit_covariances`"),
        ({"X": [X8[:150], X8[150:]]}, r"one table.*np.vstack"),
        ({"X": [X8[:100], X8[100:]]}, "one table"),
        ({"X": X8, "y": Y8, "covariates": 3.0 * Y8}, r"can change nothing.*Leave them out"),
    ],
)
def test_a_mistake_gets_a_message_that_says_what_to_do(arguments, message):
    with pytest.raises(jg.InputError, match=message):
        LASSO.fit(**arguments)


def test_a_covariate_of_subjects_cannot_act_within_them():
    X, subjects = repeated_measures(10)
    with pytest.warns(jg.EstimateWarning, match=r"'age' has no effect.*'between'"):
        LASSO.fit(X, subjects=subjects, covariates=pd.DataFrame({"age": subjects % 7}))
    comparison = jg.compare(X, subjects % 2, subjects=subjects, covariates=subjects % 7, n_permutations=19)
    assert not comparison.network().cautions()


def test_numbered_subjects_are_groups():
    X = np.random.default_rng(0).normal(size=(600, 4))
    assert len(LASSO.fit(X, np.sort(np.random.default_rng(0).integers(15, size=600))).classes_) == 15
