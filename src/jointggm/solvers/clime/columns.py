"""CLIME and SIMULE: a linear program for each column of the precision matrices.

For column j, it minimises Σ_k ‖u_k‖₁ + ε K ‖s‖₁ subject to ‖S_k (u_k + s) − e_j‖∞ ≤ λ for every k.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, Ints
from jointggm.runtime import memory
from jointggm.runtime.jit import compiled, compiled_methods, inlined, kernel
from jointggm.runtime.simd import add_scaled, combine_rows, padded, padded_rows
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.solvers.clime.outcome import Entries, Infeasible, rounded_up
from jointggm.solvers.simplex import engine
from jointggm.solvers.simplex.certificate import Certificate, certify, ray_bound
from jointggm.solvers.simplex.engine import GAVE_UP, GROW, INFEASIBLE, MULTIPLY, OPTIMAL, PAUSE, advance
from jointggm.solvers.simplex.state import (
    PIVOTS,
    SENT,
    SIZE,
    WORK,
    Simplex,
    grown,
    make_constraints,
    make_simplex,
    positive_costs,
)

_PROBLEM, _POINT, _IS_BEGUN, _STORED = range(4)


@compiled_methods
class Blocks(NamedTuple):
    """Row ``k * width + i`` is constraint i of group k. The columns are u_1..u_K and then s, laid out alike."""

    covariances: Floats  # (K, p, width)

    def entry(self, row: int, column: int) -> float:
        n_groups, _, width = self.covariances.shape
        k, i = divmod(np.uint32(row), np.uint32(width))
        layer, j = divmod(np.uint32(column), np.uint32(width))
        return self.covariances[k, i, j] * ((layer == k) | (layer == n_groups))

    def partner(self, row: int, rank: int) -> int:
        n_groups, _, width = self.covariances.shape
        return n_groups * width + row % width if rank else row


class _Batch(NamedTuple):
    """Some columns to solve at each λ, and their results. The kernel can leave and resume at any point."""

    columns: Ints
    lambdas: Floats
    weights: Floats  # (p, p), or (1, p) if all columns have the same.
    shared_cost: float
    max_pivots: int
    cursor: Ints
    places: Ints  # (capacity, 3) Each non-zero's point, column of Ω, and column of A.
    values: Floats  # (capacity,)
    reports: Floats  # (columns, points, 5) The certificate, and the number of pivots.


def solve_columns(
    covariances: Floats,
    lambdas: Floats,
    epsilon: float | None,
    weights: Floats | None,
    max_pivots: int,
    team: Team,
    progress: Progress = silent,
) -> list[Entries]:
    """The answer at each of the descending `lambdas`. Layer K is the shared part, which no `epsilon` forbids."""
    size = covariances.shape[1]
    shares = team.split(partial(_solve_share, lambdas, epsilon, weights, max_pivots), covariances, size, progress)
    batches, bounds, served = zip(*(outcome for share in shares for outcome in share), strict=True)
    if max(bounds) > 0.0:
        raise Infeasible(max(bounds), max(served))
    return _collect(list(batches), padded(size))


def _solve_share(
    lambdas: Floats,
    epsilon: float | None,
    weights: Floats | None,
    max_pivots: int,
    covariances: Floats,
    share: Ints,
    team: Team,
    progress: Progress,
) -> list[tuple[_Batch, float, float]]:
    n_groups, size, _ = covariances.shape
    memory.require(covariances.nbytes, f"A linear program in {size:,} variables and {n_groups:,} groups")
    operator = Blocks(padded_rows(covariances))
    costs = np.ones((1, size)) if weights is None else positive_costs(weights)
    settings = costs, math.inf if epsilon is None else epsilon * n_groups
    team = team.for_work(5000.0 * size * n_groups)
    spare = [_make_simplex(operator) for _ in range(team.size)]

    def solve(columns: Ints) -> tuple[_Batch, float, float]:
        """Also the λ that its columns are known to need, and one that serves them."""
        simplex = spare.pop()
        bound = 0.0
        batch = _make_batch(columns, lambdas, *settings, max_pivots)
        while (request := _work_on_batch(operator, simplex, batch)) != OPTIMAL:
            team.check()
            if request == GROW:
                simplex = grown(simplex)
            elif request == INFEASIBLE:  # Go on, only to find a λ that works.
                bound = max(bound, batch.values[0])
                higher = rounded_up(1.03 * max(bound, batch.lambdas[batch.cursor[_POINT]]))
                batch = _make_batch(batch.columns[batch.cursor[_PROBLEM] :], np.array([higher]), *settings, max_pivots)
            elif batch.cursor[_STORED] + len(simplex.inverse) > len(batch.values):
                capacity = 2 * len(batch.values) + len(simplex.inverse)
                batch = batch._replace(
                    places=np.resize(batch.places, (capacity, 3)), values=np.resize(batch.values, capacity)
                )
        spare.append(simplex)
        progress(len(columns) / len(share))
        return batch, bound, batch.lambdas[-1]

    n_batches = max(2 * team.size, len(share) * size * n_groups // 50_000) if team.size > 1 or size > 200 else 1
    return team.map(solve, np.array_split(share, min(len(share), n_batches)))


def _make_simplex(operator: Blocks) -> Simplex:
    n_groups, size, width = operator.covariances.shape
    scales = np.ones((n_groups + 1, width))
    row_limits = np.full((n_groups, width), np.inf)
    scales[:-1, :size] = operator.covariances.diagonal(axis1=1, axis2=2) ** -0.5
    scales[-1] = scales[:-1].min(axis=0)
    row_limits[:, :size] = 1.0
    rows = make_constraints(np.zeros(row_limits.size), row_limits.ravel(), scales[:-1].ravel())
    return make_simplex(rows, make_constraints(np.zeros(scales.size), np.full(scales.size, np.inf), scales.ravel()))


def _make_batch(columns: Ints, lambdas: Floats, weights: Floats, shared_cost: float, max_pivots: int) -> _Batch:
    capacity = 256 + 16 * len(columns) * len(lambdas)
    places = np.empty((capacity, 3), dtype=np.int64)
    reports = np.zeros((len(columns), len(lambdas), 5))
    return _Batch(
        columns,
        lambdas,
        weights,
        shared_cost,
        max_pivots,
        np.zeros(4, dtype=np.int64),
        places,
        np.empty(capacity),
        reports,
    )


def _collect(batches: list[_Batch], width: int) -> list[Entries]:
    places = np.concatenate([batch.places[: batch.cursor[_STORED]] for batch in batches])
    values = np.concatenate([batch.values[: batch.cursor[_STORED]] for batch in batches])
    reports = np.concatenate([batch.reports for batch in batches])
    order = np.argsort(places[:, 0].astype(np.min_scalar_type(reports.shape[1])), kind="stable")
    points, columns, ids = places.T.take(order, axis=1)
    parts = [*np.divmod(ids, width), columns, values[order]]
    stops = np.searchsorted(points, np.arange(reports.shape[1] + 1))
    worst = reports.max(axis=0).tolist()
    totals = reports.sum(axis=0).tolist()
    return [
        Entries._make(
            [
                *(part[stops[n] : stops[n + 1]] for part in parts),
                Certificate._make([*worst[n][:3], totals[n][3]]),
                int(worst[n][4]),
            ]
        )
        for n in range(reports.shape[1])
    ]


@kernel
def _work_on_batch(operator: Blocks, simplex: Simplex, batch: _Batch) -> int:
    """`OPTIMAL` when the batch is done. After `INFEASIBLE`, ``batch.values[0]`` is the λ that was proved needed."""
    cursor = batch.cursor
    while cursor[_PROBLEM] < len(batch.columns):
        if cursor[_STORED] + len(simplex.inverse) > len(batch.values):
            return PAUSE
        if not cursor[_IS_BEGUN]:
            if cursor[_POINT] == 0:
                _pose(operator, simplex, batch, batch.columns[cursor[_PROBLEM]])
            engine.start(simplex, batch.lambdas[cursor[_POINT]])
            cursor[_IS_BEGUN] = True
        request = advance(operator, simplex, batch.max_pivots)
        if request < GROW:
            _multiply(operator, simplex, request == MULTIPLY)
        elif request == INFEASIBLE:
            batch.values[0] = ray_bound(simplex)
            return request
        elif request < OPTIMAL:
            return request
        else:
            _store(simplex, batch, request == GAVE_UP)
    return OPTIMAL


@inlined
def _pose(operator: Blocks, simplex: Simplex, batch: _Batch, j: int) -> None:
    n_groups, size, width = operator.covariances.shape
    engine.reset(simplex)
    simplex.rows.all.offsets[:] = 0.0
    weights = batch.weights[j % len(batch.weights)]
    costs = simplex.columns.all.limits
    for k in range(n_groups):
        simplex.rows.all.offsets[k * width + j] = 1.0
        for i in range(size):
            costs[k * width + i] = weights[i]
    if batch.shared_cost < math.inf:
        for i in range(size):
            costs[n_groups * width + i] = weights[i] * batch.shared_cost


@compiled
def _multiply(operator: Blocks, simplex: Simplex, by_x: bool) -> None:
    n_groups, _, width = operator.covariances.shape
    whole = simplex.rows.all if by_x else simplex.columns.all
    shared = simplex.columns.all.products[n_groups * width :]
    if not by_x:
        shared[:] = 0.0
    for k in range(n_groups):
        count = 0
        for n in range(simplex.counters[SENT]):
            layer, i = divmod(np.uint32(simplex.sent_ids[n]), np.uint32(width))
            if (layer == k) | (layer == n_groups):
                whole.candidates[count] = i
                whole.scores[count] = simplex.sent_values[n]
                count += 1
        combine_rows(operator.covariances[k], whole.candidates[:count], whole.scores, whole.products[k * width :])
        if not by_x:
            add_scaled(shared, 1.0, whole.products[k * width :], width)
    simplex.counters[WORK] += width * (simplex.counters[SENT] // 8 + n_groups)


@inlined
def _store(simplex: Simplex, batch: _Batch, failed: bool) -> None:
    cursor = batch.cursor
    columns = simplex.columns
    report = batch.reports[cursor[_PROBLEM], cursor[_POINT]]
    certify(simplex, report)
    report[4] = simplex.counters[PIVOTS]
    for n in range(simplex.counters[SIZE]):
        index = columns.ids[columns.slots[n]]
        place = batch.places[cursor[_STORED]]
        place[0] = cursor[_POINT]
        place[1] = batch.columns[cursor[_PROBLEM]]
        place[2] = index
        batch.values[cursor[_STORED]] = columns.values[n] * columns.all.scales[index]
        cursor[_STORED] += columns.values[n] != 0.0 and math.isfinite(columns.values[n])
    if failed:
        report[:4] = math.inf
        engine.reset(simplex)
    cursor[_POINT] = (cursor[_POINT] + 1) % len(batch.lambdas)
    cursor[_PROBLEM] += cursor[_POINT] == 0
    cursor[_IS_BEGUN] = False
