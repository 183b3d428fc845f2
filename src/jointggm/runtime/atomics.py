"""Lets the threads inside one kernel share a list of tasks, some of which wait for earlier ones.

A hand-over through Python costs 50 µs, more than most tasks. Here it costs a cache miss. A thread holds a
task only while it works on it, so any thread may arrive late or leave, and one alone finishes the list.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from jointggm.arrays import Ints
from jointggm.runtime.jit import inlined

_CLAIMED = 0
_FINISHED = 16  # On separate cache lines.


def task_counters() -> Ints:
    """The shared state of a list in which no task has begun."""
    return np.zeros(2 * _FINISHED, dtype=np.int64)


@inlined
def next_task(counters: Ints) -> int:
    """The number of the first task that no thread has claimed."""
    return _read(counters, _CLAIMED)


@inlined
def claim(counters: Ints, task: int, prerequisites: int) -> bool:
    """Take `task`, unless another thread just did or fewer than `prerequisites` tasks have finished."""
    return _read(counters, _FINISHED) >= prerequisites and _advance_from(counters, _CLAIMED, task)


@inlined
def finish(counters: Ints) -> None:
    """Count a claimed task as done, and publish what it wrote."""
    _increment(counters, _FINISHED)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _read(typing_context: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _increment(typing_context: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        builder.atomic_rmw("add", _address(context, builder, signature, arguments), one, "acq_rel")

    return types.void(counters, types.intp), generate


@intrinsic
def _advance_from(typing_context: Any, counters: Any, index: Any, expected: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        successor = builder.add(arguments[2], context.get_constant(types.int64, 1))
        return builder.extract_value(builder.cmpxchg(address, arguments[2], successor, "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64), generate
