"""Reading, correlations and the report, each beside its peer or its unavoidable cost"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

import jointggm as jg
from benchmarks.harness import best_time, duration, header, row, times
from jointggm.data.correlating import CORRELATIONS
from jointggm.data.describing import describe
from jointggm.data.preparation import Preparation, prepare
from jointggm.runtime.threads import team_of


def _reading(folder):
    header("Table", "`read_table`", "`pandas.read_csv`", "Ratio")
    rng = np.random.default_rng(0)
    for n_rows, size, is_turned in [
        (200, 20_000, False),
        (200, 20_000, True),
        (2000, 20_000, False),
        (200_000, 20, False),
    ]:
        block = pd.DataFrame(rng.normal(size=(200, size)).round(4), columns=[f"g{n}" for n in range(size)])
        head, body = (
            (block.T if is_turned else block.assign(group=["a", "b"] * 100)).to_csv(index=is_turned).split("\n", 1)
        )
        (path := folder / "table.csv").write_text(head + "\n" + body * (n_rows // 200))
        settings = {"variables_in": "rows"} if is_turned else {"group": "group"}
        ours = best_time(lambda s=settings, path=path: jg.read_table(path, **s))
        theirs = best_time(lambda path=path: pd.read_csv(path))
        row(
            f"{n_rows:,} × {size:,}{', variables in rows' * is_turned}",
            duration(ours),
            duration(theirs),
            times(ours / theirs),
        )


def _correlations():
    header("Correlation, p=500, n=200", "Time", "A loop over SciPy's", "Ratio")
    X = jg.datasets.simulate(n_features=500, n_groups=1, n_samples=200, random_state=0).X
    some = list(itertools.combinations(X.T[:45], 2))
    loop = best_time(lambda: [kendalltau(*pair) for pair in some]) * 500 * 499 / 2 / len(some)
    for name in CORRELATIONS:
        sample = describe(np.digitize(X, [-1, 0, 1, 2]) if name == "polychoric" else X)
        with team_of(None) as team:
            ours = best_time(
                lambda name=name, sample=sample, team=team: prepare(sample, Preparation(correlation=name), team)
            )
        row(name, duration(ours), *([duration(loop), times(loop / ours)] if name == "kendall" else ["", ""]))


def _gaps():
    header("A tenth of the cells missing, 8 simulations", "F1 with all", "F1 with gaps")
    for size, n_rows in [(50, 200), (200, 150)]:
        scores = []
        for seed in range(8):
            data = jg.datasets.simulate(n_features=size, n_groups=3, n_samples=n_rows, random_state=seed)
            gappy = np.where(np.random.default_rng(seed).random(data.X.shape) < 0.1, np.nan, data.X)
            scores.append(
                [
                    jg.datasets.recovery(data.precision, jg.JointGraphicalLasso().fit(X, data.y).network_).f1
                    for X in (data.X, gappy)
                ]
            )
        row(f"p={size} K=3 n={n_rows}", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def _outputs(folder):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    header("Output", "p=100, 300 pairs", "p=5,000, 50,000 pairs")
    rng = np.random.default_rng(0)
    networks = []
    for size, count in [(100, 300), (5000, 50_000)]:
        pairs = np.column_stack(np.triu_indices(size, 1))[
            np.sort(rng.choice(size * (size - 1) // 2, count, replace=False))
        ]
        networks.append(
            jg.Network([f"v{n}" for n in range(size)], ["a", "b"], pairs, rng.uniform(-0.3, 0.3, (count, 2)))
        )
    jobs = {
        "report.html": lambda network: jg.write_report(folder / "report.html", network),
        "edges.csv": lambda network: network.edges().to_csv(folder / "edges.csv"),
        "network.graphml": jg.Network.to_graphml,
        "networks.svg": lambda network: (jg.plot.networks(network).savefig(folder / "a.svg"), pyplot.close()),
        "heatmaps.svg": lambda network: (jg.plot.heatmaps(network).savefig(folder / "a.svg"), pyplot.close()),
    }
    for name, job in jobs.items():
        row(name, *(duration(best_time(lambda job=job, network=network: job(network), 0.3)) for network in networks))


def run(data):
    with tempfile.TemporaryDirectory() as name:
        for table in (lambda: _reading(Path(name)), _correlations, _gaps, lambda: _outputs(Path(name))):
            table()
            print()
