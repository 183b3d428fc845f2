"""Prior knowledge about pairs, and how much it turns out to be worth.

A pair's log odds gain a slope times the rank of its weight, and a further step if the weight is 0. Both are fitted to
the edges that the chains draw, so weights that say nothing about the edges change nothing.
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from jointggm.arrays import Floats, Ints

_MOST_LEVELS = 32
_PRIOR_VARIANCE = 4.0  # Of the slope and the step.


class Knowledge:
    """The pairs are sorted into levels: 0 for the known edges, then by rising weight, and last the forbidden ones."""

    def __init__(self, weights: Floats) -> None:
        is_pair = ~np.tri(len(weights), dtype=bool)
        graded = weights[is_pair & np.isfinite(weights) & (weights > 0.0)]
        shares = np.linspace(0.0, 1.0, _MOST_LEVELS + 1)
        values = np.unique(graded)
        if len(values) > _MOST_LEVELS:
            values = np.unique(np.quantile(graded, shares, method="lower"))
        bounds = np.concatenate([[0.0], values])
        self.levels = np.searchsorted(bounds, weights).astype(np.uint8)
        self.levels[np.isinf(weights)] = len(bounds)
        self.n_pairs = np.bincount(self.levels[is_pair], minlength=len(bounds) + 1)[:-1]
        ranks = (np.cumsum(self.n_pairs) - 0.5 * self.n_pairs) / max(self.n_pairs.sum(), 1)
        self._features = np.column_stack([np.ones(len(bounds)), 1.0 - 2.0 * ranks, bounds == 0.0])
        self._coefficients = np.zeros(3)
        self.log_odds = np.append(np.zeros(len(bounds)), -np.inf)  # By level, beside those of the average pair.

    def level_of(self, pairs: Ints) -> Any:
        return self.levels[pairs[:, 0], pairs[:, 1]]

    def of_tile(self, rows: slice, columns: slice) -> Floats:
        return self.log_odds[self.levels[rows, columns]]

    def learn(self, n_edges: Floats) -> None:
        """Fit a logistic regression to the number of edges at each level."""
        n_edges = n_edges[:-1]
        density = (n_edges.sum() + 0.5) / (self.n_pairs.sum() + 1.0)
        for _ in range(5):
            chances = expit(logit(density) + self._features @ self._coefficients)
            gradient = self._features.T @ (n_edges - self.n_pairs * chances) - self._coefficients / _PRIOR_VARIANCE
            information = self._features.T * (self.n_pairs * chances * (1.0 - chances)) @ self._features
            step = np.linalg.solve(information + np.eye(3) / _PRIOR_VARIANCE, gradient)
            self._coefficients += step / max(np.abs(step).max(), 1.0)
        self.log_odds[:-1] = self._features @ self._coefficients

    @property
    def odds_ratio(self) -> float:
        """The prior odds of the pairs with the lowest weight, over those of the pairs with the highest."""
        used = self.log_odds[:-1][self.n_pairs > 0]
        return float(np.exp(used[0] - used[-1])) if len(used) else 1.0
