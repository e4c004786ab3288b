"""The rows that a question averages over, and the values that their columns take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.api.columns import Column, evaluated
from bayeslin.api.derivative import numeric_columns
from bayeslin.api.effects import with_columns
from bayeslin.api.rows import columns_of, input_rows, table_for
from bayeslin.arrays import Array
from bayeslin.checking import finite_array
from bayeslin.data.block import Block, Input, On
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression, quote
from bayeslin.data.labels import Labels, union
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import Source, per_row, read_all
from bayeslin.data.table_source import TableSource
from bayeslin.data.zones import local_text
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.state import State
from bayeslin.readers.alignment import all_aligned
from bayeslin.readers.tables import open_table

# A number with up to this many distinct values is taken at each of them, unless others are asked for.
FEW_VALUES = 12
_SAMPLE_ROWS, _BLOCK_ROWS = 20_000, 2**15


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """A column and some values of it: `levels`, `numbers`, or both if the model reads it in both ways."""

    name: str
    on: On
    texts: Sequence[str]
    levels: Labels | None = None
    numbers: Array | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def feeds(self, wanted: Input) -> bool:
        """Whether that input is computed from this column."""
        return wanted.on == self.on or Column(_name(self.on)).feeds(wanted.on)


def _name(on: On) -> str | int:
    """A column's name or position, from its key in a block."""
    return (Expression.parse(on).name or on) if isinstance(on, str) else on or 0


def rows_to_average(state: State, data: Any, by: str | int | None, counts: Any) -> Source:
    """The rows that a fit would use, with their columns. A table need not have the target."""
    setup = replace(state.setup, noise=Noise())
    if setup.reading is None:
        if counts is not None:
            raise InputError("counts= needs a model that names its columns. Repeat the rows instead.")
        return input_rows(setup, data)
    reading, table = setup.reading, table_for(setup, data)
    source = input_rows(setup, table)
    assert isinstance(source, TableSource)
    known = {"y": reading.target, "weights": reading.weights, "counts": reading.counts}
    roles = {role: on for role, on in known.items() if on and set(columns_of([on])) <= set(table.names)}
    source = replace(source, roles=roles)
    if isinstance(counts, str):
        source = replace(source, roles=roles | {"counts": quote(counts)})
    elif counts is not None:
        values = per_row("counts", all_aligned({"counts": counts}, table.index)["counts"], None)
        assert values is not None
        source = replace(source, given={"counts": values})
    read = columns_of([on for on, _ in source.inputs])
    if isinstance(by, str) and by not in read and not _level_input(state, by):
        source = replace(source, inputs=(*source.inputs, Input(quote(table.resolve(by)), levels=True)))
    return with_columns(source)


def _level_input(state: State, text: str) -> str | None:
    """The input that is read as levels and spelled like this, with or without C()."""
    bare = "".join(text.split())
    found = (on for on, levels in state.setup.basis.inputs if levels and isinstance(on, str))
    return next(
        (on for on in found if bare in (own := "".join(on.split()), f"C({own})", f"factor({own})")), None
    )


