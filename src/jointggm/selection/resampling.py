"""The rules that score a point of a search from fits to parts of the rows: cross-validation and StARS."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats
from jointggm.data.design import Design, Sample
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import InputError
from jointggm.models.penalised import PenalisedModel
from jointggm.results.network import Network
from jointggm.runtime import memory
from jointggm.runtime.threads import Team
from jointggm.selection.rules import Rule, Score

_STARS_LIMIT = 0.05
_STARS_SAMPLES = 20


class Rows(NamedTuple):
    """The data, and how to summarise a part or a resample of them."""

    sample: Sample
    summarise: Callable[[Sample, Team], Summary]


class _Split(NamedTuple):
    training: Bools
    test: Bools


def cross_validation(cv: Any, model: PenalisedModel, rows: Rows, summary: Summary, seed: int, team: Team) -> Rule:
    """The mean loss of each fold's refit on the rows that it has not seen."""
    design = rows.sample.design
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str)
    splits = _splits_of(cv, rows.sample) if is_splitter else _folds(cv, design, summary.block_length, seed)
    folds = _summaries(rows, summary, [split.training for split in splits], team)
    held_out = [_held_out(design, summary, fold, split) for fold, split in zip(folds, splits, strict=True)]

    def score(networks: list[Network], team: Team) -> Score:
        parts = zip(folds, networks[1:], held_out, strict=True)
        loss = float(np.mean([model.fit_support(fold, network, team).loss(test) for fold, network, test in parts]))
        return Score(loss, loss)

    return Rule([summary, *folds], score)


def stars(rows: Rows, summary: Summary, seed: int, team: Team) -> Rule:
    """The densest network whose edges are stable between subsamples (Liu, Roeder and Wasserman 2010)."""
    units = Units(rows.sample.design, summary.block_length)
    rng = np.random.default_rng(seed)
    share = min(10.0 / math.sqrt(summary.n_effective.mean()), 0.8)
    subsamples = _summaries(rows, summary, [units.subsample(share, rng) for _ in range(_STARS_SAMPLES)], team)
    size = len(summary.variables)

    def score(networks: list[Network], team: Team) -> Score:
        n_layers = len(networks[0].groups)
        keys = []
        for network in networks[1:]:
            pair, layer = np.nonzero(network.weights)
            keys.append((network.pairs[pair] @ [size, 1]) * n_layers + layer)
        shares = np.unique(np.concatenate(keys), return_counts=True)[1] / len(subsamples)
        instability = float(2.0 * shares @ (1.0 - shares)) / max(n_layers * math.comb(size, 2), 1)
        return Score(instability, -float(shares.sum()) if instability <= _STARS_LIMIT else math.inf)

    return Rule([summary, *subsamples], score)


def _folds(cv: Any, design: Design, block_length: int, seed: int) -> list[_Split]:
    count = options.count("cv", cv, least=2)
    units = Units(design, block_length, least=count if design.level == "within" else 2)
    folds = units.folds(count, np.random.default_rng(seed))
    return [_Split(folds != fold, folds == fold) for fold in np.unique(folds)]


def _splits_of(splitter: Any, sample: Sample) -> list[_Split]:
    """A splitter numbers the rows as the user does, so one that was left out keeps its place, as a copy of another."""
    design = sample.design
    places = np.zeros(design.n_given, dtype=np.int64)
    places[design.positions] = np.arange(len(design.positions))
    subjects = None if design.subjects is None else design.subjects[places]
    return [
        _Split(np.isin(design.positions, training), np.isin(design.positions, test))
        for training, test in splitter.split(sample.values[places], design.codes[places], subjects)
    ]


def _held_out(design: Design, summary: Summary, fold: Summary, split: _Split) -> list[Floats]:
    """The test rows, centred and scaled as the training rows were."""
    groups = []
    for k, (members, rows) in enumerate(zip(design.members, summary.rows or [], strict=True)):
        seen = summary.seen(k)
        is_test = split.test[members]
        training = np.ma.array(rows, mask=~seen)[split.training[members]]
        scaled = (rows[is_test] - training.mean(axis=0)) / training.std(axis=0) * np.sqrt(fold.variances[k])
        groups.append(scaled.filled(0.0) * seen[is_test] * fold.measured[k])
    return groups


def _summaries(rows: Rows, summary: Summary, subsets: list[Bools], team: Team) -> list[Summary]:
    n_bytes = rows.sample.values.nbytes
    n_bytes += getattr(summary.source, "nbytes", 2 * n_bytes)
    memory.require(n_bytes * len(subsets), f"Holding {len(subsets)} resamples", "Use the default `selection`")
    try:
        return [rows.summarise(rows.sample.take(np.flatnonzero(subset)), team) for subset in subsets]
    except InputError as error:
        raise InputError(f"The groups are too small for this `selection`. In one resample: {error}") from None
