"""Against GGLasso

GGLasso is stopped from outside at its first iterate within 1e-3 of the optimum, which no stopping rule could
beat. Both sides start from the rows. A run that passes its time limit gives a lower bound, marked ">".
"""

import time
from unittest import mock

import numpy as np
from gglasso.solver import admm_solver
from threadpoolctl import threadpool_limits

import jointggm as jg
from benchmarks.harness import (
    ACCURACY,
    best_time,
    conclude,
    correlations,
    density,
    duration,
    fitted,
    header,
    row,
    times,
)

# Data, penalty, lambda1, lambda2.
CASES = [
    ("random p=100 K=2 n=200", "group", 0.15, 0.1),
    ("random p=100 K=2 n=200", "chain", 0.05, 0.03),
    ("lattice p=100 K=40 n=100", "group", 0.1, 0.4),
    ("lattice p=100 K=40 n=100", "chain", 0.1, 0.1),
    ("block p=250 K=10 n=100", "group", 0.08, 0.1),
    ("block p=250 K=10 n=100", "chain", 0.2, 0.1),
    ("hub p=500 K=2 n=250", "group", 0.05, 0.03),
    ("hub p=500 K=2 n=250", "chain", 0.15, 0.05),
    ("random p=1000 K=3 n=300", "chain", 0.08, 0.03),
    ("random p=2000 K=2 n=400", "group", 0.12, 0.05),
    ("tcga_brca", "group", 0.1, 0.05),
    ("tcga_brca", "group", 0.3, 0.1),
    ("tcga_brca", "chain", 0.08, 0.04),
    ("sp500", "group", 0.3, 0.1),
    ("sp500", "chain", 0.5, 0.1),
    ("khan_srbct p=500", "group", 0.3, 0.1),
    ("khan_srbct p=500", "chain", 0.6, 0.1),
    ("singh_prostate p=1000", "group", 0.7, 0.1),
    ("singh_prostate p=500", "chain", 0.2, 0.05),
    ("cni_adhd_subjects", "group", 0.1, 0.3),
    ("cni_adhd_subjects", "group", 0.4, 0.6),
    ("cni_adhd_subjects", "chain", 0.15, 0.05),
]


class _Stop(Exception):
    pass


def _run_peer(X, y, penalty, lambda1, lambda2, optimum, threads, limit, iterations=np.inf):
    """Its time, and whether it got there."""
    criterion = admm_solver.ADMM_stopping_criterion
    outcome = {"watching": 0.0, "iterations": 0}

    def watch(omega, last_omega, theta, *rest):
        primal, dual, *_ = criterion(omega, last_omega, theta, *rest)
        paused = time.perf_counter()
        outcome["seconds"] = paused - started - outcome["watching"]
        outcome["done"] = np.abs(theta - optimum).max() <= ACCURACY
        outcome["iterations"] += 1
        if outcome["done"] or outcome["seconds"] > limit or outcome["iterations"] >= iterations:
            raise _Stop
        outcome["watching"] += time.perf_counter() - paused
        return primal, dual, 0.0, 0.0

    with threadpool_limits(threads), mock.patch.object(admm_solver, "ADMM_stopping_criterion", watch):
        started = time.perf_counter()
        covariances = correlations(X, y)
        identities = np.array([np.eye(X.shape[1])] * len(covariances))
        try:
            name = "GGL" if penalty == "group" else "FGL"
            admm_solver.ADMM_MGL(covariances, lambda1, lambda2, name, identities, max_iter=100_000)
        except _Stop:
            return outcome["seconds"], outcome["done"]


def run(data):
    header("Data", "Penalty", "λ1, λ2", "Edges", "jointggm", "GGLasso", "Ratio")
    ratios = []
    for name, X, y, penalty, lambda1, lambda2 in data.cases(CASES):
        model = jg.JointGraphicalLasso(
            penalty=penalty, lambda1=lambda1, lambda2=lambda2, weights="equal", fuse_diagonal=False
        )
        optimum = fitted(model.set_params(tol=1e-6).fit(X, y))
        ours = best_time(lambda model=model, X=X, y=y: model.set_params(tol=ACCURACY).fit(X, y))
        assert np.abs(fitted(model) - optimum).max() <= ACCURACY
        problem = X, y, penalty, lambda1, lambda2, optimum
        _run_peer(X[:, :5], *problem[1:5], 0.0, 1, 0.0)  # Compiles its kernels.
        threads = min((1, None), key=lambda count: _run_peer(*problem, count, 1.0, iterations=10))
        limit = max(20.0, 200.0 * ours)
        theirs, done = _run_peer(*problem, threads, limit)
        if theirs < 1.0:
            theirs = min(_run_peer(*problem, count, limit)[0] for count in (1, None, 1, None))
        ratios.append(theirs / ours)
        bound = "" if done else "> "
        row(
            name,
            penalty,
            f"{lambda1}, {lambda2}",
            density(model),
            duration(ours),
            bound + duration(theirs),
            bound + times(ratios[-1]),
        )
    conclude(ratios)
