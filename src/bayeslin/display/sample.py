"""A bounded sample of the rows, seen as the variables that a person would put on an axis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeslin.api.columns import Column
from bayeslin.api.effects import with_columns
from bayeslin.api.model import Posterior
from bayeslin.api.rows import training_rows
from bayeslin.api.summary import name_of
from bayeslin.arrays import Array
from bayeslin.bases.basis import matrix_of
from bayeslin.caching import cached_property
from bayeslin.checks.residuals import Residuals, residuals_of, state_of
from bayeslin.data.block import Block, Input, On, concatenate
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression, quote
from bayeslin.data.labels import Labels, union
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import HeldSource
from bayeslin.data.zones import local_to_utc, utc_to_local
from bayeslin.errors import InputError
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census
from bayeslin.posterior import predictive
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.functions import function_at, mean_coefficients, mean_of
from bayeslin.questions.population import Population

MOST_ROWS = 5000
# An input array with more columns than this is not drawn column by column.
_MOST_COLUMNS = 50


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, or an expression that no one column explains. Levels are held as positions in `levels`."""

    name: str
    values: Array
    low: float
    high: float
    dated: bool = False
    levels: Array | None = None
    # What to call each value, if it has only a few: its levels, or False and True.
    names: Sequence[str] | None = None
    # Its key in a block, and the time zone in which its dates are shown.
    on: On = None
    zone: str = "UTC"
    # A mask of the rows in which it has a value of its own, and not one that fills a gap.
    known: Array = field(kw_only=True)
    # Whether it marks another column's gaps.
    marks_gaps: bool = False

    @cached_property
    def crowded(self) -> bool:
        """Whether the middle half of the rows lies within a fifteenth of the range."""
        low, high = np.quantile(self.values, [0.25, 0.75])
        return not self.dated and bool(0 < high - low < (self.high - self.low) / 15)

    @cached_property
    def skewed(self) -> bool:
        """Whether it is never negative, and its greatest value is over 15 times its median."""
        return not self.dated and self.low >= 0 and bool(0 < 15 * np.median(self.values) < self.high)

    @cached_property
    def typical(self) -> float:
        """The mean, or the commonest level."""
        if self.names is None:
            return float(self.values.mean())
        return 0 if self.marks_gaps else int(np.bincount(self.values.astype(int)).argmax())

    def grid(self, size: int) -> Array:
        """Even steps, of which half go where the rows are if those are crowded."""
        if self.names is not None:
            return np.arange(len(self.names))
        n_placed = size // 2 if self.crowded or self.skewed else 0
        placed = np.quantile(self.values, np.linspace(0, 1, n_placed + 2)[1:-1])
        return np.sort(np.append(np.linspace(self.low, self.high, size - n_placed), placed))

    def on_clock(self, values: Array) -> Array:
        """Times as days by the zone's clocks, and other values as they are."""
        return utc_to_local(values, self.zone) if self.dated else values

    def from_clock(self, values: Array) -> Array:
        return local_to_utc(values, self.zone) if self.dated else values

    def dates(self, days: Array) -> Array:
        """Times as the zone's clocks show them."""
        return np.round(utc_to_local(days, self.zone) * 86_400_000).astype(np.int64).astype("M8[ms]")

    def text(self, value: float) -> str:
        if self.names is not None:
            return self.names[int(value)]
        if self.dated:
            unit = "M8[D]" if self.high - self.low > 30 else "M8[m]"
            return str(self.dates(np.array(value)).astype(unit)).replace("T", " ")
        span = self.high - self.low
        digits = 3 + (max(0, int(np.log10(abs(value) / span) + 1)) if span and value else 0)
        text = np.format_float_positional(value, digits, fractional=False, trim="-")
        # Years have no comma.
        return (f"{float(text):,.15g}" if abs(value) >= 1e4 else text).replace("-", "−")


