"""Natural and cyclic cubic splines, whose coefficients are the curve's values at the knots."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, interval, settle, whole_number
from bayeslin.data.block import Block, On
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.design import Full, Part

# Every row has every column, so many knots are better served by B-splines.
MOST_KNOTS = 500
# The mean of a column is taken at this many quantiles.
_QUANTILES = 256


@dataclass(frozen=True, eq=False)
class CardinalSpline(Basis):
    """Column j is the cubic spline that is 1 at knot j and 0 at the others. The first rows fix the knots.

    It serves the formulas' ns(), ti(), bs="cc", fx=TRUE, m=1 and k=3.

    Args:
        k: The number of knots, with both ends. By default they are at quantiles of the distinct values.
        span: (low, high), for equally spaced knots.
        knots: The knots themselves.
        cyclic: Whether the curve repeats, with the last knot being the first. Otherwise it goes on as a line.
        derivative: Which the default prior penalises, the first or the second; None for no penalty.
        zero: Where each curve is zero: at the "first" knot or on "average". It drops the first column.
    """

    k: int
    span: tuple[float, float] | None = None
    knots: Any = None
    on: On = field(default=None, kw_only=True)
    cyclic: bool = field(default=False, kw_only=True)
    derivative: int | None = field(default=2, kw_only=True)
    zero: Literal["first", "average"] | None = field(default=None, kw_only=True)
    # What is subtracted from each column to make its average zero.
    means: Any = field(default=None, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        k = whole_number(
            "k", self.k if self.knots is None else np.size(self.knots), 2 + self.cyclic, MOST_KNOTS
        )
        settle(self, k=k, needs_histogram=self.knots is None and self.span is None)
        if self.knots is None and self.span is not None:
            settle(self, knots=np.linspace(*interval("span", self.span), k))
        if self.knots is not None:
            settle(self, knots=finite_array("knots", self.knots, (1,)))
            if not (np.diff(self.knots) > 0).all():
                raise InputError(f"The knots must increase, but they are {self.knots}. Use fewer.")
            if self.zero == "average":
                even = np.linspace(self.knots[0], self.knots[-1], _QUANTILES)
                means = self._values(even).mean(axis=0) if self.means is None else self.means
                settle(self, means=finite_array("means", means, (1,)).reshape(k - self.cyclic))

    @property
    def width(self) -> int:
        return self.k - self.cyclic - (self.zero is not None)

    def unplaced(self) -> str | None:
        return "span=" if self.knots is None else None

    def cover(self, survey: Survey) -> Self:
        if self.knots is not None or (seen := survey.span(self.on, "A spline")) is None:
            return self
        low, high = seen
        if (histogram := survey.histograms.get(self.on)) is None:
            margin = 0 if low < high else (abs(low) or 1) / 2
            return replace(self, span=(low - margin, high + margin))
        placed = replace(self, knots=low + (high - low) * histogram.quantiles(self.k))
        if self.zero != "average":
            return placed
        middles = low + (high - low) * histogram.quantiles(2 * _QUANTILES + 1)[1::2]
        return replace(placed, means=placed._values(middles).mean(axis=0))

    @cached_property
    def _steps(self) -> Array:
        """The lengths of the intervals, as shares of the whole."""
        return np.asarray(np.diff(self.knots) / (self.knots[-1] - self.knots[0]))

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """Matrices that pick each interval's left knot, and its right one."""
        units = np.eye(self.k - self.cyclic)
        return units[: self.k - 1], units[np.arange(1, self.k) % len(units)]

    @cached_property
    def _curvatures(self) -> Array:
        """Each column's second derivative at each knot, which makes its slope continuous: (knot, column)."""
        (left, right), steps = self._ends, self._steps
        gram = (left.T * steps @ (2 * left + right) + right.T * steps @ (left + 2 * right)) / 6
        jumps = (left - right).T / steps @ (right - left)
        # A natural spline does not bend at its ends.
        inner = slice(None) if self.cyclic else slice(1, -1)
        result = np.zeros(jumps.shape)
        result[inner] = np.linalg.solve(gram[inner, inner], jumps[inner])
        return result

    def _penalty_root(self) -> Array:
        """R, such that ‖Rw‖² is the integral of the squared derivative. Gauss's rule is exact for it."""
        (left, right), steps = self._ends, self._steps[:, None]
        low, high = left @ self._curvatures, right @ self._curvatures
        nodes, weights = np.polynomial.legendre.leggauss(3)
        t = (nodes[:, None, None] + 1) / 2
        if self.derivative == 1:
            bends = (3 * t**2 - 1) * high - (3 * (1 - t) ** 2 - 1) * low
            values = (right - left) / steps + steps / 6 * bends
        else:
            values = (1 - t) * low + t * high
        return np.concatenate(values * np.sqrt(weights[:, None, None] / 2 * steps))

    def _values(self, x: Array) -> Array:
        """A column for every knot."""
        length, curvatures = self.knots[-1] - self.knots[0], self._curvatures
        edges, x = self.knots - self.knots[0], x - self.knots[0]
        x = np.remainder(x, length) if self.cyclic else x
        left = np.searchsorted(edges[1:-1], x, "right")
        right, t = (left + 1) % len(curvatures), (x - edges[left]) / np.diff(edges)[left]
        values, rows = np.zeros((len(x), len(curvatures))), np.arange(len(x))
        for knot, share in ((left, 1 - t), (right, t)):
            # share³ − share, continued beyond the ends by its tangents.
            inside = share.clip(0, 1)
            cubic = inside**3 - inside + (3 * inside**2 - 1) * (share - inside)
            values += (cubic * self._steps[left] ** 2 / 6)[:, None] * curvatures[knot]
            values[rows, knot] += share
        return values

    def design(self, block: Block) -> Part:
        values = self._values(block.vector(self.on))
        if self.zero == "average":
            values -= self.means
        return Full(values[:, self.zero is not None :])

    def components(self) -> Sequence[Component]:
        return self._components

    @cached_property
    def _components(self) -> Sequence[Component]:
        """A constant, a line unless its slope is penalised, and curves whose derivatives are white noise."""
        count, has_line = self.k - self.cyclic, not self.cyclic and self.derivative != 1
        found = [] if self.zero else [Component("constant", np.ones((count, 1)), size=1)]
        if has_line:
            places = np.cumsum([0, *self._steps])
            found.append(Component("plain", (places - places.mean())[:, None]))
        if rank := count - 1 - has_line:
            _, singular, axes = np.linalg.svd(self._penalty_root(), full_matrices=False)
            bends = Component("penalised", axes[:rank].T / singular[:rank], size=1)
            found.append(bends if self.derivative else Component("plain", axes[:rank].T))
        if self.zero is None:
            return found
        return [own._replace(directions=(d := np.asarray(own.directions))[1:] - d[0]) for own in found]

    def column_names(self, term: str) -> list[str]:
        first = int(self.zero is not None)
        return [f"{term}[{j}]" for j in range(first, first + self.width)]
