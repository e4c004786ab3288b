"""A stretch of one column as its source holds it, before it is read as any kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from bayeslin.arrays import Array

if TYPE_CHECKING:
    from bayeslin.data.table import Kind

# Zero-width spaces, direction marks and byte-order marks, as a table for `str.translate`.
INVISIBLE = dict.fromkeys([0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])

KIND_OF_DTYPE: dict[str, "Kind"] = {
    "f": "number",
    "i": "number",
    "u": "number",
    "m": "number",
    "b": "boolean",
    "M": "date",
}


class Exact(str):
    """The text of a value that was stored as a number, so that its point is a decimal point."""


@dataclass(frozen=True)
class Cells:
    """Row i holds `texts[codes[i]]`. Where its code is -1 it holds `parsed[i]`, or else nothing."""

    codes: Array
    texts: list[str]
    parsed: Array | None = None

    @staticmethod
    def of(raw: "Raw") -> "Cells":
        """Any values as text."""
        if isinstance(raw, Cells):
            return raw
        values, missing = np.asarray(raw), mask_of(raw)
        if values.dtype.kind in KIND_OF_DTYPE:
            distinct, codes = np.unique(values, return_inverse=True)
            cells = Cells(codes, [text_of(value) for value in distinct])
        elif values.dtype.kind == "U":
            cells = Cells.of_texts(values.tolist())
        else:
            cells = Cells.of_texts(map(text_of, values.tolist()))
        return cells if missing is None else Cells(np.where(missing, -1, cells.codes), cells.texts)

    @staticmethod
    def of_texts(texts: Iterable[str]) -> "Cells":
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(text, len(seen)) for text in texts], dtype=np.intp)
        return Cells(codes, list(seen))

    @staticmethod
    def joined(parts: Iterable["Raw"]) -> "Cells":
        seen: dict[str, int] = {}
        codes = []
        for part in map(Cells.of, parts):
            used = part.counts().nonzero()[0].tolist()
            recoded = np.full(len(part.texts) + 1, -1)
            recoded[used] = [seen.setdefault(part.texts[i], len(seen)) for i in used]
            codes.append(recoded[part.codes])
        return Cells(np.concatenate(codes), list(seen))

    def counts(self) -> Array:
        """How many rows hold each text."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))


# Text, or an array of a dtype in KIND_OF_DTYPE, which may be masked.
Raw: TypeAlias = Array | Cells


class Column(NamedTuple):
    """A column in memory. Its kind is None where only its text can tell."""

    kind: "Kind | None"
    take: Callable[[slice], Raw]

    @staticmethod
    def of(values: Array) -> "Column":
        if values.dtype.kind in KIND_OF_DTYPE:
            return Column(KIND_OF_DTYPE[values.dtype.kind], values.__getitem__)
        return Column(None, lambda rows: Cells.of(values[rows]))


def mask_of(values: Any) -> Array | None:
    """The mask of a masked array. Plain arrays are told apart first, since `numpy.ma` is slow to import."""
    if type(values) is np.ndarray or not isinstance(values, np.ma.MaskedArray):
        return None
    return np.ma.getmaskarray(values)


def text_of(value: Any) -> str:
    """Text that reads back as `value`; empty if it is missing."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, timedelta):
        return text_of(value / timedelta(days=1))
    if isinstance(value, np.timedelta64):
        return text_of(days_of(np.array([value]))[0])
    if isinstance(value, Number):
        return Exact(value) if value == value else ""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def days_of(values: Array) -> Array:
    """Durations in days, and dates in days since 1970-01-01."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        values = values.astype(f"{values.dtype.kind}8[s]")
    days: Array = values.view(values.dtype.str.replace("M8", "m8")) / np.timedelta64(1, "D")
    return days
