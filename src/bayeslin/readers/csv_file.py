"""CSV and other delimited text: finding its dialect and header, and reading it a block at a time."""

import codecs
import gzip
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, product
from typing import Any

import numpy as np
import pyarrow.compute as pc

from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.readers.arrow import Column, to_arrow, to_numpy
from bayeslin.readers.csv_records import UNCLOSED_QUOTE, Dialect, Records, are_blank, split_records
from bayeslin.readers.file import File, LocalFile
from bayeslin.readers.layout import FOOT_ROWS, HEAD_ROWS, HeaderRow, find_header, refuse_total
from bayeslin.readers.names import Header
from bayeslin.readers.partition import Batch, Convert, Locate, Partition, thinned
from bayeslin.threads import map_ahead

# Text that is parsed at a time. A file of very many columns takes up to three times as much, since each
# column of each block costs a call.
BLOCK_BYTES = 2**20
# A file of up to this many values is no strain on memory, and takes twice as much, which is a sixth faster.
_FEW_VALUES = 2**24
# A quoted value that is longer than this has surely lost its closing quote.
_LONGEST_VALUE = 2**25
# The separator of a file with one column, in which a comma can only be part of a value.
_NO_SEPARATOR = "\x1f"
_ENCODING_ADVICE = (
    "Name its encoding, as in --encoding cp1252 or utf-16 (in Python, bl.File(path, encoding=...)). "
    "If it is compressed, other than by gzip, unpack it."
)


