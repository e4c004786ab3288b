"""The layout of a text file: where its header is, and what separates its fields."""

import csv
import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

from bayeslin.data import duck
from bayeslin.data.file import File, Stored
from bayeslin.data.names import HEAD_ROWS, find_header, header_score, width
from bayeslin.errors import InputError

ENCODING_ADVICE = (
    "Name its encoding, as in --encoding cp1252 or --encoding utf-16 "
    "(in Python, bl.File(path, encoding=...))."
)
# The separator of a file with one column, in which a comma can only be part of a value.
NO_SEPARATOR = "\x1f"
_LONGEST_LINE = 2_000_000


@dataclass(frozen=True)
class Layout:
    """`lines` counts the lines down to the end of the header, and `line_bytes` is typical of those below."""

    names: tuple[str, ...]
    separator: str
    quote: str
    lines: int
    line_bytes: float
    # Whether the head is plain enough for any reader to find the rows by skipping `lines` lines.
    is_regular: bool

    def body(self, stream: TextIO, label: str) -> Iterator[tuple[int, list[str]]]:
        """The records below the header, each with the line that it starts on."""
        # Strictly, or a quote that is never closed would swallow the rows after it.
        reader = _reader(islice(stream, self.lines, None), self.separator, self.quote, strict=True)
        line = self.lines + 1
        try:
            for record in reader:
                yield line, record
                line = self.lines + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Cannot read line {line} of {label} ({error}). Close each quote, and write a quote "
                "inside quotes twice."
            ) from None


def is_gzip(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextmanager
def open_text(stored: Stored, encoding: str | None) -> Iterator[TextIO]:
    try:
        opener = gzip.open if is_gzip(stored.path) else open
        with opener(stored.path, "rt", encoding=encoding or "utf-8") as stream:
            yield stream
    except UnicodeError:
        raise InputError(
            f"The text of {stored.label} is not {encoding or 'UTF-8'}. {ENCODING_ADVICE}"
        ) from None
    except (EOFError, zlib.error, csv.Error, gzip.BadGzipFile) as error:
        raise InputError(f"Cannot read {stored.label}: {error}. Check that the file is whole.") from None


def _reader(lines: Iterable[str], separator: str, quote: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    else:
        # A strict reader allows no space after a closing quote.
        padding = re.compile(f"{quote} +(?={re.escape(separator)}|$)")
        lines = (padding.sub(quote, line) if quote in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict)


def find_layout(stored: Stored, file: File, expect: Sequence[str]) -> Layout:
    skip = file.skip or 0
    with open_text(stored, file.encoding) as stream:
        head = iter(lambda: stream.readline(_LONGEST_LINE), "")
        skipped, lines = list(islice(head, skip)), list(islice(head, HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise InputError(
                f"{stored.label} is not a CSV, Parquet or Excel file in UTF-8. {ENCODING_ADVICE}"
            )
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        if not "".join(lines).strip():
            raise InputError(f"There is no header in {stored.label}. Its first line should name the columns.")
        separator, quote = _dialect(lines, file, expect)
        reader = _reader(lines, separator, quote)
        ends, rows = zip(*((reader.line_num, row) for row in reader), strict=True)
        line_ends = stream.newlines
    top = (
        find_header(rows, expect)
        if file.skip is None
        else next((i for i, r in enumerate(rows) if width(r)), 0)
    )
    if len(rows[top]) == 1 and file.separator is None:
        separator = NO_SEPARATOR
    names = tuple(cell.strip() for cell in rows[top]) or ("",)
    body = lines[ends[top] :] or lines
    is_regular = (
        file.encoding is None
        and separator != " "
        and line_ends in ("\n", "\r\n")
        and ends[top] == top + 1
        and quote not in "".join([*skipped, *lines[:top]])
    )
    return Layout(names, separator, quote, skip + ends[top], sum(map(len, body)) / len(body), is_regular)


def _dialect(lines: list[str], file: File, expect: Sequence[str]) -> tuple[str, str]:
    """The separator and quote under which the expected names appear. Failing that, DuckDB's guess."""

    def score(separator: str) -> tuple[int, int]:
        try:
            return max(header_score(row, expect) for row in _reader(lines, separator, '"'))
        except csv.Error:  # Under the wrong separator, a wide line is one overlong field.
            return 0, 0

    scores = {separator: score(separator) for separator in file.separator or ",;\t|"}
    best = max(scores, key=scores.__getitem__)
    if scores[best][0]:
        return best, '"'
    if expect and not file.separator and score(" ")[0] == len(set(expect)):
        return " ", '"'
    separator, quote = duck.sniff("".join(lines))
    return file.separator or separator, quote


def estimate_rows(stored: Stored, layout: Layout) -> int:
    # Tables of numbers compress to about a third.
    size = os.path.getsize(stored.path) * (3 if is_gzip(stored.path) else 1)
    return max(1, round(size / layout.line_bytes))
