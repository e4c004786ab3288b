"""Values of any type as text, which is how levels are named and how mixed columns are parsed."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from numbers import Number
from typing import Any, Literal

import numpy as np

from bayeslin.arrays import Array

# Zero-width spaces, direction marks and byte-order marks, as a table for `str.translate`.
INVISIBLE = dict.fromkeys([0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])

KIND_OF_DTYPE: dict[str, Literal["number", "boolean", "date"]] = {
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
    """A column of text. Row i holds `texts[codes[i]]`, or nothing where its code is -1."""

    codes: Array
    texts: list[str]

    @staticmethod
    def of(raw: "Array | Cells") -> "Cells":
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

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Cells":
        return Cells(self.codes[rows], self.texts)

    def text(self, row: int) -> str:
        """What a row holds, without spaces around it."""
        return "" if self.codes[row] < 0 else self.texts[self.codes[row]].strip()

    def used(self) -> list[str]:
        """The texts that some row holds."""
        return [self.texts[code] for code in np.unique(self.codes[self.codes >= 0]).tolist()]

    def counts(self) -> Array:
        """How many rows hold each text."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))


def mask_of(values: Any) -> Array | None:
    """Where a masked array is masked; None for anything else."""
    return np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else None


def text_of(value: Any) -> str:
    """Text that reads back as `value`; empty if it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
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
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def days_of(values: Array) -> Array:
    """Durations in days, and dates in days since 1970-01-01."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        values = values.astype(f"{values.dtype.kind}8[s]")
    days: Array = values.view(values.dtype.str.replace("M8", "m8")) / np.timedelta64(1, "D")
    return days
