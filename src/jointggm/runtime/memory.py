"""Refuses, before it starts, a job that cannot fit in memory."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from jointggm.errors import TooLarge

_SURELY_FITS = 2e8
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def require(n_bytes: float, job: str, advice: str = "Fit fewer variables or groups") -> None:
    if n_bytes <= _SURELY_FITS:
        return
    free = available()
    if n_bytes > free:
        raise TooLarge(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {advice}."
        )


def available() -> float:
    """Containers, batch schedulers and `ulimit` set limits of which the machine's own figure knows nothing."""
    free = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        free += [limit - used.rss for limit in _cgroup_limits()]
        # `ulimit -v` caps the address space, and `ulimit -d` its private writable part, where arrays lie.
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(resource)
            if limit != psutil.RLIM_INFINITY:
                free.append(limit - taken)
    return float(max(min(free), 0))


def _cgroup_limits() -> Iterator[int]:
    """Each line of the membership file is ``number:controllers:path``. Version 2 names no controllers."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        groups = [own, *own.parents]
        if not controllers:
            limits = [_text(_CGROUPS / group / "memory.max").strip() for group in groups]
            yield from (int(limit) for limit in limits if limit.isdigit())
        elif "memory" in controllers.split(","):
            # The kernel's figure covers the groups above. A container sees only its own group, at the root.
            statistics = "".join(_text(_CGROUPS / controllers / group / "memory.stat") for group in groups)
            if nearest := re.search(r"^hierarchical_memory_limit (\d+)", statistics, re.MULTILINE):
                yield int(nearest[1])


def _text(file: Path) -> str:
    """Empty if the system does not show this file."""
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
