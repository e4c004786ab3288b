"""What a column of text holds, and the conventions by which it was written."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.data.cells import Exact
from bayeslin.data.table import Kind
from bayeslin.errors import InputError
from bayeslin.readers.arrow import Column, cast_or_none, cells_of, is_arrow_text, to_arrow
from bayeslin.readers.dates import date_fields, parse_date
from bayeslin.readers.numerals import decimal_marks, parse_boolean, parse_number

T = TypeVar("T")

# What programs write for a missing value, and spreadsheets for an error. These are missing among levels too.
MISSING_LEVELS = {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "#N/A", "#DIV/0!"}
MISSING_LEVELS |= {"#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
# What is missing among numbers and dates, in lower case. Among levels, "None" and "-" mean something.
_MISSING_VALUES = {"none", "nil", "missing", "nat", "-nan", "n.a.", "#na", "(null)"}
_MISSING_VALUES |= {"", "-", "--", "–", "—", ".", "..", "?", *map(str.lower, MISSING_LEVELS)}
# A number with something around it: "5 kg", "<0.1", "12:30", "Jan-24".
_NEARLY_A_NUMBER = re.compile(r"(?:[A-Z]{3} |[A-Z][a-z]{2}[- ])?\W{0,3}\d[\d\W]*(?:[^\W\d]\S{0,5}[\d\W]*)?")
# With more distinct values than this, such a column is a measurement and not a few named doses.
_MOST_NUMERIC_LEVELS = 20
_JUDGED_TEXTS = 200


class Spelling(NamedTuple):
    """How text is read. While `decimal` or `dayfirst` is None, a value that depends on it is refused."""

    decimal: str | None = None
    thousands: str | None = None
    dayfirst: bool | None = None
    na: tuple[str, ...] | None = None
    # A file has options to offer, and no way to mark a missing level except by spelling it.
    in_file: bool = False
    # Semicolons separate fields where the comma is the decimal mark, so there 1.234 may be 1234.
    semicolons: bool = False

    def is_missing(self, text: str) -> bool:
        """Whether `text` stands for no value, in a column of numbers or dates."""
        text = text.strip()
        return text.lower() in _MISSING_VALUES or text in (self.na or ())

    def number(self, text: str) -> float | None:
        if self.decimal is not None:
            value = parse_number(text, self.decimal, self.thousands)
        else:
            value = _only({parse_number(text, mark) for mark in ".,"})
        return parse_boolean(text) if value is None else value

    def date(self, text: str) -> datetime | None:
        if self.dayfirst is not None:
            return parse_date(text, self.dayfirst)
        value = parse_date(text, True)
        return value if text[4:5] == "-" and text[:4].isdigit() else _only({value, parse_date(text, False)})


def _only(values: set[T | None]) -> T | None:
    values.discard(None)
    return values.pop() if len(values) == 1 else None


def _texts(column: Column) -> Iterator[str]:
    """The distinct texts of a column. The first few come cheaply, and are often enough."""
    first = column[:16].drop_null().to_pylist() if is_arrow_text(column) else cells_of(column[:16]).used()
    yield from dict.fromkeys(first)
    yield from (text for text in cells_of(column[16:]).used() if text not in first)


def has_values(column: Column, spelling: Spelling) -> bool:
    return not all(map(spelling.is_missing, _texts(column)))


def judge_kind(columns: Iterable[Column], spelling: Spelling) -> Kind:
    """What most values are, in the first of these parts of a column that has any."""
    for column in columns:
        if is_arrow_text(column) and cast_or_none(column, pa.float64()) is not None:
            return "number"
        cells = cells_of(column)
        counts = cells.counts()
        used = counts.nonzero()[0]
        # The commonest texts, and others from all over.
        picked = np.union1d(used[counts[used].argsort()[-5:]], used[:: len(used) // _JUDGED_TEXTS + 1])
        rows = {cells.texts[i]: int(counts[i]) for i in picked if not spelling.is_missing(cells.texts[i])}
        if rows:
            return _commonest_kind(rows)
    return "number"


def _commonest_kind(rows: dict[str, int]) -> Kind:
    def are_most(texts: list[str]) -> bool:
        return 2 * len(texts) > len(rows) or 2 * sum(rows[text] for text in texts) >= sum(rows.values())

    if all(parse_boolean(text) is not None for text in rows):
        return "boolean"
    with_digits = [text for text in rows if re.search(r"\d|^[-+]?inf$", text, re.IGNORECASE)]
    if not are_most(with_digits):
        return "text"
    if are_most([text for text in with_digits if decimal_marks(text)]):
        return "number"
    long = [text for text in with_digits if len(text) > 5]
    if are_most([text for text in long if parse_date(text, True) is not None or date_fields(text)]):
        return "date"
    nearly = [text for text in with_digits if len(text) < 40 and _NEARLY_A_NUMBER.fullmatch(text.strip())]
    return "number" if len(nearly) > _MOST_NUMERIC_LEVELS and are_most(nearly) else "text"


def settle_decimal(
    spelling: Spelling, parts: Iterator[Column], marks_beside: Callable[[], set[str]]
) -> Spelling:
    """A column's decimal mark: from a sample of it, the columns beside it, or the rest of it."""
    if spelling.decimal is not None:
        return spelling
    first = next(parts, None)
    mark, doubts = decimal_evidence(first) if first is not None else (None, set())
    if mark is None:
        beside = marks_beside()
        # "1,2" in another column may be a list. That alone does not make 1.234 a thousand.
        if beside == {"."} or (beside == {","} and (spelling.semicolons or doubts == {","})):
            (mark,) = beside
        elif spelling.semicolons or "," in doubts or beside == {","}:
            marks = (decimal_evidence(part)[0] for part in (parts if doubts else ()))
            return spelling._replace(decimal=next(filter(None, marks), None))
    # With no sign of either mark the point is assumed, and then no comma is taken for granted.
    return spelling._replace(decimal=mark) if mark else spelling._replace(decimal=".", thousands="")


