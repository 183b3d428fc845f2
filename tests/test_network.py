import dataclasses
import io
import json

import numpy as np
import pandas as pd
import pytest

from jointggm import InputError, JointGraphicalLasso, Network


@pytest.fixture
def network():
    weights = np.array([[0.5, 0.25], [0.1, -0.2], [0.0, -0.3]])
    pairs = np.array([[0, 1], [0, 2], [1, 2]])
    return Network(
        ["a", "β", "c", "lone"],
        ["NA", "01"],
        pairs,
        weights,
        {"precision": -2 * weights},
        {"precision": np.full((2, 4), 2.0)},
    )


def test_edges(network):
    assert network.edges().to_dict("list") == {
        "source": ["a", "a", "a", "a", "β"],
        "target": ["β", "β", "c", "c", "c"],
        "group": ["NA", "01", "NA", "01", "01"],
        "weight": [0.5, 0.25, 0.1, -0.2, -0.3],
        "precision": [-1.0, -0.5, -0.2, 0.4, 0.6],
        "n_groups": [2, 2, 2, 2, 1],
        "status": ["shared", "shared", "opposite", "opposite", "specific"],
    }


def test_nodes(network):
    nodes = network.nodes().set_index("variable")
    assert nodes.loc["β"].tolist() == pytest.approx([2, 1, 0, 1, 0.525, 0.55, 1, 0.5, 2, 0.55])
    assert nodes["strength"].tolist() == pytest.approx([0.525, 0.525, 0.3, 0.0])
    assert not nodes.loc["lone"].any()


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.9, ["shared", "opposite", "specific"]), (0.89, ["shared", "undecided", "undecided"])],
)
def test_a_difference_is_claimed_only_if_it_is_probable(network, probability, expected):
    network = dataclasses.replace(network, edge_values={"difference_probability": np.full((3, 2), probability)})
    assert network.statuses().tolist() == expected
    assert network.counts() == {name: expected.count(name) for name in ("shared", "opposite", "specific", "undecided")}


def test_a_group_that_lacks_a_variable_does_not_rewire_it(network):
    network = dataclasses.replace(
        network,
        weights=np.array([[0.5, 0.25], [0.0, -0.2], [0.0, -0.3]]),
        node_values={"measured": np.array([[1.0, 1.0, 0.0, 1.0], [1.0, 1.0, 1.0, 1.0]])},
    )
    assert network.statuses().tolist() == ["shared", "incomplete", "incomplete"]
    assert network.nodes()["rewiring"].tolist() == [0.25, 0.25, 0.0, 0.0]


def test_networkx(network):
    assert network.to_networkx().edges["a", "c", "01"]["weight"] == -0.2
    graph = network.to_networkx("NA")
    assert list(graph.nodes) == network.variables
    assert list(graph.edges(data="status")) == [("a", "β", "shared"), ("a", "c", "opposite")]
    with pytest.raises(InputError, match="no group"):
        network.to_networkx(1)


@pytest.mark.parametrize("lambda1", [0.1, 10.0])
@pytest.mark.parametrize("labels", [[3, 1, 2], [0.5, 1.0, 2.0], ["x", "y", "ü"], pd.date_range("2020", periods=3)])
def test_a_fit_survives_saving(small, tmp_path, labels, lambda1):
    model = JointGraphicalLasso(lambda1=lambda1, lambda2=0.05).fit(small[0], pd.Series(labels)[small[1]])
    model.network_.save(tmp_path / "saved")
    loaded = Network.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.edges(), model.network_.edges())
    pd.testing.assert_frame_equal(loaded.nodes(), model.network_.nodes())
    assert (loaded.groups, loaded.info) == (model.network_.groups, model.network_.info)
    np.testing.assert_array_equal(
        loaded.stack("precision").rescaled(1 / loaded.node_values["scale"]).to_dense(), model.precision_
    )
    assert len(loaded.edges()) == np.count_nonzero(np.triu(model.precision_, 1))
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def _version_1(version=1, **changes):
    """The format spelt out, apart from the code that writes it."""
    header = {
        "format": "jointggm-network",
        "version": version,
        "variables": ["u", "v"],
        "groups": [7],
        "info": {"k": 1},
    }
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), "pairs": [[0, 1]], "weights": [[0.5]]}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays | {"edge.precision": [[-1.0]], "node.precision": [[2.0, 2.0]]} | changes)
    return buffer.getvalue()


def test_format_version_1_opens():
    assert Network.load(io.BytesIO(_version_1())).stack("precision").to_dense().tolist() == [[[2, -1], [-1, 2]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (_version_1(version=2), "Upgrade jointggm"),
        (_version_1()[:-30], "damaged"),
        (_version_1(pairs=[[0, 2]]), "damaged"),
        (_version_1(weights=np.array([[{}]], dtype=object)), "damaged"),
        (b"source,target\n", "not a network"),
        (b"", "not a network"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        Network.load(io.BytesIO(content))


def test_a_failed_save_leaves_the_earlier_file(network, tmp_path):
    network.save(tmp_path / "saved")
    with pytest.raises(TypeError):
        network.with_record(parameters={"bad": object()}).save(tmp_path / "saved")
    assert Network.load(tmp_path / "saved").info == network.info
    assert len(list(tmp_path.iterdir())) == 1
