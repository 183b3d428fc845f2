"""The default estimator: recovery, calibration, prediction, stability and speed

The sketch is prototype/learned_prior.py beside the --data folder. Times are CPU seconds on one thread.
--only picks tables by name. No constant of the estimator was chosen on the simulations of SHAPES.
"""

import sys
import time
import warnings
from importlib import import_module
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.covariance import ledoit_wolf
from sklearn.exceptions import ConvergenceWarning

import jointggm as jg
from benchmarks.harness import correlations, duration, header, peak_memory, row, times
from jointggm.datasets.graphs import GRAPHS

# The graph, p, each group's rows, and the share of its edges that each group has moved to other pairs.
SHAPES = [
    ("ring", 50, [120], 0.0),
    ("hub", 80, [150], 0.0),
    ("hub", 60, [70, 140], 0.1),
    ("block", 100, [100, 100], 0.3),
    ("ring", 120, [50, 90, 130], 0.0),
    ("lattice", 64, [200, 60, 100], 0.15),
    ("random", 300, [100, 150, 120], 0.1),
    ("block", 30, [80, 160, 40, 100], 0.5),
    ("random", 70, [60] * 6, 0.2),
    ("hub", 40, [40] * 5 + [80] * 5, 0.25),
]
INDEPENDENT_ROWS = [
    "hess_breast",
    "tcga_brca",
    "khan_srbct",
    "singh_prostate",
    "sachs",
    "sp500",
    "bfi",
    "montgomery_pickrell",
    "amgut",
    "autism_mixed",
]
_COUNTS = ("montgomery_pickrell", "amgut")


def _ring(size, degree, rng):
    return np.sort(np.column_stack([np.arange(size), (np.arange(size) + 1) % size]), axis=1)


def _simulation(graph, size, counts, moved, rng, is_drifting=False):
    """Unlike `jg.datasets.simulate`, groups also lose edges, weights vary threefold, and most are positive."""

    def weights(count):
        return rng.uniform(1.0, 3.0, count) * rng.choice([-1.0, 1.0], count, p=[0.7, 0.3])

    pairs = (GRAPHS | {"ring": _ring})[graph](size, 3.0, rng)
    base = np.zeros((size, size))
    base[*pairs.T] = weights(len(pairs))
    uppers = []
    for _ in counts:
        upper = (uppers[-1] if is_drifting and uppers else base) * (rng.random(base.shape) >= moved)
        gained = GRAPHS["random"](size, 2.0 * moved * len(pairs) / size, rng)
        upper[*gained.T] = weights(len(gained))
        uppers.append(upper)
    precision = np.array(uppers) + np.transpose(uppers, (0, 2, 1))
    degrees = np.count_nonzero(precision, axis=2).max(axis=0).clip(1)
    precision /= np.outer(degrees, degrees) ** 0.25
    precision = 0.85 * precision / -np.linalg.eigvalsh(precision).min() + np.eye(size)
    return *_draw(precision, counts, rng), precision


def _draw(precision, counts, rng):
    roots = np.linalg.inv(np.linalg.cholesky(precision))
    X = np.vstack([rng.normal(size=(n, len(root))) @ root for root, n in zip(roots, counts, strict=True)])
    return X, np.repeat(np.arange(len(counts)), counts)


def simulations(factor):
    """Five draws of each shape, with so many times its rows."""
    for n, (graph, size, counts, moved) in enumerate(SHAPES):
        rng = np.random.default_rng([9000, n])
        counts = [factor * count for count in counts]
        name = f"{graph} p={size} K={len(counts)} n={min(counts)}..{max(counts)}, {moved:.0%} moved"
        yield name, [_simulation(graph, size, counts, moved, rng) for _ in range(5)]


def study(folder):
    """Twenty draws at each disagreement of the jointGHS study."""
    rng = np.random.default_rng(9001)
    for level in range(0, 101, 20):
        files = [folder / "jointghs_study" / f"disagreement{level:03}_network{k}.csv" for k in (1, 2)]
        precision = np.array([pd.read_csv(file) for file in files]).round(9)
        yield f"{level}%", [(*_draw(precision, [50, 80], rng), precision) for _ in range(20)]


