"""Wild samples and redundant columns."""

import numpy as np
import pandas as pd
import pytest

import jointggm as jg
from jointggm.data.describing import describe
from jointggm.datasets import simulate

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
DATA = simulate(n_features=20, n_samples=200, random_state=0)
TABLE = pd.DataFrame(DATA.X).add_prefix("v")
# At one size, so that a near tie between two points of a search does not blur the comparisons.
MODELS = [
    jg.JointSpikeSlab(),
    *(kind(n_edges=40) for kind in (jg.JointGraphicalLasso, jg.JointNeighborhoodSelection, jg.Clime, jg.Simule)),
]


def pairs(network):
    return set(map(tuple, network.edges()[["source", "target"]].to_numpy()))


def notes(table, y=None):
    return " ".join(describe(table, y).design.notes)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("place", [0, 20])
def test_a_total_score_is_named_and_changes_no_edge(model, place):
    table = TABLE.copy()
    table.insert(place, "total", TABLE.iloc[:, :9].sum(axis=1))
    expected = pairs(model.fit(TABLE, DATA.y).network_)
    network = model.fit(table, DATA.y).network_
    assert len(pairs(network) ^ expected) <= 0.1 * len(expected)
    assert "'total' is a combination of 'v0', 'v1', 'v2' and 6 more" in network.info["notes"][0]
    assert network.nodes().set_index("variable").loc["total", "degree"] == 0


def test_a_comparison_leaves_a_redundant_column_out():
    result = jg.compare(TABLE.assign(change=TABLE["v3"] - TABLE["v2"]), DATA.y, n_permutations=19)
    assert len(result.variables) == 20


@pytest.mark.parametrize("n_rows", [400, 15])
def test_a_duplicate_in_other_units_is_found_however_few_the_rows(n_rows):
    table = TABLE.assign(again=1e3 - 7 * TABLE["v4"], thrice=TABLE["v4"])[:n_rows]
    assert "'again' repeats 'v4'; 'thrice' repeats 'v4'." in notes(table)


def test_subtotals_and_their_total_are_found_despite_gaps():
    table = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.01)
    parts = {"a": table.iloc[:, :8].sum(axis=1, skipna=False), "b": table.iloc[:, 8:].mean(axis=1, skipna=False)}
    table = table.assign(**parts, both=parts["a"] + 12 * parts["b"])
    assert np.isnan(describe(table).values).all(axis=0).tolist() == [False] * 20 + [True] * 3


def test_smooth_signals_and_close_readings_are_not_redundant():
    rng = np.random.default_rng(0)
    assert not notes(rng.normal(size=(200, 15)) @ rng.normal(size=(15, 30)))
    assert not notes(TABLE.assign(alike=TABLE["v0"] + 0.001 * rng.normal(size=400)))


def test_an_exact_request_only_names_it():
    network = jg.JointGraphicalLasso(lambda1=0.2, lambda2=0.0).fit(TABLE.assign(again=TABLE["v4"]), DATA.y).network_
    assert ("v4", "again") in pairs(network)
    assert "fitted as asked: 'again' repeats 'v4'" in network.info["notes"][0]


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_one_wild_sample_is_named_and_barely_moves_the_network(model):
    data = simulate(n_features=60, n_samples=120, random_state=0)
    spoiled = data.X.copy()
    spoiled[6] += 8.0 * data.X.std(axis=0) * np.random.default_rng(0).normal(size=60)
    before = pairs(model.fit(data.X, data.y).network_)
    network = model.fit(spoiled, data.y).network_
    assert "pulled in: row 7." in network.info["notes"][0]
    assert len(pairs(network) & before) > 0.85 * len(before)
    assert len(pairs(network) - before) < 0.15 * len(before)


def test_a_row_is_pulled_in_gradually():
    lengths = []
    for factor in np.geomspace(1.0, 30.0, 40):
        X = DATA.X - DATA.X.mean(axis=0)
        X[0] *= factor
        lengths.append(np.linalg.norm(describe(X).values[0]))
    ratios = np.diff(np.log(lengths))
    assert ratios.min() > -0.06
    assert lengths[-1] < 0.4 * 30 * lengths[0]


@pytest.mark.parametrize("draw", ["normal", "lognormal", "one factor", "rare answers"])
def test_ordinary_rows_are_left_alone(draw):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 25))
    tables = {"normal": X, "lognormal": np.exp(X), "one factor": X + 3 * X[:, :1], "rare answers": 1.0 * (X > 1.6)}
    np.testing.assert_array_equal(describe(tables[draw]).values, tables[draw])
