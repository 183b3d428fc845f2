"""Turns users' text into numbers."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from jointggm.arrays import Floats

# Python's `float` alone would also take labels such as "1_2".
_NUMBER = re.compile(r"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)\s*", re.ASCII | re.IGNORECASE)


def parse_numbers(cells: Iterable[Any]) -> Floats:
    """Each cell as a number, or NaN if it is missing or is no number.

    Use this in place of ``pandas.to_numeric``, which crashes the interpreter on text that starts with a huge
    exponent, as the hexadecimal ID ``3e2999999999ab`` does.
    """
    return np.fromiter(map(_number, cells), dtype=np.float64)


def _number(cell: Any) -> float:
    if isinstance(cell, str) and not _NUMBER.fullmatch(cell):
        return np.nan
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan
