"""Where the data are in a file or a sheet: below the header, and above any row of totals."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from statistics import median_low
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.cells import Cells, text_of
from bayeslin.errors import InputError
from bayeslin.readers.arrow import Column, cells_of
from bayeslin.readers.names import is_value, loosely
from bayeslin.readers.numerals import parse_number
from bayeslin.readers.partition import Batch

# The header is looked for in this many of the first rows, and a total in this many of the last.
HEAD_ROWS, FOOT_ROWS = 100, 10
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
    texts = [[text_of(cell).strip() for cell in row] for row in rows]
    filled = ((at, cells[: widths[at]] if widths else cells) for at, cells in enumerate(texts) if any(cells))
    best, rank, (at, names) = HeaderRow(0, [""]), (-1, False, 0), next(filled, (0, []))
    # Notes above the table may name a column too, but are narrower than most rows.
    usual = median_low([_extent(cells) for cells in texts if any(cells)] or [0])
    while names:
        following = next(filled, (0, []))
        below, first, commented = following[1], names[0], False
        if first == "#" and (spaces or len(names) == len(below) + 1):
            names, commented = names[1:] or [""], True
        elif first.startswith("#") and loosely(first) not in wanted:
            commented = loosely(first[1:]) in wanted or bool(re.fullmatch(r"# \S+", first))
            names = [first[1:].strip(), *names[1:]] if commented else names
        found = len(wanted.intersection(map(loosely, names)))
        width = _extent(names)
        heads = len(names) == len(below) > 1 and any(map(is_value, below)) and not any(map(is_value, names))
        heads = heads and not any(below[width:]) and width >= usual
        # A title may be a column's name as well, so failing that, the wider row wins.
        repeated = at > best.row + 1 and set(names) == set(best.names)
        if (own := (found, heads, 0 if heads else width)) > rank and not repeated:
            best, rank = HeaderRow(at, names, found, heads, commented), own
        if at_top or (heads and found == len(wanted)):
            break
        at, names = following
    return best


def _extent(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1]), 0)


def refuse_total(last: Batch, column: Callable[[int], Iterable[Column]]) -> None:
    """Refuse a row near the end that is called a total, and is one. It would be fitted as an observation.

    `last` holds the table's last rows, and `column(position)` reads all of a column.
    """
    last = last.cut(max(last.n_rows - FOOT_ROWS, 0), last.n_rows)
    ends = list(map(cells_of, last.columns))
    for row in range(last.n_rows):
        if (label := next((t for cells in ends if _TOTAL.fullmatch(t := cells.text(row))), None)) is None:
            continue
        for (position, cells), mark in product(enumerate(ends), ".,"):
            if not (total := parse_number(cells.text(row), mark)):
                continue
            whole = sum(_sum_and_count(cells_of(own), mark) for own in column(position))
            above, count = whole - _sum_and_count(cells[row:], mark)
            is_mean = label.lower().startswith(("av", "me"))
            if count > 1 and math.isclose(total, above / (count if is_mean else 1), rel_tol=1e-3):
                raise InputError(
                    f"The row at {last.locate(row)} is marked {label!r} and summarises the rows above it. "
                    "Delete it, or rename it if it is an observation."
                )


def _sum_and_count(cells: Cells, mark: str) -> Array:
    numbers, counts = (
        np.array([parse_number(text.strip(), mark) for text in cells.texts], float),
        cells.counts(),
    )
    return np.array([np.nansum(numbers * counts), counts[~np.isnan(numbers)].sum()])
