"""Eight doubles at a time, for compiled code.

The solvers' inner loops are 10 to 100 elements long. At that length the set-up and the scalar tail of an
automatically vectorised loop cost more than its body, so hot rows are padded to a multiple of `LANES` and
use these operations. LLVM lowers them to whatever vector width the processor has.

A vector supports ``+``, ``-``, ``*`` and ``/``. `load` and `store` check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from jointggm.arrays import Floats, Ints
from jointggm.runtime.jit import compiled, inlined

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FLAGS = ("contract",)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="jointggm.vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """The vector at flat position `start` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_vector(array, types.intp), generate) if _is_contiguous(array) else None


@intrinsic
def store(typing_context: Any, array: Any, start: Any, value: Any) -> Any:
    """Write a vector at flat position `start` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(array, types.intp, _vector), generate) if _is_contiguous(array) else None


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes))


@intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    """A vector with one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), arguments[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector(types.float64), generate


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _lanewise(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(typing_context: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda context, builder, signature, pair: combine(builder, *pair)

    return operation


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        for distance in (4, 2, 1):
            partners = _shuffle(builder, vector, [lane ^ distance for lane in range(LANES)])
            vector = combine(builder, vector, partners)
        return builder.extract_element(vector, ir.IntType(32)(0))

    @intrinsic
    def operation(typing_context: Any, vector: Any) -> Any:
        return types.float64(_vector), generate

    return operation


maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))
exceeds = _lanewise(lambda builder, left, right: builder.uitofp(builder.fcmp_ordered(">", left, right), _VECTOR))
lane_max = _across_lanes(_larger)
lane_sum = _across_lanes(lambda builder, left, right: builder.fadd(left, right))


def _overload_operator(function: Callable[..., Any], instruction: str) -> None:
    operation = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FLAGS))

    @overload(function, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's very signature.
        return (lambda left, right: operation(left, right)) if left == right == _vector else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


def _call(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f64"), [vector])


def _exponential(builder: Any, vector: Any) -> Any:
    """2ⁿ exp(r), with n whole and |r| ≤ log(2) / 2. LLVM's own would call the C library for each lane."""

    def constant(number: float) -> Any:
        return ir.Constant(_VECTOR, [number] * LANES)

    integers = ir.VectorType(ir.IntType(64), LANES)
    bounded = _larger(builder, vector, constant(-700.0))
    power = _call(builder, "rint", builder.fmul(bounded, constant(1.0 / math.log(2.0))))
    rest = builder.fsub(bounded, builder.fmul(power, constant(math.log(2.0)), flags=_FLAGS), flags=_FLAGS)
    series = constant(1.0 / math.factorial(7))
    for order in range(6, -1, -1):
        term = constant(1.0 / math.factorial(order))
        series = builder.fadd(builder.fmul(series, rest, flags=_FLAGS), term, flags=_FLAGS)
    biased = builder.bitcast(builder.fadd(power, constant(2.0**52 + 1023.0)), integers)  # Its low bits are n + 1023.
    return builder.fmul(series, builder.bitcast(builder.shl(biased, ir.Constant(integers, [52] * LANES)), _VECTOR))


def _of_each_lane(build: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing_context: Any, vector: Any) -> Any:
        return _vector(_vector), lambda context, builder, signature, arguments: build(builder, arguments[0])

    return operation


magnitude = _of_each_lane(lambda builder, vector: _call(builder, "fabs", vector))
square_root = _of_each_lane(lambda builder, vector: _call(builder, "sqrt", vector))
exponential = _of_each_lane(_exponential)  # To eight digits, from -700 to 700. Lower arguments count as -700.


@inlined
def padded(length: int) -> int:
    """The least multiple of `LANES` that holds `length`."""
    return (length + LANES - 1) & -LANES


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a cache line, so that no vector of a padded row straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + LANES)
    start = -memory.__array_interface__["data"][0] // 8 % LANES
    return memory[start : start + size].reshape(shape)


def aligned_zeros(*shape: int) -> Floats:
    array = aligned_empty(*shape)
    array.fill(0.0)
    return array


def padded_rows(array: Floats) -> Floats:
    """A copy whose rows are aligned, and padded with zeros."""
    copy = aligned_empty(*array.shape[:-1], padded(array.shape[-1]))
    copy[..., : array.shape[-1]] = array
    copy[..., array.shape[-1] :] = 0.0
    return copy


@inlined
def add_scaled(target: Floats, factor: float, source: Floats, length: int) -> None:
    """``target += factor * source`` over the first `length` entries and their padding."""
    factors = splat(factor)
    for i in range(0, length, LANES):
        store(target, i, load(target, i) + factors * load(source, i))


@inlined
def dot(left: Floats, right: Floats, length: int) -> float:
    """The inner product over the first `length` entries and their padding."""
    sums = splat(0.0)
    for i in range(0, length, LANES):
        sums = sums + load(left, i) * load(right, i)
    return lane_sum(sums)


@compiled
def combine_rows(matrix: Floats, rows: Ints, factors: Floats, out: Floats) -> None:
    """``out = Σ_n factors[n] * matrix[rows[n]]``, four rows to each pass over `out`."""
    width = matrix.shape[1]
    whole = len(rows) & -4
    for i in range(0, width, LANES):
        store(out, i, splat(0.0))
    for n in range(0, whole, 4):
        a = matrix[rows[n]]
        b = matrix[rows[n + 1]]
        c = matrix[rows[n + 2]]
        d = matrix[rows[n + 3]]
        fa = splat(factors[n])
        fb = splat(factors[n + 1])
        fc = splat(factors[n + 2])
        fd = splat(factors[n + 3])
        for i in range(0, width, LANES):
            store(out, i, load(out, i) + fa * load(a, i) + fb * load(b, i) + fc * load(c, i) + fd * load(d, i))
    for n in range(whole, len(rows)):
        add_scaled(out, factors[n], matrix[rows[n]], width)
