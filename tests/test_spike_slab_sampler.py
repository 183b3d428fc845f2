"""The sampler behind the default estimator: against enumeration, against known truths, and on awkward input."""

import pickle
from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from jointggm.correlations.gram import Gram
from jointggm.datasets import simulate
from jointggm.runtime.threads import Team, team_of
from jointggm.solvers.spike_slab import QUICK, Budget, sample_posterior, screening
from jointggm.solvers.spike_slab.bayes_factors import Evidence
from jointggm.solvers.spike_slab.ensemble import Ensemble
from jointggm.solvers.spike_slab.moves import run_sweeps
from jointggm.solvers.spike_slab.prior import ABOUT_ZERO, EQUAL, FEW, N_SIZES, SOME, VARYING, GroupTree
from jointggm.solvers.spike_slab.state import ENTRY, PRESENCE


def centred(X, y):
    return [X[y == k] - X[y == k].mean(axis=0) for k in np.unique(y)]


def fit(X, y, **options):
    rows = centred(X, y)
    covariances = np.array([own.T @ own / len(own) for own in rows])
    measured = np.array([own.any(axis=0) for own in rows])
    return sample_posterior(covariances, [len(own) - 1 for own in rows], rows=rows, measured=measured, **options)


def dense(posterior, name):
    """(K, all pairs), in the order of `np.triu_indices`."""
    n_groups, size = posterior.precision.sparse.diagonal.shape
    matrices = np.zeros((n_groups, size, size))
    matrices[:, *posterior.pairs.T] = getattr(posterior, name).T
    return matrices[:, *np.triu_indices(size, 1)]


def true_weights(precision):
    return -precision[:, *np.triu_indices(precision.shape[1], 1)]  # The simulations have a unit diagonal.


def f1(posterior, precision):
    found = dense(posterior, "probability") >= 0.5
    true = true_weights(precision) != 0.0
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def draw(precision, n_rows, rng):
    X = np.vstack([rng.multivariate_normal(np.zeros(len(own)), np.linalg.inv(own), n_rows) for own in precision])
    return X, np.repeat(np.arange(len(precision)), n_rows)


def bands(has, weight=0.3):
    """Precision matrices of paths, in which group k has the link from i to i + 1 where ``has[k, i]``."""
    upper = np.array([np.diag(-weight * own, 1) for own in has])
    return upper + upper.transpose(0, 2, 1) + np.eye(has.shape[1] + 1)


# Enumeration, for three variables.

PAIRS = np.array([[0, 1], [0, 2], [1, 2]])


def chance_of(tree, has):
    chances = tree.chances[np.arange(len(has)), has[tree.parents]]
    return np.where(has, chances, 1.0 - chances).prod()


def slabs_of(prior, n_groups):
    """One pair's prior as a list of normal distributions: weight, mean, covariance, groups, whether they differ."""
    everywhere = np.ones(n_groups, dtype=int)
    subsets = [np.array(has) for has in product([0, 1], repeat=n_groups) if 0 < sum(has) < n_groups]
    nodes, shares = np.polynomial.legendre.leggauss(3)
    slabs = [(1.0, np.zeros(n_groups), np.zeros((n_groups, n_groups)), 0 * everywhere, False)]
    for component in np.flatnonzero(prior.weights):
        patterns = [(1.0, everywhere)]
        if SOME <= component < VARYING:
            patterns = [(chance_of(prior.some if component < FEW else prior.few, has), has) for has in subsets]
        for (chance, has), (node, share) in product(patterns, zip(nodes, shares, strict=True)):
            stretch = np.exp(0.5 * prior.step * node)
            shape = np.outer(has, has) if component < SOME else np.diag(has)
            weight = 0.5 * share * chance * prior.weights[component]
            covariance = stretch**2 * prior.variances[component] * shape
            slabs.append((weight, stretch * prior.means[component] * has, covariance, has, component >= SOME))
    return [np.array(column) for column in zip(*slabs, strict=True)]


