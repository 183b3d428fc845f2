"""Random numbers for kernels. Each chain owns its stream, so the thread that runs it does not matter."""

import math

import numpy as np
from numpy.typing import NDArray

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled

Stream = NDArray[np.uint64]  # Its first entry is the state of a SplitMix64 generator.


@compiled
def uniform(stream: Stream) -> float:
    """A draw from [0, 1)."""
    bits = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    stream[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


@compiled
def normal(stream: Stream) -> float:
    """Marsaglia's polar method."""
    while True:
        x = 2.0 * uniform(stream) - 1.0
        y = 2.0 * uniform(stream) - 1.0
        radius = x * x + y * y
        if 0.0 < radius < 1.0:
            return x * math.sqrt(-2.0 * math.log(radius) / radius)


@compiled
def categorical(stream: Stream, masses: Floats, total: float) -> int:
    """An index drawn in proportion to `masses`, which sum to `total`. Rounding cannot select a mass of zero."""
    left = uniform(stream) * total
    chosen = 0
    for index in range(len(masses)):
        if masses[index] > 0.0:
            chosen = index
            left -= masses[index]
            if left < 0.0:
                break
    return chosen
