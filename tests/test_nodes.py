"""The node penalties."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from oracles import covariances_of, minimise, node_problem, sample_weights
from sklearn.exceptions import ConvergenceWarning

from jointggm import JointGraphicalLasso
from jointggm.datasets import simulate
from jointggm.penalties.base import make_scratch
from jointggm.penalties.group import Group
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.solve import solve
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.given import GivenNodes, make_room
from jointggm.solvers.nodes.prox import NodePenalty
from jointggm.solvers.nodes.splitting import Splitting
from jointggm.solvers.nodes.sweeps import node_method

BOTH = pytest.mark.parametrize("penalty", ["perturbed-node", "co-hub"])
NORMS = pytest.mark.parametrize("q", [2, np.inf])


def fitted(model):
    return model.network_.stack("precision").to_dense()


@BOTH
@pytest.mark.parametrize(("q", "lambda2"), [(1, 0.1), (2, 0.1), (2, 0.45), (np.inf, 0.25), (np.inf, 0.9)])
@pytest.mark.parametrize(("n_groups", "scale"), [(2, "group"), (3, None)])
def test_matches_cvxpy(small, penalty, q, lambda2, n_groups, scale):
    X, y = small[0][small[1] < n_groups], small[1][small[1] < n_groups]
    pair_weights = np.ones((7, 7))
    if scale is None:
        pair_weights[[0, 1, 2, 5], [1, 0, 5, 2]] = np.inf, np.inf, 0.0, 0.0
    covariances = covariances_of(X, y, scale)[0]
    problem, precisions, stacks = node_problem(covariances, sample_weights(y), penalty, q, 0.05, lambda2, pair_weights)
    minimise(problem.objective.expr, problem.constraints)
    expected = np.array([precision.value for precision in precisions])
    model = JointGraphicalLasso(penalty=penalty, q=q, lambda1=0.05, lambda2=lambda2, scale=scale)
    found = fitted(model.set_params(penalty_weights=pair_weights).fit(X, y))
    assert np.abs(found - expected).max() <= model.error_bound_ + 3e-5 <= 1.03e-3
    assert model.dual_gap_ < 1e-5
    found = fitted(model.set_params(tol=1e-5).fit(X, y))
    assert (found[np.abs(expected) < 1e-8] == 0.0).all()
    if penalty == "perturbed-node":
        assert (found[0] == found[1])[np.abs(expected[0] - expected[1]) < 1e-8].all()
    overlap = sum(np.linalg.norm(stack.value, q, axis=0).sum() for stack in stacks)
    assert model.node_scores_.sum() == pytest.approx(overlap, abs=1e-3)


def test_at_q_1_they_are_edge_penalties(small):
    def fit(**settings):
        return JointGraphicalLasso(tol=1e-7, **settings).fit(*small).precision_

    nodes = {"q": 1, "lambda1": 0.1, "lambda2": 0.06}
    np.testing.assert_allclose(fit(penalty="perturbed-node", **nodes), fit(penalty="fused", lambda1=0.1, lambda2=0.03))
    np.testing.assert_allclose(fit(penalty="co-hub", **nodes), fit(lambda1=0.13, lambda2=0.0), atol=1e-6)


@pytest.mark.parametrize(("q", "lambda2"), [(2, 0.5), (np.inf, 2.2)])
@pytest.mark.parametrize("n_groups", [2, 3])
def test_finds_planted_perturbed_nodes(q, lambda2, n_groups):
    data = simulate(
        n_features=40, n_groups=n_groups, n_samples=3000, change="perturbed-node", change_share=0.5, random_state=0
    )
    model = JointGraphicalLasso(penalty="perturbed-node", q=q, lambda1=0.02, lambda2=lambda2 / n_groups, scale="pooled")
    nodes = model.fit(data.X, data.y).network_.nodes()
    assert nodes.index[nodes["rank"] <= 2].tolist() == data.perturbed.tolist()


@pytest.mark.parametrize(("q", "lambda2"), [(2, 1.0), (np.inf, 4.0)])
def test_finds_planted_hubs(q, lambda2):
    data = simulate(n_features=40, graph="hub", degree=1.8, change="shared", n_samples=300, random_state=0)
    model = JointGraphicalLasso(penalty="co-hub", q=q, lambda1=0.1, lambda2=lambda2).fit(data.X, data.y)
    assert np.flatnonzero(model.node_scores_).tolist() == [0, 10, 20, 30]
    assert (model.network_.pairs % 10 == 0).any(axis=1).all()


@BOTH
@NORMS
def test_scores_do_not_depend_on_the_order_of_the_columns(penalty, q):
    data = simulate(n_features=30, degree=0.8, n_samples=300, change_share=0.5, random_state=1)
    order = np.random.default_rng(0).permutation(30)
    model = JointGraphicalLasso(penalty=penalty, q=q, lambda1=0.15, lambda2=0.1, tol=1e-5)
    scores = model.fit(data.X, data.y).node_scores_
    assert scores.any()
    np.testing.assert_allclose(model.fit(data.X[:, order], data.y).node_scores_, scores[order], atol=1e-4)


@pytest.mark.parametrize("is_hub", [False, True])
def test_screening_changes_nothing(is_hub):
    data = simulate(n_features=130, graph="block", n_samples=[400, 800], random_state=2)
    problem = Problem(covariances_of(data.X, data.y)[0], sample_weights(data.y), 0.22, Group(0.0), not is_hub)
    method = partial(node_method, NodePenalty(is_hub, True, 0.1))
    split, whole = (solve(problem, 1e-4, 500, Team(), screen=screen, make_method=method) for screen in (True, False))
    scores, expected = split.scores, whole.scores
    np.testing.assert_allclose(split.precision.to_dense(), whole.precision.to_dense(), atol=2e-4)
    assert scores.sum() == pytest.approx(expected.sum(), abs=1e-3)


@BOTH
@NORMS
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_duplicates_few_rows_and_extreme_units(penalty, q, unit):
    data = simulate(n_features=25, n_groups=3, n_samples=8, random_state=3)
    X = np.column_stack([data.X, data.X[:, :2]])
    model = JointGraphicalLasso(penalty=penalty, q=q, lambda1=0.1, lambda2=0.5, scale=None, tol=1e-5)
    expected = model.fit(X, data.y).precision_
    model.set_params(lambda1=0.1 * unit**2, lambda2=0.5 * unit**2, tol=1e-3 if unit >= 1 else 10.0)
    np.testing.assert_allclose(model.fit(X * unit, data.y).precision_ * unit**2, expected, atol=1e-3)
    np.linalg.cholesky(model.precision_)


@pytest.mark.parametrize("n_groups", [3, 5])
def test_the_prox_given_the_nodes_is_exact(n_groups):
    rng, (a, b) = np.random.default_rng(n_groups), np.triu_indices(n_groups, 1)
    for _ in range(15):
        mu = rng.exponential(size=(2, len(a))) ** 2 * (rng.random((2, len(a))) < 0.6)
        linear, curvature, found = rng.normal(size=n_groups), rng.uniform(0.3, 3.0, n_groups), rng.normal(size=n_groups)
        penalty = GivenNodes(False, mu, make_room(2, n_groups), 0, 1)
        penalty.prox(linear, curvature, 0.4, found, make_scratch(n_groups))
        x, m = cp.Variable(n_groups), mu.sum(axis=0)
        links = sum((x[a[n]] - x[b[n]]) ** 2 / (2.0 * m[n]) for n in np.flatnonzero(m))
        ties = [x[a[n]] == x[b[n]] for n in np.flatnonzero(m == 0.0)]
        minimise(curvature @ x**2 / 2.0 - linear @ x + 0.4 * cp.norm1(x) + links, ties)
        np.testing.assert_allclose(found, x.value, atol=1e-5)


@BOTH
@pytest.mark.parametrize("seed", range(4))
def test_the_two_methods_agree_under_a_strong_common_factor(penalty, seed):
    rng = np.random.default_rng(seed)
    data = simulate(n_features=20, n_groups=2 + seed, n_samples=[15, 60][seed % 2], random_state=seed)
    covariances = covariances_of(data.X + 2.0 * rng.normal(size=(len(data.X), 1)), data.y)[0]
    problem = Problem(covariances, sample_weights(data.y), 0.1, Group(0.0), penalty != "co-hub")
    nodes = NodePenalty(penalty == "co-hub", True, 0.3)
    one, other = (
        solve(problem, 1e-4, 500, Team(), make_method=partial(kind, nodes)) for kind in (node_method, Splitting)
    )
    assert max(one.error, other.error) <= 1e-4
    assert np.abs(one.precision.to_dense() - other.precision.to_dense()).max() <= one.error + other.error


def test_a_search_among_three_groups_certifies_its_choice_in_full():
    X, y, *_ = simulate(n_features=15, n_groups=3, n_samples=200, change="perturbed-node", random_state=0)
    model = JointGraphicalLasso(penalty="perturbed-node").fit(X, y)
    given = JointGraphicalLasso(penalty="perturbed-node", lambda1=model.lambda1_, lambda2=model.lambda2_, tol=1e-6)
    assert np.abs(fitted(model) - fitted(given.fit(X, y))).max() <= model.error_bound_ + 1e-6 <= 1.001e-3
    assert model.path_.query("chosen")["n_edges"].item() == model.network_.n_edges


@BOTH
def test_nearly_singular_data_with_no_l1_term(penalty):
    rng = np.random.default_rng(0)
    X, y, *_ = simulate(n_features=12, n_groups=3, n_samples=100, random_state=0)
    model = JointGraphicalLasso(penalty=penalty, lambda1=0.0, lambda2=0.01)
    assert model.fit(X + 20.0 * rng.normal(size=(len(X), 1)), y).converged_


@pytest.mark.parametrize("seed", range(6))
def test_the_scores_sum_to_the_overlap_norm_where_the_order_of_the_nodes_matters(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.normal(size=(30, 3)) @ (np.eye(3) + 0.5 * rng.normal(size=(3, 3))) for _ in range(5)])
    y = np.repeat(range(5), 30)
    problem, _, (stack,) = node_problem(covariances_of(X, y)[0], np.ones(5), "co-hub", np.inf, 0.0, 0.05)
    minimise(problem.objective.expr, problem.constraints)
    model = JointGraphicalLasso(penalty="co-hub", q=np.inf, lambda1=0.0, lambda2=0.05).fit(X, y)
    assert model.node_scores_.sum() == pytest.approx(np.abs(stack.value).max(axis=0).sum(), abs=0.01)


@BOTH
def test_an_unfinished_fit_says_so_and_is_positive_definite(small, penalty):
    with pytest.warns(ConvergenceWarning):
        model = JointGraphicalLasso(penalty=penalty, lambda1=0.01, lambda2=0.1, max_iter=2).fit(*small)
    assert not model.converged_
    np.linalg.cholesky(model.precision_)


def test_only_node_penalties_have_scores(small):
    assert not hasattr(JointGraphicalLasso(lambda1=0.1, lambda2=0.1).fit(*small), "node_scores_")
