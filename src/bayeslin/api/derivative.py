"""The slope of the function along one column, from central differences of the design's rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.api.columns import Column
from bayeslin.api.effects import (
    design_of,
    linear_function,
    unseen_difference,
    with_columns,
)
from bayeslin.api.rows import input_rows
from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Basis, Unseen
from bayeslin.data.block import Block
from bayeslin.data.expression import Expression
from bayeslin.data.source import read_all
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise, Query
from bayeslin.fitting.state import State
from bayeslin.linalg.design import Compressed, Part
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.functions import unseen_of

# The first step as a share of the column's range. It is no round number, so it is no multiple of a period.
_FIRST_STEP = 2.718281828e-6
_SHRINK, _MOST_SHRINKS = 8, 14
# A step is short enough when a row bends over it by this share of its change, or by mere rounding.
_BEND, _ROUNDING = 1e-4, 1e-10


def numeric_columns(state: State) -> Sequence[str | int]:
    """The columns that the basis reads as numbers."""
    inputs = [on for on, levels in state.setup.basis.inputs if not levels]
    if state.setup.reading is not None:
        return list(dict.fromkeys(name for on in inputs for name in Expression.parse(str(on)).number_columns))
    ranges = state.tally.census.survey.ranges
    return range(ranges[None][0].size) if None in inputs else [on for on in inputs if on is not None]


def _column(state: State, key: str | int | None) -> Column:
    known, features = numeric_columns(state), state.setup.features or ()
    if key is None and len(known) == 1:
        return Column(known[0])
    found = features.index(key) if key in features else key
    if found is None or found not in known:
        shown = ", ".join(map(repr, known[:20])) + ", …" * (len(known) > 20)
        raise InputError(
            f"A derivative needs a column that the model reads as numbers, not {key!r}. "
            f"Those are: {shown or 'none'}. To compare levels, use difference()."
        )
    return Column(found)


def first_step(state: State, column: Column, x: Array) -> Array:
    """For each value of the column, the longest step to try."""
    ranges, key, on = state.tally.census.survey.ranges, column.key, column.on
    if on in ranges:
        span = float(ranges[on][1] - ranges[on][0])
    else:
        span = float((ranges[None][1] - ranges[None][0])[key]) if None in ranges else 0.0
    # Only expressions of the column have been surveyed, so its own size must do. Near zero, that is no guide.
    sizes = np.full(len(x), span) if span else np.maximum(abs(x), abs(x).mean() or 1)
    return np.asarray(_FIRST_STEP * sizes)


def _sizes(matrix: Sparse) -> Array:
    return np.asarray(abs(matrix).sum(axis=1))


def _ends(term: Basis, column: Column, block: Block, step: Array) -> tuple[Array, Array]:
    """For each row, values just below and above it between which the term is as good as straight."""
    x, middle = column.values(block), term.design(block).sparse()
    least, first_change = 4 * np.spacing(abs(x)), None
    for _ in range(_MOST_SHRINKS):
        ends = x - np.maximum(step, least), x + np.maximum(step, least)
        usable = np.ones(len(x), bool)
        for end in ends:
            moved = column.moved(block, end).numbers
            for on in (on for on, levels in term.inputs if isinstance(on, str) and not levels):
                usable &= np.isfinite(moved[on])
        low, high = (term.design(column.moved(block, np.where(usable, end, x))).sparse() for end in ends)
        change, bend = _sizes(high - low), _sizes(high + low - 2 * middle)
        rough = ~usable | (bend > _BEND * change + _ROUNDING * _sizes(middle))
        if not rough.any():
            return ends
        first_change = change if first_change is None else first_change
        step = np.where(rough, step / _SHRINK, step)
    # What is still rough is a turning point or a corner, unless the change has not shrunk with the step.
    if (jumps := ~usable | (rough & (change > np.asarray(first_change) / 2))).any():
        raise InputError(
            f"The function has no derivative where {column.key!r} is {x[jumps.argmax()]:.10g}: "
            "it jumps or ends there. Leave out that row, or use difference()."
        )
    return ends


def term_slopes(
    state: State, i: int, column: Column, block: Block, step: Array
) -> tuple[Sparse, Unseen | None]:
    """The slopes of one term's columns at these rows, and those of its unseen features."""
    term = state.setup.basis.terms[i]
    below, above = _ends(term, column, block, step)
    low, high, per = column.moved(block, below), column.moved(block, above), 1 / (above - below)[:, None]
    unseen = unseen_difference(unseen_of(state, i, high), unseen_of(state, i, low), block.n_rows)
    slopes = ((term.design(high).sparse() - term.design(low).sparse()) * per).tocsr()
    return slopes, unseen and unseen._replace(features=(unseen.features * per).tocsr())


def _query(state: State, column: Column, block: Block, step: Array, rows: Array) -> Query:
    basis, block, step, unseen = state.setup.basis, block.take(rows), step[rows], []
    parts: dict[int, Part] = {}
    for i, term in enumerate(basis.terms):
        if any(column.feeds(on) for on, levels in term.inputs if not levels):
            slopes, found = term_slopes(state, i, column, block, step)
            parts[i] = Compressed(slopes)
            unseen += [(i, found)] if found else []
    return Query(design_of(basis, parts, block.n_rows), unseen)


def derivative(state: State, x: Any, key: str | int | None) -> Distribution:
    column = _column(state, key)
    column = replace(column, zone=state.setup.reading.zone) if state.setup.reading else column
    block = read_all(with_columns(input_rows(replace(state.setup, noise=Noise()), x)))
    step = first_step(state, column, column.values(block)) if block.n_rows else np.empty(0)
    return linear_function(
        state, block, partial(_query, state, column, block, step), 4 * state.plan.row_entries
    )
