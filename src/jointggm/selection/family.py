"""What the search and the bootstrap need of an estimator."""

from collections.abc import Callable
from typing import NamedTuple

from jointggm.arrays import Floats
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.network import Network
from jointggm.runtime.threads import Progress, Team


class Penalties(NamedTuple):
    lambda1: float
    lambda2: float = 0.0

    @classmethod
    def of(cls, network: Network) -> "Penalties":
        return cls(network.info["lambda1"], network.info.get("lambda2", 0.0))


class Refit(NamedTuple):
    """A network's support, fitted again without shrinkage."""

    deviance: float  # Less that of the empty network.
    value_sizes: Floats  # The effective rows behind each free value. A fused edge is one value.
    chance: float  # The most that such a support is expected to lower the deviance of noise.
    loss: Callable[[list[Floats]], float]  # On each group's held-out rows, on the fitted scale.


Estimate = Callable[[Summary, Penalties, Network | None, Team, Progress], Network]  # The network is a warm start.


class Family(NamedTuple):
    summarise: Callable[[Sample, Team], Summary]
    estimate: Estimate
    refit: Callable[[Summary, Network, Team], Refit]
    finish: Estimate | None = None  # For the chosen point, if `estimate` is rougher than the user asked.


class Plane(NamedTuple):
    """An estimator's penalties, as ``strength × direction(mix)``.

    Directions are scaled so that one strength gives about as many edges at any mix, and a larger mix couples the
    groups more.
    """

    ceiling: float  # About the strength at which the first edge appears.
    densest: float  # More edges than this in the mean group are beyond what the rows can support.
    direction: Callable[[float], tuple[float, float]] = lambda mix: (1.0, 0.0)
    mixes: tuple[float, float] = (0.5, 0.5)  # The ends of the range.
