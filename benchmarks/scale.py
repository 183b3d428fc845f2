"""Whole genomes and whole cohorts

A genome is 100 rows in each of two groups, of variables in chains of ten. Its floor is the time of the covariance
products alone, in tiles, on all cores. Memory is the most that the fit had allocated at once.
"""

import warnings

import numpy as np

import jointggm as jg
from benchmarks.harness import best_time, duration, header, peak_memory, row, times

Lasso = jg.JointGraphicalLasso
GENOMES = [
    (20_000, Lasso(lambda1=0.4, lambda2=0.1)),
    (50_000, Lasso(lambda1=0.42, lambda2=0.1)),
    (20_000, Lasso()),
    (10_000, jg.Simule(lambda1=0.35)),
    (10_000, jg.JointNeighborhoodSelection(lambda1=0.5)),
]
COHORTS = [
    lambda count: Lasso(lambda1=0.05, lambda2=0.12 * count**0.5),
    lambda count: Lasso(penalty="fused", lambda1=0.1, lambda2=0.3 / count),
    lambda count: jg.MixedNeighborhoodSelection(lambda1=0.05, lambda2=0.03),
]


def genome(size):
    X = np.random.default_rng(0).normal(size=(200, size // 10, 10))
    for n in range(1, 10):
        X[:, :, n] = 0.6 * X[:, :, n - 1] + 0.8 * X[:, :, n]
    return X.reshape(200, size), np.arange(200) % 2


def _products(X, y):
    for rows in (X[y == 0].T.copy(), X[y == 1].T.copy()):
        tile = np.empty((1000, 1000))
        for first in range(0, len(rows), 1000):
            for left in range(0, first + 1, 1000):
                np.matmul(rows[first : first + 1000], rows[left : left + 1000].T, out=tile)


def _measured(model, X, y):
    seconds = best_time(lambda: model.fit(X, y))
    return seconds, [f"{model.network_.n_edges:,}", duration(seconds), peak_memory(lambda: model.fit(X, y))]


def run(data):
    warnings.simplefilter("ignore", jg.EstimateWarning)
    header("Genome", "Estimator", "Linked pairs", "Time", "Memory", "Time / floor")
    for size, model in GENOMES:
        if data.only in f"p={size}":
            seconds, cells = _measured(model, *(rows := genome(size)))
            row(f"p={size:,}", f"`{model}`", *cells, times(seconds / best_time(lambda rows=rows: _products(*rows))))
    print()
    header("Cohort, p=200, 100 rows each", "Estimator", "Linked pairs", "Time", "Memory")
    for count in (100, 1000):
        if data.only in f"K={count}":
            X, y, *_ = jg.datasets.simulate(
                n_features=200, n_groups=count, change="varying", change_share=0.1, random_state=0
            )
            for model in (make(count) for make in COHORTS):
                row(
                    f"K={count:,}",
                    getattr(model, "penalty", "mns"),
                    *_measured(model, X, y)[1],
                )
