"""The estimator as users and scikit-learn meet it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import covariances_of
from scipy.stats import multivariate_normal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.utils.estimator_checks import check_estimators_dtypes, check_estimators_pickle, parametrize_with_checks

import jointggm as jg
from jointggm import InputError, JointGraphicalLasso

NAMES = list("abcdefg")


def model(**settings):
    return JointGraphicalLasso(**{"lambda1": 0.1, "lambda2": 0.05} | settings)


# The checks' data are mostly noise, in which the defaults rightly find nothing. These settings give edges even there.
WITH_EDGES = [
    model(),
    model(penalty="fused"),
    model(penalty="perturbed-node"),
    JointGraphicalLasso(n_edges=3),
    jg.JointSpikeSlab(min_probability=0.001),
    jg.JointNeighborhoodSelection(lambda1=0.05),
    jg.MixedNeighborhoodSelection(lambda1=0.05, lambda2=0.05),
    jg.DensityRatio(n_edges=3),
    jg.Clime(n_edges=3),
    jg.Simule(lambda1=0.1),
    jg.DifferentialClime(lambda1=0.1),
]


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@parametrize_with_checks([*WITH_EDGES, jg.JointSpikeSlab(), JointGraphicalLasso(), jg.DifferentialClime()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@pytest.mark.parametrize("estimator", WITH_EDGES, ids=repr)
def test_the_checks_fit_edges_that_survive_a_pickle_and_a_second_fit(monkeypatch, estimator):
    """scikit-learn compares only the output of methods such as `predict`, so the edges are compared here."""
    fit = type(estimator).fit
    fits = []

    def recorded(self, X, y=None):
        fits.append((pickle.loads(pickle.dumps(fit(self, X, y))), X, y))
        return self

    monkeypatch.setattr(type(estimator), "fit", recorded)
    for check in (check_estimators_dtypes, check_estimators_pickle):
        check(type(estimator).__name__, estimator)
    monkeypatch.undo()
    has_edges = [restored.network_.n_edges > 0 for restored, _, _ in fits]
    assert any(has_edges)
    assert all(has_edges) or isinstance(estimator, jg.JointSpikeSlab)  # In noise, it may list no pair at all.
    for restored, X, y in fits:
        edges = restored.network_.edges()
        pd.testing.assert_frame_equal(restored.fit(X, y).network_.edges(), edges)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_data_frames_keep_their_names(small, frame):
    X, y = small
    table = frame({**dict(zip(NAMES, X.T, strict=True)), "y": [f"g{k}" for k in y]})
    found = model().fit(table[NAMES], table["y"])
    np.testing.assert_allclose(found.precision_, model().fit(X, y).precision_, atol=1e-12)
    assert list(found.feature_names_in_) == found.network_.variables == NAMES
    assert list(found.classes_) == ["g0", "g1", "g2"]
    with pytest.raises(ValueError, match="same order"):
        found.score(table[NAMES[::-1]], table["y"])


def test_fit_leaves_its_arguments_alone(small):
    X, y = small
    weights = np.full((7, 7), 2.0)
    covariances = covariances_of(X, y, None)[0]
    for array in (X, y, weights, covariances):
        array.flags.writeable = False
    assert model(penalty_weights=weights).fit(X, y).fit_covariances(covariances, 20).converged_


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([10, 5, 20], [5, 10, 20]),
        (["10", "5", "-2.5"], ["-2.5", "5", "10"]),
        (["day10", "day5", "base"], ["base", "day5", "day10"]),
        (pd.Categorical(["lo", "hi", "mid"], ["lo", "unused", "mid", "hi"]), ["lo", "mid", "hi"]),
        (pd.Series(["10", "5", "20"], dtype="category"), ["5", "10", "20"]),
        (pl.Series(["lo", "hi", "mid"], dtype=pl.Enum(["lo", "mid", "hi"])), ["lo", "mid", "hi"]),
    ],
)
def test_order_of_the_groups(small, y, expected):
    X, codes = small
    found = model().fit(X, [y[k] for k in codes] if isinstance(y, list) else y[codes])
    assert list(found.classes_) == found.network_.groups == expected
    positions = [list(y).index(label) for label in expected]
    np.testing.assert_allclose(found.precision_, model().fit(X, codes).precision_[positions], atol=1e-3)


def test_chain_needs_an_order_for_words(small):
    X, codes = small
    y = np.array(["low", "mid", "high"])[codes]
    with pytest.raises(InputError, match="`order`"):
        model(penalty="chain").fit(X, y)
    found = model(penalty="chain", order=["low", "mid", "high"]).fit(X, y)
    np.testing.assert_array_equal(found.precision_, model(penalty="chain").fit(X, codes).precision_)


@pytest.mark.parametrize("scale", ["group", "pooled", None])
def test_covariances_give_the_same_fit_as_rows(small, scale):
    X, y = small
    found = model(scale=scale).fit_covariances(covariances_of(X, y, None)[0], np.bincount(y))
    np.testing.assert_allclose(found.precision_, model(scale=scale).fit(X, y).precision_, atol=1e-10)


def test_labelled_matrices_are_matched_by_name(small):
    X, y = small
    frames = [pd.DataFrame(matrix, NAMES, NAMES) for matrix in covariances_of(X, y)[0]]
    upper = np.triu(np.random.default_rng(0).uniform(0, 2, (7, 7)))
    weights = pd.DataFrame(upper + upper.T, NAMES, NAMES)
    found = model(penalty_weights=weights.iloc[::-1, ::-1], weights={"a": 1, "c": 3, "b": 2}).fit_covariances(
        {"c": frames[2], "a": frames[0].iloc[::-1, ::-1], "b": frames[1].iloc[:, ::-1]}, {"b": 40, "a": 25, "c": 70}
    )
    expected = model(penalty_weights=weights.to_numpy(), weights=[1, 2, 3]).fit(X, y)
    np.testing.assert_allclose(found.partial_correlation_, expected.partial_correlation_, atol=1e-10)
    assert list(found.feature_names_in_) == NAMES
    assert found.network_.info["n_samples"] == {"a": 25, "b": 40, "c": 70}


def test_dense_attributes_agree(small):
    found = model().fit(*small)
    np.testing.assert_allclose(found.precision_ @ found.covariance_, np.tile(np.eye(7), (3, 1, 1)), atol=1e-12)
    spreads = np.sqrt(found.precision_.diagonal(axis1=1, axis2=2))
    expected = 2 * np.eye(7) - found.precision_ / spreads[:, None] / spreads[:, :, None]
    np.testing.assert_allclose(found.partial_correlation_, expected, atol=1e-12)
    assert found.fit(small[0][:, :3], small[1]).precision_.shape == (3, 3, 3)
    with pytest.raises(NotFittedError):
        _ = model().precision_


def test_score_is_the_held_out_log_likelihood(small):
    X, y = small
    found = model().fit(X[::2], y[::2])
    densities = [multivariate_normal(X[::2][y[::2] == k].mean(axis=0), found.covariance_[k]) for k in range(3)]
    expected = np.mean([densities[k].logpdf(row) for row, k in zip(X[41::2], y[41::2], strict=True)])
    assert found.score(X[41::2], y[41::2]) == pytest.approx(expected)
    with pytest.raises(InputError, match=r"'7'.*StratifiedKFold"):
        found.score(X[:2], [0, 7])


def test_grid_search_prefers_some_penalty_to_a_huge_one(small):
    search = GridSearchCV(model(), {"lambda1": [0.05, 5.0]}, cv=StratifiedKFold(3)).fit(*small)
    assert search.best_params_ == {"lambda1": 0.05}


def test_pickle_holds_no_dense_matrix(small):
    found = model().fit(*small)
    size = len(pickle.dumps(found))
    expected = found.precision_
    assert len(pickle.dumps(found)) == size
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found)).precision_, expected)


def _spoil(column, value, rows=slice(3, 4)):
    def change(X, y):
        frame = pd.DataFrame(X, columns=NAMES).astype({column: object if isinstance(value, str) else float})
        frame.iloc[rows, NAMES.index(column)] = value
        return frame, y

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_spoil("c", "n.d."), "'c' has the text 'n.d.' in row 4"),
        (lambda X, y: (_spoil("c", "n.d.")(X, y)[0].to_numpy(), y), "'x2' has the text 'n.d.'"),
        (lambda X, y: (pl.DataFrame({"a": X[:, 0], "id": [f"s{k}" for k in y]}), y), "'id' has the text 's0'"),
        (_spoil("d", -np.inf), "'d' has an infinite value"),
        (_spoil("d", 1e200), "'d' has a standard deviation outside"),
        (lambda X, y: (X * (y != 1)[:, None], y), "Every variable is constant or missing in group '1'"),
        (lambda X, y: (np.corrcoef(X.T), None), "correlation matrix, not samples"),
        (lambda X, y: (pd.DataFrame(X).assign(day=pd.Timestamp("2020")), y), "'day' holds dates"),
        (lambda X, y: (pd.DataFrame(X, columns=list("abcdefa")), y), "repeat: 'a'"),
        (lambda X, y: (X, np.append(y[:-1], 9)), "only 1 sample in '9'"),
        (lambda X, y: (X, y[1:]), "one group label for each of the 135 rows"),
        (lambda X, y: (X, [*map(str, y[:-1]), np.nan]), "group is missing .* row 135"),
        (lambda X, y: (X, [*y[:-2], "1", "1"]), "mix numbers with text"),
        (lambda X, y: (np.ones((4, 200_001)), None), "past the limit"),
    ],
)
def test_bad_data_are_named(small, change, message):
    with pytest.raises(InputError, match=message):
        model().fit(*change(*small))


@pytest.mark.parametrize(
    "setting",
    [
        {"lambda1": -0.1},
        {"lambda1": np.nan},
        {"lambda1": "0.1"},
        {"lambda2": np.inf},
        {"correlation": "tau"},
        {"autocorrelation": "yes"},
        {"selection": "best"},
        {"n_edges": 5},
        {"refit": "no"},
        {"penalty": "lasso"},
        {"q": 3},
        {"scale": "unit"},
        {"weights": "size"},
        {"weights": [1, 2]},
        {"weights": [1, 0, 1]},
        {"order": [0, 1]},
        {"order": [0, 1, 1, 2]},
        {"order": [0, 1, 5]},
        {"penalty_weights": np.ones((3, 3))},
        {"penalty_weights": -np.ones((7, 7))},
        {"penalty_weights": np.tri(7)},
        {"fuse_diagonal": "no"},
        {"tol": 0},
        {"max_iter": 0},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_options_are_named(small, setting):
    with pytest.raises(InputError, match=f"`{next(iter(setting))}`"):
        model(**setting).fit(*small)


@pytest.mark.parametrize(
    ("second", "n_samples", "message"),
    [
        ([[1, 0.5], [0.2, 1]], 9, r"group '1' is not symmetric at \('x0', 'x1'\)"),
        ([[1e-18, 2e-18], [2e-18, 1e-18]], 9, "group '1' is indefinite"),
        ([[1, 0], [0, -1]], 9, "'x1' has a negative variance"),
        ([[1, np.nan], [np.nan, 1]], 9, "missing or infinite"),
        ([[1, 0.1], [0.1, 0]], 9, "a variable with no variance has a covariance"),
        (np.eye(3), 9, "group '1' must have shape"),
        (np.eye(2), [9, 1], "`n_samples` must be at least 2"),
        (np.eye(2), [9, 9, 9], "`n_samples`"),
    ],
)
def test_bad_covariances_are_named(second, n_samples, message):
    with pytest.raises(InputError, match=message):
        model().fit_covariances([np.eye(2), second], n_samples)


def test_a_singular_covariance_needs_a_penalty(small):
    X, y = small
    with pytest.raises(InputError, match=r"group '0' is singular.*`lambda1`"):
        model(lambda1=0, lambda2=0).fit(X[20:], y[20:])
    X = np.column_stack([X, X[:, 0]])
    with pytest.raises(InputError, match="pooled covariance is singular"):
        model(penalty="fused", lambda1=0).fit(X, y)
    free = np.ones((8, 8))
    free[0, 7] = free[7, 0] = 0.0
    with pytest.raises(InputError, match=r"singular: other columns determine 'x[07]'"):
        model(lambda2=0, penalty_weights=free).fit(X, y)
