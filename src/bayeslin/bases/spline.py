"""Cubic B-splines with a smoothness prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Novel, Piece, checked_on
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, interval, settle, whole_number
from bayeslin.data.block import Block, On, describe
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.design import Local, Part, compressed_rows

MOST_SPLINES = 5000
MOST_GROWTH = 10

_LANES = np.arange(4)
# The four B-splines that are not zero on an interval, as cubics in the position within it.
_CUBICS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
# Stretches beyond an end, in knot spacings, each of which may bend the curve once more.
_STRETCHES = np.concatenate([[0], 0.125 * 1.5 ** np.arange(64)])


@dataclass(frozen=True, eq=False)
class Spline(Basis):
    """`k` cubic B-splines on equally spaced knots over `span`, by default the range of the data.

    `knots` gives all k + 4 knots instead; the splines then cover knots[3] to knots[-4].
    Rows beyond the ends add knots at the same spacing. Predictions beyond them continue as a line.
    """

    k: int = 20
    span: tuple[float, float] | None = None
    knots: Any = None
    on: On = field(default=None, kw_only=True)
    # How many knots were added below and above.
    grown: tuple[int, int] = field(default=(0, 0), kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        if self.knots is not None:
            knots = finite_array("knots", self.knots, (1,))
            steps = np.diff(knots)
            if len(knots) < 8 or (steps < 0).any() or not (steps[3] > 0 < steps[-4]):
                raise InputError(
                    "knots must be at least 8 numbers in increasing order: three below the range "
                    f"that the splines cover, its two ends, and three above. These are {knots}."
                )
            settle(self, knots=knots, k=len(knots) - 4, span=(knots[3], knots[-4]))
        span = None if self.span is None else interval("span", self.span)
        settle(self, k=whole_number("k", self.k, 4, MOST_SPLINES), span=span, on=checked_on(self.on))

    @property
    def width(self) -> int:
        return self.k + sum(self.grown)

    @property
    def lanes(self) -> int:
        return 4

    def unplaced(self) -> str | None:
        return None if self.span else "span="

    @cached_property
    def _steps(self) -> tuple[float, float]:
        """The spacing of the knots at each end."""
        if self.knots is not None:
            return float(self.knots[4] - self.knots[3]), float(self.knots[-4] - self.knots[-5])
        low, high = self.span or (0, 1)
        return ((high - low) / (self.k - 3),) * 2

    @property
    def _ends(self) -> tuple[float, float]:
        low, high = self.span or (0, 1)
        return low - self.grown[0] * self._steps[0], high + self.grown[1] * self._steps[1]

    @cached_property
    def _all_knots(self) -> Array:
        below = self.knots[0] - self._steps[0] * np.arange(self.grown[0], 0, -1)
        above = self.knots[-1] + self._steps[1] * np.arange(1, self.grown[1] + 1)
        return np.concatenate([below, self.knots, above])

    def cover(self, survey: Survey) -> Self:
        seen = survey.span(self.on, "Spline")
        if seen is None:
            return self
        if self.span is None:
            margin = 0 if seen[0] < seen[1] else (abs(seen[0]) or 1) / 2
            return replace(self, span=(seen[0] - margin, seen[1] + margin))
        gaps = (self.span[0] - seen[0]) / self._steps[0], (seen[1] - self.span[1]) / self._steps[1]
        below, above = (
            max(n, math.ceil(min(gap, 1e18) - 1e-9)) for n, gap in zip(self.grown, gaps, strict=True)
        )
        if (below, above) == self.grown:
            return self
        repeated = self.knots is not None and (np.diff(self.knots)[[0, 1, 2, -3, -2, -1]] == 0).any()
        if repeated or self.k + below + above > MOST_GROWTH * self.k:
            why = (
                "its end knots are repeated"
                if repeated
                else f"it would need over {MOST_GROWTH} times its knots"
            )
            raise InputError(
                f"{describe(self.on)} now runs from {seen[0]:g} to {seen[1]:g}, and the spline on "
                f"{self.span[0]:g} to {self.span[1]:g} cannot grow that far: {why}. "
                "Refit on all the rows, or give a wider span= from the start."
            )
        return replace(self, grown=(below, above))

    def carry(self, old: Self) -> Array:
        return np.arange(old.width) + self.grown[0] - old.grown[0]

    def design(self, block: Block) -> Part:
        x = block.vector(self.on)
        start, values = self._equal(x) if self.knots is None else self._unequal(x)
        return Local(start, _LANES, values, self.width)

    def _equal(self, x: Array) -> tuple[Array, Array]:
        powers = np.empty((4, len(x)))
        t = np.subtract(x, (self.span or (0, 1))[0], out=powers[1])
        t *= 1 / self._steps[0]
        t += self.grown[0]
        inside = np.clip(t, 0, self.width - 3 - 1e-12, out=powers[2])
        beyond = t - inside
        start = inside.astype(np.intp)
        np.subtract(inside, start, out=t)
        powers[0] = 1
        np.multiply(t, t, out=powers[2])
        np.multiply(t, powers[2], out=powers[3])
        if beyond.any():
            # Each power gives way to its tangent at the end.
            (rows,) = beyond.nonzero()
            powers[1:, rows] += _LANES[1:, None] * powers[:3, rows] * beyond[rows]
        return start, (_CUBICS @ powers).T

    def _unequal(self, x: Array) -> tuple[Array, Array]:
        from scipy.interpolate import BSpline

        knots = self._all_knots
        inside = np.clip(x, knots[3], knots[-4])
        rows = BSpline.design_matrix(np.append(inside, knots[3]), knots, 3)
        start, values = rows.indices[:-4:4].astype(np.intp), rows.data[:-4].reshape(-1, 4)
        slopes = BSpline(knots, np.eye(self.width)[:, [0, 1, 2, 3, -4, -3, -2, -1]], 3)(knots[[3, -4]], nu=1)
        return start, values + (x - inside)[:, None] * np.where(
            (x < inside)[:, None], slopes[0, :4], slopes[1, 4:]
        )

    def pieces(self) -> Sequence[Piece]:
        if self.knots is None:
            return _pieces(tuple(range(self.width)))
        knots = self._all_knots - self._all_knots[0]
        places = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
        return _pieces(tuple(places * (self.width - 1) / (places[-1] - places[0])))

    def novel(self, block: Block) -> Novel | None:
        """The bends that the prior expects beyond the ends: an integrated random walk."""
        (low, high), (least, most) = self._ends, block.ranges[self.on]
        if low <= least and most <= high:
            return None
        x = block.vector(self.on)
        distances = np.column_stack([low - x, x - high]) / self._steps
        rows, sides = np.nonzero(distances > 0)
        bends = np.maximum(distances[rows, sides, None] - (_STRETCHES[:-1] + _STRETCHES[1:]) / 2, 0)
        i, j = np.nonzero(bends)
        entries = bends[i, j] * np.sqrt(np.diff(_STRETCHES))[j], (rows[i], sides[i] * bends.shape[1] + j)
        keys = [f"{side} {j}" for side in ("below", "above") for j in range(bends.shape[1])]
        return Novel(compressed_rows(entries, shape=(len(x), len(keys))), keys)


@lru_cache(maxsize=16)
def _pieces(places: tuple[float, ...]) -> Sequence[Piece]:
    """A constant, a line, and curves whose second differences are independent, in their principal axes."""
    at = np.array(places, float)
    steps = np.maximum(np.diff(at), 1e-6)
    slopes = np.diff(np.eye(len(at)), axis=0) / steps[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)[:, None]
    _, singular, axes = np.linalg.svd(bends, full_matrices=False)
    line = (at - at.mean())[:, None]
    return Piece("constant", np.ones_like(line)), Piece("line", line), Piece("rough", axes.T / singular)
