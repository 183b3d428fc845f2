"""What `solve` needs of a method for one block, and the method of the edge penalties."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from jointggm.arrays import Floats
from jointggm.penalties.base import EdgePenalty
from jointggm.runtime.threads import Team
from jointggm.solvers.descent.workspace import Workspace
from jointggm.solvers.glasso.certificate import Certificate, certify, error_units
from jointggm.solvers.glasso.schedule import Schedule
from jointggm.solvers.glasso.state import Block
from jointggm.solvers.glasso.sweep import sweep

_HOPELESS = 1e11  # A variable that the others determine this closely is a combination of them.


class Setup(NamedTuple):
    """What a method is given to start on one block."""

    block: Block
    workspaces: list[Workspace]  # One for each member of the team.
    stiffness: float  # See `Schedule`.
    careful: bool
    warm: bool


class Iteration(Protocol):
    def step(self, team: Team) -> float:
        """Returns the error that a certificate is now expected to show, or NaN to ask for a careful restart."""

    def has_stalled(self) -> bool:
        """Whether rounding has ended all progress."""

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate: ...


class Method(Iteration, Protocol):
    def scores(self, tol: float, team: Team) -> Floats:
        """The nodes' scores, if the penalty has any."""


class Sweeps:
    def __init__(self, penalty: EdgePenalty, setup: Setup, steady: bool = True) -> None:
        self._penalty = penalty
        self._block = setup.block
        self._workspaces = setup.workspaces
        self._schedule = Schedule(setup.block, setup.stiffness, setup.careful, setup.warm, steady)

    def step(self, team: Team) -> float:
        block = self._block
        schedule = self._schedule
        sweep(self._penalty, block, schedule.settings, self._members(team), self._workspaces)
        if not (
            np.isfinite(block.moves).all() and (block.diagonal * block.variances[: len(block.sizes)]).max() < _HOPELESS
        ):
            return math.nan
        schedule.advance()
        return (
            0.6
            * schedule.change
            * math.sqrt(schedule.rate)
            * float((error_units(block) / np.sqrt(block.weights)).max())
        )

    def has_stalled(self) -> bool:
        return self._schedule.has_stalled()

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate:
        return certify(self._penalty, self._block, self._members(team), self._workspaces, is_last)

    def scores(self, tol: float, team: Team) -> Floats:
        return np.empty(0)

    def _members(self, team: Team) -> Team:
        size, n_groups = self._block.diagonal.shape
        n_entries = self._block.sizes.sum() if self._schedule.settings.number else 12 * size
        return team.for_work(n_entries * n_groups * (50 + 0.5 * size))
