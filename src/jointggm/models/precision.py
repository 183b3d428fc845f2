"""Networks from precision matrices, and their refit by maximum likelihood."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.correlations.gram import block
from jointggm.data.groups import plain_labels
from jointggm.data.summary import Summary
from jointggm.errors import NoEstimate
from jointggm.models.base import network_by_group
from jointggm.results.network import Network
from jointggm.results.records import Certificate, Record
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.newton import MOST_ENTRIES, solve_by_newton
from jointggm.solvers.glasso.solve import Solution, Unbounded, solve_on_support
from jointggm.solvers.sparse import which_are_definite

_REFIT_TOL = 1e-4
_REFIT_SWEEPS = 500


def precision_network(
    summary: Summary,
    record: Record,
    precision: SparseStack,
    parts: Mapping[str, SparseStack] | None = None,
    node_values: Mapping[str, Floats] | None = None,
) -> Network:
    """`parts` are further matrices on the same pairs."""
    # Where an indefinite estimate's diagonal is not positive, the least that a true one can be stands in.
    diagonal = np.where(precision.diagonal > 0.0, precision.diagonal, 1.0 / summary.variances)
    weights = 0.0 - precision.rescaled(diagonal**-0.5).values  # Negation would write -0.0.
    stacks = {"precision": precision, **(parts or {})}
    edge_values = {name: stack.values for name, stack in stacks.items()}
    diagonals = {name: stack.diagonal for name, stack in stacks.items()}
    return network_by_group(
        summary, record, precision.pairs, weights, edge_values, {**diagonals, **(node_values or {})}
    )


def with_definiteness(certificate: Certificate, precision: SparseStack, summary: Summary) -> Certificate:
    """For an estimate that need not be positive definite."""
    labels = plain_labels(summary.groups.labels)
    failing = tuple(label for label, holds in zip(labels, which_are_definite(precision), strict=True) if not holds)
    return replace(certificate, positive_definite=not failing, indefinite_groups=failing)


def maximum_likelihood(summary: Summary, network: Network, team: Team) -> tuple[SparseStack, Certificate]:
    """Each group's on its own edges, which frees any that were fused."""
    fits = [_fit_group(summary, network, k, team) for k in range(summary.n_groups)]
    key = [len(summary.variables), 1]
    values = np.zeros(network.weights.shape)
    for k, fit in enumerate(fits):
        values[np.searchsorted(network.pairs @ key, fit.precision.pairs @ key), k] = fit.precision.values[:, 0]
    diagonal = np.vstack([fit.precision.diagonal for fit in fits])
    error = max(fit.error for fit in fits)
    certificate = Certificate(
        converged=error <= 10.0 * _REFIT_TOL,
        n_iter=max(fit.n_sweeps for fit in fits),
        dual_gap=sum(fit.gap for fit in fits),
        error_bound=error,
    )
    return SparseStack(network.pairs, values, diagonal), certificate


def _fit_group(summary: Summary, network: Network, k: int, team: Team) -> Solution:
    """By coordinate descent, which is quick, or where that stalls by Newton's method."""
    edges = network.pairs[network.weights[:, k] != 0.0]
    fit = None
    with suppress(Unbounded):
        fit = solve_on_support(summary.source, k, edges, _REFIT_TOL, _REFIT_SWEEPS, team)
    if fit is None or fit.error > _REFIT_TOL:
        fit = _by_newton(summary, edges, k, team) or fit
    if fit is None or fit.error == math.inf:
        raise NoEstimate(
            f"Without shrinkage, no estimate was found for group {str(summary.groups.labels[k])!r}: its rows may be "
            "too few or too dependent for these edges. Raise `lambda1`, or do without `refit`."
        )
    return fit


def _by_newton(summary: Summary, edges: Ints, k: int, team: Team) -> Solution | None:
    linked, places = np.unique(edges, return_inverse=True)
    if not 0 < len(linked) + len(edges) <= MOST_ENTRIES:
        return None
    fit = solve_by_newton(block(summary.source, linked)[k], places.reshape(-1, 2), _REFIT_TOL, team)
    if fit is None:
        return None
    diagonal = 1.0 / summary.variances[k : k + 1]
    diagonal[:, linked] = fit.precision.diagonal
    return fit._replace(precision=SparseStack(linked[fit.precision.pairs], fit.precision.values, diagonal))
