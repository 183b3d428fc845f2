"""The linear programs, against HiGHS

HiGHS gets the program ready-made, and its better of simplex and interior point. It runs on one core. For SIMULE, a
sample of columns stands for all.
"""

import time
import warnings

import numpy as np
import scipy.sparse
from scipy.optimize import linprog

import jointggm as jg
from benchmarks.harness import best_time, conclude, correlations, duration, header, peak_memory, row, times
from tests.oracles import column_program, difference_program

SIMULE = [
    ("tcga_brca", 0.3),
    ("tcga_brca", 0.2),
    ("tcga_brca", 0.15),
    ("hub p=200 K=3 n=200", 0.15),
    ("sp500", 0.3),
    ("random p=500 K=2 n=300", 0.15),
    ("random p=2000 K=4 n=400", 0.18),
]
DIFFERENCES = [
    ("tcga_brca p=60", 0.35),
    ("tcga_brca p=60", 0.25),
    ("random p=60 K=2 n=200", 0.2),
    ("tcga_brca p=120", 0.27),
    ("random p=1000 K=2 n=1000", 0.149),
]
_LARGEST = {"Simule": 500, "DifferentialClime": 60}  # Past these p, HiGHS is not run.
_LIMIT = 40.0


def _peer_time(A, b, costs, lambda1):
    # With the residual as a variable, the matrix appears twice and not four times.
    A = scipy.sparse.csc_array(A)
    equations = scipy.sparse.hstack([A, -A, scipy.sparse.eye_array(len(b))], format="csc")
    objective = np.concatenate([costs, costs, np.zeros(len(b))])
    bounds = [(0.0, None)] * (2 * len(costs)) + [(-lambda1, lambda1)] * len(b)
    best = _LIMIT
    for method, presolve in [("highs-ds", False), ("highs-ipm", False)]:
        started = time.perf_counter()
        options = {"time_limit": best, "presolve": presolve}
        linprog(objective, A_eq=equations, b_eq=b, bounds=bounds, method=method, options=options)
        best = min(best, time.perf_counter() - started)
    return best


def _highs(model, X, y):
    covariances = correlations(X, y)
    size = X.shape[1]
    if isinstance(model, jg.DifferentialClime):
        return _peer_time(*difference_program(*covariances, True)[:3], model.lambda1)
    columns = np.linspace(0, size - 1, 8 if size < 300 else 2, dtype=int)
    each = np.mean([_peer_time(*column_program(covariances, j, 0.45), model.lambda1) for j in columns])
    return each * size


def run(data):
    warnings.simplefilter("ignore", jg.EstimateWarning)
    for estimator, cases in [(jg.Simule, SIMULE), (jg.DifferentialClime, DIFFERENCES)]:
        print()
        header(estimator.__name__, "λ1", "Pairs", "jointggm", "Memory", "HiGHS", "Ratio", "30-point path / last point")
        ratios = []
        for name, X, y, lambda1 in data.cases(cases):
            model = estimator(lambda1=lambda1)
            ours = best_time(lambda m=model, X=X, y=y: m.fit(X, y))
            assert model.converged_
            lambdas = np.geomspace(3.0 * lambda1, lambda1, 30)
            path = best_time(lambda m=model, X=X, y=y, lambdas=lambdas: m.path(X, y, lambdas))
            peer = ["", ""]
            if X.shape[1] <= _LARGEST[estimator.__name__]:
                ratios.append((theirs := _highs(model, X, y)) / ours)
                peer = [duration(theirs), times(ratios[-1])]
            memory = peak_memory(lambda m=model, X=X, y=y: m.fit(X, y))
            row(name, lambda1, f"{len(model.network_.pairs):,}", duration(ours), memory, *peer, times(path / ours))
        conclude(ratios)
