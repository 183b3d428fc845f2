"""The node penalties."""

import numpy as np
import pytest
from oracles import covariances_of, minimise, node_problem, sample_weights
from sklearn.exceptions import ConvergenceWarning

from jointggm import JointGraphicalLasso
from jointggm.datasets import simulate
from jointggm.penalties.group import Group
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.state import Problem
from jointggm.solvers.nodes.solve import NodePenalty, solve_nodes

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
    problem = Problem(covariances_of(data.X, data.y)[0], sample_weights(data.y), 0.22, Group(0.0))
    settings = problem, NodePenalty(is_hub, True, 0.1), 1e-4, 500, Team(), lambda share: None
    split, whole = (solve_nodes(*settings, screen) for screen in (True, False))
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


@BOTH
def test_an_unfinished_fit_says_so_and_is_positive_definite(small, penalty):
    with pytest.warns(ConvergenceWarning):
        model = JointGraphicalLasso(penalty=penalty, lambda1=0.01, lambda2=0.1, max_iter=2).fit(*small)
    assert not model.converged_
    np.linalg.cholesky(model.precision_)


def test_only_node_penalties_have_scores(small):
    assert not hasattr(JointGraphicalLasso(lambda1=0.1, lambda2=0.1).fit(*small), "node_scores_")
