"""Whether a table is a series or a panel, and if so by which time and which groups."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.wandering import usual_step
from bayeslin.data.block import Block, concatenate
from bayeslin.data.durations import YEAR
from bayeslin.data.expression import Expression
from bayeslin.data.table import Request
from bayeslin.selection.automatic.columns import Predictor, SearchData, values_of

# Of a longer table, only the latest rows with this many cells are held.
_HELD_CELLS = 2**23
# A series has at least this many times, and so has a panel's average group.
_FEWEST_TIMES = 4
# The share of the rows that must be alone at their time and in their group, which allows a few repeats.
_ALONE = 0.95
# A series with covariates, or a panel's average group, must have a row at this share of its steps.
_FILLED = 0.25
# Pairs of columns are tried as a panel's groups among this many columns with the fewest levels.
_MOST_PAIRED = 6
_TIME_NAMES = "t|time|date|period|year|yr|quarter|month|week|day|hour"
_PARTS_OF_YEAR = {"month|mon|mo": 12, "quarter|qtr|q": 4}


class Clock(NamedTuple):
    """A time: as a formula spells it, and the columns that it is made of."""

    text: str
    # Whether it counts days, as dates do. Otherwise it counts years, or cycles as R's time() does.
    dated: bool
    columns: tuple[str, ...]
    # For a year and its month or quarter: how many of those a year has.
    parts: int = 0

    @property
    def year(self) -> float:
        return YEAR if self.dated else 1.0

    def times(self, block: Block) -> Array:
        first = block.vector(self.columns[0])
        return first + (block.vector(self.columns[1]) - 1) / self.parts if self.parts else first


@dataclass(frozen=True, eq=False)
class Layout:
    """`block` holds the rows that have a time and a target, and `series` numbers each one's group."""

    clock: Clock
    groups: tuple[str, ...]
    covariates: Sequence[Predictor]
    block: Block
    series: Array
    # The usual gap between times, and the length of time that the whole table covers.
    step: float
    span: float


def layout_of(sample: SearchData) -> Layout | None:
    """That of the time with the most values among those that, with any groups, tell the rows apart."""
    for clock in _clocks(sample):
        block = _rows(sample, clock)
        distinct, places = np.unique(clock.times(block), return_inverse=True)
        if len(distinct) < _FEWEST_TIMES:
            continue
        step, sampled = usual_step(distinct), clock.times(sample.block)
        others = [c for c in sample.columns if c.text in {*block.numbers, *block.labels} - {*clock.columns}]
        others = [column for column in others if column.kept or not _tells_time(column, sampled)]
        span = max(distinct[-1], np.nanmax(sampled)) - min(distinct[0], np.nanmin(sampled))
        n_steps = (distinct[-1] - distinct[0]) / step + 1
        for groups, series in _groupings(others, block):
            n_series, n_cells = series.max() + 1, len(np.unique(series * len(distinct) + places))
            filled = n_cells >= n_series * max(_FILLED * n_steps, _FEWEST_TIMES)
            # With nothing but a time to go by, any table is a series.
            if (n_cells >= _ALONE * block.n_rows and filled) or not others:
                covariates = [column for column in others if column.text not in groups]
                return Layout(clock, groups, covariates, block, series, step, float(span))
    return None


def _clocks(sample: SearchData) -> list[Clock]:
    found: list[tuple[float, Clock]] = []
    for column in sample.columns:
        if column.kind == "date" or (column.kind == "number" and (_are_years(column) or _is_time(column))):
            found.append((column.distinct, Clock(column.text, column.kind == "date", (column.text,))))
    for (_, year), other in itertools.product(list(found), sample.columns):
        for names, parts in _PARTS_OF_YEAR.items():
            named = other.kind == "number" and re.fullmatch(names, other.text, re.IGNORECASE)
            if named and not year.dated and set(other.values.tolist()) == set(range(1, parts + 1)):
                text = f"{year.text} + ({other.text} - 1)/{parts}"
                clock = Clock(text, False, (year.text, other.text), parts)
                if not (sample.block.vector(year.text) % 1 > 0).any():
                    # A single column that tells as much comes first.
                    found.append((len(np.unique(clock.times(sample.block))) - 0.5, clock))
    return [clock for _, clock in sorted(found, key=lambda pair: -pair[0])]


