"""The rows that are checked: all of them, or stretches that bound the time and the memory."""

from collections.abc import Iterator
from typing import NamedTuple

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import Source
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census

MOST_CHECKED, MOST_READ = 200_000, 5_000_000
# A stretch keeps neighbours in time together.
STRETCH = 100


class CheckedRows(NamedTuple):
    """The complete rows that are checked."""

    block: Block
    # Where each of the block's rows is in the caller's data.
    positions: Array
    # Whether the data have the very targets that were fitted.
    same_targets: bool
    # How the rows were picked, if they are not all.
    note: str | None


def _most_rows(state: State) -> int:
    basis = state.setup.basis
    work = state.plan.row_entries * min(state.plan.row_entries, state.tally.census.n_rows)
    return int(min(MOST_CHECKED, max(4000, min(1e10 / (work + 1), 2**23 / (len(basis.inputs) + 1)))))


def draw_sample(state: State, source: Source) -> CheckedRows:
    """Read the source once, and keep as many rows as can be checked in about a second."""
    most, census, read, ended = _most_rows(state), Census(), 0, True

    def blocks() -> Iterator[Block]:
        nonlocal census, read, ended
        for block in source.blocks(min(most, 2**16)):
            if not (ended := read < MOST_READ):
                return
            census = census.merge(Census.of(state.setup, block))
            read += block.n_rows if block.kept is None else len(block.kept)
            yield block

    sample, fitted = sample_rows(blocks(), most, STRETCH), state.tally.census
    # Without the last row there is no digest, and the fit's own rows are told by their number.
    expected = fitted.n_rows * read / (census.n_rows or 1)
    same = fitted.has_same_targets(census) if ended else 0.5 < source.n_rows / expected < 2
    note = (
        f"Checked {sample.block.n_rows:,} rows, in stretches of {STRETCH} picked at random from "
        f"{'all' if ended else 'the first'} {read:,}."
    )
    return CheckedRows(
        sample.block, sample.positions, same, None if ended and sample.n_rows <= most else note
    )
