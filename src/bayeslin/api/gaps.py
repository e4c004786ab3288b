"""missing="keep": a gap is filled, and its row gets an effect and a noise level of its own."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np

from bayeslin.api.options import one_of
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.sum import Sum
from bayeslin.bases.wandering import Wandering
from bayeslin.data.block import Block, On
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression
from bayeslin.data.gaps import Fills
from bayeslin.data.source import Source
from bayeslin.data.table import Table
from bayeslin.data.table_source import requests_of
from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import following
from bayeslin.fitting.passes import moved
from bayeslin.fitting.plan import choose_solver, make_plan, rows_in
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.noise.gaps import GapNoise
from bayeslin.posterior.gaps import effect_of

Missing: TypeAlias = Literal["drop", "keep"]


def checked_missing(missing: Any) -> Missing:
    return cast(Missing, one_of("missing", missing, get_args(Missing)))


def with_fills(setup: Setup, table: Table, missing: Missing) -> Setup:
    """The setup for this rule. A row is still dropped if it lacks its target, or its place in a series."""
    reading = setup.reading
    assert reading is not None
    if checked_missing(missing) == "drop":
        for name in (name for on, _ in setup.inputs for name in Expression.parse(str(on)).gap_columns):
            raise InputError(f"{gap_of(name)} needs the rows that lack {name!r}. Pass missing='keep'.")
        return setup
    times = [factor.on for factor in setup.basis.factors if isinstance(factor, Wandering)]
    texts = (reading.target, *setup.noise.places, *times)
    needed = tuple(name for text in texts for name in Expression.parse(str(text)).columns)
    if not (requests := requests_of(setup.inputs, reading)):
        return setup
    fills = replace(Fills.of(table, requests, reading.zone), needed=needed)
    return replace(setup, reading=replace(reading, fills=fills))


def _with_ones(blocks: Iterator[Block]) -> set[On]:
    return {on for block in blocks for on, (_, high) in block.ranges.items() if high == 1}


def _new_gaps(setup: Setup, source: Source) -> list[str]:
    """The columns that have gaps in these rows, and as yet no noise level for them."""
    known = GapNoise.within(setup.noise).columns
    if not (columns := [column for column in setup.fillable if column not in known]):
        return []
    found = source.reduce(2**16, _with_ones, operator.or_, True)
    return [column for column in columns if gap_of(column) in found]


def _extended(setup: Setup, columns: Sequence[str], ratios: Sequence[float], learning: bool) -> Setup:
    """With an effect and a noise level for the gaps of each of these columns."""
    basis, before = setup.basis, GapNoise.within(setup.noise)
    names = [gap_of(column) for column in columns if gap_of(column) not in basis.names]
    every = (*before.columns, *columns)
    part = replace(before, columns=every, ratios=np.append(before.ratios, ratios), learning=learning)
    return replace(
        setup,
        basis=Sum((*basis.terms, *map(Linear, names)), (*basis.names, *names)),
        noise=setup.noise.with_part(part),
    )


def for_gaps(setup: Setup, source: Source) -> Setup:
    """The setup for a first fit of these rows."""
    columns = _new_gaps(setup, source)
    return _extended(setup, columns, np.zeros(len(columns)).tolist(), learning=True) if columns else setup


def ready_for_gaps(state: State, source: Source) -> State:
    """The same fit, able to take these rows too. A new kind of gap has the noise that the fit expects."""
    if not (columns := _new_gaps(state.setup, source)):
        return state
    setup = _extended(
        state.setup, columns, [effect_of(state, column)[1] for column in columns], learning=False
    )
    # The new columns are zero in the earlier rows. An intercept is a term of no width, from which they grow.
    old = state.setup.basis.terms
    padded = Sum((*old, *[Intercept()] * (len(setup.basis.terms) - len(old))), setup.basis.names)
    n_rows = rows_in([state.tally])
    plan = make_plan(setup, choose_solver(setup, n_rows, [state.tally]), n_rows)
    tally = moved(state.tally, padded, setup, plan)
    tally = replace(tally, standard=tally.standard or tally.sums).rooted()
    return following(state, State.infer(setup, tally, state.point_by_name, hold_noise=True))
