"""What jointggm 0.1.0 saved opens whole. The files are read here as the manual describes their format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointggm as jg
from jointggm.cli import main

SAVED = Path(__file__).parent / "saved"
ARCHIVES = [
    "clime.npz",
    "co-hub.npz",
    "compare/comparison.npz",
    "covariances.npz",
    "density-ratio.npz",
    "density-ratio-polynomial.npz",
    "diff-clime.npz",
    "fit/comparison.npz",
    "fit/network.npz",
    "fused-refit.npz",
    "group.npz",
    "mns.npz",
    "simone.npz",
    "simule.npz",
]


def contents(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    return header, arrays


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)


def assert_holds(network, path):
    header, arrays = contents(path)
    assert network.variables == header["variables"]
    assert network.groups == header["groups"]
    assert dict(network.info) == header["info"]
    found = {"pairs": network.pairs, "weights": network.weights}
    found |= {f"edge.{name}": values for name, values in network.edge_values.items()}
    found |= {f"node.{name}": values for name, values in network.node_values.items()}
    assert_same_arrays(found, arrays)


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_network_opens_whole(name):
    assert_holds(jg.Network.load(SAVED / name), SAVED / name)


@pytest.mark.parametrize("name", ARCHIVES)
def test_saving_again_loses_nothing(name, tmp_path):
    jg.Network.load(SAVED / name).save(tmp_path / "again.npz")
    assert_holds(jg.Network.load(tmp_path / "again.npz"), SAVED / name)


@pytest.mark.parametrize("name", ARCHIVES)
def test_its_edges_are_the_saved_weights(name):
    header, arrays = contents(SAVED / name)
    expected = {}
    for (i, j), weights in zip(arrays["pairs"], arrays["weights"], strict=True):
        for k in np.flatnonzero(weights):
            expected[header["variables"][i], header["variables"][j], header["groups"][k]] = weights[k]
    edges = jg.Network.load(SAVED / name).edges()
    assert expected
    assert edges.set_index(["source", "target", "group"])["weight"].to_dict() == expected


@pytest.mark.parametrize("name", ["diff-clime.npz", "density-ratio.npz", "density-ratio-polynomial.npz"])
def test_a_difference_is_still_one(name):
    edges = jg.Network.load(SAVED / name).edges()
    assert edges["status"].tolist() == np.where(edges["weight"] > 0.0, "positive", "negative").tolist()


@pytest.mark.parametrize("table", ["edges", "nodes"])
def test_the_network_gives_the_tables_that_were_written_with_it(table):
    expected = pd.read_csv(SAVED / "fit" / f"{table}.csv")
    found = getattr(jg.Network.load(SAVED / "fit" / "network.npz"), table)()
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in ARCHIVES if "comparison" not in name])
def test_a_network_can_be_reported(name, tmp_path):
    header, _ = contents(SAVED / name)
    jg.write_report(tmp_path / "report.html", jg.Network.load(SAVED / name))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'"{variable}"' in page for variable in header["variables"])


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_a_folder_can_be_reported(name, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    assert main(["report", str(folder)]) == 0
    page = (folder / "report.html").read_text("utf-8")
    assert all(f'"v{n}"' in page for n in range(8))

    before = json.loads((SAVED / name / "run.json").read_bytes())
    after = json.loads((folder / "run.json").read_bytes())
    del before["outputs"]["report.html"]
    del after["outputs"]["report.html"]
    assert after == before
    for file in before["outputs"]:
        assert (folder / file).read_bytes() == (SAVED / name / file).read_bytes()
