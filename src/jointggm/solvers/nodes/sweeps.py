"""The method for q = 2. It alternates a sweep over the columns, with μ fixed, and a proximal step that moves μ."""

import math

import numpy as np

from jointggm.arrays import Floats
from jointggm.runtime.threads import Team
from jointggm.solvers.glasso.certificate import Certificate
from jointggm.solvers.glasso.method import Method, Setup, Sweeps
from jointggm.solvers.nodes.given import GivenNodes, make_room
from jointggm.solvers.nodes.prox import NodePenalty, NodeProx
from jointggm.solvers.nodes.splitting import Splitting

_ROUGH_PASSES = 6
_STIFFEST = 100.0
_PATIENCE = 80  # Past this stiffness, or so many sweeps, splitting is the faster.


def node_method(nodes: NodePenalty, setup: Setup) -> Method:
    return NodeSweeps(nodes, setup) if nodes.is_euclidean and not setup.careful else Splitting(nodes, setup)


class NodeSweeps(Sweeps):
    """The step's length only has to guess how Ω answers a change of μ. A node whose μ swings back gets less."""

    def __init__(self, nodes: NodePenalty, setup: Setup) -> None:
        block = setup.block
        self._prox = NodeProx(nodes, block, setup.workspaces)
        self._variances = block.samples.diagonal(0, 1, 2).T
        mu = self._prox.mu
        mu[:] = 0.3 / self._variances.mean(axis=1, keepdims=True) ** 2
        super().__init__(GivenNodes(nodes.is_hub, mu, make_room(*block.diagonal.shape)), setup, steady=False)
        self._gains = np.full((len(mu), 1), 0.4)
        self._move = np.zeros_like(mu)

    def step(self, team: Team) -> float:
        expected = super().step(team)
        block = self._block
        before = self._prox.mu.copy()
        if (
            math.isnan(expected)
            or self._prox.has_stalled()
            or self._schedule.settings.stiffness > _STIFFEST
            or self._schedule.settings.number > _PATIENCE
        ):
            return math.nan
        roots = np.sqrt(self._gains * block.diagonal / (self._variances * block.weights))
        self._prox.solve(roots, 0.1 * self._schedule.change, _ROUGH_PASSES, team)
        move = self._prox.mu - before
        agreement = (move * self._move).sum(axis=1, keepdims=True)
        factors = np.where(agreement < 0.0, 0.5, np.where(agreement > 0.0, 1.4, 1.0))
        self._gains = np.clip(self._gains * factors, 1e-3, 2.0)
        self._move = move
        return expected

    def certify(self, tol: float, team: Team, is_last: bool) -> Certificate:
        return self._prox.certify(tol, self._schedule.change, team, is_last)

    def scores(self, tol: float, team: Team) -> Floats:
        return self._prox.scores(tol, team)
