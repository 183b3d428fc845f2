"""The rules that score one point of a search. Less is better."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jointggm import options
from jointggm.arrays import Bools, Floats
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import InputError
from jointggm.network import Network
from jointggm.runtime import memory
from jointggm.runtime.threads import Team
from jointggm.selection.evidence import evidence
from jointggm.selection.family import Family
from jointggm.selection.tails import Tails

SELECTIONS = ("default", "aic", "bic", "ebic", "cv", "stars")
_STARS_LIMIT = 0.05
_STARS_SAMPLES = 20


class Score(NamedTuple):
    criterion: float  # As it is reported.
    loss: float  # The point with the least is chosen.
    guide: float  # The search follows this, which may be more hopeful. Infinite ends a branch.
    margin: float = math.inf  # A guide that is worse by more than this is not just noise.


class Rule(NamedTuple):
    summaries: list[Summary]  # Each is fitted at every point: all the rows, and then the resamples.
    score: Callable[[list[Network], Team], Score]


def information_rule(name: str, gamma: float, family: Family, summary: Summary) -> Rule:
    size = len(summary.variables)
    tails = Tails(summary) if name == "default" else None

    def score(networks: list[Network], team: Team) -> Score:
        refit = family.refit(summary, networks[0], team)
        n_edges = networks[0].n_edges
        sizes = refit.value_sizes
        if tails is not None and "reference" not in networks[0].info:  # A difference's refit allows for them itself.
            refit = refit._replace(chance=refit.chance + tails.excess(len(sizes)))
        if name == "default":  # Weak evidence shows only after many edges, so the search follows it anyway.
            loss, guide = (0.0 - value for value in evidence(refit, n_edges, math.comb(size, 2)))
        elif name == "aic":
            loss = guide = refit.deviance + 2.0 * len(sizes)
        else:
            extension = (name == "ebic") * 4.0 * gamma * len(sizes) * math.log(size)
            loss = guide = refit.deviance + float(np.log(sizes).sum()) + extension
        return Score(loss, loss, guide, 20.0 + 4.0 * math.sqrt(len(sizes)))

    return Rule([summary], score)


def size_rule(n_edges: int, summary: Summary) -> Rule:
    def score(networks: list[Network], team: Team) -> Score:
        return Score(*[float(abs(networks[0].n_edges - n_edges))] * 3)

    return Rule([summary], score)


def cross_validation(cv: Any, family: Family, sample: Sample, summary: Summary, seed: int, team: Team) -> Rule:
    """The mean loss of each fold's refit on the rows that it has not seen."""
    tests = _test_rows(cv, sample, summary, seed)
    folds = _summaries(family, sample, summary, [~test for test in tests], team)
    held_out = [_held_out(sample, summary, fold, test) for fold, test in zip(folds, tests, strict=True)]

    def score(networks: list[Network], team: Team) -> Score:
        parts = zip(folds, networks[1:], held_out, strict=True)
        return Score(
            *[float(np.mean([family.refit(fold, network, team).loss(rows) for fold, network, rows in parts]))] * 3
        )

    return Rule([summary, *folds], score)


def _test_rows(cv: Any, sample: Sample, summary: Summary, seed: int) -> list[Bools]:
    if hasattr(cv, "split") and not isinstance(cv, str):
        splits = cv.split(sample.values, sample.codes, sample.subjects)
        return [np.isin(np.arange(len(sample.codes)), test) for _, test in splits]
    count = options.count("cv", cv, least=2)
    folds = Units(sample, summary.block_length, count if sample.is_series else 2).folds(
        count, np.random.default_rng(seed)
    )
    return [folds == fold for fold in np.unique(folds)]


def _held_out(sample: Sample, summary: Summary, fold: Summary, test: Bools) -> list[Floats]:
    """The test rows, centred and scaled as the training rows were."""
    groups = []
    for k, (members, rows) in enumerate(zip(sample.members(), summary.rows or [], strict=True)):
        seen = summary.seen(k)
        training = np.ma.array(rows, mask=~seen)[~test[members]]
        scaled = (rows[test[members]] - training.mean(axis=0)) / training.std(axis=0) * np.sqrt(fold.variances[k])
        groups.append(scaled.filled(0.0) * seen[test[members]] * fold.measured[k])
    return groups


def stars(family: Family, sample: Sample, summary: Summary, seed: int, team: Team) -> Rule:
    """The densest network whose edges are stable between subsamples (Liu, Roeder and Wasserman 2010)."""
    units = Units(sample, summary.block_length)
    rng = np.random.default_rng(seed)
    share = min(10.0 / math.sqrt(summary.n_effective.mean()), 0.8)
    subsamples = _summaries(family, sample, summary, [units.subsample(share, rng) for _ in range(_STARS_SAMPLES)], team)
    size = len(summary.variables)

    def score(networks: list[Network], team: Team) -> Score:
        n_layers = len(networks[0].groups)
        keys = []
        for network in networks[1:]:
            pair, layer = np.nonzero(network.weights)
            keys.append((network.pairs[pair] @ [size, 1]) * n_layers + layer)
        shares = np.unique(np.concatenate(keys), return_counts=True)[1] / len(subsamples)
        instability = float(2.0 * shares @ (1.0 - shares)) / max(n_layers * size * (size - 1) / 2, 1.0)
        return Score(instability, *[-float(shares.sum()) if instability <= _STARS_LIMIT else math.inf] * 2)

    return Rule([summary, *subsamples], score)


def _summaries(family: Family, sample: Sample, summary: Summary, subsets: list[Bools], team: Team) -> list[Summary]:
    each = sample.values.nbytes + getattr(summary.source, "nbytes", 2 * sample.values.nbytes)
    memory.require(each * len(subsets), f"Holding {len(subsets)} resamples", "Use the default `selection`")
    try:
        return [family.summarise(sample.take(np.flatnonzero(subset)), team) for subset in subsets]
    except InputError as error:
        raise InputError(f"The groups are too small for this `selection`. In one resample: {error}") from None
