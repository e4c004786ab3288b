"""A small file or a sheet, parsed once and kept as rows of text."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product

from bayeslin.data.cells import Cells, Column, Raw
from bayeslin.data.memory import raw_column
from bayeslin.data.names import Header
from bayeslin.data.numerals import parse_number
from bayeslin.data.reading import Locate, Reading
from bayeslin.errors import InputError

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class GridPiece:
    def __init__(self, header: Header, rows: Sequence[Sequence[str]], locate: Locate) -> None:
        self.header = header
        self.n_rows = len(rows)
        self._rows = rows
        self._locate = locate
        self._refuse_total()

    def column(self, position: int) -> Column:
        return raw_column(self._cells(position, slice(None)))

    def _cells(self, position: int, rows: slice) -> Cells:
        return Cells.of_texts(row[position] for row in self._rows[rows])

    def _refuse_total(self) -> None:
        """A last row that is called a total, and is one, would be fitted as an enormous observation."""
        last = [cell.strip() for cell in self._rows[-1]] if self.n_rows > 2 else []
        label = next(filter(_TOTAL.fullmatch, last), None)
        if label is None:
            return
        for position, mark in product(range(len(last)), ".,"):
            *above, total = (parse_number(row[position].strip(), mark) for row in self._rows)
            numbers = [number for number in above if number is not None]
            if total and len(numbers) > 1:
                expected = sum(numbers) / (len(numbers) if label.lower().startswith(("av", "me")) else 1)
                if math.isclose(total, expected, rel_tol=1e-3):
                    raise InputError(
                        f"The last row, {self.locate(self.n_rows - 1)}, is marked {label!r} and summarises "
                        "the rows above it. Delete it, or rename it if it is an observation."
                    )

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
