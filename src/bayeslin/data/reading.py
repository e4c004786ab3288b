"""Turning a column as its source holds it into numbers or labels, or saying why that cannot be done."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.cells import KIND_OF_DTYPE, Cells, Exact, Raw, days_of, mask_of
from bayeslin.data.dates import date_fields, parse_date
from bayeslin.data.labels import Labels, level_name
from bayeslin.data.numerals import decimal_marks
from bayeslin.data.spelling import MISSING_LEVELS, Spelling
from bayeslin.data.table import Chunk, Kind
from bayeslin.errors import InputError

Locate: TypeAlias = Callable[[int], str]

# Levels are stored at the width of the longest, so one essay among them would take gigabytes.
LONGEST_LEVEL = 1000

_PLAIN_NUMBERS = {".": re.compile(r"[-+0-9eE. ]*"), ",": re.compile(r"[-+0-9eE, ]*")}
_NOUNS = {"number": "numbers", "boolean": "true or false", "date": "dates"}


@dataclass(frozen=True)
class Reading:
    """A request, with all that was settled over the whole table. Any part can then be read alone."""

    key: str
    name: str
    kind: Kind
    spelling: Spelling

    def convert(self, raw: Raw, locate: Locate) -> Array | Labels:
        if self.kind == "text":
            if isinstance(raw, Cells) or self.spelling.na:
                return self._labels(Cells.of(raw), locate)
            return Labels.of(raw)
        values = self._parse(raw, locate) if isinstance(raw, Cells) else self._cast(raw)
        if self.spelling.na and self.kind != "date":
            codes = [code for text in self.spelling.na if (code := self.spelling.number(text)) is not None]
            values = np.where(np.isin(values, codes), np.nan, values)
        return values

    def _cast(self, raw: Array) -> Array:
        if type(raw) is np.ndarray and raw.dtype == np.float64 and self.kind != "date":
            return raw
        values, missing = np.asarray(raw), mask_of(raw)
        held = KIND_OF_DTYPE[values.dtype.kind]
        values = days_of(values) if values.dtype.kind in "mM" else values.astype(np.float64, copy=False)
        if missing is not None:
            values = np.where(missing, np.nan, values)
        if (held == "date") != (self.kind == "date") and not np.isnan(values).all():
            raise InputError(
                f"Column {self.name!r} should hold {_NOUNS[self.kind]}, but it holds {_NOUNS[held]}. "
                "Give it the type that it had in the rest of the data."
            )
        return values

    def _parse(self, cells: Cells, locate: Locate) -> Array:
        known = None if self.kind == "date" else _plain_numbers(cells.texts, self.spelling.decimal)
        if known is None:
            parse = self.spelling.date if self.kind == "date" else self.spelling.number
            known = [np.nan if self.spelling.is_missing(text) else parse(text) for text in cells.texts]
            if (row := _first_row(cells, [value is None for value in known])) is not None:
                text = cells.texts[cells.codes[row]].strip()
                advice = self._date_advice(text) if self.kind == "date" else self._number_advice(text)
                raise InputError(
                    f"Column {self.name!r} should hold {_NOUNS[self.kind]}, but {locate(row)} has "
                    f"{text[:60]!r}. {advice}"
                )
        values = np.array([*known, np.nan], dtype=np.float64)[cells.codes]
        return values if cells.parsed is None else np.where(cells.codes < 0, cells.parsed, values)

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
            return self._general_advice()
        if not all(orders):
            return "Its day and month are not in the order of the rest. Write dates as 2024-01-31."
        if not self.spelling.in_file:
            return "Either the day or the month may come first. Convert the column to dates first."
        return (
            "Either the day or the month may come first. Pass --dayfirst or --no-dayfirst "
            "(in Python, bl.File(path, dayfirst=True) or False)."
        )

    def _general_advice(self) -> str:
        name = self.name if self.name.isidentifier() else f"`{self.name}`"
        missing = ", name it as missing with --na (in Python, bl.File(path, na=...))," * self.spelling.in_file
        return f"Correct the value{missing} or write C({name}) to treat the column as levels."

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
        if row is not None and others and all(re.fullmatch("[A-Z]{2}", name) for name in others):
            raise InputError(
                f"Column {self.name!r} holds two-letter codes, and {locate(row)} has 'NA'. Pass --na NA if "
                "that is a missing value, or --na '' if it is a level (in Python, bl.File(path, na=...))."
            )


def _plain_numbers(texts: list[str], decimal: str | None) -> Sequence[float | None] | None:
    """All the values at once, in the usual case that none needs thought."""
    if decimal is None or not _PLAIN_NUMBERS[decimal].fullmatch("".join(texts)):
        return None
    if decimal == ",":
        texts = [text if isinstance(text, Exact) else text.replace(",", ".") for text in texts]
    try:
        return [float(text or "nan") for text in texts]
    except ValueError:
        return None


def _first_row(cells: Cells, flagged: list[bool]) -> int | None:
    """The first row that holds a flagged text."""
    rows = np.flatnonzero(np.array([*flagged, False])[cells.codes])
    return int(rows[0]) if len(rows) else None


def row_number(row: int) -> str:
    return f"row {row + 1}"


def shifted(locate: Locate, start: int) -> Locate:
    """`locate` for rows that are counted from `start`."""
    return partial(_locate_from, locate, start)


def _locate_from(locate: Locate, start: int, row: int) -> str:
    return locate(start + row)


def cut(
    readings: Sequence[Reading], columns: Sequence[Array | Labels], n_rows: int, rows: int, locate: Locate
) -> Iterator[Chunk]:
    """Converted columns as chunks of at most `rows` rows. Nothing is copied."""
    pairs = [(reading.key, column) for reading, column in zip(readings, columns, strict=True)]
    numbers = [(key, column) for key, column in pairs if not isinstance(column, Labels)]
    labels = [(key, column) for key, column in pairs if isinstance(column, Labels)]
    for start in range(0, n_rows, rows):
        span = slice(start, start + rows)
        yield Chunk(
            {key: column[span] for key, column in numbers},
            {key: column[span] for key, column in labels},
            min(rows, n_rows - start),
            shifted(locate, start),
        )
