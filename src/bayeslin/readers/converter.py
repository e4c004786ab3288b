"""Turning a column as its source holds it into numbers or labels, or saying why that cannot be done."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.arrays import Array
from bayeslin.data.cells import Cells, days_of, mask_of
from bayeslin.data.expression import quote
from bayeslin.data.labels import Labels, level_name
from bayeslin.data.table import Kind
from bayeslin.data.zones import local_to_utc
from bayeslin.errors import InputError
from bayeslin.readers.arrow import (
    Column,
    arrow_texts,
    cast_or_none,
    cells_of,
    is_arrow_text,
    to_numpy,
    type_of,
    unpacked,
)
from bayeslin.readers.dates import date_fields, days_since_epoch, parse_date
from bayeslin.readers.numerals import decimal_marks
from bayeslin.readers.partition import SAMPLE_ROWS, Batch, Locate
from bayeslin.readers.spelling import MISSING_LEVELS, Spelling

# Levels are stored at the width of the longest, so one essay among them would take gigabytes.
LONGEST_LEVEL = 1000

# How a value starts. A unit such as 1/s is none.
_VALUE = re.compile(r"\W*\d(?!/[^\W\d])|true$|false$", re.IGNORECASE)
_GAPS = arrow_texts(["", *MISSING_LEVELS])
_REGIONS = {"EU", "APAC", "EMEA", "LATAM"}
_NOUNS = {"number": "numbers", "boolean": "true or false", "date": "dates"}
# The values that Arrow parses exactly as `Spelling` does: numbers by their decimal mark, and ISO dates.
_PLAIN_NUMBER = {
    None: r"^[-+]?\d+$",
    ".": r"^[-+]?\d+(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?\d+(,\d*)?([eE][-+]?\d+)?$",
}
_PLAIN_DATE = r"^[1-9]\d{3}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?$"


class Converter(NamedTuple):
    """Reads the column `name` as `kind`. It holds all that was settled, so any rows can be read alone."""

    name: str
    kind: Kind
    spelling: Spelling
    # The zone of times that name none.
    zone: str

    def convert(self, column: Column, locate: Locate) -> Array | Labels:
        if self.kind == "text" and type_of(column).zone:
            return self._labels(cells_of(column), locate)
        if self.kind == "text":
            values = unpacked(_whole_numbers(column) if is_arrow_text(column) else column)
            as_text = isinstance(values, Cells) or self.spelling.na
            return self._labels(Cells.of(values), locate) if as_text else Labels.of(values)
        if is_arrow_text(column):
            numbers = self._parse_plain_first(column, locate)
        elif isinstance(values := unpacked(column), Cells):
            numbers = self._parse(values, locate)
        else:
            numbers = self._cast(values, column)
        if self.spelling.na and self.kind != "date":
            codes = [code for text in self.spelling.na if (code := self.spelling.number(text)) is not None]
            numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
        return numbers

    def _cast(self, values: Array, column: Column) -> Array:
        numbers = np.asarray(values)
        numbers = days_of(numbers) if values.dtype.kind in "mM" else numbers.astype(np.float64, copy=False)
        if (missing := mask_of(values)) is not None:
            numbers = np.where(missing, np.nan, numbers)
        if (values.dtype.kind == "M") != (self.kind == "date") and not np.isnan(numbers).all():
            raise InputError(
                f"Column {self.name!r} should hold {_NOUNS[self.kind]}, but it holds "
                f"{_NOUNS[str(type_of(values).kind)]}. Give it the type that it had in the rest of the data."
            )
        is_local = self.kind == "date" and not type_of(column).zone
        return local_to_utc(numbers, self.zone) if is_local else numbers

    def _parse_plain_first(self, text: Any, locate: Locate) -> Array:
        """Arrow parses the plain values, some thirty times faster than `_parse` does the others."""
        dates, decimal = self.kind == "date", self.spelling.decimal
        for attempt in _attempts(text) if dates or decimal == "." else ():
            if (numbers := self._parse_plain(attempt)) is not None:
                return numbers
        pattern = _PLAIN_DATE if dates else _PLAIN_NUMBER[decimal]
        text = pc.ascii_trim_whitespace(text)
        is_plain = pc.and_kleene(pc.match_substring_regex(text, pattern), text.is_valid())
        plain = text.filter(is_plain)
        known = self._parse_plain(pc.replace_substring(plain, ",", ".") if decimal == "," else plain)
        if known is None:
            return self._parse(cells_of(text), locate)
        numbers, mask = np.empty(len(text)), to_numpy(is_plain)
        others = np.flatnonzero(~mask)
        numbers[mask] = known
        numbers[others] = self._parse(cells_of(text.filter(pc.invert(is_plain))), lambda i: locate(others[i]))
        return numbers

    def _parse_plain(self, text: Any) -> Array | None:
        times = [pa.timestamp("us"), pa.timestamp("us", "UTC")]
        for dtype in times if self.kind == "date" else [pa.float64()]:
            if (parsed := cast_or_none(text, dtype)) is not None:
                return self._cast(to_numpy(parsed), parsed)
        return None

    def _parse(self, cells: Cells, locate: Locate) -> Array:
        known = [np.nan if self.spelling.is_missing(text) else self._value(text) for text in cells.texts]
        if (row := _first_row(cells, [value is None for value in known])) is not None:
            text = cells.text(row)
            advice = self._date_advice(text) if self.kind == "date" else self._number_advice(text)
            raise InputError(
                f"Column {self.name!r} should hold {_NOUNS[self.kind]}, but {locate(row)} has "
                f"{text[:60]!r}. {advice}"
            )
        return np.array([*known, np.nan], dtype=np.float64)[cells.codes]

    def _value(self, text: str) -> float | None:
        if self.kind != "date":
            return self.spelling.number(text)
        time = self.spelling.date(text)
        return None if time is None else days_since_epoch(time, self.zone)

    def _number_advice(self, text: str) -> str:
        marks = decimal_marks(text)
        if not marks:
            return self._general_advice()
        if not self.spelling.in_file:
            return "Its decimal mark is in doubt. Convert the column to numbers first."
        if len(marks) == 2:
            return (
                "That has two readings. Name the decimal mark with --decimal '.' or --decimal ',' "
                "(in Python, bl.File(path, decimal=...))."
            )
        return (
            f"If the {'comma' if marks == ',' else 'point'} is the decimal mark throughout, pass "
            f"--decimal '{marks}' (in Python, bl.File(path, decimal='{marks}')). Otherwise correct the value."
        )

    def _date_advice(self, text: str) -> str:
        orders = [parse_date(text, dayfirst) is not None for dayfirst in (True, False)]
        if not any(orders):
            if len((date_fields(text) or {}).get("year", "")) == 2:
                return "Check the date, and write its year in full, since the century is in doubt."
            if abbreviation := (date_fields(text) or {}).get("abbreviation"):
                return (
                    f"{abbreviation.upper()} may name several zones. Write an offset such as +01:00, or none."
                )
            return self._general_advice()
        if not all(orders):
            return "Its day and month are not in the order of the rest. Write dates as 2024-01-31."
        if not self.spelling.in_file:
            return "Either the day or the month may come first. Write dates as 2024-01-31."
        return (
            "Either the day or the month may come first. Pass --dayfirst or --no-dayfirst "
            "(in Python, bl.File(path, dayfirst=True) or False)."
        )

    def _general_advice(self) -> str:
        missing = ", name it as missing with --na (in Python, bl.File(path, na=...))," * self.spelling.in_file
        return f"Correct the value{missing} or write C({quote(self.name)}) to treat the column as levels."

    def _labels(self, cells: Cells, locate: Locate) -> Labels:
        names = [level_name(text) for text in cells.texts]
        if max(map(len, names), default=0) > LONGEST_LEVEL:
            if (row := _first_row(cells, [len(name) > LONGEST_LEVEL for name in names])) is not None:
                raise InputError(
                    f"Column {self.name!r} should hold levels, but {locate(row)} has more than "
                    f"{LONGEST_LEVEL} characters. Shorten it, or leave the column out."
                )
            names = [name[:LONGEST_LEVEL] for name in names]
        if self.spelling.in_file:
            missing = MISSING_LEVELS if self.spelling.na is None else set(map(level_name, self.spelling.na))
            if self.spelling.na is None and "NA" in names:
                self._refuse_doubtful_na(cells, names, locate)
            if not missing.isdisjoint(names):
                names = ["" if name in missing else name for name in names]
        return Labels.named(cells.codes, names)

    def _refuse_doubtful_na(self, cells: Cells, names: list[str], locate: Locate) -> None:
        """Beside EU and AS, NA is as likely to be North America as a missing value."""
        others = set(names) - {"", "NA"}
        row = _first_row(cells, [name == "NA" for name in names])
        are_codes = others and all(re.fullmatch("[A-Z]{2}", name) for name in others)
        if row is not None and (are_codes or others & _REGIONS):
            raise InputError(
                f"Column {self.name!r} holds regions or two-letter codes, and {locate(row)} has 'NA'. Pass "
                "--na NA if that is missing, or --na '' if it is a level (in Python, bl.File(path, na=...))."
            )


def _attempts(text: Any) -> Iterator[Any]:
    """The text as it is, and then with nulls for the usual spellings of a missing value."""
    yield text
    yield pc.if_else(pc.is_in(text, _GAPS), pa.nulls(len(text), text.type), text)


def _whole_numbers(text: Any) -> Any:
    """Arrow text as integers if that changes no level's name, since many ids are quicker to sort so."""
    numbers = cast_or_none(text, pa.int64())
    return numbers if numbers is not None and numbers.cast(text.type).equals(text) else text


