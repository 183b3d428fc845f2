"""Runs tasks on a Dask cluster, whose workers may die and be replaced."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib


class Cluster:
    """A Dask client, and the data that its workers have been sent."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._sent: dict[int, tuple[Any, Any]] = {}  # By id: the data, which keeps the id taken, and its future.

    @classmethod
    def active(cls) -> "Cluster | None":
        """The one that ``joblib.parallel_config(backend="dask")`` has chosen."""
        client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
        return None if client is None else cls(client)

    @property
    def n_threads(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def results(self, task: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Each item's index and ``task(shared, item)``, as they finish."""
        from distributed import as_completed

        if id(shared) not in self._sent:
            self._sent[id(shared)] = shared, self._send(shared)
        _, data = self._sent[id(shared)]
        futures = [self._client.submit(_run, task, data, _Opaque(item), pure=False) for item in items]
        indices = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures, loop=self._client.loop):
            yield indices[future.key], future.result()

    def release(self) -> None:
        """Let the workers forget the data."""
        self._sent.clear()

    def _send(self, shared: Any) -> Any:
        """The data go as a task, which the scheduler can run again. Scattered data would die with the workers."""
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            data = self._client.submit(_hold, _Opaque(shared), pure=False)
        # Give each worker a copy, or all tasks would queue at one. `Client.replicate` does not survive a death.
        fetches = [
            self._client.submit(id, data, workers=[worker], allow_other_workers=True, pure=False)
            for worker in self._client.nthreads()
        ]
        self._client.gather(fetches)
        return data


class _Opaque:
    """Stops Dask from reading lists and tuples as parts of its task graph."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _hold(shared: _Opaque) -> _Opaque:
    return shared


def _run(task: Callable[[Any, Any], Any], shared: _Opaque, item: _Opaque) -> Any:
    return task(shared.content, item.content)
