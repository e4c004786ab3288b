"""The evidence for several models, or along one choice such as an order."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.display import style
from bayeslin.display.style import BLUE, COLOURS, ORANGE
from bayeslin.errors import InputError
from bayeslin.selection.comparison import Comparison, compare
from bayeslin.selection.sensitivity import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_evidence(models: Any, *, xlabel: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Log evidence from a comparison, a dict of fits, or a result of `sensitivity`.

    Args:
        models: One of those. Fits that are keyed by numbers, such as orders or bandwidths, give a curve.
        xlabel: What those numbers are.
        ax: Matplotlib axes to draw on. By default those of a new figure.

    >>> fits = {order: bl.fit(f"y ~ poly(x, {order})", data) for order in (1, 2, 3)}
    >>> bl.plot_evidence(fits, xlabel="order")
    """
    if isinstance(models, Sensitivity):
        return _scales(models, style.axes(ax, 6.0, 4.0), xlabel)
    if not isinstance(models, Comparison | Mapping):
        raise InputError(
            f"Give a comparison, a dict of fits or a sensitivity, not a {type(models).__name__}."
        )
    found = (models if isinstance(models, Comparison) else compare(models)).log_evidences
    keys, values = list(found), np.array(list(found.values()))
    if not all(isinstance(key, Real) for key in keys):
        ax, order = style.axes(ax, 6.0, style.forest_height(len(keys))), np.argsort(-values)
        style.forest(ax, [str(keys[i]) for i in order], values[order], (values[order], values[order]))
        ax.grid(axis="y", alpha=0.3)
        style.label(ax, "log evidence")
        return ax
    ax, x = style.axes(ax, 6.0, 4.0), np.array(keys, float)
    _curve(ax, x, values, BLUE)
    (best,) = ax.plot(x[values.argmax()], values.max(), "o", color=ORANGE, markersize=8)
    style.legend(ax, [(best, f"highest, at {x[values.argmax()]:.3g}")])
    if x.min() > 0 and x.max() > 30 * x.min():
        ax.set_xscale("log")
    elif (x == x.round()).all():
        ax.locator_params(axis="x", integer=True)
    style.label(ax, xlabel or "model", "log evidence")
    return ax


def _curve(ax: "Axes", x: Array, values: Array, colour: str, dashes: str = "-") -> Any:
    order = np.argsort(x)
    return ax.plot(x[order], values[order], "o" + dashes, color=colour, markersize=3.5)[0]


def _scales(result: Sensitivity, ax: "Axes", xlabel: str | None) -> "Axes":
    entries = []
    for i, (name, values) in enumerate(result.log_evidence.items()):
        colour, dashes = COLOURS[i % len(COLOURS)], ("-", "--", ":")[i // len(COLOURS) % 3]
        entries.append((_curve(ax, result.scales, values, colour, dashes), str(name)))
    ax.set_xscale("log")
    if len(entries) > 1:
        style.legend(ax, entries)
    style.label(ax, xlabel or "prior sd, as a multiple of the fit's", "log evidence")
    return ax
