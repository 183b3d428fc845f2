"""Groups that differ in known pairs, and the plain estimate to check against."""

import numpy as np


def planted(size, n_rows, change, seed, n_groups=2):
    precision, rng = (
        np.tile(np.eye(size) + 0.15 * (np.eye(size, k=1) + np.eye(size, k=-1)), (n_groups, 1, 1)),
        np.random.default_rng(seed),
    )
    i = np.arange(0, size // 2, max(size // 20, 2))
    precision[-1, i, i + size // 2] = precision[-1, i + size // 2, i] = -change
    X = np.vstack([rng.multivariate_normal(np.zeros(size), np.linalg.inv(matrix), n_rows) for matrix in precision])
    return X, np.repeat(range(n_groups), n_rows), {(f"x{n}", f"x{n + size // 2}") for n in i}


def partial_correlations(rows):
    inverse = np.linalg.inv(np.cov(rows.T))
    return -inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
