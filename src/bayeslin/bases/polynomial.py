"""Polynomials. The working columns are Chebyshev's on the range of the data, which keeps the digits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Choice, Component, checked_on
from bayeslin.checking import settle, whole_number
from bayeslin.data.block import Block, On
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Full, Part

MOST_DEGREE = 100
_SEARCHED_DEGREES = tuple(range(11))


@dataclass(frozen=True, eq=False)
class Polynomial(Basis):
    """1, x, …, x^degree.

    Args:
        degree: A whole number, or a list from which the evidence picks. By default it picks from 0 to 10.
        on: The input: a column's position in an array, or its name in a table.
        raw: If false, the columns are Chebyshev polynomials on the range of the data.
        constant: If false, the first column is left out.

    >>> fit = bl.Model(bl.Polynomial(3)).fit(x, y)
    """

    degree: int | Sequence[int] | None = None
    on: On = field(default=None, kw_only=True)
    raw: bool = field(default=True, kw_only=True)
    constant: bool = field(default=True, kw_only=True)
    domain: tuple[float, float] | None = field(default=None, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        given = _SEARCHED_DEGREES if self.degree is None else self.degree
        if isinstance(given, Sequence | np.ndarray) and len(given):
            settle(self, degree=tuple(sorted({whole_number("degree", d, 0, MOST_DEGREE) for d in given})))
        else:
            settle(self, degree=whole_number("degree", given, 0, MOST_DEGREE))
        settle(self, on=checked_on(self.on))

    @property
    def width(self) -> int:
        return 1 + (self.degree if isinstance(self.degree, int) else max(self.degree or [0]))

    @property
    def size(self) -> int:
        return self.width - (not self.constant)

    @property
    def _scale(self) -> tuple[float, float]:
        """The domain's centre and half-width."""
        low, high = self.domain or (-1.0, 1.0)
        return (low + high) / 2, (high - low) / 2 or abs(low) or 1.0

    def cover(self, survey: Survey) -> Self:
        seen = survey.span(self.on, "Polynomial")
        if seen is None:
            return self
        low, high = self.domain or seen
        return replace(self, domain=(min(low, seen[0]), max(high, seen[1])))

    def carry(self, old: Self) -> Array:
        if old.domain == self.domain:
            return np.arange(self.width)
        (old_centre, old_half), (centre, half) = old._scale, self._scale
        # Rows that all had one value say nothing of any slope.
        slope = 0 if old.domain and old.domain[0] == old.domain[1] else old_half / half
        return self._chebyshev_of(slope * self._times_u() + (old_centre - centre) / half * np.eye(self.width))

    def _times_u(self) -> Array:
        """Multiplication by u, acting on Chebyshev coefficients."""
        matrix = (np.eye(self.width, k=1) + np.eye(self.width, k=-1)) / 2
        matrix[1:2, 0] = 1
        return matrix

    def _chebyshev_of(self, times: Array) -> Array:
        """Column j holds the coefficients of Tⱼ(v), where the matrix `times` multiplies by v."""
        columns = [np.eye(self.width)[0], times[:, 0]]
        for _ in range(2, self.width):
            columns.append(2 * times @ columns[-1] - columns[-2])
        return np.column_stack(columns[: self.width])

    def unplaced(self) -> str | None:
        if not isinstance(self.degree, int):
            return "a single degree"
        return None if self.raw or self.domain else "raw=True"

    def choice(self, survey: Survey) -> Choice | None:
        return Choice("order", self.degree) if isinstance(self.degree, tuple) else None

    def chosen(self, value: float) -> Self:
        return replace(self, degree=int(value))

    def _values(self, x: Array) -> Array:
        centre, half = self._scale
        u = (x - centre) / half
        values = np.ones((self.width, len(x)))
        values[1:2] = u
        with np.errstate(over="ignore", invalid="ignore"):
            for j in range(2, self.width):
                values[j] = 2 * u * values[j - 1] - values[j - 2]
        return values.T

    def design(self, block: Block) -> Part:
        return Full(self._values(block.vector(self.on)))

    def directions(self) -> BlockMap:
        directions = np.eye(self.width)[:, self.width - self.size :]
        if self.raw and not self.constant:
            # Each vanishes at x = 0, as the powers of x do.
            directions[0] = -self._values(np.zeros(1))[0, 1:]
        return BlockMap.of(directions)

    def components(self) -> Sequence[Component]:
        directions = self.directions().dense
        lines = [Component("plain", directions[:, [j]], family=0) for j in range(self.constant, self.size)]
        return [Component("constant", directions[:, :1], size=1), *lines] if self.constant else lines

    def _checked(self, matrix: Array) -> BlockMap:
        if not (abs(matrix) < 1e150).all():
            raise InputError(
                f"Powers up to {self.degree} of values in {self.domain} overflow. Rescale the input."
            )
        return BlockMap.of(matrix)

    def readout(self) -> BlockMap:
        if not self.raw:
            return self.directions().transposed()
        centre, half = self._scale
        with np.errstate(over="ignore", invalid="ignore"):
            powers = self._chebyshev_of((np.eye(self.width, k=-1) - centre * np.eye(self.width)) / half)
        return self._checked(powers[self.width - self.size :])

    def embedding(self) -> BlockMap:
        if not self.raw:
            return self.directions()
        centre, half = self._scale
        times, columns = half * self._times_u() + centre * np.eye(self.width), [np.eye(self.width)[0]]
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(1, self.width):
                columns.append(times @ columns[-1])
        return self._checked(np.column_stack(columns)[:, self.width - self.size :])

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{j}]" for j in range(self.width - self.size, self.width)]
