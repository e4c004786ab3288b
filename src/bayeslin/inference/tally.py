"""The one pass over the rows, and all that is kept of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, concatenate
from bayeslin.data.source import Source
from bayeslin.data.survey import Survey
from bayeslin.inference.layout import Layout
from bayeslin.inference.setup import Setup
from bayeslin.linalg.design import Deferred, Design
from bayeslin.linalg.function import HeldRows
from bayeslin.linalg.moments import Moments, MomentsBuilder
from bayeslin.linalg.solver import Statistics
from bayeslin.linalg.sparse_moments import SparseBuilder, SparseMoments

_SHIFT, _ODD = np.array(31, np.uint64), np.array(1, np.uint64)


@dataclass(frozen=True, eq=False)
class Census:
    """Totals over the rows."""

    n_rows: float = 0.0
    n_dropped: int = 0
    # Σ log weight and Σ log y, each row as often as it counts. The second only for a model of log y.
    log_weights: float = 0.0
    log_targets: float = 0.0
    # A hash of the targets that does not depend on their order, to tell whether two fits saw the same rows.
    digest: int = 0
    survey: Survey = field(default_factory=Survey)

    def merge(self, other: "Census") -> "Census":
        return Census(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            self.log_weights + other.log_weights,
            self.log_targets + other.log_targets,
            (self.digest + other.digest) % 2**64,
            self.survey.merge(other.survey),
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """Statistics of the rows or, for the function-space solver, the rows themselves."""

    census: Census
    sums: Moments | SparseMoments | None = None
    rows: Block | None = None
    # Whether held rows are to be factored by QR.
    precise_rows: bool = False
    # The statistics that standardise the default prior, if they are not those of the likelihood.
    standard: Moments | None = None

    @property
    def solver(self) -> str:
        return "function" if self.sums is None else "dense" if isinstance(self.sums, Moments) else "sparse"

    def statistics(self, setup: Setup) -> Statistics:
        if self.sums is not None:
            return self.sums
        if self.rows is None:
            nothing = Deferred(lambda low, high: np.empty((0, high - low)), setup.basis.width)
            return HeldRows(Design([nothing], 0), np.empty(0), np.empty(0), False)
        weights = self.rows.total_weights
        weights = np.ones(self.rows.n_rows) if weights is None else weights
        return HeldRows(setup.basis.rows(self.rows), response(setup, self.rows), weights, self.precise_rows)

    def merge(self, other: "Tally") -> "Tally":
        """Both sets of rows. The tallies have one basis and one layout."""
        census = self.census.merge(other.census)
        if not (self.census.n_rows and other.census.n_rows):
            return replace(self if self.census.n_rows else other, census=census)
        if self.rows is not None and other.rows is not None:
            rows = concatenate([self.rows, other.rows])
            return Tally(census, None, rows, self.precise_rows or other.precise_rows)
        # Moving the lighter one's origin loses the fewest digits.
        a, b = (self, other) if self.census.n_rows >= other.census.n_rows else (other, self)
        standard = a.standard and b.standard and a.standard.merge(b.standard)
        return Tally(census, a.sums.merge(b.sums), standard=standard)  # type: ignore[arg-type, union-attr]

    def carried(self, old: Sum, new: Sum) -> "Tally":
        """The same rows in a basis that has grown."""
        if self.sums is None or old is new:
            return self
        carries = new.carries(old)
        if all(carry.mapping.ndim == 1 and carry.old_width == carry.new_width for carry in carries):
            return self
        return Tally(
            self.census, self.sums.carried(carries), standard=self.standard and self.standard.carried(carries)
        )


def response(setup: Setup, block: Block) -> Array:
    """The target on the scale on which it is modelled."""
    return np.log(block.target) if setup.log_target else block.target


def census_of(setup: Setup, block: Block) -> Census:
    if not block.n_rows:
        return Census(n_dropped=block.n_dropped)
    counts = block.counts

    def total_log(values: Array) -> float:
        return float(np.log(values).sum() if counts is None else np.log(values) @ counts)

    bits = (block.target + 0.0).view(np.uint64)
    bits ^= bits >> _SHIFT
    return Census(
        float(block.n_rows if counts is None else counts.sum()),
        block.n_dropped,
        0.0 if block.weights is None else total_log(block.weights),
        total_log(block.target) if setup.log_target else 0.0,
        int(bits.dot(bits | _ODD)),
        Survey(block.ranges),
    )


class _Builder(Protocol):
    def add(self, design: Design, y: Array, weights: Array | None) -> None: ...

    def build(self) -> Moments | SparseMoments: ...


def _builder(width: int, layout: Layout) -> _Builder | None:
    if layout.solver == "function":
        return None
    if layout.solver == "sparse":
        return SparseBuilder(layout.is_sparse, layout.reach, layout.precise)
    if layout.scatter and not layout.precise:
        from bayeslin.linalg.scatter import ScatterBuilder

        return ScatterBuilder(width)
    return MomentsBuilder(width, layout.precise)


def _fold(setup: Setup, layout: Layout, blocks: Iterator[Block]) -> Tally:
    basis, census, held = setup.basis, None, []
    builder = _builder(basis.width, layout)
    for block in blocks:
        own = census_of(setup, block)
        census = own if census is None else census.merge(own)
        if builder is None:
            held.append(block)
            continue
        if layout.reach and (order := basis.order(block)) is not None:
            block = block.take(order)
        for piece in block.pieces(layout.design_rows):
            builder.add(basis.rows(piece), response(setup, piece), piece.total_weights)
    if builder is None:
        return Tally(census or Census(), None, concatenate(held) if held else None, layout.precise)
    return Tally(census or Census(), builder.build())


def gather(setup: Setup, source: Source, layout: Layout) -> Tally:
    """Read every row once."""
    return source.reduce(layout.source_rows, partial(_fold, setup, layout), Tally.merge, layout.threads)


def empty_tally(setup: Setup, layout: Layout) -> Tally:
    return _fold(setup, layout, iter(()))
