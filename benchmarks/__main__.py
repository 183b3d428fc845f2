"""Prints each benchmark as a Markdown table."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.harness import Data

SUITES = [
    "spike_slab",
    "gglasso",
    "glassofast",
    "latent",
    "penalties",
    "highs",
    "nodes",
    "regressions",
    "ratio",
    "recovery",
    "peers",
    "tuning",
    "inference",
    "data",
    "counts",
    "scale",
    "cluster",
    "startup",
    "corners",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--data", type=Path, help="the folder with the real data sets, as NAME.csv.gz")
parser.add_argument("--only", default="", metavar="TEXT", help="run only the cases whose names hold this text")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"there is no suite {unknown.pop()}")

kernels = {library.get("architecture") for library in threadpool_info() if library["user_api"] == "blas"}
print(f"{os.cpu_count()} cores, {platform.machine()}, BLAS kernels {', '.join(map(str, kernels))}.")
print(", ".join(f"{name} {version(name)}" for name in ("jointggm", "numpy", "scipy", "numba")))
if arguments.data is None:
    print("No --data folder was given, so the real data sets are left out.")
for suite in arguments.suites or SUITES:
    module = import_module(f"benchmarks.{suite}")
    print(f"\n## {module.__doc__.splitlines()[0]}\n", flush=True)
    module.run(Data(arguments.data, arguments.only))
