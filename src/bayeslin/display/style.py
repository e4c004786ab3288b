"""What every plot shares: colours, axes, and labels that show users' text as it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.display.sample import Variable
from bayeslin.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREY, INK = COLOURS[0], COLOURS[1], "#999999", "#333333"
LEVEL = 0.95
# Matplotlib would otherwise typeset what lies between two dollar signs.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def shown(text: str, most: int = 70) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: "Axes | None", width: float = 7.0, height: float = 4.2) -> "Axes":
    """The caller's axes, or new ones."""
    from bayeslin.display.ticks import NumberTicks

    ax = new_figure(width, height).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    if type(ax.xaxis.get_major_locator()).__name__ == "AutoLocator":
        ax.xaxis.set_major_locator(NumberTicks())
    return ax


def label(ax: "Axes", x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    if x is not None:
        ax.set_xlabel(shown(x), **LITERAL)
    if y is not None:
        ax.set_ylabel(shown(y), **LITERAL)
    if title is not None:
        ax.set_title(shown(title), fontsize="medium", **LITERAL)


def legend(
    ax: "Axes", entries: Sequence[tuple[Any, str]], title: str | None = None, above: bool = False
) -> None:
    """In the emptiest corner or, where there is none to be had, in a line above the axes."""
    place: dict[str, Any] = {"loc": "best"}
    if above:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": len(entries), "borderaxespad": 0}
    handles = [handle for handle, _ in entries]
    # The labels are set afterwards, since Matplotlib hides one that starts with an underscore.
    box = ax.legend(
        handles,
        ["-"] * len(entries),
        fontsize="small",
        edgecolor="none",
        framealpha=0.75,
        columnspacing=1,
        handlelength=1.4,
        **place,
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=shown(name, 40), **LITERAL)
    for mark in box.get_lines():
        if mark.get_marker() == "o":
            mark.set(alpha=0.9, markersize=max(mark.get_markersize(), 3.5))
    if title is not None:
        box.set_title(shown(title, 40))
        box.get_title().set(fontsize="small", **LITERAL)


def placed(axis: Any, variable: Variable, values: Array) -> Array:
    """The values as this axis takes them. It is given date ticks if they are dates."""
    if not variable.dated:
        return values
    from matplotlib.dates import ConciseDateFormatter

    from bayeslin.display.ticks import DateTicks

    dates: Any = variable.dates(values)
    axis.update_units(dates)
    locator = DateTicks(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return np.asarray(dates)


def log_scale(axis: Any, linear_below: float | None = None) -> None:
    """A logarithmic axis with labels at the powers of ten alone, where they have room."""
    from matplotlib.ticker import NullFormatter

    scale = getattr(axis.axes, f"set_{axis.axis_name}scale")
    if linear_below is None:
        scale("log")
    else:
        scale("symlog", linthresh=linear_below, linscale=0.5)
    axis.set_minor_formatter(NullFormatter())


def spread_out(ax: "Axes", variable: Variable, vertical: bool = False) -> str:
    """Give a skewed variable a log axis. Returns the axis's label."""
    if not variable.skewed:
        return variable.name
    # Up to a low value the axis is linear, if it needs a place for zero.
    least = np.quantile(variable.values[variable.values > 0], 0.1)
    log_scale(ax.yaxis if vertical else ax.xaxis, None if variable.low else 10 ** np.floor(np.log10(least)))
    return f"{shown(variable.name, 55)} (log scale)"


def dots(ax: "Axes", x: Array, y: Array, colour: str = INK, faint: bool = False) -> Any:
    """Points, smaller and paler the more there are."""
    crowd = max(len(x), 1) ** 0.5
    size, alpha = float(np.clip(9 / crowd**0.4, 1.6, 4.5)), float(np.clip(14 / crowd, 0.4, 0.85))
    (points,) = ax.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, rasterized=len(x) > 500)
    points.set(alpha=alpha * (0.55 if faint else 1), zorder=2.1 if len(x) < 100 else 1.5)
    return points


def stroke(points: int) -> float:
    """The width of a curve: thin, if it has so much detail that it would hide the data."""
    return 1.6 if points < 1000 else 0.8


def band(ax: "Axes", x: Array, ends: tuple[Array, Array], colour: str, alpha: float) -> Any:
    return ax.fill_between(x, *ends, color=colour, alpha=alpha, linewidth=0, rasterized=len(x) > 1000)


def zero_line(ax: "Axes", vertical: bool = False) -> None:
    (ax.axvline if vertical else ax.axhline)(0, color=GREY, linewidth=0.8, zorder=0.5)


def forest(ax: "Axes", names: Sequence[str], centres: Array, ends: tuple[Array, Array]) -> None:
    """One named interval a line, from the top down."""
    rows = np.arange(len(names))
    ax.hlines(rows, *ends, color=BLUE, linewidth=1.6)
    ax.plot(centres, rows, "o", color=BLUE, markersize=4.5)
    size = "medium" if len(names) <= 12 else "small"
    ax.set_yticks(rows, [shown(name, 32) for name in names], fontsize=size, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def forest_height(lines: int) -> float:
    return max(2.2, 1.0 + 0.2 * lines)
