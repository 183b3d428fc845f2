"""The other penalties, against our own group penalty at as many edges"""

import numpy as np

import jointggm as jg
from benchmarks.harness import best_time, density, duration, header, row

CASES = [
    ("cni_adhd_subjects", "fused", 0.2, 0.002),
    ("cni_adhd_subjects", "fused", 0.1, 0.01),
    ("lattice p=100 K=40 n=100", "fused", 0.1, 0.003),
    ("random p=300 K=40 n=150", "fused", 0.08, 0.005),
    ("cni_adhd_subjects", "cooperative", 0.1, 0.3),
    ("sp500", "cooperative", 0.3, 0.1),
    ("hub p=500 K=2 n=250", "cooperative", 0.08, 0.05),
]


def tuned_to(model, n_edges, X, y, setting):
    """Bisect on the penalties that `setting` gives for a number, until the model has about `n_edges`."""
    low, high = 1e-2, 3.0
    for _ in range(12):
        middle = np.sqrt(low * high)
        found = np.count_nonzero(model.set_params(**setting(middle)).fit(X, y).network_.weights)
        if abs(found / n_edges - 1.0) < 0.03:
            break
        low, high = (middle, high) if found > n_edges else (low, middle)
    return model


def run(data):
    header("Data", "Penalty", "λ1, λ2", "Edges", "Time", "Group penalty's edges", "Its time", "Ratio of times")
    for name, X, y, penalty, lambda1, lambda2 in data.cases(CASES):
        model = jg.JointGraphicalLasso(penalty=penalty, lambda1=lambda1, lambda2=lambda2).fit(X, y)
        spread = np.sqrt(len(model.classes_))
        n_edges = np.count_nonzero(model.network_.weights)
        group = tuned_to(
            jg.JointGraphicalLasso(), n_edges, X, y, lambda x, s=spread: {"lambda1": x, "lambda2": x * s / 2}
        )
        ours, base = (best_time(lambda m=m, X=X, y=y: m.fit(X, y)) for m in (model, group))
        row(
            name,
            penalty,
            f"{lambda1}, {lambda2}",
            density(model),
            duration(ours),
            density(group),
            duration(base),
            f"{ours / base:.1f}",
        )
