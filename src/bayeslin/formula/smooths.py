"""The splines that s(), te(), ti() and ns() stand for."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.cardinal import CardinalSpline
from bayeslin.bases.spline import Spline
from bayeslin.errors import InputError
from bayeslin.formula import limits
from bayeslin.formula.foreign import CYCLIC

# The default k of a margin of te(), of ti(), and of any other cardinal spline.
_TENSOR_K, _INTERACTION_K, _CARDINAL_K = 7, 5, 10
# That of a margin of s(x, z, …), by the number of columns, which keeps the whole near mgcv's size.
_JOINT_K = {2: 7, 3: 5, 4: 4}


def smooth(on: tuple[str, ...], k: int | None = None, knots: Any = None, **options: Any) -> list[Basis]:
    """s(). With several columns it is a tensor product with at least k columns in all."""
    if knots is None:
        return tensor(on, _JOINT_K.get(len(on)) if k is None else _margin_k(k, len(on)), **options)
    if len(on) > 1 or options.get("fx") or options.get("m") == 1:
        raise InputError(
            "knots= goes with one column and the usual penalty. Write ns(x, knots=…), or give k=."
        )
    if options.get("bs") in CYCLIC:
        return [CardinalSpline(len(knots), knots=knots, on=on[0], cyclic=True)]
    return [Spline(knots=knots, on=on[0])]


def _margin_k(k: int, n_columns: int) -> int:
    return math.ceil(math.pow(k, 1 / n_columns) - 1e-9)


def tensor(
    on: tuple[str, ...],
    k: Any = None,
    span: Any = None,
    bs: Any = None,
    d: tuple[int, ...] | None = None,
    m: int = 2,
    fx: bool = False,
    pure: bool = False,
) -> list[Basis]:
    """te(), or if `pure` ti(), whose margins average zero and so leave out the main effects.

    `d` counts the columns that each entry of `k` and `bs` is for.
    """
    pure &= len(on) > 1
    counts = d or (1,) * len(on)
    if sum(counts) != len(on) or min(counts) < 1 or (pure and max(counts) > 1):
        raise InputError("Leave d out, and give each column a k of its own.")
    default = None if len(on) == 1 else _INTERACTION_K if pure else _TENSOR_K
    given = zip(_each("k", k, len(counts)), _each("bs", bs, len(counts)), counts, strict=True)
    columns = [(default if n is None else _margin_k(n, c), kind) for n, kind, c in given for _ in range(c)]
    spans = _each("span", span if span and isinstance(span[0], tuple) else (span,) * len(on), len(on))
    if not 0 < math.prod(1 if size is None else size for size, _ in columns) <= limits.MAX_SPLINE_COLUMNS:
        raise InputError(
            f"Each k must be positive, and their product may be {limits.MAX_SPLINE_COLUMNS:,} at most."
        )
    margins: list[Basis] = []
    for text, (size, kind), own in zip(on, columns, spans, strict=True):
        if kind in CYCLIC or fx or pure or m == 1 or (size is not None and size < 4):
            # As in mgcv, a k too small to bend is raised.
            curve = CardinalSpline(max(size or _CARDINAL_K, 3), own, on=text, cyclic=kind in CYCLIC)
            margins.append(replace(curve, derivative=None if fx else m, zero="average" if pure else None))
        else:
            margins.append(Spline(size or Spline.k, own, on=text))
    return margins


def _each(name: str, value: Any, count: int) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,) * count
    if len(values) != count:
        raise InputError(f"Give one {name}, or one for each of the {count} columns.")
    return values


def natural(quantiles: Callable[[str, Array], Array], on: tuple[str, ...], **options: Any) -> list[Basis]:
    """ns(), with R's knots: the ends of the data, and df − 1 quantiles between them."""
    inner, ends, df = options.get("knots"), options.get("Boundary.knots"), options.get("df", 1)
    if df < 1:
        raise InputError("df must be 1 or more.")
    if inner is None and ends is not None and df > 1:
        raise InputError("With Boundary.knots=, give knots= in place of df=.")
    if inner is None and ends is None:
        knots = quantiles(on[0], np.linspace(0, 1, df + 1))
    else:
        low, high = ends or quantiles(on[0], np.array([0, 1]))
        knots = np.array([low, *np.sort(np.ravel(() if inner is None else inner)), high])
    return [CardinalSpline(len(knots), knots=knots, on=on[0], derivative=None, zero="first")]
