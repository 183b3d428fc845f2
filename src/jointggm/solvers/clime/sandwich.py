"""The operator of differential CLIME, Δ ↦ S_0 Δ S_1, whose p² × p² matrix is never formed."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled_methods
from jointggm.runtime.threads import Team


@compiled_methods
class Sandwich(NamedTuple):
    """Row and column ``a * p + b`` belong to entry (a, b). The symmetric form uses only a ≤ b."""

    reference: Floats
    case: Floats
    symmetric: bool

    def entry(self, row: int, column: int) -> float:
        left = self.reference
        right = self.case
        size = np.uint32(len(self.case))
        a, b = divmod(np.uint32(row), size)
        c, d = divmod(np.uint32(column), size)
        plain = left[a, c] * right[b, d]
        if not self.symmetric:
            return plain
        total = plain + left[a, d] * right[b, c] + left[b, c] * right[a, d] + left[b, d] * right[a, c]
        return total * (0.25 if c == d else 0.5)

    def partner(self, row: int, rank: int) -> int:
        return row


def multiply(operator: Sandwich, ids: Ints, values: Floats, transposed: bool, out: Floats, team: Team) -> None:
    """Both products are S_0 M S_1 for a sparse M, of which only the rows in use need a dense product."""
    size = len(operator.case)
    rows, columns = np.divmod(ids, size)
    if operator.symmetric:
        values = np.tile(values * (0.5 if transposed else np.where(rows == columns, 0.25, 0.5)), 2)
        rows, columns = np.append(rows, columns), np.append(columns, rows)
    used, rows = np.unique(rows, return_inverse=True)
    inner = scipy.sparse.coo_array((values, (rows, columns)), shape=(len(used), size)) @ operator.case
    left = operator.reference[used].T
    products = out.reshape(size, size)
    team = team.for_work(0.02 * size * inner.size)
    stops = np.linspace(0, size, team.size + 1, dtype=int)
    team.run(lambda n: np.matmul(left[stops[n] : stops[n + 1]], inner, out=products[stops[n] : stops[n + 1]]))
    if operator.symmetric:
        products += products.T.copy()
        products[np.diag_indices(size)] *= 0.5 if transposed else 1.0
