"""Reports of networks on each side of every size at which the drawing changes its ways."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import jointggm as jg
from jointggm.report.layout import layout


def network_of(pairs, size, n_groups=2):
    weights = np.random.default_rng(0).uniform(-0.5, 0.5, (len(pairs), n_groups))
    return jg.Network([f"v{n}" for n in range(size)], [f"g{k}" for k in range(n_groups)], pairs, weights)


def chain(size):
    return np.column_stack([np.arange(size - 1), np.arange(1, size)])


def star(size):
    return chain(size) * [0, 1]


def couples(size):
    return chain(size)[::2]


def clique(size):
    return np.column_stack(np.triu_indices(size, 1))


def reported_places(network, folder, **drawing):
    jg.write_report(folder / "report.html", network, **drawing)
    page = (folder / "report.html").read_text(encoding="utf-8")
    return np.array(json.loads(re.search(r'"places":(\[\[.*?\]\])', page)[1]), dtype=float)


# All points repel each other up to 173 of them, and from 1,500 on the sample of them stops shrinking.
@pytest.mark.parametrize("size", [2, 3, 20, 21, 150, 151, 172, 173, 174, 1500, 1501])
def test_every_linked_variable_has_a_place_of_its_own(tmp_path, size):
    places = reported_places(network_of(chain(size), size + 1), tmp_path)
    assert np.isnan(places[size]).all()
    assert np.hypot(*places[:size].T).max() == pytest.approx(1.0, abs=1e-3)
    assert len(np.unique(places[:size], axis=0)) == size


@pytest.mark.parametrize("shape", [star, couples, clique])
@pytest.mark.parametrize("size", [4, 160, 400])
def test_extreme_graphs_are_laid_out(shape, size):
    places = layout(network_of(shape(size), size))
    assert np.isfinite(places).all()
    assert len(np.unique(places.round(4), axis=0)) == size


@pytest.mark.parametrize(("size", "n_groups"), [(1, 1), (2, 1), (9, 12), (9, 13), (260, 12)])
def test_reports_of_few_and_many_groups_and_colours(tmp_path, size, n_groups):
    """The last has more weights than a report holds."""
    network = network_of(clique(size), size, n_groups)
    nodes = pd.DataFrame({"name": network.variables, "kind": np.arange(size)})
    assert reported_places(network, tmp_path, nodes=nodes, color="kind").shape == (size, 2)
