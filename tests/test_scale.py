"""Very many variables, memory, resuming, and a cluster."""

import logging
import os
import signal
import subprocess
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import jointggm as jg
from jointggm.cli import main
from jointggm.correlations import gram
from jointggm.data import correlating
from jointggm.datasets import simulate
from jointggm.inference import permutations
from jointggm.penalties import edge_penalty
from jointggm.runtime import checkpoints, cluster, memory, threads
from jointggm.selection import bootstrap, search
from jointggm.solvers.glasso.screening import components
from jointggm.solvers.glasso.state import Problem

pytestmark = pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
Lasso = jg.JointGraphicalLasso
X, Y, *_ = simulate(n_features=30, n_samples=200, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        Lasso(refit=True),
        Lasso(penalty="fused", lambda1=0.3, lambda2=0.05, scale=None),
        Lasso(lambda1=0.0, lambda2=0.45, correlation="normal-scores"),
        Lasso(penalty="co-hub", lambda1=0.4, lambda2=0.1),
        jg.JointNeighborhoodSelection(lambda1=0.4),
    ],
    ids=repr,
)
def test_tiles_from_the_rows_give_the_dense_answer(monkeypatch, model):
    data = simulate(n_features=1100, n_samples=[130, 170], degree=1, random_state=1)
    data.X[data.y == 0, 3] = 1.0
    dense = clone(model).fit(data.X, data.y).network_
    monkeypatch.setattr(correlating, "WIDE", 10)
    tiled = clone(model).fit(data.X, data.y).network_
    assert dense.n_edges > 100
    np.testing.assert_allclose(tiled.stack().to_dense(), dense.stack().to_dense(), atol=2e-3)


def test_sparse_columns_among_many_make_no_edges(monkeypatch):
    monkeypatch.setattr(correlating, "WIDE", 10)
    rows = (rng := np.random.default_rng(0)).normal(size=(200, 600))
    rows[:, 400:][rng.random((200, 200)) < 0.95] = np.nan
    assert Lasso().fit(rows, np.arange(200) % 2).network_.n_edges <= 3


def test_no_square_matrix_exists_for_a_sparse_genome():
    rows = np.random.default_rng(0).normal(size=(100, 8000))
    rows[:, 7999] += 3 * rows[:, 5]
    Lasso(lambda1=0.7, lambda2=0.1).fit(rows[:, :3001], np.arange(100) % 2)  # Compiles.
    tracemalloc.start()
    network = Lasso(lambda1=0.7, lambda2=0.1).fit(rows, np.arange(100) % 2).network_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert network.pairs.tolist() == [[5, 7999]]
    assert peak < 8000**2 * 8 / 4


