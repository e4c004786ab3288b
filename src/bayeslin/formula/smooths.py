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

# The default k of a margin of te(), of ti(), and of a curve that is cyclic or not penalised, as in mgcv.
_TENSOR_K, _INTERACTION_K, _CARDINAL_K = 7, 5, 10
# That of a margin of s(x, z, …), by the number of columns, which keeps the whole near mgcv's size.
_JOINT_K = {2: 7, 3: 5, 4: 4}


def smooth(on: tuple[str, ...], k: int | None = None, knots: Any = None, **options: Any) -> list[Basis]:
    """s(). With several columns it is a tensor product with at least k columns in all."""
    if knots is None:
        if len(on) == 1:
            return tensor(on, k, **options)
        return tensor(on, _JOINT_K[len(on)] if k is None else math.ceil(k ** (1 / len(on)) - 1e-9), **options)
    if len(on) > 1 or options.get("fx"):
        raise InputError("knots= is for a penalised curve in one column. Write ns(x, knots=…), or give k=.")
    if options.get("bs") == "cc":
        return [CardinalSpline(len(knots), knots=knots, on=on[0], cyclic=True)]
    return [Spline(knots=knots, on=on[0])]


def tensor(
    on: tuple[str, ...], k: Any = None, span: Any = None, bs: Any = None, fx: bool = False, pure: bool = False
) -> list[Basis]:
    """te(), or if `pure` ti(), whose margins average zero and so leave out the main effects."""
    pure &= len(on) > 1
    if k is None and len(on) > 1:
        k = _INTERACTION_K if pure else _TENSOR_K
    sizes, kinds = _each("k", k, len(on)), _each("bs", bs, len(on))
    spans = _each("span", span if span and isinstance(span[0], tuple) else (span,) * len(on), len(on))
    if k is not None and math.prod(sizes) > limits.MAX_SPLINE_COLUMNS:
        raise InputError(f"The product of the k may be {limits.MAX_SPLINE_COLUMNS:,} at most.")
    margins: list[Basis] = []
    for text, size, own, kind in zip(on, sizes, spans, kinds, strict=True):
        if size == 0:
            raise InputError("k must be 3 or more. For a straight line, write the column alone.")
        if kind == "cc" or fx or pure or (size is not None and size < 4):
            # As in mgcv, a k too small to bend is raised.
            curve = CardinalSpline(max(size or _CARDINAL_K, 3), own, on=text, cyclic=kind == "cc")
            margins.append(replace(curve, penalised=not fx, zero="average" if pure else None))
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
    return [CardinalSpline(len(knots), knots=knots, on=on[0], penalised=False, zero="first")]
