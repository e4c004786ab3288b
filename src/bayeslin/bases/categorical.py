"""One column for each level of a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Sparsity, Unseen, checked_on
from bayeslin.caching import cached_property
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, On, describe
from bayeslin.data.labels import Labels, level_name, union
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.design import Local, Part, compressed_rows

# Up to this many levels, the default prior is built from contrasts; beyond, the columns stay sparse.
FEW_LEVELS = 200
_OFFSETS = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class Categorical(Basis):
    """An indicator column for each level, in sorted order unless `order` or `reference` says otherwise.

    Args:
        levels: Levels to have columns for, besides those in the rows.
        on: The input: a column's position in an array, or its name in a table.
        pooled: Whether the levels are groups that share a learned sd. A new level is then one more of them.
        contrasts: Whether the first level has no column, so that the others are differences from it.
        order: Levels that come first, in this order. Those that no row has get no column.
        reference: The level that comes before all the others. The rows must have it.

    >>> model = bl.Model(bl.Intercept() + bl.Linear(on=0) + bl.Categorical(on=1, pooled=True))
    """

    levels: Any = None
    on: On = field(default=None, kw_only=True)
    pooled: bool = field(default=False, kw_only=True)
    contrasts: bool = field(default=False, kw_only=True)
    order: Any = field(default=None, kw_only=True)
    reference: str | None = field(default=None, kw_only=True)
    # False in files of format 1, where the prior of a factor with many levels was scaled by its mean square.
    centred: bool = field(default=True, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        for name, given in (("levels", self.levels), ("order", self.order)):
            if given is not None and not (np.ndim(given) == 1 and len(given)):
                raise InputError(f"{name} must be a list of levels, not {given!r}.")
        known = np.empty(0, int) if self.levels is None else Labels.of(self.levels).present()
        settle(self, levels=known if len(known) else None, on=checked_on(self.on))
        if self.order is not None:
            settle(self, order=_names(self.order))
        if self.reference is not None:
            settle(self, reference=level_name(str(self.reference)))

    @cached_property
    def _sequence(self) -> Array:
        """For each column, its level's position in `levels`, which stay sorted for looking up rows."""
        first = [
            *[self.reference] * (self.reference is not None),
            *(() if self.order is None else self.order),
        ]
        if not first:
            return np.arange(self.width)
        found = Labels(np.arange(len(first)), np.array(first)).positions(self.levels)
        return np.array(list(dict.fromkeys([*found[found >= 0].tolist(), *range(self.width)])))

    @cached_property
    def _columns(self) -> Array:
        """For each of `levels`, its column."""
        return np.argsort(self._sequence, kind="stable")

    @property
    def ordered_levels(self) -> Array:
        """The levels in the order of their columns, which is that in which to report them."""
        return np.asarray(self.levels[self._sequence])

    def _shown(self) -> str:
        return ", ".join(repr(str(level)) for level in self.ordered_levels[:8]) + ", …" * (self.width > 8)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (Input(self.on, levels=True),)

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def size(self) -> int:
        return self.width - self.contrasts

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(1, self.pooled or self.width > FEW_LEVELS, 0)

    def unplaced(self) -> str | None:
        return "levels=" if self.levels is None else None

    def cover(self, survey: Survey) -> Self:
        seen = survey.levels.get(self.on)
        if seen is None or not len(seen):
            return self
        covered = replace(self, levels=None)
        # The survey's levels are clean already, and cleaning a million again is slow.
        settle(covered, levels=seen if self.levels is None else union(self.levels, seen))
        if self.reference is not None and str(covered.ordered_levels[0]) != self.reference:
            raise InputError(
                f"The reference level {self.reference!r} is in no complete row of {describe(self.on)}. "
                f"Choose one of {covered._shown()}."
            )
        return covered

    def carry(self, old: Self) -> Array:
        return np.asarray(self._columns[Labels(old._sequence, old.levels).positions(self.levels)])

    def design(self, block: Block) -> Part:
        labels = block.labels[self.on]
        positions = labels.positions(self.levels)
        known = positions >= 0
        if not self.pooled and not known.all():
            raise InputError(
                f"{describe(self.on)} has the level '{labels.levels[labels.codes[known.argmin()]]}', "
                f"which the model has not seen; it knows {self._shown()}. "
                "To predict for new levels, pool them: "
                + (f"(1 | {self.on})." if isinstance(self.on, str) else "Categorical(pooled=True).")
            )
        columns = np.maximum(positions, 0)
        if self.order is not None or self.reference is not None:
            columns = self._columns[columns]
        return Local(columns, _OFFSETS, known.astype(float)[:, None], self.width)

    def unseen(self, block: Block) -> Unseen | None:
        labels = block.labels[self.on]
        (rows,) = (labels.positions(self.levels) < 0).nonzero()
        if not (self.pooled and len(rows)):
            return None
        new = labels[rows].present()
        entries = np.ones(len(rows)), (rows, labels[rows].positions(new))
        features = compressed_rows(entries, shape=(block.n_rows, len(new)))
        return Unseen(features, [str(level) for level in new], np.zeros(len(new), int))

    def components(self) -> Sequence[Component]:
        if self.pooled:
            return (Component("penalised"),)
        matrix = None
        if self.width <= FEW_LEVELS:
            # Helmert's contrasts, orthonormal, so that no level is treated differently from another.
            i, j = np.arange(self.width)[:, None], np.arange(1, self.width)
            matrix = ((i < j) - j * (i == j)) / np.sqrt(j * (j + 1))
            matrix -= self.contrasts * matrix[0]
        effects = [Component("plain", matrix, size=1 - 1 / self.width)] if self.width > 1 else []
        return (
            effects if self.contrasts else [Component("constant", np.ones((self.width, 1)), size=1), *effects]
        )

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{level}]" for level in self.ordered_levels[self.contrasts :].tolist()]

    def embedding(self) -> BlockMap | None:
        return BlockMap((self.width, self.size), [Tile(1, 0, np.ones(self.size))]) if self.contrasts else None

    def readout(self) -> BlockMap | None:
        tiles = [Tile(0, 1, np.ones(self.size)), Tile(0, 0, -np.ones((self.size, 1)))]
        return BlockMap((self.size, self.width), tiles) if self.contrasts else None


def _names(levels: Any) -> Array:
    """The names of these levels, in the same order."""
    labels = Labels.of(levels)
    return np.asarray(labels.levels[labels.codes[labels.codes >= 0]].astype(str))