@pytest.mark.parametrize(
    "job",
    [
        Lasso(lambda1=0.01, lambda2=0.0).fit,
        Lasso(correlation="kendall").fit,
        jg.Simule().fit,
        jg.DensityRatio(lambda1=0.5).fit,
        jg.compare,
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_figure(monkeypatch, job):
    monkeypatch.setattr(memory, "available", lambda: 1e8)
    with pytest.raises(jg.InputError, match=r"needs about [\d.]+ GB of memory, and 0.1 GB is free\. \w"):
        job(np.random.default_rng(0).normal(size=(20, 5000)), np.arange(20) % 2)


JOBS = {
    "search": (search, "_fit", lambda **more: Lasso(selection="cv", **more).fit(X, Y).network_.edges()),
    "bootstrap": (bootstrap, "_resample", lambda **more: Lasso(**more).fit(X, Y).bootstrap(X, Y, 40).edges()),
    "compare": (permutations, "_permute_some", lambda **more: jg.compare(X, Y, n_permutations=199, **more).edges),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_killed_run_resumes_to_the_same_answer(tmp_path, monkeypatch, name):
    (module, step, job), calls, folder = JOBS[name], [], tmp_path / "progress"
    real, limit = getattr(module, step), np.inf

    def counted(*arguments):
        calls.append(None)
        if len(calls) > limit:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(checkpoints, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(module, step, counted)
    expected, total = job(n_jobs=1), len(calls)
    limit = total + total // 2
    with pytest.raises(KeyboardInterrupt):
        job(checkpoint=folder, n_jobs=1)
    next(folder.iterdir()).write_bytes(b"cut short")
    (folder / "mine.txt").touch()
    limit, calls[:] = np.inf, []
    assert job(checkpoint=folder).equals(expected)
    assert len(calls) == total - total // 2 + 1
    assert [path.name for path in folder.iterdir()] == ["mine.txt"]


KILLED = """
import os, signal, sys, jointggm as jg
from jointggm.runtime import checkpoints
checkpoints.QUIET_SECONDS = 0.0
keep = checkpoints.Checkpoints._keep

def keep_and_die(self, *arguments):
    keep(self, *arguments)
    if len(os.listdir(sys.argv[1])) == 5:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.Checkpoints._keep = keep_and_die
X, y, *_ = jg.datasets.simulate(n_features=20, random_state=0)
jg.JointGraphicalLasso(checkpoint=sys.argv[1], n_jobs=1).fit(X, y)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_search_resumes_after_its_process_is_killed(tmp_path, monkeypatch):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    X, y, *_ = jg.datasets.simulate(n_features=20, random_state=0)
    expected, fitted, real = jg.JointGraphicalLasso().fit(X, y), [], search._fit
    monkeypatch.setattr(search, "_fit", lambda *arguments: fitted.append(None) or real(*arguments))
    resumed = jg.JointGraphicalLasso(checkpoint=tmp_path).fit(X, y)
    assert resumed.network_.edges().equals(expected.network_.edges())
    assert len(fitted) == len(expected.path_) - 5


@pytest.mark.parametrize("penalty", ["group", "fused"])
@pytest.mark.parametrize("most", [1000, 4_000_000])
def test_screening_from_remembered_pairs_finds_the_same_blocks(monkeypatch, penalty, most):
    monkeypatch.setattr(gram, "_MOST_STRONG", most)
    rows = list(np.random.default_rng(0).normal(size=(2, 60, 700)))
    source, counts = gram.Gram(rows, np.ones((2, 700))), set()
    for l1 in (0.5, 0.47, 0.44, 0.38, 0.45):
        problem = Problem(source, np.array([0.8, 1.2]), l1, edge_penalty(penalty, 0.08))
        labels = components(problem), components(problem._replace(covariances=gram.Gram(rows, source.variances)))
        counts.add(len(np.unique(labels[0])))
        assert len(set(zip(*labels, strict=True))) == len(set(labels[0])) == len(set(labels[1]))
    assert len(counts) == 5


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local, Client(local) as client:
        yield client


def n_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def blocks():
    data = simulate(n_features=400, n_samples=200, degree=0.7, random_state=1)
    return Lasso(lambda1=0.3, lambda2=0.05).fit(data.X, data.y).network_.edges()


REMOTE = {name: job for name, (*_, job) in JOBS.items()} | {
    "blocks": blocks,
    "branches": lambda: Lasso().fit(X, Y).path_,
    "columns": lambda: jg.Simule(lambda1=0.2).fit(X, Y).network_.edges(),
    "regressions": lambda: jg.JointNeighborhoodSelection(lambda1=0.2).fit(X, Y).network_.edges(),
    "mixed models": lambda: jg.MixedNeighborhoodSelection(lambda1=0.1, lambda2=0.05).fit(X, Y).network_.edges(),
}


@pytest.mark.parametrize("name", REMOTE)
def test_a_cluster_gives_the_local_answer_and_gets_the_data_once(client, monkeypatch, name):
    expected = REMOTE[name]()
    before = n_tasks(client)
    sent = []
    send = cluster.Cluster._send
    monkeypatch.setattr(cluster.Cluster, "_send", lambda self, shared: sent.append(shared) or send(self, shared))
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(REMOTE[name](), expected, rtol=1e-9)
    assert n_tasks(client) - before >= 2
    assert len(sent) == 1 + (name == "bootstrap")  # That one searches first.


def test_the_command_line_on_a_cluster(client, tmp_path):
    pd.DataFrame(X).assign(group=Y).to_csv(tmp_path / "data.csv", index=False)
    command, before = ["fit", str(tmp_path / "data.csv"), "--group", "group", "--out"], n_tasks(client)
    assert main([*command, str(tmp_path / "here")]) == 0
    assert main([*command, str(tmp_path / "there"), "--scheduler", client.scheduler.address]) == 0
    assert n_tasks(client) > before
    for name in ("edges.csv", "differences.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / place / name) for place in ("here", "there")))


def test_a_worker_lost_in_mid_run_loses_nothing(client, monkeypatch):
    model, spread, lost = Lasso(lambda1=0.1, lambda2=0.1).fit(X, Y), threads.Team.spread, []
    expected = model.bootstrap(X, Y, 400).edges()
    victim, process = next(iter(client.run(os.getpid).items()))

    def spread_and_kill(team, task, shared, items, done):
        def first_done(item, result):
            if not lost:
                lost.append(psutil.Process(process).kill())
            done(item, result)

        return spread(team, task, shared, items, first_done)

    with joblib.parallel_config(backend="dask"):
        monkeypatch.setattr(threads.Team, "spread", spread_and_kill)
        pd.testing.assert_frame_equal(model.bootstrap(X, Y, 400).edges(), expected)
    assert lost
    assert victim not in client.nthreads()
