"""The penalised methods' edge F1 under their default rule, against the best point of a fine grid

The default rule was designed on other simulations. The grid has steps of 5% in strength, and nine mixes.
"""

import warnings

import numpy as np

import jointggm as jg
from benchmarks.harness import header, row
from jointggm.analysis import Analysis
from jointggm.errors import NoEstimate
from jointggm.runtime.threads import Team

GRAPHS = ["random", "hub", "lattice", "block"]
# p, and the rows of each group.
SHAPES = [
    (25, [500, 300]),
    (25, [60, 40, 90]),
    (25, [100] * 5 + [50] * 5),
    (40, [800, 800, 400]),
    (40, [80, 120]),
    (50, [50, 70, 40, 60]),
    (50, [250, 100]),
    (60, [30] * 5 + [45] * 5),
    (75, [150, 150, 75]),
    (75, [600, 400, 300, 500, 700, 400]),
    (100, [100, 200]),
    (100, [2000, 1000]),
    (100, [34, 50, 40, 60, 45, 34, 50, 40]),
    (120, [120, 80, 100, 160]),
    (150, [300, 150, 450]),
    (150, [50, 75, 60, 90, 50]),
    (200, [400, 250]),
    (200, [100, 70, 130]),
    (300, [100, 150, 120, 100]),
    (300, [600, 300]),
    (500, [170, 250, 200]),
    (500, [500, 350]),
]
_LATTICE = {"graph": "lattice", "n_samples": [300, 200, 250], "n_groups": 3}
_DIFFERENCE = {"n_samples": [500, 400], "change_share": 0.15}
OTHERS = [
    (jg.JointGraphicalLasso(penalty="fused"), {"n_groups": 3, "n_samples": 150}),
    (jg.JointGraphicalLasso(penalty="chain"), {"n_groups": 5, "n_samples": 100, "change_share": 0.1}),
    (jg.JointGraphicalLasso(penalty="cooperative"), _LATTICE),
    (jg.JointGraphicalLasso(penalty="perturbed-node"), {"change": "perturbed-node", "n_samples": 200}),
    (jg.JointGraphicalLasso(penalty="co-hub"), {"graph": "hub", "change": "shared", "degree": 1.8, "n_samples": 200}),
    (jg.JointNeighborhoodSelection(), {"n_groups": 3, "n_samples": 150}),
    (jg.MixedNeighborhoodSelection(), {"n_groups": 10, "change": "varying"}),
    (jg.Clime(), {"n_samples": 300}),
    (jg.Simule(), _LATTICE),
    (jg.DifferentialClime(), _DIFFERENCE),
    (jg.DensityRatio(), _DIFFERENCE),
]


def simulations(only=""):
    for n, (size, counts) in enumerate(SHAPES):
        graph = GRAPHS[(n + n // 4) % 4]
        share = [0.2, 0.4, 0.1][n % 3]
        if only in (name := f"{graph} p={size} K={len(counts)} n={min(counts)}..{max(counts)}"):
            settings = {"n_features": size, "n_groups": len(counts), "n_samples": counts, "change_share": share}
            yield name, jg.datasets.simulate(graph=graph, random_state=7000 + n, **settings)


def f1(data, network):
    is_difference = len(network.groups) < len(data.precision)
    return jg.datasets.recovery(np.diff(data.precision, axis=0) if is_difference else data.precision, network)


def best_on_grid(model, data):
    analysis = Analysis.of(model.model_type, model.get_params(), seed=0)
    summary = analysis.summarise(analysis.describe(data.X, data.y), Team())
    settled = analysis.model.settled(summary)
    grid = settled.grid(summary)
    best = 0.0
    for mix in np.unique(np.linspace(*np.clip(grid.mixes, -0.5, 1.5), 9)):
        network = None
        for strength in 1.3 * grid.ceiling * 0.95 ** np.arange(100):
            penalties = tuple(strength * part for part in grid.direction(mix))
            try:
                network = settled.at(penalties).fit(summary, Team(), start=network)
            except NoEstimate:
                break
            found = f1(data, network)
            best = max(best, found.f1)
            if found.false_positives > 1.5 * (found.true_positives + found.false_negatives):
                break
    return best


def _default(data):
    header("Simulation", "Default", "Best of the grid")
    scores = []
    for name, simulation in simulations(data.only):
        model = jg.JointGraphicalLasso().fit(simulation.X, simulation.y)
        scores.append([f1(simulation, model.network_).f1, best_on_grid(model, simulation)])
        row(name, *(f"{score:.2f}" for score in scores[-1]))
    row("Mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


def _others():
    header("Estimator, p=50, mean of 4 simulations", "Default", "Best of its grid", "Most edges on noise, of 8")
    rng = np.random.default_rng(0)
    for model, settings in OTHERS:
        scores = []
        noise = []
        for seed in range(4):
            data = jg.datasets.simulate(n_features=50, random_state=8000 + seed, **settings)
            scores.append([f1(data, model.fit(data.X, data.y).network_).f1, best_on_grid(model, data)])
            for _ in range(2):  # For a difference, noise is two groups from one distribution.
                one = jg.datasets.simulate(n_features=50, random_state=rng, **settings | {"change": "shared"}).X
                X = one if "reference" in model.get_params() else rng.normal(size=one.shape)
                noise.append(model.fit(X, data.y).network_.n_edges)
        row(f"`{model}`", *(f"{score:.2f}" for score in np.mean(scores, axis=0)), max(noise))


def _noise():
    header("Independent noise", "Edges in each of 6 draws")
    rng = np.random.default_rng(1)
    for size, n_groups, n_rows in [(10, 2, 500), (25, 10, 40), (100, 3, 30), (500, 2, 200), (2000, 2, 60)]:
        y = np.repeat(np.arange(n_groups), n_rows)
        counts = [jg.JointGraphicalLasso().fit(rng.normal(size=(len(y), size)), y).network_.n_edges for _ in range(6)]
        row(f"p={size} K={n_groups} n={n_rows}", ", ".join(map(str, counts)))


def run(data):
    warnings.simplefilter("ignore", jg.EstimateWarning)
    _default(data)
    if not data.only:
        for table in (_others, _noise):
            print()
            table()