def quadratic_of(correlations, weights, units):
    """The gradient at zero, and minus the Hessian, of one group's log likelihood in its three partial correlations."""

    def log_likelihood(values):
        precision = np.zeros((3, 3))
        precision[*PAIRS.T] = -values * units[PAIRS].prod(axis=1)
        precision += precision.T
        precision += np.diag(1.0 - np.sum(precision * correlations, axis=1))
        return -weights @ (0.5 * np.diag(precision @ correlations @ precision) - np.diag(precision))

    axes = np.eye(3)
    gradient = np.array([0.5 * (log_likelihood(axis) - log_likelihood(-axis)) for axis in axes])
    corners = [[log_likelihood(a + b) - log_likelihood(a) - log_likelihood(b) for a in axes] for b in axes]
    return gradient, -np.array(corners) - log_likelihood(np.zeros(3))


def enumerated(correlations, weights, units, prior):
    """Each pair's probability by group, its probability of differing, and its mean entries."""
    n_groups = len(correlations)
    gradient = np.zeros((3, n_groups))
    hessian = np.zeros((3, n_groups, 3, n_groups))
    for k in range(n_groups):
        gradient[:, k], hessian[:, k, :, k] = quadratic_of(correlations[k], weights[:, k], units[:, k])
    gradient = gradient.ravel()
    hessian = hessian.reshape(len(gradient), -1)

    chances, means, covariances, has, differs = slabs_of(prior, n_groups)
    states = np.array(list(product(range(len(chances)), repeat=3)))
    mean = means[states].reshape(len(states), -1)
    covariance = np.einsum("spab,pq->spaqb", covariances[states], np.eye(3)).reshape(len(states), *hessian.shape)
    widening = np.eye(len(gradient)) + covariance @ hessian
    slope = gradient - mean @ hessian
    shift = np.linalg.solve(widening, covariance @ slope[..., None])[..., 0]
    log_masses = 0.5 * (np.sum(mean * (gradient + slope) + slope * shift, axis=1) - np.linalg.slogdet(widening)[1])
    degrees = (states > 0) @ (np.arange(3) == PAIRS[..., None]).sum(axis=1)
    log_masses += np.log(chances[states]).sum(axis=1)
    log_masses += np.cumsum(np.log([1.0, *prior.attraction]))[degrees].sum(axis=1)
    masses = softmax(log_masses)
    entries = -(masses @ (mean + shift)).reshape(3, n_groups) * units[PAIRS].prod(axis=1)
    return np.tensordot(masses, has[states], 1), masses @ differs[states], entries


@pytest.mark.parametrize(
    ("n_groups", "components"),
    [
        (1, [EQUAL + 1, EQUAL + 4, EQUAL + N_SIZES]),
        (2, [EQUAL + 1, FEW + 2, FEW + N_SIZES, VARYING + 1, ABOUT_ZERO]),
        (3, [EQUAL + 1, SOME + 2]),
        (3, [FEW + 1, VARYING + 2]),
    ],
)
def test_the_chain_agrees_with_enumeration(n_groups, components):
    """The last two variables look alike and empty pairs are seldom visited, so swaps and rates both matter."""
    rng = np.random.default_rng(n_groups)
    truth = np.array([[1.0, 0.4, 0.4], [0.4, 1.0, 0.6], [0.4, 0.6, 1.0]])
    samples = rng.multivariate_normal(np.zeros(3), truth, (n_groups, 25))
    roots = [np.linalg.cholesky(np.corrcoef(own.T)) for own in samples]
    ensemble = Ensemble(roots, np.full(n_groups, 20.0), np.ones((n_groups, 3)), False, None, 0)
    ensemble._include(PAIRS @ [3, 1], np.array([0.02, 0.1, 1.0]))
    likelihood = ensemble.likelihood
    likelihood.units[:] = rng.uniform(1.25, 1.4, (3, n_groups))  # Large enough for no curvature to be raised.
    chain = ensemble.chains.each()[0]
    chain.weights[:] = rng.uniform(2.0, 5.0, (3, n_groups))
    weights = np.zeros_like(ensemble.prior.weights)
    weights[components] = rng.uniform(0.3, 1.0, len(components))
    prior = ensemble.prior._replace(weights=weights, step=0.6, attraction=np.array([0.5, 0.9, 1.0]))
    if n_groups == 3:
        chances = np.array([[0.6, 0.6], [0.2, 0.9], [0.3, 0.7]])
        prior = prior._replace(some=GroupTree(np.array([0, 2, 1]), np.array([0, 2, 0]), chances))

    n_sweeps = 200_000
    workspace = (Evidence.empty(n_groups), np.empty(3, dtype=np.int64))
    run_sweeps(chain, likelihood, ensemble.candidates, prior, *workspace, n_sweeps, 1.0 / n_sweeps, False)

    correlations = [
        likelihood.roots[:, segment] @ likelihood.roots[:, segment].T + ridge * np.eye(3)
        for segment, ridge in zip(likelihood.segments(), likelihood.ridges, strict=True)
    ]
    presence, differences, entries = enumerated(correlations, chain.weights, likelihood.units, prior)
    assert ((presence > 0.1) & (presence < 0.9)).any()
    np.testing.assert_allclose(chain.sums[..., PRESENCE], presence, atol=0.008)
    np.testing.assert_allclose(chain.differences, differences, atol=0.008)
    np.testing.assert_allclose(chain.sums[..., ENTRY], entries, atol=0.008)


