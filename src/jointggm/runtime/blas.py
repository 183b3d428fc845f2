"""Keeps BLAS to one thread during a fit, since its idle threads would spin on the team's cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  # Loads SciPy's BLAS before the controller looks for libraries.
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_n_users = 0
_own_settings: list[int] = []  # Each library's number of threads before the first of the running fits.


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting is the whole process's, so the last of several overlapping fits restores what the first found."""
    global _n_users
    libraries = _controller().lib_controllers
    with _lock:
        if _n_users == 0:
            _own_settings[:] = [library.num_threads for library in libraries]
        _n_users += 1
        _set_threads([1 for _ in libraries])
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _set_threads(_own_settings)


def _set_threads(counts: list[int]) -> None:
    for library, count in zip(_controller().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl ignores all threads but the one that set a limit, until that one leaves a `with` block.
    with _controller().limit():
        pass


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")
