"""Differential CLIME: one linear program in the entries of Δ.

With R = S_0 Δ S_1 − (S_0 − S_1), it minimises Σ |Δ_ij| subject to ‖R‖∞ ≤ λ, or in the symmetric form
Σ_{i≤j} |Δ_ij| subject to ‖(R + R')/2‖∞ ≤ λ.
"""

import math

import numpy as np

from jointggm.arrays import Floats
from jointggm.runtime import memory
from jointggm.runtime.jit import kernel
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.clime import splitting
from jointggm.solvers.clime.outcome import Entries, Infeasible, rounded_up
from jointggm.solvers.clime.sandwich import Sandwich, multiply
from jointggm.solvers.simplex import engine
from jointggm.solvers.simplex.certificate import Certificate, certify, ray_bound
from jointggm.solvers.simplex.crossover import cross_over
from jointggm.solvers.simplex.engine import GAVE_UP, GROW, INFEASIBLE, MULTIPLY, OPTIMAL, advance
from jointggm.solvers.simplex.state import (
    PIVOTS,
    SENT,
    SIZE,
    Simplex,
    grown,
    make_constraints,
    make_simplex,
    positive_costs,
)


def solve_difference(
    operator: Sandwich,
    lambdas: Floats,
    weights: Floats | None,
    max_pivots: int,
    team: Team,
    progress: Progress = silent,
) -> list[Entries]:
    """The answer at each of the descending `lambdas`."""
    memory.require(
        40.0 * operator.case.nbytes, f"Differential CLIME on {len(operator.case):,} variables", "Fit fewer variables"
    )
    simplex = _make_simplex(operator, weights)
    answers = []
    for lambda1 in lambdas:
        simplex, outcome, bound = _solve(operator, simplex, lambda1, max_pivots, team)
        if outcome == INFEASIBLE:
            raise Infeasible(*_bracket(operator, weights, bound, team))
        answers.append(_answer(simplex, len(operator.case), outcome))
        if outcome == GAVE_UP:
            simplex = _make_simplex(operator, weights)
        progress(1.0 / len(lambdas))
    return answers


def _bracket(operator: Sandwich, weights: Floats | None, bound: float, team: Team) -> tuple[float, float]:
    """Raise `bound`, and solve a λ on the way down to it. Those just above it have the densest answers."""
    simplex = _make_simplex(operator, weights)
    solved = rounded_up(float(np.abs(simplex.rows.all.offsets).max()))
    while simplex.counters[SIZE] < 200:
        lambda1 = rounded_up(0.8 * solved + 0.2 * bound)
        if not lambda1 < 0.99 * solved:
            break
        simplex, outcome, needed = _solve(operator, simplex, lambda1, 2000, team)
        if outcome == OPTIMAL:
            solved = lambda1
        elif outcome == INFEASIBLE:
            simplex = _make_simplex(operator, weights)
            bound = max(needed, lambda1)
        else:
            break
    return bound, solved


def _make_simplex(operator: Sandwich, weights: Floats | None) -> Simplex:
    reference, case, symmetric = operator
    spreads = np.outer(reference.diagonal(), case.diagonal())
    used = np.where(np.tri(len(case), k=-1, dtype=bool) & symmetric, np.inf, 1.0)
    scales = ((0.5 * (spreads + spreads.T) if symmetric else spreads) ** -0.5).ravel()
    costs = used if weights is None else np.where(np.isinf(used), np.inf, positive_costs(weights))
    rows = make_constraints((reference - case).ravel(), used.ravel(), scales)
    return make_simplex(rows, make_constraints(np.zeros(used.size), costs.ravel(), scales))


def _solve(
    operator: Sandwich, simplex: Simplex, lambda1: float, max_pivots: int, team: Team
) -> tuple[Simplex, int, float]:
    """Also returns how it ended, and if in infeasibility, the λ that was proved needed."""
    request = _advance(operator, simplex, lambda1, max_pivots)
    spent = 0.0
    while request < OPTIMAL:
        team.check()
        if request < GROW:
            side = simplex.rows if request == MULTIPLY else simplex.columns
            count = simplex.counters[SENT]
            ids = simplex.sent_ids[:count]
            values = simplex.sent_values[:count]
            multiply(operator, ids, values, request != MULTIPLY, side.all.products, team)
        elif request == GROW:
            simplex = grown(simplex)
        else:
            spent += engine.PAUSE_EVERY
        # Once pivots have cost as much as a guess would, many more are likely to follow.
        if spent >= splitting.cost(operator):
            spent = -math.inf
            x, y, bound = _guess(operator, simplex, lambda1, team)
            if bound > lambda1:
                return simplex, INFEASIBLE, bound
            simplex = cross_over(operator, simplex, x.ravel(), y.ravel())
        request = _advance(operator, simplex, math.nan, max_pivots)
    return simplex, request, _conclude(simplex, np.empty(4)) if request == INFEASIBLE else 0.0


def _guess(operator: Sandwich, simplex: Simplex, lambda1: float, team: Team) -> splitting.Guess:
    costs = simplex.columns.all.limits.reshape(operator.case.shape)
    if not operator.symmetric:
        return splitting.approximate(operator, lambda1, costs, team)
    copies = 2.0 - np.eye(len(costs))  # How often the whole matrix holds each unknown and each constraint.
    x, y, bound = splitting.approximate(operator, lambda1, np.minimum(costs, costs.T) / copies, team)
    return splitting.Guess(np.triu(x), np.triu(y) * copies, bound)


def _answer(simplex: Simplex, size: int, outcome: int) -> Entries:
    report = np.empty(4)
    side = simplex.columns
    count = simplex.counters[SIZE]
    _conclude(simplex, report)
    ids = side.ids[side.slots[:count]]
    values = np.nan_to_num(side.values[:count] * side.all.scales[ids], posinf=0.0, neginf=0.0)
    rows, columns = np.divmod(ids[values != 0.0], size)
    certificate = Certificate(*np.where(outcome == GAVE_UP, np.inf, report).tolist())
    return Entries(
        np.zeros_like(rows), rows, columns, values[values != 0.0], certificate, int(simplex.counters[PIVOTS])
    )


@kernel
def _advance(operator: Sandwich, simplex: Simplex, new_lambda: float, max_pivots: int) -> int:
    """`new_lambda` is NaN to carry on."""
    if not math.isnan(new_lambda):
        engine.start(simplex, new_lambda)
    return advance(operator, simplex, max_pivots)


@kernel
def _conclude(simplex: Simplex, report: Floats) -> float:
    certify(simplex, report)
    return ray_bound(simplex)
