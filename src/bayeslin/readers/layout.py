"""Where the data are in a file or a sheet: below the header, and above any row of totals."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslin.data.cells import text_of
from bayeslin.errors import InputError
from bayeslin.readers.arrow import Column, cells_of
from bayeslin.readers.names import is_value, loosely
from bayeslin.readers.numerals import parse_number
from bayeslin.readers.partition import Batch

# The header is looked for in this many rows.
HEAD_ROWS = 100
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class HeaderRow(NamedTuple):
    row: int
    names: list[str]
    # How many of the expected names it has.
    n_expected: int = 0
    # Whether it holds only words, and the next row is as wide and holds values.
    heads_values: bool = False
    # Whether it was written as a comment, after a #.
    commented: bool = False


def find_header(
    rows: Sequence[Sequence[object]],
    expect: Sequence[str],
    at_top: bool,
    spaces: bool = False,
    widths: Sequence[int] | None = None,
) -> HeaderRow:
    """The first row that has most of the expected names and stands above values; or with `at_top`, the first.

    `spaces` says that spaces separate the cells, and `widths` how many each row was written with.
    """
    wanted = set(map(loosely, expect))
    filled = ((at, [text_of(cell).strip() for cell in row]) for at, row in enumerate(rows))
    filled = ((at, cells[: widths[at]] if widths else cells) for at, cells in filled if any(cells))
    best, rank, (at, names) = HeaderRow(0, [""]), (-1, False, 0), next(filled, (0, []))
    while names:
        following = next(filled, (0, []))
        below, first, commented = following[1], names[0], False
        if first == "#" and (spaces or len(names) == len(below) + 1):
            names, commented = names[1:] or [""], True
        elif first.startswith("#") and loosely(first) not in wanted:
            commented = loosely(first[1:]) in wanted or bool(re.fullmatch(r"# \S+", first))
            names = [first[1:].strip(), *names[1:]] if commented else names
        found = len(wanted.intersection(map(loosely, names)))
        width = max((place + 1 for place, name in enumerate(names) if name), default=0)
        heads = len(names) == len(below) > 1 and any(map(is_value, below)) and not any(map(is_value, names))
        heads = heads and not any(below[width:])
        # A title may be a column's name as well, so failing that, the wider row wins.
        repeated = at > best.row + 1 and set(names) == set(best.names)
        if (own := (found, heads, 0 if heads else width)) > rank and not repeated:
            best, rank = HeaderRow(at, names, found, heads, commented), own
        if at_top or (heads and found == len(wanted)):
            break
        at, names = following
    return best


def refuse_total(last: Batch, column: Callable[[int], Iterable[Column]]) -> None:
    """Refuse a last row that is called a total, and is one, since it would be fitted as an observation.

    `last` holds the table's last rows, and `column(position)` reads all of a column.
    """
    row = [cells_of(values[last.n_rows - 1 :]).text(0) for values in last.columns]
    if (label := next(filter(_TOTAL.fullmatch, row), None)) is None:
        return
    for position, text in enumerate(row):
        for mark in ".,":
            if not (total := parse_number(text, mark)):
                continue
            above, count = -total, -1
            for cells in map(cells_of, column(position)):
                numbers = np.array([parse_number(text.strip(), mark) for text in cells.texts], float)
                above += float(np.nansum(numbers * cells.counts()))
                count += int(cells.counts()[~np.isnan(numbers)].sum())
            is_mean = label.lower().startswith(("av", "me"))
            if count > 1 and math.isclose(total, above / (count if is_mean else 1), rel_tol=1e-3):
                raise InputError(
                    f"The last row, {last.locate(last.n_rows - 1)}, is marked {label!r} and summarises the "
                    "rows above it. Delete it, or rename it if it is an observation."
                )
