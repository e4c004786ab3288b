"""CSV and other delimited text. DuckDB splits it into fields, and no type is left to its guess.

Columns are called c0, c1, … in SQL and paths are passed as values, so no text of a user's becomes SQL.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from bayeslin.data import duck
from bayeslin.data.cells import Cells, Raw
from bayeslin.data.file import File, Scratch, Stored
from bayeslin.data.grid import GridPiece
from bayeslin.data.layout import ENCODING_ADVICE, Layout, estimate_rows, find_layout, is_gzip, open_text
from bayeslin.data.names import Header, width
from bayeslin.data.reading import Reading
from bayeslin.errors import InputError

# Text takes several times the memory of numbers, so its batches are smaller.
_MOST_CELLS = 2**19


class _NeedsOneThread(Exception):
    """DuckDB cannot pad short rows in parallel once a quoted field holds a line end."""


class DelimitedPiece:
    def __init__(self, stored: Stored, file: File, expect: Sequence[str]) -> None:
        self.stored = stored
        self.encoding = file.encoding
        self.layout: Layout = find_layout(stored, file, expect)
        self.header = Header(self.layout.names, stored.label)
        self.n_rows = estimate_rows(stored, self.layout)
        self._parallel = True
        self._copy: Scratch | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Another machine cannot see this one's temporary files.
        return {**vars(self), "_copy": None}

    def stored_kind(self, position: int) -> None:
        return None

    def split(self, count: int) -> list["DelimitedPiece"]:
        return [self]

    def grid(self) -> GridPiece:
        """The whole file, in memory."""
        self._parallel = False
        with self._query("*") as relation:
            return GridPiece(self.header, relation.fetchall(), self.locate)

    def batches(
        self, positions: Sequence[int], rows: int, readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[int, list[Raw]]]:
        from bayeslin.data.arrow import arrow_raw

        casts = [_cast(f"c{at}", reading) for at, reading in zip(positions, readings, strict=False)]
        casts += [None] * (len(positions) - len(casts))
        # A value that is not plain comes as text, for the same parser that reads small files and frames.
        fields = [
            f"c{at}" if cast is None else f"{cast} AS v{i}, CASE WHEN v{i} IS NULL THEN c{at} END"
            for i, (at, cast) in enumerate(zip(positions, casts, strict=True))
        ]
        rows = min(rows, max(2048, _MOST_CELLS // max(1, len(fields))))
        for batch in self._arrow_batches(", ".join(fields) or "true", rows):
            arrays = iter(batch.columns)
            raws: list[Raw] = []
            for cast in casts:
                parsed: Any = None if cast is None else arrow_raw(next(arrays))
                cells = Cells.of(arrow_raw(next(arrays)))
                raws.append(
                    cells if cast is None else Cells(cells.codes, cells.texts, np.ma.filled(parsed, np.nan))
                )
            yield batch.num_rows, raws

    def _arrow_batches(self, fields: str, rows: int) -> Iterator[Any]:
        done = 0
        while True:
            try:
                with self._query(fields) as relation:
                    seen = 0
                    stream = getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader
                    for batch in stream(rows):
                        seen += batch.num_rows
                        if seen > done:
                            yield batch.slice(batch.num_rows - (seen - done))
                            done = seen
                return
            except _NeedsOneThread:
                self._parallel = False

    @contextmanager
    def _query(self, fields: str) -> Iterator[Any]:
        """`fields` of the rows that are not blank."""
        import duckdb

        path, skip = self._utf8()
        columns = [f"c{at}" for at in range(len(self.layout.names))]
        # In a file of one column, "" is how programs write a missing value.
        filled = "c0 = '' OR " * (len(columns) == 1) + f"c0 > '!' OR trim(concat({', '.join(columns)})) <> ''"
        try:
            with duck.cursor() as connection:
                relation = connection.read_csv(
                    duck.literally(path),
                    auto_detect=False,
                    header=False,
                    skiprows=skip,
                    columns=dict.fromkeys(columns, "VARCHAR"),
                    sep=self.layout.separator,
                    quotechar=self.layout.quote,
                    escapechar=self.layout.quote,
                    compression="gzip" if is_gzip(path) else "none",
                    null_padding=True,
                    allow_quoted_nulls=False,
                    hive_partitioning=False,
                    parallel=self._parallel,
                )
                yield relation.filter(filled).project(fields)
        except (duckdb.Error, OSError) as error:
            if self._parallel and "parallel" in str(error).partition("file =")[0]:
                raise _NeedsOneThread from None
            raise InputError(self._explain(str(error))) from None

    def _utf8(self) -> tuple[str, int]:
        """A file for DuckDB, which knows few encodings and no aligned columns, and the lines to skip."""
        aligned = self.layout.separator == " "
        if self.encoding is None and not aligned:
            return self.stored.path, self.layout.lines
        if self._copy is None:
            scratch = Scratch()
            with (
                open_text(self.stored, self.encoding) as source,
                open(scratch.path, "w", encoding="utf-8", newline="") as copy,
            ):
                lines = islice(source, self.layout.lines, None)
                if aligned:
                    records = (record for _, record in self.layout.records(map(str.strip, lines)))
                    csv.writer(copy, delimiter=" ", quotechar=self.layout.quote).writerows(records)
                else:
                    copy.writelines(lines)
            self._copy = scratch
        return self._copy.path, 0

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with the line that it starts on."""
        # Only lines are being counted, and DuckDB decodes no more than the columns that it is asked for.
        with open_text(self.stored, self.encoding or "latin-1") as source:
            line = self.layout.lines + 1
            for end, record in self.layout.records(islice(source, self.layout.lines, None)):
                if width(record) or (record == [""] and len(self.layout.names) == 1):
                    yield line, record
                line = self.layout.lines + end + 1

    def locate(self, row: int) -> str:
        line = next(islice(self._records(), row, None), (self.layout.lines + row + 1,))[0]
        return f"line {line} of {self.stored.label}"

    def _explain(self, error: str) -> str:
        label, expected = self.stored.label, len(self.layout.names)
        if re.search("unicode|utf-8", error.partition("file =")[0], re.IGNORECASE):
            return f"The text of {label} is not UTF-8. {ENCODING_ADVICE}"
        if "Expected Number of Columns" in error:
            for line, record in self._records():
                if width(record) > expected:
                    return (
                        f"Line {line} of {label} has {width(record)} fields, but the header has {expected}. "
                        f"Put quotes around values that hold {self.layout.separator!r}, or pass --separator "
                        "or --skip (in Python, bl.File(path, separator=..., skip=...))."
                    )
        reason = " ".join(line[:200] for line in error.partition("Possible")[0].split("\n")[:3]).strip()
        return f"Cannot read {label}: {reason} Check its quotes and separators, or save it again as CSV."


def _cast(column: str, reading: Reading) -> str | None:
    """SQL for the values on which DuckDB and our parsers agree, and NULL for the others."""
    if reading.kind == "date":
        plain = " OR ".join(f"{column} LIKE '____-__-__{time}'" for time in ("", " __:__:__", "T__:__:__"))
        return f"CASE WHEN {plain} THEN epoch_us(TRY_CAST({column} AS TIMESTAMP)) / 86400e6::DOUBLE END"
    if reading.kind == "text" or reading.spelling.decimal is None:
        return None
    # DuckDB would take 1_0 for 10, and +-1 for -1.
    plain = f"NOT contains({column}, '_') AND NOT contains({column}, '+-')"
    if reading.spelling.decimal == ",":
        plain, column = f"{plain} AND NOT contains({column}, '.')", f"replace({column}, ',', '.')"
    return f"CASE WHEN {plain} THEN TRY_CAST({column} AS DOUBLE) END"
