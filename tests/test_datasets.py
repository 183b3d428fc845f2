import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from jointggm.datasets import recovery, simulate


@pytest.mark.parametrize("graph", ["random", "hub", "lattice", "block"])
@pytest.mark.parametrize("change", ["shared", "specific", "perturbed-node"])
def test_samples_follow_the_stated_truth(graph, change):
    settings = {"n_features": 30, "n_groups": 3, "n_samples": [20_000, 10, 5], "graph": graph, "change": change}
    data = simulate(**settings, random_state=0)
    np.testing.assert_array_equal(data.X, simulate(**settings, random_state=0).X)
    assert not np.array_equal(data.precision, simulate(**settings, random_state=1).precision)
    assert np.bincount(data.y).tolist() == [20_000, 10, 5]
    assert np.linalg.eigvalsh(data.precision).min() > 0.199
    np.testing.assert_allclose(np.linalg.inv(np.cov(data.X[data.y == 0].T)), data.precision[0], atol=0.05)
    differs = (data.precision != data.precision[0]).any(axis=0)
    assert differs.any() == (change != "shared")
    if change == "perturbed-node":
        others = np.setdiff1d(np.arange(30), data.perturbed)
        assert len(data.perturbed) == 2
        assert not differs[np.ix_(others, others)].any()


def test_graph_families():
    def degrees(graph, **settings):
        links = simulate(graph=graph, change="shared", random_state=0, **settings).precision[0] != 0
        return links.sum(axis=0) - 1, connected_components(links)[0]

    assert degrees("random", degree=4)[0].mean() == 4
    assert np.bincount(degrees("hub", degree=0)[0]).tolist() == [0, 90, 0, 0, 0, 0, 0, 0, 0, 10]
    assert np.bincount(degrees("lattice")[0]).tolist() == [0, 0, 4, 32, 64]
    assert degrees("block", degree=10)[1] == 5


def test_recovery_counts():
    truth, estimate = np.zeros((2, 2, 4, 4))
    truth[:, 0, 1], truth[0, 0, 2], truth[:, 2, 3] = 1, 1, [1, -1]
    estimate[:, 0, 1], estimate[:, 0, 2] = -5, 1
    assert recovery(truth, estimate) == pytest.approx((3 / 4, 3 / 5, 2 / 3, 16 / np.sqrt(4 * 5 * 7 * 8), 3, 1, 2))
    assert recovery(truth, estimate, of="shared")[4:] == (1, 1, 0)
    assert recovery(truth, estimate, of="differences")[2:] == (0, 0, 0, 0, 2)
