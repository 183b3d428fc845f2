"""The density ratio, against an accelerated proximal gradient on the explicit features

The peer is FISTA with backtracking, and is stopped from outside at its first iterate within 1e-3 of the optimum.
"""

import time

import numpy as np
from scipy.special import logsumexp, softmax

import jointggm as jg
from benchmarks.harness import ACCURACY, best_time, duration, header, peak_memory, row, times
from tests.oracles import fitted_rows

CASES = [
    ("tcga_brca", 1, 0.4, 0.1),
    ("tcga_brca", 1, 0.3, 0.1),
    ("tcga_brca", 0, 0.3, 0.1),
    ("tcga_brca", 1, 0.35, 0.01),
    ("random p=1000 K=2 n=500", 0, 0.22, 0.1),
]


def _peer_time(X, y, model):
    started = time.perf_counter()
    u, v = np.triu_indices(X.shape[1])
    rows = fitted_rows(X, y)
    optimum = model.theta_[u, v, 0]
    reference, case = (rows[k][:, u] * rows[k][:, v] for k in (model.reference, 1 - model.reference))
    target = case.mean(axis=0)
    step = 1.0
    streak = 0
    theta = ahead = np.zeros(len(u))
    while np.abs(theta - optimum).max() > ACCURACY:
        scores = reference @ ahead
        expected = softmax(scores) @ reference
        while True:
            point = ahead - step * (expected - target)
            new = (point - point.clip(-step * model.lambda1, step * model.lambda1)) / (1.0 + step * model.ridge)
            move = new - ahead
            if logsumexp(reference @ new) - logsumexp(scores) <= expected @ move + move @ move / (2.0 * step) + 1e-15:
                break
            step /= 2.0
        streak = streak + 1
        theta, ahead = new, new + streak / (streak + 3.0) * (new - theta)
    return time.perf_counter() - started


def run(data):
    header("Data", "Reference", "λ1, ridge", "Edges", "jointggm", "Memory", "Gradient method", "Ratio")
    for name, X, y, reference, lambda1, ridge in data.cases(CASES):
        model = jg.DensityRatio(lambda1=lambda1, ridge=ridge, reference=reference)
        ours = best_time(lambda m=model, X=X, y=y: m.fit(X, y))
        peer = ["", ""]
        memory = peak_memory(lambda m=model, X=X, y=y: m.fit(X, y))
        if X.shape[1] < 300:
            theirs = min(_peer_time(X, y, model.set_params(tol=1e-6).fit(X, y)) for _ in range(2))
            peer = [duration(theirs), times(theirs / ours)]
        row(name, reference, f"{lambda1}, {ridge}", len(model.network_.pairs), duration(ours), memory, *peer)