@dataclass(frozen=True, eq=False)
class Sample:
    state: State
    block: Block
    # As many rows again, but consecutive ones, for what depends on their order.
    head: Block
    # A larger sample, since the error of an average over it is not in the average's interval.
    averaged: Block
    # How many complete rows there are in all, and their totals and ranges.
    total: int
    census: Census

    @staticmethod
    def of(
        fit: Posterior, data: Any, y: Any = None, weights: Any = None, counts: Any = None, entries: int = 0
    ) -> "Sample":
        """`entries` is how many entries of the design may be averaged, if more than those that are drawn."""
        state = state_of(fit)
        source = with_columns(training_rows(state.setup, data, y, weights, counts))
        cells = state.tally.census.survey.n_numbers + 1
        rows = max(256, min(2**17, 2**23 // cells))
        size, census, head = min(MOST_ROWS, rows), Census(), list[Block]()

        def blocks() -> Iterator[Block]:
            nonlocal census
            for block in source.blocks(rows):
                if (room := size - sum(own.n_rows for own in head)) > 0:
                    head.append(concatenate([block.take(slice(room))]))
                census = census.merge(Census.of(state.setup, block))
                yield block

        affordable = entries // (state.setup.basis.nonzeros + 1)
        large = sample_rows(blocks(), max(size, min(rows, affordable)))
        if not large.n_rows:
            raise InputError("The data has no complete rows, so there is nothing to show.")
        drawn = large.smallest(size).block
        return Sample(state, drawn, concatenate(head), large.block, large.n_rows, census)

    @property
    def is_fitted(self) -> bool:
        """Whether the rows have the targets that the fit saw."""
        return self.state.tally.census.has_same_targets(self.census)

    def diagnose(self, block: Block) -> Residuals:
        """The residuals of `block` or `head`."""
        return residuals_of(self.state, block, self.is_fitted, whole=block.n_rows == self.total)

    @property
    def label(self) -> str:
        n_rows = self.block.n_rows
        return "data" if n_rows == self.total else f"{n_rows:,} of {self.total:,} rows"

    @cached_property
    def population(self) -> Population:
        return Population.of(self.state, HeldSource(self.averaged))

    @cached_property
    def coefficients(self) -> Array:
        return mean_coefficients(self.state)

    @cached_property
    def residuals(self) -> Array:
        """The modelled target less the function's mean."""
        pieces = self.block.split(self.state.plan.prediction_rows)
        fitted = [mean_of(self.state, self.coefficients, function_at(self.state, piece)) for piece in pieces]
        return np.asarray(self.state.setup.noise.modelled(self.block) - np.concatenate(fitted))

    def predict(self, block: Block, noise: bool) -> Distribution:
        return predictive.predict(self.state, HeldSource(block), noise)

    def _width(self) -> int:
        return int(self.block.numbers[None].shape[1]) if None in self.block.numbers else 0

    def _keys(self, wanted: Input) -> list[Input]:
        on, levels = wanted
        if levels or isinstance(on, int):
            return [wanted]
        if on is None:
            return [Input(j) for j in range(self._width() * (self._width() <= _MOST_COLUMNS))]
        expression = Expression.parse(on)
        plain = len(expression.columns) == 1 and not (
            expression.dates or expression.text_columns or expression.gap_columns
        )
        if not plain:
            return [wanted]
        # A boolean that is read both as a number and as levels, as in b + s(x, by=b), is one variable.
        name = expression.columns[0]
        boolean = self.state.setup.kinds.get(name) == "boolean"
        return [Input(quote(name), boolean and quote(name) in self.block.labels)]

    def _variable(self, key: Input) -> Variable:
        on, setup = key.on, self.state.setup
        name = name_of(on) if isinstance(on, str) else self._array_name(on)
        known = Column(name).known(self.block)
        if key.levels:
            labels = self.block.labels[on]
            levels = union(setup.basis.known_levels().get(on, labels.present()), labels.present())
            order = setup.basis.level_order(on, levels)
            values, levels = np.argsort(order)[labels.positions(levels)], levels[order]
            names = levels.astype(str).tolist()
            return Variable(name, values, 0, len(levels) - 1, levels=levels, names=names, on=on, known=known)
        if on in self.block.numbers:
            values, (low, high) = self.block.vector(on), self.census.survey.ranges[on]
        else:
            assert isinstance(on, int), "only an array's columns lie inside another input"
            values = matrix_of(self.block, None)[:, on]
            low, high = (ends[on] for ends in self.census.survey.ranges[None])
        kind = setup.kinds.get(name)
        variable = Variable(
            name, values, float(low), float(high), kind == "date", on=on, zone=setup.zone, known=known
        )
        if on in [gap_of(column) for column in setup.fillable]:
            return replace(variable, names=["False", "True"], marks_gaps=True)
        return replace(variable, names=["False", "True"]) if kind == "boolean" else variable

    def _array_name(self, on: int | None) -> str:
        if features := self.state.setup.features:
            return features[on or 0]
        return "x" if on is None or self._width() == 1 else f"x{on}"

    @cached_property
    def _variables(self) -> dict[Input, list[Variable]]:
        keys = {wanted: self._keys(wanted) for wanted in self.state.setup.inputs}
        made = {key: self._variable(key) for key in {key for own in keys.values() for key in own}}
        return {wanted: [made[key] for key in own] for wanted, own in keys.items()}

    def variables(self, inputs: Sequence[Input]) -> list[Variable] | None:
        """What these inputs are computed from, or None if that is too much to draw."""
        found = [self._variables[wanted] for wanted in inputs]
        return list(dict.fromkeys(variable for own in found for variable in own)) if all(found) else None

    @cached_property
    def predictors(self) -> list[Variable]:
        """All that the model reads, apart from where it has gaps; none if that is too much to draw."""
        return [own for own in self.variables(self.state.setup.inputs) or () if not own.marks_gaps]

    def at(self, given: Mapping[Variable, Array], inputs: Sequence[Input] | None = None) -> Block:
        """Rows with these values, and with every other variable at its typical one."""
        n_rows = max(map(len, given.values()), default=1)
        numbers: dict[On, Any] = {}
        labels: dict[On, Labels] = {}
        for wanted in self.state.setup.inputs if inputs is None else inputs:
            on, variables = wanted.on, self._variables[wanted]
            columns = [np.broadcast_to(given.get(v, v.typical), n_rows).astype(float) for v in variables]
            if (levels := variables[0].levels) is not None and wanted.levels:
                labels[on] = Labels(columns[0].astype(int), levels)
            elif levels is not None:
                by_level = np.zeros(len(levels))
                by_level[variables[0].values] = self.block.vector(on)
                numbers[on] = by_level[columns[0].astype(int)]
            elif on is None:
                numbers[on] = np.column_stack(columns)
            elif isinstance(on, str) and self._keys(wanted) != [wanted]:
                column = {variables[0].name: columns[0]}
                numbers[on] = Expression.parse(on).evaluate(column, self.state.setup.zone)
            else:
                numbers[on] = columns[0]
        block = Block(numbers, labels, n_rows)
        # An expression such as 1/x may have no value between two rows.
        kept = np.ones(n_rows, bool)
        for values in numbers.values():
            kept &= np.isfinite(values.reshape(n_rows, -1)).all(axis=1)
        return block if kept.all() else replace(block.take(kept), kept=kept)
