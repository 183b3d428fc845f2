"""The one search for penalties.

A spot is a mix and a depth, at which the strength is ``ceiling × exp(−depth)``. A branch walks down one mix from
the empty network until its loss has clearly turned. Then the neighbouring mixes are walked, from the best depth
so far, until the best has a worse one on each side. Last, the best depth is refined.
"""

import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from jointggm.data.summary import Summary
from jointggm.errors import NoEstimate
from jointggm.journal import Codec, Journal
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team, silent
from jointggm.selection.family import Family, Penalties, Plane
from jointggm.selection.rules import Rule, Score

Spot = tuple[float, float]
Given = tuple[float | None, float | None]
_STEP = 0.15625
_MIX_STEP = 0.25  # Exact in binary, so that spots can be compared.
_HIGHEST = -12.0
_DEEPEST = 12.0
_MANY_EDGES = 400


class Point(NamedTuple):
    penalties: Penalties
    networks: list[Network]  # One for each of the rule's summaries, or none if a fit failed.
    score: Score
    obstacle: str = ""  # Why no branch goes past it.


class Search:
    def __init__(
        self, family: Family, plane: Plane, rule: Rule, given: Given, journal: Journal, team: Team, progress: Progress
    ) -> None:
        """`given` holds the penalties that are fixed."""
        self._plane = plane
        self._rule = rule
        self._given = given
        self._journal = journal
        self._team = team
        self._shared = (family, rule.summaries)
        self._progress = progress
        self._left = 1.0
        self.points: dict[Spot, Point] = {}

    def minimise(self) -> Spot:
        self._run([self._branch(0.5, 0.0, patience=3)])
        low, high = self._plane.mixes if self._given == (None, None) else (0.5, 0.5)
        while True:
            (mix, depth), walked = self.best(hopeful=True), {mix for mix, _ in self.points}
            sides = [side for side in (mix - _MIX_STEP, mix + _MIX_STEP) if low <= side <= high and side not in walked]
            if not sides:
                break
            self._run([self._branch(side, depth, patience=2) for side in sides])
        for step in (_STEP / 2, _STEP / 4):
            mix, depth = self.best()
            if self.points[mix, depth].networks[0].n_edges:
                self._visit([(mix, depth - step), (mix, depth + step)])
        return self.best()

    def aim(self, n_edges: int) -> Spot:
        """Bisect for a network of this size."""
        sparse = -math.inf
        dense = math.inf
        depth = 0.0
        nearest = math.inf
        while _HIGHEST <= depth <= _DEEPEST and dense - sparse > 1e-4 and nearest > 0.01 * n_edges:
            self._visit([(0.5, depth)])
            point = self.points[0.5, depth]
            nearest = min(nearest, point.score.guide)
            sparse, dense = (
                (depth, dense) if point.networks and point.networks[0].n_edges < n_edges else (sparse, depth)
            )
            step = _STEP * max(abs(depth), 1.0)
            depth = (
                sparse + step if dense == math.inf else dense - step if sparse == -math.inf else (sparse + dense) / 2
            )
        return self.best()

    def best(self, hopeful: bool = False) -> Spot:
        """Of equally good supports, the least shrunken. Raises the cause if no point has an estimate."""

        def rank(spot: Spot) -> tuple[Any, ...]:
            _, networks, score, _ = self.points[spot]
            if not networks:
                return (3, spot[1])
            if score.guide == math.inf:
                return (2, networks[0].n_edges)
            depth = spot[1] if networks[0].n_edges else -abs(spot[1])
            return (
                not networks[0].info["converged"],
                float(f"{score.guide if hopeful else score.loss:.10g}"),
                abs(spot[0] - 0.5),
                -depth,
            )

        spot = min(self.points, key=rank)
        if not self.points[spot].networks:
            raise NoEstimate(self.points[spot].obstacle)
        return spot

    def obstacle(self, spot: Spot) -> str:
        """What kept the search from seeing past this spot, if anything did."""
        deeper = sorted(other for other in self.points if other[0] == spot[0] and other[1] > spot[1])
        return self.points[deeper[0]].obstacle if deeper else self.points[spot].obstacle

    def _run(self, branches: list[Iterator[Spot]]) -> None:
        """Advance the branches together, so that their fits can run side by side."""
        while spots := [spot for branch in branches if (spot := next(branch, None)) is not None]:
            self._visit(spots)

    def _branch(self, mix: float, depth: float, patience: int) -> Iterator[Spot]:
        yield mix, depth
        yield from self._climb(mix, depth)
        yield from self._descend(mix, depth, patience)

    def _climb(self, mix: float, depth: float) -> Iterator[Spot]:
        """Toward the empty network: all the way on the first branch, and otherwise while that helps."""
        is_first = mix == 0.5
        step = _STEP
        while depth > _HIGHEST and not _is_empty(last := self.points[mix, depth]):
            depth -= step
            yield mix, depth
            loss = self.points[mix, depth].score.guide
            if last.score.guide < math.inf and (loss == last.score.guide or (loss > last.score.guide and not is_first)):
                return
            step *= 2.0 if is_first else 1.0

    def _descend(self, mix: float, depth: float, patience: int) -> Iterator[Spot]:
        best = min(point.score.guide for spot, point in self.points.items() if spot[0] == mix)
        last = self.points[mix, depth]
        n_worse = 0
        step = _STEP / (1 if len(self._rule.summaries[0].variables) <= 1000 else 4)
        while depth < _DEEPEST and not last.obstacle and last.score.guide < math.inf and not _is_complete(last):
            if n_worse >= patience or (n_worse >= patience - 1 and last.score.guide > best + last.score.margin):
                return
            depth += step
            yield mix, depth
            point = self.points[mix, depth]
            if step > _STEP / 32 and _n_edges(point) > max(_MANY_EDGES, 10 * _n_edges(last)):
                depth = depth - step
                step = step / 4.0  # It leapt over all the sizes in between.
                continue
            is_same = math.isclose(point.score.guide, last.score.guide, rel_tol=1e-10)
            n_worse = 0 if point.score.guide < best and not is_same else n_worse + (not is_same)
            step = _next_step(step, last, point, is_same)
            last = point
            best = min(best, point.score.guide)

    def _penalties(self, spot: Spot) -> Penalties:
        strength = (self._plane.ceiling or 1.0) * math.exp(-spot[1])
        if self._given[1] is not None:
            return Penalties(_rounded(strength), self._given[1])
        first, second = (_rounded(strength * part) for part in self._plane.direction(spot[0]))
        return Penalties(first, second) if self._given[0] is None else Penalties(self._given[0], _rounded(2.0 * second))

    def _visit(self, spots: list[Spot]) -> None:
        spots = [spot for spot in spots if spot not in self.points]
        count = len(self._rule.summaries)
        steps = []
        for spot in spots:
            solved = [other for other, point in self.points.items() if point.networks]
            nearest = min(solved, key=lambda other: math.dist(other, spot), default=None)
            for n in range(count):
                start = None if nearest is None else self.points[nearest].networks[n]
                steps.append(((spot, nearest, n), (n, self._penalties(spot), start)))
        outcomes = self._journal.spread(self._team, _fit, self._shared, steps, _OUTCOMES)
        for n, spot in enumerate(spots):
            self.points[spot] = self._judge(self._penalties(spot), outcomes[n * count : (n + 1) * count])
            self._progress(0.08 * self._left)  # The number of points is not known beforehand.
            self._left *= 0.92

    def _judge(self, penalties: Penalties, outcomes: list[Network | str]) -> Point:
        networks = [outcome for outcome in outcomes if isinstance(outcome, Network)]
        if len(networks) < len(outcomes):
            return Point(
                penalties,
                [],
                Score(math.nan, math.inf, math.inf),
                next(text for text in outcomes if isinstance(text, str)),
            )
        obstacle = "" if networks[0].info["converged"] else "The fit does not converge."
        if np.count_nonzero(networks[0].weights) > self._plane.densest * len(networks[0].groups):
            obstacle = "A denser network is more than so few rows can support."
        return Point(penalties, networks, self._rule.score(networks, self._team), obstacle)


