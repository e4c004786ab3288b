"""Products of bases: interactions, tensor products, and slopes or curves by group."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import MOST_COLUMNS, Basis, Choice, Novel, Piece
from bayeslin.bases.sum import Sum
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, On, describe
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Part, compressed_rows, row_products
from bayeslin.memory import require_memory

# The default prior of a product of smooths or contrasts is a dense matrix of this size, squared.
MOST_SHAPED_COLUMNS = 10_000
_MOST_ORTHOGONALISED = 1000


def multiply(left: Basis, right: Basis) -> Basis:
    """The product, with sums multiplied out."""
    products = [
        Product((a, b)) if a.inputs and b.inputs else a if a.inputs else b
        for a in Sum.of(left).terms
        for b in Sum.of(right).terms
    ]
    return products[0] if len(products) == 1 else Sum.of(*products)


@dataclass(frozen=True, eq=False)
class Product(Basis):
    """Every product of one column from each factor; the last factor's changes fastest."""

    factors: tuple[Basis, ...]

    needs_survey = True

    def __post_init__(self) -> None:
        nested = (factor.factors if isinstance(factor, Product) else (factor,) for factor in self.factors)
        settle(self, factors=tuple(itertools.chain(*nested)))

    def _each(self, change: Callable[[Basis], Basis]) -> Self:
        return replace(self, factors=tuple(map(change, self.factors)))

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(wanted for factor in self.factors for wanted in factor.inputs))

    @property
    def title(self) -> str:
        return "*".join(factor.title for factor in self.factors)

    @property
    def n_inputs(self) -> int | None:
        return next(filter(None, (factor.n_inputs for factor in self.factors)), None)

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(factor.size if self._keeps(factor) else factor.width for factor in self.factors)

    @property
    def lanes(self) -> int:
        return math.prod(factor.lanes for factor in self.factors)

    @property
    def _shaped(self) -> bool:
        """Whether the factors keep their contrasts and priors. With a local one, all columns are alike."""
        return not any(factor.local for factor in self.factors)

    def _keeps(self, factor: Basis) -> bool:
        """Whether the factor's public columns carry over. Contrasts do not, beside a local factor."""
        return self._shaped or _mixes(factor)

    @property
    def mixed_units(self) -> bool:
        return any(factor.mixed_units for factor in self.factors)

    @property
    def _plain(self) -> bool:
        """Whether no factor gives its default prior a shape of its own."""
        return all(type(factor).pieces is Basis.pieces for factor in self.factors)

    @property
    def local(self) -> bool:
        # Columns that are mixed when the basis grows cannot be held in a sparse form.
        return not self._shaped and not any(map(_mixes, self.factors))

    @property
    def reach(self) -> int | None:
        return 0 if self.lanes == 1 and self.local else None

    def sized(self, first_row: Array | Sparse) -> Self:
        return self._each(lambda factor: factor.sized(first_row))

    def cover(self, survey: Survey) -> Self:
        covered = self._each(lambda factor: factor.cover(survey))
        # Before a bandwidth is chosen, nothing tells whether its bumps are local.
        unshaped = covered.choice(survey) or covered.local or covered._plain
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

    def known_levels(self) -> dict[On, Array]:
        return {on: levels for factor in self.factors for on, levels in factor.known_levels().items()}

    def carry(self, old: Self) -> Array:
        pairs = [
            (new.carry(before), new.width) for new, before in zip(self.factors, old.factors, strict=True)
        ]
        if any(mapping.ndim == 2 for mapping, _ in pairs):
            return self._kronecker([m if m.ndim == 2 else np.eye(width)[m] for m, width in pairs])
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

    def novel(self, block: Block) -> Novel | None:
        """For rows with a new level: every product of columns that has that level in it."""
        pooled = [factor.novel(block) if factor.local else None for factor in self.factors]
        if not any(pooled):
            return None
        from scipy.sparse import hstack

        sides = [
            (_in_directions(factor, block), []) if new is None
            else (hstack([factor.design(block).sparse(), new.features], format="csr"), new.keys)
            for factor, new in zip(self.factors, pooled, strict=True)
        ]  # fmt: skip
        keys: dict[str, int] = {}
        rows, columns, values = [], [], []
        for row in np.unique(np.concatenate([new.features.nonzero()[0] for new in pooled if new])).tolist():
            options = [
                [
                    (f"new {names[j - factor.width]}" if j >= factor.width else str(j), value)
                    for j, value in zip(*_entries(matrix, row), strict=True)
                ]
                for factor, (matrix, names) in zip(self.factors, sides, strict=True)
            ]
            for picks in itertools.product(*options):
                rows.append(row)
                columns.append(keys.setdefault(repr([name for name, _ in picks]), len(keys)))
                values.append(math.prod(value for _, value in picks))
        return Novel(compressed_rows((values, (rows, columns)), shape=(block.n_rows, len(keys))), list(keys))

    def _kronecker(self, matrices: Sequence[Array]) -> Array:
        require_memory(4 * self.width**2, f"A product with {self.width:,} columns", "Use smaller factors.")
        return reduce(np.kron, matrices)

    def pieces(self) -> Sequence[Piece]:
        if not self._shaped or any(
            p.matrix is None and p.role == "rough" for f in self.factors for p in f.pieces()
        ):
            mixed = self._joint([f.directions() if _mixes(f) else None for f in self.factors])
            return (Piece("rough", None if mixed is None else mixed.dense),)
        if self._plain and self.width > _MOST_ORTHOGONALISED:
            return (Piece("line", each=True),)
        found = []
        for picks in itertools.product(*(factor.pieces() for factor in self.factors)):
            roles = [piece.role for piece in picks]
            pairs = zip(self.factors, picks, strict=True)
            matrix = self._kronecker([np.eye(f.width) if p.matrix is None else p.matrix for f, p in pairs])
            each = all(piece.each or piece.matrix is None or piece.matrix.shape[1] == 1 for piece in picks)
            role = max(roles, key=["constant", "line", "rough"].index)
            found.append(
                (
                    (role == "rough", len(roles) - roles.count("constant")),
                    Piece(role, matrix, each, "constant" in roles),
                )
            )
        return [piece for _, piece in sorted(found, key=lambda pair: pair[0])]

    def _joint(self, maps: Sequence[BlockMap | None]) -> BlockMap | None:
        maps = [own if self._keeps(factor) else None for factor, own in zip(self.factors, maps, strict=True)]
        if not any(maps):
            return None
        pairs = zip(self.factors, maps, strict=True)
        return BlockMap.of(self._kronecker([np.eye(f.width) if m is None else m.dense for f, m in pairs]))

    def readout(self) -> BlockMap | None:
        return self._joint([factor.readout() for factor in self.factors])

    def embedding(self) -> BlockMap | None:
        return self._joint([factor.embedding() for factor in self.factors])

    def directions(self) -> BlockMap | None:
        return self._joint([factor.directions() for factor in self.factors])

    def suffixes(self) -> Sequence[str]:
        own = [
            [*(["first"] * (0 if self._keeps(factor) else factor.width - factor.size)), *factor.suffixes()]
            for factor in self.factors
        ]
        return [", ".join(filter(None, picks)) for picks in itertools.product(*own)]

    def powers(self) -> dict[object, int]:
        return dict(sum((Counter(factor.powers()) for factor in self.factors), Counter[object]()))


def _mixes(factor: Basis) -> bool:
    """Whether its public columns are combinations of its working ones, and not just some of them."""
    directions = factor.directions()
    return directions is not None and directions.tiles[0].values.ndim == 2


def _in_directions(factor: Basis, block: Block) -> Sparse:
    """The factor's columns in which the default prior of a pooled product is independent."""
    values, directions = factor.design(block).sparse(), factor.directions()
    return values @ directions.sparse() if directions is not None and _mixes(factor) else values


def _entries(matrix: Sparse, row: int) -> tuple[list[int], list[float]]:
    """The columns and values of a row's entries that are not zero."""
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    used = matrix.data[span] != 0
    return matrix.indices[span][used].tolist(), matrix.data[span][used].tolist()
