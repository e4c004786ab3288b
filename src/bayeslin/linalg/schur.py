"""The dense matrix that eliminating the sparse columns leaves, factored and inverted a panel at a time.

Each panel is a few of NumPy's products, and Ctrl-C is heard between them. LAPACK's routines could not be
interrupted, and SciPy's threads would fight NumPy's.
"""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.factors import cholesky, invert_upper

_PANEL = 96


class SchurCholesky:
    """Calling `factor` on each panel overwrites the upper triangle of `matrix` with U, for UᵀU = matrix."""

    def __init__(self, matrix: Array) -> None:
        self.upper = matrix
        self.panels = [(low, min(low + _PANEL, len(matrix))) for low in range(0, len(matrix), _PANEL)]
        # By its first row, the inverse of each panel's triangle.
        self._inverses: dict[int, Array] = {}

    def factor(self, low: int, high: int) -> None:
        """After the panels before it."""
        above, own = self.upper[:low, low:], self.upper[low:high, low:]
        rest = above[:, : high - low].T @ above
        np.subtract(own, rest, out=rest)
        own[:, : high - low] = corner = cholesky(rest[:, : high - low].T)
        self._inverses[low] = invert_upper(corner)
        np.matmul(self._inverses[low].T, rest[:, high - low :], out=own[:, high - low :])

    def invert(self, inverse: Array, low: int, high: int) -> None:
        """Fill in a panel's rows and columns of the matrix's inverse, after those of the panels beyond it."""
        corner = self._inverses[low]
        multiples = -corner @ self.upper[low:high, high:]
        beside = np.matmul(multiples, inverse[high:, high:], out=inverse[low:high, high:])
        inverse[high:, low:high] = beside.T
        inverse[low:high, low:high] = corner @ corner.T + beside @ multiples.T

    def forward(self, values: Array) -> None:
        """Overwrite columns with U⁻ᵀ times them."""
        for low, high in self.panels:
            values[low:high] = self._inverses[low].T @ values[low:high]
            values[high:] -= self.upper[low:high, high:].T @ values[low:high]

    def backward(self, values: Array) -> None:
        """Overwrite columns with U⁻¹ times them."""
        for low, high in reversed(self.panels):
            known = self.upper[low:high, high:] @ values[high:]
            values[low:high] = self._inverses[low] @ (values[low:high] - known)
