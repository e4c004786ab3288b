"""The rows that are checked: all of them, or stretches that bound the time and the memory."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks.deletion import has_same_targets
from bayeslin.data.block import Block, concatenate
from bayeslin.data.expression import quote
from bayeslin.data.source import Source
from bayeslin.data.table import Request
from bayeslin.data.table_source import TableSource
from bayeslin.errors import InputError
from bayeslin.inference.state import State
from bayeslin.inference.tally import census_of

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
    if state.tally.solver == "sparse":
        return MOST_CHECKED
    work = basis.width * min(basis.width, state.tally.census.n_rows)
    return int(min(MOST_CHECKED, max(4000, min(1e10 / (work + 1), 2**23 / (len(basis.inputs) + 1)))))


def draw_sample(state: State, source: Source) -> Sample:
    """Every 2ⁿth stretch of rows, with n as small as the limit allows."""
    most, stride = _most_rows(state), 1
    parts: list[tuple[Block, Array]] = []
    read, n_rows, digest, ended = 0, 0.0, 0, True

    def thinned(block: Block, positions: Array) -> tuple[Block, Array]:
        kept = positions // _STRETCH % stride == 0
        return (block, positions) if kept.all() else (block.take(kept), positions[kept])

    for block in source.blocks(min(most, 2**16)):
        if read >= MOST_READ:
            ended = False
            break
        census = census_of(state.setup, block)
        n_rows, digest = n_rows + census.n_rows, (digest + census.digest) % 2**64
        present = np.ones(block.n_rows, bool) if block.kept is None else block.kept
        part, positions = thinned(block, read + np.flatnonzero(present))
        # A copy, since a source may reuse its buffers.
        parts.append((concatenate([part]), positions))
        read += len(present)
        while sum(len(positions) for _, positions in parts) > most:
            stride *= 2
            parts = [thinned(*part) for part in parts]
    block = replace(concatenate([part for part, _ in parts]), kept=None)
    # Without the last row there is no digest, and the fit's own rows are told by their number.
    expected = state.tally.census.n_rows * read / (n_rows or 1)
    same = has_same_targets(state, n_rows, digest) if ended else 0.5 < source.n_rows / expected < 2
    note = (
        f"Checked {block.n_rows:,} rows, in stretches of {_STRETCH} spread evenly over "
        f"{'all' if ended else 'the first'} {read:,}."
    )
    positions = np.concatenate([positions for _, positions in parts])
    return Sample(block, positions, same, None if ended and stride == 1 else note)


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
