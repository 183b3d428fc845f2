"""Searches a model's penalties under the user's rule, and records the path."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jointggm import options
from jointggm.data.summary import Summary
from jointggm.errors import InputError
from jointggm.models.penalised import PenalisedModel
from jointggm.models.spike_slab import JointSpikeSlabModel
from jointggm.results.network import Network
from jointggm.results.records import PathPoint, SearchRecord
from jointggm.runtime.checkpoints import Checkpoints
from jointggm.runtime.threads import Progress, Team
from jointggm.selection import resampling, rules
from jointggm.selection.resampling import Rows
from jointggm.selection.search import Point, Position, Search

SELECTIONS = ("default", "aic", "bic", "ebic", "cv", "stars")


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The fields are the public parameters of these names."""

    selection: str = "default"
    gamma: float = 0.5
    cv: Any = 5
    n_edges: int | None = None
    refit: bool = False
    random_state: int = 0

    def __post_init__(self) -> None:
        options.choice("selection", self.selection, SELECTIONS)
        options.number("gamma", self.gamma)
        options.flag("refit", self.refit)
        if self.n_edges is not None:
            options.count("n_edges", self.n_edges, least=0)
            if self.selection != "default":
                raise InputError("`n_edges` and `selection` each choose the penalties. Give only one of them.")

    @property
    def rule_name(self) -> str:
        return self.selection if self.n_edges is None else "n_edges"


class Tuned(NamedTuple):
    model: PenalisedModel  # At the chosen penalties.
    network: Network
    path: list[Network | None]  # For each point of ``network.path()``.


def tune(
    model: PenalisedModel,
    tuning: Tuning,
    rows: Rows | None,
    summary: Summary,
    checkpoints: Checkpoints,
    team: Team,
    progress: Progress,
) -> Tuned:
    grid = model.grid(summary)
    posterior = None
    if tuning.rule_name == "default" and not model.estimates_difference:
        posterior = _quick_posterior(model, summary, tuning.random_state, team)
        rule = rules.agreement_rule(model, summary, posterior)
    else:
        rule = _rule(model, tuning, rows, summary, team)
    rough = model.rough(summary)
    search = Search(rough, grid, rule, checkpoints, team, progress)
    best = search.minimise() if tuning.n_edges is None else search.aim(tuning.n_edges)

    point = search.points[best]
    chosen = model.at(point.penalties)
    if rough is not model:
        point.networks[0] = chosen.fit(summary, team, start=point.networks[0])
    network = point.networks[0]
    if posterior is not None and summary.n_groups > 1:
        # They tell an edge that a group lacks from one that the penalty took from it.
        network = network.with_differences_of(posterior)
    record = replace(network.record, search=_search_record(search, best, model, tuning))
    network = replace(network, record=record.with_notes(*_notes(search, best, tuning)))
    points = [search.points[position] for position in sorted(search.points)]
    return Tuned(chosen, network, [point.networks[0] if point.networks else None for point in points])


def _quick_posterior(model: PenalisedModel, summary: Summary, seed: int, team: Team) -> Network:
    guide = JointSpikeSlabModel(penalty_weights=model.penalty_weights, random_state=seed)
    return guide.rough(summary).fit(model.for_edges(summary), team)


def _rule(model: PenalisedModel, tuning: Tuning, rows: Rows | None, summary: Summary, team: Team) -> rules.Rule:
    if tuning.n_edges is not None:
        return rules.size_rule(tuning.n_edges, summary)
    if tuning.selection == "default":
        return rules.false_discovery_rule(model, summary)
    if tuning.selection not in ("cv", "stars"):
        return rules.information_rule(tuning.selection, tuning.gamma, model, summary)
    if rows is None:
        raise InputError(
            f"`selection` {tuning.selection!r} needs the rows themselves, and cannot work from covariances."
        )
    if tuning.selection == "cv":
        return resampling.cross_validation(tuning.cv, model, rows, summary, tuning.random_state, team)
    return resampling.stars(rows, summary, tuning.random_state, team)


def _search_record(search: Search, best: Position, model: PenalisedModel, tuning: Tuning) -> SearchRecord:
    mixes = sorted({position.mix for position in search.points})
    path = tuple(
        _path_point(search.points[position], model, mixes.index(position.mix), position == best)
        for position in sorted(search.points)
    )
    target = None
    if tuning.rule_name == "default":
        target = "false discoveries" if model.estimates_difference else "expected F1"
    gamma = float(tuning.gamma) if tuning.rule_name == "ebic" else None
    return SearchRecord(tuning.rule_name, path, gamma, target)


def _path_point(point: Point, model: PenalisedModel, branch: int, is_chosen: bool) -> PathPoint:
    return PathPoint(
        **dict(zip(model.penalty_names, map(float, point.penalties), strict=True)),
        branch=branch,
        n_edges=point.n_edges if point.networks else None,
        criterion=None if math.isnan(point.score.criterion) else float(point.score.criterion),
        converged=bool(point.networks) and point.networks[0].converged,
        chosen=is_chosen,
        note=point.obstacle,
    )


def _notes(search: Search, best: Position, tuning: Tuning) -> list[str]:
    if tuning.n_edges is None:
        obstacle = search.obstacle(best)
        return [f"The search stopped early, while its criterion was still improving. {obstacle}"] if obstacle else []
    n_edges = search.points[best].n_edges
    if abs(n_edges - tuning.n_edges) > 0.2 * tuning.n_edges + 1:
        return [f"No penalty gives about {tuning.n_edges:,} edges. The nearest has {n_edges:,}."]
    return []
