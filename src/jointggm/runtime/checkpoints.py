"""Keeps the finished steps of a long run, so that it resumes to the same answer after it is killed."""

import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, TypeVar

import joblib
import numpy as np

from jointggm import __version__
from jointggm.files import replacing
from jointggm.runtime.threads import Team

R = TypeVar("R")
QUIET_SECONDS = 5.0  # A run that ends sooner saves nothing, and one that resumes does that much again.


class Codec(NamedTuple, Generic[R]):
    """How one kind of result is stored, with no pickle. `save` may write nothing for a result not worth keeping."""

    save: Callable[[R, IO[bytes]], None]
    load: Callable[[Path], R]


def _load_arrays(path: Path) -> list[np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        return list(archive.values())


ARRAYS = Codec[list[np.ndarray]](lambda arrays, stream: np.savez(stream, *arrays), _load_arrays)


class Checkpoints:
    """The steps of one job. A step's file is named after the job's identity, so no other run can mistake it."""

    def __init__(self, folder: Path | None = None, *identity: Any) -> None:
        self._folder = folder
        self._prefix = "" if folder is None else f"jointggm-{joblib.hash((__version__, identity))}-"
        self._started = time.monotonic()

    def spread(
        self,
        team: Team,
        task: Callable[[Any, Any, Team], R],
        shared: Any,
        steps: Sequence[tuple[Any, Any]],
        codec: Codec[R],
        done: Callable[[], object] = lambda: None,
    ) -> list[R]:
        """`Team.spread` over the items of the steps that are not saved. A step is a plain key and an item."""
        results = {key: found for key, _ in steps if (found := self._recall(key, codec)) is not None}
        for _ in results:
            done()
        keys = {id(item): key for key, item in steps if key not in results}

        def finish(item: Any, result: R) -> None:
            results[keys[id(item)]] = result
            self._keep(keys[id(item)], result, codec)
            done()

        team.spread(task, shared, [item for key, item in steps if key not in results], finish)
        return [results[key] for key, _ in steps]

    def once(self, key: str, compute: Callable[[], R], codec: Codec[R]) -> R:
        """The saved result of a single step, or else the computed one."""
        result = self._recall(key, codec)
        if result is None:
            result = compute()
            self._keep(key, result, codec)
        return result

    def discard(self) -> None:
        """Remove this run's files, and the folder if that leaves it empty."""
        if self._folder is not None:
            for path in list(self._folder.glob(f"*{self._prefix}*")):
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    self._folder.rmdir()

    def _path(self, key: Any) -> Path:
        assert self._folder is not None
        return self._folder / f"{self._prefix}{joblib.hash(repr(key))}.npz"

    def _recall(self, key: Any, codec: Codec[R]) -> R | None:
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):  # A missing or damaged step is done again.
            return None if self._folder is None else codec.load(self._path(key))
        return None

    def _keep(self, key: Any, result: R, codec: Codec[R]) -> None:
        if self._folder is None or time.monotonic() - self._started < QUIET_SECONDS:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(key)) as stream:
            codec.save(result, stream)
