"""Groups that are told by several labels together, as in (1 | school:class)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Sparsity, Unseen
from bayeslin.bases.categorical import Categorical
from bayeslin.caching import cached_property
from bayeslin.data.block import Block, Input, On
from bayeslin.data.labels import Labels, distinct, joint_codes
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.design import Local, Part, compressed_rows


@dataclass(frozen=True, eq=False)
class Combinations(Basis):
    """A pooled indicator column for each combination of levels that some row has, in sorted order.

    With classes numbered across schools, a product would have a column for every class in every school.
    """

    margins: tuple[Categorical, ...]
    # For each column, its `joint_codes` among the margins' levels.
    codes: Array | None = field(default=None, repr=False)

    needs_survey = True
    pooled = True

    def __post_init__(self) -> None:
        if (codes := self.codes) is not None and not (
            codes.dtype.kind == "i"
            and codes.ndim == 1
            and len(codes)
            and (np.diff(codes, prepend=-1, append=np.prod(self._sizes)) > 0).all()
        ):
            raise InputError("The combinations of levels must be in order, and among those of the margins.")

    @property
    def on(self) -> tuple[On, ...]:
        return tuple(margin.on for margin in self.margins)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(Input(on, levels=True) for on in self.on)

    @property
    def width(self) -> int:
        return 1 if self.codes is None else len(self.codes)

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(1, True, 0)

    @property
    def _sizes(self) -> list[int]:
        return [margin.width for margin in self.margins]

    @cached_property
    def known(self) -> list[Labels]:
        """For each margin, the level of every column. Empty before any rows."""
        if self.codes is None:
            return []
        pairs = zip(np.unravel_index(self.codes, self._sizes), self.margins, strict=True)
        return [Labels(codes, margin.levels) for codes, margin in pairs]

    def _codes_of(self, labels: Sequence[Labels]) -> Array:
        positions = [own.positions(margin.levels) for own, margin in zip(labels, self.margins, strict=True)]
        return joint_codes(positions, self._sizes)

    def _columns_of(self, labels: Sequence[Labels]) -> Array:
        """Each row's column, or -1."""
        assert self.codes is not None
        return Labels(np.arange(len(labels[0].codes)), self._codes_of(labels)).positions(self.codes)

    def unplaced(self) -> str | None:
        return "levels=" if self.codes is None else None

    def cover(self, survey: Survey) -> Self:
        if not (seen := survey.combinations.get(self.on)):
            return self
        grown = replace(self, margins=tuple(margin.cover(survey) for margin in self.margins), codes=None)
        codes = [grown._codes_of(labels) for labels in (self.known, seen) if labels]
        return replace(grown, codes=np.unique(np.concatenate(codes)))

    def carry(self, old: Self) -> Array:
        return self._columns_of(old.known)

    def design(self, block: Block) -> Part:
        columns = self._columns_of([block.labels[on] for on in self.on])
        return Local(np.maximum(columns, 0), np.zeros(1, int), 1.0 * (columns >= 0)[:, None], self.width)

    def unseen(self, block: Block) -> Unseen | None:
        labels = [block.labels[on] for on in self.on]
        (rows,) = (self._columns_of(labels) < 0).nonzero()
        if not len(rows):
            return None
        new, columns = distinct([own[rows] for own in labels])
        keys = list(map(repr, _names(new)))
        features = compressed_rows((np.ones(len(rows)), (rows, columns)), shape=(block.n_rows, len(keys)))
        return Unseen(features, keys, np.zeros(len(keys), int))

    def components(self) -> Sequence[Component]:
        return (Component("penalised"),)

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{', '.join(levels)}]" for levels in _names(self.known)]


def _names(labels: Sequence[Labels]) -> list[tuple[str, ...]]:
    return list(zip(*(map(str, own.levels[own.codes].tolist()) for own in labels), strict=True))


def combined(factors: Sequence[Basis]) -> list[Basis]:
    """The factors of a product, with several pooled ones made into one, which comes last."""
    pooled = [factor for factor in factors if isinstance(factor, Categorical) and factor.pooled]
    if len(pooled) < 2:
        return list(factors)
    return [*(factor for factor in factors if factor not in pooled), Combinations(tuple(pooled))]
