"""The one search for penalties.

A model's `Grid` lays its penalties out by their mix and their strength. A branch follows one mix from the empty
network toward denser ones, until the loss has clearly turned. Then the neighbouring mixes are followed, from the best
strength so far, until the best mix has a worse one on each side. Last, the best strength is refined.
"""

import math
from typing import IO, Any, NamedTuple

import numpy as np

from jointggm.data.summary import Summary
from jointggm.errors import NoEstimate
from jointggm.models.penalised import Grid, PenalisedModel
from jointggm.results.network import Network
from jointggm.runtime.checkpoints import Checkpoints, Codec
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.rules import Rule, Score

# The steps are exact in binary, so that positions can be compared.
_STEP = 0.15625
_MIX_STEP = 0.25
_FIRST_MIX = 0.5
_DEEPEST = 12.0
_MANY_EDGES = 400


class Position(NamedTuple):
    mix: float
    depth: float  # The strength is ``ceiling × exp(−depth)``, so deeper networks are denser.


class Point(NamedTuple):
    penalties: tuple[float, ...]
    networks: list[Network]  # One for each of the rule's summaries, or none if a fit failed.
    score: Score
    obstacle: str = ""  # Why no branch goes past it.

    @property
    def n_edges(self) -> int:
        return self.networks[0].n_edges if self.networks else 0


class Search:
    """Searches those of the model's penalties that are None."""

    def __init__(
        self, model: PenalisedModel, grid: Grid, rule: Rule, checkpoints: Checkpoints, team: Team, progress: Progress
    ) -> None:
        self.points: dict[Position, Point] = {}
        self._given = tuple(model.penalties.values())
        self._grid = grid
        self._rule = rule
        self._checkpoints = checkpoints
        self._team = team
        self._shared = (model, rule.summaries)
        self._progress = progress
        self._progress_left = 1.0

    def minimise(self) -> Position:
        self._follow(Position(_FIRST_MIX, 0.0), self._rule.patience)
        while start := self._untried_neighbour():
            self._follow(start, patience=2)
        for step in (_STEP / 2, _STEP / 4):
            best = self.best()
            if self.points[best].n_edges:
                self._visit([Position(best.mix, best.depth - step), Position(best.mix, best.depth + step)])
        return self.best()

    def aim(self, n_edges: int) -> Position:
        """Bisect for a network of this size."""
        too_sparse = -math.inf
        too_dense = math.inf
        least_miss = math.inf
        depth = 0.0
        while abs(depth) <= _DEEPEST and too_dense - too_sparse > 1e-4 and least_miss > 0.01 * n_edges:
            position = Position(_FIRST_MIX, depth)
            self._visit([position])
            point = self.points[position]
            least_miss = min(least_miss, point.score.loss)
            if point.networks and point.n_edges < n_edges:
                too_sparse = depth
            else:
                too_dense = depth
            depth = _between(too_sparse, too_dense)
        return self.best()

    def best(self) -> Position:
        """Raises the cause if no point has an estimate."""
        position = min(self.points, key=self._rank)
        if not self.points[position].networks:
            raise NoEstimate(self.points[position].obstacle)
        return position

    def obstacle(self, position: Position) -> str:
        """What kept the search from seeing past this position, if anything did."""
        deeper = [other for other in self.points if other.mix == position.mix and other.depth > position.depth]
        return self.points[min(deeper, default=position)].obstacle

    def _rank(self, position: Position) -> tuple[Any, ...]:
        """Of equally good supports, the least shrunken comes first."""
        point = self.points[position]
        if not point.networks:
            return (3, position.depth)
        if point.score.loss == math.inf:
            return (2, point.n_edges)
        shrinkage = -position.depth if point.n_edges else abs(position.depth)
        loss = float(f"{point.score.loss:.10g}")
        return (not point.networks[0].converged, loss, abs(position.mix - _FIRST_MIX), shrinkage)

    def _untried_neighbour(self) -> Position | None:
        """The best depth at a mix beside the best. The stronger coupling comes first: it wins more often."""
        if any(penalty is not None for penalty in self._given):  # There is then no mix to choose.
            return None
        best = self.best()
        low, high = self._grid.mixes
        tried = {position.mix for position in self.points}
        mixes = [mix for mix in (best.mix + _MIX_STEP, best.mix - _MIX_STEP) if low <= mix <= high and mix not in tried]
        return Position(mixes[0], best.depth) if mixes else None

    def _follow(self, start: Position, patience: int) -> None:
        """One branch."""
        self._visit([start])
        self._toward_sparse(start)
        self._toward_dense(start, patience)

    def _toward_sparse(self, position: Position) -> None:
        """All the way to the empty network on the first branch, and on others while that helps."""
        is_first = position.mix == _FIRST_MIX
        step = _STEP
        while position.depth > -_DEEPEST and not _is_empty(self.points[position]):
            before = self.points[position].score.loss
            position = Position(position.mix, position.depth - step)
            self._visit([position])
            loss = self.points[position].score.loss
            if before < math.inf and (loss == before or (loss > before and not is_first)):
                return
            step *= 2.0 if is_first else 1.0

    def _toward_dense(self, position: Position, patience: int) -> None:
        """Until `patience` points in a row are no better than the branch's best, or one fewer are far worse."""
        mix, depth = position
        best = min(point.score.loss for other, point in self.points.items() if other.mix == mix)
        last = self.points[position]
        n_worse = int(last.score.loss > best + last.score.margin)
        step = _STEP if len(self._rule.summaries[0].variables) <= 1000 else _STEP / 4
        while depth < _DEEPEST and not last.obstacle and last.score.loss < math.inf and not _is_complete(last):
            is_far_worse = last.score.loss > best + last.score.margin
            if n_worse + is_far_worse >= patience:
                return
            position = Position(mix, depth + step)
            self._visit([position])
            point = self.points[position]
            if step > _STEP / 32 and point.n_edges > max(_MANY_EDGES, 10 * last.n_edges):
                step /= 4.0  # It leapt over all the sizes in between.
                continue
            is_same = math.isclose(point.score.loss, last.score.loss, rel_tol=1e-10)
            if not is_same:
                n_worse = 0 if point.score.loss < best else n_worse + 1
            depth = position.depth
            step = _next_step(step, last.n_edges, point.n_edges, is_same)
            best = min(best, point.score.loss)
            last = point

    def _penalties(self, position: Position) -> tuple[float, ...]:
        strength = (self._grid.ceiling or 1.0) * math.exp(-position.depth)
        direction = self._grid.direction(position.mix)
        if self._given[0] is not None:
            return self._given[0], _rounded(2.0 * strength * direction[1])
        if self._given[-1] is not None:
            return _rounded(strength), self._given[-1]
        return tuple(_rounded(strength * part) for part in direction)

    def _visit(self, positions: list[Position]) -> None:
        """Fit each of the rule's summaries at each position, starting from the nearest one that is solved."""
        positions = [position for position in positions if position not in self.points]
        solved = [position for position, point in self.points.items() if point.networks]
        n_fits = len(self._rule.summaries)
        steps = []
        for position in positions:
            nearest = min(solved, key=lambda other: math.dist(other, position), default=None)
            for n in range(n_fits):
                start = None if nearest is None else self.points[nearest].networks[n]
                steps.append(((position, nearest, n), _Step(n, self._penalties(position), start)))
        outcomes = self._checkpoints.spread(self._team, _fit, self._shared, steps, _OUTCOMES)
        for n, position in enumerate(positions):
            self.points[position] = self._point(self._penalties(position), outcomes[n * n_fits : (n + 1) * n_fits])
            self._progress(0.08 * self._progress_left)  # The number of points is not known beforehand.
            self._progress_left *= 0.92

    def _point(self, penalties: tuple[float, ...], outcomes: list[Network | str]) -> Point:
        if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
            return Point(penalties, [], Score(math.nan, math.inf), failures[0])
        networks = [outcome for outcome in outcomes if isinstance(outcome, Network)]
        obstacle = "" if networks[0].converged else "The fit does not converge."
        if np.count_nonzero(networks[0].weights) > self._grid.densest * len(networks[0].groups):
            obstacle = "A denser network is more than so few rows can support."
        return Point(penalties, networks, self._rule.score(networks, self._team), obstacle)