def test_screening_finds_each_variables_best_pairs_across_tiles(monkeypatch):
    monkeypatch.setattr(screening, "_TILE_CELLS", 1)
    monkeypatch.setattr(screening, "_MOST_NOMINEES", 3)
    size = 300
    roots = np.random.default_rng(0).normal(size=(size, 30))
    likelihood = Ensemble([roots], np.array([30.0]), np.ones((1, size)), False, None, 0).likelihood
    keys, _ = screening.nominate(likelihood, likelihood.roots, likelihood.powers, np.ones(size), None, Team())
    strengths = np.abs(likelihood.roots @ likelihood.roots.T) * (1.0 - np.eye(size))
    best = np.argsort(strengths)[:, -3:]
    own = np.arange(size)[:, None]
    assert set(keys) == set((np.minimum(own, best) * size + np.maximum(own, best)).ravel())


# Known truths.


def test_probabilities_and_intervals_are_calibrated():
    claimed, is_false, is_covered = [], [], []
    for seed, graph in enumerate(["random", "hub", "lattice", "block"] * 2):
        data = simulate(n_features=60, n_groups=1 + seed % 3, n_samples=200, graph=graph, random_state=seed)
        posterior = fit(data.X, data.y)
        truth = true_weights(data.precision)
        is_edge = dense(posterior, "probability") >= 0.5
        claimed.extend(1.0 - dense(posterior, "probability")[is_edge])
        is_false.extend(truth[is_edge] == 0.0)
        is_covered.extend(((dense(posterior, "lower") <= truth) & (truth <= dense(posterior, "upper")))[is_edge])
    assert np.mean(claimed) == pytest.approx(np.mean(is_false), abs=0.03)
    assert 0.9 <= np.mean(is_covered) <= 0.99


NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "heavy": lambda rng, shape: rng.normal(size=shape) / np.sqrt(rng.chisquare(3, (shape[0], 1))),
    "rare": lambda rng, shape: 1.0 * rng.poisson(0.1, shape),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("budget", [QUICK, Budget()], ids=["quick", "usual"])
@pytest.mark.parametrize(("size", "n_groups", "n_rows"), [(100, 3, 30), (20, 40, 20), (150, 2, 200)])
def test_noise_has_no_edges(noise, budget, size, n_groups, n_rows):
    rng = np.random.default_rng(size)
    X = np.vstack([NOISES[noise](rng, (n_rows, size)) for _ in range(n_groups)])
    probability = fit(X, np.repeat(np.arange(n_groups), n_rows), budget=budget).probability
    assert (probability < 0.5).all()
    assert probability.sum() < n_groups


@pytest.mark.parametrize("loading", [1.0, 3.0, 15.0])
def test_a_common_factor_is_no_difference(loading):
    rng = np.random.default_rng(1)
    posterior = fit(rng.normal(size=(400, 30)) + loading * rng.normal(size=(400, 1)), np.arange(400) % 2)
    assert (posterior.probability >= 0.5).sum() > 60
    assert (posterior.difference_probability > 0.9).sum() <= 1


def test_heavy_tails_and_a_small_group_are_no_difference():
    data = simulate(n_features=40, n_samples=[75, 425], change="shared", random_state=2)
    X = data.X / np.sqrt(np.random.default_rng(2).chisquare(3, (500, 1)))
    posterior = fit(np.exp(X / 4.0), data.y)
    is_edge = posterior.probability >= 0.5
    assert is_edge.all(axis=1).sum() >= 0.9 * is_edge.any(axis=1).sum()
    assert posterior.difference_probability.max() < 0.9
    assert f1(posterior, data.precision) > 0.85


