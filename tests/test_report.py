"""The report in a real browser, the figures and the exports."""

import dataclasses
import io
import shutil
from itertools import combinations

import matplotlib
import networkx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from playwright.sync_api import sync_playwright

import jointggm as jg
from jointggm.datasets import simulate
from jointggm.report.layout import layout

matplotlib.use("agg")
NAMES = [
    "</script><img src=x onerror=alert(1)>",
    "$\\bad{$",
    "a&b\x01",
    "身長",
    "$title",
    *(f"gene{n}" for n in range(15)),
]
GROUPS = ["<b>one</b>", "_$two$"]
ABOUT = pd.DataFrame({"name": NAMES, "kind": ["<i>x</i>", "y"] * 10, "x": range(20), "y": np.arange(20) % 3})[::-1]


@pytest.fixture(scope="module")
def results():
    data = simulate(n_features=20, n_samples=500, random_state=0)
    X, y = pd.DataFrame(data.X, columns=NAMES), np.array(GROUPS)[data.y]
    return jg.JointGraphicalLasso().fit(X, y).bootstrap(X, y, 20), jg.compare(X, y)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and afterwards checks that it logged, raised and fetched nothing."""
    page, events, path = browser.new_page(), [], tmp_path / "report.html"
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", None) or str(event)))

    def open_report(*arguments, **settings):
        jg.write_report(path, *arguments, **settings)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert set(events) == {path.as_uri()}


def test_clicking_through(results, opened):
    network, comparison = results
    page = opened(network, comparison, nodes=ABOUT, color="kind")
    assert f"{comparison.info['n_differences']} of 190 pairs differ" in page.inner_text("#findings")
    assert page.locator("body img, body b, body i").count() == 0
    assert page.locator("#tuning circle").count() == len(network.path())
    expected = [
        network.counts()["shared"],
        *np.count_nonzero(network.weights, axis=0),
        np.count_nonzero(network.probable_differences() & (network.changes() > 0.0)),
        comparison.info["n_differences"],
    ]
    for index, count in enumerate(expected):
        page.select_option("#view", index=index)
        assert page.locator("#graph .lines path").count() == count
    page.select_option("#view", label=GROUPS[0])
    page.locator("#strength").fill("50")
    assert (
        page.locator("#graph .lines path").count()
        == (np.abs(network.weights[:, 0]) >= np.abs(network.weights).max() / 2).sum()
    )
    page.locator("#strength").fill("0")
    nodes = network.nodes().set_index("variable")
    page.fill("#search", "onerror")
    assert page.inner_text("#neighbours h3") == NAMES[0]
    assert page.locator("#edges tbody tr").count() == nodes["degree"].iloc[0]
    page.locator("#graph circle", has_text="gene14").click()
    assert page.locator("#neighbours li").count() == nodes.loc["gene14", f"degree[{GROUPS[0]}]"]
    page.fill("#search", "")
    for _ in range(2):
        page.locator("#variables th button", has_text="degree").click()
    assert page.locator("#variables tbody tr td:nth-child(2)").all_inner_texts() == list(
        map(str, sorted(nodes["degree"])[::-1])
    )
    assert {"stability", "q-value"} < set(page.locator("#edges th").all_inner_texts())
    page.dblclick("#graph", position={"x": 5, "y": 5})


def test_two_halves_of_one_group_show_no_difference(opened):
    X, y, *_ = simulate(n_features=25, n_samples=150, change="shared", random_state=0)
    network = jg.JointGraphicalLasso().fit(X, y).network_
    assert "No difference between the groups was found" in opened(network, jg.compare(X, y)).inner_text("#findings")
    assert "no pair differs" in opened(network).inner_text("#findings")
    page = opened(jg.JointGraphicalLasso(lambda1=0.15, lambda2=0.01).fit(X, y).network_)
    assert "Untested" in page.inner_text("#findings")
    assert "specific" not in page.inner_text("body")
    assert "Differences" not in page.inner_text("#view")


def test_the_default_shows_its_probabilities_and_what_is_undecided(opened):
    X, y, *_ = simulate(n_features=25, n_samples=300, random_state=0)
    network = jg.JointSpikeSlab().fit(X, y).network_
    page = opened(network)
    assert f"{network.counts()['undecided']} are undecided" in page.inner_text("#findings")
    assert "Expected to be false" in page.inner_text("#fitting")
    assert {"probability", "probability of difference"} < set(page.locator("#edges th").all_inner_texts())
    page.select_option("#view", label="Differences with a probability of 0.9 or more")
    assert page.locator("#graph .lines path").count() == np.count_nonzero(network.probable_differences()) > 0


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@pytest.mark.parametrize(
    "model",
    [
        jg.JointGraphicalLasso(lambda1=9, lambda2=9),
        jg.JointGraphicalLasso(penalty="co-hub", lambda1=0.1, lambda2=0.2),
        jg.JointNeighborhoodSelection(),
        jg.MixedNeighborhoodSelection(),
        jg.Clime(selection="ebic"),
        jg.Simule(n_edges=5),
        jg.DifferentialClime(lambda1=0.2),
        jg.DensityRatio(lambda1=0.2),
    ],
    ids=repr,
)
def test_every_estimator_has_a_report_and_figures(small, opened, model):
    network = model.fit(small[0][25:], small[1][25:]).network_
    page = opened(network)
    assert page.locator("#edges tbody tr").count() == network.n_edges
    assert f"λ1 = {model.lambda1_:g}" in page.inner_text("body")
    for draw in (jg.plot.networks, jg.plot.difference, jg.plot.heatmaps, jg.plot.ranking):
        pyplot.close(figure := draw(model))
        assert figure.axes


def test_a_comparison_alone(results, opened):
    assert opened(None, results[1]).locator("#tests tbody tr").count() == 190


def test_a_large_network_says_what_it_leaves_out(opened):
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort(rng.choice(5000, (50_000, 2)), axis=1), axis=0)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    network = jg.Network([f"v{n}" for n in range(5000)], ["a", "b"], pairs, rng.uniform(-0.3, 0.3, (len(pairs), 2)))
    assert "only the strongest 1,500" in opened(network).inner_text("#shown")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", jg.plot.__all__)
def test_figures_draw_on_given_axes_and_save(results, name):
    figure, axes = pyplot.subplots(1, 2)
    assert getattr(jg.plot, name)(results[0], ax=axes if name in ("networks", "heatmaps") else axes[0]) is figure
    for kind, start in [("svg", b"<?xml"), ("pdf", b"%PDF")]:
        figure.savefig(buffer := io.BytesIO(), format=kind)
        assert buffer.getvalue().startswith(start)
    pyplot.close(figure)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_do_not_collide_and_nodes_follow_the_table(results):
    for figure in (
        jg.plot.difference(results[1]),
        jg.plot.networks(results[0], nodes=ABOUT, color="kind", position=("x", "y")),
    ):
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts]
        assert len(boxes) > 5
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        pyplot.close(figure)
    np.testing.assert_allclose(figure.axes[0].collections[-1].get_offsets()[:, 0], np.linspace(-1, 1, 20), atol=1e-12)


def test_the_layout_is_seeded_and_keeps_neighbours_near_but_apart():
    pairs = np.array([(n, n + 1) for n in range(29) if n % 10 < 9] + [(30, 31)])
    network = jg.Network(list(map(str, range(33))), [0], pairs, np.ones((len(pairs), 1)))
    places = layout(network)
    np.testing.assert_array_equal(places, layout(network))
    distances = np.linalg.norm(places[:32, None] - places[:32], axis=2)
    assert distances[np.triu_indices(32, 1)].min() > 0.1
    assert distances[*pairs.T].max() < 0.6 * distances.mean()
    assert np.isnan(places[32]).all()


def test_exports_keep_names_signs_and_groups(results):
    network = dataclasses.replace(results[0], variables=[name.replace("\x01", "") for name in NAMES])
    graph, wide = networkx.read_graphml(io.BytesIO(network.to_graphml())), network.to_wide()
    assert list(graph) == network.variables
    assert graph.number_of_edges() == wide.shape[1] == network.n_edges
    for source, target, group, weight in network.edges().iloc[:, :4].to_numpy():
        assert graph.edges[source, target][f"weight[{group}]"] == weight
        assert network.to_matrix(group).loc[target, source] == wide.loc[group, f"{source} -- {target}"] == weight
    assert "a&b\\x01" in networkx.read_graphml(io.BytesIO(results[0].to_graphml()))
    assert "<b>" not in network._repr_html_()
    assert "&lt;b&gt;one" in network._repr_html_()
