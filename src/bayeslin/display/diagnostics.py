"""Plots of residuals: their pattern, their correlation, and whether the intervals hold what they claim."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import bdtrik

from bayeslin.api.model import Posterior
from bayeslin.api.summary import name_of, target_name
from bayeslin.arrays import Array
from bayeslin.data.expression import quote
from bayeslin.display import style
from bayeslin.display.sample import Sample
from bayeslin.display.style import BLUE, GREY, ORANGE
from bayeslin.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LAGS = 30
_Z = 1.959964


def draw_residuals(sample: Sample, ax: "Axes") -> str:
    """Each of these three returns a caption."""
    found = sample.diagnose(sample.block)
    ax.axhspan(-_Z, _Z, color=GREY, alpha=0.18, linewidth=0)
    entries = [(style.dots(ax, found.fitted, found.standardised), sample.label)]
    if bins := min(found.block.n_rows // 12, 20):
        runs = np.array_split(np.argsort(found.fitted), bins)
        x, y = ([values[run].mean() for run in runs] for values in (found.fitted, found.standardised))
        entries.append((ax.plot(x, y, color=ORANGE)[0], "local mean"))
    style.zero_line(ax)
    style.legend(ax, entries, above=True)
    style.label(ax, f"fitted {target_name(sample.state, modelled=True)}", "standardised residual")
    return "Residuals should show no pattern, and about 95% of them should lie in the grey band."


def _order(sample: Sample) -> tuple[Array | slice, str]:
    """The head's rows in order of time, if there is one, and series by series."""
    setup, head = sample.state.setup, sample.head
    dates = [quote(name) for name, kind in setup.kinds.items() if kind == "date"]
    if not (places := setup.noise.places or [on for on in dates if on in head.numbers][:1]):
        return slice(None), "lag, in the order of the rows"
    time, *groups = places
    order = np.lexsort([head.vector(time), *(head.labels[on].codes for on in groups)])
    return order, f"lag, in order of {name_of(time) if isinstance(time, str) else 'time'}"


def draw_correlation(sample: Sample, ax: "Axes") -> str:
    order, name = _order(sample)
    values = sample.diagnose(sample.head).standardised[order]
    values = values - values.mean()
    lags = np.arange(1, min(_MOST_LAGS, max(len(values) // 3, 1)) + 1)
    correlations = np.array([values[lag:] @ values[:-lag] for lag in lags]) / (values @ values or 1)
    limit = _Z / np.sqrt(len(values))
    ax.axhspan(-limit, limit, color=GREY, alpha=0.18, linewidth=0)
    ax.vlines(lags, 0, correlations, color=BLUE)
    ax.plot(lags, correlations, "o", color=BLUE, markersize=3.5)
    reach = min(1.05, max(0.25, 1.15 * abs(correlations).max(), 1.5 * limit))
    ax.set(xlim=(0, lags[-1] + 1), ylim=(-reach, reach))
    ax.locator_params(axis="x", integer=True)
    style.zero_line(ax)
    style.label(ax, name, "correlation of residuals")
    some = f" The first {len(values):,} rows are used." * (len(values) < sample.total)
    return f"If the noise is as modelled, about 95% of these correlations lie in the grey band.{some}"


def draw_calibration(sample: Sample, ax: "Axes") -> str:
    pit = sample.diagnose(sample.block).pit
    # A row lies in every central interval that holds more than this.
    needed = np.sort(abs(2 * pit[np.isfinite(pit)] - 1))
    levels, count = np.linspace(0, 1, 101), max(len(needed), 1)
    low, high = (np.r_[0, np.ceil(bdtrik(q, count, levels[1:-1])) / count, 1] for q in (0.025, 0.975))
    chance = style.band(ax, 100 * levels, (100 * low, 100 * high), GREY, 0.25)
    ax.plot([0, 100], [0, 100], color=GREY, linewidth=0.8)
    (line,) = ax.plot(100 * levels, 100 * np.searchsorted(needed, levels, "right") / count, color=BLUE)
    style.legend(ax, [(line, "observed"), (chance, "chance, 95%")])
    style.label(ax, "probability of the interval (%)", "rows inside it (%)")
    return (
        "Each row is predicted without its own help. Below the diagonal the intervals are too narrow, and "
        "above it too wide."
    )


DIAGNOSTICS = (draw_residuals, draw_correlation, draw_calibration)


def _drawn(draw: Callable[[Sample, "Axes"], str], sample: Sample, ax: "Axes | None") -> "Axes":
    ax = style.axes(ax, 5.0, 3.8)
    draw(sample, ax)
    return ax


def plot_residuals(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Axes":
    """Standardised residuals against fitted values, with their local mean.

    Args:
        fit, data, y, ax, weights, counts: As for `plot`.

    >>> bl.plot_residuals(bl.fit("y ~ s(x) + z", data), data)
    """
    return _drawn(draw_residuals, Sample.of(fit, data, y, weights, counts), ax)


def plot_correlation(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Axes":
    """The residuals' autocorrelation, in order of the model's time or date, or else of the rows.

    Args:
        fit, data, y, ax, weights, counts: As for `plot`.

    >>> bl.plot_correlation(bl.fit("y ~ s(x) + z", data), data)
    """
    return _drawn(draw_correlation, Sample.of(fit, data, y, weights, counts), ax)


def plot_calibration(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Axes":
    """The share of rows inside their leave-one-out intervals, against the share that those claim.

    Args:
        fit, data, y, ax, weights, counts: As for `plot`.

    >>> bl.plot_calibration(bl.fit("y ~ s(x) + z", data), data)
    """
    return _drawn(draw_calibration, Sample.of(fit, data, y, weights, counts), ax)


def plot_checks(
    fit: Posterior,
    data: Any,
    y: Any = None,
    *,
    ax: "Sequence[Axes] | None" = None,
    weights: Any = None,
    counts: Any = None,
) -> "Figure":
    """Residuals, their correlation and calibration, side by side.

    Args:
        fit, data, y, weights, counts: As for `plot`.
        ax: Three axes to draw on. By default those of a new figure.

    >>> figure = bl.plot_checks(bl.fit("y ~ s(x) + z", data), data)
    """
    sample = Sample.of(fit, data, y, weights, counts)
    given = list(np.ravel(np.array(style.new_figure(12, 3.6).subplots(1, 3) if ax is None else ax, object)))
    if len(given) != len(DIAGNOSTICS):
        raise InputError(f"plot_checks draws three plots, so ax must hold three axes, not {len(given)}.")
    for own, draw in zip(given, DIAGNOSTICS, strict=True):
        _drawn(draw, sample, own)
    return given[0].figure  # type: ignore[no-any-return]
