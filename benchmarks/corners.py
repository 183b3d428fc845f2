"""Every feature, on a small and a large input

The inputs are used by no other suite. Small is 30 variables in three groups of 80 rows, and large is 600 in three
groups of 400, under a factor common to all. Estimators tune themselves, and those of a difference use two groups. The
floor is what any likelihood method must do once: each group's covariance and its inverse. A test's floor is that for
each resample or permutation. A loader's peer is the format's own reader.
"""

import io
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import jointggm as jg
from benchmarks.harness import best_time, duration, header, row, times
from jointggm.data.correlating import CORRELATIONS
from jointggm.registry import METHODS
from jointggm.selection.tuning import SELECTIONS

Lasso = jg.JointGraphicalLasso


def _input(size, n_rows):
    X, y, *_ = jg.datasets.simulate(graph="lattice", n_features=size, n_groups=3, n_samples=n_rows, random_state=7)
    X += 0.3 * np.random.default_rng(7).normal(size=(len(X), 1))
    return pd.DataFrame(X.round(4), columns=[f"v{n}" for n in range(size)]), y


def _floor(X, y):
    groups = [X.to_numpy()[y == k] for k in range(3)]
    return best_time(lambda: [np.linalg.inv(rows.T @ rows + np.eye(X.shape[1])) for rows in groups], 0.2)


def _fit(model, X, y):
    kept = y < (2 if hasattr(model, "reference") else 3)
    return partial(clone(model).fit, X[kept], y[kept])


def _fits():
    """Each job takes X and y, and returns the work to time."""
    for name, (_, estimator, _, fixed) in METHODS.items():
        yield name, partial(_fit, getattr(jg, estimator)(**fixed))
    yield '`penalty="co-hub", q=inf`', partial(_fit, Lasso(penalty="co-hub", q=np.inf, lambda1=0.15, lambda2=1.0))
    yield '`features="polynomial"`', partial(_fit, jg.DensityRatio(features="polynomial"))
    yield from ((f'`selection="{name}"`', partial(_fit, Lasso(selection=name))) for name in SELECTIONS[1:])
    yield "`n_edges=200`", partial(_fit, Lasso(n_edges=200))
    yield "`refit=True`", partial(_fit, Lasso(refit=True))
    for name in CORRELATIONS[1:]:
        fit = partial(_fit, Lasso(correlation=name))
        yield (
            f'`correlation="{name}"`',
            lambda X, y, fit=fit, name=name: fit(X.round() if name == "polychoric" else X, y),
        )
    yield "A twentieth missing", lambda X, y: _fit(Lasso(), X.mask(np.random.default_rng(0).random(X.shape) < 0.05), y)
    yield "`covariates`", lambda X, y: partial(Lasso().fit, X.iloc[:, 3:], y, covariates=X.iloc[:, :3])
    yield "`score`", lambda X, y: partial(Lasso().fit(X, y).score, X, y)


def _tests():
    yield "`compare`, 199 permutations", lambda X, y: lambda: jg.compare(X, y, n_permutations=199).edges
    yield "`bootstrap`, 200 resamples", lambda X, y: partial(Lasso().fit(X, y).bootstrap, X, y, 200)


def _outputs(folder):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    jobs = {name: getattr(jg.Network, name) for name in ("edges", "nodes", "to_wide", "to_graphml")}
    jobs |= {"to_networkx": lambda network: network.to_networkx(0), "to_matrix": lambda network: network.to_matrix(0)}
    jobs |= {"save": lambda network: network.save(io.BytesIO()), "write_report": partial(jg.write_report, folder / "r")}
    for name in jg.plot.__all__:
        draw = getattr(jg.plot, name)
        jobs[f"plot.{name}"] = lambda network, draw=draw: (draw(network).savefig(folder / "a.png"), pyplot.close())
    for name, job in jobs.items():
        yield f"`{name}`", lambda X, y, job=job: partial(job, Lasso().fit(X, y).network_)


def _formats():
    """How to write each, and its own reader."""
    import anndata
    import pyreadstat

    def write_anndata(frame, path):
        frame = frame.rename(index=str)
        anndata.AnnData(frame.drop(columns="group"), obs=frame[["group"]]).write_h5ad(path)

    def write_arrays(frame, path):
        np.savez(path, X=frame.drop(columns="group").to_numpy(), group=frame["group"].to_numpy())

    return {
        "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        "csv.gz": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        "xlsx": (lambda frame, path: frame.to_excel(path, index=False), partial(pd.read_excel, engine="calamine")),
        "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
        "sav": (
            lambda frame, path: pyreadstat.write_sav(frame, str(path)),
            lambda path: pyreadstat.read_sav(str(path)),
        ),
        "h5ad": (write_anndata, anndata.read_h5ad),
        "npz": (write_arrays, lambda path: dict(np.load(path))),
    }


def _loaders(folder, inputs, only):
    header("`read_table`", "Small", "Large", "The format's reader", "Ratio")
    for kind, (write, peer) in _formats().items():
        if only in kind:
            path = folder / f"data.{kind}"
            ours = []
            for X, y in inputs:
                write(X.assign(group=y), path)
                ours.append(best_time(partial(jg.read_table, path, "group"), 0.2, 1))
            theirs = best_time(partial(peer, path), 0.2, 1)
            row(kind, *map(duration, ours), duration(theirs), times(ours[1] / theirs))


def _commands(folder, inputs, only):
    header("Command, from start to exit", "Small", "Large")
    jobs = {"Importing NumPy, SciPy, pandas, scikit-learn and numba": None, "compare": ["compare"]}
    jobs |= {f"fit --method {name}": ["fit", "--method", name] for name in ("group", "fused", "simone", "simule")}
    jobs |= {f"fit {text}": ["fit", *text.split()] for text in ("--compare no", "--figures svg")}
    for size, (X, y) in enumerate(inputs):
        X.assign(group=y).to_csv(folder / f"{size}.csv", index=False)
    for name, words in jobs.items():
        if only in name:
            commands = [
                ["-m", "jointggm", words[0], f"{size}.csv", *words[1:], "--group", "group", "--out", words[0]]
                if words
                else ["-c", "import numba, pandas, scipy.linalg, sklearn.base"]
                for size in range(2)
            ]
            call = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
            cells = (duration(best_time(partial(call, [sys.executable, *command]), 0.1, 1)) for command in commands)
            row(f"`{name}`" if words else name, *cells)


def run(data):
    warnings.simplefilter("ignore", jg.EstimateWarning)
    inputs = [_input(30, 80), _input(600, 400)]
    floor = _floor(*inputs[1])
    print(f"The large input's floor is {duration(floor)}.\n")
    with tempfile.TemporaryDirectory() as name:
        header("Job", "Small", "Large", "Large / floor")
        for jobs, unit in [(_fits(), floor), (_tests(), 200 * floor), (_outputs(Path(name)), floor)]:
            for title, job in jobs:
                if data.only in title:
                    small, large = (best_time(job(*rows), 0.2, 1) for rows in inputs)
                    row(title, duration(small), duration(large), times(large / unit))
        for table in (_loaders, _commands):
            print()
            table(Path(name), inputs, data.only)
