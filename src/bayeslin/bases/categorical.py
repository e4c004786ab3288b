"""One column for each level of a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Sparsity, Unseen, checked_on
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, On, describe
from bayeslin.data.labels import Labels, union
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.design import Local, Part, compressed_rows

# Up to this many levels, the default prior is built from contrasts; beyond, the columns stay sparse.
FEW_LEVELS = 200
_OFFSETS = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class Categorical(Basis):
    """An indicator column for each level, in sorted order.

    Args:
        levels: Levels to have columns for, besides those in the rows.
        on: The input: a column's position in an array, or its name in a table.
        pooled: Whether the levels are groups that share a learned sd. A new level is then one more of them.
        contrasts: Whether the first level has no column, so that the others are differences from it.

    >>> model = bl.Model(bl.Intercept() + bl.Linear(on=0) + bl.Categorical(on=1, pooled=True))
    """

    levels: Any = None
    on: On = field(default=None, kw_only=True)
    pooled: bool = field(default=False, kw_only=True)
    contrasts: bool = field(default=False, kw_only=True)
    # False in files of format 1, where the prior of a factor with many levels was scaled by its mean square.
    centred: bool = field(default=True, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        if self.levels is not None and not (np.ndim(self.levels) == 1 and len(self.levels)):
            raise InputError(f"levels must be a list of levels, not {self.levels!r}.")
        known = np.empty(0, int) if self.levels is None else Labels.of(self.levels).present()
        settle(self, levels=known if len(known) else None, on=checked_on(self.on))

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
        return covered

    def carry(self, old: Self) -> Array:
        return Labels(np.arange(old.width), old.levels).positions(self.levels)

    def design(self, block: Block) -> Part:
        labels = block.labels[self.on]
        positions = labels.positions(self.levels)
        known = positions >= 0
        if not self.pooled and not known.all():
            shown = ", ".join(repr(str(level)) for level in self.levels[:8]) + ", …" * (self.width > 8)
            raise InputError(
                f"{describe(self.on)} has the level '{labels.levels[labels.codes[known.argmin()]]}', "
                f"which the model has not seen; it knows {shown}. To predict for new levels, pool them: "
                + (f"(1 | {self.on})." if isinstance(self.on, str) else "Categorical(pooled=True).")
            )
        return Local(np.maximum(positions, 0), _OFFSETS, known.astype(float)[:, None], self.width)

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
        return [f"{term}[{level}]" for level in self.levels[self.contrasts :].tolist()]

    def embedding(self) -> BlockMap | None:
        return BlockMap((self.width, self.size), [Tile(1, 0, np.ones(self.size))]) if self.contrasts else None

    def readout(self) -> BlockMap | None:
        tiles = [Tile(0, 1, np.ones(self.size)), Tile(0, 0, -np.ones((self.size, 1)))]
        return BlockMap((self.size, self.width), tiles) if self.contrasts else None
