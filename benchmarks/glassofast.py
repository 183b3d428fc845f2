"""One group, against glassoFast

It needs `Rscript` on the PATH, with the glassoFast package. Its time includes NumPy's for the correlations.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jointggm as jg
from benchmarks.harness import (
    ACCURACY,
    best_time,
    conclude,
    correlations,
    density,
    duration,
    fitted,
    header,
    row,
    times,
)

CASES = [
    ("random p=100 K=1 n=200", 0.1),
    ("hub p=500 K=1 n=250", 0.15),
    ("hub p=500 K=1 n=250", 0.06),
    ("random p=2000 K=1 n=400", 0.13),
    ("tcga_brca K=1", 0.1),
    ("sp500 K=1", 0.3),
    ("khan_srbct p=1000 K=1", 0.5),
    ("singh_prostate p=1000 K=1", 0.6),
    ("cni_adhd_subjects K=1", 0.1),
]


def run(data):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(glassoFast)"], capture_output=True).returncode
    ):
        print("Left out: there is no Rscript with glassoFast on the PATH.")
        return
    header("Data", "λ1", "Edges", "jointggm", "glassoFast", "Ratio")
    ratios = []
    for name, X, y, lambda1 in data.cases(CASES):
        optimum = fitted(jg.JointGraphicalLasso(lambda1=lambda1, tol=1e-6).fit(X))
        model = jg.JointGraphicalLasso(lambda1=lambda1)
        ours = best_time(lambda model=model, X=X: model.fit(X))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "matrices")
            np.concatenate([correlations(X, y), optimum]).tofile(path)
            command = ["Rscript", Path(__file__).with_suffix(".R"), path, *map(str, [X.shape[1], lambda1, ACCURACY])]
            theirs = float(subprocess.run(command, capture_output=True, check=True).stdout)
        theirs += best_time(lambda X=X: np.corrcoef(X.T), seconds=0.1)
        ratios.append(theirs / ours)
        row(name, lambda1, density(model), duration(ours), duration(theirs), times(ratios[-1]))
    conclude(ratios)
