"""Excel workbooks."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from bayeslin.data.cells import Cells, text_of
from bayeslin.errors import InputError
from bayeslin.readers.file import File, LocalFile
from bayeslin.readers.layout import FOOT_ROWS, HEAD_ROWS, find_header, refuse_total
from bayeslin.readers.names import Header
from bayeslin.readers.partition import Batch, MemoryPartition

# Excel counts days from here, and shows a duration of a day or more as a date in early 1900.
_DAY_ZERO = datetime(1899, 12, 31)


def open_workbook(local: LocalFile, file: File, expect: Sequence[str]) -> MemoryPartition:
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(f"Reading {local.label} needs Excel support: pip install python-calamine") from None
    try:
        with open(local.path, "rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(book, local.label, file, expect)
        rows = _rows(book, sheet)
    except calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {local.label} as a workbook ({error}). Save it as xlsx, or unpack it."
        ) from None
    label, skip = f"sheet {sheet!r} of {local.label}", file.skip or 0
    filled = [at for at in range(skip, len(rows)) if any(str(cell).strip() for cell in rows[at])]
    if not filled:
        raise InputError(f"There is no header in {label}. Choose another sheet with --sheet (sheet=).")
    found = find_header([rows[at] for at in filled[:HEAD_ROWS]], expect, file.skip is not None)
    body = filled[found.row + 1 :]
    partition = MemoryPartition(
        Header(found.names, label),
        range(len(body)),
        lambda position: _cells([rows[at][position] for at in body]),
        lambda row: f"row {body[row] + 1} of {label}",
    )
    if body:
        ends = body[-FOOT_ROWS:]
        columns = list(map(_cells, zip(*(rows[at] for at in ends), strict=True)))
        last = Batch(len(ends), columns, lambda row: f"row {ends[row] + 1} of {label}")
        refuse_total(last, lambda at: next(partition.batches([at], len(body))).columns)
    return partition


def _rows(book: Any, name: str, most: int | None = None) -> list[list[Any]]:
    """A sheet's cells. One that is merged down a column has its value in each of those rows."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, nrows=most)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        # A row with nothing else in it is no observation.
        for row in (row for row in rows[top + 1 : bottom + 1] if any(map(text_of, row))):
            row[column : column + 1] = rows[top][column : column + 1]
    # A workbook stores every number as a float.
    return [[int(v) if isinstance(v, float) and v.is_integer() else v for v in row] for row in rows]


def _choose_sheet(book: Any, label: str, file: File, expect: Sequence[str]) -> str:
    """The sheet that was asked for, or else the only visible one with most of the expected columns."""
    names: list[str] = book.sheet_names
    if file.sheet in names or (file.sheet is None and len(names) == 1):
        return str(file.sheet or names[0])
    if str(file.sheet).isdecimal() and 1 <= int(str(file.sheet)) <= len(names):
        return names[int(str(file.sheet)) - 1]
    if file.sheet is not None:
        raise InputError(f"There is no sheet {file.sheet!r} in {label}. Its sheets are {names}.")
    scores = {}
    for sheet in book.sheets_metadata:
        rows = _rows(book, sheet.name, HEAD_ROWS)
        found = find_header(rows, expect, at_top=False).n_expected if rows else -1
        scores[sheet.name] = found, sheet.visible == type(sheet.visible).Visible
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0] >= max(1, len(set(expect))):
        raise InputError(
            f"The sheets {best} of {label} all have these columns. Choose one with --sheet "
            "(in Python, bl.File(path, sheet=...))."
        )
    return best[0]


def _cells(values: Sequence[object]) -> Cells:
    """A column's values as text, in which durations and times of day are numbers of days."""

    def text(value: object) -> str:
        if isinstance(value, time):
            value = datetime.combine(_DAY_ZERO, value) - _DAY_ZERO
        elif durations and isinstance(value, date):
            since = (value if isinstance(value, datetime) else datetime.combine(value, time())) - _DAY_ZERO
            # Excel takes 1900 for a leap year.
            value = since + timedelta(days=since.days >= 60) if since.days < 366 else value
        return text_of(value)

    durations = any(isinstance(value, time | timedelta) for value in values)
    return Cells.of_texts(map(text, values))
