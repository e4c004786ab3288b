"""A small file or a sheet, parsed once and kept as rows of text."""

from collections.abc import Iterator, Sequence

from bayeslin.data.cells import Cells, Column, Raw
from bayeslin.data.memory import raw_column
from bayeslin.data.names import Header
from bayeslin.data.reading import Locate, Reading


class GridPiece:
    def __init__(self, header: Header, rows: Sequence[Sequence[str | None]], locate: Locate) -> None:
        self.header = header
        self.n_rows = len(rows)
        self._rows = rows
        self._locate = locate

    def column(self, position: int) -> Column:
        return raw_column(self._cells(position, slice(None)))

    def _cells(self, position: int, rows: slice) -> Cells:
        return Cells.of_texts(row[position] or "" for row in self._rows[rows])

    def stored_kind(self, position: int) -> None:
        return None

    def batches(
        self, positions: Sequence[int], rows: int, readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[int, list[Raw]]]:
        for start in range(0, self.n_rows, rows):
            yield (
                min(rows, self.n_rows - start),
                [self._cells(at, slice(start, start + rows)) for at in positions],
            )

    def locate(self, row: int) -> str:
        return self._locate(row)

    def split(self, count: int) -> list["GridPiece"]:
        return [self]
