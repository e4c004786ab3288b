"""From what a caller passes as many targets to a posterior for each."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from bayeslin.api.rows import remembering, sized, training_rows
from bayeslin.checking import as_floats
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.fitting.targets import fit_together
from bayeslin.readers.alignment import is_dask, is_instance


def fit_each(
    setup: Setup, x: Any, targets: Any, weights: Any, counts: Any, fit_one: Callable[[Any], State]
) -> list[State]:
    """`fit_one` fits a target that cannot share the others' pass, and says what is wrong with a bad one."""
    is_frame = is_instance(targets, "pandas", "DataFrame")
    if not (is_frame or is_instance(targets, "dask.array", "Array")):
        targets = as_floats("Y", targets)
    if targets.ndim != 2 or not targets.shape[1]:
        raise InputError(
            f"Y must have the shape (rows, targets), not {targets.shape}. For one target, use fit."
        )
    states: list[State | None] = [None] * targets.shape[1]
    # Rows on a cluster cannot look up their targets here.
    if not any(map(is_dask, (x, targets, weights, counts))) and min(targets.shape) > 1:
        positions = np.arange(len(targets), dtype=float)
        labelled = targets.iloc[:, :0].assign(at=positions)["at"] if is_frame else positions
        setup, rows = sized(setup, x)
        setup = remembering(setup, None, weights, counts)
        source = training_rows(setup, rows, labelled, weights, counts)
        with suppress(InputError):
            states = fit_together(setup, source, as_floats("Y", targets))

    def alone(j: int) -> State:
        try:
            return fit_one(getattr(targets, "iloc", targets)[:, j])
        except InputError as error:
            if len(states) == 1:
                raise
            raise InputError(f"Target {j} (counted from 0): {error}") from None

    return [state or alone(j) for j, state in enumerate(states)]
