"""The best F F' near a known W, for a few products of matrices in place of an eigendecomposition."""

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats


class Expansion:
    """F F' as a function of W, about one value of it. See `factors` for M, W, x and d."""

    def __init__(self, shifted: Floats, conditional: Floats) -> None:
        values, self._vectors = scipy.linalg.eigh(shifted, conditional, check_finite=False)
        self._images = conditional @ self._vectors
        self._first = int(np.count_nonzero(values <= 1.0))  # The factors are the columns from here on.
        leading = values[self._first :]
        others = values[: self._first, None]
        # Divided differences, as for the derivative of any function of a matrix. Small gaps do not blow them up.
        self._gains = np.full((len(values), len(leading)), -0.5)
        self._gains[: self._first] = (1.0 - leading) * others / (leading - others)
        loadings = self._images[:, self._first :] * np.sqrt(leading - 1.0)
        self.loadings: Floats = loadings[:, ::-1]
        self.common: Floats = loadings @ loadings.T
        self.conditional = conditional.copy()

    def after(self, move: Floats) -> Floats:
        """F F' when W has moved by this, with an error of the order of its square."""
        whitened = self._vectors.T @ (move @ self._vectors[:, self._first :])
        half = self._images @ (self._gains * whitened) @ self._images[:, self._first :].T
        return self.common + half + half.T
