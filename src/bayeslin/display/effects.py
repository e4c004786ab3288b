"""Plots of what each term adds to the function."""

import calendar
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.effects import centres, term_indices
from bayeslin.api.model import Posterior
from bayeslin.api.summary import target_name
from bayeslin.arrays import Array
from bayeslin.data.durations import YEAR
from bayeslin.display import style
from bayeslin.display.curves import MOST_LEVELS, level_grid, resolution, rows_of
from bayeslin.display.panels import Panel, largest, panels_of
from bayeslin.display.sample import Sample, Variable
from bayeslin.display.style import BLUE, COLOURS, GREY, INK, LEVEL, ORANGE
from bayeslin.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 12
_MOST_RANKED, _MOST_CURVES = 300, 40
# Dates count from a Thursday, so the first Monday is day 4.
_MONDAY = 4
_NOTHING = "There is no effect to draw against a column. For many columns, use plot_coefficients."


def plot_effect(
    fit: Posterior,
    term: str | Sequence[str],
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Axes":
    """`fit.effect` for one term, or a list of them together, with its 95% interval and partial residuals.

    Args:
        term: A name as the summary shows it, or a list of them.
        fit, data, y, ax, weights, counts: As for `plot`.

    >>> bl.plot_effect(bl.fit("y ~ s(x) + z", data), "s(x)", data)
    """
    sample = Sample.of(fit, data, y, weights, counts)
    panels = panels_of(sample, centres(fit.state), term_indices(fit.state, term))
    if len(panels) != 1:
        raise InputError(f"{term!r} does not fit in one plot. Use plot_effects." if panels else _NOTHING)
    ax = style.axes(ax, 5.5, max(3.8, panel_height(panels[0])))
    draw_panel(panels[0], ax)
    return ax


def plot_effects(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | Sequence[Axes] | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Figure":
    """A panel for each effect, with interactions and their main effects together.

    If there are over 12, or more than `ax` has axes, the largest are drawn.

    Args:
        fit, data, y, weights, counts: As for `plot`.
        ax: Axes to draw on, one for each panel. By default those of a new figure.

    >>> figure = bl.plot_effects(bl.fit("y ~ s(x) + z", data), data)
    """
    given = None if ax is None else list(np.ravel(np.array(ax, object)))
    found = panels_of(Sample.of(fit, data, y, weights, counts), centres(fit.state))
    panels = largest(found, len(given) if given else MOST_PANELS)
    if not panels:
        raise InputError(_NOTHING)
    if not given:
        across = 2 if len(panels) == 4 else min(len(panels), 3)
        down = math.ceil(len(panels) / across)
        figure = style.new_figure(4.2 * across, max(map(panel_height, panels)) * down)
        given = [figure.add_subplot(down, across, i + 1) for i in range(len(panels))]
        if len(panels) < len(found):
            figure.suptitle(f"The {len(panels)} largest of {len(found):,} effects")
    for panel, own in zip(panels, given, strict=False):
        draw_panel(panel, style.axes(own))
    return given[0].figure  # type: ignore[no-any-return]


def panel_height(panel: Panel) -> float:
    lines = 0 if panel.numbers else len(combinations(panel))
    return max(3.2, style.forest_height(lines * (lines <= MOST_LEVELS)))


def draw_panel(panel: Panel, ax: "Axes") -> str:
    """Returns a caption."""
    effect = f"effect on {target_name(panel.sample.state, modelled=True)}"
    if not panel.numbers:
        _levels(panel, ax, effect)
    elif len(panel.numbers) == 2:
        _surface(panel, ax, effect)
    elif panel.drifts:
        _first_and_last_cycles(panel, ax, effect)
    else:
        _curves(panel, ax, effect)
    # A title is left out where it would only repeat the axis.
    if panel.title not in (panel.variables[0].name, "Linear"):
        style.label(ax, title=style.shown(panel.title, 44))
    return f"The effect of {panel.title}."


def cycle_start(variable: Variable, period: float) -> float:
    """Where a cycle starts, by the variable's own clocks."""
    return _MONDAY * (variable.dated and period == 7)


def phases_of(variable: Variable, values: Array, period: float) -> Array:
    """The values moved by whole periods into the cycle that follows `cycle_start`."""
    start = cycle_start(variable, period)
    return np.asarray((variable.on_clock(values) - start + 1e-9) % period + start)


def outer_cycles(variable: Variable, period: float, shares: Array) -> tuple[Array, Array]:
    """The values at these shares of the way through the first whole cycle, and through the last."""
    start = cycle_start(variable, period)
    low, high = (variable.on_clock(np.array([variable.low, variable.high])) - start) / period
    first, last = (start + (count + shares) * period for count in (math.ceil(low), math.floor(high) - 1))
    return variable.from_clock(first), variable.from_clock(last)


def cycle_ticks(variable: Variable, period: float) -> tuple[str, Array, list[str]] | None:
    """For a year, a week or a day: its name, and the start and name of each of its parts."""
    start = cycle_start(variable, period)
    if variable.dated and abs(period - YEAR) < 0.5:
        starts = np.arange("1970-01", "1971-01", dtype="M8[M]").astype("M8[D]").astype(float)
        return "year", start + starts, list(calendar.month_name)[1:]
    if variable.dated and period == 7:
        return "week", start + np.arange(7.0), list(calendar.day_name)
    if variable.dated and period == 1:
        return "day", start + np.arange(24) / 24, [f"{hour:02}:00" for hour in range(24)]
    return None


def _curves(panel: Panel, ax: "Axes", effect: str) -> None:
    (variable,), period = panel.numbers, panel.period
    start = cycle_start(variable, period) if period else 0

    def along(values: Array) -> Array:
        return values if period else style.placed(ax.xaxis, variable, values)

    # Each point of a centred effect costs as much as the terms are wide.
    affordable = max(50, 2**24 // sum(term.width for term in panel.bases))
    size = min(200 if period else resolution(panel.bases, variable), affordable)
    grid = np.linspace(start, start + period, size) if period else variable.grid(size)
    x = phases_of(variable, variable.values, period) if period else variable.values
    partial = panel.at_rows + panel.sample.residuals
    group = panel.groups[0] if panel.groups else None
    names = group.names or () if group else [""]
    entries, shown = [], []
    # The band is kept in view where most rows are. Far from them it may be wider than all else.
    bulk = np.quantile(x, [0.01, 0.99])
    for level in np.unique(np.linspace(0, len(names) - 1, _MOST_CURVES).round().astype(int)).tolist():
        own_grid = grid if period or group is None else level_grid(variable, group, level, size)
        values_at = outer_cycles(variable, period, (grid - start) / period)[0] if period else own_grid
        given = {variable: values_at} | ({group: np.array([level])} if group else {})
        if len(names) > len(COLOURS):
            ax.plot(along(own_grid), panel.means(given), color=BLUE, linewidth=0.9, alpha=0.55)
            continue
        values, colour = panel.effect(given), COLOURS[level]
        own = variable.known if group is None else rows_of(variable, group, level)
        style.dots(ax, along(x[own]), partial[own], colour if group else INK, faint=True)
        style.band(ax, along(own_grid), ends := values.interval(LEVEL), colour, 0.3)
        shown += [values.mean, *(end[(bulk[0] <= own_grid) & (own_grid <= bulk[1])] for end in ends)]
        (line,) = ax.plot(along(own_grid), values.mean, color=colour, linewidth=style.stroke(size))
        entries.append((line, names[level]))
    if group and entries:
        style.legend(ax, entries, group.name)
    elif group:
        count = f"{_MOST_CURVES} of {len(names):,}" if len(names) > _MOST_CURVES else f"each of {len(names)}"
        style.legend(ax, [(ax.lines[-1], f"{group.name}: {count} levels")])
    style.zero_line(ax)
    if shown:
        own = variable.known
        _fit_view(ax, np.concatenate(shown), along(x[own]), partial[own], panel.sample.residuals[own])
    style.label(ax, _cycle_axis(ax, variable, period) if period else style.spread_out(ax, variable), effect)


def _fit_view(ax: "Axes", curves: Array, x: Array, partial: Array, residuals: Array) -> None:
    """Limit the view to the curves and the ordinary points. Those beyond it are marked at its edge."""
    first, third = np.quantile(residuals, [0.25, 0.75])
    # Tukey's fences, set where they hold all but one Gaussian row in a thousand.
    ordinary = abs(residuals - (first + third) / 2) <= 2.5 * (third - first)
    values = np.append(curves, partial[ordinary])
    low, high = np.nanmin(values), np.nanmax(values)
    if low < high:
        low, high = low - (high - low) / 15, high + (high - low) / 15
        for edge, beyond, marker in ((low, partial < low, "v"), (high, partial > high, "^")):
            if beyond.any():
                edges = np.full(beyond.sum(), edge)
                ax.plot(x[beyond], edges, marker, color=GREY, markersize=4, clip_on=False)
        ax.set_ylim(low, high)


def _first_and_last_cycles(panel: Panel, ax: "Axes", effect: str) -> None:
    (variable,), period, entries = panel.numbers, panel.period or 1, []
    shares = np.linspace(0, 1, 200)
    x = cycle_start(variable, period) + shares * period
    cycles, names = outer_cycles(variable, period, shares), ("first cycle", "last cycle")
    for cycle, colour, name in zip(cycles, (ORANGE, BLUE), names, strict=True):
        values = panel.effect({variable: cycle})
        style.band(ax, x, values.interval(LEVEL), colour, 0.3)
        entries.append((ax.plot(x, values.mean, color=colour)[0], name))
    style.legend(ax, entries)
    style.zero_line(ax)
    style.label(ax, _cycle_axis(ax, variable, period), effect)


def _cycle_axis(ax: "Axes", variable: Variable, period: float) -> str:
    if (ticks := cycle_ticks(variable, period)) is None:
        return f"{variable.name}, within its cycle of {period:.4g}" + " days" * variable.dated
    cycle, starts, names = ticks
    every = {"year": 2, "week": 1, "day": 6}[cycle]
    ax.set_xticks(starts[::every], [name if cycle == "day" else name[:3] for name in names[::every]])
    return f"{variable.name}, within the {cycle}"


def combinations(panel: Panel) -> Array:
    """Each level of the panel's one grouping, or each combination of several that some row has; one a row."""
    if len(panel.groups) == 1:
        return panel.groups[0].grid(0)[:, None]
    return np.unique(np.column_stack([group.values for group in panel.groups]).astype(int), axis=0)


def _levels(panel: Panel, ax: "Axes", effect: str) -> None:
    groups, rows = panel.groups, combinations(panel)
    total, name = len(rows), ", ".join(group.name for group in groups)
    if total > MOST_LEVELS or panel.pooled:
        rows = rows[np.argsort(-panel.means(dict(zip(groups, rows.T, strict=True))))]
    ranks = np.unique(np.linspace(0, total - 1, _MOST_RANKED).round().astype(int))
    values = panel.effect(dict(zip(groups, rows[ranks].T, strict=True)))
    if total <= MOST_LEVELS:
        names = [", ".join(g.text(level) for g, level in zip(groups, row, strict=True)) for row in rows]
        style.forest(ax, names, values.mean, values.interval(LEVEL))
        style.zero_line(ax, vertical=True)
        style.label(ax, effect, name)
        return
    ax.vlines(ranks + 1, *values.interval(LEVEL), color=BLUE, alpha=0.3, linewidth=1)
    ax.plot(ranks + 1, values.mean, "o", color=BLUE, markersize=2)
    style.zero_line(ax)
    style.label(ax, f"{name}: {total:,} levels, by rank", effect)


def _surface(panel: Panel, ax: "Axes", effect: str) -> None:
    from matplotlib.ticker import MaxNLocator

    (first, second), size = panel.numbers, 60
    u, v = np.meshgrid(first.grid(size), second.grid(size))
    values = panel.effect({first: u.ravel(), second: v.ravel()})
    mean, (low, high) = values.mean.reshape(u.shape), values.interval(LEVEL)
    x, y = style.placed(ax.xaxis, first, u[0]), style.placed(ax.yaxis, second, v[:, 0])
    # Corners that no row is near would take all the colours.
    reach = float(np.nanquantile(abs(panel.at_rows), 0.99) or np.nanmax(abs(mean))) or 1.0
    steps = MaxNLocator(14, symmetric=True).tick_values(-reach, reach)
    filled = ax.contourf(x, y, mean, steps, cmap="RdBu_r", extend="both")
    # Where the interval holds zero, even the sign is in doubt.
    doubt = np.minimum(-low, high).reshape(u.shape)
    if np.nanmax(doubt) > 0:
        veil = ax.contourf(x, y, doubt, [0, np.nanmax(doubt) * 2], colors="none", hatches=["///"])
        veil.set(edgecolor=GREY, linewidth=0)
    rows = np.flatnonzero(first.known & second.known)[:1000]
    across = style.placed(ax.xaxis, first, first.values[rows])
    up = style.placed(ax.yaxis, second, second.values[rows])
    style.dots(ax, across, up, faint=True)
    bar = ax.figure.colorbar(filled, ax=ax)
    bar.set_label(f"{style.shown(effect, 40)}\n(hatched: sign in doubt)", **style.LITERAL)
    style.label(ax, style.spread_out(ax, first), style.spread_out(ax, second, vertical=True))
