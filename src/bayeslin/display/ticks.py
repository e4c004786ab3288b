"""Ticks for a horizontal axis, thinned until their labels have room."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator
from matplotlib.ticker import AutoLocator

# A digit's width and the least gap between labels, as shares of the font's size.
_DIGIT, _GAP = 0.64, 0.8


def _thinned(axis: Any, ticks: Any) -> Any:
    ticks, (low, high) = np.asarray(ticks), axis.get_view_interval()
    inside = ticks[(min(low, high) <= ticks) & (ticks <= max(low, high))]
    if len(inside) < 3 or axis.axis_name != "x":
        return ticks
    # The axis has room for so many labels that are three times as wide as they are high.
    room = 3 * axis.get_tick_space() * np.median(np.diff(ticks)) / abs(high - low)
    widest = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
    every = min(int(np.ceil((_DIGIT * widest + _GAP) / max(room, 1e-9))), len(inside) - 1)
    # Zero keeps its tick, if that leaves another.
    kept = inside[abs(inside).argmin() % every :: every]
    return ticks if every == 1 else kept if len(kept) > 1 else inside[::every]


class NumberTicks(AutoLocator):
    def __call__(self) -> Any:
        return _thinned(self.axis, super().__call__())


class DateTicks(AutoDateLocator):
    def __call__(self) -> Any:
        return _thinned(self.axis, super().__call__())  # type: ignore[no-untyped-call]
