"""Bases, priors and noise models as the Python that makes them."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

import bayeslin
from bayeslin.bases.basis import same
from bayeslin.bases.product import Product
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum

_MOST_ENTRIES = 2000


class Unwritable(Exception):
    """A value is too large to print, or is the user's own code."""


def literal(value: Any) -> str:
    """An expression for the value, in which `bl` is bayeslin."""
    if isinstance(value, Sum):
        return " + ".join(map(literal, value.terms))
    if isinstance(value, Product):
        return " * ".join(map(literal, value.factors))
    if isinstance(value, Spline) and value.spacing:
        # Its knots were placed by the rows, and the same rows place them again.
        value = Spline(value.k, on=value.on)
    if is_dataclass(value) and type(value).__name__ in bayeslin.__all__:
        given = []
        for own in (own for own in fields(value) if own.init and own.repr):
            if own.default is MISSING:
                given.append(literal(getattr(value, own.name)))
            elif not same(getattr(value, own.name), own.default):
                given.append(f"{own.name}={literal(getattr(value, own.name))}")
        return f"bl.{type(value).__name__}({', '.join(given)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_ENTRIES:
        return repr(value.tolist())
    if isinstance(value, tuple | list) and len(value) <= _MOST_ENTRIES:
        items = ", ".join(map(literal, value))
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    raise Unwritable
