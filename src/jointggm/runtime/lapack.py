"""Cholesky factors in place and without the GIL.

SciPy's Python wrappers hold the GIL, and NumPy's copies take twice as long as the factor itself at p = 500.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from jointggm.arrays import Floats


def log_determinant(matrix: Floats) -> float:
    """Overwrite a symmetric matrix, whose rows may be padded, with its factor. NaN unless positive definite."""
    if not _call("dpotrf", matrix):
        return np.nan
    return 2.0 * float(np.log(matrix.diagonal()).sum())


def invert(matrix: Floats) -> None:
    """Overwrite a positive definite matrix with its inverse, which is exactly symmetric."""
    if not (_call("dpotrf", matrix) and _call("dpotri", matrix)):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    np.copyto(matrix, matrix.T, where=np.tri(len(matrix), k=-1, dtype=bool))


def _call(name: str, matrix: Floats) -> bool:
    if matrix.dtype != np.float64 or not matrix.flags.c_contiguous or matrix.shape[0] > matrix.shape[1]:
        raise TypeError("LAPACK needs contiguous rows of doubles.")
    size = ctypes.c_int(matrix.shape[0])
    stride = ctypes.c_int(matrix.shape[1])
    info = ctypes.c_int()
    _routine(name)(b"L", size, matrix.ctypes.data, stride, info)  # Fortran's lower triangle is our upper.
    return info.value == 0


@cache
def _routine(name: str) -> Any:
    integer = ctypes.POINTER(ctypes.c_int)
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, integer, ctypes.c_void_p, integer, integer)
    return prototype(get_cython_function_address("scipy.linalg.cython_lapack", name))
