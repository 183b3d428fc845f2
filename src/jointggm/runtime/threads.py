"""The one place that starts threads.

Kernels release the GIL and run on a pool that lives for one call. numba's own `prange` would abort the
process under fork or under another thread pool.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import joblib
import scipy.linalg  # noqa: F401  # Loads SciPy's BLAS before the controller looks for libraries.
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class Team:
    """The calling thread and `size - 1` others, which start when first needed."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(max(size - 1, 1), thread_name_prefix="jointggm")
        self._cancelled = threading.Event()

    def check(self) -> None:
        """Stop if another member failed or was interrupted. Long loops call this between kernels."""
        if self._cancelled.is_set():
            raise _Cancelled

    def alone(self) -> "Team":
        """A team of only the calling thread, for work nested in `run` or `map`. It stops with this one."""
        team = Team()
        team._cancelled = self._cancelled
        return team

    def run(self, work: Callable[[int], R]) -> list[R]:
        """Call ``work(member)`` on each member at once. The caller is member 0."""
        if self.size == 1:
            return [work(0)]
        failures: list[BaseException] = []

        def attempt(member: int) -> R:
            try:
                return work(member)
            except BaseException as failure:
                failures.append(failure)
                self._cancelled.set()
                raise

        others = [self._pool.submit(attempt, member) for member in range(1, self.size)]
        try:
            return [attempt(0), *(other.result() for other in others)]
        except _Cancelled:
            raise failures[0] from None

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """``[function(item) for item in items]``, each item going to the next member that is free."""
        results: dict[int, R] = {}
        pending = iter(range(len(items)))

        def work(member: int) -> None:
            for index in pending:
                self.check()
                results[index] = function(items[index])

        (self if len(items) > 1 else self.alone()).run(work)
        return [results[index] for index in range(len(items))]

    def close(self) -> None:
        self._cancelled.set()
        self._pool.shutdown()


class _Cancelled(Exception):
    """Unwinds a member whose team has stopped."""


@contextmanager
def team_of(n_jobs: int | None) -> Iterator[Team]:
    """A team of `n_jobs` threads: None or -1 is every core, and -2 all but one."""
    n_jobs = -1 if n_jobs is None else n_jobs
    team = Team(min(n_jobs, _cores()) if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1))
    with _SINGLE_THREADED_BLAS:
        try:
            yield team
        finally:
            team.close()


@cache
def _cores() -> int:
    """The cores that affinity masks and container quotas leave us."""
    return int(joblib.cpu_count())


class _BlasLimit:
    """Holds BLAS to one thread while any team is at work, since its idle threads spin on the team's cores.

    The setting is the whole process's, so only the last of several overlapping fits may restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_controller = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.
_SINGLE_THREADED_BLAS = _BlasLimit()