def _first_row(cells: Cells, flagged: list[bool]) -> int | None:
    """The first row that holds a flagged text."""
    rows = np.flatnonzero(np.array([*flagged, False])[cells.codes])
    return int(rows[0]) if len(rows) else None


def convert_batch(converters: Sequence[Converter], batch: Batch) -> Batch:
    """The batch with each column converted by its converter."""
    pairs = list(zip(converters, batch.columns, strict=True))
    done = _convert_together(pairs) if len(pairs) > 32 and 0 < batch.n_rows <= SAMPLE_ROWS else {}
    try:
        columns = [done[at] if at in done else c.convert(v, batch.locate) for at, (c, v) in enumerate(pairs)]
    except InputError as error:
        raise InputError(_second_header(converters, batch) + str(error)) from None
    return batch._replace(columns=columns)


def _convert_together(pairs: Sequence[tuple[Converter, Column]]) -> dict[int, Array]:
    """Short columns of numbers that are spelled alike, parsed as one long column to save a call for each."""
    groups: dict[tuple[Spelling, Any], list[int]] = {}
    for at, (converter, column) in enumerate(pairs):
        if converter.kind == "number" and isinstance(column, pa.StringArray):
            groups.setdefault((converter.spelling, column.type), []).append(at)
    done: dict[int, Array] = {}
    for group in groups.values():
        # A bad value is reported when its column is converted alone.
        with suppress(InputError):
            numbers = pairs[group[0]][0].convert(pa.concat_arrays([pairs[at][1] for at in group]), str)
            done.update(zip(group, np.asarray(numbers).reshape(len(group), -1), strict=True))
    return done


def _second_header(converters: Sequence[Converter], batch: Batch) -> str:
    """The likely cause, if a file's row has words in place of all its numbers and dates; or else nothing."""
    numeric = [(c, v) for c, v in zip(converters, batch.columns, strict=True) if c.kind != "text"]
    columns = [(c, cells_of(v)) for c, v in numeric[:8] if c.spelling.in_file]
    for row in range(batch.n_rows if columns else 0):
        texts = {c.name: text for c, cells in columns if not c.spelling.is_missing(text := cells.text(row))}
        are_words = texts and not any(map(_VALUE.match, texts.values()))
        if any(name == text for name, text in texts.items()) or (are_words and row and len(texts) > 1):
            return (
                f"There seems to be a second header at {batch.locate(row)}. If two tables are stacked "
                "in this file, put each in a file of its own. "
            )
        if are_words and not row and any(_VALUE.match(t) for _, cells in columns for t in cells.texts):
            return f"If {batch.locate(0)} is a row of units or a second row of names, delete it. "
    return ""
