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
from bayeslin.readers.names import is_value

UNCLOSED_QUOTE = "has a quote that is never closed. Close each quote, and write a quote inside quotes twice."


_COMMENT, _LINE = rb"(?<![^\r\n])# [^\r\n]*", re.compile(rb"[^\r\n]*")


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
        return rf"(?<![^{separator}\r\n]){padding}({field})(?:{padding}(?=[{separator}\r\n]))?".encode()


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
    if not dialect.separator.isascii():
        return _split_at_wide_mark(block, dialect, width)
    faults = _commented_row(block, dialect, width) if dialect.comments else []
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

    lines = np.arange(len(widths) + 1)
    if quoted and _count_lines(block) != len(widths):
        breaks = sum(np.ma.filled(to_numpy(pc.count_substring_regex(f, r"\r\n?|\n")), 0) for f in fields)
        lines[1:] += np.cumsum(breaks, dtype=int)
        faults += _runaway_quote(block, dialect, width)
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


def _split_at_wide_mark(block: bytes, dialect: Dialect, width: int) -> Records:
    """Arrow's separator is one byte, so a control character stands in for one such as §."""
    mark, stand_in = dialect.separator, "\x1e"
    found = split_records(
        block.replace(mark.encode(), stand_in.encode()), dialect._replace(separator=stand_in), width
    )
    return found._replace(fields=[pc.replace_substring(field, stand_in, mark) for field in found.fields])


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
        block = re.sub(_COMMENT, b"", block)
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


def _is_row(line: bytes, dialect: Dialect, width: int) -> bool:
    """Whether the line alone has all the fields of a record, with numbers or dates in several."""
    fields = line.decode().split(dialect.separator)
    return len(fields) == width and sum(is_value(field.strip()) for field in fields) > 1


def _commented_row(block: bytes, dialect: Dialect, width: int) -> list[tuple[int, str]]:
    """A comment that may as well be a row, with an id such as "# 1"."""
    for comment in re.finditer(_COMMENT, block):
        if _is_row(comment[0], dialect, width):
            fault = (
                "starts with '# ', but has the fields of a row. Delete the #, or the line if it is a comment."
            )
            return [(_count_lines(block[: comment.start()]), fault)]
    return []


def _runaway_quote(block: bytes, dialect: Dialect, width: int) -> list[tuple[int, str]]:
    """A quote that was left open, so that it swallowed whole rows and ended at another value's quote."""
    for field in re.finditer(dialect.quoted_field(), block):
        # One that reaches the end of the block is judged with the next.
        if field.end() < len(block) and (lines := field[1].splitlines()[1:]):
            # The last line goes on after the quote.
            rest = next(_LINE.finditer(block, field.end()))[0]
            are_rows = all(_is_row(line, dialect, width) for line in [*lines[:-1], lines[-1] + rest] if line)
            if are_rows or rest[:1] not in dialect.separator.encode():
                return [(_count_lines(block[: field.start()]), UNCLOSED_QUOTE)]
    return []


def _too_wide(found: int, width: int, separator: str) -> str:
    return (
        f"has {found} fields, but the header has {width}. Name every column, put quotes around values that "
        f"hold {separator!r}, and give a second table a file of its own. If the header was misjudged, pass "
        "--separator or --skip (in Python, bl.File(path, separator=..., skip=...))."
    )
