"""A Gaussian process with a Matérn 5/2 kernel, as columns."""

import math
import zlib
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Unseen, checked_on, matrix_of
from bayeslin.bases.categorical import Categorical
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, settle, whole_number
from bayeslin.data.block import Block, Input, On
from bayeslin.data.labels import Labels, union
from bayeslin.errors import InputError
from bayeslin.linalg.design import Full, Part, compressed_rows
from bayeslin.linalg.factors import cholesky, invert_upper, row_squares

MOST_CENTRES = 10_000
# A centre must add this share of the prior's variance, or its column would be mostly rounding.
LEAST_TOLERANCE = 1e-9
# So few centres cost next to nothing, and make a small table's process exact.
_FEWEST = 50
# What the centres cannot represent is drawn from this many random waves, a sine and a cosine each.
_WAVES = 64
# In each thread: the basis, the points and the columns that were last worked out.
_latest: ContextVar[tuple["Matern", Array, Array] | None] = ContextVar("latest", default=None)


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`."""
    squares = (-2 * a) @ b.T
    squares += row_squares(a)[:, None]
    squares += row_squares(b)
    return np.asarray(np.maximum(squares, 0, out=squares))


def matern(squares: Array) -> tuple[Array, Array]:
    """The correlation at these squared distances r², and its derivative by −r²/2."""
    # The cap keeps products of two correlations out of the slow subnormal range.
    r = np.minimum(np.sqrt(5 * squares), 200)
    decay = np.exp(-r)
    rate = (1 + r) * decay
    return rate + r * r * decay / 3, rate * (5 / 3)


@dataclass(frozen=True, eq=False)
class Matern(Basis):
    """A smooth function of several inputs together, whose prior is a Gaussian process.

    Two rows have the correlation (1 + √5r + 5r²/3)·exp(−√5r). r² adds (difference/length scale)² for each
    number, and 1/length scale² for each categorical input on which they differ. The columns are the
    correlations with some of the rows, the centres, made independent under the prior (Nyström's method).

    Args:
        n: The most centres to take from the first rows. It takes fewer if noise hides what more add.
        length_scales: One for each input, the numbers first. By default the evidence chooses them.
        on: The numeric inputs, by position in an array or by name in a table. By default all of an array.
        categorical: The inputs that hold levels.

    >>> fit = bl.Model(bl.Intercept() + bl.Matern()).fit(x, y)
    """

    n: int = 1500
    length_scales: Any = None
    on: On | tuple[On, ...] = field(default=None, kw_only=True)
    categorical: tuple[On, ...] = field(default=(), kw_only=True)
    # A row for each centre: its numbers, and then its positions in `levels`, which has a list for each input.
    centres: Array | None = field(default=None, kw_only=True, repr=False)
    levels: tuple[Array, ...] = field(default=(), kw_only=True, repr=False)
    # The share of the prior's variance that the centres may miss at a row, and that then counts as noise.
    tolerance: float = field(default=LEAST_TOLERANCE, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        given = self.categorical if isinstance(self.categorical, list | tuple) else [self.categorical]
        settle(self, n=whole_number("n", self.n, 1, MOST_CENTRES), on=checked_on(self.on, several=True))
        settle(self, categorical=tuple(map(checked_on, given)))
        if self.length_scales is not None:
            settle(self, length_scales=np.ravel(finite_array("length_scales", self.length_scales, (0, 1))))
            if (self.length_scales <= 0).any():
                raise InputError(f"length_scales must be positive, not {self.length_scales.tolist()}.")

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        numbers = self.on if isinstance(self.on, tuple) else [self.on] * self._has_numbers
        return (*map(Input, numbers), *(Input(on, levels=True) for on in self.categorical))

    @property
    def _has_numbers(self) -> bool:
        return self.on is not None or not self.categorical

    @property
    def n_inputs(self) -> int | None:
        return self.centres.shape[1] if self.centres is not None and Input(None) in self.inputs else None

    @property
    def width(self) -> int:
        return 1 if self.centres is None else len(self.centres)

    def unplaced(self) -> str | None:
        return "centres, which a fit takes from its rows" if self.centres is None else None

    def components(self) -> Sequence[Component]:
        return (Component("penalised"),)

    def carry(self, old: Self) -> Array:
        """A new centre's column is within the tolerance of zero at the earlier rows, and is taken as zero."""
        return np.arange(old.width)

    def powers(self) -> dict[object, int]:
        return {("gp", self.inputs): 1}

    @property
    def margins(self) -> list[Categorical]:
        """The levels that it knows, input by input."""
        return [Categorical(own, on=on) for on, own in zip(self.categorical, self.levels, strict=False)]

    # Rows as points

    def knowing(self, block: Block) -> Self:
        """This basis, with the levels of these rows among its own."""
        levels = [block.labels[on].present() for on in self.categorical]
        if self.centres is None:
            return replace(self, levels=tuple(levels))
        centres, levels = self.centres.copy(), list(map(union, self.levels, levels))
        for column, old, new in zip(range(-len(levels), 0), self.levels, levels, strict=True):
            centres[:, column] = Labels(centres[:, column].astype(int), old).positions(new)
        return replace(self, centres=centres, levels=tuple(levels))

    def points(self, block: Block) -> Array:
        """The rows in the layout of `centres`. An unknown level is -1."""
        numbers = [matrix_of(block, self.on)] if self._has_numbers else []
        pairs = zip(self.categorical, self.levels, strict=True)
        codes = [block.labels[on].positions(own) for on, own in pairs]
        return np.column_stack([*numbers, *codes]).astype(float)

    def _scaled_numbers(self, points: Array, origin: Array) -> Array:
        count = points.shape[1] - len(self.categorical)
        return np.asarray((points[:, :count] - origin[:count]) / self.length_scales[:count])

    def _correlations(self, a: Array, b: Array) -> Array:
        squares = squared_distances(self._scaled_numbers(a, b[0]), self._scaled_numbers(b, b[0]))
        for column in range(-len(self.categorical), 0):
            squares += (a[:, column, None] != b[:, column]) / self.length_scales[column] ** 2
        return matern(squares)[0]

    # The columns

    @cached_property
    def _whitening(self) -> Array:
        """U⁻¹, where UᵀU holds the centres' correlations. A column depends on no later centre."""
        assert self.centres is not None
        own = self._correlations(self.centres, self.centres)
        return invert_upper(cholesky(own + LEAST_TOLERANCE / 100 * np.eye(self.width)))

    def _columns(self, points: Array) -> Array:
        if self.centres is None:
            return np.empty((len(points), 0))
        # `design` and `unseen` ask for the same rows in turn.
        latest = _latest.get()
        if latest is None or latest[0] is not self or not np.array_equal(latest[1], points):
            _latest.set(latest := (self, points, self._correlations(points, self.centres) @ self._whitening))
        return latest[2]

    def design(self, block: Block) -> Part:
        return Full(self._columns(self.points(block)))

    def with_centres(self, points: Array, most: int, enough: float = 0.0) -> Self:
        """This basis with more centres from among the points: always the one that it represents worst.

        That is a pivoted Cholesky factorisation. It ends at `most` new centres, when no point is missed by
        over the tolerance, or when the mean share that is missed falls to `enough` times the centres.
        """
        known, picked = self._columns(points), list[int]()
        rows = np.vstack([known.T, np.empty((min(most, len(points)), len(points)))])
        missed = 1 - row_squares(known)
        for count in range(known.shape[1], len(rows)):
            worst = int(missed.argmax())
            if missed[worst] <= self.tolerance or (count >= _FEWEST and missed.mean() <= enough * count):
                break
            correlations = self._correlations(points, points[[worst]])[:, 0]
            rows[count] = (correlations - rows[:count, worst] @ rows[:count]) / math.sqrt(missed[worst])
            missed -= rows[count] ** 2
            picked.append(worst)
        centres = points[picked] if self.centres is None else np.vstack([self.centres, points[picked]])
        return replace(self, centres=centres, tolerance=min(max(self.tolerance, float(missed.max())), 0.99))

    def is_beyond(self, points: Array) -> bool:
        """Whether a point has a new level, or lies well outside the centres' range in some input."""
        assert self.centres is not None
        count = points.shape[1] - len(self.categorical)
        low, high = self.centres[:, :count].min(axis=0), self.centres[:, :count].max(axis=0)
        margin = np.minimum((high - low) / 4, self.length_scales[:count] / 2)
        outside = (points[:, :count] < low - margin) | (points[:, :count] > high + margin)
        return bool(outside.any() or (points[:, count:] < 0).any())

    # What the columns miss

    def unseen(self, block: Block) -> Unseen | None:
        """The part of the process that the centres do not determine, which far from them is all of it.

        Its variance at each row is the kernel's. Its correlation between rows is that of random waves from
        the kernel's spectrum, less their interpolation from the centres.
        """
        points = self.points(block)
        columns = self._columns(points)
        missed = np.maximum(1 - row_squares(columns), self.tolerance)
        # Within the tolerance the fit has taken it for noise. Its sd fades out there with a finite slope.
        variances = missed * (1 - (self.tolerance / missed) ** 3) ** 2
        (rows,) = (variances > 1e-6 * self.tolerance).nonzero()
        if not len(rows):
            return None
        names = [block.labels[on].levels[block.labels[on].codes[rows]] for on in self.categorical]
        waves = self._waves(points[rows], names) - columns[rows] @ self._interpolated_waves
        features = np.zeros((block.n_rows, 2 * _WAVES))
        features[rows] = waves * np.sqrt(variances[rows] / row_squares(waves))[:, None]
        far = (variances > 0.5) | (points[:, points.shape[1] - len(names) :] < 0).any(axis=1)
        keys = [f"wave {i}" for i in range(2 * _WAVES)]
        return Unseen(compressed_rows(features), keys, np.zeros(len(keys), int), far)

    def _waves(self, points: Array, names: Sequence[Array]) -> Array:
        assert self.centres is not None
        numbers, rng = self._scaled_numbers(points, self.centres[0]), np.random.default_rng(0)
        # The kernel's spectrum is a Student-t with five degrees of freedom.
        stretch = np.sqrt(5 / rng.chisquare(5, _WAVES))
        angles = numbers @ rng.standard_normal((numbers.shape[1], _WAVES))
        for column, own in enumerate(names, numbers.shape[1]):
            levels, codes = np.unique(own, return_inverse=True)
            seeds = ([column, zlib.crc32(str(level).encode(errors="replace"))] for level in levels.tolist())
            normals = np.array([np.random.default_rng(seed).standard_normal(_WAVES) for seed in seeds])
            angles += normals[codes] / (math.sqrt(2) * self.length_scales[column])
        return np.hstack([np.cos(angles * stretch), np.sin(angles * stretch)])

    @cached_property
    def _interpolated_waves(self) -> Array:
        """The coefficients with which the columns match each wave at the centres."""
        assert self.centres is not None
        names = [own[self.centres[:, i].astype(int)] for i, own in enumerate(self.levels, -len(self.levels))]
        return np.asarray(self._whitening.T @ self._waves(self.centres, names))
