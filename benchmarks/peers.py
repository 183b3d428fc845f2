"""Edge F1 with no tuning, against the peers' own searches

They run their defaults on standardised rows. GGLasso's is its eBIC on its default grid. The simulations are those of
the recovery suite, up to the size past which a peer takes many minutes for each.
"""

import contextlib
import io
import warnings

import numpy as np
from gglasso.problem import glasso_problem
from nilearn.connectome import GroupSparseCovarianceCV
from sklearn.covariance import GraphicalLassoCV
from threadpoolctl import threadpool_limits

import jointggm as jg
from benchmarks.harness import correlations, header, row
from benchmarks.recovery import simulations
from tests.oracles import fitted_rows

_LARGEST = 75


def _gglasso(X, y):
    problem = glasso_problem(correlations(X, y), np.bincount(y), reg="GGL", latent=False, do_scaling=False)
    with contextlib.redirect_stdout(io.StringIO()):
        problem.model_selection()
    return problem.solution.precision_


PEERS = {
    "GGLasso": _gglasso,
    "nilearn": lambda X, y: GroupSparseCovarianceCV().fit(fitted_rows(X, y)).precisions_.T,
    "scikit-learn": lambda X, y: np.array([GraphicalLassoCV().fit(rows).precision_ for rows in fitted_rows(X, y)]),
}


def run(data):
    warnings.simplefilter("ignore")
    header("Simulation", "jointggm", *PEERS)
    scores = []
    for name, (X, y, truth, _) in simulations(data.only):
        if X.shape[1] <= _LARGEST:
            with threadpool_limits(1):
                estimates = [jg.JointGraphicalLasso().fit(X, y).network_, *(peer(X, y) for peer in PEERS.values())]
            scores.append([jg.datasets.recovery(truth, estimate).f1 for estimate in estimates])
            row(name, *(f"{score:.2f}" for score in scores[-1]))
    row("Mean", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))
