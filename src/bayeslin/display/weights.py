"""Plots of the weights: their intervals, the density of two, and how that tightens."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.model import Model, Posterior
from bayeslin.api.rows import sized, training_rows
from bayeslin.api.summary import target_name
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.data.source import HeldSource, read_all
from bayeslin.display import style
from bayeslin.display.style import BLUE, LEVEL
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.posterior.coefficients import Coefficients

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Pair = tuple[int | str, int | str]

_MOST_LINES = 40


def _coefficients(model: Any) -> Coefficients:
    if not isinstance(model, Model | Posterior):
        raise InputError(f"The first argument must be a fit or a Model, not a {type(model).__name__}.")
    return model.coef


def _position(coef: Coefficients, key: int | str) -> int:
    if isinstance(key, str):
        return coef[key].span.start
    return whole_number("A weight's position", key, 0, len(coef) - 1)


def plot_coefficients(
    fit: Posterior, names: Sequence[str | int] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Means and 95% intervals, each in its own units.

    Args:
        fit: The fit.
        names: Coefficients, by name or position. By default the summary's, without the intercept, or else
            the first 40.
        ax: Matplotlib axes to draw on. By default those of a new figure.

    >>> bl.plot_coefficients(bl.fit("y ~ x + z", data))
    """
    coef = _coefficients(fit)
    if names is None:
        listed = fit.summary().coefficients if isinstance(fit, Posterior) else []
        rows = [(r.name, r.mean, r.low, r.high) for r in listed if r.name != "Intercept"][:_MOST_LINES]
        parts = [] if rows else [coef[:_MOST_LINES]]
    else:
        keys = [names] if isinstance(names, str) else names
        rows, parts = [], [coef[_position(coef, key)] for key in keys]
    for part in parts:
        rows += zip(part.names, part.mean, *part.interval(LEVEL), strict=True)
    if not rows:
        raise InputError("names is empty. Name at least one coefficient, or leave it out.")
    labels, means, lows, highs = zip(*rows, strict=True)
    ax = style.axes(ax, 6.0, style.forest_height(len(rows)))
    style.forest(ax, labels, np.array(means), (np.array(lows), np.array(highs)))
    style.zero_line(ax, vertical=True)
    target = target_name(fit.state, modelled=True) if isinstance(fit, Posterior) else "y"
    partial = names is None and len(coef) > len(rows) + 1
    some = f"{len(rows)} of {len(coef):,} coefficients" if partial else None
    style.label(ax, f"coefficient for {style.shown(target, 35)}, with 95% interval", title=some)
    return ax


def _regions(coef: Coefficients, pair: Pair, levels: Sequence[float]) -> tuple[list[Array], Array, list[str]]:
    """The outlines that hold these probabilities of two weights, their centre and their names."""
    positions = [_position(coef, key) for key in pair]
    if len(positions) != 2 or positions[0] == positions[1]:
        raise InputError(f"pair must name two different weights, not {pair!r}.")
    part, at = coef[min(positions) : max(positions) + 1], np.array(positions) - min(positions)
    if (dof := float(part.dof[0])) <= 2:
        raise InputError(
            "With so few rows the weights have no covariance to draw. Give noise_sd, or more rows."
        )
    cov = part.cov[np.ix_(at, at)] * (1 - 2 / dof)
    sds = np.sqrt(cov.diagonal())
    # Points (cos t, cos(t − arccos ρ)) trace the unit ellipse of correlation ρ, whatever the units.
    turn, lag = np.linspace(0, 2 * np.pi, 200), np.arccos(np.clip(cov[0, 1] / (sds.prod() or 1), -1, 1))
    outline = sds[:, None] * np.cos([turn, turn - lag])
    tails = -2 * np.log1p(-np.array(levels))
    radii = np.sqrt(tails if math.isinf(dof) else dof * np.expm1(tails / dof))
    centre = part.mean[at]
    return [centre[:, None] + radius * outline for radius in radii], centre, [part.names[i] for i in at]


def plot_weights(model: Model | Posterior, pair: Pair = (0, 1), *, ax: "Axes | None" = None) -> "Axes":
    """The joint density of two coefficients: the regions that hold 50%, 80% and 95%.

    Args:
        model: A fit, or a `Model` for its prior.
        pair: The two coefficients, by name or position.
        ax: Matplotlib axes to draw on. By default those of a new figure.

    >>> bl.plot_weights(bl.fit("y ~ x + z", data), ("x", "z"))
    """
    from matplotlib.colors import to_rgb

    levels = (LEVEL, 0.8, 0.5)
    outlines, centre, names = _regions(_coefficients(model), pair, levels)
    ax, entries = style.axes(ax, 4.8, 4.2), []
    for outline, level, depth in zip(outlines, levels, (0.2, 0.45, 0.8), strict=True):
        colour = 1 - depth * (1 - np.array(to_rgb(BLUE)))
        entries.append((ax.fill(*outline, color=colour, linewidth=0)[0], f"{level:.0%}"))
    ax.plot(*centre, "+", color="white")
    style.legend(ax, entries[::-1])
    style.label(ax, *names)
    return ax


def plot_learning(
    model: Model,
    x: Any,
    y: Any = None,
    *,
    rows: Sequence[int] | None = None,
    pair: Pair = (0, 1),
    ax: "Axes | None" = None,
) -> "Axes":
    """The 95% region of two coefficients, as it shrinks with more rows.

    Args:
        model: A `Model`, such as `fit.model`.
        x, y: The rows, in the order in which they arrive.
        rows: After how many rows to draw it, where 0 is the prior. By default four numbers up to all.
        pair: The two coefficients, by name or position.
        ax: Matplotlib axes to draw on. By default those of a new figure.

    >>> bl.plot_learning(bl.Model(bl.Intercept() + bl.Linear()), x, y, rows=[5, 20])
    """
    from matplotlib import colormaps

    if not isinstance(model, Model):
        raise InputError(f"plot_learning needs a Model, such as fit.model, not a {type(model).__name__}.")
    setup, x = sized(model.setup, x)
    block = read_all(training_rows(setup, x, y))
    if rows is None:
        proper = setup.noise_sd is not None and all(prior and prior.complete for prior in setup.priors)
        steps = np.geomspace(1 if proper else min(5, block.n_rows), block.n_rows, 4).round().astype(int)
        rows = [0] * proper + np.unique(steps).tolist()
    counts = [whole_number("rows", count, 0, block.n_rows) for count in rows]

    def after(count: int) -> Model | Posterior:
        rows = HeldSource(block.take(slice(count)))
        return Posterior(conditioning.fit(setup, rows)) if count else Model.of(setup)

    regions = [_regions(after(count).coef, pair, [LEVEL]) for count in counts]
    ax, entries = style.axes(ax, 5.2, 4.4), []
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(counts)))
    for count, ((outline,), _, names), colour in zip(counts, regions, colours, strict=True):
        (patch,) = ax.fill(*outline, facecolor=(colour, 0.15), edgecolor=colour, linewidth=1.4)
        entries.append((patch, f"{count:,} row{'s' * (count > 1)}" if count else "prior"))
        style.label(ax, *names)
    style.legend(ax, entries, "95% region")
    return ax
