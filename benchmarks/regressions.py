"""SIMONE against our own joint graphical lasso at as many edges, and mixed neighbourhood selection"""

from itertools import product

import numpy as np

import jointggm as jg
from benchmarks.harness import best_time, bisect, duration, header, n_edges, row, times

SIMONE = [
    ("tcga_brca", 0.25),
    ("tcga_brca", 0.1),
    ("sp500", 0.3),
    ("khan_srbct p=500", 0.5),
    ("cni_adhd_subjects", 0.5),
    ("hub p=500 K=2 n=250", 0.15),
    ("random p=2000 K=2 n=400", 0.17),
]
MIXED = [
    ("cni_adhd_subjects K=20 first=60", 0.1, 0.05),
    ("cni_adhd_subjects K=20 first=60", 0.05, 0.02),
    ("cni_adhd_subjects", 0.1, 0.05),
    ("cni_adhd_subjects", 0.05, 0.03),
    ("random p=50 K=500 n=100 varying=1", 0.05, 0.02),
]


def _simone(data):
    header("Data", "λ1", "Edges", "SIMONE", "Cooperative lasso's edges", "Time", "Ratio")
    for name, X, y, lambda1 in data.cases(SIMONE):
        simone = jg.JointNeighborhoodSelection(lambda1=lambda1).fit(X, y)

        def fit(strength, X=X, y=y):
            return jg.JointGraphicalLasso(penalty="cooperative", lambda1=0.0, lambda2=strength, tol=0.1).fit(X, y)

        lasso = bisect(fit, lambda model, m=simone: n_edges(model.network_) / n_edges(m.network_), lambda1 / 2, 6.0)
        models = simone, lasso.set_params(tol=1e-3)
        ours, base = (best_time(lambda m=m, X=X, y=y: m.fit(X, y)) for m in models)
        sizes = [f"{n_edges(model.network_):,}" for model in models]
        row(name, lambda1, sizes[0], duration(ours), sizes[1], duration(base), times(base / ours))


def _mixed(data):
    header("Data", "λ1, λ2", "Population edges", "Varying edges", "Time")
    for name, X, y, lambda1, lambda2 in data.cases(MIXED):
        model = jg.MixedNeighborhoodSelection(lambda1=lambda1, lambda2=lambda2)
        seconds = best_time(lambda m=model, X=X, y=y: m.fit(X, y))
        counts = [np.count_nonzero(model.network_.edge_values[part][:, 0]) for part in ("population", "variability")]
        row(name, f"{lambda1}, {lambda2}", *counts, duration(seconds))


def _recovery():
    """p=30, 10 subjects of 100 rows, 60 population edges and 15 varying ones. Each score at its best of 12 settings."""
    scores = []
    for seed in range(10):
        settings = {"n_features": 30, "n_groups": 10, "degree": 4, "change_share": 0.25, "random_state": seed}
        cohort = jg.datasets.simulate(change="varying", **settings)
        truths = {"population": jg.datasets.simulate(change="shared", **settings).precision[0]}
        truths["variability"] = np.ptp(cohort.precision, axis=0)
        networks = [
            jg.MixedNeighborhoodSelection(lambda1=lambda1, lambda2=lambda2).fit(cohort.X, cohort.y).network_
            for lambda1, lambda2 in product([0.06, 0.08, 0.11, 0.13], [0.025, 0.035, 0.15])
        ]
        scores.append(
            [
                max(jg.datasets.recovery(truth, network.stack(part).to_dense()[0]).f1 for network in networks)
                for part, truth in truths.items()
            ]
        )
    header("F1 over 10 cohorts", "Mean", "Least")
    for title, column in zip(["Population edges", "Varying edges"], np.transpose(scores), strict=True):
        row(title, f"{column.mean():.2f}", f"{column.min():.2f}")


def run(data):
    _simone(data)
    print()
    _mixed(data)
    print()
    _recovery()
