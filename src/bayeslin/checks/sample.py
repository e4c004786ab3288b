"""The rows that are checked: all of them, or stretches that bound the time and the memory."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.expression import quote
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import Source
from bayeslin.data.table import Request
from bayeslin.data.table_source import TableSource
from bayeslin.errors import InputError
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census

MOST_CHECKED, MOST_READ = 200_000, 5_000_000
# A stretch keeps neighbours in time together.
_STRETCH = 100
_MOST_DATES, _MOST_COLUMNS_SEARCHED = 4, 200


class Sample(NamedTuple):
    block: Block
    # Where each of the block's rows is in the caller's data.
    positions: Array
    same_targets: bool
    # How the rows were picked, if they are not all.
    note: str | None


def _most_rows(state: State) -> int:
    basis = state.setup.basis
    work = state.plan.row_entries * min(state.plan.row_entries, state.tally.census.n_rows)
    return int(min(MOST_CHECKED, max(4000, min(1e10 / (work + 1), 2**23 / (len(basis.inputs) + 1)))))


def draw_sample(state: State, source: Source) -> Sample:
    most, census, read, ended = _most_rows(state), Census(), 0, True

    def blocks() -> Iterator[Block]:
        nonlocal census, read, ended
        for block in source.blocks(min(most, 2**16)):
            if not (ended := read < MOST_READ):
                return
            census = census.merge(Census.of(state.setup, block))
            read += block.n_rows if block.kept is None else len(block.kept)
            yield block

    sample, fitted = sample_rows(blocks(), most, _STRETCH), state.tally.census
    # Without the last row there is no digest, and the fit's own rows are told by their number.
    expected = fitted.n_rows * read / (census.n_rows or 1)
    same = fitted.has_same_targets(census) if ended else 0.5 < source.n_rows / expected < 2
    note = (
        f"Checked {sample.block.n_rows:,} rows, in stretches of {_STRETCH} picked at random from "
        f"{'all' if ended else 'the first'} {read:,}."
    )
    return Sample(sample.block, sample.positions, same, None if ended and sample.n_rows <= most else note)


def unused_dates(state: State, source: Source, positions: Array) -> dict[str, Array]:
    """The table's date columns that the model does not read as they are, at these rows; NaN where missing."""
    found: dict[str, Array] = {}
    if not isinstance(source, TableSource):
        return found
    table = source.table
    used = {on for on, levels in state.setup.inputs if not levels} | set(source.roles.values())
    for name in table.names[:_MOST_COLUMNS_SEARCHED]:
        # The model does not need this column, so a value that cannot be read is no reason to stop.
        with suppress(InputError):
            if quote(name) not in used and len(found) < _MOST_DATES and table.kind(name) == "date":
                found[quote(name)] = _read_dates(source, name, positions)
    return found


def _read_dates(source: TableSource, name: str, positions: Array) -> Array:
    values, at = np.full(len(positions), np.nan), 0
    for chunk in source.table.chunks([Request(name, "date")], 2**16):
        low, high = np.searchsorted(positions, [at, at + chunk.n_rows])
        values[low:high] = chunk.numbers[name][positions[low:high] - at]
        at += chunk.n_rows
        if high == len(positions):
            break
    return values
