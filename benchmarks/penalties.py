"""The other penalties, against our own group penalty at as many edges and linked pairs"""

import jointggm as jg
from benchmarks.harness import best_time, bisect, duration, header, n_edges, row

CASES = [
    ("cni_adhd_subjects", "fused", 0.2, 0.002),
    ("cni_adhd_subjects", "fused", 0.1, 0.01),
    ("lattice p=100 K=40 n=100", "fused", 0.1, 0.003),
    ("random p=300 K=40 n=150", "fused", 0.08, 0.005),
    ("cni_adhd_subjects", "cooperative", 0.1, 0.3),
    ("sp500", "cooperative", 0.3, 0.1),
    ("hub p=500 K=2 n=250", "cooperative", 0.08, 0.05),
]


def _group_model_like(network, X, y):
    """The group penalty with about as many edges, spread over about as many pairs."""

    def edges_for(ratio):
        def fit(lambda1):
            return jg.JointGraphicalLasso(lambda1=lambda1, lambda2=ratio * lambda1, tol=0.1).fit(X, y)

        return bisect(fit, lambda model: n_edges(model.network_) / n_edges(network), 0.01, 2.0)

    return bisect(edges_for, lambda model: len(model.network_.pairs) / len(network.pairs), 0.1, 50.0).set_params(
        tol=1e-3
    )


def run(data):
    header(
        "Data", "Penalty", "λ1, λ2", "Edges, pairs", "Time", "Group penalty's edges, pairs", "Time", "Ratio of times"
    )
    for name, X, y, penalty, lambda1, lambda2 in data.cases(CASES):
        model = jg.JointGraphicalLasso(penalty=penalty, lambda1=lambda1, lambda2=lambda2).fit(X, y)
        models = model, _group_model_like(model.network_, X, y)
        ours, base = (best_time(lambda m=m, X=X, y=y: m.fit(X, y)) for m in models)
        sizes = [f"{n_edges(m.network_):,}, {len(m.network_.pairs):,}" for m in models]
        row(
            name,
            penalty,
            f"{lambda1}, {lambda2}",
            sizes[0],
            duration(ours),
            sizes[1],
            duration(base),
            f"{ours / base:.1f}",
        )
