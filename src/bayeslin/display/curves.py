"""The fit over its data, and curves drawn from a prior or a posterior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.effects import with_columns
from bayeslin.api.model import Model, Posterior
from bayeslin.api.rows import input_rows, sized
from bayeslin.api.summary import name_of, target_name
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of, matrix_of
from bayeslin.data.expression import Expression
from bayeslin.data.source import read_all
from bayeslin.display import style
from bayeslin.display.sample import Sample, Variable
from bayeslin.display.style import BLUE, COLOURS, LEVEL
from bayeslin.errors import InputError
from bayeslin.posterior.distribution import Distribution, Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LEVELS = 30


def plot(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Axes":
    """The fit and the data, with 95% intervals for the function and for a new observation.

    One predictor gives a curve, or an interval a level; one of each gives a curve a level. With more,
    each row's observed value is drawn against its predicted one.

    Args:
        fit: The fit.
        data, y: The rows to show: a table, or x and y for a model of arrays.
        ax: Matplotlib axes to draw on. By default those of a new figure.
        weights, counts: As they were given to the fit, if they were arrays.

    >>> bl.plot(bl.fit("y ~ s(x)", data), data)
    """
    sample = Sample.of(fit, data, y, weights, counts)
    ax = style.axes(ax)
    draw_fit(sample, ax)
    return ax


def draw_fit(sample: Sample, ax: "Axes") -> str:
    """Returns a caption."""
    numbers = [v for v in sample.predictors if v.names is None]
    levels = [v for v in sample.predictors if v.names is not None]
    if len(numbers) == 1 and not levels:
        return _curve(sample, ax, numbers[0])
    if len(levels) == 1 and len(numbers) == 1 and levels[0].high < len(COLOURS):
        return _curves(sample, ax, numbers[0], levels[0])
    if len(levels) == 1 and not numbers and levels[0].high < MOST_LEVELS:
        return _levels(sample, ax, levels[0])
    return _against_predicted(sample, ax)


def resolution(terms: Sequence[Basis], variable: Variable) -> int:
    """How many points it takes to draw these terms smoothly."""
    factors = [factor for term in terms for factor in factors_of(term)]
    cycles = [(variable.high - variable.low) / f.period for f in factors if hasattr(f, "period")]
    return int(min(4000, max([300, *(32 * n for n in cycles), *(4 * f.width for f in factors)])))


def _centre(sample: Sample, distribution: Distribution) -> Array:
    return distribution.quantile(0.5) if sample.state.setup.noise.is_logged else distribution.mean


def _curve(sample: Sample, ax: "Axes", variable: Variable) -> str:
    grid = variable.grid(resolution(sample.state.setup.basis.terms, variable))
    block, x = sample.at({variable: grid}), style.placed(ax.xaxis, variable, grid)
    function, observation = sample.predict(block, noise=False), sample.predict(block, noise=True)
    wide = style.band(ax, x, observation.interval(LEVEL), BLUE, 0.15)
    narrow = style.band(ax, x, function.interval(LEVEL), BLUE, 0.4)
    at_rows = style.placed(ax.xaxis, variable, variable.values[variable.known])
    points = style.dots(ax, at_rows, sample.block.target[variable.known])
    (line,) = ax.plot(x, _centre(sample, function), color=BLUE, linewidth=style.stroke(len(x)))
    names = sample.label, "fit", "95% for the function", "95% for a new observation"
    style.legend(ax, list(zip((points, line, narrow, wide), names, strict=True)))
    style.label(ax, variable.name, target_name(sample.state))
    return (
        "The data and the fitted curve. The true curve lies in the dark band, and a new observation in the "
        "pale one, with 95% probability at each point."
    )


def rows_of(variable: Variable, group: Variable, level: int) -> Array:
    """A mask of the rows that have this level and a value of the variable."""
    return np.asarray((group.values == level) & group.known & variable.known)


def level_grid(variable: Variable, group: Variable, level: int, size: int) -> Array:
    """A grid over the range that this level's rows cover, since beyond it nothing is known of the level."""
    own = variable.values[rows_of(variable, group, level)]
    varies = len(own) and np.ptp(own)
    return (replace(variable, values=own, low=own.min(), high=own.max()) if varies else variable).grid(size)


def _curves(sample: Sample, ax: "Axes", variable: Variable, group: Variable) -> str:
    size, entries = resolution(sample.state.setup.basis.terms, variable), []
    for level, (name, colour) in enumerate(zip(group.names or (), COLOURS, strict=False)):
        grid, own = level_grid(variable, group, level, size), rows_of(variable, group, level)
        block = sample.at({variable: grid, group: np.array([level])})
        x, at_rows = (style.placed(ax.xaxis, variable, values) for values in (grid, variable.values[own]))
        function = sample.predict(block, noise=False)
        style.band(ax, x, sample.predict(block, noise=True).interval(LEVEL), colour, 0.1)
        style.band(ax, x, function.interval(LEVEL), colour, 0.3)
        style.dots(ax, at_rows, sample.block.target[own], colour)
        entries.append((ax.plot(x, _centre(sample, function), color=colour)[0], name))
    style.legend(ax, entries, group.name)
    style.label(ax, variable.name, target_name(sample.state))
    return (
        f"The data and the fitted curve for each {group.name}. The true curve lies in the dark band, "
        "and a new observation in the pale one, with 95% probability at each point."
    )


