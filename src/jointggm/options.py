"""Checks of single parameters. Each returns the value, or raises an error that names the parameter."""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np

from jointggm.errors import InputError, listing

T = TypeVar("T")


def number(name: str, value: Any, positive: bool = False) -> float:
    """A finite number that is not negative."""
    if value is None:
        raise InputError(f"`{name}` must be given.")
    if not isinstance(value, Real) or not 0.0 <= float(value) < math.inf or (positive and value == 0):
        least = "above 0" if positive else "of 0 or more"
        raise InputError(f"`{name}` must be a finite number {least}, not {value!r}.")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {listing(choices)}, not {value!r}.")
    return value


def is_auto(value: Any) -> bool:
    """Safe for a value of any type, such as an array."""
    return isinstance(value, str) and value == "auto"


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0.0 < float(value) < 1.0:
        raise InputError(f"`{name}` must be a number between 0 and 1, not {value!r}.")
    return float(value)


def seed(value: Any) -> int:
    """`random_state` as one number, from which each task derives a stream of its own."""
    if isinstance(value, Integral) and int(value) >= 0:
        return int(value)
    if value is None or isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes((value or np.random.default_rng()).bytes(4))
    raise InputError(f"`random_state` must be a whole number of 0 or more, or a random generator, not {value!r}.")


def jobs(value: Any) -> int | None:
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise InputError(f"`n_jobs` must be a number of threads, or -1 for every core, not {value!r}.")
    return None if value is None else int(value)


def gather(kind: type[T], values: Mapping[str, Any]) -> T:
    """A dataclass, from those of the values that are named after its fields."""
    return kind(**{name: values[name] for name in names_of(cast(Any, kind)) if name in values})


@cache
def names_of(kind: Any) -> tuple[str, ...]:
    """The parameters of a dataclass."""
    return tuple(member.name for member in fields(kind) if member.init)
