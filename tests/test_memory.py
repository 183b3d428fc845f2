"""The limits on memory that schedulers, containers and shells set."""

import io
import subprocess
import sys
import zipfile

import numpy as np
import psutil
import pytest

import jointggm as jg
from jointggm.runtime import memory

linux_only = pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's limits")
UNLIMITED = 9223372036854771712


def statistics(limit):
    return f"cache 0\nhierarchical_memory_limit {limit}\nhierarchical_memsw_limit {UNLIMITED}\n"


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        pytest.param(
            "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/user.slice\n",
            {"memory/slurm/job_7/step_0/memory.stat": statistics("{}"), "memory/memory.stat": statistics(UNLIMITED)},
            id="version 1, SLURM",
        ),
        pytest.param("4:memory:/docker/abc\n", {"memory/memory.stat": statistics("{}")}, id="version 1, container"),
        pytest.param(
            "0::/job/step\n", {"job/step/memory.max": "max\n", "job/memory.max": "{}\n"}, id="version 2, a parent's"
        ),
        pytest.param("0::/\n", {"memory.max": "{}\n"}, id="version 2, container"),
    ],
)
def test_a_cgroups_limit_counts(tmp_path, monkeypatch, membership, files):
    limit = psutil.Process().memory_info().rss + 50_000_000
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(limit))
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available() == pytest.approx(50_000_000, rel=0.1)


@linux_only
@pytest.mark.parametrize(("resource", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_under_ulimit_what_is_called_free_can_be_allocated_and_no_more(resource, usage):
    code = f"""
import psutil, pytest, resource
from jointggm.runtime import memory
limit = psutil.Process().memory_info().{usage} + 100_000_000
resource.setrlimit(resource.{resource}, (limit, limit))
free = memory.available()
bytes(int(0.9 * free))
with pytest.raises(MemoryError):
    bytes(int(1.1 * free))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["big.npy", "big.npz"])
@pytest.mark.parametrize("write", [np.lib.format.write_array_header_1_0, np.lib.format.write_array_header_2_0])
def test_too_large_an_array_is_refused_from_its_header(tmp_path, name, write):
    header = io.BytesIO()
    write(header, {"descr": "|u1", "fortran_order": False, "shape": (30_000, 20_000)})
    (tmp_path / "big.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("notes.txt", "Not an array.")
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(jg.InputError, match="has 600,000,000 cells"):
        jg.read_table(tmp_path / name)
