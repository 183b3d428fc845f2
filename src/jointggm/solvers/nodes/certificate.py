"""Turns the prox into an answer with exact zeros and ties, and a dual feasible W.

The l1 term's subgradient and z, each inside its ball, make up w (W − S). The duality gap is the log-determinant's
part, as for the edge penalties, plus the *slack*: what the penalty at Ω exceeds its inner product with them.
"""

import math

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.penalties.base import soft_threshold
from jointggm.runtime.jit import kernel
from jointggm.solvers.glasso.state import Block
from jointggm.solvers.nodes.ascent import Dual, column_norms, links_of


@kernel
def read_primal(dual: Dual, x: Floats) -> None:
    """`x` has a last column of zeros. Between two nodes that are not chosen, a link is made exactly zero."""
    for entry in range(len(x)):
        own = x[entry]
        i, j = dual.pairs[entry]
        for k in range(len(own) - 1):
            own[k] = dual.steps[k, entry] * soft_threshold(dual.pull[k, entry], dual.l1[entry])
        for _ in range(len(own)):  # A tie may pass along a chain of links.
            changed = False
            for link in range(len(dual.ends)):
                a, b = dual.ends[link]
                bundle = min(link, dual.mu.shape[1] - 1)
                if own[a] != own[b] and dual.mu[i, bundle] + dual.mu[j, bundle] == 0.0:
                    own[a] = own[b] = own[a] if (abs(own[a]), own[a]) < (abs(own[b]), own[b]) else own[b]
                    changed = True
            if not changed:
                break


@kernel
def fit_to_balls(dual: Dual, z: Floats, n_passes: int, norms: Floats) -> None:
    """Scale the columns of z until the chosen nodes' are on their balls, and then so that none is outside.

    For q = 2 that leaves a slack of the order of the square of the prox's error.
    """
    for bundle in range(dual.mu.shape[1]):
        for left in range(n_passes, -1, -1):
            column_norms(dual, z, bundle, norms)
            power = 0.75 if left else 1.0
            for j in range(len(norms)):
                is_moved = norms[j] > dual.ball or (left > 0 and norms[j] > 0.0 and dual.mu[j, bundle] > 0.0)
                norms[j] = (dual.ball / norms[j]) ** power if is_moved else 1.0
            for link in links_of(dual, bundle):
                for entry in range(len(dual.pairs)):
                    z[link, entry] *= norms[dual.pairs[entry, 0]] * norms[dual.pairs[entry, 1]]


@kernel
def slack(dual: Dual, x: Floats, z: Floats) -> float:
    """V gives each node its share μ_j / m of a link."""
    total = 0.0
    for bundle in range(dual.mu.shape[1]):
        mu = dual.mu[:, bundle]
        for j in range(len(mu)):
            norm = product = 0.0
            for link in links_of(dual, bundle):
                for place in range(dual.starts[j], dual.starts[j + 1]):
                    entry = dual.entries[place]
                    m = mu[j] + mu[dual.others[place]]
                    v = (x[entry, dual.ends[link, 0]] - x[entry, dual.ends[link, 1]]) * (mu[j] / m if m else 0.5)
                    norm = norm + v * v if dual.is_euclidean else max(norm, abs(v))
                    product += v * z[link, entry]
            total += 2.0 * abs(dual.ball * (math.sqrt(norm) if dual.is_euclidean else norm) - product)
    return total


@kernel
def write_dual(dual: Dual, x: Floats, z: Floats, block: Block, subgradient: Floats) -> None:
    """Off the list, Ω is zero and W is already within the l1 term's reach of S."""
    for entry in range(len(x)):
        i, j = dual.pairs[entry]
        l1 = dual.l1[entry]
        for k in range(len(block.weights)):
            subgradient[k] = math.copysign(l1, x[entry, k]) if x[entry, k] else min(max(dual.pull[k, entry], -l1), l1)
        for link in range(len(dual.ends)):
            subgradient[dual.ends[link, 0]] += z[link, entry]
            subgradient[dual.ends[link, 1]] -= z[link, entry]
        for k in range(len(block.weights)):
            value = block.samples[k, j, i] + subgradient[k] / block.weights[k]
            block.covariances[k, j, i] = block.covariances[k, i, j] = value
    for j in range(0 if block.fuse_diagonal else len(dual.mu)):
        for k in range(len(block.weights)):
            block.covariances[k, j, j] = block.samples[k, j, j]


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
