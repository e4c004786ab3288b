"""Rows with one column set to other values, and all that is computed from it computed again."""

from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import matrix_of
from bayeslin.data.block import Block, On
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression, quote
from bayeslin.data.labels import Labels


@dataclass(frozen=True)
class Column:
    """A table's column by name, or an array's by position."""

    key: str | int
    zone: str = "UTC"

    @property
    def on(self) -> On:
        """Its key in a block."""
        return quote(self.key) if isinstance(self.key, str) else self.key

    def feeds(self, on: On) -> bool:
        """Whether this input is computed from it."""
        return self.key in Expression.parse(on).columns if isinstance(on, str) else on in (None, self.key)

    def values(self, block: Block) -> Array:
        if self.on in block.numbers:
            return block.vector(self.on)
        return matrix_of(block, None)[:, int(self.key)]

    def known(self, block: Block) -> Array:
        """A mask of the rows in which it has a value of its own, and not one that fills a gap."""
        gap = gap_of(str(self.key))
        return block.vector(gap) == 0 if gap in block.numbers else np.ones(block.n_rows, bool)

    def moved(self, block: Block, values: Array) -> Block:
        """The rows with this column's numbers changed. Levels stay as they are."""
        changed = Block({**block.numbers, self.on: values}, block.labels, block.n_rows)
        numbers = dict(block.numbers)
        for on in filter(self.feeds, block.numbers):
            if isinstance(on, str):
                numbers[on] = evaluated(on, changed, self.zone)
            elif on is None:
                numbers[on] = matrix_of(block, None).copy()
                numbers[on][:, int(self.key)] = values
            else:
                numbers[on] = values
        return Block(numbers, block.labels, block.n_rows)


def evaluated(on: str, block: Block, zone: str) -> Array:
    """An expression's values, from a block that holds its columns."""
    expression = Expression.parse(on)
    columns: dict[str, Array | Labels] = {name: block.labels[quote(name)] for name in expression.text_columns}
    columns |= {name: block.vector(quote(name)) for name in expression.number_columns}
    columns |= {gap_of(name): block.vector(gap_of(name)) for name in expression.gap_columns}
    return expression.evaluate(columns, zone)