def decimal_evidence(column: Column) -> tuple[str | None, set[str]]:
    """The mark that the first telling values need, and the marks seen in values such as 1,234."""
    votes = {".": 0, ",": 0}
    doubts = set()
    are_whole = is_arrow_text(column) and cast_or_none(column, pa.int64()) is not None
    for text in () if are_whole else _texts(column):
        if ("." in text or "," in text) and not isinstance(text, Exact):
            marks = decimal_marks(text)
            if len(marks) == 2:
                doubts.add("," if "," in text else ".")
            elif marks:
                # A vote, so that a stray value is the one reported, even if it comes first.
                votes[marks] += 1
                if votes[marks] == 5:
                    break
    return (max(votes, key=votes.__getitem__) if any(votes.values()) else None), doubts


def settle_order(
    name: str, spelling: Spelling, parts: Iterator[Column], neighbours: Callable[[], list[Column]]
) -> Spelling:
    """Whether days come before months: from the first telling value, or else the columns beside it."""
    first = next(parts, None)
    texts = [] if first is None else list(islice(_texts(first), _JUDGED_TEXTS))
    if spelling.dayfirst is not None or not any(_day_and_month(texts)):
        return spelling
    if _may_start_with_year(texts):
        raise InputError(
            f"The dates in column {name!r}, such as {texts[-1][:60]!r}, may start with their year. Write "
            "them as 2024-01-31, or pass --dayfirst (in Python, bl.File(path, dayfirst=True))."
        )
    for part in chain([first], parts):
        if (dayfirst := _order_evidence(part)) is not None:
            return spelling._replace(dayfirst=dayfirst)
    beside = {_order_evidence(column) for column in neighbours() if judge_kind([column], spelling) == "date"}
    beside.discard(None)
    return spelling._replace(dayfirst=beside.pop()) if len(beside) == 1 else spelling


def _may_start_with_year(texts: list[str]) -> bool:
    """Whether dates such as 24/01/28 vary in their last number as days do, and in their first as years do."""
    found = [re.match(r"\s*(\d\d)[-/.](\d\d)[-/.](\d\d)(?!\d)", text) for text in texts]
    dates = [own.groups() for own in found if own]
    if not dates or not all(parse_date(f"{day}/{month}/{year}", True) for year, month, day in dates):
        return False
    years, _, days = map(set, zip(*dates, strict=True))
    return len(days) > len(years) + 2 and max(years) > "12"


def _day_and_month(texts: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The first two numbers of each date that ends in its year."""
    for text in texts:
        if found := re.match(r"\D*(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d", text):
            yield int(found[1]), int(found[2])


def _order_evidence(column: Column) -> bool | None:
    return next((a > 12 for a, b in _day_and_month(_texts(column)) if (a > 12) != (b > 12)), None)


def zoned_times(column: Column, spelling: Spelling) -> list[datetime]:
    """A column's times that are written with an offset from UTC: at least one for each day and offset."""
    if is_arrow_text(column):
        days = cells_of(pc.utf8_replace_slice(column, 10, -6, ""))
        column = column.take(to_arrow(np.unique(days.codes, return_index=True)[1]))
    texts = (
        text for text in _texts(column) if re.search(r":\d\d.*(?:[-+]\d\d:?\d*|z|utc|gmt) *$", text, re.I)
    )
    return [time for time in map(spelling.date, texts) if time is not None and time.tzinfo]
