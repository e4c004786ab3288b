"""Several effects for each group, such as an intercept and slopes, with a covariance between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Basis, Component, Levels, Sparsity, Unseen, factors_of, suffixes_of
from bayeslin.bases.sum import Sum
from bayeslin.caching import cached_property
from bayeslin.data.block import Block, Input, On
from bayeslin.data.labels import Labels
from bayeslin.data.survey import Survey
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Local, Part, compressed_rows, selection, sparse_row_products


@dataclass(frozen=True, eq=False)
class Group(Basis):
    """The term (effects | groups) of a formula. Its default prior learns the effects' whole covariance.

    The working columns run group by group. If the first effect is an intercept, the others are measured from
    the middle of their inputs' ranges, so that sums of squares keep their digits wherever those lie.
    The public columns run effect by effect, as they are written.
    """

    effects: Sum
    # Pooled levels: a `Categorical`, or `Combinations` of those.
    groups: Basis
    # The groups as the formula names them.
    name: str
    ranges: dict[On, tuple[float, float]] = field(default_factory=dict, kw_only=True, repr=False)

    needs_survey = True

    @property
    def factors(self) -> list[Basis]:
        return [*(factor for factor in self.effects.factors if factor.inputs), *factors_of(self.groups)]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys([*self.effects.inputs, *self.groups.inputs]))

    @property
    def width(self) -> int:
        return self.effects.size * self.groups.width

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(self.effects.size, True, self.effects.size - 1)

    def unplaced(self) -> str | None:
        return self.groups.unplaced()

    def cover(self, survey: Survey) -> Self:
        """The first rows settle the effects' columns. Later ones add groups, and may move the middle."""
        effects = self.effects.each(lambda effect: effect.cover(survey)) if self.unplaced() else self.effects
        ranges = dict(self.ranges)
        for on, levels in effects.inputs:
            if not levels and (seen := survey.span(on, "A group's slope")):
                low, high = ranges.get(on, seen)
                ranges[on] = min(low, seen[0]), max(high, seen[1])
        return replace(self, effects=effects, groups=self.groups.cover(survey), ranges=ranges)

    @cached_property
    def to_public(self) -> Array:
        """Takes one group's working coefficients to its public ones."""
        matrix = np.eye(self.effects.size)
        if not self.effects.terms[0].inputs and self.ranges:
            numbers = {on: np.array([(low + high) / 2]) for on, (low, high) in self.ranges.items()}
            labels = {
                on: Labels(np.zeros(1, int), own[:1]) for on, own in self.effects.known_levels().items()
            }
            matrix[0, 1:] = -self.effects.public_rows(Block(numbers, labels, 1))[0, 1:]
        return matrix

    def _values(self, block: Block) -> Array:
        values = self.effects.public_rows(block)
        values[:, 1:] += self.to_public[0, 1:]
        return values

    def design(self, block: Block) -> Part:
        levels, size = self.groups.design(block), self.effects.size
        assert isinstance(levels, Local)
        return Local(levels.start * size, np.arange(size), self._values(block) * levels.values, self.width)

    def carry(self, old: Self) -> Sparse:
        from scipy.sparse import kron

        moved = selection(self.groups.carry(old.groups), self.groups.width)
        return compressed_rows(kron(moved, np.linalg.solve(old.to_public, self.to_public)))

    def components(self) -> Sequence[Component]:
        return (Component("penalised"),)

    def by_level(self) -> Levels:
        return Levels(np.arange(self.width).reshape(self.groups.width, -1), self.groups, self.effects)

    def unseen(self, block: Block) -> Unseen | None:
        """Every effect of every new group, in the order of the working columns."""
        if (new := self.groups.unseen(block)) is None:
            return None
        size, values = self.effects.size, compressed_rows(self._values(block))
        features = sparse_row_products(new.features, values)
        keys = [f"{key} {j}" for key in new.keys for j in range(size)]
        return Unseen(features, keys, np.tile(np.arange(size), len(new.keys)))

    def effect_names(self) -> list[str]:
        """One group's columns, as a formula would write them: 1, x, f[b]."""
        return self.effects.public_names()

    def effect_terms(self) -> list[str]:
        """Each of those as a group term of its own."""
        return [f"({'0 + ' * (effect != '1')}{effect} | {self.name})" for effect in self.effect_names()]

    def column_names(self, term: str) -> list[str]:
        levels = suffixes_of(self.groups)
        return [f"{own}[{level}]" for own in self.effect_terms() for level in levels]

    def _for_every_group(self, matrix: Array) -> Sparse:
        """From the working order to the public one, applying this to each group's coefficients."""
        from scipy.sparse import eye_array, kron

        order = np.arange(self.width).reshape(self.groups.width, -1).T.ravel()
        return compressed_rows(kron(eye_array(self.groups.width), matrix))[order]

    def readout(self) -> BlockMap:
        return BlockMap.of(self._for_every_group(self.to_public))

    def embedding(self) -> BlockMap:
        return BlockMap.of(compressed_rows(self._for_every_group(np.linalg.inv(self.to_public).T).T))
