"""Counts, compositions and hidden factors: the default's edge F1, and the level of `compare` when depths differ

Counts are Poisson log-normal, with a typical count of 8 and uneven depths. Each F1 is a mean of 5 simulations.
"""

import numpy as np

import jointggm as jg
from benchmarks.harness import header, row

N_SPLITS = 100
# Each with the group that is split.
REAL = [("kang_pbmc first=60", 0), ("montgomery_pickrell first=100", 1), ("amgut", 1)]


def _f1(data, table, **settings):
    return jg.datasets.recovery(data.precision, jg.JointSpikeSlab(**settings).fit(table, data.y).network_).f1


def _pearson_residuals(counts):
    """Lause, Berens and Kobak (2021)."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    limit = len(counts) ** 0.5
    return np.clip((counts - expected) / np.sqrt(expected + expected**2 / 100.0), -limit, limit)


def _counts():
    header(
        "p=100, K=2, 400 rows each: s.d. of log expression, of log means", "Default", "Pearson residuals", "As they are"
    )
    for spread, range_of_means in [(0.5, 0.5), (0.5, 1.0), (0.7, 0.7), (1.0, 1.0)]:
        scores = []
        for seed in range(500, 505):
            data = jg.datasets.simulate(n_features=100, n_samples=400, random_state=seed)
            rng = np.random.default_rng(seed)
            logs = range_of_means * rng.normal(size=100) + spread * data.X / data.X.std(axis=0)
            counts = rng.poisson(8.0 * rng.lognormal(0.0, 0.5, (800, 1)) * np.exp(logs))
            plain = [_f1(data, table, data_type="continuous") for table in (_pearson_residuals(counts), counts)]
            scores.append([_f1(data, counts), *plain])
        row(f"{spread}, {range_of_means}", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def _compositions():
    header("Compositions, K=2", "True abundances", "Shares", "Centred log-ratios as they are")
    for size, n_rows in [(10, 500), (30, 200), (100, 400)]:
        scores = []
        for seed in range(500, 505):
            data = jg.datasets.simulate(n_features=size, n_samples=n_rows, random_state=seed)
            shares = np.exp(data.X) / np.exp(data.X).sum(axis=1, keepdims=True)
            ratios = data.X - data.X.mean(axis=1, keepdims=True)
            scores.append([_f1(data, data.X), _f1(data, shares), _f1(data, ratios, data_type="continuous")])
        row(f"p={size}, {n_rows} rows each", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def _hidden_factors():
    header("p=100, K=2, 400 rows each", "`hidden=0`", '`hidden="auto"`', "Principal components removed")
    for n_factors in (0, 3):
        scores = []
        for seed in range(500, 505):
            data = jg.datasets.simulate(n_features=100, n_samples=400, random_state=seed)
            rng = np.random.default_rng(seed)
            X = data.X + rng.normal(size=(800, n_factors)) @ rng.normal(0.0, 0.7, (n_factors, 100))
            standardised = (X - X.mean(axis=0)) / X.std(axis=0)
            directions = np.linalg.svd(standardised, full_matrices=False)[2][:n_factors]
            residuals = standardised - standardised @ directions.T @ directions
            scores.append([_f1(data, X), _f1(data, X, hidden="auto"), _f1(data, residuals)])
        row(f"{n_factors} hidden factors", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def _thinned_halves(data):
    header(f"One real group, half of it thinned to 10% to 60%, {N_SPLITS} times", "Rejected at 0.1", "As they are")
    for name, X, y, group in data.cases(REAL):
        counts = X[y == group].astype(int)
        rejected = []
        for seed in range(N_SPLITS):
            rng = np.random.default_rng([1, seed])
            is_thinned = rng.permutation(len(counts)) % 2 == 1
            table = rng.binomial(counts, np.where(is_thinned, rng.uniform(0.1, 0.6, len(counts)), 1.0)[:, None])
            tests = [
                jg.compare(table, is_thinned, data_type=kind, n_permutations=39, random_state=seed)
                for kind in ("counts", "continuous")
            ]
            rejected.append([test.p_value <= 0.1 for test in tests])
        row(name, *(f"{rate:.2f}" for rate in np.mean(rejected, axis=0)))


def run(data):
    _counts()
    print()
    _compositions()
    print()
    _hidden_factors()
    print()
    _thinned_halves(data)
