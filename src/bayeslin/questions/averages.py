"""Rows of the design averaged over a population, with one column set to each of some values in turn.

The result has a row for each group of `by` and, within that, for each value. It is made term by term, so one
that does not read the column is averaged only once, and a grid holds only the columns that one term reads.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.api.derivative import first_step, term_slopes
from bayeslin.api.effects import design_of, unseen_sum
from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Basis, Unseen, factors_of, is_pooled
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.group import Group
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, Input
from bayeslin.fitting.noise import Query
from bayeslin.linalg.design import Compressed, compressed_rows, selection
from bayeslin.memory import require_memory
from bayeslin.posterior.functions import unseen_of
from bayeslin.questions.population import ColumnValues, Population

_GRID_ROWS = 2**14


class TermRows(NamedTuple):
    """Rows of one term's columns, and of the features that it has not seen."""

    columns: Sparse
    unseen: Unseen | None

    def combined(self, matrix: Sparse) -> "TermRows":
        """`matrix` times these rows."""
        unseen = self.unseen and self.unseen._replace(features=compressed_rows(matrix @ self.unseen.features))
        return TermRows(compressed_rows(matrix @ self.columns), unseen)

    def plus(self, other: "TermRows | None") -> "TermRows":
        if other is None:
            return self
        return TermRows(
            self.columns + other.columns, unseen_sum([self.unseen, other.unseen], self.columns.shape[0])
        )


def query_of(basis: Sum, terms: dict[int, TermRows], matrix: Sparse, constant: float, wanted: Array) -> Query:
    """The `wanted` rows of `matrix` times the terms' rows."""
    found = {i: rows.combined(matrix[wanted]) for i, rows in terms.items()}
    design = design_of(
        basis, {i: Compressed(rows.columns) for i, rows in found.items()}, len(wanted), constant
    )
    return Query(design, [(i, rows.unseen) for i, rows in found.items() if rows.unseen])


