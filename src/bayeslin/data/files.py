"""Files as tables: small ones in memory, and large ones streamed."""

import functools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from bayeslin.data.base import SAMPLE_ROWS, BaseTable, batch_rows
from bayeslin.data.cells import Raw
from bayeslin.data.delimited import DelimitedPiece
from bayeslin.data.file import File, Stored
from bayeslin.data.grid import GridPiece
from bayeslin.data.layout import is_gzip
from bayeslin.data.memory import MemoryTable
from bayeslin.data.piece import Piece, converted_batches
from bayeslin.data.progress import progress
from bayeslin.data.reading import Locate, Reading, shifted
from bayeslin.data.spelling import Spelling
from bayeslin.data.table import Chunk, Kind, Request
from bayeslin.errors import InputError
from bayeslin.threads import thread_map, workers

T = TypeVar("T")

# Up to this size, parsing a text file in Python is quicker than importing DuckDB and Arrow.
SMALL_BYTES = 2**20


def open_file(file: File, expect: Sequence[str]) -> BaseTable:
    pieces, spelling = open_pieces(file, expect)
    texts = [piece.stored.path for piece in pieces if isinstance(piece, DelimitedPiece)]
    if sum(os.path.getsize(path) * (30 if is_gzip(path) else 1) for path in texts) <= SMALL_BYTES:
        pieces = [piece.grid() if isinstance(piece, DelimitedPiece) else piece for piece in pieces]
    if len(pieces) == 1 and isinstance(grid := pieces[0], GridPiece):
        return MemoryTable(grid.header, grid.n_rows, grid.column, spelling, grid.locate)
    return FileTable(pieces, spelling)


def open_pieces(file: File, expect: Sequence[str]) -> tuple[list[Piece], Spelling]:
    try:
        first, *others = file.stored()
        pieces = [_open_piece(first, file, expect)]
        pieces += [_open_piece(stored, file, expect or pieces[0].header.names) for stored in others]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or file.path!r}: {error.strerror}.") from None
    semicolons = any(isinstance(piece, DelimitedPiece) and piece.layout.separator == ";" for piece in pieces)
    spelling = replace(file.spelling(), semicolons=semicolons)
    if file.na is None and not any(isinstance(piece, DelimitedPiece | GridPiece) for piece in pieces):
        # Parquet has nulls of its own, so its "NA" is a level, as in a frame.
        spelling = replace(spelling, na=())
    return pieces, spelling


def _open_piece(stored: Stored, file: File, expect: Sequence[str]) -> Piece:
    """By the file's first bytes, since a pipe has no extension and a download often has the wrong one."""
    with open(stored.path, "rb") as stream:
        start = stream.read(5)
    if start in (b"PAR1\x15", b"PAR1\x00") or (start[:4] == b"PAR1" and ".parquet" in stored.label):
        from bayeslin.data.parquet import ParquetPiece

        return ParquetPiece.open(stored)
    if start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from bayeslin.data.workbook import open_workbook

        return open_workbook(stored, file, expect)
    return DelimitedPiece(stored, file, expect)


class FileTable(BaseTable):
    """The rows of `pieces` in turn. The first names the columns; the others may order them freely."""

    def __init__(self, pieces: Sequence[Piece], spelling: Spelling) -> None:
        super().__init__(pieces[0].header, spelling)
        self.pieces = pieces
        self._samples: dict[int, Raw] = {}
        self._stored_kinds: dict[str, Kind | None] = {}

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    def stored_kind(self, position: int) -> Kind | None:
        name = self.header.names[position]
        if name not in self._stored_kinds:
            having = [piece for piece in self.pieces if name in piece.header.names]
            kinds = {piece.stored_kind(self._position(piece, position)) for piece in having}
            self._stored_kinds[name] = kinds.pop() if len(kinds) == 1 else None
        return self._stored_kinds[name]

    def _position(self, piece: Piece, position: int) -> int:
        if piece.header.names == self.header.names:
            return position
        return piece.header.position(self.header.names[position])

    def stretches(self, position: int) -> Iterator[Raw]:
        if position not in self._samples:
            # A text file is parsed a row at a time, so one read may as well sample the next columns too.
            first = self.pieces[0]
            block = range(position // 32 * 32, min(position // 32 * 32 + 32, len(self.header.names)))
            positions = list(block) if isinstance(first, DelimitedPiece) else [position]
            for _, raws in first.batches(positions, SAMPLE_ROWS):
                self._samples.update(zip(positions, raws, strict=True))
                break
        if position in self._samples:
            yield self._samples[position]
        for piece in self.pieces:
            for _, raws in piece.batches([self._position(piece, position)], 64 * SAMPLE_ROWS):
                yield raws[0]

    def batches(self, rows: int) -> Iterator[tuple[int, list[Raw], Locate]]:
        with progress(self.n_rows) as advance:
            for piece in self.pieces:
                positions = [self._position(piece, at) for at in range(len(self.header.names))]
                start = 0
                for size, raws in piece.batches(positions, rows):
                    yield size, raws, shifted(piece.locate, start)
                    start += size
                    advance(size)

    def chunks(self, requests: Sequence[Request], rows: int) -> Iterator[Chunk]:
        readings = self.readings(requests)
        with progress(self.n_rows) as advance:
            yield from self._read(self.pieces, readings, rows, advance)

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
    ) -> T:
        readings = self.readings(requests)
        count = workers() if threads and self.n_rows > 2 * batch_rows(rows, len(readings)) else 1
        parts = [part for piece in self.pieces for part in piece.split(count)]
        count = min(count, len(parts))
        shares = [parts[len(parts) * i // count : len(parts) * (i + 1) // count] for i in range(count)]
        with progress(self.n_rows) as advance:
            results = thread_map(lambda share: fold(self._read(share, readings, rows, advance)), shares)
        return functools.reduce(merge, results)

    def _read(
        self, pieces: Sequence[Piece], readings: Sequence[Reading], rows: int, advance: Callable[[int], None]
    ) -> Iterator[Chunk]:
        for chunks in _read_ahead(converted_batches(pieces, readings, rows)):
            yield from chunks
            advance(sum(chunk.n_rows for chunk in chunks))


def _read_ahead(batches: Generator[list[Chunk], None, None]) -> Iterator[list[Chunk]]:
    """The batches, each read by another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with closing(batches), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
