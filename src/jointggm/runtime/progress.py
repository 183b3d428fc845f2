"""The threads and the progress bar of one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

from jointggm import options
from jointggm.runtime.threads import Progress, Team, silent, team_of


@contextmanager
def working(n_jobs: Any, progress: Any, title: str) -> Iterator[tuple[Team, Progress]]:
    with team_of(options.jobs(n_jobs)) as team:
        if not options.flag("progress", progress):
            yield team, silent
            return
        layout = title + " {percentage:3.0f}%|{bar}| {elapsed}"
        with tqdm(total=1.0 + 1e-9, bar_format=layout, leave=False, miniters=0) as bar:
            yield team, bar.update
