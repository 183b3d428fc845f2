"""Dense algebra on the basis. Large bases are bound by memory, so each pass over a matrix does all it can."""

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, inlined
from jointggm.runtime.simd import LANES, add_scaled, lane_sum, load, padded, splat, store


@inlined
def clear_tail(vector: Floats, size: int) -> None:
    """Zero the padding, which vector operations read."""
    store(vector, size, splat(0.0))


@compiled
def combine(matrix: Floats, factors: Floats, size: int, width: int, out: Floats) -> None:
    """``out = factors @ matrix`` on the first `size` rows and `width` columns."""
    clear_tail(factors, size)
    for i in range(0, width, LANES):
        store(out, i, splat(0.0))
    for n in range(0, size, 4):
        a = matrix[n]
        b = matrix[n + 1]
        c = matrix[n + 2]
        d = matrix[n + 3]
        fa = splat(factors[n])
        fb = splat(factors[n + 1])
        fc = splat(factors[n + 2])
        fd = splat(factors[n + 3])
        for i in range(0, width, LANES):
            store(out, i, load(out, i) + fa * load(a, i) + fb * load(b, i) + fc * load(c, i) + fd * load(d, i))


@compiled
def combine_three(matrix: Floats, factors: Floats, size: int, width: int, out: Floats) -> None:
    """`combine` for three rows of `factors` and `out`. Each block of the matrix is fetched once."""
    for r in range(3):
        clear_tail(factors[r], size)
        for i in range(0, width, LANES):
            store(out[r], i, splat(0.0))
    for n in range(0, size, 4):
        for i in range(0, width, LANES):
            a = load(matrix[n], i)
            b = load(matrix[n + 1], i)
            c = load(matrix[n + 2], i)
            d = load(matrix[n + 3], i)
            for r in range(3):
                f = factors[r]
                total = splat(f[n]) * a + splat(f[n + 1]) * b + splat(f[n + 2]) * c + splat(f[n + 3]) * d
                store(out[r], i, load(out[r], i) + total)


@compiled
def apply_three(matrix: Floats, vectors: Floats, size: int, out: Floats) -> None:
    """``out[r] = matrix @ vectors[r]`` for three vectors."""
    for r in range(3):
        clear_tail(vectors[r], size)
    for n in range(size):
        first = second = third = splat(0.0)
        for i in range(0, size, LANES):
            row = load(matrix[n], i)
            first = first + row * load(vectors[0], i)
            second = second + row * load(vectors[1], i)
            third = third + row * load(vectors[2], i)
        out[0, n] = lane_sum(first)
        out[1, n] = lane_sum(second)
        out[2, n] = lane_sum(third)


@compiled
def add_outer(matrix: Floats, factor: float, left: Floats, right: Floats, size: int, norms: Floats) -> None:
    """``matrix += factor * outer(left, right)``, leaving each row's squared length in `norms`."""
    clear_tail(right, size)
    for n in range(size):
        row = matrix[n]
        scale = splat(factor * left[n])
        squares = splat(0.0)
        for i in range(0, size, LANES):
            entries = load(row, i) + scale * load(right, i)
            store(row, i, entries)
            squares = squares + entries * entries
        norms[n] = lane_sum(squares)


@compiled
def transpose(matrix: Floats, size: int) -> None:
    for first in range(0, size, 16):
        for i in range(first, size):
            for j in range(first, min(first + 16, i)):
                matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]


@compiled
def invert_in_place(matrix: Floats, size: int, swaps: Ints) -> bool:
    """Gauss-Jordan elimination with partial pivoting. Returns False if the matrix is singular."""
    for n in range(size):
        best = n
        for i in range(n + 1, size):
            best = i if abs(matrix[i, n]) > abs(matrix[best, n]) else best
        pivot = matrix[best, n]
        swaps[n] = best
        if not abs(pivot) > 1e-14:
            return False
        matrix[best, n] = 1.0
        for j in range(size):
            matrix[best, j], matrix[n, j] = matrix[n, j], matrix[best, j] / pivot
        for i in range(size):
            if i != n:
                factor = matrix[i, n]
                matrix[i, n] = 0.0
                add_scaled(matrix[i], -factor, matrix[n], padded(size))
    for i in range(size):
        for n in range(size - 1, -1, -1):
            matrix[i, n], matrix[i, swaps[n]] = matrix[i, swaps[n]], matrix[i, n]
    return True
