"""What a first look at the rows finds: ranges and levels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, On, Range, describe
from bayeslin.data.labels import Labels, distinct, union
from bayeslin.errors import InputError


@dataclass(frozen=True, eq=False)
class Survey:
    """The range of every numeric input, and the levels of every other."""

    ranges: dict[On, Range] = field(default_factory=dict)
    levels: dict[On, Array] = field(default_factory=dict)
    # From a second look, for the inputs that need them. They are not merged.
    histograms: dict[On, "Histogram"] = field(default_factory=dict)
    # For inputs whose levels make groups together: the different rows that they have.
    combinations: dict[tuple[On, ...], list[Labels]] = field(default_factory=dict)
    # Like the histograms: the distinct values of times, in order.
    times: dict[On, Array] = field(default_factory=dict)

    @staticmethod
    def of(block: Block, together: Iterable[tuple[On, ...]] = ()) -> "Survey":
        levels = {on: labels.present() for on, labels in block.labels.items()}
        found = {ons: distinct([block.labels[on] for on in ons])[0] for ons in together if block.n_rows}
        return Survey(block.ranges, levels, combinations=found)

    @staticmethod
    def fold(blocks: Iterator[Block], together: Sequence[tuple[On, ...]] = ()) -> "Survey":
        return reduce(Survey.merge, (Survey.of(block, together) for block in blocks), Survey())

    def merge(self, other: "Survey") -> "Survey":
        ranges, levels = dict(other.ranges), dict(other.levels)
        for on, (low, high) in self.ranges.items():
            if on in ranges:
                least, most = ranges[on]
                if low.shape != least.shape:
                    raise InputError(
                        f"x has {least.size} columns, but the model has {low.size}. "
                        "Give it the shape (rows, columns), with the same columns as before."
                    )
                low, high = np.minimum(low, least), np.maximum(high, most)
            ranges[on] = low, high
        for on, own in self.levels.items():
            levels[on] = union(own, levels[on]) if on in levels else own
        found = {**self.combinations, **other.combinations}
        for ons in self.combinations.keys() & other.combinations.keys():
            pairs = zip(self.combinations[ons], other.combinations[ons], strict=True)
            found[ons] = distinct([Labels.joined(pair) for pair in pairs])[0]
        return Survey(ranges, levels, combinations=found)

    @property
    def n_numbers(self) -> int:
        """How many numbers a row has."""
        return sum(low.size for low, _ in self.ranges.values())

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


# A histogram's bins are those of a float with 10 bits of mantissa, down to 2⁻³⁶ of the range.
_BIN_SHIFT, _LEAST_BIN, _HALF_BINS = 13, (127 - 36) << 10, 37 << 10
# Rows at simple fractions of the range would lie on the edges of bins, where rounding could move them.
_SKEW = 0.99961


class Histogram(NamedTuple):
    """How many rows lie in each occupied bin of a known range.

    Bins are a thousandth as wide as their distance from the nearer end, so a far-out row does not blur the
    rest. The counts add exactly, and do not depend on the units, the order or the partitioning of the rows.
    """

    bins: Array
    counts: Array

    @staticmethod
    def fold(spans: dict[On, tuple[float, float]], blocks: Iterable[Block]) -> dict[On, "Histogram"]:
        """The histogram of each of these inputs, over its span."""
        return reduce(
            Histogram.merge,
            (
                {on: Histogram.of(block.vector(on), *span, block.counts) for on, span in spans.items()}
                for block in blocks
            ),
            {},
        )

    @staticmethod
    def of(values: Array, low: float, high: float, counts: Array | None) -> "Histogram":
        below, above = values - low, high - values
        above *= _SKEW
        is_upper = above < below
        np.minimum(below, above, out=below)
        below *= _SKEW / (high - low)
        bins = np.maximum((below.astype(np.float32).view(np.int32) >> _BIN_SHIFT) - _LEAST_BIN, 0)
        return Histogram.totalled(bins + np.int32(_HALF_BINS) * is_upper, counts)

    @staticmethod
    def totalled(bins: Array, counts: Array | None) -> "Histogram":
        """From bins that may repeat."""
        # Sorting a few is quicker than clearing a count for every bin.
        if counts is None and len(bins) < _HALF_BINS / 2:
            occupied, totals = np.unique(bins, return_counts=True)
            return Histogram(occupied, totals.astype(float))
        totals = np.bincount(bins, counts)
        return Histogram(occupied := np.flatnonzero(totals > 0), totals[occupied].astype(float))

    @staticmethod
    def merge(a: dict[On, "Histogram"], b: dict[On, "Histogram"]) -> dict[On, "Histogram"]:
        both = {on: Histogram.totalled(*map(np.append, a[on], b[on])) for on in a.keys() & b.keys()}
        return a | b | both

    def quantiles(self, count: int) -> Array:
        """`count` places from 0 to 1 across the range, at the quantiles of the distinct values."""
        upper, bins = np.divmod(self.bins, _HALF_BINS)
        middles = (
            ((bins + _LEAST_BIN << _BIN_SHIFT) + 2 ** (_BIN_SHIFT - 1)).astype(np.int32).view(np.float32)
        )
        distances = middles.astype(float) * (bins > 0) / _SKEW
        places = np.where(upper, 1 - distances / _SKEW, distances)
        order = np.argsort(places)
        # A value that many rows share counts once, as far as bins can tell it from a crowd of values.
        masses = np.clip(self.counts[order], 1, max(self.counts.sum() / 2048, 1))
        ranks = np.cumsum(masses) - masses / 2
        inner = np.interp(np.linspace(ranks[0], ranks[-1], count)[1:-1], ranks, places[order])
        return np.concatenate([[0], inner, [1]])
