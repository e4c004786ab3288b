"""Python that makes a fit again."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

import bayeslin
from bayeslin.api.summary import name_of
from bayeslin.bases.basis import same
from bayeslin.bases.custom import Custom
from bayeslin.bases.product import Product
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.readers.file import File
from bayeslin.readers.tables import is_file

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
        own = [(f.name, getattr(value, f.name), f.default) for f in fields(value) if f.init and f.repr]
        given = [
            f"{name}={literal(v)}" for name, v, default in own if default is MISSING or not same(v, default)
        ]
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


def file_of(data: Any) -> File | None:
    """The files that the data is read from, if it is."""
    return None if not is_file(data) else data if isinstance(data, File) else File(data)


def _call(start: str, arguments: list[str]) -> str:
    line = f"{start}({', '.join(arguments)})"
    return line if len(line) <= 80 else "\n".join([f"{start}(", *(f"    {a}," for a in arguments), ")"])


def _row_options(setup: Setup, passed: Mapping[str, Any]) -> dict[str, str]:
    """y, weights and counts: a column's name, or the variable that is to hold an array."""
    reading, found = setup.reading, {}
    columns = {"y": reading.target, "weights": reading.weights, "counts": reading.counts} if reading else {}
    for role, value in passed.items():
        if value is not None:
            found[role] = repr(value) if isinstance(value, str) else role
        elif column := columns.get(role):
            found[role] = repr(name_of(column))
    return found


def _fitting(state: State, rows: Mapping[str, str], data: str) -> list[str]:
    setup = state.setup
    formula = setup.reading and setup.reading.formula
    parts = [part.reopened() if part.hyperparameters() else part for part in setup.noise.shape.parts]
    noise = [(formula and getattr(part, "formula", None)) or part for part in parts]
    options = {
        "prior": setup.prior,
        "noise_sd": setup.noise_sd,
        "noise": noise if len(noise) > 1 else next(iter(noise), None),
        "hyper": None if setup.hyper == "auto" else setup.hyper,
        "solver": None if setup.solver == "auto" else setup.solver,
    }
    stated = [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    sizes = [f"{role}={text}" for role, text in rows.items() if role != "y"]
    lines = []
    if setup.noise.tail_doubt or (state.chosen and not formula):
        lines.append("# Orders, bandwidths and tails are held at their fitted values, which")
        lines.append("# gives the same means, but intervals and a log evidence that take them as known.")
    if formula:
        return [*lines, _call("fit = bl.fit", [repr(formula), data, *stated, *sizes])]
    model = _call("model = bl.Model", [literal(setup.basis), *stated])
    return [*lines, model, _call("fit = model.fit", [data, rows["y"], *sizes])]


def recipe(state: State, data: Any, y: Any, weights: Any, counts: Any) -> tuple[str, str]:
    """What the reader must have to hand, and the code."""
    setup = state.setup
    rows, file = _row_options(setup, {"y": y, "weights": weights, "counts": counts}), file_of(data)
    name = "data" if setup.reading else "x"
    lines, needed = ["import bayeslin as bl", ""], [role for role, text in rows.items() if role == text]
    if file is not None and file.paths and all(path.is_file() for path in file.paths):
        lines.append(f"{name} = {literal(file.path if file == File(file.path) else file)}")
    else:
        needed.insert(0, name)
    advice = (
        f"Put the same rows in the variable{'s' * (len(needed) > 1)} {' and '.join(needed)}, then run this."
        if needed
        else "Run this where the path leads to the data."
    )
    try:
        lines += _fitting(state, rows, name)
    except Unwritable:
        advice += (
            " The model holds code or arrays that cannot be printed here, so its author must first "
            "save it with bl.save(fit, 'model.npz')."
        )
        custom = any(isinstance(factor, Custom) for factor in setup.basis.factors)
        advice += " Put the functions of its Custom bases in the list functions." * custom
        lines.append(f"fit = bl.load('model.npz'{', functions=functions' * custom})")
    return advice, "\n".join([*lines, "print(fit)"])
