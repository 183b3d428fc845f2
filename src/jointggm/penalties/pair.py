"""Two groups, for which the fused and the chain penalty are one, and its prox has a closed form."""

from jointggm.arrays import Floats
from jointggm.penalties.base import soft_threshold
from jointggm.runtime.jit import inlined


@inlined
def fuse_pair(linear: Floats, curvature: Floats, l1: float, strength: float, x: Floats) -> None:
    """Each value is as near the common level as the link's strength can pull it."""
    level = soft_threshold(linear[0] + linear[1], 2.0 * l1) / (curvature[0] + curvature[1])
    for k in range(2):
        step = 1.0 / curvature[k]
        low = soft_threshold(linear[k] - strength, l1)
        high = soft_threshold(linear[k] + strength, l1)
        x[k] = min(max(level, step * low), step * high)
