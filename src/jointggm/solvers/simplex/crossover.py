"""Starts the simplex method from an approximate answer."""

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import kernel
from jointggm.solvers.simplex import engine
from jointggm.solvers.simplex.basis import fill_line, update_slack, widen_limits
from jointggm.solvers.simplex.state import Operator, Simplex, grown
from jointggm.solvers.simplex.working_set import append


def cross_over(operator: Operator, simplex: Simplex, x: Floats, y: Floats) -> Simplex:
    """Make a basis of the largest entries of x and y that are independent, ready for `advance` at the same λ."""
    x = x / simplex.columns.all.scales
    y = y / simplex.rows.all.scales
    rows = np.flatnonzero(y)
    columns = np.flatnonzero(x)
    while max(len(rows), len(columns)) + 40 > len(simplex.inverse):
        simplex = grown(simplex)
    block = np.outer(simplex.rows.all.scales[rows], simplex.columns.all.scales[columns])
    _multiply_by_entries(operator, rows, columns, block)
    row_order, column_order, size = _independent(block, np.abs(y[rows]), np.abs(x[columns]))
    simplex.inverse[:size, :size] = np.linalg.inv(block[np.ix_(row_order[:size], column_order[:size])])
    _install(operator, simplex, rows[row_order], columns[column_order], size, y, x)
    return simplex


def _independent(block: Floats, row_sizes: Floats, column_sizes: Floats) -> tuple[Ints, Ints, int]:
    """Orders of the rows and of the columns that start with a well-conditioned square, and its size."""
    if not block.size:
        return np.arange(len(row_sizes)), np.arange(len(column_sizes)), 0
    weighted = block * np.sqrt(np.outer(row_sizes, column_sizes))
    triangle, columns = scipy.linalg.qr(weighted, mode="r", pivoting=True, check_finite=False)
    size = np.count_nonzero(np.abs(triangle.diagonal()) > 1e-7 * abs(triangle[0, 0]))
    places = scipy.linalg.lu(weighted[:, columns[:size]], p_indices=True, check_finite=False)[0]
    return np.argsort(places), columns, int(size)


@kernel
def _multiply_by_entries(operator: Operator, rows: Ints, columns: Ints, block: Floats) -> None:
    for m in range(len(rows)):
        for n in range(len(columns)):
            block[m, n] *= operator.entry(rows[m], columns[n])


@kernel
def _install(operator: Operator, simplex: Simplex, rows: Ints, columns: Ints, size: int, y: Floats, x: Floats) -> None:
    engine.reset(simplex)
    for side, ids, values in ((simplex.rows, rows, y), (simplex.columns, columns, x)):
        for n in range(len(ids)):
            append(side, ids[n])
            side.slots[n] = n
            side.values[n] = values[ids[n]]
            side.signs[n] = np.sign(values[ids[n]])
    for n in range(size):
        fill_line(operator, simplex.rows, rows[n], simplex.columns, 0, simplex.rows.lines[n])
        fill_line(operator, simplex.columns, columns[n], simplex.rows, 0, simplex.columns.lines[n])
    # With costs adjusted to fit it, the approximate y is this basis's own, and dual feasible.
    update_slack(simplex.columns, simplex.rows, size)
    widen_limits(simplex.rows, simplex.columns, size, 0.0, 0)
    engine.resume(simplex, size)
