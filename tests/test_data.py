"""Missing cells, unmeasured variables, correlations, covariates and dependent rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats

import jointggm as jg
from jointggm.data.correlating import CORRELATIONS
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.datasets import recovery, simulate
from jointggm.runtime.threads import Team

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
GROUP = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05, tol=1e-6)


def summary_of(X, y=None, correlation="pearson", scale="group", **design):
    return prepare(describe(X, y, **design), Preparation(scale=scale, correlation=correlation), Team())


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def likert(X):
    return (
        np.column_stack(
            [np.digitize(column / column.std(), np.linspace(-1, 1.5, 1 + n % 5)) for n, column in enumerate(X.T)]
        )
        * 1.0
    )


@pytest.fixture
def rows():
    return simulate(n_features=6, n_groups=1, n_samples=300, random_state=2).X


@pytest.mark.parametrize("share", [0.0, 0.1])
@pytest.mark.parametrize("tied", [False, True])
def test_correlations_match_scipy(rows, share, tied):
    X = with_gaps(likert(rows) if tied else rows, share)
    frame = pd.DataFrame(X)
    expected = {
        "pearson": frame.corr(),
        "spearman": 2 * np.sin(np.pi / 6 * frame.rank().corr()),
        "kendall": np.sin(np.pi / 2 * frame.corr(lambda a, b: stats.kendalltau(a, b).statistic)),
        "normal-scores": pd.DataFrame(stats.norm.ppf(frame.rank() / (frame.count() + 1))).corr(),
    }
    for name, matrix in expected.items():
        np.testing.assert_allclose(summary_of(X, correlation=name).covariances[0], matrix, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("rho", [-0.9, -0.3, 0.0, 0.6, 0.97])
def test_polychoric_maximises_the_likelihood(rho):
    latent = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 400)
    X = np.column_stack([np.digitize(latent[:, 0], [-1, 0.2, 0.9]), np.digitize(latent[:, 1], [-0.5, 1.2])])
    table = pd.crosstab(*X.T).to_numpy()
    cuts = [stats.norm.ppf(np.append(0, table.sum(axis=axis).cumsum() / 400)).clip(-8, 8) for axis in (1, 0)]

    def loss(r):
        corners = stats.multivariate_normal([0, 0], [[1, r], [r, 1]]).cdf(np.dstack(np.meshgrid(*cuts, indexing="ij")))
        return -np.vdot(table, np.log(np.diff(np.diff(corners, axis=0), axis=1).clip(1e-14)))

    expected = optimize.minimize_scalar(loss, bounds=(-0.999, 0.999)).x
    assert summary_of(X, correlation="polychoric").covariances[0, 0, 1] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("correlation", CORRELATIONS[1:])
def test_latent_correlations_ignore_increasing_transforms(small, correlation):
    X, y = small
    model = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05, correlation=correlation)
    np.testing.assert_array_equal(model.fit(X, y).precision_, model.fit(np.exp(X), y).precision_)
    assert model.score(X, y) == model.score(X**3, y)


@pytest.mark.parametrize("correlation", CORRELATIONS)
def test_few_rows_with_gaps_are_repaired_openly(correlation):
    X = with_gaps(simulate(n_features=30, n_groups=1, n_samples=20, random_state=0).X, 0.15)
    summary = summary_of(X, correlation=correlation)
    assert np.linalg.eigvalsh(summary.covariances[0]).min() > 0.0
    assert "positive semidefinite" in " ".join(summary.notes)
    seen = 1.0 * ~np.isnan(X)
    assert summary.n_effective[0] <= (seen.T @ seen)[np.triu_indices(30, 1)].mean() + 1e-9


def test_a_tenth_missing_costs_little():
    losses = []
    for seed in range(4):
        data = simulate(n_features=50, n_samples=200, random_state=seed)
        whole, gappy = (jg.JointGraphicalLasso().fit(X, data.y) for X in (data.X, with_gaps(data.X, 0.1, seed)))
        losses.append(recovery(data.precision, whole.network_).f1 - recovery(data.precision, gappy.network_).f1)
        np.testing.assert_allclose(gappy.n_effective_, 162, rtol=0.04)
    assert np.mean(losses) < 0.07


def test_a_pair_that_few_rows_have_is_no_edge():
    X = np.random.default_rng(0).normal(size=(200, 12))
    X[103:, 0] = X[:100, 1] = np.nan
    X[100:103, 1] = X[100:103, 0]
    assert not jg.JointGraphicalLasso(lambda1=0.2).fit(X).precision_[0, 0, 1]


def test_the_score_integrates_missing_cells_out(small):
    X, y = small
    model, test = GROUP.fit(X, y), with_gaps(X, 0.2)
    expected = [
        stats.multivariate_normal(model.means_[k][seen], model.covariance_[k][np.ix_(seen, seen)]).logpdf(row[seen])
        for row, k, seen in zip(test, y, ~np.isnan(test), strict=True)
    ]
    assert model.score(test, y) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("value", [np.nan, 3.0])
@pytest.mark.parametrize(
    "model",
    [
        jg.JointGraphicalLasso(lambda1=0.05, lambda2=0.1, tol=1e-6, weights="equal"),
        jg.JointGraphicalLasso(penalty="cooperative", lambda1=0.05, lambda2=0.1, tol=1e-6, weights="equal"),
        jg.JointNeighborhoodSelection(lambda1=0.1, tol=1e-6, weights="equal"),
        jg.Clime(lambda1=0.1),
    ],
    ids=repr,
)
def test_a_group_that_lacks_a_variable_does_not_pull_on_its_edges(small, model, value):
    X, y = small[0][:, [0, 1, 2]] @ [[1, 1, 0], [0, 1, 0], [0, 0, 1]], small[1]
    X[y == 0, :2] = value
    network = model.fit(X, y).network_
    alone = model.fit(X[y > 0], y[y > 0]).network_
    assert not network.weights[:, 0].any()
    np.testing.assert_allclose(network.stack().to_dense()[1:], alone.stack().to_dense(), atol=1e-5)
    assert network.statuses()[0] == "incomplete"
    assert "'x0', 'x1' in group '0'" in network.info["notes"][0]


@pytest.mark.parametrize(
    "model",
    [
        jg.JointGraphicalLasso(penalty="fused", lambda1=0.1, lambda2=0.05, tol=1e-6),
        jg.Simule(lambda1=0.2),
        jg.MixedNeighborhoodSelection(lambda1=0.1, lambda2=0.05, tol=1e-6),
        jg.DifferentialClime(lambda1=0.2),
        jg.DensityRatio(lambda1=0.2, tol=1e-6),
    ],
    ids=repr,
)
def test_other_estimators_leave_the_variable_out_and_say_so(small, model):
    X, y = (part[25:] for part in small)
    X[y == 1, 0] = np.nan
    network = model.fit(X, y).network_
    assert "Left out 'x0' in every group" in network.info["notes"][-1]
    expected = model.fit(X[:, 1:], y).network_.stack().to_dense()
    np.testing.assert_allclose(network.stack().to_dense(), np.pad(expected, [(0, 0), (1, 0), (1, 0)]), atol=1e-4)


@pytest.mark.parametrize("share", [0.0, 0.1])
def test_covariates_are_regressed_out_within_each_group(small, share):
    X, y = with_gaps(small[0], share), small[1]
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"age": 1e9 + rng.normal(size=len(X)), "site": rng.choice(list("abc"), len(X))})
    design, residuals = pd.get_dummies(covariates).to_numpy(float) - [1e9, 0, 0, 0], X.copy()
    for k, j in np.ndindex(3, 7):
        seen = (y == k) & ~np.isnan(X[:, j])
        residuals[seen, j] -= design[seen] @ np.linalg.lstsq(design[seen], X[seen, j])[0]
    found, expected = (
        summary_of(X + design @ rng.normal(0, 5, (4, 7)), y, covariates=covariates),
        summary_of(residuals, y),
    )
    np.testing.assert_allclose(found.covariances, expected.covariances, atol=1e-8)
    np.testing.assert_allclose(found.n_effective / expected.n_effective, 1 - 3 / found.n_samples)


@pytest.mark.parametrize("correlation", CORRELATIONS)
def test_a_common_cause_makes_no_edge_once_adjusted_for(correlation):
    rng = np.random.default_rng(0)
    age = rng.normal(size=2000)
    X = rng.normal(size=(2000, 5)) + age[:, None]
    X = likert(X) if correlation == "polychoric" else X
    assert np.abs(summary_of(X, correlation=correlation, covariates=age).covariances[0] - np.eye(5)).max() < 0.11


def test_each_subject_is_scaled_on_its_own():
    data, rng = simulate(n_features=8, n_samples=200, random_state=0), np.random.default_rng(0)
    subjects = np.arange(400) // 50
    X = data.X * 10.0 ** rng.uniform(0, 3, (8, 8))[subjects] + rng.normal(0, 100, (8, 8))[subjects]
    expected = [np.mean([np.corrcoef(X[subjects == s].T) for s in range(4 * k, 4 * k + 4)], axis=0) for k in (0, 1)]
    np.testing.assert_allclose(summary_of(X, data.y, subjects=subjects).covariances, expected, atol=1e-10)
    pairs = np.arange(400) % 200  # One row in each group is no series.
    np.testing.assert_allclose(summary_of(X, data.y, subjects=pairs).covariances, summary_of(X, data.y).covariances)


def test_autocorrelated_noise_counts_for_less_and_has_no_edges():
    X, y = (
        signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(1200, 30)), axis=0),
        np.arange(1200) // 600,
    )
    model = jg.JointGraphicalLasso().fit(X, y)
    np.testing.assert_allclose(model.n_effective_, 600 * (1 - 0.64) / (1 + 0.64), rtol=0.1)
    assert model.network_.n_edges <= 2
    assert model.set_params(autocorrelation=False).fit(X, y).network_.n_edges > 30


def test_repeated_rows_of_a_subject_count_once(rows):
    summary = summary_of(np.tile(rows, (3, 1)), subjects=np.arange(900) % 300, given=DesignOptions(level="total"))
    assert summary.n_effective == pytest.approx(300)


SUBJECTS = np.arange(240) // 6


def with_subject_effects(noise, rng):
    return noise + rng.normal(size=(40, noise.shape[1]))[SUBJECTS]


NOISE = {
    "spearman": lambda X, rng: summary_of(X, correlation="spearman"),
    "kendall": lambda X, rng: summary_of(X, correlation="kendall"),
    "polychoric": lambda X, rng: summary_of(np.digitize(X, [-0.5, 0.5]), correlation="polychoric"),
    "gaps": lambda X, rng: summary_of(with_gaps(X, 0.1, seed=1)),
    "covariates": lambda X, rng: summary_of(X, covariates=rng.normal(size=(240, 60))),
    "series": lambda X, rng: summary_of(signal.lfilter([1], [1, -0.5], X, axis=0)),
    "clusters": lambda X, rng: summary_of(
        with_subject_effects(X, rng), subjects=SUBJECTS, given=DesignOptions(level="total")
    ),
    "within": lambda X, rng: summary_of(with_subject_effects(X, rng), subjects=SUBJECTS),
    "within, adjusted": lambda X, rng: summary_of(X, subjects=SUBJECTS // 4, covariates=rng.normal(size=(240, 4))),
}


@pytest.mark.parametrize("kind", NOISE)
def test_the_effective_rows_tell_how_noisy_a_correlation_is(kind):
    """Among n independent Gaussian rows, a correlation that is truly zero has the variance 1 / (n − 1)."""
    rng = np.random.default_rng(0)
    summary = NOISE[kind](rng.normal(size=(240, 100)), rng)
    variance = np.mean(summary.covariances[0][np.triu_indices(100, 1)] ** 2)
    assert summary.n_effective[0] - 1 == pytest.approx(1 / variance, rel=0.06)


def test_an_adjusted_score_is_the_likelihood_of_the_residuals(small):
    X, y = small
    age = np.random.default_rng(0).normal(size=len(X))
    X = X + 3 * age[:, None]
    model = GROUP.fit(X, y, covariates=age)
    expected = 0.0
    for k, covariance in enumerate(model.covariance_):
        terms = np.vander(age[y == k], 2)
        residuals = X[y == k] - terms @ np.linalg.lstsq(terms, X[y == k])[0]
        expected += stats.multivariate_normal(cov=covariance).logpdf(residuals).sum() / len(X)
    assert model.score(X, y, covariates=age) == pytest.approx(expected)


def test_a_published_matrix_may_be_indefinite_by_rounding():
    matrix = np.corrcoef(simulate(n_features=20, n_groups=1, n_samples=15, random_state=0).X.T).round(2)
    assert "repaired" in jg.JointGraphicalLasso(lambda1=0.2).fit_covariances(matrix, 15).network_.info["notes"][0]


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"covariates": np.ones(5)}, "a row for each of the 135"),
        ({"covariates": [f"s{n}" for n in range(135)]}, "135 categories"),
        ({"covariates": np.random.default_rng(0).normal(size=(135, 30))}, "use up all the rows of group '0'"),
        ({"subjects": [1, 2]}, "one subject label for each"),
    ],
)
def test_bad_designs_are_named(small, design, message):
    with pytest.raises(jg.InputError, match=message):
        GROUP.fit(*small, **design)
