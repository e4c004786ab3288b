"""Splitting delimited text into records and fields, which Arrow does for files of every size.

Arrow needs every record to have the same number of fields, and a quote to be the first character of its
field. This module pads and trims the text so that they do.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayeslin.arrays import Array
from bayeslin.readers.arrow import to_arrow, to_numpy, unchunked

UNCLOSED_QUOTE = "has a quote that is never closed. Close each quote, and write a quote inside quotes twice."


class Dialect(NamedTuple):
    separator: str = ","
    quote: str = '"'
    # Whether a line that starts with "# " is a comment.
    comments: bool = False

    def quoted_field(self) -> bytes:
        """A pattern for a quoted field with spaces around it. Group 1 leaves the spaces out."""
        separator, quote = re.escape(self.separator), self.quote
        padding = "" if self.separator == " " else " *"
        field = f"{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}?"
        return rf"(?<![^{separator}\r\n]){padding}({field}){padding}".encode()


class Records(NamedTuple):
    """The records of a block of text, blank ones included. Lines are counted from 0 within the block."""

    # A column of Arrow text for each field, null where the field is empty.
    fields: list[Any]
    # The line on which each record starts, and then the line after the last.
    lines: Array
    # How many fields each record was written with.
    widths: Array
    # The start of a last record whose quoted value runs on into the next block.
    unfinished: bytes
    # The line of the first record that cannot be read, and what is wrong with it.
    fault: tuple[int, str] | None


def split_records(block: bytes, dialect: Dialect, width: int) -> Records:
    """Whole lines of UTF-8 as records of `width` fields. Short records are padded with nulls."""
    block, separator = _trimmed(block, dialect), dialect.separator
    quoted = dialect.quote.encode() in block
    # Inside quotes or out, this ends a record that is too wide. So Arrow hands back any unfinished record.
    marker = f"\0{dialect.quote}{separator * width}" if quoted else ""
    table, uneven = _read(block + marker.encode(), dialect, width)
    unfinished = uneven.pop().text.removesuffix(marker).encode() if quoted else b""
    widths, overfull = np.full(len(table) + len(uneven), width), np.empty(0, int)
    if uneven:
        places = np.array([row.number - 1 for row in uneven])
        widths[places] = [row.actual_columns for row in uneven]
        widest = max(width, int(widths.max()))
        padded = "".join(row.text + separator * (widest - row.actual_columns) + "\n" for row in uneven)
        evened, _ = _read(padded.encode(), dialect, widest)
        if widest > width:
            overfull = places[~are_blank(evened.columns[width:])]
        order = np.concatenate([np.delete(np.arange(len(widths)), places), places]).argsort()
        table = pa.concat_tables([table, evened.select(range(width))]).take(to_arrow(order))
    fields = list(map(unchunked, table))

    lines, faults = np.arange(len(widths) + 1), []
    if quoted and _count_lines(block) != len(widths):
        breaks = sum(np.ma.filled(to_numpy(pc.count_substring_regex(f, r"\r\n?|\n")), 0) for f in fields)
        lines[1:] += np.cumsum(breaks, dtype=int)
        faults += _runaway_quote(block, dialect)
    if (at := block.find(b"\0")) >= 0:
        faults.append((_count_lines(block[:at]), "has a NUL character, which is no text. Delete it."))
    if len(overfull):
        faults.append((lines[overfull[0]], _too_wide(int(widths[overfull[0]]), width, separator)))
    if separator == " " and uneven and len(short := np.flatnonzero((widths < width) & ~are_blank(fields))):
        advice = "Spaces do not show which value is missing, so write NA in its place."
        faults.append(
            (lines[short[0]], f"has {widths[short[0]]} fields, but the header has {width}. {advice}")
        )
    return Records(fields, lines, widths, unfinished, min(faults, default=None))


def are_blank(fields: list[Any]) -> Array:
    """Which records have nothing but spaces in these fields."""
    blank = np.ones(len(fields[0]), bool)
    for field in fields:
        is_empty = np.ma.filled(to_numpy(pc.binary_length(field)), 0) == 0
        blank &= is_empty | np.ma.filled(to_numpy(pc.utf8_is_space(field)), True)
        if not blank.any():
            break
    return blank


def _trimmed(block: bytes, dialect: Dialect) -> bytes:
    """The text without comments, without spaces before quotes, and with runs of spaces as one separator."""
    if dialect.comments and b"# " in block:
        block = re.sub(rb"(?<![^\r\n])# [^\r\n]*", b"", block)
    if dialect.separator == " ":
        spare = (b"  ", b" \n", b" \r", b"\n ", b"\r ")
        if block.startswith(b" ") or any(_count(block, run) for run in spare):
            return re.sub(dialect.quoted_field() + rb"|(?<![^\r\n]) +| +(?=[ \r\n])", rb"\1", block)
    elif _count(block, f" {dialect.quote}".encode()):
        return re.sub(dialect.quoted_field(), rb"\1", block)
    return block


def _read(block: bytes, dialect: Dialect, width: int) -> tuple[Any, list[Any]]:
    """A table of the records that have `width` fields, and Arrow's description of each of the others."""
    names, uneven = list(map(str, range(width))), []

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote,
            newlines_in_values=dialect.quote.encode() in block,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return table, uneven


def _count(text: bytes, mark: bytes) -> int:
    """How often one or two bytes occur. NumPy is ten times as fast as `bytes`, and lets other threads run."""
    if not all(byte in text for byte in mark):
        return 0
    codes = np.frombuffer(text, np.uint8)
    found = codes == mark[0] if len(mark) == 1 else (codes[:-1] == mark[0]) & (codes[1:] == mark[1])
    return int(np.count_nonzero(found))


def _count_lines(text: bytes) -> int:
    return _count(text, b"\n") + _count(text, b"\r") - _count(text, b"\r\n")


def _runaway_quote(block: bytes, dialect: Dialect) -> list[tuple[int, str]]:
    """A quote that was left open, so that it swallowed whole lines and ended at another value's quote."""
    for field in re.finditer(dialect.quoted_field(), block):
        after = block[field.end() : field.end() + 1]
        if after not in f"{dialect.separator}\r\n".encode() and _count_lines(field[1]):
            return [(_count_lines(block[: field.start()]), UNCLOSED_QUOTE)]
    return []


def _too_wide(found: int, width: int, separator: str) -> str:
    return (
        f"has {found} fields, but the header has {width}. Name every column, put quotes around values that "
        f"hold {separator!r}, and give a second table a file of its own. If the header was misjudged, pass "
        "--separator or --skip (in Python, bl.File(path, separator=..., skip=...))."
    )
