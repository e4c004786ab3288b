"""Products of bases: interactions, tensor products, and slopes or curves by group."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import (
    MOST_COLUMNS,
    Basis,
    Choice,
    Component,
    Levels,
    Sparsity,
    Unseen,
    factors_of,
    is_pooled,
    suffixes_of,
    with_new_levels,
)
from bayeslin.bases.categorical import FEW_LEVELS, Categorical
from bayeslin.bases.sum import Sum
from bayeslin.bases.wandering import unseen_steps, wandering_factor
from bayeslin.caching import cached_property
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, describe
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import (
    Part,
    compressed_rows,
    named_products,
    row_products,
    selection,
    side_by_side,
)
from bayeslin.memory import require_memory

# The default prior of a product of smooths or contrasts is a dense matrix of this size, squared.
MOST_SHAPED_COLUMNS = 10_000
_MOST_ORTHOGONALISED = 1000
# Curves for this many levels, with this many columns in all, are worked on level by level.
_MANY_CURVES, _MANY_CURVE_COLUMNS = 25, 500
_ROLES = ("constant", "plain", "penalised")


def multiply(left: Basis, right: Basis) -> Basis:
    """The product, with sums multiplied out."""
    products = [
        Product((a, b)) if a.inputs and b.inputs else a if a.inputs else b
        for a in Sum.of(left).terms
        for b in Sum.of(right).terms
    ]
    return products[0] if len(products) == 1 else Sum.of(*products)


def product_of(factors: Sequence[Basis]) -> Basis:
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


@dataclass(frozen=True, eq=False)
class Product(Basis):
    """Every product of one column from each factor; the last factor's changes fastest.

    Its components are the products of its factors'. Each level of a factor has its own smoothness, and so
    has each set of smooth margins that bend together, unless all are `shared`.
    """

    factors: tuple[Basis, ...]
    shared: bool = field(default=False, kw_only=True)
    # False in files of format 1, where only a smooth of one input widened beyond the data, and the
    # curves of up to FEW_LEVELS levels were worked on together.
    widens: bool = field(default=True, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        settle(self, factors=tuple(itertools.chain(*map(factors_of, self.factors))))

    def _each(self, change: Callable[[Basis], Basis]) -> Self:
        return replace(self, factors=tuple(map(change, self.factors)))

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(wanted for factor in self.factors for wanted in factor.inputs))

    @property
    def n_inputs(self) -> int | None:
        return next(filter(None, (factor.n_inputs for factor in self.factors)), None)

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(factor.size if self._keeps(factor) else factor.width for factor in self.factors)

    @cached_property
    def _shaped(self) -> bool:
        """Whether the factors keep their contrasts and priors, unlike beside groups or narrow bumps."""
        return not any(
            is_pooled(f) or (f.sparsity.local and not isinstance(f, Categorical)) for f in self.factors
        )

    def _keeps(self, factor: Basis) -> bool:
        """Whether the factor's public columns carry over."""
        return self._shaped or _mixes(factor)

    @cached_property
    def _curved(self) -> bool:
        return any(own.role == "penalised" for factor in self.factors for own in factor.components())

    @cached_property
    def _many_levels(self) -> int | None:
        """Which factor, if any, has so many levels that they are worked on one by one."""
        widths = [factor.width * isinstance(factor, Categorical) for factor in self.factors]
        levels = max(widths)
        if not self._shaped or levels < _MANY_CURVES or self.width > levels * _MOST_ORTHOGONALISED:
            return None
        curves = self.widens and self.width >= _MANY_CURVE_COLUMNS and self._curved
        return widths.index(levels) if curves or levels > FEW_LEVELS else None

    def by_level(self) -> Levels | None:
        if (at := self._many_levels) is None:
            return None
        factor, others = self.factors[at], self.factors[:at] + self.factors[at + 1 :]
        columns = np.arange(self.width).reshape([own.width for own in self.factors])
        inner = replace(self, factors=others) if len(others) > 1 else others[0]
        labels = None if self.shared else _level_names(factor)
        return Levels(np.moveaxis(columns, at, 0).reshape(factor.width, -1), factor, inner, labels)

    @cached_property
    def sparsity(self) -> Sparsity:
        nonzeros = math.prod(factor.sparsity.nonzeros for factor in self.factors)
        local = self._many_levels is not None or not (self._shaped or any(map(_mixes, self.factors)))
        return Sparsity(nonzeros, local, 0 if nonzeros == 1 and not self._shaped else None)

    def sized(self, first_row: Array | Sparse) -> Self:
        return self._each(lambda factor: factor.sized(first_row))

    def cover(self, survey: Survey) -> Self:
        covered = self._each(lambda factor: factor.cover(survey))
        # Before a bandwidth is chosen, nothing tells whether its bumps are local.
        unshaped = (
            covered.choice(survey) or covered.sparsity.local or all(map(_is_columnwise, covered.factors))
        )
        most = MOST_COLUMNS if unshaped else MOST_SHAPED_COLUMNS
        if covered.width > most:
            widths = " × ".join(f"{factor.width:,}" for factor in covered.factors)
            raise InputError(f"A product of {widths} columns is over the limit of {most:,}. Simplify it.")
        for factor in filter(_mixes, covered.factors):
            if (directions := factor.directions()) is not None and abs(directions.dense).max(initial=0) > 1e9:
                raise InputError(
                    f"{describe(factor.inputs[0].on)} lies too far from zero for its raw powers to keep any "
                    "digits in an interaction. Leave out raw=True, or subtract a central value first."
                )
        return covered

    def carry(self, old: Self) -> Array | Sparse:
        pairs = [
            (new.carry(before), new.width) for new, before in zip(self.factors, old.factors, strict=True)
        ]
        if any(mapping.ndim == 2 for mapping, _ in pairs):
            return self._kronecker(
                [BlockMap.of(m if m.ndim == 2 else selection(m, width)) for m, width in pairs]
            )
        positions = np.zeros(1, int)
        for mapping, width in pairs:
            positions = (positions[:, None] * width + mapping).ravel()
        return positions

    def unplaced(self) -> str | None:
        return next(filter(None, (factor.unplaced() for factor in self.factors)), None)

    def choice(self, survey: Survey) -> Choice | None:
        return next(filter(None, (factor.choice(survey) for factor in self.factors)), None)

    def chosen(self, value: float) -> Self:
        first = next(factor for factor in self.factors if factor.unplaced())
        return self._each(lambda factor: factor.chosen(value) if factor is first else factor)

    def design(self, block: Block) -> Part:
        return reduce(row_products, [factor.design(block) for factor in self.factors])

    @cached_property
    def _picks(self) -> list[tuple[Component, ...]]:
        """Each way to take one component from every factor, the simplest first."""
        own = [list(factor.components()) for factor in self.factors]
        picks = list(itertools.product(*own))
        if not self.shared:
            # Bends are taken level by level, and not as a common curve and contrasts with it.
            for i, factor in enumerate(self.factors):
                if isinstance(factor, Categorical) and self._curved:
                    names, units = _level_names(factor), np.eye(factor.width)[:, :, None]
                    levels = zip(names[factor.contrasts :], units[factor.contrasts :], strict=True)
                    own[i] = [Component("plain", unit, label=name) for name, unit in levels]
            picks = [p for p in picks if not _bends(p)] + [p for p in itertools.product(*own) if _bends(p)]
        return sorted(picks, key=lambda p: (_bends(p), sum(one.role != "constant" for one in p)))

    @property
    def _uniform(self) -> bool:
        """Whether all its columns share one scale as they are, as groups and bumps do."""
        own = (one for factor in self.factors for one in factor.components())
        return not self._shaped or any(one.directions is None and one.role == "penalised" for one in own)

    def components(self) -> Sequence[Component]:
        if levels := self.by_level():
            return levels.inner.components()
        by_levels = self._shaped and not self.shared and any(levels for _, levels in self.inputs)
        if self._uniform and not by_levels:
            mixed = self._joint([f.directions() if _mixes(f) else None for f in self.factors])
            return (Component("penalised", None if mixed is None else mixed.dense),)
        if all(map(_is_columnwise, self.factors)) and self.width > _MOST_ORTHOGONALISED:
            return (Component("plain", each=True),)
        require_memory(4 * self.width**2, f"A product with {self.width:,} columns", "Use smaller factors.")
        return [self._component(picks) for picks in self._picks]

    def _component(self, picks: tuple[Component, ...]) -> Component:
        pairs, roles = list(zip(self.factors, picks, strict=True)), [pick.role for pick in picks]
        smooths = [f for f in self.factors if any(one.role == "penalised" for one in f.components())]
        labels = [pick.label for pick in picks if pick.label]
        if len(smooths) > 1:
            labels = [str(f.inputs[0].on) for f, pick in pairs if pick.role == "penalised"] + labels
        # Taken level by level, components differ only in the labelled pick.
        shapes = [None if pick.directions is None else pick.directions.shape for pick in picks]
        family = tuple(None if p.label else (p.role, shape) for p, shape in zip(picks, shapes, strict=True))
        return Component(
            max(roles, key=_ROLES.index),
            reduce(np.kron, [np.eye(f.width) if p.directions is None else p.directions for f, p in pairs]),
            all(p.each or (p.directions is not None and p.directions.shape[1] == 1) for p in picks),
            math.prod(pick.size for pick in picks),
            "" if self.shared else ", ".join(labels),
            family if any(pick.label for pick in picks) else None,
            "constant" in roles,
        )

    def unseen(self, block: Block) -> Unseen | None:
        if wandering_factor(self):
            return unseen_steps(self, block)
        own = [factor.unseen(block) for factor in self.factors]
        if not any(own):
            return None
        if not self._shaped:
            return self._new_levels(block)
        if not self.widens or self._uniform:
            return None
        if (levels := self.by_level()) is None:
            return self._further_bends(block, own)
        if (inner := levels.inner.unseen(block)) is None:
            return None
        sides = [
            (levels.factor.design(block).sparse(), _level_names(levels.factor)),
            (inner.features, inner.keys),
        ]
        features, keys, (level, column) = named_products(sides)
        count = sum(one.role == "penalised" for one in self.components())
        return Unseen(features, keys, level * count + inner.components[column])

    def _new_levels(self, block: Block) -> Unseen | None:
        """For rows with a new level: every product of columns that has that level in it."""
        sides, is_new = [], np.zeros(block.n_rows, bool)
        for factor in self.factors:
            values, directions = factor.design(block).sparse(), factor.directions()
            if directions is not None and _mixes(factor):
                values = values @ directions.sparse()
            sides.append(with_new_levels(factor, block, values, is_new))
        if not is_new.any():
            return None
        (first, names), *others = sides
        features, keys, _ = named_products([(first.multiply(is_new[:, None]).tocsr(), names), *others])
        return Unseen(features, keys, np.zeros(len(keys), int))

    def _further_bends(self, block: Block, own: Sequence[Unseen | None]) -> Unseen | None:
        """Beyond a margin's ends, each component that bends along it goes on bending."""
        columns, found = [factor.design(block).sparse() for factor in self.factors], []
        for number, picks in enumerate(filter(_bends, self._picks)):
            sides: list[tuple[Sparse, Sequence[object]]] = []
            for values, pick in zip(columns, picks, strict=True):
                values = values if pick.directions is None else compressed_rows(values @ pick.directions)
                sides.append((values, range(values.shape[1])))
            for i, new in enumerate(own):
                if new is not None and picks[i].role == "penalised":
                    features, keys, _ = named_products(
                        [*sides[:i], (new.features, new.keys), *sides[i + 1 :]]
                    )
                    found.append(
                        Unseen(features, [f"{number} {key}" for key in keys], np.full(len(keys), number))
                    )
        if not found:
            return None
        features, every_key, numbers, _ = zip(*found, strict=True)
        return Unseen(side_by_side(features), list(itertools.chain(*every_key)), np.concatenate(numbers))

    def _kronecker(self, maps: Sequence[BlockMap]) -> Array | Sparse:
        if self.width <= _MOST_ORTHOGONALISED and not self.sparsity.local:
            return reduce(np.kron, [own.dense for own in maps])
        from scipy.sparse import kron

        return compressed_rows(reduce(kron, [own.sparse() for own in maps]))

    def _joint(self, maps: Sequence[BlockMap | None]) -> BlockMap | None:
        maps = [own if self._keeps(factor) else None for factor, own in zip(self.factors, maps, strict=True)]
        if not any(maps):
            return None
        pairs = zip(self.factors, maps, strict=True)
        return BlockMap.of(
            self._kronecker([own or BlockMap.of(np.ones(factor.width)) for factor, own in pairs])
        )

    def readout(self) -> BlockMap | None:
        return self._joint([factor.readout() for factor in self.factors])

    def embedding(self) -> BlockMap | None:
        return self._joint([factor.embedding() for factor in self.factors])

    def directions(self) -> BlockMap | None:
        return self._joint([factor.directions() for factor in self.factors])

    def column_names(self, term: str) -> list[str]:
        own = [["first"] * (0 if self._keeps(f) else f.width - f.size) + suffixes_of(f) for f in self.factors]
        suffixes = (", ".join(filter(None, picks)) for picks in itertools.product(*own))
        return [f"{term}[{suffix}]" if suffix else term for suffix in suffixes]

    def powers(self) -> dict[object, int]:
        return dict(sum((Counter(factor.powers()) for factor in self.factors), Counter[object]()))


def _bends(picks: Sequence[Component]) -> bool:
    return any(pick.role == "penalised" for pick in picks)


def _level_names(factor: Basis) -> list[str]:
    assert isinstance(factor, Categorical)
    return [str(level) for level in factor.ordered_levels.tolist()]


def _is_columnwise(factor: Basis) -> bool:
    """Whether each of its columns is a plain effect, with no more structure than that."""
    return type(factor).components is Basis.components


def _mixes(factor: Basis) -> bool:
    """Whether its public columns are combinations of its working ones, and not just some of them."""
    directions = factor.directions()
    return directions is not None and directions.tiles[0].values.ndim == 2