def test_subjects_who_vary_are_no_difference_between_their_groups():
    rng = np.random.default_rng(3)
    X, subjects = draw(bands(rng.uniform(0.0, 1.6, (16, 39))), 300, rng)
    y = subjects // 8
    by_rows = fit(X, y)
    by_subjects = fit(X, y, series_starts=[np.arange(0, 2400, 300)] * 2)
    assert (by_rows.difference_probability > 0.9).sum() > 5
    assert (by_subjects.difference_probability > 0.9).sum() <= 1
    assert (by_subjects.probability >= 0.5).sum() >= 0.9 * 2 * 39


def test_many_groups_each_lose_their_own_edges():
    rng = np.random.default_rng(4)
    has = rng.random((150, 11)) < 0.85
    precision = bands(has, 0.4)
    probability = dense(fit(*draw(precision, 80, rng)), "probability")
    is_true = true_weights(precision) != 0.0
    assert np.mean(probability[is_true] >= 0.5) > 0.95
    assert np.mean(probability[~is_true & is_true.any(axis=0)] < 0.5) > 0.8


def test_an_order_helps_where_it_is_real_and_costs_nothing_where_it_is_not():
    rng = np.random.default_rng(5)
    precision = bands((np.cumsum(rng.random((16, 49)) < 0.08, axis=0) + rng.integers(2, size=49)) % 2)
    X, y = draw(precision, 40, rng)
    unordered = f1(fit(X, y), precision)
    assert f1(fit(X, y, ordered=True), precision) > unordered + 0.02
    shuffled = rng.permutation(16)
    assert f1(fit(X, np.argsort(shuffled)[y], ordered=True), precision[shuffled]) > unordered - 0.02


def test_families_of_groups_share_their_edges():
    rng = np.random.default_rng(6)
    precision = bands((rng.random((2, 59)) < 0.6)[np.arange(10) % 2])
    X, y = draw(precision, 60, rng)
    assert f1(fit(X, y), precision) > 0.95


def test_an_unmeasured_variable_has_no_edges_and_makes_no_difference():
    rng = np.random.default_rng(7)
    X, y = draw(bands(np.ones((3, 9))), 300, rng)
    X[y == 0, 0] = 0.0
    posterior = fit(X, y)
    assert not posterior.probability[posterior.pairs[:, 0] == 0, 0].any()
    assert posterior.pairs[0].tolist() == [0, 1]
    assert posterior.probability[0, 1:].min() > 0.99
    assert posterior.difference_probability[0] < 0.5
    np.testing.assert_array_equal(posterior.precision.to_dense()[0, 0], np.eye(10)[0])


def test_the_worth_of_knowledge_is_learned():
    gains = []
    for seed in range(4):
        data = simulate(n_features=60, n_samples=60, random_state=seed)
        noise = np.random.default_rng(100 + seed).normal(size=(60, 60))
        useless = np.exp(0.7 * (noise + noise.T))
        useful = useless * np.where(data.precision.any(axis=0), 0.15, 1.0)
        posteriors = [fit(data.X, data.y, pair_weights=weights) for weights in (None, useless, useful)]
        scores = np.array([f1(posterior, data.precision) for posterior in posteriors])
        gains.append(scores[1:] - scores[0])
        assert 0.2 < posteriors[1].prior.knowledge_odds_ratio < 5.0 < posteriors[2].prior.knowledge_odds_ratio
    assert np.mean(gains, axis=0)[0] > -0.02
    assert np.mean(gains, axis=0)[1] > 0.06


# Runs.


@pytest.fixture(scope="module")
def look_alikes():
    """Ten sets of eight variables that correlate at 0.9."""
    rng = np.random.default_rng(8)
    return rng.normal(size=(80, 80)) + 3.0 * rng.normal(size=(80, 10)).repeat(8, axis=1), np.arange(80) % 2


def test_threads_change_nothing(look_alikes, monkeypatch):
    monkeypatch.setattr(screening, "_TILE_CELLS", 1)
    X, y = look_alikes
    X = np.hstack([X, X[::-1], X[:, :5]])
    posteriors = []
    for n_jobs in (1, 2):
        with team_of(n_jobs) as team:
            posteriors.append(fit(X, y, team=team, budget=QUICK))
    for name in ("pairs", "probability", "weight", "lower", "difference_probability"):
        np.testing.assert_array_equal(*(getattr(posterior, name) for posterior in posteriors))