def _real(folder, name):
    """The complete rows. Counts are taken as logarithms."""
    table = pd.read_csv(folder / f"{name}.csv.gz").dropna()
    X = table.iloc[:, 1:].to_numpy(float)
    return np.log1p(X) if name in _COUNTS else X, pd.factorize(table["group"])[0]


def _fit(X, y, **options):
    return jg.JointSpikeSlab(data_type="continuous", autocorrelation=False, n_jobs=1, **options).fit(X, y)


def _sketch(folder):
    """A function of X and y, or None if the sketch is not there."""
    if folder is None or not (folder.parent / "prototype" / "learned_prior.py").is_file():
        return None
    sys.path.append(str(folder.parent / "prototype"))
    module = import_module("learned_prior")
    return lambda X, y: module.fit(correlations(X, y), np.bincount(y) - 1.0)


def _upper(matrices):
    return matrices[..., *np.triu_indices(matrices.shape[-1], 1)]


def _partial(precision):
    units = np.sqrt(precision.diagonal(axis1=1, axis2=2))
    return -_upper(precision / units[:, None] / units[:, :, None])


def accuracy(weights, precision):
    """The edges' F1, and the relative error of the weights, in which a missed edge counts in full."""
    truth = _partial(precision)
    f1 = 2 * np.count_nonzero(weights * truth) / (np.count_nonzero(weights) + np.count_nonzero(truth))
    return [f1, np.linalg.norm(weights - truth) / np.linalg.norm(truth)]


def _calibration(model, precision):
    """The claimed and true false discovery rates, and the intervals' coverage on selected edges and on true ones."""
    truth = _partial(precision)
    probability = _upper(model.edge_probability_)
    lower, upper = (_upper(model.network_.stack(bound).to_dense()) for bound in ("lower", "upper"))
    is_covered = (lower <= truth) & (truth <= upper)
    is_edge = probability >= 0.5
    parts = [1.0 - probability[is_edge], truth[is_edge] == 0.0, is_covered[is_edge], is_covered[truth != 0.0]]
    return [part.mean() for part in parts]


def _recovery_table(title, cases, sketch):
    rivals = ["sketch", "group lasso"]
    scores = [name for score in ("F1", "Error") for name in (score, *rivals)]
    header(title, *scores, "FDR claimed", "true", "Coverage, selected", "true edges")
    means = []
    for name, draws in cases:
        results = []
        for X, y, precision in draws:
            model = _fit(X, y)
            lasso = jg.JointGraphicalLasso(autocorrelation=False, n_jobs=1).fit(X, y)
            ours = accuracy(_upper(model.partial_correlation_), precision)
            sketched = accuracy(_partial(sketch(X, y).precision), precision) if sketch else [np.nan] * 2
            penalised = accuracy(_upper(lasso.partial_correlation_), precision)
            results.append([*np.transpose([ours, sketched, penalised]).ravel(), *_calibration(model, precision)])
        means.append(np.mean(results, axis=0))
        row(name, *(f"{score:.2f}" for score in means[-1]))
    row("Mean", *(f"{score:.3f}" for score in np.mean(means, axis=0)))
    print()


def _recovery(folder):
    sketch = _sketch(folder)
    _recovery_table("Few rows", simulations(1), sketch)
    _recovery_table("Three times the rows", simulations(3), sketch)
    if folder is not None:
        _recovery_table("jointGHS study, by disagreement", study(folder), sketch)


def _noise(folder):
    header("Noise, 20 draws each", "Draws with an edge", "Most pairs with one")
    rng = np.random.default_rng(9002)
    shapes = [(10, 2, 500), (25, 10, 40), (100, 3, 30), (30, 1, 20), (20, 100, 20), (1000, 2, 60)]
    kinds = {
        "normal": lambda shape: rng.normal(size=shape),
        "lognormal": lambda shape: rng.lognormal(size=shape),
        "Poisson(0.1)": lambda shape: rng.poisson(0.1, shape),
        "multivariate t(3)": lambda shape: rng.normal(size=shape) / np.sqrt(rng.chisquare(3, (shape[0], 1))),
    }
    for kind, draw in kinds.items():
        counts = []
        for size, n_groups, n_rows in shapes * 20:
            model = _fit(draw((n_groups * n_rows, size)), np.arange(n_groups).repeat(n_rows))
            counts.append(_upper(model.edge_probability_ >= 0.5).any(axis=0).sum())
        row(f"{kind}, {len(shapes)} shapes", f"{np.count_nonzero(counts)} of {len(counts)}", max(counts))


