"""How often the bootstrap finds each edge and each difference again, and how far their weights range."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats
from jointggm.data.sample import Sample
from jointggm.data.units import Units
from jointggm.errors import InputError
from jointggm.journal import ARRAYS, Journal
from jointggm.network import Network
from jointggm.runtime import memory
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.selection.family import Family, Penalties


class _Job(NamedTuple):
    family: Family
    sample: Sample
    units: Units
    network: Network
    seed: int


def with_stability(
    family: Family,
    sample: Sample,
    units: Units,
    network: Network,
    n_resamples: int,
    level: float,
    seed: int,
    journal: Journal,
    team: Team,
    progress: Progress,
) -> Network:
    """Fit each resample at the network's penalties, from the network as a warm start."""
    memory.require(
        16.0 * n_resamples * network.weights.size,
        f"Keeping {n_resamples:,} resamples",
        "Ask for fewer resamples or edges",
    )
    length = max(min(25, n_resamples // 8, 200_000_000 // (len(network.groups) * len(network.variables) ** 2)), 1)
    batches = [range(first, min(first + length, n_resamples)) for first in range(0, n_resamples, length)]
    job = _Job(family, sample, units, network, seed)
    steps = [(batch, batch) for batch in batches]
    parts = journal.spread(team, _resample, job, steps, ARRAYS, lambda: progress(1.0 / len(batches)))
    weights, differ, failures = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if not len(weights):
        raise InputError(f"No resample could be fitted. {failures[0]}")
    tails = [(1.0 - level) / 2.0, (1.0 + level) / 2.0]
    columns = {"stability": (weights != 0.0).mean(axis=0)}
    columns["lower"], columns["upper"] = np.quantile(weights, tails, axis=0).astype(float)
    if len(network.groups) > 1:
        columns["difference"] = _against_the_rest(network.weights)
        columns["difference_stability"] = np.broadcast_to(differ.mean(axis=0)[:, None], network.weights.shape)
        columns["difference_lower"], columns["difference_upper"] = np.quantile(
            _against_the_rest(weights), tails, axis=0
        ).astype(float)
    info: dict[str, Any] = {"n_resamples": n_resamples, "n_failed": len(failures), "level": level, "units": units.kind}
    notes = [
        f"{len(failures):,} of {n_resamples:,} resamples failed and were left out. {text}" for text in failures[:1]
    ]
    info = {**network.info, "bootstrap": info, "notes": [*network.info["notes"], *notes]}
    return replace(network, edge_values={**network.edge_values, **columns}, info=info)


def _resample(job: _Job, numbers: range, team: Team) -> list[np.ndarray]:
    """For each resample that could be fitted, the weights of the network's pairs, and where the groups differ."""
    family, sample, units, network, seed = job
    penalties = Penalties.of(network)
    size = len(network.variables)
    keys = np.append(network.pairs @ [size, 1], math.inf)
    failures = []
    count = 0
    weights = np.zeros((len(numbers), *network.weights.shape), dtype=np.float32)
    differ = np.zeros(weights.shape[:2], dtype=bool)
    for number in numbers:
        team.check()
        try:
            summary = family.summarise(sample.take(units.bootstrap(np.random.default_rng([seed, number]))), team)
            found = family.estimate(summary, penalties, network, team, silent)
        except InputError as failure:
            failures.append(str(failure))
            continue
        if not found.info["converged"]:
            failures.append("The fit did not converge.")
            continue
        places = np.searchsorted(keys, own := found.pairs @ [size, 1])
        known = keys[places] == own
        weights[count, places[known]] = found.weights[known]
        differ[count, places[known]] = _differs(found)[known]
        count += 1
    return [weights[:count], differ[:count], np.array(failures, dtype=str)]


def _differs(network: Network) -> Bools:
    """Where the estimator fuses, any unequal value is a difference. Elsewhere only a sign or a zero is."""
    values = (
        network.edge_values.get("precision", network.weights) if network.info.get("fuses") else np.sign(network.weights)
    )
    differs: Bools = (values != values[:, :1]).any(axis=1)
    return differs


def _against_the_rest(weights: Floats) -> Floats:
    """Each group's weight less the mean of the other groups'."""
    differences: Floats = weights - (weights.sum(axis=-1, keepdims=True) - weights) / (weights.shape[-1] - 1)
    return differences
