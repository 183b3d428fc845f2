"""Tuned fits: against the peers' own searches, and on real data

The peers run their default searches on standardised rows. GGLasso's is its eBIC on its default grid.
"""

import contextlib
import io
import time
import warnings

import numpy as np
from gglasso.problem import glasso_problem
from nilearn.connectome import GroupSparseCovarianceCV
from sklearn.covariance import GraphicalLassoCV
from threadpoolctl import threadpool_limits

import jointggm as jg
from benchmarks.harness import best_time, correlations, duration, header, row, times
from benchmarks.recovery import simulations
from jointggm.cli.methods import METHODS
from tests.oracles import fitted_rows

TIMED = ["random p=100 K=2 n=200", "hub p=100 K=3 n=150", "random p=300 K=2 n=300"]
REAL = ["hess_breast", "tcga_brca", "sachs", "sp500"]
_LARGEST = 120  # The peers take minutes for each simulation past this p.


def _gglasso(X, y):
    problem = glasso_problem(correlations(X, y), np.bincount(y), reg="GGL", latent=False, do_scaling=False)
    with contextlib.redirect_stdout(io.StringIO()):
        problem.model_selection()
    return problem.solution.precision_


PEERS = {
    "GGLasso": _gglasso,
    "nilearn": lambda X, y: GroupSparseCovarianceCV().fit(fitted_rows(X, y)).precisions_.T,
    "scikit-learn": lambda X, y: np.array([GraphicalLassoCV().fit(rows).precision_ for rows in fitted_rows(X, y)]),
}


def _timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def _speed(data):
    header("Data", "jointggm", "GGLasso", "Ratio", "nilearn", "Ratio")
    for name, X, y in data.cases([(name,) for name in TIMED]):
        ours = best_time(lambda X=X, y=y: jg.JointGraphicalLasso().fit(X, y))
        with threadpool_limits(1):  # Both are faster so.
            _gglasso(X[:, :5], y)
            theirs = [_timed(PEERS[peer], X, y)[1] for peer in ("GGLasso", "nilearn")]
        row(name, duration(ours), *(cell for seconds in theirs for cell in (duration(seconds), times(seconds / ours))))


def _quality(data):
    scores = []
    for _, simulation in simulations():
        if simulation.X.shape[1] <= _LARGEST:
            with threadpool_limits(1):
                estimates = [
                    jg.JointGraphicalLasso().fit(*simulation[:2]).network_,
                    *(peer(*simulation[:2]) for peer in PEERS.values()),
                ]
            scores.append([jg.datasets.recovery(simulation.precision, estimate).f1 for estimate in estimates])
    header(f"Edge F1, {len(scores)} simulations to p={_LARGEST}", "jointggm", *PEERS)
    for title, summary in [("Mean", np.mean), ("Least", np.min)]:
        row(title, *(f"{score:.2f}" for score in summary(scores, axis=0)))


def _defaults(data):
    cases = list(data.cases([(name,) for name in REAL]))
    header("Defaults: time (linked pairs)", *(name for name, *_ in cases))
    for method, (estimator, fixed, _) in METHODS.items():
        model, cells = getattr(jg, estimator)(**fixed), []
        for _, X, y in cases:
            chosen = y < (2 if "reference" in model.get_params() else np.inf)
            if X.shape[1] < 200:
                model.fit(X[chosen, :12], y[chosen])  # Loads its kernels.
            seconds = _timed(model.fit, X[chosen], y[chosen])[1]
            cells.append(f"{duration(seconds)} ({model.network_.n_edges:,})")
        row(method, *cells)
    print()
    header("The default method", "Time", "Linked pairs")
    for name, X, y in data.cases([("khan_srbct",), ("cni_adhd_subjects",), ("singh_prostate",)]):
        model, seconds = _timed(jg.JointGraphicalLasso().fit, X, y)
        row(name, duration(seconds), f"{model.network_.n_edges:,}")


def run(data):
    warnings.simplefilter("ignore")
    for table in (_speed, _quality, _defaults):
        table(data)
        print()
