"""The one place that starts threads, and that chooses between them and a cluster.

Kernels release the GIL and run on a pool that lives for one call. numba's own `prange` would abort the
process under fork or under another thread pool.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

import joblib
import numpy as np

from jointggm.arrays import Ints
from jointggm.runtime.blas import single_threaded_blas
from jointggm.runtime.cluster import Cluster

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
        share = math.log(max(error, self._goal) / 100.0) / math.log(self._goal / 100.0)
        done = max(share, self._shown)
        self._progress(done - self._shown)
        self._shown = done


class Team:
    """The calling thread and `size - 1` others, which start when first needed."""

    def __init__(
        self, size: int = 1, cluster: Cluster | None = None, failures: list[BaseException] | None = None
    ) -> None:
        self.size = size
        self._cluster = cluster
        self._pool = ThreadPoolExecutor(size - 1, thread_name_prefix="jointggm") if size > 1 else None
        self._busy = threading.Lock()  # Held while the pool works on a `run`.
        self._failures = [] if failures is None else failures  # Shared with `alone`. The first caused the rest.
        self._alone = self if size == 1 and cluster is None else Team(failures=self._failures)

    def check(self) -> None:
        """Stop if another member failed or was interrupted. Long loops call this between kernels."""
        if self._failures:
            raise _Cancelled

    def alone(self) -> "Team":
        """A team of only the calling thread, for work nested in `run` or `map`. It stops with this one."""
        return self._alone

    def for_work(self, nanoseconds: float) -> "Team":
        """This team, or the caller alone if the work would be over before the others had joined in."""
        return self if nanoseconds > 300_000 else self.alone()

    def run(self, work: Callable[[int], R]) -> list[R]:
        """Call ``work(member)`` on each member at once. The caller is member 0.

        If one fails, the others stop and its error is raised, after which the team can work again.
        Inside another `run` no thread is free, so the caller plays each member in turn.
        """
        if self._pool is None or self._busy.locked():
            return [work(member) for member in range(self.size)]

        def attempt(member: int) -> R:
            try:
                return work(member)
            except BaseException as failure:
                self._failures.append(failure)
                raise

        with self._busy:
            others = [self._pool.submit(attempt, member) for member in range(1, self.size)]
            try:
                return [work(0), *(other.result() for other in others)]
            except BaseException as failure:
                self._failures.append(failure)
                wait(others)
            cause = self._failures[0]
            self._failures.clear()
        raise cause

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
        return self.size if self._cluster is None else self._cluster.n_threads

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

        if self._cluster is None or len(items) < 2:
            return self.map(run_here, items)
        results = {}
        for index, result in self._cluster.results(partial(_on_worker, task), shared, items):
            results[index] = result
            done(items[index], result)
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
        n_parts = 1 if self._cluster is None else min(self.width, size)
        parts = np.array_split(np.arange(size), n_parts)
        return self.spread_parts(task, shared, parts, [len(part) / size for part in parts], progress)

    def close(self) -> None:
        self._failures.append(_Cancelled())
        if self._cluster is not None:
            self._cluster.release()
        if self._pool is not None:
            self._pool.shutdown()


def _silently(task: Part[S, R], shared: S, item: tuple[Ints, float], team: Team) -> R:
    return task(shared, item[0], team, silent)


def _on_worker(task: Callable[[S, T, Team], R], shared: S, item: T) -> R:
    with single_threaded_blas():
        return task(shared, item, Team())


class _Cancelled(BaseException):
    """Unwinds a member whose team has stopped, past any handler of ordinary errors."""


@contextmanager
def team_of(n_jobs: int | None) -> Iterator[Team]:
    """A team of `n_jobs` threads: None or -1 is every core, and -2 all but one.

    Under ``joblib.parallel_config(backend="dask")`` it has that cluster too.
    """
    n_jobs = -1 if n_jobs is None else n_jobs
    size = min(n_jobs, _cores()) if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)
    team = Team(size, Cluster.active())
    with single_threaded_blas():
        try:
            yield team
        finally:
            team.close()


@cache
def _cores() -> int:
    """The cores that affinity masks and container quotas leave us."""
    return int(joblib.cpu_count())
