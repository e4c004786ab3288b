"""Distributions as frames of the caller's own kind."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.rows import columns_of
from bayeslin.arrays import Array
from bayeslin.data.table import Request
from bayeslin.errors import InputError
from bayeslin.posterior.distribution import Distribution
from bayeslin.readers.alignment import is_instance
from bayeslin.readers.dask_frames import DaskTable
from bayeslin.readers.output import frame_kind, frame_like

if TYPE_CHECKING:
    from bayeslin.api.model import Posterior

COLUMNS = ("mean", "sd", "low", "high")
_KINDS = ("pandas", "polars", "pyarrow", "dict")


def summary_columns(distribution: Distribution, level: float = 0.95) -> dict[str, Array]:
    values = distribution.mean, distribution.sd, *distribution.interval(level)
    return dict(zip(COLUMNS, values, strict=True))


def to_frame(distribution: Distribution, like: Any = "pandas", *, level: float = 0.95) -> Any:
    """Any distribution as the columns mean, sd, low and high.

    `like` is a frame of the kind wanted, whose index is kept, or "pandas", "polars", "pyarrow" or "dict".
    `level` is the probability between low and high.

    >>> bl.to_frame(bl.fit("y ~ s(x)", data).predict(new), like="dict", level=0.9)
    """
    return frame_like(_checked(like), summary_columns(distribution, level))


def _checked(like: Any) -> Any:
    if isinstance(like, str) and like not in _KINDS:
        raise InputError(f"like must be a frame or one of {', '.join(map(repr, _KINDS))}, not {like!r}.")
    return like


def coef_frame(fit: "Posterior", like: Any, level: float) -> Any:
    kind = _checked(like) if isinstance(like, str) else frame_kind(like)
    return frame_like(kind, {"name": np.array(fit.coef.names), **summary_columns(fit.coef, level)})


def _predicted(fit: "Posterior", level: float, noise: bool, weights: Any, x: Any) -> dict[str, Array]:
    return summary_columns(fit.predict(x, noise=noise, weights=weights), level)


def predict_frame(fit: "Posterior", x: Any, level: float, noise: bool, weights: Any) -> Any:
    columns, setup = partial(_predicted, fit, level, noise, weights), fit.state.setup
    if not is_instance(x, "dask.dataframe", "DataFrame") or setup.reading is None:
        return frame_like("dict" if isinstance(x, str) else x, columns(x))
    if np.ndim(weights):
        raise InputError("With a Dask frame, weights must be the name of a column or a single number.")
    table = DaskTable(x)
    # Columns that are missing should be reported now, and not when the result is computed.
    names = {name: table.resolve(name) for name in columns_of([on for on, _ in setup.inputs])}
    numeric = columns_of([on for on, levels in setup.inputs if not levels])
    requests = [Request(names[name], setup.reading.kinds.get(name, "number")) for name in numeric]
    return table.map(columns, COLUMNS, requests)