def _fit(
    shared: tuple[Family, list[Summary]], step: tuple[int, Penalties, Network | None], team: Team
) -> Network | str:
    """The network, or why there is none."""
    family, summaries = shared
    n, penalties, start = step
    try:
        return family.estimate(summaries[n], penalties, start, team, silent)
    except NoEstimate as failure:
        return str(failure)


def _save(outcome: Network | str, stream: IO[bytes]) -> None:
    if isinstance(outcome, Network):
        outcome.save(stream)


_OUTCOMES = Codec[Network | str](_save, Network.load)


def _next_step(step: float, last: Point, point: Point, is_same: bool) -> float:
    """Shorter where the edges multiply, so that no step lands on a graph that is far too dense."""
    before = _n_edges(last)
    after = _n_edges(point)
    if after > _MANY_EDGES and after > 3.0 * before:
        return max(step / 2.0, min(step, _STEP / 8.0))
    return min(2.0 * step, _STEP * (1 + is_same)) if after < max(1.5 * before, _MANY_EDGES / 4) else min(step, _STEP)


def _n_edges(point: Point) -> int:
    return point.networks[0].n_edges if point.networks else 0


def _is_empty(point: Point) -> bool:
    return bool(point.networks) and not point.networks[0].n_edges


def _is_complete(point: Point) -> bool:
    network = point.networks[0]
    return np.count_nonzero(network.weights) == math.comb(len(network.variables), 2) * len(network.groups) and bool(
        (np.diff(network.weights, axis=1) != 0.0).all()
    )


def _rounded(penalty: float) -> float:
    """So that a user can type it and get the same fit."""
    return float(f"{penalty:.4g}")
