"""The folder of results, when runs are killed and tables are large."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest

from jointggm import InputError
from jointggm.io import results

# Folder n is killed before the n-th step of a write. Folder "n-m" is then killed before step m of its recovery.
KILL_AT_EVERY_STEP = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from jointggm.io import results

def kill_at_every_step(source, prefix, action):
    for step in itertools.count():
        folder = Path(shutil.copytree(source, f"{prefix}{step}"))
        if os.fork() == 0:
            steps = itertools.count()
            def hook(event, arguments):
                is_write = event == "open" and arguments[2] & os.O_WRONLY
                if (is_write or event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir")) and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(hook)
            action(folder)
            os._exit(0)
        yield folder
        if os.wait()[1] == 0:
            return

def write(folder):
    record = results.read_record(folder) | {"run": 2}
    results.write_results(folder, {"same": b"1", "changed": b"2", "new": b"2"}, record, adding=sys.argv[1] == "True")

for folder in list(kill_at_every_step("first", "killed/", write)):
    list(kill_at_every_step(folder, f"{folder}-", results.read_record))
"""
FIRST = {"same": b"1", "changed": b"1", "old": b"1"}
USERS = {"notes": b"mine", "edited": b"mine"}


def killed_folders(tmp_path, adding):
    results.write_results(tmp_path / "first", FIRST | {"edited": b"1"}, {"run": 1})
    for name, content in USERS.items():
        (tmp_path / "first" / name).write_bytes(content)
    command = [sys.executable, "-c", KILL_AT_EVERY_STEP, str(adding)]
    subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    return sorted((tmp_path / "killed").iterdir())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != results.RECORD}


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="kills forked processes")


@needs_fork
@pytest.mark.parametrize("adding", [False, True])
def test_wherever_a_run_is_killed_the_next_finds_one_whole_run(tmp_path, adding):
    second = (FIRST if adding else {}) | {"same": b"1", "changed": b"2", "new": b"2"}
    runs = set()
    for folder in killed_folders(tmp_path, adding):
        results.check_writable(folder, [*FIRST, "new"])
        record = json.loads((folder / results.RECORD).read_bytes())
        assert record["version"] == 1
        assert contents(folder) == USERS | (FIRST if record["run"] == 1 else second)
        results.write_results(folder, {"third": b"3"}, {})
        assert contents(folder) == USERS | {"third": b"3"}
        runs.add(record["run"])
    assert runs == {1, 2}


@needs_fork
def test_files_that_the_user_saves_after_a_kill_are_kept(tmp_path):
    theirs = dict.fromkeys(["changed", "old", "new"], b"mine")
    for folder in killed_folders(tmp_path, adding=False):
        for name, content in theirs.items():
            (folder / name).write_bytes(content)
        with pytest.raises(InputError, match="holds 'changed', 'old', 'new', which"):
            results.check_writable(folder, list(theirs))
        assert contents(folder) == USERS | theirs | {"same": b"1"}


def test_a_running_write_and_saved_progress_are_not_cleaned_up(tmp_path):
    kept = [tmp_path / ".jointggm-progress", tmp_path / f"{results._staging_prefix(psutil.Process())}abc"]
    for folder in kept:
        folder.mkdir()
    results.check_writable(tmp_path, [])
    assert all(folder.exists() for folder in kept)


@pytest.mark.parametrize("dtype", [object, "category", "string"])
@pytest.mark.parametrize(("name", "mark"), [("e", b""), ("é", b"\xef\xbb\xbf")])
def test_a_frame_is_written_as_csv_for_spreadsheets(tmp_path, dtype, name, mark):
    table = pd.DataFrame({"=x": pd.Series(["=a", "-1", None, "b,c", name], dtype=dtype), "y": [0.1, -2, np.nan, 1, 1]})
    before = table.copy()
    results.write_results(tmp_path, {"table.csv": table}, {})
    expected = mark + f"'=x,y\n'=a,0.1\n-1,-2.0\n,\n\"b,c\",1.0\n{name},1.0\n".encode()
    assert (tmp_path / "table.csv").read_bytes() == expected
    assert results.read_record(tmp_path)["outputs"] == {"table.csv": results.checksum(tmp_path / "table.csv")}
    pd.testing.assert_frame_equal(table, before)


def test_a_table_is_never_held_as_text(tmp_path):
    table = pd.DataFrame({"name": ["a long name " * 20] * 300_000})
    tracemalloc.start()
    results.write_results(tmp_path, {"table.csv": table}, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * (tmp_path / "table.csv").stat().st_size