@dataclass(frozen=True, eq=False)
class Population:
    """What a first pass finds. Numbers are keyed as in a block."""

    state: State
    source: Source
    sample: Block
    levels: dict[On, Array]
    means: dict[On, float]
    # Each number's distinct values, or more than `FEW_VALUES` of them.
    distinct: dict[On, Array]

    @staticmethod
    def of(state: State, source: Source) -> "Population":
        levels: dict[On, Array] = {}
        distinct: dict[On, Array] = {}
        sums: dict[On, float] = {}
        totals: dict[On, float] = {}

        def noted() -> Iterator[Block]:
            for block in (block for block in source.blocks(_BLOCK_ROWS) if block.n_rows):
                for on, labels in block.labels.items():
                    levels[on] = union(labels.present(), levels.get(on, labels.present()))
                for column in _columns(state, block):
                    values, seen = column.values(block), distinct.get(column.on, np.empty(0))
                    counts = block.each_count * column.known(block)
                    totals[column.on] = totals.get(column.on, 0) + float(counts.sum())
                    sums[column.on] = sums.get(column.on, 0) + float(counts @ values)
                    if len(seen) <= FEW_VALUES:
                        distinct[column.on] = np.union1d(seen, values)[: FEW_VALUES + 1]
                yield block

        sample = sample_rows(noted(), _SAMPLE_ROWS)
        if not sample.n_rows:
            raise InputError(
                "There is no complete row to average over. If only the target is missing, drop its column."
            )
        means = {on: total / (totals[on] or 1) for on, total in sums.items()}
        return Population(state, source, sample.block, levels, means, distinct)

    def blocks(self) -> Iterator[Block]:
        rows = max(256, min(_BLOCK_ROWS, 2**21 // (self.state.setup.basis.nonzeros + 1)))
        return (block for block in self.source.blocks(rows) if block.n_rows)

    def on(self, key: Any) -> On:
        """The key in a block of the column that the caller names."""
        features, known = self.state.setup.features or (), [*self.levels, *self.means]
        if isinstance(key, str | int) and not isinstance(key, bool):
            found: list[On] = [features.index(key) if key in features else key]
            if isinstance(key, str) and self.state.setup.reading:
                found = [quote(key), _level_input(self.state, key)]
            for on in found:
                if on is not None and on in known:
                    return on
        shown = ", ".join(repr(_name(on)) for on in list(dict.fromkeys(known))[:20])
        raise InputError(f"The model reads no column {key!r}. Its columns are: {shown or 'none'}.")

    def column(self, on: On) -> Column:
        return Column(_name(on), self.state.setup.zone)

    def _kind(self, on: On) -> str | None:
        return self.state.setup.kinds.get(str(_name(on)))

    def is_factor(self, on: On) -> bool:
        return on in self.levels or self._kind(on) == "boolean"

    def axis(self, on: On, at: Any = None) -> ColumnValues:
        """The column at the values `at`, or else at its levels, its few values or its quartiles."""
        name, features = _name(on), self.state.setup.features
        name = name if isinstance(name, str) else features[name] if features else f"x{name}"
        if at is not None and not (np.ndim(at := np.atleast_1d(at)) == 1 and len(at)):
            raise InputError(f"at must be a list of values of {name!r}.")
        if on in self.levels:
            return self._level_axis(name, on, at)
        if at is not None:
            numbers = _read_numbers(self.state, name, on, at)
        elif len(numbers := self.distinct[on]) > FEW_VALUES:
            numbers = self.quantiles(on, [0.25, 0.5, 0.75])
            numbers = numbers if len(numbers) > 1 else self.quantiles(on, [0, 0.5, 1])
        return ColumnValues(name, on, [self._text(on, value) for value in numbers.tolist()], numbers=numbers)

    def _text(self, on: On, value: float) -> str:
        if self._kind(on) == "date":
            return local_text(value, self.state.setup.zone)
        return str(bool(value)) if self._kind(on) == "boolean" else f"{value:.12g}"

    def quantiles(self, on: On, shares: Sequence[float]) -> Array:
        """The distinct values among these quantiles of the sample."""
        rows = self.sample.take(self.column(on).known(self.sample))
        return np.unique(
            np.quantile(self.column(on).values(rows), shares, weights=rows.counts, method="inverted_cdf")
        )

    def _level_axis(self, name: str, on: On, at: Array | None) -> ColumnValues:
        known = self.state.setup.basis.known_levels().get(on, self.levels[on])
        labels = Labels(self.state.setup.basis.level_order(on, known), known) if at is None else Labels.of(at)
        if (labels.codes < 0).any():
            raise InputError(f"at has a missing value. Give levels of {name!r}.")
        texts = labels.levels[labels.codes].astype(str)
        numbers = _read_numbers(self.state, name, on, texts) if on in self.means else None
        return ColumnValues(name, on, texts.tolist(), labels, numbers)

    def setting(self, block: Block, axis: ColumnValues, positions: Array | int) -> Block:
        """The rows with the axis's column at these positions among its values: one for all, or one each."""
        positions = np.broadcast_to(positions, block.n_rows)
        numbers, labels = dict(block.numbers), dict(block.labels)
        if (gap := gap_of(axis.name)) in numbers:
            numbers[gap] = np.zeros(block.n_rows)
        if axis.levels is not None:
            labels[axis.on] = axis.levels[positions]
        block = Block(numbers, labels, block.n_rows)
        if axis.numbers is not None and self.column(axis.on).on != axis.on:
            # An expression, which the report may ask about as if it were a column.
            numbers[axis.on] = axis.numbers[positions]
        elif axis.numbers is not None:
            block = self.column(axis.on).moved(block, axis.numbers[positions])
        elif isinstance(axis.on, str):
            # Comparisons with text, such as I(g == "a").
            for on in [on for on in numbers if axis.feeds(Input(on))]:
                numbers[on] = evaluated(str(on), block, self.state.setup.zone)
        for on in [on for on in labels if isinstance(on, str) and on != axis.on and axis.feeds(Input(on))]:
            labels[on] = Labels.of(evaluated(on, block, self.state.setup.zone))
        for wanted, values in block.numbers.items():
            if values.ndim == 1 and axis.feeds(Input(wanted)) and not np.isfinite(values).all():
                text = axis.texts[positions[np.isfinite(values).argmin()]]
                raise InputError(
                    f"{wanted} has no value where {axis.name} is {text}. Give other values in at=."
                )
        return block

    def present(self, axis: ColumnValues) -> ColumnValues:
        """Those levels that some row has: first the axis's own, in their order, then any new ones."""
        assert axis.levels is not None
        levels = self.levels[axis.on]
        known = axis.levels.positions(levels)
        order = np.append(known[known >= 0], np.setdiff1d(np.arange(len(levels)), known))
        return ColumnValues(axis.name, axis.on, levels[order].astype(str).tolist(), Labels(order, levels))

    def outside(self, axis: ColumnValues) -> Array:
        """Which of the axis's values lie beyond the fitted range."""
        block = self.setting(self.sample.take(np.zeros(len(axis), int)), axis, np.arange(len(axis)))
        numbers = {on: values for on, values in block.numbers.items() if axis.feeds(Input(on))}
        return self.state.tally.census.survey.outside(Block(numbers, {}, len(axis)))

    def balanced_axes(self) -> list[ColumnValues]:
        """Emmeans' grid: a factor or a two-valued number at each value, and other numbers at their mean.

        Numbers come first, so that they do not undo levels that are computed from them, as in C(month(t)).
        """
        axes = [
            self.axis(on)
            if len(self.distinct[on]) == 2
            else ColumnValues(str(_name(on)), on, [f"{mean:g}"], numbers=np.array([mean]))
            for on, mean in self.means.items()
            if on not in self.levels
        ]
        return axes + [self.axis(on) for on in self.levels]


def _read_numbers(state: State, name: str, on: On, values: Array) -> Array:
    """Values read as the model reads their column, so that dates and booleans may be given as text."""
    if (reading := state.setup.reading) is None:
        return finite_array("at", values, (1,))
    block = read_all(TableSource(open_table({name: values}), [Input(on)], reading))
    if block.n_rows < len(values):
        raise InputError(f"at has a missing value. Give values of {name!r}.")
    return block.vector(on)


def _columns(state: State, block: Block) -> list[Column]:
    """The columns of which the block's numbers are made."""
    if state.setup.reading is None:
        return [Column(key) for key in numeric_columns(state)]
    return [Column(name) for on in block.numbers if (name := Expression.parse(str(on)).name)]
