"""How often the bootstrap finds each edge and each difference again, and how far their weights range."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointggm.arrays import Floats, values_at
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import InputError, NoEstimate
from jointggm.models.base import Model
from jointggm.results.network import Network
from jointggm.results.records import Bootstrap
from jointggm.runtime import memory
from jointggm.runtime.checkpoints import ARRAYS, Checkpoints
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.resampling import Rows

_LEAST_SUBJECTS = 4  # In each group, for subjects to be the units.


class _Job(NamedTuple):
    model: Model
    rows: Rows
    units: Units
    network: Network
    seed: int


class _Resamples(NamedTuple):
    """What the resamples that could be fitted say about the network's pairs."""

    weights: np.ndarray  # (n, n_pairs, K) Free of shrinkage.
    is_edge: np.ndarray  # (n, n_pairs, K)
    differs: np.ndarray  # (n, n_pairs)
    failures: np.ndarray  # Why each of the others could not.


def with_stability(
    model: Model,
    rows: Rows,
    summary: Summary,
    network: Network,
    *,
    n_resamples: int,
    level: float,
    seed: int,
    checkpoints: Checkpoints,
    team: Team,
    progress: Progress,
) -> Network:
    """Fit the model to each resample, with the network as a warm start."""
    n_bytes = 18.0 * n_resamples * network.weights.size
    memory.require(n_bytes, f"Keeping {n_resamples:,} resamples", "Ask for fewer resamples or edges")
    units = Units(rows.sample.design, summary.block_length, _LEAST_SUBJECTS)
    job = _Job(model.rough(summary), rows, units, network, seed)
    steps = [(batch, batch) for batch in _batches(n_resamples, network)]
    parts = checkpoints.spread(team, _resample, job, steps, ARRAYS, lambda: progress(1.0 / len(steps)))
    resamples = _Resamples(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    if not len(resamples.weights):
        raise InputError(f"No resample could be fitted. {resamples.failures[0]}")

    columns = _columns(resamples, model.unshrunk_weights(summary, network, team), network, level)
    n_failed = len(resamples.failures)
    record = replace(network.record, bootstrap=Bootstrap(n_resamples, n_failed, level, units.kind))
    if n_failed:
        failures = f"{n_failed:,} of {n_resamples:,} resamples failed and were left out. {resamples.failures[0]}"
        record = record.with_notes(failures)
    return replace(network, edge_values={**network.edge_values, **columns}, record=record)


def _batches(n_resamples: int, network: Network) -> list[range]:
    """Long enough to be worth a task, and short enough to share out and to save often."""
    n_entries = len(network.groups) * len(network.variables) ** 2
    length = max(min(25, n_resamples // 8, 200_000_000 // n_entries), 1)
    return [range(first, min(first + length, n_resamples)) for first in range(0, n_resamples, length)]


def _columns(resamples: _Resamples, weights: Floats, network: Network, level: float) -> dict[str, Floats]:
    tails = [(1.0 - level) / 2.0, (1.0 + level) / 2.0]
    columns = {"stability": resamples.is_edge.mean(axis=0)}
    if network.record.posterior is None:  # A posterior has intervals of its own.
        columns["refit_weight"] = weights
        columns["lower"], columns["upper"] = np.quantile(resamples.weights, tails, axis=0).astype(float)
    if len(network.groups) > 1:
        bounds = np.quantile(_against_the_rest(resamples.weights), tails, axis=0).astype(float)
        columns["difference"] = _against_the_rest(weights)
        columns["difference_stability"] = np.broadcast_to(resamples.differs.mean(axis=0)[:, None], weights.shape)
        columns["difference_lower"], columns["difference_upper"] = bounds
    return columns


def _resample(job: _Job, numbers: range, team: Team) -> list[np.ndarray]:
    pairs = job.network.pairs
    weights = np.zeros((len(numbers), *job.network.weights.shape), dtype=np.float32)
    is_edge = np.zeros(weights.shape, dtype=bool)
    differs = np.zeros(weights.shape[:2], dtype=bool)
    failures = []
    count = 0
    for number in numbers:
        team.check()
        try:
            found, weights[count] = _fit_resample(job, np.random.default_rng([job.seed, number]), team)
        except InputError as failure:
            failures.append(str(failure))
            continue
        is_edge[count] = found.weights_at(pairs) != 0.0
        differs[count] = values_at(pairs, found.pairs, job.model.differing(found)) != 0.0
        count += 1
    return list(_Resamples(weights[:count], is_edge[:count], differs[:count], np.array(failures, dtype=str)))


def _fit_resample(job: _Job, rng: np.random.Generator, team: Team) -> tuple[Network, Floats]:
    """Its network, and its unshrunk weights on the fitted network's pairs."""
    summary = job.rows.summarise(job.units.bootstrap(job.rows.sample, rng), team)
    found = job.model.fit(summary, team, start=job.network)
    if not found.converged and found.record.posterior is None:  # Short chains only add noise, which averages out.
        raise NoEstimate("The fit did not converge.")
    return found, job.model.unshrunk_weights(summary, found, team, beside=job.network)


def _against_the_rest(weights: Floats) -> Floats:
    """Each group's weight less the mean of the other groups'."""
    differences: Floats = weights - (weights.sum(axis=-1, keepdims=True) - weights) / (weights.shape[-1] - 1)
    return differences
