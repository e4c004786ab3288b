"""Checks of arguments, made once at the door."""

import math
import numbers
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import InputError

_FLOAT = np.dtype(float)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    """Bounded so that its square, and one over that, can be represented."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1e-150 < float(value) < 1e150:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def as_floats(name: str, value: Any) -> Array:
    """Numbers as float64, and dates and durations as days. What is missing becomes NaN."""
    if type(value) is np.ndarray and value.dtype is _FLOAT:
        return value
    try:
        values = np.asarray(value)
        if values.dtype.kind in "mM":
            since = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
            values = since / np.timedelta64(1, "D")
        if values.dtype.kind == "c":
            raise TypeError("it is complex")
        values = values.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} should hold numbers: {error}.") from None
    return np.where(value.mask, math.nan, values) if hasattr(value, "recordmask") else values


def finite_array(name: str, value: Any, dimensions: tuple[int, ...]) -> Array:
    """A private copy, so that later changes to the caller's array change no model."""
    values = as_floats(name, value).copy()
    if values.ndim not in dimensions or not values.size:
        shapes = " or ".join(["a number", "a list of numbers", "a matrix"][d] for d in dimensions)
        raise InputError(f"{name} must be {shapes}, but its shape is {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, but it holds {values[~np.isfinite(values)][0]}.")
    return values


def interval(name: str, value: Any) -> tuple[float, float]:
    values = finite_array(name, value, (1,))
    if len(values) != 2 or not 0 < values[1] / 2 - values[0] / 2 < 1e300:
        raise InputError(f"{name} must be a pair (low, high) with low < high, not {value!r}.")
    return float(values[0]), float(values[1])


def settle(instance: object, **fields: object) -> None:
    """Store checked arguments on a frozen dataclass, from its __post_init__."""
    vars(instance).update(fields)