def _levels(sample: Sample, ax: "Axes", variable: Variable) -> str:
    grid = variable.grid(0)
    block = sample.at({variable: grid})
    function = sample.predict(block, noise=False)
    wide = ax.hlines(grid, *sample.predict(block, noise=True).interval(LEVEL), BLUE, linewidth=9, alpha=0.18)
    jitter = np.random.default_rng(0).uniform(0.12, 0.32, len(variable.values))
    points = style.dots(ax, sample.block.target[variable.known], (variable.values + jitter)[variable.known])
    style.forest(ax, variable.names or (), _centre(sample, function), function.interval(LEVEL))
    names = sample.label, "mean", "new observation"
    style.legend(ax, list(zip((points, ax.collections[-1], wide), names, strict=True)), above=True)
    style.label(ax, f"{target_name(sample.state)}, with 95% intervals", variable.name)
    return f"The data for each {variable.name}, with 95% intervals for its mean and for a new observation."


def _against_predicted(sample: Sample, ax: "Axes") -> str:
    observed, name = sample.block.target, target_name(sample.state)
    prediction = sample.predict(sample.block, noise=True)
    centre, (low, high) = _centre(sample, prediction), prediction.interval(LEVEL)
    inside = (low <= observed) & (observed <= high)
    some = np.argsort(centre)[np.linspace(0, len(centre) - 1, min(len(centre), 400)).astype(int)]
    bars = ax.vlines(centre[some], low[some], high[some], BLUE, linewidth=1.2, alpha=0.2, zorder=1)
    entries = [(style.dots(ax, centre, observed), sample.label), (bars, "95% for a new observation")]
    ends = [centre.min(), centre.max()]
    entries.append((ax.plot(ends, ends, color=BLUE, linewidth=1.2)[0], "observed = predicted"))
    if sample.state.setup.noise.is_logged and ends[1] > 30 * ends[0]:
        style.log_scale(ax.xaxis)
        style.log_scale(ax.yaxis)
    style.legend(ax, entries)
    style.label(ax, f"predicted {name}", f"observed {name}")
    return (
        f"Each row's observed {name} against the model's prediction for it. {inside.mean():.0%} of the rows "
        "shown lie within their 95% intervals."
    )


def plot_draws(
    model: Model | Posterior, x: Any, *, n: int = 20, rng: Seed = 0, ax: "Axes | None" = None
) -> "Axes":
    """Curves drawn from a model's prior or a fit's posterior.

    Args:
        model: A `Model` or a fit.
        x: The rows at which to draw them, in which one numeric column varies.
        n: How many curves.
        rng: A seed or a NumPy generator.
        ax: Matplotlib axes to draw on. By default those of a new figure.

    >>> bl.plot_draws(bl.fit("y ~ s(x)", data), {"x": np.linspace(0, 1, 100)})
    """
    if not isinstance(model, Model | Posterior):
        raise InputError(f"plot_draws needs a Model or a fit, not {type(model).__name__}.")
    curves = model.sample_functions(n, rng)(x)
    setup = sized(model.setup, x)[0] if isinstance(model, Model) else model.state.setup
    block = read_all(with_columns(input_rows(setup, x)))
    columns: dict[str, Array] = {}
    for on in block.numbers:
        if not isinstance(on, str):
            matrix = matrix_of(block, on)
            names = ["x"] if matrix.shape[1] == 1 else [f"x{j}" for j in range(matrix.shape[1])]
            columns |= zip(names if on is None else [f"x{on}"], matrix.T, strict=True)
        elif Expression.parse(on).name:
            columns[name_of(on)] = block.vector(on)
    varying = [name for name, values in columns.items() if len(values) and np.ptp(values)]
    if len(varying) != 1 or any(len(labels.present()) > 1 for labels in block.labels.values()):
        raise InputError("plot_draws needs rows in which one numeric column varies. Hold the others fixed.")
    name, values = varying[0], columns[varying[0]]
    order, ax, dated = np.argsort(values), style.axes(ax), setup.kinds.get(name) == "date"
    variable = Variable(
        name, values, values.min(), values.max(), dated, zone=setup.zone, known=~np.isnan(values)
    )
    at = style.placed(ax.xaxis, variable, values[order])
    curves = curves if block.kept is None else curves[:, block.kept]
    ax.plot(at, curves[:, order].T, color=BLUE, linewidth=0.9, alpha=float(np.clip(9 / max(n, 1), 0.05, 0.8)))
    style.label(ax, name, "y" if isinstance(model, Model) else target_name(model.state))
    return ax
