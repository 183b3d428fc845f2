"""Tries the quick method, and hands what that cannot prove to the sure one."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, SparseStack
from jointggm.runtime import memory
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.glasso.solve import iterate
from jointggm.solvers.glasso.start import scrambled
from jointggm.solvers.latent import splitting
from jointggm.solvers.latent.alternation import Alternation
from jointggm.solvers.latent.state import LatentProblem


class LatentSolution(NamedTuple):
    precision: SparseStack  # Ω
    loadings: Floats
    gap: float
    error: float  # A bound on the distance of each entry of Ω − L from the optimum.
    n_steps: int


def solve_latent(
    problem: LatentProblem,
    tol: float,
    max_steps: int,
    team: Team,
    start: SparseStack | None = None,
    progress: Progress = silent,
) -> LatentSolution:
    """`start` is an earlier Ω. No variable can be screened out, since the factors link them all."""
    order = scrambled(problem.covariances.shape[1])  # Neighbours in a file are often linked, which slows the sweeps.
    problem = problem._replace(
        covariances=problem.covariances.take(order, axis=1).take(order, axis=2),
        l1=problem.l1[np.ix_(order, order)] if isinstance(problem.l1, np.ndarray) else problem.l1,
    )
    solution = _solve(problem, tol, max_steps, team, start and start.restricted(order), progress)
    places = np.argsort(order)
    return solution._replace(precision=solution.precision.restricted(places), loadings=solution.loadings[:, places])


def _solve(
    problem: LatentProblem, tol: float, max_steps: int, team: Team, start: SparseStack | None, progress: Progress
) -> LatentSolution:
    quick = Alternation(problem, start, team)
    certificate, n_quick = iterate(quick, tol, max_steps, team, progress)
    if certificate is not None and (certificate.error <= tol or n_quick == max_steps):
        return LatentSolution(certificate.precision, quick.loadings, certificate.gap, certificate.error, n_quick)
    if certificate is not None and certificate.gap < np.inf:
        start = certificate.precision
    del quick
    sure = splitting.Splitting(problem, start, team)
    certificate, n_sure = iterate(sure, tol, max_steps - n_quick, team, silent)
    if certificate is None:
        raise np.linalg.LinAlgError("The iterates overflowed.")
    return LatentSolution(certificate.precision, sure.loadings, certificate.gap, certificate.error, n_quick + n_sure)


def require_room(n_groups: int, size: int) -> None:
    n_copies = 4 * splitting.MEMORY + 24
    job = f"A fit of hidden factors to {size:,} variables in {n_groups:,} groups"
    memory.require(8.0 * n_copies * n_groups * size**2, job, "Fit fewer variables")
