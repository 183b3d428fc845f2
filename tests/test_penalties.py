import cvxpy as cp
import numpy as np
import pytest
from oracles import PENALTIES, coupling, minimise
from scipy.optimize import isotonic_regression

from jointggm.penalties import EDGE_PENALTIES
from jointggm.penalties.base import make_scratch, zero_violation
from jointggm.runtime.jit import kernel
from jointggm.runtime.simd import LANES, splat, store


@kernel
def _prox_rows(penalty, linear, curvature, l1, x, scratch):
    for n in range(len(x)):
        penalty.prox(linear[n], curvature[n], l1, x[n], scratch)


def prox(name, strength, linear, curvature, l1, guess=None):
    x = np.zeros(linear.shape) if guess is None else guess.copy()
    scratch = make_scratch(x.shape[1]) + np.nan
    arrays = np.ascontiguousarray(linear), np.ascontiguousarray(curvature)
    _prox_rows(EDGE_PENALTIES[name](strength), *arrays, l1, x, scratch)
    return x


def draw(seed, n_groups, count=200, spread=2.0):
    """Half of the rows have ties."""
    rng = np.random.default_rng(seed)
    linear, curvature = rng.normal(0.3, 1.5, (count, n_groups)), np.exp(rng.uniform(-spread, spread, (count, n_groups)))
    linear[::2], curvature[::4] = np.round(linear[::2]), 1.0
    return linear, curvature


def strength_for(name, n_groups):
    return 1.0 / n_groups if name == "fused" else 0.6


def value(name, x):
    return np.array([coupling(name, cp.Constant(row[:, None])).value for row in x])


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(("n_groups", "l1"), [(1, 0.3), (2, 0.3), (3, 0.0), (5, 0.4), (12, 0.2)])
def test_prox_matches_cvxpy(name, n_groups, l1):
    linear, curvature = draw(n_groups, n_groups, count=40)
    strength = strength_for(name, n_groups)
    x = cp.Variable(linear.shape)
    smooth = cp.sum(cp.multiply(curvature / 2, cp.square(x)) - cp.multiply(linear, x))
    objective = smooth + l1 * cp.sum(cp.abs(x)) + strength * coupling(name, x.T)
    least = minimise(objective)
    found = prox(name, strength, linear, curvature, l1)
    np.testing.assert_allclose(found, x.value, atol=1e-3)
    x.value = found
    assert objective.value <= least + 1e-8 * abs(least)


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("n_groups", [2, 7, 20])
def test_prox_leaves_a_subgradient_to_rounding_even_at_wild_curvatures(name, n_groups):
    # The certificate rests on this: g is in the dual ball, and ⟨g, x⟩ is the penalty.
    linear, curvature = draw(3, n_groups, count=12, spread=14.0)
    strength = strength_for(name, n_groups)
    x = prox(name, strength, linear, curvature, 0.2)
    subgradient = linear - curvature * x
    penalty = 0.2 * np.abs(x).sum(axis=1) + strength * value(name, x)
    np.testing.assert_allclose((subgradient * x).sum(axis=1), penalty, rtol=1e-10)
    assert np.abs(prox(name, strength, subgradient, np.ones_like(x), 0.2)).max() < 1e-10


@pytest.mark.parametrize("name", PENALTIES)
def test_prox_is_odd_scales_and_ignores_its_guess(name):
    linear, curvature = draw(4, 6)
    strength = strength_for(name, 6)
    x = prox(name, strength, linear, curvature, 0.3)
    assert 0.02 < np.mean(x == 0) < 0.9
    guess = np.random.default_rng(0).normal(size=x.shape) * 1e3
    np.testing.assert_allclose(prox(name, strength, linear, curvature, 0.3, guess), x, atol=1e-11)
    np.testing.assert_allclose(prox(name, strength, -linear, curvature, 0.3), -x, atol=1e-11)
    np.testing.assert_allclose(prox(name, strength * 1e9, linear * 1e9, curvature * 1e18, 3e8) * 1e9, x, atol=1e-11)
    assert not prox(name, strength, linear, curvature, np.inf).any()


@pytest.mark.parametrize("name", PENALTIES)
def test_prox_follows_a_permutation_of_the_groups(name):
    linear, curvature = draw(5, 9)
    order = np.arange(9)[::-1] if name == "chain" else np.random.default_rng(5).permutation(9)
    strength = strength_for(name, 9)
    moved = prox(name, strength, linear[:, order], curvature[:, order], 0.1)
    np.testing.assert_allclose(moved, prox(name, strength, linear, curvature, 0.1)[:, order], atol=1e-11)


@pytest.mark.parametrize("name", PENALTIES)
def test_zero_is_optimal_inside_the_radius(name):
    direction, curvature = draw(6, 4)
    direction += 0.01
    radius = EDGE_PENALTIES[name](0.7).radius()
    linear = 0.999 * (radius * direction / np.linalg.norm(direction, axis=1, keepdims=True) + 0.2 * np.sign(direction))
    assert not prox(name, 0.7, linear, curvature, 0.2).any()


@pytest.mark.parametrize("name", ["fused", "chain"])
def test_a_strong_fusion_gives_exactly_equal_values(name):
    linear, curvature = draw(7, 300, count=10)
    x = prox(name, 1e4, linear + 1.0, curvature, 0.1)
    assert (x == x[:, :1]).all()
    np.testing.assert_allclose(x[:, 0], (linear + 0.9).sum(axis=1) / curvature.sum(axis=1))


@pytest.mark.parametrize("n_groups", [81, 200, 1000])
@pytest.mark.parametrize("outlier", [0.0, 1e6])
def test_fused_prox_of_many_groups_is_an_isotonic_regression(n_groups, outlier):
    linear, _ = draw(n_groups, n_groups, count=6)
    linear[:, 0] += outlier
    linear[5] = 0.7
    found = prox("fused", 0.5 / n_groups, linear, np.ones_like(linear), 0.1)
    for row, x in zip(linear, found, strict=True):
        order = np.argsort(row)
        level = isotonic_regression(row[order] - 0.5 / n_groups * (2 * np.arange(n_groups) - n_groups + 1)).x
        np.testing.assert_allclose(x[order], level - level.clip(-0.1, 0.1), atol=1e-9)


@kernel
def _violations(penalty, gradient, l1, out):
    for start in range(0, len(out), LANES):
        store(out, start, zero_violation(penalty, gradient, start, splat(l1)))


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("n_groups", [1, 2, 5, 30])
@pytest.mark.parametrize("l1", [0.0, 0.5, 1.5, np.inf])
def test_the_quick_test_for_zero_misses_no_edge(name, n_groups, l1):
    linear, curvature = draw(n_groups, n_groups, count=400)
    linear *= np.linspace(0.0, 1.0, 400)[:, None]
    strength, violations = strength_for(name, n_groups), np.empty(400)
    _violations(EDGE_PENALTIES[name](strength), linear.T.copy(), l1, violations)
    is_edge = np.abs(prox(name, strength, linear, curvature, l1)).max(axis=1) > 1e-12
    assert (violations[is_edge] > 0.0).all()
    if name in ("group", "chain"):
        assert not (violations[~is_edge] > 1e-9).any()
