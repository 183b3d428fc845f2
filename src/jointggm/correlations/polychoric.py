"""The correlation of the Gaussian variables that ordinal answers cut into categories (Olsson's two steps)."""

import numpy as np
from scipy.special import ndtr, ndtri

from jointggm.arrays import Floats, Ints
from jointggm.correlations.ranks import Ranking
from jointggm.runtime.threads import Team

MAX_CATEGORIES = 12  # A variable with more values is cut at its quantiles.
_LARGEST_ANGLE = np.arcsin(0.999)
_FAR = 9.0  # Stands for an infinite threshold.
_LONGEST_STEP = 0.35
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


def polychoric(ranking: Ranking, team: Team) -> tuple[Floats, Floats]:
    """Also each variable's reliability: the share of its latent variance that the categories keep."""
    is_fine = (ranking.levels.max(axis=1, keepdims=True) >= MAX_CATEGORIES) & (ranking.levels >= 0)
    levels = np.where(is_fine, (ranking.quantiles * MAX_CATEGORIES).astype(int), ranking.levels)
    size, n_rows = levels.shape
    height = max(int(levels.max()) + 1, 1)
    answers = (levels[:, None] == np.arange(height)[:, None]).astype(np.float32)
    totals = answers.sum(axis=2, dtype=float)
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1.0)
    cuts = ndtri(np.pad(shares.cumsum(axis=1), [(0, 0), (1, 0)]).round(12).clip(0.0, 1.0)).clip(-_FAR, _FAR)
    correlations = np.zeros((size, size))

    def fill_rows(columns: Ints) -> None:
        first = columns[0]
        stop = columns[-1] + 1
        tables = answers[first:stop].reshape(-1, n_rows) @ answers[:stop].reshape(-1, n_rows).T
        i, j = np.nonzero(np.tri(stop, k=-1, dtype=bool)[first:])
        counts = tables.reshape(-1, height, stop, height)[i, :, j].astype(float)
        correlations[first + i, j] = np.sin(_best_angles(counts, cuts[first + i, :, None], cuts[j, None]))

    team.map(fill_rows, np.array_split(np.arange(size), min(size, 1 + size * size // 1500))[::-1])
    means = np.diff(np.exp(-0.5 * cuts**2), axis=1) ** 2 / (2.0 * np.pi)
    return correlations + correlations.T, (means / np.maximum(shares, 1e-12)).sum(axis=1)


def _best_angles(counts: Floats, rows: Floats, columns: Floats) -> Floats:
    """Safeguarded Newton steps in the angle arcsin ρ. Each adds its stretch of Plackett's integral to the cells."""
    angles = np.zeros(len(counts))
    live = np.arange(len(counts))
    low = np.full(len(counts), -_LARGEST_ANGLE)
    high = np.full(len(counts), _LARGEST_ANGLE)
    cells = _cells(ndtr(rows) * ndtr(columns))
    squares = 0.5 * (rows**2 + columns**2)
    cross = rows * columns
    squares = squares[:, 1:-1, 1:-1]
    cross = cross[:, 1:-1, 1:-1]
    for _ in range(50):
        at = angles[live]
        density = _density(at, squares, cross)
        sine = np.sin(at)[:, None, None]
        cosine = np.cos(at)[:, None, None]
        density_slope = density * (cross * (1.0 + sine**2) - 2.0 * sine * squares) / cosine**3
        inverse = 1.0 / np.maximum(cells, 1e-9)
        ratios = _cells(_framed(density)) * inverse
        slope = np.einsum("nab,nab->n", counts, ratios)
        curvature = np.einsum("nab,nab->n", counts, ratios**2 - _cells(_framed(density_slope)) * inverse)
        low = np.where(slope > 0.0, at, low)
        high = np.where(slope < 0.0, at, high)
        longest = _LONGEST_STEP * np.cos(at)
        target = at + (slope / np.maximum(curvature, 1e-12)).clip(-longest, longest)
        step = np.where((low <= target) & (target <= high), target, 0.5 * (low + high)) - at
        angles[live] += step
        going = np.abs(step) > 1e-4
        if not going.any():
            break
        live, at, step, low, high, cells, counts, squares, cross = (
            part[going] for part in (live, at, step, low, high, cells, counts, squares, cross)
        )
        nodes = zip(0.5 * (_NODES + 1.0), 0.5 * _WEIGHTS, strict=True)
        gained = sum(weight * _density(at + node * step, squares, cross) for node, weight in nodes)
        cells += _cells(_framed(step[:, None, None] * gained))
    return angles


def _density(angles: Floats, squares: Floats, cross: Floats) -> Floats:
    """The derivative of the bivariate normal distribution function by the angle."""
    exponents = (cross * np.sin(angles)[:, None, None] - squares) / np.cos(angles)[:, None, None] ** 2
    density: Floats = np.exp(np.maximum(exponents, -60.0)) / (2.0 * np.pi)
    return density


def _framed(corners: Floats) -> Floats:
    return np.pad(corners, [(0, 0), (1, 1), (1, 1)])


def _cells(corners: Floats) -> Floats:
    return np.diff(np.diff(corners, axis=1), axis=2)
