"""Every operation that an expression can perform. Each works row by row and keeps NaN."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.zones import utc_offsets
from bayeslin.errors import InputError

_SECONDS_A_DAY = 86_400
# Past this, whole seconds are no longer exact in a float64.
_LAST_SECOND = 1e15


class Function(NamedTuple):
    apply: Callable[..., Array]
    n_arguments: int = 1
    # Whether a call may have more arguments, which are then taken two at a time.
    folds: bool = False


def _keeping_nan(result: Any, a: Array, b: Array) -> Array:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, result)


def _test(test: np.ufunc) -> Function:
    """A comparison or a logical operation, which gives 1 or 0."""
    return Function(lambda a, b: _keeping_nan(test(a, b), a, b), 2)


def _ifelse(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


def _power(base: Array, exponent: Array) -> Array:
    # IEEE arithmetic has NaN⁰ = 1^NaN = 1, which would fill in a missing value.
    safe = np.ndim(exponent) == 0 and abs(exponent) > 0
    return base**exponent if safe else _keeping_nan(base**exponent, base, exponent)


def _calendar(field: Callable[[Any], Any]) -> Function:
    """A function of days since 1970-01-01 and a time zone, from one of datetime64 values on its clocks."""

    def apply(days: Array, zone: str) -> Array:
        seconds = days * _SECONDS_A_DAY
        # 07:00 is not exact as a fraction of a day, and must not fall back to 06:59:59.
        seconds = np.floor(seconds + 2 * np.spacing(np.abs(seconds))) + utc_offsets(days, zone)
        valid = np.abs(seconds) < _LAST_SECOND
        times = np.where(valid, seconds, 0).astype(np.int64).astype("M8[s]")
        return np.where(valid, field(times), np.where(np.isinf(days), days, np.nan))

    return Function(apply)


def _count(times: Any, unit: str) -> Any:
    """Whole units since 1970-01-01."""
    return times.astype(f"M8[{unit}]").astype(np.int64)


CALENDAR: dict[str, Function] = {
    "year": _calendar(lambda t: _count(t, "Y") + 1970),
    "month": _calendar(lambda t: _count(t, "M") % 12 + 1),
    "day": _calendar(lambda t: _count(t, "D") - _count(t.astype("M8[M]"), "D") + 1),
    "dayofyear": _calendar(lambda t: _count(t, "D") - _count(t.astype("M8[Y]"), "D") + 1),
    # Monday is 0, and 1970-01-01 was a Thursday.
    "weekday": _calendar(lambda t: (_count(t, "D") + 3) % 7),
    "hour": _calendar(lambda t: _count(t, "h") % 24),
}


def _needs_all_rows(values: Array) -> Array:
    raise InputError("mean(), sd() and scale() can only be used in a formula. Here, write the numbers.")


# A formula replaces these by numbers when it first meets a table.
SUMMARIES = dict.fromkeys(["mean", "sd", "scale"], Function(_needs_all_rows))

FUNCTIONS: dict[str, Function] = {
    "I": Function(np.asarray),
    "as.numeric": Function(np.asarray),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "log1p": Function(np.log1p),
    "exp": Function(np.exp),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "tan": Function(np.tan),
    "tanh": Function(np.tanh),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "ceiling": Function(np.ceil),
    "round": Function(np.round),
    "sign": Function(np.sign),
    "min": Function(np.minimum, 2),
    "max": Function(np.maximum, 2),
    "pmin": Function(np.minimum, 2, folds=True),
    "pmax": Function(np.maximum, 2, folds=True),
    "ifelse": Function(_ifelse, 3),
    **CALENDAR,
    **SUMMARIES,
}

# What to write for functions that people bring from R and patsy.
INSTEAD = {
    "center": "Write scale(x, scale=FALSE).",
    "standardize": "Write scale(x).",
    "cbind": "Fit one target at a time, and write several predictors as a + b.",
    **dict.fromkeys(["factor", "C"], "Arithmetic needs numbers. For levels, put C() outermost: C(x > 0)."),
    "as.integer": "Write floor(x).",
    "dummy": 'Write I(g == "b").',
    "cut": "For steps, write I(x > 10) or C(floor(x/10)); for a curve, s(x).",
    "is.na": "Give it one column, as in is.na(x).",
    "Q": "Put the column's name in backticks.",
    "c": "For the levels of g, write C(g). Other values must be a column of the table.",
    **dict.fromkeys(["median", "lag", "diff", "rank", "cumsum"], "Compute it as a column of the table."),
}

OPERATIONS: dict[str, Function] = {
    "negate": Function(np.negative),
    "+": Function(np.add, 2),
    "-": Function(np.subtract, 2),
    "*": Function(np.multiply, 2),
    "/": Function(np.divide, 2),
    "//": Function(np.floor_divide, 2),
    "%": Function(np.mod, 2),
    "**": Function(_power, 2),
    "<": _test(np.less),
    "<=": _test(np.less_equal),
    ">": _test(np.greater),
    ">=": _test(np.greater_equal),
    "==": _test(np.equal),
    "!=": _test(np.not_equal),
    "&": _test(np.logical_and),
    "|": _test(np.logical_or),
    "!": Function(lambda a: _keeping_nan(a == 0, a, a)),
    "log to a base": Function(lambda x, base: np.log(x) / np.log(base), 2),
    "scale by": Function(lambda x, centre, sd: (x - centre) / sd, 3),
    **FUNCTIONS,
}
