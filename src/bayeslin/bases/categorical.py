"""One column for each level of a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Novel, Piece, checked_on
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, On, describe
from bayeslin.data.labels import Labels, union
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.design import Local, Part, compressed_rows

# Up to this many levels, the default prior is built from contrasts; beyond, the columns stay sparse.
_FEW = 200
_LANE = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class Categorical(Basis):
    """An indicator for each level, in sorted order. `levels` names some ahead of the data.

    With pooled=True the levels share a learned spread, and a new level is one more draw from it.
    With contrasts=True the first level has no column, so the others are differences from it.
    """

    levels: Any = None
    on: On = field(default=None, kw_only=True)
    pooled: bool = field(default=False, kw_only=True)
    contrasts: bool = field(default=False, kw_only=True)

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
    def lanes(self) -> int:
        return 1

    @property
    def local(self) -> bool:
        return self.pooled or self.width > _FEW

    @property
    def reach(self) -> int:
        return 0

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

    def known_levels(self) -> dict[On, Array]:
        return {} if self.levels is None else {self.on: self.levels}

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
        return Local(np.maximum(positions, 0), _LANE, known.astype(float)[:, None], self.width)

    def novel(self, block: Block) -> Novel | None:
        labels = block.labels[self.on]
        (rows,) = (labels.positions(self.levels) < 0).nonzero()
        if not len(rows):
            return None
        new = labels[rows].present()
        entries = np.ones(len(rows)), (rows, labels[rows].positions(new))
        return Novel(compressed_rows(entries, shape=(block.n_rows, len(new))), [str(level) for level in new])

    def pieces(self) -> Sequence[Piece]:
        if self.pooled:
            return (Piece("rough"),)
        matrix = None
        if not self.local:
            # Helmert's contrasts, orthonormal, so that no level is treated differently from another.
            j = np.arange(1, self.width)
            matrix = (np.tri(self.width, self.width - 1, dtype=float, k=-2) == 0) - np.eye(self.width)[
                :, 1:
            ] * (j + 1)
            matrix = matrix / np.sqrt(j * (j + 1))
            matrix -= self.contrasts * matrix[0]
        effects = [Piece("line", matrix)] if self.width > 1 else []
        return effects if self.contrasts else [Piece("constant", np.ones((self.width, 1))), *effects]

    def suffixes(self) -> Sequence[str]:
        return [str(level) for level in self.levels[self.contrasts :].tolist()]

    def embedding(self) -> BlockMap | None:
        return BlockMap((self.width, self.size), [Tile(1, 0, np.ones(self.size))]) if self.contrasts else None

    def readout(self) -> BlockMap | None:
        tiles = [Tile(0, 1, np.ones(self.size)), Tile(0, 0, -np.ones((self.size, 1)))]
        return BlockMap((self.size, self.width), tiles) if self.contrasts else None

    def baseline(self) -> Array | None:
        return np.eye(1, self.width)[0] if self.contrasts else None