class _Step(NamedTuple):
    summary_index: int
    penalties: tuple[float, ...]
    start: Network | None


def _fit(shared: tuple[PenalisedModel, list[Summary]], step: _Step, team: Team) -> Network | str:
    """The network, or why there is none."""
    model, summaries = shared
    try:
        return model.at(step.penalties).fit(summaries[step.summary_index], team, start=step.start)
    except NoEstimate as failure:
        return str(failure)


def _save(outcome: Network | str, stream: IO[bytes]) -> None:
    if isinstance(outcome, Network):
        outcome.save(stream)


_OUTCOMES = Codec[Network | str](_save, Network.load)


def _between(too_sparse: float, too_dense: float) -> float:
    """The middle of two depths, or a step beyond the one that is known."""
    if too_dense == math.inf:
        return too_sparse + _STEP * max(abs(too_sparse), 1.0)
    if too_sparse == -math.inf:
        return too_dense - _STEP * max(abs(too_dense), 1.0)
    return (too_sparse + too_dense) / 2.0


def _next_step(step: float, edges_before: int, edges_after: int, is_same: bool) -> float:
    """Shorter where the edges multiply, so that no step lands on a graph that is far too dense."""
    if edges_after > max(_MANY_EDGES, 3.0 * edges_before):
        return max(step / 2.0, min(step, _STEP / 8.0))
    if edges_after < max(1.5 * edges_before, _MANY_EDGES / 4):
        return min(2.0 * step, 2.0 * _STEP if is_same else _STEP)
    return min(step, _STEP)


def _is_empty(point: Point) -> bool:
    return bool(point.networks) and not point.n_edges


def _is_complete(point: Point) -> bool:
    """Whether every group has every edge, each with a value of its own."""
    network = point.networks[0]
    n_possible = math.comb(len(network.variables), 2) * len(network.groups)
    return np.count_nonzero(network.weights) == n_possible and bool(np.diff(network.weights, axis=1).all())


def _rounded(penalty: float) -> float:
    """So that a user can type it and get the same fit."""
    return float(f"{penalty:.4g}")
