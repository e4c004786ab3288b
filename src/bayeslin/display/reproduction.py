"""Python that makes a fit again."""

from collections.abc import Mapping
from typing import Any

from bayeslin.api.summary import name_of
from bayeslin.api.written import as_written
from bayeslin.bases.custom import Custom
from bayeslin.checks.literal import Unwritable, literal
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.readers.file import File
from bayeslin.readers.tables import is_file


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


def _fitting(setup: Setup, rows: Mapping[str, str], data: str) -> list[str]:
    formula = setup.formula
    noise = [(formula and part.text) or part for part in setup.noise.shape.parts]
    options = {
        "prior": setup.prior,
        "noise_sd": setup.noise_sd,
        "noise": noise if len(noise) > 1 else next(iter(noise), None),
        "missing": "keep" if setup.fillable else None,
        "hyper": None if setup.hyper == "auto" else setup.hyper,
        "solver": None if setup.solver == "auto" else setup.solver,
    }
    stated = [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    sizes = [f"{role}={text}" for role, text in rows.items() if role != "y"]
    if formula:
        return [_call("fit = bl.fit", [repr(formula), data, *stated, *sizes])]
    model = _call("model = bl.Model", [literal(setup.basis), *stated])
    return [model, _call("fit = model.fit", [data, rows["y"], *sizes])]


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
        lines += _fitting(as_written(state), rows, name)
    except Unwritable:
        advice += (
            " The model holds code or arrays that cannot be printed here, so its author must first "
            "save it with bl.save(fit, 'model.npz')."
        )
        custom = any(isinstance(factor, Custom) for factor in setup.basis.factors)
        advice += " Put the functions of its Custom bases in the list functions." * custom
        lines.append(f"fit = bl.load('model.npz'{', functions=functions' * custom})")
    return advice, "\n".join([*lines, "print(fit)"])
