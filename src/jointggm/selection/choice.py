"""Runs a search under the user's rule, and reports its path."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from jointggm import options
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.errors import InputError
from jointggm.journal import Journal
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.selection import rules
from jointggm.selection.family import Family, Plane
from jointggm.selection.search import Given, Search


class Wishes(NamedTuple):
    """The estimators' parameters of these names."""

    selection: Any
    gamma: Any
    cv: Any
    n_edges: Any
    random_state: Any


def choose(
    family: Family,
    plane: Plane,
    given: Given,
    wishes: Wishes,
    sample: Sample | None,
    summary: Summary,
    journal: Journal,
    team: Team,
    progress: Progress,
) -> tuple[Network, list[Network | None]]:
    """The chosen network, whose `info` holds the path, and the network at each point of that."""
    search = Search(family, plane, _rule(family, wishes, sample, summary, team), given, journal, team, progress)
    chosen = search.minimise() if wishes.n_edges is None else search.aim(wishes.n_edges)
    if family.finish is not None:
        penalties, fitted, *_ = search.points[chosen]
        fitted[0] = family.finish(summary, penalties, fitted[0], team, silent)
    network = search.points[chosen].networks[0]
    spots = sorted(search.points)
    mixes = sorted({mix for mix, _ in spots})
    path = []
    networks = []
    for spot in spots:
        penalties, fitted, score, obstacle = search.points[spot]
        networks.append(fitted[0] if fitted else None)
        path.append(
            {name: value for name, value in penalties._asdict().items() if name in network.info}
            | {"branch": mixes.index(spot[0])}
            | {"n_edges": fitted[0].n_edges if fitted else None}
            | {"criterion": None if math.isnan(score.criterion) else score.criterion}
            | {"converged": bool(fitted and fitted[0].info["converged"]), "chosen": spot == chosen, "note": obstacle}
        )
    notes = list(network.info["notes"])
    if wishes.n_edges is None and (obstacle := search.obstacle(chosen)):
        notes.append(f"The search stopped early, while its criterion was still improving. {obstacle}")
    elif wishes.n_edges is not None and abs(network.n_edges - wishes.n_edges) > 0.2 * wishes.n_edges + 1:
        notes.append(f"No penalty gives about {wishes.n_edges:,} edges. The nearest has {network.n_edges:,}.")
    rule = wishes.selection if wishes.n_edges is None else "n_edges"
    info = {**network.info, "selection": rule, "path": path, "notes": notes}
    return replace(network, info=info | ({"gamma": float(wishes.gamma)} if rule == "ebic" else {})), networks


def _rule(family: Family, wishes: Wishes, sample: Sample | None, summary: Summary, team: Team) -> rules.Rule:
    name = options.choice("selection", wishes.selection, rules.SELECTIONS)
    if wishes.n_edges is not None:
        if name != "default":
            raise InputError("`n_edges` and `selection` each choose the penalties. Give only one of them.")
        return rules.size_rule(options.count("n_edges", wishes.n_edges, least=0), summary)
    if name not in ("cv", "stars"):
        return rules.information_rule(name, options.number("gamma", wishes.gamma), family, summary)
    if sample is None:
        raise InputError(f"`selection` {name!r} needs the rows themselves, and cannot work from covariances.")
    seed = options.seed(wishes.random_state)
    if name == "cv":
        return rules.cross_validation(wishes.cv, family, sample, summary, seed, team)
    return rules.stars(family, sample, summary, seed, team)
