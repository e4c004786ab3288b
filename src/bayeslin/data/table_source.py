"""Rows of a table, with the expressions that a model reads evaluated on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.data.block import LONG_ROWS, Block, Input, On
from bayeslin.data.expression import Expression
from bayeslin.data.gaps import Fills
from bayeslin.data.labels import Labels
from bayeslin.data.source import mapped_fold, screened
from bayeslin.data.table import Chunk, Kind, Location, Request, Table
from bayeslin.data.zones import is_offset, local_name, time_zone, utc_offsets
from bayeslin.errors import InputError

T = TypeVar("T")

# More columns than this are copied into one matrix, so that no later step visits them one by one.
_FEW_COLUMNS = 6


@dataclass(frozen=True)
class Reading:
    """How a model reads a table. The target, weights and counts are expressions."""

    kinds: dict[str, Kind]
    formula: str | None = None
    target: str | None = None
    # Whether the model is one of the target's logarithm.
    log_target: bool = False
    weights: str | None = None
    counts: str | None = None
    # The time zone of calendar functions, and of times that name none.
    zone: str = "UTC"
    # With missing="keep": what stands in for a missing predictor.
    fills: Fills | None = None

    def __post_init__(self) -> None:
        time_zone(self.zone)


def calendar_columns(inputs: Sequence[Input]) -> list[str]:
    """The columns of those inputs whose values depend on the time zone."""
    expressions = (Expression.parse(on) for on, _ in inputs if isinstance(on, str) and "(" in on)
    return list(dict.fromkeys(name for e in expressions if e.uses_calendar for name in e.columns))


def requests_of(inputs: Sequence[Input], reading: Reading) -> list[Request]:
    """The columns from which these inputs are computed."""
    found, marked = list[Request](), list[str]()
    for on, levels in inputs:
        expression = Expression.parse(str(on))
        marked += expression.gap_columns
        if levels and expression.name is not None:
            found.append(Request(expression.name, "text"))
        else:
            names = expression.number_columns + expression.text_columns
            found += [Request(name, reading.kinds.get(name, "number")) for name in names]
    # Any reading of a column shows its gaps.
    read = {name for name, _ in found}
    found += [Request(name, reading.kinds.get(name, "number")) for name in marked if name not in read]
    return list(dict.fromkeys(found))


def typical_rows(inputs: Sequence[Input], reading: Reading, column: str) -> Block:
    """These inputs for the rows of `Fills.varying`."""
    assert reading.fills is not None
    return _Evaluator(inputs, reading, {}, {})(reading.fills.varying(column))


@dataclass(frozen=True, eq=False)
class _Evaluator:
    """Turns a chunk into a block. It goes to the workers, so it holds no data."""

    inputs: Sequence[Input]
    reading: Reading
    # The expressions for those of y, weights and counts that the table holds.
    roles: dict[str, str]
    # The zones of the table's own times, where they need to be compared with the model's.
    zones: dict[str, str]

    @cached_property
    def _plan(self) -> list[tuple[Input, Expression]]:
        return [(wanted, Expression.parse(str(wanted.on))) for wanted in self.inputs]

    @cached_property
    def _computes(self) -> bool:
        numeric = [expression for wanted, expression in self._plan if not wanted.levels]
        return any(e.name is None for e in [*numeric, *map(Expression.parse, self.roles.values())])

    def requests(self) -> list[Request]:
        return requests_of([*self.inputs, *map(Input, self.roles.values())], self.reading)

    def __call__(self, chunk: Chunk, given: dict[str, Array] | None = None) -> Block:
        for name, zone in self.zones.items():
            self._require_same_clock(chunk, name, zone)
        chunk = replace(chunk, labels={name: self._named(name, own) for name, own in chunk.labels.items()})
        chunk = self.reading.fills.filled(chunk) if self.reading.fills else chunk
        columns: dict[str, Array | Labels] = {**chunk.labels, **chunk.numbers}
        numbers: dict[On, Array] = {}
        labels: dict[On, Labels] = {}
        for (on, levels), expression in self._plan:
            if not levels:
                numbers[on] = expression.evaluate(columns, self.reading.zone)
            elif expression.name is None:
                labels[on] = Labels.of(expression.evaluate(columns, self.reading.zone))
            else:
                labels[on] = chunk.labels[expression.name]
        roles = {
            role: Expression.parse(text).evaluate(columns, self.reading.zone)
            for role, text in self.roles.items()
        }
        roles.update(given or {})
        missing = None
        if self._computes:
            # A NaN that an expression makes of good values, such as log(-1), is an error and not a gap.
            missing = np.zeros(chunk.n_rows, bool)
            for values in (*chunk.numbers.values(), *(given or {}).values()):
                missing |= np.isnan(values)
            for levels_read in chunk.labels.values():
                missing |= levels_read.codes < 0
        y = roles.get("y")
        if y is not None and self.reading.log_target and (y <= 0).any():
            row = int((y <= 0).argmax())
            raise InputError(
                f"log({self.reading.target}) needs positive values, but {chunk.locate(row)} has {y[row]:g}. "
                f"Model {self.reading.target} itself, or leave out that row."
            )
        block = Block(numbers, labels, chunk.n_rows, y, roles.get("weights"), roles.get("counts"))
        if len(numbers) > _FEW_COLUMNS and 0 < chunk.n_rows < LONG_ROWS:
            rows = np.array(list(numbers.values()))
            ranges = dict(zip(numbers, zip(rows.min(axis=1), rows.max(axis=1), strict=True), strict=True))
            block = replace(
                block, numbers=dict(zip(numbers, rows, strict=True)), known_ranges=ranges, packed=rows.T
            )
        return screened(block, missing, chunk.locate, refuse_missing=False)

    def _named(self, name: str, labels: Labels) -> Labels:
        """One time is one level, with whichever offset it was written."""
        if self.reading.kinds.get(name) != "date" or labels.levels.dtype.kind != "U":
            return labels
        used, codes = np.unique(labels.codes, return_inverse=True)
        texts = np.append(labels.levels, "")[used].tolist()
        return Labels.named(codes, [local_name(text, self.reading.zone) for text in texts])

    def _require_same_clock(self, chunk: Chunk, name: str, zone: str) -> None:
        """A model that has seen only one offset cannot tell summer time from a neighbouring zone."""
        days, own = chunk.numbers[name], self.reading.zone
        shift = abs(utc_offsets(days, zone) - utc_offsets(days, own))
        if (doubtful := (shift > 0) & (shift <= 3600) & ~np.isnan(days)).any():
            raise InputError(
                f"The model was fitted to times at the offset {own}, but in column {name!r}, "
                f"{chunk.locate(int(doubtful.argmax()))} has another, which may be summer time. Fit it to "
                "times in a named zone, such as Europe/Berlin, or remove the offsets from these times."
            )


@dataclass(frozen=True, eq=False)
class TableSource:
    """Rows of a table. Those with a missing value are left out, and counted.

    `roles` maps "y", "weights" and "counts" to expressions, and `given` maps them to arrays.
    """

    table: Table
    inputs: Sequence[Input]
    reading: Reading
    roles: dict[str, str] = field(default_factory=dict)
    given: dict[str, Array] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def location(self) -> Location:
        return self.table.location

    @cached_property
    def _evaluator(self) -> _Evaluator:
        columns = calendar_columns(self.inputs) if is_offset(self.reading.zone) else []
        zones = {name: zone for name in columns if (zone := self.table.zone(name)) not in (None, "UTC")}
        return _Evaluator(self.inputs, replace(self.reading, formula=None), self.roles, zones)

    def blocks(self, rows: int) -> Iterator[Block]:
        at = n_kept = 0
        for chunk in self.table.chunks(self._evaluator.requests(), rows, self.reading.zone):
            low, at = at, at + chunk.n_rows
            self._require_length(lambda length: length >= at, "more")  # noqa: B023
            given = {r: v[low:at] if v.ndim else np.full(at - low, v) for r, v in self.given.items()}
            yield (block := self._evaluator(chunk, given))
            n_kept += block.n_rows
        self._require_length(lambda length: length == at, f"{at:,}")
        if not n_kept:
            self._refuse_empty_column()
        if not at:
            nothing = Labels(np.empty(0, int), np.empty(0, int))
            names = [request.name for request in self._evaluator.requests()]
            yield self._evaluator(
                Chunk(dict.fromkeys(names, np.empty(0)), dict.fromkeys(names, nothing), 0, str)
            )

    def _require_length(self, fits: Callable[[int], bool], rows: str) -> None:
        for role, values in self.given.items():
            if values.ndim and not fits(len(values)):
                raise InputError(f"{role} has {len(values):,} entries, but the table has {rows} rows.")

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        if self.given:
            return fold(self.blocks(rows))
        requests, counted = self._evaluator.requests(), mapped_fold(partial(_counted, fold), self._evaluator)
        result: T
        n_kept, result = self.table.reduce(
            requests, rows, counted, partial(_merge_counted, merge), threads, self.reading.zone
        )
        if not n_kept:
            self._refuse_empty_column()
        return result

    def _refuse_empty_column(self) -> None:
        """If there is no row to fit because a column has no values, name it. One row may well lack any."""
        if "y" not in {*self.roles, *self.given} or self.table.n_rows < 2:
            return
        requests = self._evaluator.requests()
        empty = dict.fromkeys(name for name, _ in requests)
        for chunk in self.table.chunks(requests, 2**16, self.reading.zone):
            filled = {name for name, values in chunk.numbers.items() if not np.isnan(values).all()}
            filled |= {name for name, labels in chunk.labels.items() if labels.codes.max() >= 0}
            empty = {name: None for name in empty if name not in filled}
        if empty:
            raise InputError(
                f"Column {next(iter(empty))!r} is empty, so there is no complete row. Fill it in, or leave "
                "it out of the model."
            )


def _counted(fold: Callable[[Iterator[Block]], T], blocks: Iterator[Block]) -> tuple[int, T]:
    """The number of rows in the blocks, and `fold` over them."""
    sizes: list[int] = []

    def noted(block: Block) -> Block:
        sizes.append(block.n_rows)
        return block

    result = fold(map(noted, blocks))
    return sum(sizes), result


def _merge_counted(merge: Callable[[T, T], T], a: tuple[int, T], b: tuple[int, T]) -> tuple[int, T]:
    return a[0] + b[0], merge(a[1], b[1])
