"""The node penalties at q = 2, against CVXPY with SCS at its default accuracy"""

import time

import numpy as np

import jointggm as jg
from benchmarks.harness import best_time, correlations, duration, fitted, header, row, times
from tests.oracles import node_problem

CASES = [
    ("tcga_brca", "perturbed-node", 0.2, 1.0),
    ("tcga_brca", "co-hub", 0.1, 2.0),
    ("sp500 p=100 K=4", "perturbed-node", 0.2, 0.3),
    ("sp500", "perturbed-node", 0.42, 0.65),
    ("sp500", "co-hub", 0.35, 3.3),
    ("hub p=500 K=2 n=250", "perturbed-node", 0.12, 0.3),
    ("hub p=500 K=2 n=250", "co-hub", 0.1, 1.0),
    ("hub p=1000 K=2 n=400", "perturbed-node", 0.1, 0.3),
    ("hub p=1000 K=2 n=400", "co-hub", 0.1, 1.0),
]


def run(data):
    header("Data", "Penalty", "λ1, λ2", "Nodes chosen", "jointggm", "SCS", "Its largest error", "Ratio")
    for name, X, y, penalty, lambda1, lambda2 in data.cases(CASES):
        model = jg.JointGraphicalLasso(penalty=penalty, lambda1=lambda1, lambda2=lambda2, weights="equal")
        ours = best_time(lambda m=model, X=X, y=y: m.fit(X, y))
        peer = ["", "", ""]
        if name == "tcga_brca":
            started = time.perf_counter()
            problem, precisions, _ = node_problem(correlations(X, y), [1, 1], penalty, 2, lambda1, lambda2)
            problem.solve(solver="SCS")
            theirs = time.perf_counter() - started
            error = np.abs([precision.value for precision in precisions] - fitted(model.set_params(tol=1e-5).fit(X, y)))
            peer = [duration(theirs), f"{error.max():.0e}", times(theirs / ours)]
        row(name, penalty, f"{lambda1}, {lambda2}", np.count_nonzero(model.node_scores_), duration(ours), *peer)
