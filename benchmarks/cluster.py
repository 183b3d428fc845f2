"""The sizes of the tasks that a cluster gets

The overhead is that of a task that does nothing, on two workers within this process.
"""

import time
from unittest import mock

import joblib
import numpy as np
from distributed import Client, LocalCluster

import jointggm as jg
from benchmarks.harness import best_time, duration, header, row
from jointggm.runtime.threads import Team, team_of

Lasso = jg.JointGraphicalLasso
JOBS = {
    "The default search": lambda X, y: Lasso(n_jobs=1).fit(X, y),
    "`cv`": lambda X, y: Lasso(selection="cv", n_jobs=1).fit(X, y),
    "100 resamples": lambda X, y: Lasso(lambda1=0.1, lambda2=0.1, n_jobs=1).fit(X, y).bootstrap(X, y, 100),
    "`compare`": lambda X, y: jg.compare(X, y, n_jobs=1),
}


def _tasks(job, X, y):
    """The time of each task, in each round of them."""
    rounds = []
    spread = Team.spread
    depth = []

    def timed(team, task, shared, items, *rest):
        depth.append(started := time.perf_counter())
        results = spread(team, task, shared, items, *rest)
        depth.pop()
        if not depth and items:
            rounds.append([(time.perf_counter() - started) / len(items)] * len(items))
        return results

    with mock.patch.object(Team, "spread", timed):
        job(X, y)
    return rounds


def _nothing(shared, item, team):
    return item


def run(data):
    header("Job", "Data", "Tasks", "Most at once", "Median task")
    for name, X, y in data.cases([("random p=100 K=2 n=200",), ("random p=500 K=2 n=300",)]):
        for title, job in JOBS.items():
            job(X[:, :20], y)
            rounds = _tasks(job, X, y)
            row(title, name, sum(map(len, rounds)), max(map(len, rounds)), duration(np.median(np.concatenate(rounds))))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
        team_of(1) as team,
    ):
        print(
            f"\nDask's overhead is {duration(best_time(lambda: team.spread(_nothing, 0, range(200))) / 200)} "
            "for each task."
        )
