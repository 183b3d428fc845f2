"""Turns the prox into an answer with exact zeros and ties, and proves how near the optimum that is.

The l1 term's subgradient and z, each inside its ball, give a dual feasible W. The duality gap is the
log-determinant's part, as for the edge penalties, plus what the penalty at Ω exceeds its inner product with them.
"""

import math

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime.lapack import log_determinant
from jointggm.solvers.glasso.certificate import LARGEST_ABSOLUTE, Certificate, gap_from_determinants, gap_from_residuals
from jointggm.solvers.nodes.prox import Dual, read_primal


def certify(dual: Dual, samples: Floats, weights: Floats) -> Certificate:
    precision = np.empty_like(samples)
    read_primal(dual, precision)
    _tie(dual, precision)
    subgradient = np.clip(dual.pull, -dual.l1, dual.l1)
    slack = (dual.l1 * np.abs(precision) - subgradient * precision).sum()
    for ends, z, mu in zip(dual.ends, dual.z, dual.mu, strict=True):
        z = z / max(_column_norms(z, 2 if dual.is_euclidean else 1).max() / dual.ball, 1.0)
        links = precision[ends[:, 0]] - precision[ends[:, 1]] if ends[0, 1] >= 0 else precision * (1 - np.eye(len(mu)))
        totals = np.add.outer(mu, mu)
        shares = np.divide(mu, totals, out=np.full_like(totals, 0.5), where=totals > 0.0)
        overlap = _column_norms(links * shares, 2 if dual.is_euclidean else np.inf).sum()
        slack += abs(2.0 * dual.ball * overlap - np.vdot(z, links))
        subgradient[ends[:, 0]] += z
        subgradient[ends[:, 1]] -= z * (ends[0, 1] >= 0)
    covariances, stack = samples + subgradient / weights[:, None, None], SparseStack.from_dense(precision)
    errors = precision @ covariances - np.eye(len(dual.l1))
    residuals = np.sqrt(np.abs(np.einsum("kij,kji->k", errors, errors)))
    if not residuals.max() < 0.5 or any(math.isnan(log_determinant(matrix.copy())) for matrix in covariances):
        stack, gap = gap_from_determinants(stack, covariances, weights)
        return Certificate(stack, gap + slack, math.inf)
    gap = gap_from_residuals(residuals, weights) + slack
    # The gap is at least w_k (δ − log(1 + δ)) at a distance δ in the metric of the optimum.
    distances = np.sqrt(2.0 * gap / weights) + 2.0 * gap / weights
    sizes = np.maximum(stack.diagonal, stack.diagonal * samples.diagonal(axis1=1, axis2=2)).max(axis=1)
    error = (distances * np.minimum(sizes, LARGEST_ABSOLUTE)).max() / (1.0 - distances.max())
    return Certificate(stack, gap, float(error) if distances.max() < 1.0 else math.inf)


def node_scores(dual: Dual) -> Floats:
    """The norm of each column of V, summed over the bundles."""
    scores: Floats = dual.mu.sum(axis=0) * (dual.ball if dual.is_euclidean else 1.0)
    return scores


def even_scores(precision: SparseStack, is_hub: bool) -> Floats:
    """The scores at q = 1, or with no penalty, where each entry may as well be split evenly between its nodes."""

    def sizes(values: Floats) -> Floats:
        ranks = 2 * np.arange(values.shape[1]) - (values.shape[1] - 1)
        totals: Floats = (
            np.abs(values).sum(axis=1) if is_hub else (np.sort(values) - values.min(axis=1)[:, None]) @ ranks
        )
        return totals

    own = sizes(precision.diagonal.T) * (not is_hub)
    return 0.5 * (own + np.bincount(precision.pairs.ravel(), sizes(precision.values).repeat(2), len(own)))


def _column_norms(links: Floats, order: float) -> Floats:
    norms: Floats = np.linalg.norm(links.reshape(-1, links.shape[-1]), order, axis=0)
    return norms


def _tie(dual: Dual, precision: Floats) -> None:
    """Between two nodes that are not chosen, a link is zero but for rounding."""
    for _ in range(len(precision)):  # A tie may pass along a chain of links.
        before = precision.copy()
        for ends, mu in zip(dual.ends, dual.mu, strict=True):
            is_tied = np.add.outer(mu, mu) == 0.0
            if ends[0, 1] < 0:
                np.copyto(precision, 0.0, where=is_tied & ~np.eye(len(mu), dtype=bool))
                return
            first, second = precision[ends[0, 0]], precision[ends[0, 1]]
            first[is_tied] = second[is_tied] = np.where(np.abs(first) <= np.abs(second), first, second)[is_tied]
        if np.array_equal(before, precision):
            return
