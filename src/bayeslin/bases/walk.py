"""A random walk on evenly spaced knots, joined by straight lines, and its course beyond those knots."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.linalg.design import compressed_rows

# A time within this share of the spacing from a knot needs no further knot.
_ROUNDING = 1e-6
# Steps are counted up to 2 to this power, as far as floats can tell them apart.
_LEVELS = 50
# The numbers of two features of a walk that no row has touched: its first value and its first increment.
START, _FIRST_INCREMENT = -1, -2


class Walk(NamedTuple):
    """Values v at the times origin + k·spacing, for k from `first` to `last`.

    The increments vₖ − vₖ₋₁ are a stationary AR(1) series with the correlation `persistence`. If that is 0,
    v is Brownian motion. Otherwise the increments are a damped slope.
    """

    label: str
    origin: float
    spacing: float
    first: int
    last: int
    persistence: float
    # The increments' typical sd as a multiple of σ, and the multiple of their sd that is reported.
    typical: float
    reported: float = 1.0

    @staticmethod
    def knots_over(span: tuple[float, float], origin: float, spacing: float) -> tuple[int, int]:
        """The first and the last knot that it takes to cover the span: at least two."""
        low, high = (min(max((end - origin) / spacing, -1e15), 1e15) for end in span)
        return min(math.floor(low + _ROUNDING), 0), max(math.ceil(high - _ROUNDING), 1)

    @property
    def n_knots(self) -> int:
        return self.last - self.first + 1

    def _places(self, times: Array) -> Array:
        """The times in spacings from the first knot."""
        return np.asarray(np.clip((times - self.origin) / self.spacing, -1e15, 1e15) - self.first)

    def _beyond(self, places: Array) -> Array:
        return np.asarray(np.maximum(np.maximum(-places, places - (self.n_knots - 1)), 0))

    def weights(self, times: Array) -> tuple[Array, Array]:
        """For each time, two neighbouring knots and the weights that give the expected value from theirs."""
        places = self._places(times)
        left = np.clip(np.floor(places), 0, self.n_knots - 2)
        share = np.clip(places - left, 0, 1)
        if self.persistence:
            whole, rest = np.divmod(self._beyond(places), 1)
            ahead = _carried(self.persistence, whole) + rest * self.persistence ** (whole + 1)
            share += np.sign(places) * ahead
        return left.astype(np.intp)[:, None] + np.arange(2), np.column_stack([1 - share, share])

    def unseen(self, times: Array, untouched: Array) -> tuple[Sparse, Array] | None:
        """What the knots' values leave open at these times, as features with standard normal coefficients.

        At the rows that are `untouched`, the knots' values are left open too. Returns the features for
        increments of sd 1, and a number for each that is the same whatever else is asked.
        """
        places, found = self._places(times), []
        innovation = math.sqrt(1 - self.persistence**2)
        if len(rows := np.flatnonzero(self._beyond(places) > _ROUNDING)):
            whole, rest = np.divmod(self._beyond(places[rows]), 1)
            numbers, values = _steps(np.append(whole, whole + 1).astype(np.int64), self.persistence)
            sides, shares = np.tile(1 + (places[rows] > 0), 2), np.append(1 - rest, rest)
            found.append(
                (np.tile(rows, 2), 3 * numbers + sides[:, None], innovation * values * shares[:, None])
            )
        if len(rows := np.flatnonzero(untouched)):
            knots, weights = (own.T.reshape(-1, 1) for own in self.weights(times[rows]))
            numbers, values = _steps(knots[:, 0], self.persistence)
            numbers = np.hstack([3 * numbers, 0 * knots + [START, _FIRST_INCREMENT]])
            values = np.hstack([innovation * values, 0 * knots + 1, _carried(self.persistence, knots)])
            found.append((np.tile(rows, 2), numbers, values * weights))
        if not found:
            return None
        entries = [(rows[np.nonzero(v)[0]], numbers[v != 0], v[v != 0]) for rows, numbers, v in found]
        rows, numbers, values = map(np.concatenate, zip(*entries, strict=True))
        numbers, columns = np.unique(numbers, return_inverse=True)
        return compressed_rows((values, (rows, columns)), shape=(len(times), len(numbers))), numbers


def _carried(persistence: float, steps: Array) -> Array:
    """How far an increment of 1 carries the walk in this many further steps."""
    return np.asarray(persistence * (1 - persistence**steps) / (1 - persistence))


@lru_cache(maxsize=64)
def _rotation(persistence: float, level: int) -> tuple[Array, Array]:
    """For a block of 2^level steps: R, and the rotation that joins it to the next such block.

    A block moves the walk's value and increment by Rξ, for its own standard normals ξ. The ξ of two
    neighbours are the rotation times that of their union, followed by as many normals that are independent.
    """
    size = 2 if persistence else 1
    if level:
        half, rotation = _rotation(persistence, level - 1)
        root = (_joined(persistence, level - 1, half) @ rotation)[:, :size]
    else:
        root = np.array([[1.0, 0.0], [1.0, 0.0]])[:size, :size]
    return root, np.linalg.qr(_joined(persistence, level, root).T, mode="complete")[0]


def _joined(persistence: float, level: int, root: Array) -> Array:
    steps = np.array(2.0**level)
    transition = np.array([[1, _carried(persistence, steps)], [0, persistence**steps]])
    return np.hstack([transition[: len(root), : len(root)] @ root, root])


def _steps(counts: Array, persistence: float) -> tuple[Array, Array]:
    """The walk after these numbers of steps from rest, with innovations of sd 1, as a sum of wavelets.

    Steps are joined in pairs, pairs in fours and so on, within each stretch from 2ˡ to 2ˡ⁺¹ steps. A wavelet
    adds nothing outside its own block, so h steps take only about 2·log₂h terms, and the sum is exact.
    Returns the terms' numbers and sizes, with a row for each count.
    """
    size, counts = 2 if persistence else 1, counts[:, None]
    dimensions = np.arange(size)

    def from_block(root: Array, end: Array | int) -> Array:
        """The weights on the ξ of a block that has ended at this step."""
        return np.asarray(root[0] + _carried(persistence, np.maximum(counts - end, 0)) * root[-1])

    root = _rotation(persistence, 0)[0]
    # The weights on the ξ of the block in which the last step lies.
    own = root[0] * (counts > 0)
    numbers, values = [2 * _LEVELS + dimensions + 0 * counts], [from_block(root, 1) * (counts > 0)]
    for level in range(int(max(counts.max(), 1) - 1).bit_length()):
        (root, rotation), block = _rotation(persistence, level), (counts - 1) >> level
        values.append(np.where(block > 1, from_block(root, 2 << level), own * (block == 1)))
        left = np.where(block & 1, from_block(root, block << level), own)
        joined = np.hstack([left, own * (block & 1)]) @ rotation
        own = joined[:, :size]
        values.append(joined[:, size:] * (block > 1))
        numbers += [2 * (64 * pair + level) + dimensions for pair in (0 * block, block >> 1)]
    return np.hstack(numbers), np.hstack(values)
