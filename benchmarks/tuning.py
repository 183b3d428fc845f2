"""Tuned fits: against the peers' own searches, and on real data

A run that passes its time limit gives a lower bound, marked ">".
"""

import signal
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import jointggm as jg
from benchmarks.harness import best_time, duration, header, row, times
from benchmarks.peers import PEERS
from jointggm.registry import METHODS

TIMED = ["random p=100 K=2 n=200", "random p=300 K=2 n=300"]
REAL = ["hess_breast", "tcga_brca", "sachs", "sp500"]
_LIMIT = 90


class _Stop(BaseException):
    pass


def _stop(*_):
    raise _Stop


def _limited(work, *arguments):
    """Its time, and ">" if it was stopped."""
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(_LIMIT)
    try:
        return _timed(work, *arguments)[1], ""
    except _Stop:
        return _LIMIT, "> "
    finally:
        signal.alarm(0)


def _peer_cells(peer, X, y, ours):
    seconds, bound = _limited(PEERS[peer], X, y)
    return bound + duration(seconds), bound + times(seconds / ours)


def _timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def _speed(data):
    header("Data", "jointggm", "GGLasso", "Ratio", "nilearn", "Ratio")
    for name, X, y in data.cases([(name,) for name in TIMED]):
        ours = best_time(lambda X=X, y=y: jg.JointGraphicalLasso().fit(X, y))
        with threadpool_limits(1):
            PEERS["GGLasso"](X[:, :5], y)  # Compiles its kernels.
            row(name, duration(ours), *_peer_cells("GGLasso", X, y, ours), *_peer_cells("nilearn", X, y, ours))


def _defaults(data):
    cases = list(data.cases([(name,) for name in REAL]))
    header("Defaults: time (linked pairs)", *(name for name, *_ in cases))
    for method, (_, estimator, _, fixed) in METHODS.items():
        model = getattr(jg, estimator)(**fixed)
        cells = []
        for _, X, y in cases:
            chosen = y < (2 if "reference" in model.get_params() else np.inf)
            if X.shape[1] < 200:
                model.fit(X[chosen, :12], y[chosen])  # Loads its kernels.
            seconds, bound = _limited(model.fit, X[chosen], y[chosen])
            cells.append(bound + duration(seconds) + ("" if bound else f" ({model.network_.n_edges:,})"))
        row(method, *cells)
    print()
    header("`JointGraphicalLasso()`", "Time", "Linked pairs")
    for name, X, y in data.cases([("khan_srbct",), ("cni_adhd_subjects",), ("singh_prostate",)]):
        model, seconds = _timed(jg.JointGraphicalLasso().fit, X, y)
        row(name, duration(seconds), f"{model.network_.n_edges:,}")


def run(data):
    warnings.simplefilter("ignore")
    for table in (_speed, _defaults):
        table(data)
        print()
