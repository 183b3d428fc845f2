"""Refuses, before it starts, a job that cannot fit in memory."""

from contextlib import suppress
from pathlib import Path

import psutil

from jointggm.errors import TooLarge

_SURELY_FITS = 2e8


def require(n_bytes: float, job: str, advice: str = "Fit fewer variables or groups") -> None:
    if n_bytes > _SURELY_FITS and n_bytes > (free := available()):
        raise TooLarge(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {advice}."
        )


def available() -> float:
    """Containers and batch schedulers set a limit of which the machine's own figure knows nothing."""
    free = [psutil.virtual_memory().available]
    with suppress(OSError):
        own = Path("/sys/fs/cgroup", Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files = [folder / "memory.max" for folder in (own, *own.parents)]
        limits = [file.read_text().strip() for file in files if file.is_file()]
        free += [int(limit) - psutil.Process().memory_info().rss for limit in limits if limit.isdigit()]
    return float(min(free))
