"""What a formula takes from all the rows of its first table: means, sds and quantiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, Input
from bayeslin.data.expression import Expression
from bayeslin.data.table import Table
from bayeslin.data.table_source import Reading, TableSource, calendar_columns
from bayeslin.errors import InputError
from bayeslin.memory import require_memory

T = TypeVar("T")
# A count, a mean and a sum of squared deviations.
_Moments = tuple[float, float, float]


@dataclass(frozen=True)
class ColumnSummaries:
    """As in R, each summary uses every row that has the value, whatever its other columns lack."""

    table: Table
    _known: dict[str, _Moments] = field(default_factory=dict)

    def frozen(self, expression: Expression) -> str:
        """The expression's text, with numbers for its means and sds."""
        return expression.frozen(self._moments).text

    def quantiles(self, text: str, probabilities: Array) -> Array:
        """Exact ones, interpolated as by R's default. The column is held in memory for this."""
        require_memory(
            3 * self.table.n_rows, f"Finding the quantiles of {text}", "Give the knots, or use s()."
        )
        parts = self._reduce(text, _columns_of, list.__add__)
        _require_values(text, sum(map(len, parts)))
        return np.asarray(np.quantile(np.concatenate(parts), probabilities))

    def _moments(self, text: str) -> _Moments:
        if text not in self._known:
            self._known[text] = self._reduce(text, _moments_of, _pooled)
        _require_values(text, self._known[text][0])
        return self._known[text]

    def _reduce(self, text: str, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T]) -> T:
        inputs = [Input(text)]
        kinds = {name: self.table.kind(name) for name in Expression.parse(text).columns}
        zone = next(filter(None, map(self.table.zone, calendar_columns(inputs))), "UTC")
        return TableSource(self.table, inputs, Reading(kinds, zone=zone)).reduce(2**16, fold, merge, True)


def _require_values(text: str, count: float) -> None:
    if not count:
        raise InputError(f"{text!r} is missing in every row. Fill it in, or leave it out of the model.")


def _columns(blocks: Iterator[Block]) -> Iterator[Array]:
    return (block.vector(on) for block in blocks if block.n_rows for on in block.numbers)


def _columns_of(blocks: Iterator[Block]) -> list[Array]:
    return [values.copy() for values in _columns(blocks)]


def _moments_of(blocks: Iterator[Block]) -> _Moments:
    each = ((float(len(v)), float(v.mean()), float(v.var() * len(v))) for v in _columns(blocks))
    return reduce(_pooled, each, (0.0, 0.0, 0.0))


def _pooled(a: _Moments, b: _Moments) -> _Moments:
    if not (a[0] and b[0]):
        return a if a[0] else b
    count, gap = a[0] + b[0], b[1] - a[1]
    return count, a[1] + gap * b[0] / count, a[2] + b[2] + gap**2 * a[0] * b[0] / count
