"""Compilation, its cache, and threads."""

import logging
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

from jointggm import JointGraphicalLasso
from jointggm.runtime.threads import Team, team_of

FIT_AND_COUNT = """
import sys, numba.core.event, jointggm as jg
data = jg.datasets.simulate(n_features=int(sys.argv[1]), n_groups=int(sys.argv[2]), random_state=0)
with numba.core.event.install_recorder("numba:compile") as recorder:
    jg.JointGraphicalLasso(lambda1=0.2, lambda2=0.05, weights=sys.argv[3]).fit(data.X, data.y)
print(len(recorder.buffer))
"""


def python(code, *arguments, cwd=None, **environment):
    command = [sys.executable, "-B", "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True, check=True)


def test_only_the_first_process_compiles_and_it_says_so(tmp_path):
    first = python(FIT_AND_COUNT, "5", "1", "equal", NUMBA_CACHE_DIR=str(tmp_path))
    assert first.stderr.count("compiling") == 1
    second = python(FIT_AND_COUNT, "300", "3", "sample_size", NUMBA_CACHE_DIR=str(tmp_path))
    assert (second.stdout, second.stderr) == ("0\n", "")


def test_the_cache_notices_an_edited_callee_and_a_namesake_class(tmp_path):
    callee = "from jointggm.runtime.jit import compiled\n@compiled\ndef base():\n    return {}\n"
    (tmp_path / "callee.py").write_text(callee.format(1))
    for name in ("one", "two"):
        (tmp_path / f"{name}.py").write_text(
            "from typing import NamedTuple\nfrom callee import base\n"
            "from jointggm.runtime.jit import compiled_methods\n"
            f"@compiled_methods\nclass P(NamedTuple):\n    x: int\n"
            f"    def get(self):\n        return base() + {ord(name[0])}\n"
        )
    (tmp_path / "entry.py").write_text(
        "from jointggm.runtime.jit import kernel\n@kernel\ndef run(p):\n    return p.get()\n"
    )
    code = "import entry, one, two; print(entry.run(one.P(0)), entry.run(two.P(0)))"
    assert python(code, cwd=tmp_path).stdout == "112 117\n"
    (tmp_path / "callee.py").write_text(callee.format(2))
    assert python(code, cwd=tmp_path).stdout == "113 118\n"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "entry.py").write_text(
        "from jointggm.runtime.jit import kernel\n@kernel\ndef run(x):\n    return x + 1\n"
    )
    (tmp_path / "__pycache__").write_text("A file in the folder's way.")
    blocked = str(tmp_path / "__pycache__" / "below")
    run = python("import entry; print(entry.run(1))", cwd=tmp_path, NUMBA_CACHE_DIR=blocked, XDG_CACHE_HOME=blocked)
    assert run.stdout == "2\n"


ENTRY = "from jointggm.runtime.jit import kernel\n@kernel\ndef run(x):\n    return x + 1\n"
RUN_AND_COUNT = """
import entry, numba.core.event
with numba.core.event.install_recorder("numba:compile") as recorder:
    print(entry.run(1), entry.run(0.5), bool(recorder.buffer))
"""


def zero_the_machine_code(content):
    """The file still unpickles."""
    start = max(content.find(b"\x7fELF"), 200) + 16
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda content: content[: len(content) // 2]),
        ("*.nbi", lambda content: b"garbage"),
        ("*.nbc", lambda content: content[: len(content) // 2]),
        ("*.nbc", zero_the_machine_code),
    ],
)
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, pattern, damage):
    (tmp_path / "entry.py").write_text(ENTRY)

    def run():
        return python(RUN_AND_COUNT, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path)).stdout

    run()
    for file in tmp_path.rglob(pattern):
        file.write_bytes(damage(file.read_bytes()))
    assert run() == "2 1.5 True\n"
    assert run() == "2 1.5 False\n"


def test_with_numba_disabled_the_error_says_so():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        python(FIT_AND_COUNT, "5", "2", "equal", NUMBA_DISABLE_JIT="1")
    assert "InputError: NUMBA_DISABLE_JIT is set" in failure.value.stderr


def test_other_peoples_numba_code_is_left_alone():
    """Their function may have no module, and their tuples' fields may be named like a penalty's methods."""
    code = """
import collections, numba, jointggm.penalties
scope = {}
exec("def area(circle): return 3 * circle.radius ** 2", scope)
print(numba.njit(scope["area"])(collections.namedtuple("Circle", "radius")(2)))
"""
    run = python(code)
    assert (run.stdout, run.stderr) == ("12\n", "")


def test_overlapping_fits_agree_and_leave_no_trace(small):
    before = threadpool_info(), threading.active_count()
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: JointGraphicalLasso(lambda1=0.1, lambda2=0.1).fit(*small), range(20)))
    assert all(np.array_equal(model.precision_, fits[0].precision_) for model in fits)
    assert (threadpool_info(), threading.active_count()) == before


def test_blas_is_restored_by_whichever_thread_finishes_last():
    before = threadpool_info()
    with ThreadPoolExecutor(1) as other, ExitStack() as earlier_fit:
        other.submit(earlier_fit.enter_context, team_of(1)).result()
        with team_of(1):
            other.submit(earlier_fit.close).result()
            assert {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"} == {1}
        assert threadpool_info() == before


@pytest.mark.parametrize("failing", [0, 1])
def test_one_members_failure_stops_the_others(failing):
    team = Team(3)

    def work(member):
        if member == failing:
            raise KeyError(member)
        while True:
            team.check()

    with pytest.raises(KeyError):
        team.run(work)
    team.close()


def test_a_failure_in_nested_work_surfaces_as_itself():
    """The sibling's stop reaches the outer run before the real error does."""
    team = Team(3)
    sibling_stopped = threading.Event()

    def fail(member):
        raise KeyError(member)

    def work(member):
        if member == 0:
            try:
                team.run(fail)
            finally:
                sibling_stopped.wait(0.2)
        try:
            while True:
                team.alone().check()
        finally:
            sibling_stopped.set()

    with pytest.raises(KeyError):
        team.run(work)
    team.close()


def test_a_team_works_again_after_a_failure_that_was_handled():
    team = Team(2)
    with pytest.raises(ZeroDivisionError):
        team.map(lambda n: 1 / n, [1, 0, 2])
    assert team.map(abs, [-1, -2, -3]) == [1, 2, 3]
    assert team.map(lambda n: team.map(abs, [n, -n]), [1, 2]) == [[1, 1], [2, 2]]
    team.close()


def _offset_once_released(shared, item, team):
    """Item 0 finishes at once, and the rest only when the file exists."""
    offset, gate = shared
    while item and not gate.exists():
        time.sleep(0.01)
    return offset + item


def test_work_survives_the_death_of_every_worker(tmp_path):
    shared = 100, tmp_path / "gate"
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster, Client(cluster) as client:
        first_workers = set(client.run(os.getpid).values())

        def kill_all(item, result):
            if not shared[1].exists():
                for process in first_workers:
                    psutil.Process(process).kill()
                shared[1].touch()

        with joblib.parallel_config(backend="dask"), team_of(1) as team:
            assert team.spread(_offset_once_released, shared, [0, 1, 2], kill_all) == [100, 101, 102]
            assert team.spread(_offset_once_released, shared, [3, 4]) == [103, 104]
        assert not first_workers & set(client.run(os.getpid).values())