def test_another_seed_and_column_order_select_the_likely_edges(look_alikes):
    X, y = look_alikes
    first = fit(X, y)
    second = fit(X[:, ::-1], y, seed=1)
    selected = {
        (k, 79 - j, 79 - i)
        for (i, j), own in zip(second.pairs, second.probability >= 0.5, strict=True)
        for k in np.flatnonzero(own)
    }
    likely = [(k, *first.pairs[pair]) for pair, k in np.argwhere(first.probability >= 0.7)]
    assert np.mean([edge in selected for edge in likely]) >= 0.95


def test_chains_run_on_until_they_agree(look_alikes):
    short = fit(*look_alikes, budget=Budget(least=1, most=1)).convergence
    assert not short.converged
    shares = []
    longer = fit(*look_alikes, budget=Budget(least=10), progress=shares.append).convergence
    assert longer.converged
    assert longer.n_sweeps > Budget().burn_in + 10
    assert sum(shares) == pytest.approx(1.0)


def test_rows_stand_in_for_their_covariances():
    data = simulate(n_features=80, n_samples=60, degree=2, random_state=9)
    rows = centred(data.X, data.y)
    posterior = sample_posterior(Gram(rows, np.array([own.var(axis=0) for own in rows])), [59, 59], rows=rows)
    usual = fit(data.X, data.y)
    assert np.corrcoef(dense(posterior, "probability")[0], dense(usual, "probability")[0])[0, 1] > 0.97
    np.testing.assert_allclose(posterior.precision.to_dense(), usual.precision.to_dense(), atol=0.25)
    assert (rows[0][:, 0] / rows[0][:, 0].std() / np.sqrt(60))[:1].tobytes() not in pickle.dumps(posterior.precision)


# Awkward input.


def assert_sane(posterior):
    for values in (posterior.probability, posterior.difference_probability):
        assert ((values >= 0.0) & (values <= 1.0)).all()
    for values in (posterior.weight, posterior.lower, posterior.upper):
        assert (np.abs(values) <= 1.0).all()
    assert (posterior.lower <= posterior.upper).all()
    assert np.linalg.eigvalsh(posterior.precision.to_dense()).min() > 0.0


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_a_look_alike_column_leaves_the_other_edges(noise):
    data = simulate(n_features=30, n_samples=300, random_state=10)
    copy = data.X[:, 0] + noise * data.X[:, 0].std() * np.random.default_rng(0).normal(size=600)
    before = fit(data.X, data.y)
    after = fit(np.column_stack([data.X, copy]), data.y)
    assert_sane(after)
    assert after.weight[after.pairs.tolist().index([0, 30])].min() > 0.9
    sure = before.pairs[(before.probability.min(axis=1) > 0.95) & (before.pairs[:, 0] > 0)]
    assert set(map(tuple, sure)) <= set(map(tuple, after.pairs[after.probability.min(axis=1) >= 0.5]))


@pytest.mark.parametrize(("size", "n_rows"), [(1, 50), (2, 3), (2, 50), (30, 2), (30, 3), (400, 8)])
@pytest.mark.parametrize("n_groups", [1, 2, 3])
@pytest.mark.parametrize("loading", [0.0, 30.0])
def test_any_shape_and_correlation_gives_a_sane_answer(size, n_rows, n_groups, loading):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(n_groups * n_rows, size)) + loading * rng.normal(size=(n_groups * n_rows, 1))
    assert_sane(fit(X, np.arange(len(X)) % n_groups, budget=QUICK))


def test_indefinite_correlations_give_a_sane_answer():
    upper = np.triu(np.random.default_rng(11).uniform(-0.7, 0.7, (2, 15, 15)), 1)
    correlations = upper + upper.transpose(0, 2, 1) + np.eye(15)
    assert np.linalg.eigvalsh(correlations).min() < -1.0
    assert_sane(sample_posterior(correlations, [100, 100]))


def test_very_many_rows_give_the_truth():
    precision = simulate(n_features=20, n_groups=3, random_state=12).precision
    posterior = sample_posterior(np.linalg.inv(precision), [1e7] * 3)
    weights = np.where(dense(posterior, "probability") >= 0.5, dense(posterior, "weight"), 0.0)
    np.testing.assert_allclose(weights, true_weights(precision), atol=3e-3)
    assert f1(posterior, precision) == 1.0