@dataclass(frozen=True, eq=False)
class Averages:
    population: Population
    axis: ColumnValues
    by: ColumnValues | None
    balanced: bool
    # Whether to average the slope along the axis's column, where the rows have it, in place of the function.
    slope: bool = False
    # The terms to add up, if not all.
    only: Sequence[int] | None = None

    @property
    def n_groups(self) -> int:
        return 1 if self.by is None else len(self.by)

    @property
    def n_values(self) -> int:
        return 1 if self.slope else len(self.axis)

    def by_term(self) -> dict[int, TermRows]:
        """The averaged rows of each term that counts."""
        basis = self.population.state.setup.basis
        terms = [i for i, term in enumerate(basis.terms) if self._counts(term) and i in (self.only or [i])]
        size = self.n_groups * self.n_values
        require_memory(4 * size * basis.nonzeros, f"{size:,} means", "Name some values with at=.")
        found: dict[int, TermRows] = {}
        if self.balanced:
            axes = self.population.balanced_axes()
            for i in terms:
                for block, shares in self._grid(basis.terms[i], axes):
                    found[i] = self._averaged(i, block, shares).plus(found.get(i))
            return found
        totals = np.zeros(self.n_groups)
        for block in self.population.blocks():
            groups, counts = self._groups(block), block.each_count
            if self.by is not None:
                counts = counts * self.population.column(self.by.on).known(block)
            totals += np.bincount(groups, counts, self.n_groups)
            shares = _shares(groups, counts, self.n_groups)
            found = {i: self._averaged(i, block, shares).plus(found.get(i)) for i in terms}
        per = _shares(np.arange(size), np.repeat(1 / totals, self.n_values), size)
        return {i: rows.combined(per) for i, rows in found.items()}

    def _counts(self, term: Basis) -> bool:
        """Pooled groups are at their population's mean, which is zero, unless they are asked about."""
        asked = [self.axis] if self.by is None else [self.axis, self.by]
        groups = [wanted for factor in factors_of(term) if is_pooled(factor) for wanted in factor.inputs]
        if not (term.width and all(any(axis.feeds(group) for axis in asked) for group in groups)):
            return False
        return not self.slope or any(self.axis.feeds(wanted) and not wanted.levels for wanted in term.inputs)

    def _groups(self, block: Block) -> Array:
        """Each row's position along `by`."""
        if self.by is None:
            return np.zeros(block.n_rows, int)
        if (levels := self.by.levels) is not None:
            places = np.zeros(len(levels.levels), int)
            places[levels.codes] = np.arange(len(self.by))
            return np.asarray(places[block.labels[self.by.on].positions(levels.levels)])
        assert self.by.numbers is not None
        return np.searchsorted(self.by.numbers, self.population.column(self.by.on).values(block))

    def _grid(self, term: Basis, axes: Sequence[ColumnValues]) -> Iterator[tuple[Block, Sparse]]:
        """Every combination of the columns that the term reads, and its share in each group's average."""
        population, by = self.population, self.by
        skipped = [None if by is None else by.on, None if self.slope else self.axis.on]
        own = [axis for axis in axes if axis.on not in skipped and any(map(axis.feeds, term.inputs))]
        cells = math.prod(map(len, own))
        grouped = by is not None and any(map(by.feeds, term.inputs))
        own += [by] if by is not None and grouped else []
        total = math.prod(map(len, own))
        for low in range(0, total, _GRID_ROWS):
            numbers = np.arange(low, min(low + _GRID_ROWS, total))
            positions = np.unravel_index(numbers, [*map(len, own), 1])
            block = population.sample.take(np.zeros(len(numbers), int))
            for axis, at in zip(own, positions, strict=False):
                block = population.setting(block, axis, at)
            if grouped:
                yield block, _shares(positions[-2], np.full(len(numbers), 1 / cells), self.n_groups)
            else:
                yield block, compressed_rows(np.full((self.n_groups, len(numbers)), 1 / cells))

    def _rows(self, i: int, block: Block) -> TermRows:
        state = self.population.state
        return TermRows(state.setup.basis.terms[i].design(block).sparse(), unseen_of(state, i, block))

    def _averaged(self, i: int, block: Block, shares: Sparse) -> TermRows:
        """`shares` times the term's rows, for each value."""
        population, axis, n_values = self.population, self.axis, self.n_values
        state, size = population.state, self.n_groups * n_values
        term, starts = state.setup.basis.terms[i], np.arange(self.n_groups) * n_values
        if self.slope:
            column = population.column(axis.on)
            step = first_step(state, column, column.values(block))
            return TermRows(*term_slopes(state, i, column, block, step)).combined(shares)
        read = [wanted for wanted in term.inputs if axis.feeds(wanted)]
        first = self._rows(i, population.setting(block, axis, 0) if read else block).combined(shares)
        moves = _moves(term, axis) if read == [Input(axis.on, levels=True)] and not first.unseen else None
        if not read or moves is not None:
            every = first.combined(selection(np.arange(size) // n_values, self.n_groups))
            if moves is None:
                return every
            entries = every.columns.tocoo()
            at = entries.row, entries.col + moves[entries.row % n_values]
            return TermRows(compressed_rows((entries.data, at), shape=entries.shape), None)
        total = first.combined(selection(starts, size).T)
        for j in range(1, n_values):
            rows = self._rows(i, population.setting(block, axis, j)).combined(shares)
            total = rows.combined(selection(starts + j, size).T).plus(total)
        return total


def _shares(groups: Array, weights: Array, n_groups: int) -> Sparse:
    """The matrix that adds weighted rows by group."""
    return compressed_rows((weights, (groups, np.arange(len(groups)))), shape=(n_groups, len(groups)))


def _moves(term: Basis, axis: ColumnValues) -> Array | None:
    """How far a row's entries move along the term's columns as its level goes from the first to each other.

    That spares a pass over the rows for each of many levels. None if the term's columns are not laid out so.
    """
    factors = [*factors_of(term.groups), term.effects] if isinstance(term, Group) else list(factors_of(term))
    readers = [k for k, factor in enumerate(factors) if any(map(axis.feeds, factor.inputs))]
    factor = factors[readers[0]]
    if len(readers) > 1 or not isinstance(factor, Categorical) or axis.levels is None:
        return None
    if axis.levels.positions(factor.levels).min() < 0:
        return None
    columns = factor.design(Block({}, {axis.on: axis.levels}, len(axis))).sparse().indices.astype(np.int64)
    stride = term.width // math.prod(own.width for own in factors[: readers[0] + 1])
    return np.asarray((columns - columns[0]) * stride)