def _knowledge(folder):
    header("What is given, mean of 10 draws", "F1 without", "F1 with")
    rng = np.random.default_rng(9003)

    def gain(name, draws, options):
        scores = [
            [
                accuracy(_upper(_fit(X, labels, **own).partial_correlation_), precision)[0]
                for labels, own in options(y, precision)
            ]
            for X, y, precision in draws
        ]
        row(name, *(f"{score:.3f}" for score in np.mean(scores, axis=0)))

    def listed(hits, misses):
        def options(y, precision):
            is_listed = np.triu(rng.random(precision.shape[1:]) < np.where(precision.any(axis=0), hits, misses), 1)
            return [(y, {}), (y, {"penalty_weights": 1.0 - is_listed - is_listed.T})]

        return options

    def ordered(y, precision):
        return [(np.char.zfill(y.astype(str), 3) + "g", {}), (y, {})]  # Numbers as labels are taken as an order.

    draws = [_simulation("random", 80, [70, 70], 0.1, rng) for _ in range(10)]
    gain("Half of the edges, among as many other pairs", draws, listed(0.5, 0.025))
    gain("Pairs at random", draws, listed(0.05, 0.05))
    for name, is_drifting in [("The order of 12 groups that drift", True), ("An order that means nothing", False)]:
        gain(name, [_simulation("random", 50, [60] * 12, 0.1, rng, is_drifting) for _ in range(10)], ordered)


def _held_out(X, y, precisions):
    """R² of each standardised variable given the others, over five folds. `precisions` takes standardised rows."""
    rng = np.random.default_rng(9004)
    folds = np.empty(len(y), dtype=int)
    for k, count in enumerate(np.bincount(y)):
        folds[y == k] = rng.permutation(count) % 5
    squares = np.zeros(2)
    for fold in range(5):
        Z = np.empty_like(X)
        for k in np.unique(y):
            known = X[(y == k) & (folds != fold)]
            Z[y == k] = (X[y == k] - known.mean(axis=0)) / np.where(np.ptp(known, axis=0), known.std(axis=0), np.inf)
        for k, precision in enumerate(precisions(Z[folds != fold], y[folds != fold])):
            np.linalg.cholesky(precision)  # It must be positive definite.
            new = Z[(y == k) & (folds == fold)]
            squares += [np.sum((new @ precision / precision.diagonal()) ** 2), np.sum(new**2)]
    return 1.0 - squares[0] / squares[1]


def _prediction(folder):
    header("Held-out R²", "p", "Ours", "Ledoit-Wolf")
    for name in INDEPENDENT_ROWS:
        X, y = _real(folder, name)
        ours = _held_out(X, y, lambda X, y: _fit(X, y).precision_)
        theirs = _held_out(X, y, lambda X, y: (np.linalg.inv(ledoit_wolf(X[y == k])[0]) for k in np.unique(y)))
        row(name, X.shape[1], f"{ours:.3f}", f"{theirs:.3f}")


def _splits(folder):
    header("The largest group split 15 to 85, 10 times", "Edges shared", "least", "P(differ) > 0.9", "most")
    rng = np.random.default_rng(9005)
    for name in ("sachs", "sp500", "tcga_brca", "bfi"):
        X, y = _real(folder, name)
        X = X[y == np.bincount(y).argmax()]
        shares = []
        counts = []
        for _ in range(10):
            model = _fit(X, rng.permutation(len(X)) < 0.15 * len(X))
            is_edge = model.edge_probability_ >= 0.5
            shares.append(is_edge.all(axis=0).sum() / is_edge.any(axis=0).sum())
            counts.append(_upper(model.difference_probability_ > 0.9).sum())
        row(name, f"{np.mean(shares):.1%}", f"{min(shares):.1%}", np.mean(counts), max(counts))


