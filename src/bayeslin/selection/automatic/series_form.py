"""The models that `auto` considers for a series or a panel, and how they are written."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from bayeslin.bases.fourier import Fourier
from bayeslin.data.durations import UNITS
from bayeslin.data.expression import number_text
from bayeslin.selection.automatic.series_layout import Clock, Layout

# Enough for any pattern of weeks in a year, and for a day's shape that differs at weekends.
_MOST_HARMONICS = 26
# A fit takes time in proportion to its knots. Beyond this many in all, they are spaced more widely.
_MOST_KNOTS, _FEWEST_KNOTS = 200_000, 100
# A season drifts from each period to the next, but on no more knots than this.
_MOST_SEASON_KNOTS = 400
# Drift costs the square of the harmonics for each row, and a noise that is learned by turns costs many fits.
# So neither is tried beyond this many rows, nor drift with more than the usual harmonics.
MOST_ROWS = 100_000


class Season(NamedTuple):
    period: float
    n: int
    # The most harmonics that are worth trying.
    most: int


def seasons_of(layout: Layout) -> tuple[Season, ...]:
    """The calendar's cycles that the rows have gone through, and are frequent enough to show."""
    found = []
    for period in [layout.clock.year, 7.0, 1.0] if layout.clock.dated else [1.0]:
        steps = period / layout.step
        # With many steps in a cycle, it takes two cycles to tell it from the trend.
        if steps > 1.9 and layout.span + 1.5 * layout.step >= period * (1 if steps < 13 else 2):
            most = min(round(steps) // 2, _MOST_HARMONICS)
            found.append(Season(period, min(most, Fourier.n), most))
    return tuple(found)


def duration_text(length: float, clock: Clock) -> str:
    """A length of time as a formula writes it: in the largest unit that makes it whole."""
    if not clock.dated:
        return number_text(float(f"{length:.4g}"))
    counts = {unit: length / days for unit, days in UNITS.items()}
    whole = [unit for unit, count in counts.items() if math.isclose(count, round(count), rel_tol=1e-4)]
    unit = (whole or ["s"])[0]
    return f"'{round(counts[unit])}{unit}'" if whole else f"'{counts[unit]:.9f}s'"


@dataclass(frozen=True)
class Form:
    """One model. A panel's groups depart from the common trend and seasons by pooled ones of their own."""

    layout: Layout
    target: str
    log: bool
    damping: float
    seasons: tuple[Season, ...]
    # Whether the slope is damped toward a learned constant, and not toward zero.
    line: bool = False
    # Whether each group's seasons drift too.
    own_drift: bool = False
    covariates: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()

    @property
    def groups(self) -> str:
        return ":".join(self.layout.groups)

    def with_season(self, old: Season, *new: Season) -> "Form":
        """With one season changed or taken out."""
        return replace(self, seasons=tuple(s for own in self.seasons for s in (new if own == old else [own])))

    def _step(self, usual: float, most: float) -> str:
        """The option that keeps a walk within this many knots, if it needs one."""
        stride = math.ceil(self.layout.span / usual / max(most, _FEWEST_KNOTS))
        return f", step={duration_text(stride * usual, self.layout.clock)}" * (stride > 1)

    @property
    def formula(self) -> str:
        layout, clock = self.layout, self.layout.clock
        step = self._step(layout.step, _MOST_KNOTS / (layout.series.max() + 2))
        trend = f"trend({clock.text}, damping={duration_text(self.damping, clock)}{step})"
        terms, own = [f"I({clock.text})" if clock.parts else clock.text] * self.line + [trend], [trend]
        for period, n, _ in self.seasons:
            start = f"season({clock.text}, {duration_text(period, clock)}"
            drifts = n <= Fourier.n and layout.block.n_rows <= MOST_ROWS
            drift = f", drift=TRUE{self._step(period, _MOST_SEASON_KNOTS)}" * drifts
            terms.append(f"{start}{_harmonics(n)}{drift})")
            own.append(terms[-1] if self.own_drift else f"{start}{_harmonics(min(n, Fourier.n))})")
        if self.groups:
            # What all groups share at one time need not last, and would otherwise pass for the common level.
            terms += [] if step else [f"(1 | {':'.join(clock.columns)})"]
            terms.append(f"({' + '.join(own)} | {self.groups})")
        return self._written(*terms, *self.covariates)

    @property
    def without_time(self) -> str:
        return self._written(*self.covariates)

    def _written(self, *terms: str) -> str:
        target = f"log({self.target})" if self.log else self.target
        return f"{target} ~ {' + '.join(terms)}"


def _harmonics(n: int) -> str:
    return f", n={n}" * (n != Fourier.n)
