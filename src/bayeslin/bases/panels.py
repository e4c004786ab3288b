"""A few nodes in place of many equally spaced points: Gauss quadrature of their sum, panel by panel.

A function that is smooth across a panel is a polynomial there, to rounding. Its values at the
nodes, times the roots of the weights, are its coordinates in an orthonormal basis of those
polynomials. So weights that are independent at the points are independent in these coordinates too.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap, Tile

# Enough to follow a Gaussian bump to 3e-12 across four bandwidths.
NODES = 28


@lru_cache(maxsize=64)
def _rule(count: int) -> tuple[Array, Array, Array]:
    """Nodes, root weights and Jacobi eigenvectors for the sum over 0, …, count − 1."""
    if count <= NODES:
        return np.arange(float(count)), np.ones(count), np.eye(count)
    j = np.arange(1.0, NODES)
    beside = j * np.sqrt((float(count) ** 2 - j**2) / (4 * (4 * j**2 - 1)))
    nodes, vectors = np.linalg.eigh(np.diag(beside, 1) + np.diag(beside, -1))
    vectors = vectors * np.sign(vectors[0])
    return nodes + (count - 1) / 2, np.sqrt(count) * vectors[0], vectors


def _interpolation(count: int) -> Array:
    """The orthonormal basis, at the points of one panel."""
    if count <= NODES:
        return np.eye(count)
    # Lanczos's recurrence gives the orthonormal polynomials; few points need it orthogonalised again.
    points = np.arange(count) - (count - 1) / 2
    polynomials = np.empty((NODES, count))
    polynomials[0] = count**-0.5
    for j in range(1, NODES):
        step, earlier = points * polynomials[j - 1], polynomials[0 if count < 4096 else max(j - 2, 0) : j]
        for _ in range(2):
            step -= earlier @ step @ earlier
        polynomials[j] = step / np.linalg.norm(step)
    return np.asarray(polynomials.T @ _rule(count)[2])


@dataclass(frozen=True)
class Panels:
    """The points 0, …, count − 1, in panels of `size`; the last may be shorter."""

    count: int
    size: int

    @property
    def n_nodes(self) -> int:
        whole, rest = divmod(self.count, self.size)
        return whole * NODES + min(rest, NODES)

    @cached_property
    def nodes(self) -> Array:
        whole, rest = divmod(self.count, self.size)
        regular = np.arange(whole)[:, None] * self.size + _rule(self.size)[0]
        return np.concatenate([regular.ravel(), whole * self.size + _rule(rest)[0]])

    @cached_property
    def root_weights(self) -> Array:
        whole, rest = divmod(self.count, self.size)
        return np.concatenate([np.tile(_rule(self.size)[1], whole), _rule(rest)[1]])

    def interpolation(self) -> BlockMap:
        """Coordinates to values at the points. Its columns are orthonormal."""
        whole, rest = divmod(self.count, self.size)
        regular = _interpolation(self.size)
        tiles = [Tile(i * self.size, i * NODES, regular) for i in range(whole)]
        return BlockMap(
            (self.count, self.n_nodes), [*tiles, Tile(whole * self.size, whole * NODES, _interpolation(rest))]
        )
