"""How the steps of one call or command run: threads, progress bar, seed and checkpoints."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from jointggm import options
from jointggm.errors import InputError
from jointggm.runtime.checkpoints import Checkpoints
from jointggm.runtime.threads import Progress, Team, silent, team_of


@dataclass(kw_only=True)
class Runner:
    """The fields are the public parameters of these names. Given the seed, none of them changes an answer."""

    checkpoint: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    progress: bool = False
    _jobs: list[Checkpoints] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        options.jobs(self.n_jobs)
        options.flag("progress", self.progress)
        if self.checkpoint is None:
            return
        if not isinstance(self.checkpoint, str | os.PathLike):
            raise InputError(f"`checkpoint` must be the path of a folder, not {self.checkpoint!r}.")
        if Path(self.checkpoint).is_file():
            raise InputError(f"`checkpoint` must be a folder, but {self.checkpoint} is a file.")

    @cached_property
    def seed(self) -> int:
        return options.seed(self.random_state)

    @contextmanager
    def working(self, title: str) -> Iterator[tuple[Team, Progress]]:
        with team_of(options.jobs(self.n_jobs)) as team:
            if not self.progress:
                yield team, silent
                return
            from tqdm.auto import tqdm

            layout = title + " {percentage:3.0f}%|{bar}| {elapsed}"
            with tqdm(total=1.0 + 1e-9, bar_format=layout, leave=False, miniters=0) as bar:
                yield team, bar.update

    def checkpoints(self, *identity: Any) -> Checkpoints:
        """For one job. `identity` holds all else that its answer depends on."""
        if self.checkpoint is None:
            return Checkpoints()
        self._jobs.append(Checkpoints(Path(self.checkpoint), self.seed, *identity))
        return self._jobs[-1]

    def discard_checkpoints(self) -> None:
        """For the caller to do once the results are safe."""
        for job in self._jobs:
            job.discard()