def _stability(folder):
    header("Another seed and column order", "Edges at 0.7 or more", "Selected again", "Sweeps", "Time")
    for name in INDEPENDENT_ROWS:
        X, y = _real(folder, name)
        order = np.random.default_rng(9006).permutation(X.shape[1])
        started = time.process_time()
        model = _fit(X, y)
        seconds = time.process_time() - started
        k, i, j = np.nonzero(model.edge_probability_ >= 0.7)
        places = np.argsort(order)
        again = _fit(X[:, order], y, random_state=1).edge_probability_[k, places[i], places[j]] >= 0.5
        row(name, len(k) // 2, f"{again.mean():.1%}", model.n_iter_, duration(seconds))


def _ptsd(folder):
    matrices = np.array([pd.read_csv(folder / "fried_ptsd" / f"sample{k}.csv") for k in range(1, 5)])
    weights = _upper(jg.JointSpikeSlab().fit_covariances(matrices, [526, 365, 926, 965]).partial_correlation_)
    header("fried_ptsd", "Ours", "Published")
    likeness = sorted(spearmanr(*two)[0] for two in combinations(weights, 2))
    row("Rank correlations of the four networks", ", ".join(f"{value:.2f}" for value in likeness), "0.62 to 0.74")


def _cpu_time(work):
    """The least of as many runs as fit into two seconds."""
    seconds = []
    while sum(seconds) < 2.0:
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def _speed(folder):
    header("Simulation", "Ours", "Sketch", "Ratio")
    sketch = _sketch(folder)
    rng = np.random.default_rng(9007)
    for warm_up in filter(None, [_fit, sketch]):
        warm_up(*_simulation("ring", 10, [50, 50], 0.0, rng)[:2])
    for size, n_groups in [(100, 1), (100, 2), (100, 3), (1000, 2), (100, 20), (100, 80), (100, 320)]:
        X, y, _ = _simulation("random", size, [150] * n_groups, 0.3 / max(n_groups, 3), rng)
        ours = _cpu_time(lambda X=X, y=y: _fit(X, y))
        theirs = _cpu_time(lambda X=X, y=y: sketch(X, y)) if sketch and n_groups <= 20 else None
        cells = [duration(theirs), times(theirs / ours)] if theirs else ["", ""]
        row(f"p={size} K={n_groups} n=150", duration(ours), *cells)


def _scale(folder):
    header("200 unconnected networks of 100", "Time", "Memory", "F1", "FDR claimed", "true")
    rng = np.random.default_rng(9008)
    blocks, labels, truths = zip(*(_simulation("random", 100, [200, 200], 0.1, rng) for _ in range(200)), strict=True)
    X = np.hstack(blocks)
    models = []
    started = time.process_time()
    memory = peak_memory(lambda: models.append(_fit(X, labels[0])))
    seconds = time.process_time() - started
    probability = models[0].network_.stack("probability")
    i, j = probability.pairs.T
    is_edge = probability.values >= 0.5
    is_true = (np.array(truths)[i // 100, :, i % 100, j % 100] != 0.0) & (i // 100 == j // 100)[:, None]
    f1 = 2 * np.sum(is_edge & is_true) / (is_edge.sum() + np.count_nonzero(_upper(np.array(truths))))
    scores = [f1, np.mean(1.0 - probability.values[is_edge]), np.mean(~is_true[is_edge])]
    row("p=20,000 K=2 n=200", duration(seconds), memory, *(f"{score:.3f}" for score in scores))


def run(data):
    for category in (jg.EstimateWarning, ConvergenceWarning):
        warnings.simplefilter("ignore", category)
    tables = [_recovery, _noise, _knowledge, _speed, _scale]
    if data.folder is not None:
        tables += [_prediction, _splits, _stability, _ptsd]
    for table in tables:
        if data.only in table.__name__:
            table(data.folder)
            print()
