from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jointggm.datasets import simulate


def pytest_addoption(parser):
    parser.addoption("--shared", type=Path, help="the folder with third parties' data/ and reference/")


@pytest.fixture(scope="session")
def shared(request):
    folder = request.config.getoption("--shared")
    if folder is None or not (folder / "data").is_dir():
        pytest.skip("needs the third parties' data: pass --shared=FOLDER")
    return folder


@pytest.fixture(scope="session")
def real_data(shared):
    def load(name, columns=None):
        table = pd.read_csv(shared / "data" / f"{name}.csv.gz")
        return table.iloc[:, 1:].to_numpy()[:, :columns], table["group"].to_numpy()

    return load


@pytest.fixture
def small():
    """Three unequal groups of seven variables, in different units and about different means."""
    data = simulate(n_features=7, n_groups=3, n_samples=[25, 40, 70], change_share=0.5, random_state=1)
    rng = np.random.default_rng(1)
    return data.X * rng.uniform(0.6, 1.8, (3, 7))[data.y] + rng.normal(size=(3, 7))[data.y], data.y


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
