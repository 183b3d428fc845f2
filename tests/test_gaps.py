"""Cells that are missing for a reason."""

import numpy as np
import pytest
from scipy import optimize, stats

import jointggm as jg
from jointggm.correlations.likelihood import expectation_maximisation
from jointggm.data.describing import describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.datasets import simulate
from jointggm.runtime.threads import Team

CHAIN = np.linalg.inv(np.eye(8) - 0.45 * (np.eye(8, k=1) + np.eye(8, k=-1)))


def with_skipped_items(seed):
    """In the second group, two follow-up items are skipped after a low answer."""
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(8), CHAIN, 3000)
    y = np.arange(3000) % 2
    X[np.ix_((X[:, 3] < 0.0) & (y == 1), [4, 5])] = np.nan
    return X, y


def mean_weights(model):
    return np.mean([model.fit(*with_skipped_items(seed)).partial_correlation_[:, 3, 4] for seed in range(12)], axis=0)


def test_it_is_the_maximum_of_the_likelihood():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(3), CHAIN[:3, :3], 2000)
    observed = rng.random(X.shape) > 0.2
    observed[:, 0] = True
    observed[:, 1] &= X[:, 0] > -0.5

    def unpacked(parameters):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = parameters[3:]
        return parameters[:3], root @ root.T

    def loss(parameters):
        means, covariance = unpacked(parameters)
        total = 0.0
        for seen in np.unique(observed, axis=0):
            rows = X[(observed == seen).all(axis=1)][:, seen]
            total -= stats.multivariate_normal(means[seen], covariance[np.ix_(seen, seen)]).logpdf(rows).sum()
        return total / len(X)

    expected = unpacked(optimize.minimize(loss, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x)
    for found, wanted in zip(expectation_maximisation(X * observed, observed), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=5e-3)


@pytest.mark.parametrize("model", [jg.JointSpikeSlab(), jg.JointGraphicalLasso(lambda1=1e-4, lambda2=0.0)], ids=repr)
def test_skipped_follow_up_items_bias_nothing(model):
    np.testing.assert_allclose(mean_weights(model), 0.45, atol=0.025)
    np.testing.assert_allclose(model.means_, 0.0, atol=0.2)


def test_a_named_correlation_stays_pairwise():
    assert mean_weights(jg.JointGraphicalLasso(lambda1=1e-4, lambda2=0.0, correlation="pearson"))[1] < 0.36


def test_skipped_items_are_no_difference():
    p_values = [jg.compare(*with_skipped_items(seed), n_permutations=39).p_value for seed in range(8)]
    assert np.count_nonzero(np.array(p_values) <= 0.05) <= 1


def test_one_more_row_changes_little_at_any_size():
    X = simulate(n_features=20, n_groups=1, n_samples=130, random_state=0).X
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    added = []
    for n_rows in range(40, 130):
        both = [prepare(describe(X[:n_rows]), Preparation(uses_likelihood=flag), Team()) for flag in (True, False)]
        added.append(np.abs(both[0].covariances - both[1].covariances).mean())
    assert added[0] == 0.0
    assert np.abs(np.diff(added)).max() < 0.2 * max(added)


def test_variables_that_one_group_seldom_has_are_no_difference():
    X, y, *_ = simulate(n_features=40, n_samples=400, change="shared", random_state=0)
    X[:340, 10:20] = np.nan
    assert not jg.JointSpikeSlab().fit(X, y).network_.probable_differences().any()
