"""Text that pandas's parser of numbers cannot survive."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jointggm.parsing import parse_numbers

PRELUDE = """
import numpy as np, pandas as pd, jointggm as jg
ids = ["3e2999999999ab41", "7E2999999999CD00", *(f"f{n}c" for n in range(10))]
table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=list("abc"))
"""
CASES = {
    "first column": """
table.set_axis(ids).rename_axis("worker").to_csv("data.csv")
assert np.allclose(jg.read_table("data.csv").X, table)
""",
    "later column, with decimal commas": """
table.assign(worker=ids).to_csv("data.csv", index=False, sep=";", decimal=",")
assert np.allclose(jg.read_table("data.csv").X, table)
""",
    "names of variables": """
table.set_axis(ids).rename_axis("feature").to_csv("data.csv")
assert list(jg.read_table("data.csv", variables_in="rows").X) == ids
""",
    "covariate": """
table.assign(batch=ids).to_parquet("data.parquet")
assert list(jg.read_table("data.parquet", covariates=["batch"]).covariates["batch"]) == ids
""",
    "position": """
from jointggm.report.layout import describe_nodes
network = jg.Network(list("ab"), [0], np.array([[0, 1]]), np.ones((1, 1)))
try:
    describe_nodes(network, pd.DataFrame({"name": list("ab"), "x": ids[:2], "y": 1.0}), position=("x", "y"))
except jg.InputError as error:
    assert "no `position` for 'a', 'b'" in str(error)
else:
    raise AssertionError
""",
}


@pytest.mark.parametrize("case", CASES)
def test_hexadecimal_ids_are_text(tmp_path, case):
    """In a process of its own, since the fault is a crash."""
    run = subprocess.run([sys.executable, "-c", PRELUDE + CASES[case]], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_what_counts_as_a_number():
    numbers = ["1", " -2.5 ", "+.5", "3.", "1E3", "-Inf", "1e-4294967297", 7, np.float32(0.25), True]
    assert parse_numbers(numbers).tolist() == [1.0, -2.5, 0.5, 3.0, 1000.0, -np.inf, 0.0, 7.0, 0.25, 1.0]
    others = ["", "1_2", "٣", "0x1f", "1e", "1,5", None, pd.NA, pd.NaT, np.nan, pd.Timestamp(0)]
    assert np.isnan(parse_numbers(others)).all()