class CsvPartition(Partition):
    """A text file. The names in `expect` tell its header from titles, and its separator from other marks."""

    def __init__(self, local: LocalFile, file: File, expect: Sequence[str]) -> None:
        self._local, self._encoding, skip = local, file.encoding, file.skip or 0
        with open(local.path, "rb") as stream:
            self._gzipped = stream.read(2) == b"\x1f\x8b"
        lines = chain.from_iterable(block.splitlines(keepends=True) for block in self._blocks(0, 2**16))
        above = sum(map(len, islice(lines, skip)))
        head = list(islice(lines, 10 * HEAD_ROWS))
        text = b"".join(head[:HEAD_ROWS]).removeprefix(codecs.BOM_UTF8)
        if text.count(b"\0") > len(text) // 20:
            raise InputError(
                f"{local.label} is not a CSV, Parquet or Excel file in UTF-8. {_ENCODING_ADVICE}"
            )
        if not text.strip():
            raise InputError(f"There is no header in {local.label}. Its first line should name the columns.")
        self.dialect, found, end = self._find_layout(text, file, expect)
        self.header, self.separator = Header(found.names, local.label), self.dialect.separator
        self._first_line, self._start = skip + end + 1, above + sum(map(len, head[:end]))
        # Tables of numbers compress to about a third.
        size = os.path.getsize(local.path) * (3 if self._gzipped else 1)
        estimate = size * len(head[end:]) // max(1, sum(map(len, head[end:])))
        self.n_rows = max(len(head[end:]), estimate if len(head) == 10 * HEAD_ROWS else 0)

    def _find_layout(self, text: bytes, file: File, expect: Sequence[str]) -> tuple[Dialect, HeaderRow, int]:
        """The dialect under which the best header appears, that header, and the line after its end."""

        separators = file.separator or [mark for mark in ",;\t| " if mark == "," or mark.encode() in text]
        layouts = []
        for quote, separator in product("\"'" if b"'" in text else '"', separators):
            dialect, spaces = Dialect(separator, quote), separator == " "
            records = split_records(text, dialect, split_records(text, dialect, 1).widths.max(initial=1))
            rows = list(zip(*(field.to_pylist() for field in records.fields), strict=True))
            found = find_header(rows, expect, file.skip is not None, spaces, records.widths.tolist())
            # Titles and names hold spaces too, so those separate only where nothing else does.
            n_found = 0 if spaces and found.n_expected < len(set(expect)) else found.n_expected
            several = len(found.names) > 1
            rank = n_found > 0 and not spaces, n_found, several and not spaces, several, found.heads_values
            dialect = Dialect(
                separator if several or file.separator else _NO_SEPARATOR, quote, found.commented
            )
            end = int(records.lines[min(found.row + 1, len(rows))])
            layouts.append(((rank, len(found.names)), (dialect, found, end)))
        return max(layouts, key=lambda layout: layout[0])[1]

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        return self.converted(positions, rows, lambda batch: batch)

    def converted(self, positions: Sequence[int], rows: int, convert: Convert) -> Iterator[Batch]:
        def picked(batch: Batch) -> Batch:
            return convert(batch._replace(columns=[batch.columns[at] for at in positions]))

        ends: deque[Batch] = deque(maxlen=2)
        for batch, result in self._batches(picked):
            ends.append(batch)
            yield result
        if ends:
            last = Batch.joined([own.cut(max(own.n_rows - FOOT_ROWS, 0), own.n_rows) for own in ends])
            refuse_total(last, lambda at: (own.columns[at] for own, _ in self._batches()))

    def sample(self, position: int) -> Column:
        return thinned(self._first.columns[position]) if self._first else np.empty(0)

    @cached_property
    def _first(self) -> Batch | None:
        return next((batch for batch, _ in self._batches(apply=map)), None)

    def _batches(
        self, convert: Convert = lambda batch: batch, apply: Callable[..., Iterator[Any]] = map_ahead
    ) -> Iterator[tuple[Batch, Batch]]:
        """The rows of each block that has any, and `convert` of them."""
        width, label = len(self.header.names), self._local.label
        split = partial(split_records, dialect=self.dialect, width=width)

        def ahead(block: bytes) -> tuple[bytes, Records, Batch, Batch | None]:
            """In parallel, on the guess that no block starts inside a quoted value."""
            records = split(block)
            batch = _rows_of(records)
            # A bad value is met again in its turn, when the number of its line is known.
            with suppress(InputError):
                return block, records, batch, convert(batch)
            return block, records, batch, None

        def locate(first: int, within: Locate, row: int) -> str:
            return f"line {first + int(within(row))} of {label}"

        line, unfinished = self._first_line, b""
        multiple = 1 + (self.n_rows * width <= _FEW_VALUES) + width // 200
        blocks = self._blocks(self._start, BLOCK_BYTES * min(multiple, 3))
        for found in apply(ahead, blocks):
            _, records, batch, result = ahead(unfinished + found[0]) if unfinished else found
            if records.fault:
                raise InputError(f"Line {line + records.fault[0]} of {label} {records.fault[1]}")
            batch = batch._replace(locate=partial(locate, line, batch.locate))
            if batch.n_rows:
                yield batch, result._replace(locate=batch.locate) if result else convert(batch)
            line, unfinished = line + int(records.lines[-1]), records.unfinished
            if len(unfinished) > _LONGEST_VALUE:
                break
        if unfinished:
            raise InputError(f"Line {line} of {label} {UNCLOSED_QUOTE}")

    def _blocks(self, start: int, size: int) -> Iterator[bytes]:
        """The text in UTF-8 from the byte `start` on, in whole lines of about `size` bytes together."""
        label = self._local.label
        try:
            with (gzip.open if self._gzipped else open)(self._local.path, "rb") as raw:
                stream: Any = codecs.EncodedFile(raw, "utf-8", self._encoding) if self._encoding else raw
                rest = b""
                while data := stream.read(size):
                    data, start = data[start:], max(0, start - len(data))
                    end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
                    if end:
                        yield _checked(b"".join([rest, memoryview(data)[:end]]))
                    rest = data[end:] if end else rest + data
                if rest:
                    yield _checked(rest + b"\n")
        except UnicodeError:
            raise InputError(
                f"The text of {label} is not {self._encoding or 'UTF-8'}. {_ENCODING_ADVICE}"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Cannot read {label}: {error}. Check that the file is whole.") from None


def _checked(text: bytes) -> bytes:
    """Raises UnicodeError if it is not UTF-8."""
    return text if text.isascii() else text.decode().encode()


def _rows_of(records: Records) -> Batch:
    """The records that are not blank, each located by the number of its line in the block."""
    fields, blank = records.fields, are_blank(records.fields)
    if len(fields) == 1:
        # In a file of one column, "" is how programs write a missing value.
        blank &= ~(np.ma.filled(to_numpy(pc.binary_length(fields[0])), 1) == 0)
    lines: Any = range(len(blank)) if records.lines[-1] == len(blank) else records.lines
    if blank.any():
        kept = to_arrow(~blank)
        fields, lines = [field.filter(kept) for field in fields], records.lines[:-1][~blank]
    return Batch(len(fields[0]), fields, lambda row: str(lines[row]))
