"""Hidden factors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

import jointggm as jg
from jointggm.cli import main
from jointggm.datasets import recovery, simulate

DATA = simulate(n_features=60, n_samples=400, random_state=0)
RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(800, 3))
LOADINGS = RNG.normal(0.0, 0.7, (60, 3))
CONFOUNDED = DATA.X + SCORES @ LOADINGS.T


def f1(model):
    return recovery(DATA.precision, model.network_).f1


@pytest.mark.parametrize("hidden", [3, "auto"])
def test_the_network_and_the_factors_are_found(hidden):
    X = np.vstack([np.full((1, 60), np.nan), CONFOUNDED])
    y = np.append(0, DATA.y)
    model = jg.JointSpikeSlab(hidden=hidden).fit(X, y)
    assert f1(model) > 0.87 > 0.7 > f1(jg.JointSpikeSlab().fit(X, y))
    assert np.isnan(model.factor_scores_[0]).all()
    assert subspace_angles(model.factor_scores_[1:], SCORES).max() < 0.35
    assert subspace_angles(model.factor_loadings_, LOADINGS / CONFOUNDED.std(axis=0)[:, None]).max() < 0.2
    assert (model.network_.info["hidden"], model.network_.info["adjusted"]) == (3, False)
    assert np.isfinite(model.score(X, y))
    assert model.bootstrap(X, y, 2).edges()["stability"].max() == 1.0


@pytest.mark.parametrize("graph", ["random", "hub", "block", "lattice"])
@pytest.mark.parametrize("size", [30, 150])
def test_a_sparse_network_is_no_factor(graph, size):
    X, y, *_ = simulate(n_features=size, n_samples=60, graph=graph, random_state=1)
    model = jg.JointGraphicalLasso(lambda1=0.3, lambda2=0.1, hidden="auto").fit(X, y)
    assert model.factor_scores_ is None


def test_factors_are_found_among_more_variables_than_rows():
    rows = np.r_[:25, 400:425]
    model = jg.JointGraphicalLasso(lambda1=0.3, lambda2=0.1, hidden="auto").fit(CONFOUNDED[rows], DATA.y[rows])
    assert subspace_angles(model.factor_scores_, SCORES[rows] - SCORES[rows].mean(axis=0)).max() < 0.5


def test_a_batch_in_one_group_is_no_difference_once_adjusted_for():
    p_values = []
    for seed in range(6):
        X, y, *_ = simulate(n_features=30, n_samples=300, change="shared", random_state=seed)
        rng = np.random.default_rng(seed)
        X[y == 1] += rng.normal(size=(300, 1)) @ rng.normal(0.0, 1.0, (1, 30))
        p_values.append([jg.compare(X, y, hidden=hidden, n_permutations=39).p_value for hidden in (1, 0)])
    rejected = (np.array(p_values) <= 0.05).sum(axis=0)
    assert rejected[0] <= 1 < 4 <= rejected[1]


@pytest.mark.parametrize(("hidden", "message"), [(-1, "whole number"), ("all", "whole number"), (40, "at most 29")])
def test_a_bad_number_is_named(hidden, message):
    with pytest.raises(jg.InputError, match=f"`hidden`.*{message}"):
        jg.JointSpikeSlab(hidden=hidden).fit(CONFOUNDED, DATA.y)


@pytest.mark.usefixtures("in_a_folder")
def test_the_command_line_writes_the_factors_and_records_their_number():
    pd.DataFrame(CONFOUNDED).add_prefix("v").assign(kind=DATA.y).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--group", "kind", "--hidden", "auto", "--compare", "no", "--out", "out"]) == 0
    expected = jg.JointSpikeSlab(hidden=3).fit(CONFOUNDED, DATA.y)
    np.testing.assert_allclose(pd.read_csv("out/factor_scores.csv", index_col=0), expected.factor_scores_, atol=1e-8)
    np.testing.assert_allclose(
        pd.read_csv("out/factor_loadings.csv", index_col=0), expected.factor_loadings_, atol=1e-8
    )
    assert "--hidden 3" in " ".join(json.loads(Path("out/run.json").read_bytes())["command"])
