"""Excel workbooks."""

from collections.abc import Sequence
from typing import Any

from bayeslin.data.cells import Exact
from bayeslin.data.file import File, Stored
from bayeslin.data.grid import GridPiece
from bayeslin.data.names import HEAD_ROWS, Header, find_header, header_score, width
from bayeslin.errors import InputError


def open_workbook(stored: Stored, file: File, expect: Sequence[str]) -> GridPiece:
    try:
        import fastexcel
    except ImportError:
        raise InputError(
            f"Reading {stored.label} needs Excel support: pip install 'bayeslin[xlsx]'."
        ) from None
    try:
        with open(stored.path, "rb") as stream:
            book = fastexcel.read_excel(stream.read())
        sheet = _choose_sheet(book, stored, file, expect)
        rows = _rows(book, sheet)
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {stored.label} as a workbook ({reason}). Save it as xlsx.") from None
    label = f"sheet {sheet!r} of {stored.label}"
    if not any(map(width, rows[file.skip or 0 :])):
        raise InputError(f"There is no header in {label}. Choose another sheet with --sheet (sheet=).")
    top = _header_row(rows, file, expect)
    numbers = [i for i in range(top + 1, len(rows)) if width(rows[i])]
    header = Header([cell.strip() for cell in rows[top]], label)
    return GridPiece(header, [rows[i] for i in numbers], lambda row: f"row {numbers[row] + 1} of {label}")


def _header_row(rows: list[tuple[str, ...]], file: File, expect: Sequence[str]) -> int:
    if file.skip is None:
        return find_header(rows[:HEAD_ROWS], expect)
    return next((i for i in range(file.skip, len(rows)) if width(rows[i])), 0)


def _choose_sheet(book: Any, stored: Stored, file: File, expect: Sequence[str]) -> str:
    """The sheet that was asked for, or else the only visible one with most of the expected columns."""
    names: list[str] = book.sheet_names
    if file.sheet is not None:
        if file.sheet in names:
            return str(file.sheet)
        if str(file.sheet).isdecimal() and 1 <= int(file.sheet) <= len(names):
            return names[int(file.sheet) - 1]
        raise InputError(f"There is no sheet {file.sheet!r} in {stored.label}. Its sheets are {names}.")
    if len(names) == 1:
        return names[0]
    scores = {}
    for name in names:
        sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        rows = list(zip(*_columns(sheet), strict=True))
        found = max((header_score([cell or "" for cell in row], expect)[0] for row in rows), default=-1)
        scores[name] = (found, sheet.visible == "visible")
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0] >= max(1, len(set(expect))):
        raise InputError(
            f"The sheets {best} of {stored.label} all have these columns. Choose one with --sheet "
            "(in Python, bl.File(path, sheet=...))."
        )
    return best[0]


def _rows(book: Any, sheet: str) -> list[tuple[str, ...]]:
    """Every cell as text, from the sheet's first row on.

    The reader gives a column one type, and rounds numbers that it turns into text. So the cells are read
    three ways: as text, as numbers, and as booleans, which only a cell that really holds a number can be.
    """
    texts, numbers, flags = (
        _columns(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float", "boolean")
    )
    columns = [list(map(_cell, *ways)) for ways in zip(texts, numbers, flags, strict=True)]
    return list(zip(*columns, strict=True))


def _columns(sheet: Any) -> list[list[Any]]:
    return [column.to_pylist() for column in sheet.to_arrow().columns] if sheet.width else []


def _cell(text: str | None, number: float | None, flag: bool | None) -> str:
    if number is None or flag is None or text in ("true", "false"):
        return text or ""
    return Exact(repr(number).removesuffix(".0"))
