"""Cubic B-splines with a smoothness prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Sparsity, Unseen, checked_on
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, interval, settle, whole_number
from bayeslin.data.block import Block, On, describe
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.design import Local, Part, compressed_rows

MOST_SPLINES = 5000
MOST_GROWTH = 10

_OFFSETS = np.arange(4)
# Stretches beyond an end, in knot spacings, each of which may bend the curve once more.
_STRETCHES = np.concatenate([[0], 0.125 * 1.5 ** np.arange(64)])


@dataclass(frozen=True, eq=False)
class Spline(Basis):
    """Cubic B-splines, whose default prior penalises the curve's second derivative by a learned amount.

    An update with rows beyond the ends adds knots. Predictions beyond them continue as a line, with a
    band that widens by the bends that the prior expects.

    Args:
        k: The number of splines. By default their knots are at quantiles of the distinct values.
        span: (low, high), for equally spaced knots over that range. Fits with one span can be merged.
        knots: All k + 4 knots. The splines cover knots[3] to knots[-4].
        on: The input: a column's position in an array, or its name in a table.

    >>> fit = bl.Model(bl.Spline(k=10)).fit(x, y)
    """

    k: int = 20
    span: tuple[float, float] | None = None
    knots: Any = None
    on: On = field(default=None, kw_only=True)
    # How many knots were added below and above, and their spacing if it is not that of the end intervals.
    grown: tuple[int, int] = field(default=(0, 0), kw_only=True, repr=False)
    spacing: float | None = field(default=None, kw_only=True, repr=False)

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
        settle(self, needs_histogram=span is None)

    @property
    def width(self) -> int:
        return self.k + sum(self.grown)

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(4)

    def unplaced(self) -> str | None:
        return None if self.span else "span="

    @cached_property
    def _steps(self) -> tuple[float, float]:
        """The spacing of new knots at each end."""
        low, high = self.span or (0, 1)
        if self.knots is None or self.spacing:
            return (self.spacing or (high - low) / (self.k - 3),) * 2
        return float(self.knots[4] - low), float(high - self.knots[-5])

    @cached_property
    def _all_knots(self) -> Array:
        """With those that were added, and measured from the start of the span, which keeps their digits."""
        low = (self.span or (0, 1))[0]
        own = self._steps[0] * np.arange(-3, self.k + 1) if self.knots is None else self.knots - low
        below = own[0] - self._steps[0] * np.arange(self.grown[0], 0, -1)
        return np.concatenate([below, own, own[-1] + self._steps[1] * np.arange(1, self.grown[1] + 1)])

    def cover(self, survey: Survey) -> Self:
        seen = survey.span(self.on, "Spline")
        if seen is None:
            return self
        return self._placed(*seen, survey) if self.span is None else self._grown(self.span, seen)

    def _placed(self, low: float, high: float, survey: Survey) -> Self:
        if self.on in survey.histograms:
            inner = low + (high - low) * survey.histograms[self.on].quantiles(self.k - 2)
            inner[-1], spacing = high, (high - low) / (self.k - 3)
            # Rounding can leave no room between the knots of a narrow range that lies far from zero.
            if (np.diff(inner) > 0).all():
                outer = spacing * np.arange(1, 4)
                return replace(
                    self, knots=np.concatenate([low - outer[::-1], inner, high + outer]), spacing=spacing
                )
        margin = 0 if low < high else (abs(low) or 1) / 2
        return replace(self, span=(low - margin, high + margin))

    def _grown(self, span: tuple[float, float], seen: tuple[float, float]) -> Self:
        gaps = (span[0] - seen[0]) / self._steps[0], (seen[1] - span[1]) / self._steps[1]
        below, above = (
            max(n, math.ceil(min(gap, 1e18) - 1e-9)) for n, gap in zip(self.grown, gaps, strict=True)
        )
        if (below, above) == self.grown:
            return self
        repeated = self.knots is not None and (np.diff(self.knots)[[0, 1, 2, -3, -2, -1]] == 0).any()
        if repeated or self.k + below + above > MOST_GROWTH * self.k:
            why = "its end knots are repeated" if repeated else f"it needs over {MOST_GROWTH} times its knots"
            raise InputError(
                f"{describe(self.on)} now runs from {seen[0]:g} to {seen[1]:g}, and the spline on "
                f"{span[0]:g} to {span[1]:g} cannot grow that far: {why}. "
                "Refit on all the rows, or give a wider span= from the start."
            )
        return replace(self, grown=(below, above))

    def carry(self, old: Self) -> Array:
        return np.arange(old.width) + self.grown[0] - old.grown[0]

    @cached_property
    def _cubics(self) -> Array:
        """The four splines on each interval, as cubics in the position in it: (spline, power, interval)."""
        knots, at = self._all_knots, np.arange(3, self.width)
        left, length = knots[at], knots[at + 1] - knots[at]
        splines = np.eye(1, 4)[:, :, None] * np.ones(len(at))
        # The recurrence of Cox and de Boor, on coefficients: each spline passes a rising share to the next.
        for degree in (1, 2, 3):
            starts = at + np.arange(1 - degree, 1)[:, None, None]
            supports = knots[starts + degree] - knots[starts]
            rising = (left - knots[starts]) * splines + length * np.roll(splines, 1, axis=1)
            rising /= np.where(supports > 0, supports, 1)
            nothing = np.zeros((1, 4, len(at)))
            splines = np.concatenate([splines - rising, nothing]) + np.concatenate([nothing, rising])
        return np.asarray(splines)

    def design(self, block: Block) -> Part:
        edges, cubics = self._all_knots[3:-3], self._cubics
        x = block.vector(self.on) - (self.span or (0, 1))[0]
        inside = np.clip(x, edges[0], edges[-1])
        if len(edges) < 64:
            # A binary search stalls on every branch, so counting is several times quicker for few knots.
            passed = (inside >= edges[1:-1, None]).view(np.uint8)
            start = np.add.reduce(passed, dtype=np.uint8).astype(np.intp)
        else:
            start = np.searchsorted(edges[1:-1], inside, "right")
        lengths = np.diff(edges)
        t = inside - edges.take(start)
        t /= lengths.take(start)
        # The outer splines are pure cubes, and the four add up to 1. Work in place stays in cache.
        first, second, third, last = values = np.empty((4, len(x)))
        for own, base, cubes in ((first, 1 - t, cubics[0, 0]), (last, t, cubics[3, 3])):
            np.multiply(base, base, out=own)
            own *= base
            own *= cubes.take(start)
        second[:] = cubics[1, 3].take(start)
        for power in (2, 1, 0):
            second *= t
            second += cubics[1, power].take(start)
        np.subtract(1, first, out=third)
        third -= second
        third -= last
        if len(rows := np.flatnonzero(x != inside)):
            slopes = cubics[:, 1, :1] / lengths[0], cubics[:, :, -1] @ _OFFSETS[:, None] / lengths[-1]
            values[:, rows] += (x - inside)[rows] * np.where(x[rows] < edges[0], *slopes)
        return Local(start, _OFFSETS, values.T, self.width)

    def components(self) -> Sequence[Component]:
        return self._components

    @cached_property
    def _components(self) -> Sequence[Component]:
        """A constant, a line, and curves whose second derivatives are white noise, by principal axis."""
        knots = self._all_knots
        # A spline's coefficient is about the curve's value at the mean of its inner knots.
        places = knots[1:-3] + knots[2:-2] + knots[3:-1]
        places *= (self.width - 1) / (places[-1] - places[0])
        steps = np.maximum(np.diff(places), 1e-6)
        slopes = np.diff(np.eye(self.width), axis=0) / steps[:, None]
        bends = np.diff(slopes, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)[:, None]
        _, singular, axes = np.linalg.svd(bends, full_matrices=False)
        line = (places - places.mean())[:, None]
        constant = Component("constant", np.ones_like(line), size=1)
        return constant, Component("plain", line), Component("penalised", axes.T / singular, size=1)

    def unseen(self, block: Block) -> Unseen | None:
        """The bends that the prior expects beyond the ends: an integrated random walk."""
        ends, (least, most) = self._all_knots[[3, -4]], block.ranges[self.on]
        start, rounding = (self.span or (0, 1))[0], 1e-12 * (ends[1] - ends[0])
        if ends[0] - rounding <= least - start and most - start <= ends[1] + rounding:
            return None
        x = block.vector(self.on) - start
        distances = np.column_stack([ends[0] - x, x - ends[1]]) / self._steps
        rows, sides = np.nonzero(distances > 0)
        bends = np.maximum(distances[rows, sides, None] - (_STRETCHES[:-1] + _STRETCHES[1:]) / 2, 0)
        i, j = np.nonzero(bends)
        entries = bends[i, j] * np.sqrt(np.diff(_STRETCHES))[j], (rows[i], sides[i] * bends.shape[1] + j)
        keys = [f"{side} {j}" for side in ("below", "above") for j in range(bends.shape[1])]
        return Unseen(compressed_rows(entries, shape=(len(x), len(keys))), keys, np.zeros(len(keys), int))
