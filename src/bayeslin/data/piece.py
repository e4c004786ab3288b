"""One file of a table, or a run of its rows, which can be read alone and in any process."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from bayeslin.data.base import batch_rows
from bayeslin.data.cells import Raw
from bayeslin.data.names import Header
from bayeslin.data.reading import Reading, cut, shifted
from bayeslin.data.table import Chunk, Kind


class Piece(Protocol):
    @property
    def header(self) -> Header: ...

    @property
    def n_rows(self) -> int:
        """The number of rows, or an estimate."""

    def stored_kind(self, position: int) -> Kind | None:
        """The kind that a column's type declares; None for plain text."""

    def batches(
        self, positions: Sequence[int], rows: int, readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[int, list[Raw]]]:
        """The size and columns of each batch. Given their readings, a piece may parse the plainest values."""

    def locate(self, row: int) -> str:
        """Names a row for a message. This may read the file again."""

    def split(self, count: int) -> Sequence["Piece"]:
        """At most `count` pieces with the same rows between them."""


def converted_batches(
    pieces: Sequence[Piece], readings: Sequence[Reading], rows: int
) -> Generator[list[Chunk], None, None]:
    """The chunks of the pieces, grouped by the batch that they are cut from."""
    for piece in pieces:
        positions = [piece.header.position(reading.name) for reading in readings]
        start = 0
        for size, raws in piece.batches(positions, batch_rows(rows, len(readings)), readings):
            locate = shifted(piece.locate, start)
            columns = [reading.convert(raw, locate) for reading, raw in zip(readings, raws, strict=True)]
            yield list(cut(readings, columns, size, rows, locate))
            start += size
