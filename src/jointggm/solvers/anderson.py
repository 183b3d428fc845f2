"""Anderson's acceleration of a fixed-point iteration."""

import math

import numpy as np

from jointggm.arrays import Floats


class Anderson:
    """Combines the last few iterates so that their residuals cancel, and starts afresh when that does harm."""

    def __init__(self, size: int, memory: int) -> None:
        self._changes, self._moves = np.empty((2, memory, size))
        self._gram = np.zeros((memory, memory))
        self.forget()

    def forget(self) -> None:
        self._count = 0
        self._least = math.inf
        self._last: tuple[Floats, Floats] | None = None

    def next_point(self, image: Floats, residual: Floats) -> Floats:
        """`image` is the plain next iterate, and `residual` its difference from the last point, in the right norm."""
        shape = image.shape
        image = image.ravel()
        residual = residual.ravel()
        last = self._last
        length = float(residual @ residual)
        if last is not None and self._count and length > 4.0 * self._least:
            self.forget()
            return last[0].reshape(shape)
        self._last = (image, residual)
        self._least = min(self._least, length)
        if last is None:
            return image.reshape(shape)
        slot = self._count % len(self._gram)
        self._count = self._count + 1
        used = min(self._count, len(self._gram))
        np.subtract(image, last[0], out=self._moves[slot])
        np.subtract(residual, last[1], out=self._changes[slot])
        self._gram[slot, :used] = self._gram[:used, slot] = self._changes[:used] @ self._changes[slot]
        gram = self._gram[:used, :used] * (1.0 + 1e-8 * np.eye(used)) + 1e-8 * length * np.eye(used)
        factors = np.linalg.lstsq(gram, self._changes[:used] @ residual, rcond=1e-30)[0]
        point: Floats = (image - factors @ self._moves[:used]).reshape(shape)
        return point
