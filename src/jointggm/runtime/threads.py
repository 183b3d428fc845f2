"""The one place that starts threads or sends work to a cluster.

Kernels release the GIL and run on a pool that lives for one call. numba's own `prange` would abort the
process under fork or under another thread pool.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  # Loads SciPy's BLAS before the controller looks for libraries.
from threadpoolctl import ThreadpoolController

from jointggm.arrays import Ints

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[float], object]  # Told each further share of the work that is done, from any thread.
Part = Callable[[S, Ints, "Team", Progress], R]  # Works on some variables of the shared data.


def silent(share: float) -> None:
    """Progress that nobody watches."""


def _ignore(item: object, result: object) -> None:
    pass


class Meter:
    """Reports a falling error as progress, on a logarithmic scale."""

    def __init__(self, goal: float, progress: Progress) -> None:
        self._goal = min(goal, 1.0)
        self._progress = progress
        self._shown = 0.0

    def show(self, error: float) -> None:
        done = max(math.log(max(error, self._goal) / 100.0) / math.log(self._goal / 100.0), self._shown)
        self._progress(done - self._shown)
        self._shown = done


class Team:
    """The calling thread and `size - 1` others, which start when first needed."""

    def __init__(self, size: int = 1, cancelled: threading.Event | None = None, client: Any = None) -> None:
        self.size = size
        self._client = client  # Of a Dask cluster.
        self._sent: dict[int, tuple[Any, Any]] = {}  # What its workers hold, by identity.
        self._pool = ThreadPoolExecutor(size - 1, thread_name_prefix="jointggm") if size > 1 else None
        self._cancelled = cancelled or threading.Event()
        self._alone = self if size == 1 and client is None else Team(1, self._cancelled)

    def check(self) -> None:
        """Stop if another member failed or was interrupted. Long loops call this between kernels."""
        if self._cancelled.is_set():
            raise _Cancelled

    def alone(self) -> "Team":
        """A team of only the calling thread, for work nested in `run` or `map`. It stops with this one."""
        return self._alone

    def for_work(self, nanoseconds: float) -> "Team":
        """This team, or the caller alone if the work would be over before the others had joined in."""
        return self if nanoseconds > 300_000 else self.alone()

    def run(self, work: Callable[[int], R]) -> list[R]:
        """Call ``work(member)`` on each member at once. The caller is member 0."""
        if self._pool is None:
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
        if self.size == 1 or len(items) < 2:
            return [self._checked(function, item) for item in items]
        results: dict[int, R] = {}
        pending = iter(range(len(items)))

        def work(member: int) -> None:
            for index in pending:
                results[index] = self._checked(function, items[index])

        self.run(work)
        return [results[index] for index in range(len(items))]

    def _checked(self, function: Callable[[T], R], item: T) -> R:
        self.check()
        return function(item)

    @property
    def width(self) -> int:
        """How many tasks `spread` runs at once."""
        return self.size if self._client is None else max(sum(self._client.nthreads().values()), 1)

    def spread(
        self, task: Callable[[S, T, "Team"], R], shared: S, items: Sequence[T], done: Callable[[T, R], object] = _ignore
    ) -> list[R]:
        """``[task(shared, item, team) for item in items]``, on the cluster if there is one, and else like `map`.

        `task` must be importable and free of side effects. `shared` goes to each worker once for the life of
        this team. `done` hears of each result here, as it arrives.
        """

        def run_here(item: T) -> R:
            result = task(shared, item, self if len(items) == 1 else self.alone())
            done(item, result)
            return result

        if self._client is None or len(items) < 2:
            return self.map(run_here, items)
        from distributed import as_completed

        if id(shared) not in self._sent:
            self._sent[id(shared)] = shared, self._client.scatter([_Parcel(shared)], broadcast=True, hash=False)[0]
        parcel = self._sent[id(shared)][1]
        results = {}
        futures = [self._client.submit(_run_there, task, parcel, _Parcel(item), pure=False) for item in items]
        places = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures, loop=self._client.loop):
            index = places[future.key]
            results[index] = future.result()
            done(items[index], results[index])
        return [results[index] for index in range(len(items))]

    def spread_parts(
        self, task: Part[S, R], shared: S, parts: Sequence[Ints], shares: Sequence[float], progress: Progress
    ) -> list[R]:
        """`spread`, for a task that can report its own progress. That is heard only if it runs alone."""
        if len(parts) == 1:
            return [task(shared, parts[0], self, lambda done: progress(done * shares[0]))]
        items = list(zip(parts, shares, strict=True))
        return self.spread(partial(_silently, task), shared, items, lambda item, _: progress(item[1]))

    def split(self, task: Part[S, R], shared: S, size: int, progress: Progress) -> list[R]:
        """Do the items 0 to `size` in one call on this team, or in a call for each thread of the cluster."""
        parts = np.array_split(np.arange(size), 1 if self._client is None else min(self.width, size))
        return self.spread_parts(task, shared, parts, [len(part) / size for part in parts], progress)

    def close(self) -> None:
        self._sent.clear()
        self._cancelled.set()
        if self._pool is not None:
            self._pool.shutdown()


class _Parcel:
    """Stops Dask from reading lists and tuples as parts of its task graph."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _silently(task: Part[S, R], shared: S, item: tuple[Ints, float], team: Team) -> R:
    return task(shared, item[0], team, silent)


def _run_there(task: Callable[[Any, Any, Team], R], shared: _Parcel, item: _Parcel) -> R:
    with _single_threaded_blas():
        return task(shared.content, item.content, Team())


class _Cancelled(Exception):
    """Unwinds a member whose team has stopped."""


@contextmanager
def team_of(n_jobs: int | None) -> Iterator[Team]:
    """A team of `n_jobs` threads: None or -1 is every core, and -2 all but one.

    Under ``joblib.parallel_config(backend="dask")`` it has that cluster too.
    """
    n_jobs = -1 if n_jobs is None else n_jobs
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    team = Team(min(n_jobs, _cores()) if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1), client=client)
    with _single_threaded_blas():
        try:
            yield team
        finally:
            team.close()


@cache
def _cores() -> int:
    """The cores that affinity masks and container quotas leave us."""
    return int(joblib.cpu_count())


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """BLAS's idle threads would spin on the team's cores.

    The setting is the whole process's, so the last of several overlapping fits restores what the first found.
    """
    libraries = _controller().lib_controllers
    with _blas_lock:
        _blas_users.append(_blas_users[0] if _blas_users else [library.num_threads for library in libraries])
        for library in libraries:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _blas_lock:
            found = _blas_users.pop()
            for library, count in zip([] if _blas_users else libraries, found, strict=False):
                library.set_num_threads(count)


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_users: list[Any] = []
