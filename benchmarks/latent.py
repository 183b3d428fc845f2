"""Hidden factors: against GGLasso, and the edges that are found

Both solvers start from the rows, on one thread, and the times are the process's CPU time. jointggm runs at its default
tolerance, and its time includes its certificate. GGLasso is stopped from outside, which no stopping rule could beat:
at its first Ω within 1e-3 of the optimum, and at its first that is as near as jointggm's.
"""

import time
import warnings
from unittest import mock

import numpy as np
from gglasso.solver import admm_solver
from threadpoolctl import threadpool_limits

import jointggm as jg
from benchmarks.harness import ACCURACY, conclude, correlations, density, duration, fitted, header, row, times

# Data, factors to add, penalty, and λ1, λ2 and μ. Without those three, the race is at the values that tuning chooses.
CASES = [
    ("random p=25 K=2 n=200", 3, "group", None),
    ("random p=100 K=2 n=200", 3, "group", None),
    ("random p=100 K=2 n=200", 3, "group", (0.05, 0.05, 1.0)),
    ("lattice p=100 K=5 n=400", 3, "chain", None),
    ("hub p=250 K=3 n=400", 3, "group", None),
    ("random p=400 K=2 n=400", 3, "chain", (0.05, 0.03, 1.5)),
    ("tcga_brca", 0, "group", None),
    ("tcga_brca", 0, "group", (0.1, 0.05, 2.0)),
    ("sp500 first=150 K=3", 0, "group", None),
    ("sp500 K=2", 0, "group", (0.1, 0.05, 3.0)),
    ("khan_srbct p=150", 0, "group", None),
    ("cni_adhd_subjects K=2", 0, "group", None),
    ("cni_adhd_subjects K=2", 0, "chain", (0.05, 0.03, 1.5)),
]
LOADING = 0.7  # The standard deviation of a simulated loading. Three factors then hold about half the variance.
N_DRAWS = 5


class _Stop(Exception):
    pass


def with_factors(X, n_factors, seed):
    rng = np.random.default_rng([seed, n_factors])
    return X + rng.standard_normal((len(X), n_factors)) @ rng.normal(0.0, LOADING, (n_factors, X.shape[1]))


def _cpu_time(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def _run_peer(X, y, penalty, penalties, optimum, goals, limit):
    """Its time to each of these errors, and NaN for one that it did not reach within the limit."""
    criterion = admm_solver.ADMM_stopping_criterion
    seconds = np.full(len(goals), np.nan)
    watching = 0.0

    def watch(omega, last_omega, theta, *rest):
        nonlocal watching
        primal, dual, *_ = criterion(omega, last_omega, theta, *rest)
        paused = time.process_time()
        elapsed = paused - started - watching
        seconds[np.isnan(seconds) & (np.abs(theta - optimum).max() <= np.array(goals))] = elapsed
        if elapsed > limit or not np.isnan(seconds).any():
            raise _Stop
        watching += time.process_time() - paused
        return primal, dual, 0.0, 0.0

    lambda1, lambda2, mu = penalties
    name = "GGL" if penalty == "group" else "FGL"
    with mock.patch.object(admm_solver, "ADMM_stopping_criterion", watch):
        started = time.process_time()
        covariances = correlations(X, y)
        identities = np.array([np.eye(X.shape[1])] * len(covariances))
        try:
            admm_solver.ADMM_MGL(covariances, lambda1, lambda2, name, identities, max_iter=10**5, latent=True, mu1=mu)
        except _Stop:
            return seconds


def _race(X, y, penalty, penalties):
    """The cells of a row, and the ratios at 1e-3 and at equal accuracy."""
    model = jg.LatentGraphicalLasso(penalty=penalty, weights="equal", fuse_diagonal=False, n_jobs=1)
    if penalties is None:
        model.fit(X, y)
        penalties = model.lambda1_, max(model.lambda2_, 1e-6), model.mu_  # GGLasso needs λ2 above 0.
    model.set_params(**dict(zip(("lambda1", "lambda2", "mu"), penalties, strict=True)), autocorrelation=False)
    with warnings.catch_warnings(action="ignore"):  # Where Ω is large, rounding ends the proof short of 1e-5.
        optimum = fitted(model.set_params(tol=1e-5, max_iter=150).fit(X, y))
    assert model.error_bound_ <= 0.1 * ACCURACY
    model.set_params(tol=ACCURACY)
    ours = min(_cpu_time(lambda: model.fit(X, y)) for _ in range(3))
    error = np.abs(fitted(model) - optimum).max()
    assert model.converged_
    assert error <= ACCURACY
    _run_peer(X[:, :5], y, penalty, penalties, 0.0, [0.0], 0.0)  # Compiles its kernels.
    limit = 40.0 * ours
    runs = [_run_peer(X, y, penalty, penalties, optimum, [ACCURACY, error], limit) for _ in range(1 + (ours < 0.1))]
    theirs = np.fmin.reduce(runs)
    ratios = np.nan_to_num(theirs, nan=limit) / ours
    cells = [", ".join(f"{value:g}" for value in penalties), density(model), model.rank_.max(), f"{error:.0e}"]
    bounds = np.where(np.isnan(theirs), "> ", "")
    return [
        *cells,
        duration(ours),
        *(bound + times(ratio) for bound, ratio in zip(bounds, ratios, strict=True)),
    ], ratios


def _speed(data):
    header("Data", "Penalty", "λ1, λ2, μ", "Edges", "Rank", "Error", "jointggm", "Ratio to 1e-3", "Ratio, equal error")
    ratios = []
    for name, X, y, n_factors, penalty, penalties in data.cases(CASES):
        cells, both = _race(with_factors(X, n_factors, 0), y, penalty, penalties)
        row(name, penalty, *cells)
        ratios.append(both)
    for column in zip(*ratios, strict=True):
        conclude(column)


def _recovery(data):
    print()
    header("Data", "Factors", "F1, group lasso", "F1, latent", "Clear factors", "Rank")
    for graph, n_rows in [("random", 200), ("random", 400), ("hub", 400), ("lattice", 400)]:
        name = f"{graph} p=100 K=2 n={n_rows} recovery"
        for n_factors in (0, 3) if data.only in name else ():
            results = np.mean([_draw(graph, n_rows, n_factors, seed) for seed in range(N_DRAWS)], axis=0)
            scores = [f"{score:.2f}" for score in results[:2]]
            row(name.removesuffix(" recovery"), n_factors, *scores, *(f"{count:.1f}" for count in results[2:]))


def _draw(graph, n_rows, n_factors, seed):
    truth = jg.datasets.simulate(n_samples=n_rows, graph=graph, random_state=seed)
    X = with_factors(truth.X, n_factors, seed)
    plain = jg.JointGraphicalLasso(n_jobs=1).fit(X, truth.y)
    latent = jg.LatentGraphicalLasso(n_jobs=1).fit(X, truth.y)
    scores = [jg.datasets.recovery(truth.precision, model.network_).f1 for model in (plain, latent)]
    return *scores, latent.n_factors_.mean(), latent.rank_.mean()


def run(data):
    with threadpool_limits(1):
        _speed(data)
        _recovery(data)
