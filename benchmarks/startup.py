"""The command line, from start to exit"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import jointggm as jg
from benchmarks.harness import duration, header, row


def _time(*arguments, cache):
    started = time.perf_counter()
    command = [sys.executable, "-m", "jointggm", *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)}, capture_output=True, check=True)
    return duration(time.perf_counter() - started)


def run(data):
    header("Command", "First run, which compiles", "Later runs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        row("`--help`", "", _time("--help", cache=folder))
        for method, count in [("spike-slab", 2), ("group", 2), ("fused", 2), ("fused", 3)]:
            X, y, *_ = jg.datasets.simulate(n_features=150, n_groups=count, n_samples=150, random_state=0)
            pd.DataFrame(X).assign(group=y).to_csv(folder / "data.csv", index=False)
            arguments = ["fit", folder / "data.csv", "--group", "group", "--method", method, "--out", folder / "out"]
            if method != "spike-slab":
                arguments += ["--lambda1", 0.2, "--lambda2", 0.05]
            row(
                f"`fit --method {method}`, p=150, K={count}",
                *(_time(*arguments, cache=folder / f"{method}{count}") for _ in range(2)),
            )