def _are_years(column: Predictor) -> bool:
    """Whether it looks like calendar years, whole or decimal: at even steps with few gaps, or so named."""
    years = np.unique(column.values[~np.isnan(column.values)])
    if len(years) < 2 or not 1500 <= years[0] < years[-1] <= 2200:
        return False
    gaps = np.diff(years)
    step = float(np.median(gaps))
    even = np.mean(abs(gaps - step) < step / 8) >= 0.75
    return step <= 10 and bool(even or re.fullmatch(_TIME_NAMES, column.text, re.IGNORECASE))


def _is_time(column: Predictor) -> bool:
    """Whether it is named as a time, and has one row at each of some even steps. These may be a sample."""
    if column.distinct < max(len(column.values), 3) or not re.fullmatch(
        _TIME_NAMES, column.text, re.IGNORECASE
    ):
        return False
    gaps = np.diff(np.sort(column.values))
    steps = gaps / np.quantile(gaps, 0.1)
    return bool((abs(steps - np.maximum(np.rint(steps), 1)) < 1 / 8).all())


def _tells_time(column: Predictor, times: Array) -> bool:
    """Whether the column is another clock, such as a year beside a date. A curve in it would not forecast."""
    if column.kind != "number":
        return column.kind == "date"
    known = ~np.isnan(column.values + times)
    values, times = column.values[known], times[known]
    changes = np.diff(values[np.argsort(times, kind="stable")])
    # One change is an event, such as a new law. A count or a year changes by the same amount each time.
    changes, gaps = changes[changes != 0], np.diff(np.unique(times))
    if len(changes) < 2 or abs(np.sign(changes).sum()) < len(changes):
        return False
    rates = [changes, changes / gaps] if len(gaps) == len(changes) else [changes]
    return any(np.mean(abs(own / np.median(own) - 1) < 1 / 8) >= 0.75 for own in rates)


def _groupings(columns: Sequence[Predictor], block: Block) -> Iterator[tuple[tuple[str, ...], Array]]:
    """No groups, then each column that could name them, then pairs of those: with each row's group."""
    yield (), np.zeros(block.n_rows, int)
    codes = {}
    for column in sorted(columns, key=lambda column: (column.distinct, column.kind != "text")):
        values = values_of(block, column.text)
        if column.kind == "text" or (values % 1 == 0).all():
            codes[column.text] = np.unique(values, return_inverse=True)[1]
            yield (column.text,), codes[column.text]
    for a, b in itertools.combinations(list(codes)[:_MOST_PAIRED], 2):
        yield (a, b), np.unique(codes[a] * block.n_rows + codes[b], return_inverse=True)[1]


def _rows(sample: SearchData, clock: Clock) -> Block:
    """The table's rows with a time and a target, gaps and all. A sample would not show that times repeat."""
    texts = [sample.target, *(column.text for column in sample.columns)]
    names = {text: name for text in texts if (name := Expression.parse(text).name) is not None}
    requests = [Request(name, sample.kinds[name]) for name in names.values()]
    most, held = _HELD_CELLS // len(texts), list[Block]()
    for chunk in sample.table.chunks(requests, 2**16):
        numbers = {text: chunk.numbers[name] for text, name in names.items() if name in chunk.numbers}
        labels = {text: chunk.labels[name] for text, name in names.items() if name in chunk.labels}
        block = Block(dict(numbers.items()), dict(labels.items()), chunk.n_rows, numbers[sample.target])
        held.append(block.take(~np.isnan(clock.times(block) + block.target)))
        if sum(own.n_rows for own in held) > 2 * most:
            whole = concatenate(held)
            held = [whole.take(np.argsort(clock.times(whole), kind="stable")[-most:])]
    return concatenate(held)
