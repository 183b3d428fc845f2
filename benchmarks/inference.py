"""`compare` and the bootstrap: false alarms, power and speed

Rates are at the level 0.1. A real group is split at random, 30 to 70.
"""

import time

import numpy as np
from scipy.stats import false_discovery_control, norm

import jointggm as jg
from benchmarks.harness import duration, header, row

LEVEL = 0.1
N_DRAWS = 200
REAL = [("tcga_brca", 1), ("sp500 first=150", 0), ("sachs", 1), ("bfi", 0)]


def _compare(X, y, seed, **settings):
    return jg.compare(X, y, alpha=LEVEL, n_permutations=99, random_state=seed, **settings)


def _simulated(size, counts, tails=None):
    def draw(rng):
        X, y, *_ = jg.datasets.simulate(
            n_features=size, n_groups=len(counts), n_samples=counts, change="shared", random_state=rng
        )
        return X / np.sqrt(rng.chisquare(tails, (len(X), 1))) if tails else X, y

    return draw


def _null(data):
    header(f"No difference, {N_DRAWS} draws", "Any discovery", "Global test")
    cases = {
        "Gaussian, p=20, n=200 and 200": _simulated(20, [200, 200]),
        "t with 3 degrees of freedom, p=30, n=60 and 240": _simulated(30, [60, 240], tails=3),
        "Gaussian, p=100, n=25 and 75": _simulated(100, [25, 75]),
        "Gaussian, p=30, four groups of 30 to 120": _simulated(30, [30, 60, 90, 120]),
    }
    for name, X, y, group in data.cases(REAL):
        cases[name] = lambda rng, rows=X[y == group]: (rng.permutation(rows), np.arange(len(rows)) < 0.3 * len(rows))
    for name, draw in cases.items():
        results = [_compare(*draw(np.random.default_rng(seed)), seed) for seed in range(N_DRAWS)]
        rates = np.mean([[result.info["n_differences"] > 0, result.p_value <= LEVEL] for result in results], axis=0)
        row(name, *(f"{rate:.2f}" for rate in rates))


def planted(size, n_rows, change, rng):
    """Ten disjoint pairs differ by `change` in partial correlation, on a shared chain. Also their names."""
    precision = np.tile(np.eye(size) + 0.15 * (np.eye(size, k=1) + np.eye(size, k=-1)), (2, 1, 1))
    i = np.arange(10) * (size // 20)
    j = np.arange(10) * (size // 20) + size // 2
    precision[1, i, j] = precision[1, j, i] = change
    X = np.vstack([rng.multivariate_normal(np.zeros(size), np.linalg.inv(matrix), n_rows) for matrix in precision])
    return X, np.repeat([0, 1], n_rows), {(f"x{a}", f"x{b}") for a, b in zip(i, j, strict=True)}


def _fisher(X, y):
    i, j = np.triu_indices(X.shape[1], 1)
    inverses = [np.linalg.inv(np.cov(X[y == k].T)) for k in (0, 1)]
    first, second = (np.arctanh(matrix[i, j] / np.sqrt(matrix[i, i] * matrix[j, j])) for matrix in inverses)
    p_values = 2 * norm.sf(np.abs(first - second) / np.sqrt(2 / (len(X) / 2 - X.shape[1] - 1)))
    return {(f"x{a}", f"x{b}") for a, b, q in zip(i, j, false_discovery_control(p_values), strict=True) if q <= LEVEL}


def _power():
    header("Ten changed pairs, 30 draws", "False discovery rate", "Power", "Power on exp(X)", "Power of Fisher's z")
    for size, n_rows, change in [(20, 400, 0.22), (40, 300, 0.3), (200, 150, 0.5)]:
        figures = []
        for seed in range(30):
            X, y, truth = planted(size, n_rows, change, np.random.default_rng(seed))
            tables = [_compare(rows, y, seed).edges.query(f"q_value <= {LEVEL}") for rows in (X, np.exp(X))]
            found = [set(zip(table["source"], table["target"], strict=True)) for table in tables]
            found += [_fisher(X, y)] if n_rows > size else []
            figures.append([len(found[0] - truth) / max(len(found[0]), 1), *(len(some & truth) / 10 for some in found)])
        means = [f"{mean:.2f}" for mean in np.mean(figures, axis=0)]
        row(f"p={size}, n={n_rows} each, change {change}", *[*means, ""][:4])


def _once(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _speed(data):
    header("Job", "Time")
    for name, X, y in data.cases([("tcga_brca",), ("random p=2000 K=2 n=150",)]):
        row(f"`compare`, {name}", duration(_once(lambda X=X, y=y: jg.compare(X, y).edges)))
    for name, X, y in data.cases([("bfi",)]):
        model = jg.JointGraphicalLasso(lambda1=0.03, lambda2=0.03).fit(X, y)
        rng = np.random.default_rng(0)
        together = _once(lambda m=model, X=X, y=y: m.bootstrap(X, y, 1000))
        draws = rng.integers(len(X), size=(1000, len(X)))
        apart = _once(lambda m=model, X=X, y=y, draws=draws: [m.fit(X[rows], y[rows]) for rows in draws])
        row(
            f"1,000 bootstrap fits, {name}",
            f"{duration(together)}, which is {together / apart:.2f} of 1,000 calls of `fit`",
        )


def run(data):
    if not data.only:
        _null(data)
        print()
        _power()
        print()
    _speed(data)
