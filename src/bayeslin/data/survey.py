"""What a first look at the rows finds: ranges and levels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, On, Range, describe
from bayeslin.data.labels import union
from bayeslin.errors import InputError


@dataclass(frozen=True, eq=False)
class Survey:
    """The range of every numeric input, and the levels of every other."""

    ranges: dict[On, Range] = field(default_factory=dict)
    levels: dict[On, Array] = field(default_factory=dict)

    @staticmethod
    def of(block: Block) -> "Survey":
        return Survey(block.ranges, {on: labels.present() for on, labels in block.labels.items()})

    @staticmethod
    def fold(blocks: Iterator[Block]) -> "Survey":
        return reduce(Survey.merge, map(Survey.of, blocks), Survey())

    def merge(self, other: "Survey") -> "Survey":
        ranges, levels = dict(other.ranges), dict(other.levels)
        for on, (low, high) in self.ranges.items():
            if on in ranges:
                least, most = ranges[on]
                if low.ndim:
                    if low.shape != least.shape:
                        raise InputError(
                            f"x has {least.size} columns, but the model has {low.size}. "
                            "Give it the shape (rows, columns), with the same columns as before."
                        )
                    low, high = np.minimum(low, least), np.maximum(high, most)
                else:
                    low, high = least if least < low else low, most if most > high else high
            ranges[on] = low, high
        for on, own in self.levels.items():
            levels[on] = union(own, levels[on]) if on in levels else own
        return Survey(ranges, levels)

    def span(self, on: On, reader: str) -> tuple[float, float] | None:
        """The range of an input that must have one column, or None if no row has been seen."""
        if on not in self.ranges:
            return None
        low, high = self.ranges[on]
        if low.size != 1:
            raise InputError(
                f"{reader} reads one column, but {describe(on)} has {low.size}. Pick one with on=0, on=1, …"
            )
        return (low.item(), high.item()) if low.item() <= high.item() else None

    def outside(self, block: Block) -> Array:
        """Which rows have a number beyond these ranges, or a level that is not among these."""
        result = np.zeros(block.n_rows, bool)
        for on, (low, high) in self.ranges.items():
            if on not in block.numbers:
                continue
            values, (least, most) = block.numbers[on], block.ranges[on]
            beyond = (least < low) | (most > high)
            if not (beyond.any() if beyond.ndim else beyond):
                continue
            if values.ndim == 1:
                result |= (values < low) | (values > high)
            elif isinstance(values, np.ndarray):
                own = values[:, beyond]
                result |= ((own < low[beyond]) | (own > high[beyond])).any(axis=1)
            else:
                at = values.tocoo()
                result[at.row[(at.data < low[at.col]) | (at.data > high[at.col])]] = True
        for on, levels in self.levels.items():
            if on in block.labels:
                result |= block.labels[on].positions(levels) < 0
        return result
