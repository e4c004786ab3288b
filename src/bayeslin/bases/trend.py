"""A trend that wanders, and a season that drifts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Choice
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.walk import Walk
from bayeslin.bases.wandering import Wandering, checked_duration, usual_step
from bayeslin.caching import cached_property
from bayeslin.checking import settle
from bayeslin.data.block import Block, On
from bayeslin.data.survey import Survey

# The dampings that the evidence chooses among, in steps.
DAMPINGS = (6, 36, 216, 1296)
# The slope has at most so many knots in one damping time. More would cost digits and add nothing.
_SLOPE_KNOTS = 40
# The scales' typical values, in multiples of σ: how far the level and the slope carry a series in one
# damping time, and how far a season drifts in one period. They suit monthly and quarterly business series.
_LEVEL, _SLOPE, _DRIFT = 3.0, 3.0, 0.35


@dataclass(frozen=True, eq=False)
class Trend(Wandering):
    """A level that is a random walk, plus the sum of a slope that wanders about zero. Each has a learned sd.

    That is the damped local linear trend of structural time series. Forecasts follow the last slope as it
    fades, and widen without limit. An update adds knots.

    Args:
        damping: The time in which the slope falls to 1/e of itself, in the input's units, which for dates
            are days. By default the evidence chooses among 6, 36, 216 and 1,296 steps.
        step: The time between knots, between which the trend is straight. By default the usual gap.
        on: The time: a column's position in an array, or its name in a table.

    >>> fit = bl.Model(bl.Intercept() + bl.Trend()).fit(np.arange(len(y)), y)
    """

    damping: float | None = None
    step: float | None = None
    on: On = field(default=None, kw_only=True)
    origin: float | None = field(default=None, kw_only=True, repr=False)
    span: tuple[float, float] | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, damping=checked_duration("damping", self.damping))

    @cached_property
    def walks(self) -> Sequence[Walk]:
        step = self.step or 1.0
        steps = min((self.damping or step) / step, 1e7)
        # A still longer damping only makes the slope last longer. It changes no more slowly.
        usual = min(steps, DAMPINGS[-1])
        stride = math.ceil(usual / _SLOPE_KNOTS)
        typical = _SLOPE * stride / usual * math.sqrt(steps / usual)
        slope = self._walk("slope", stride * step, math.exp(-stride / steps), typical)
        return self._walk("level", step, 0.0, _LEVEL / math.sqrt(usual)), slope._replace(reported=1 / stride)

    def unplaced(self) -> str | None:
        return super().unplaced() or (None if self.damping else "damping=")

    def choice(self, survey: Survey) -> Choice | None:
        if self.damping or not (self.step and self.span):
            return None
        # The rows cannot tell a damping that is far longer than they are from any other such.
        longest = max(2 * (self.span[1] - self.span[0]) / self.step, DAMPINGS[1])
        return Choice("damping", tuple(steps * self.step for steps in DAMPINGS if steps <= longest))

    def chosen(self, value: float) -> Self:
        return replace(self, damping=value)

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{walk.label} {k}]" for walk in self.walks for k in range(walk.first, walk.last + 1)]


@dataclass(frozen=True, eq=False)
class DriftingFourier(Wandering):
    """The sines and cosines of `Fourier`, with coefficients that are random walks.

    The first pattern and its drift each have a learned sd, in which harmonic j has a share ∝ 1/j.

    Args:
        period: In the input's units, which for dates are days.
        n: The number of harmonics.
        step: The time between knots, between which the coefficients change evenly. By default the period.
        on: The time: a column's position in an array, or its name in a table.

    >>> fit = bl.Model(bl.Intercept() + bl.DriftingFourier(period=12, n=3)).fit(np.arange(len(y)), y)
    """

    period: float
    n: int = 6
    step: float | None = None
    on: On = field(default=None, kw_only=True)
    origin: float | None = field(default=None, kw_only=True, repr=False)
    span: tuple[float, float] | None = field(default=None, kw_only=True, repr=False)

    zone: str = field(default="UTC", kw_only=True, repr=False)

    start_label = "pattern"

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, period=self._fourier.period, n=self._fourier.n)

    @cached_property
    def _fourier(self) -> Fourier:
        return Fourier(self.period, self.n, on=self.on, zone=self.zone)

    @cached_property
    def walks(self) -> Sequence[Walk]:
        periods = (self.step or self.period) / self.period
        walk = self._walk("drift", self.step or self.period, 0.0, _DRIFT * math.sqrt(periods))
        return (walk._replace(reported=periods**-0.5),)

    @cached_property
    def amplitudes(self) -> Array:
        shares = 1 / np.arange(1, self.n + 1)
        return np.repeat(shares / np.linalg.norm(shares), 2)

    def waves(self, block: Block) -> Array:
        return self._fourier.design(block).dense()

    def _default_step(self, times: Array) -> float:
        return max(self.period, usual_step(times)) if len(times) > 1 else self.period

    def column_names(self, term: str) -> list[str]:
        (walk,), waves = self.walks, [name[:-1] for name in self._fourier.column_names(term)]
        return [f"{wave}, {k}]" for k in range(walk.first, walk.last + 1) for wave in waves]
