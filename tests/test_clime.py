"""CLIME, SIMULE and differential CLIME against HiGHS."""

import re

import numpy as np
import pytest
from oracles import column_program, covariances_of, difference_program, solve_linear_program
from sklearn.exceptions import ConvergenceWarning

from jointggm import Clime, DifferentialClime, EstimateWarning, InputError, Simule
from jointggm.datasets import simulate
from jointggm.runtime.threads import Team
from jointggm.solvers.clime import splitting
from jointggm.solvers.clime.columns import solve_columns
from jointggm.solvers.clime.difference import solve_difference
from jointggm.solvers.clime.outcome import Infeasible
from jointggm.solvers.clime.sandwich import Sandwich
from jointggm.solvers.simplex import state

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
KINDS = ["plain", "singular", "duplicates", "ties", "weighted", "units"]


def draw(kind, seed, n_groups, size):
    """Covariances, and perhaps weights."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(n_groups), size // 2 + 1 if kind == "singular" else 3 * size)
    X = rng.normal(size=(len(y), size)) + rng.normal(size=(len(y), 1))
    if kind == "duplicates":
        X[:, -2:] = X[:, :2] * [1, -1]
    if kind == "ties":
        levels = rng.choice([0.0, 0.25, 0.5], n_groups)
        blocks = np.equal.outer(*[np.arange(size) // 4] * 2)
        return np.array([np.where(np.eye(size), 1.0, level * blocks + 0.25) for level in levels]), None
    covariances = covariances_of(X * rng.uniform(0.3, 3, size), y, None if kind == "units" else "group")[0]
    upper = np.triu(rng.choice([0.0, 1.0, 2.5, np.inf], (size, size), p=[0.1, 0.4, 0.4, 0.1]), 1)
    return covariances, upper + upper.T + np.eye(size) if kind == "weighted" else None


def assert_optimal(x, A, b, costs, lambda1, expected):
    assert np.abs(A @ x - b).max() <= lambda1 + 1e-8
    assert costs[x != 0] @ np.abs(x[x != 0]) == pytest.approx(expected[1], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_columns_match_highs(kind, seed):
    n_groups, size, epsilon = [(1, 9, None), (2, 12, 0.45), (3, 8, 1 / 3), (4, 10, 0.5)][seed % 4]
    covariances, weights = draw(kind, seed, n_groups, size)
    programs = [column_program(covariances, j, epsilon, weights) for j in range(size)]
    for lambda1 in (0.7, 0.5, 0.25, 0.05, 0.0):
        expected = [solve_linear_program(*program, lambda1) for program in programs]
        try:
            (found,) = solve_columns(covariances, np.array([lambda1]), epsilon, weights, 10_000, Team())
        except Infeasible as failure:
            bound, feasible = failure.bound, failure.feasible
            break
        assert max(found.certificate) < 1e-7
        x = np.zeros((size, n_groups + 1, size))
        x[found.columns, found.layers, found.rows] = found.values
        for j in range(size):
            assert_optimal(x[j].ravel(), *programs[j], lambda1, expected[j])
    else:
        return
    assert None in expected
    assert lambda1 < bound <= feasible
    assert None in [solve_linear_program(*program, bound - 1e-4) for program in programs]
    assert None not in [solve_linear_program(*program, feasible) for program in programs]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_differences_match_highs(kind, symmetric, seed, monkeypatch):
    size = 6 + 3 * (seed % 4)
    if seed > 2:  # Problems this small would never get the approximate start.
        monkeypatch.setattr(splitting, "cost", lambda operator: 0.0)
    covariances, weights = draw(kind, seed, 2, size)
    *program, positions = difference_program(*covariances, symmetric, weights)
    for lambda1 in np.abs(program[1]).max() * np.array([1.1, 0.7, 0.4, 0.1, 0.0]):
        expected = solve_linear_program(*program, lambda1)
        try:
            (found,) = solve_difference(Sandwich(*covariances, symmetric), np.array([lambda1]), weights, 10_000, Team())
        except Infeasible as failure:
            bound, feasible = failure.bound, failure.feasible
            break
        assert max(found.certificate[:3]) < 1e-7
        delta = np.zeros((size, size))
        delta[found.rows, found.columns] = found.values
        assert_optimal(delta.ravel()[positions], *program, lambda1, expected)
    else:
        return
    assert expected is None
    assert lambda1 < bound <= feasible
    assert solve_linear_program(*program, bound - 1e-4) is None
    assert solve_linear_program(*program, feasible) is not None


def smaller(matrix):
    return np.where(np.abs(matrix) <= np.abs(matrix.swapaxes(-1, -2)), matrix, matrix.swapaxes(-1, -2))


@pytest.mark.parametrize("scale", ["group", None])
@pytest.mark.parametrize("epsilon", [None, 0.2, 0.45])
def test_simule_and_clime_entries(small, scale, epsilon):
    covariances, spreads = covariances_of(*small, scale)
    columns = [solve_linear_program(*column_program(covariances, j, epsilon), 0.1)[0] for j in range(7)]
    parts = np.array(columns).reshape(7, 4, 7).transpose(1, 2, 0)
    totals = smaller(parts[:3] + parts[3])
    model = (Simule(epsilon=epsilon) if epsilon else Clime()).set_params(lambda1=0.1, scale=scale).fit(*small)
    np.testing.assert_allclose(model.precision_ * spreads[:, None] * spreads[:, :, None], totals, atol=1e-6)
    assert model.converged_
    assert model.dual_gap_ < 1e-9
    if epsilon:
        np.testing.assert_allclose(model.shared_, smaller(parts[3]), atol=1e-6)
        np.testing.assert_allclose(model.individual_, totals - smaller(parts[3]), atol=1e-6)
        edges = model.network_.edges()
        np.testing.assert_allclose(edges["shared"] + edges["individual"], edges["precision"])
        assert edges["shared"].any()


@pytest.mark.parametrize("symmetric", [True, False])
def test_difference_entries_and_direction(small, symmetric):
    X, y = small[0][small[1] > 0], np.array(["", "case", "control"])[small[1][small[1] > 0]]
    case, control = covariances_of(X, y, "pooled")[0]
    *program, positions = difference_program(control, case, symmetric)
    expected = np.zeros(49)
    expected[positions] = solve_linear_program(*program, 0.1)[0]
    expected = expected.reshape(7, 7)
    model = DifferentialClime(lambda1=0.1, symmetric=symmetric, scale="pooled", reference="control").fit(X, y)
    np.testing.assert_allclose(
        model.delta_, expected + np.triu(expected, 1).T if symmetric else smaller(expected), atol=1e-6
    )
    assert set(model.network_.edges()["group"]) == {"case minus control"}
    assert set(model.network_.edges()["status"]) == {"positive", "negative"}
    assert (model.case_, model.reference_) == ("case", "control")
    np.testing.assert_allclose(-model.delta_, model.set_params(reference=None).fit(X, y).delta_, atol=1e-6)
    assert model.network_.groups == ["control minus case"]


@pytest.mark.parametrize("symmetric", [True, False])
def test_difference_has_the_sign_and_size_of_the_truth(symmetric):
    data = simulate(n_features=20, n_samples=20_000, random_state=0)
    truth = data.precision[1] - data.precision[0]
    delta = DifferentialClime(lambda1=0.03, scale=None, symmetric=symmetric).fit(data.X, data.y).delta_
    assert (np.sign(delta) == np.sign(truth))[truth != 0].all()
    np.testing.assert_allclose(delta, truth, atol=0.1)


@pytest.mark.parametrize("estimator", [Clime, Simule, DifferentialClime])
def test_a_path_is_the_separate_fits_on_any_number_of_threads(estimator):
    data = simulate(n_features=90, n_samples=120, random_state=1)
    lambdas = [0.3, 0.22, 2.0, 0.4, 0.25]
    for lambda1, network in zip(lambdas, estimator().path(data.X, data.y, lambdas), strict=True):
        alone = estimator(lambda1=lambda1, n_jobs=1).fit(data.X, data.y).network_
        np.testing.assert_allclose(network.stack().to_dense(), alone.stack().to_dense(), atol=1e-7)
        assert network.info["lambda1"] == lambda1


@pytest.mark.parametrize(
    "estimator", [Clime(), Simule(), DifferentialClime(), DifferentialClime(symmetric=False)], ids=repr
)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_change_nothing(small, estimator, unit):
    X, y = small[0][small[1] > 0], small[1][small[1] > 0]
    expected = estimator.set_params(lambda1=0.1, scale=None).fit(X, y).network_.weights
    power = 2 * isinstance(estimator, DifferentialClime)
    found = estimator.set_params(lambda1=0.1 * unit**power).fit(X * unit, y).network_.weights
    np.testing.assert_allclose(found * unit**power, expected, atol=1e-8)


@pytest.mark.parametrize(
    "estimator", [Clime(), Simule(), DifferentialClime(), DifferentialClime(symmetric=False)], ids=repr
)
def test_an_infeasible_penalty_names_one_that_works(estimator):
    data = simulate(n_features=60, n_samples=8, random_state=2)
    with pytest.raises(ValueError, match=r"`lambda1` = 0\.05 is infeasible") as error:
        estimator.set_params(lambda1=0.05).fit(data.X, data.y)
    working = float(re.search(r"= ([\d.]+) works", str(error.value))[1])
    assert estimator.set_params(lambda1=working).fit(data.X, data.y).converged_
    assert estimator.n_iter_ > 0  # Zero is feasible at a large enough value, but that is no help.


def test_an_indefinite_estimate_says_so_and_holds_no_nan(small):
    X, y = np.column_stack([small[0], small[0][:, 0]]), small[1]
    weights = np.ones((8, 8))
    weights[0, 0] = 2.0  # So that its twin stands in for it, and its diagonal entry is zero.
    with pytest.warns(EstimateWarning, match="not positive definite"):
        model = Simule(lambda1=0.6, penalty_weights=weights).fit(X, y)
    assert not model.positive_definite_
    assert np.isfinite(model.partial_correlation_).all()
    assert model.network_.edges().notna().all(axis=None)
    with pytest.warns(EstimateWarning, match="-inf"):
        assert model.score(X, y) == -np.inf
    with pytest.raises(InputError, match="no covariance"):
        _ = model.covariance_


@pytest.mark.parametrize("estimator", [Simule, DifferentialClime])
def test_limits_are_reported(estimator, monkeypatch):
    data = simulate(n_features=50, n_samples=200, random_state=3)
    with pytest.warns(ConvergenceWarning):
        assert not estimator(lambda1=0.05, max_iter=3).fit(data.X, data.y).converged_
    monkeypatch.setattr(state, "MAX_BASIS", 20)
    with pytest.raises(InputError, match="passes the limit"):
        estimator(lambda1=0.001).fit(data.X, data.y)


def test_a_difference_needs_two_groups(small):
    with pytest.raises(InputError, match="exactly two groups, but the data have 3: '0', '1', '2'"):
        DifferentialClime(lambda1=0.1).fit(*small)
    with pytest.raises(InputError, match="`reference` is 'c'"):
        DifferentialClime(lambda1=0.1, reference="c").fit(small[0], small[1] > 0)


@pytest.mark.parametrize("estimator", [Clime, Simule])
def test_a_search_names_the_twin_columns_that_allow_no_edge(small, estimator):
    X, y = small
    with pytest.raises(ValueError, match=r"'x2'.*'x7' are perfectly correlated"):
        estimator(correlation="pearson").fit(np.column_stack([X, -2.0 * X[:, 2]]), y)
