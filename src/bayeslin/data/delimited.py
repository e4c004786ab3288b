"""CSV and other delimited text.

DuckDB streams large, regular files. Python's `csv` reads small ones, which it finishes before DuckDB has
loaded, and takes over where DuckDB stops: at short rows, mixed line ends, other encodings, and faults,
whose line it can name.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import islice

from bayeslin.data import duck
from bayeslin.data.cells import Cells, Raw
from bayeslin.data.file import File, Stored
from bayeslin.data.grid import GridPiece
from bayeslin.data.layout import estimate_rows, find_layout, is_gzip, open_text
from bayeslin.data.names import Header, width
from bayeslin.data.reading import Reading
from bayeslin.errors import InputError

# Text takes several times the memory of numbers, so its batches are smaller.
_MOST_CELLS = 2**18


class DelimitedPiece:
    def __init__(self, stored: Stored, file: File, expect: Sequence[str]) -> None:
        self.stored = stored
        self.encoding = file.encoding
        self.layout = find_layout(stored, file, expect)
        self.header = Header(self.layout.names, stored.label)
        self.n_rows = estimate_rows(stored, self.layout)
        self._regular = self.layout.is_regular
        self._verified = False

    def stored_kind(self, position: int) -> None:
        return None

    def split(self, count: int) -> list["DelimitedPiece"]:
        return [self]

    def locate(self, row: int) -> str:
        line, _ = next(islice(self._rows(), row, None))
        return f"line {line} of {self.stored.label}"

    def grid(self) -> GridPiece:
        """The whole file, in memory."""
        found, label = list(self._rows()), self.stored.label
        return GridPiece(
            self.header, [row for _, row in found], lambda row: f"line {found[row][0]} of {label}"
        )

    def batches(
        self, positions: Sequence[int], rows: int, readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[int, list[Raw]]]:
        rows = min(rows, max(2048, _MOST_CELLS // max(1, len(positions))))
        done = 0
        if self._regular:
            path = self.stored.path
            try:
                for size, raws in duck.read_csv(path, is_gzip(path), self.layout, positions, rows, readings):
                    yield size, raws
                    done += size
                self._verify()
                return
            except duck.Irregular:
                self._regular = False
        rest = ([row[at] for at in positions] for _, row in islice(self._rows(), done, None))
        while batch := list(islice(rest, rows)):
            yield len(batch), [Cells.of_texts(texts) for texts in zip(*batch, strict=True)]

    def _verify(self) -> None:
        """Have gzip check its sum and length, once. Some versions of DuckDB take a cut-off file as whole."""
        if not self._verified and is_gzip(self.stored.path):
            with open_text(self.stored, self.encoding) as stream:
                stream.buffer.seek(0, os.SEEK_END)
        self._verified = True

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, padded to the header's width, each with the line that it starts on."""
        size = len(self.layout.names)
        with open_text(self.stored, self.encoding) as stream:
            for line, row in self.layout.body(stream, self.stored.label):
                filled = size if len(row) == size and row[-1].strip() else width(row)
                if filled > size:
                    raise InputError(
                        f"Line {line} of {self.stored.label} has {filled} fields, but the header has {size}. "
                        f"Put quotes around values that hold {self.layout.separator!r}, or pass --separator "
                        "or --skip (in Python, bl.File(path, separator=..., skip=...))."
                    )
                if filled and len(row) < size and self.layout.separator == " ":
                    raise InputError(
                        f"Line {line} of {self.stored.label} has {filled} fields, but the header has {size}. "
                        "Spaces do not show which value is missing, so write NA in its place."
                    )
                # In a file of one column, "" is how programs write a missing value.
                if filled or (size == 1 and row == [""]):
                    yield line, row if len(row) == size else (row + [""] * size)[:size]
