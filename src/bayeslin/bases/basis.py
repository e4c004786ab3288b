"""What every basis offers. A new one needs `width` and `design`; the rest has defaults.

A basis has working columns, which it chooses for speed and accuracy, and public columns, which are
those that its documentation describes. Priors and coefficients refer to the public ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.checking import whole_number
from bayeslin.data.block import Block, Input, On
from bayeslin.data.survey import Survey
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Part

if TYPE_CHECKING:
    from bayeslin.bases.sum import Sum

MOST_COLUMNS = 50_000_000


class Piece(NamedTuple):
    """Directions in a basis's working weights that the default prior treats alike.

    "constant" is the one that gives f = 1. A "line" shares its scale with the model's other plain
    effects, and a term's "rough" pieces share a scale of their own. Without a matrix, the
    directions are the columns themselves. They are standardised together or, with `each`, one by one.
    """

    role: Literal["constant", "line", "rough"]
    matrix: Array | None = None
    each: bool = False
    # Whether it is a product's copy of a simpler term, to be left out if the model has that term already.
    marginal: bool = False


class Choice(NamedTuple):
    """A part of a basis that is left to the evidence: one of `values`, or anything between the two."""

    name: str
    values: tuple[float, ...]
    continuous: bool = False


class Novel(NamedTuple):
    """Features that no training row had. Their weights keep their prior; `keys` names each one."""

    features: Sparse
    keys: list[str]


class Basis(ABC):
    """A family of functions of the inputs. Bases add with + and multiply with *."""

    # Whether `cover` must see the ranges or levels of the rows before they can be used.
    needs_survey = False

    def __add__(self, other: "Basis") -> "Sum":
        from bayeslin.bases.sum import Sum

        return Sum.of(self, other) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: "Basis") -> "Basis":
        from bayeslin.bases.product import multiply

        return multiply(self, other) if isinstance(other, Basis) else NotImplemented

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """What it reads: by default the numbers named by its field `on`."""
        on = getattr(self, "on", None)
        return tuple(Input(one) for one in on) if isinstance(on, tuple) else (Input(on),)

    @property
    def n_inputs(self) -> int | None:
        """How many columns the input array must have, if it reads the whole of it and knows."""
        return 1 if Input(None) in self.inputs else None

    @property
    def title(self) -> str:
        """Its name as a term of a sum."""
        return type(self).__name__

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of working columns."""

    @abstractmethod
    def design(self, block: Block) -> Part:
        """The working columns for these rows."""

    def pieces(self) -> Sequence[Piece]:
        """The shape of its default prior."""
        return (Piece("line", each=True),)

    def sized(self, first_row: Array | Sparse) -> Self:
        """This basis, knowing the shape of the input array."""
        return self

    def cover(self, survey: Survey) -> Self:
        """This basis, placed on the surveyed rows or grown to reach them."""
        return self

    def known_levels(self) -> dict[On, Array]:
        """The levels for which it has columns."""
        return {}

    def carry(self, old: Self) -> Array:
        """Where the columns of `old`, from which this grew, have gone. See `linalg.solver.Carry`."""
        return np.arange(old.width)

    def unplaced(self) -> str | None:
        """The argument it would need to be usable before any data, if one is missing."""
        return None

    def choice(self, survey: Survey) -> Choice | None:
        """What is still left to the evidence."""
        return None

    def chosen(self, value: float) -> Self:
        """This basis with that settled."""
        return self

    @property
    def size(self) -> int:
        """The number of public columns."""
        return self.width

    def suffixes(self) -> Sequence[str]:
        """What tells the public columns apart."""
        return [str(i) for i in range(self.size)]

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{suffix}]" if suffix else term for suffix in self.suffixes()]

    def readout(self) -> BlockMap | None:
        """Working weights to public weights, if they differ."""
        return None

    def embedding(self) -> BlockMap | None:
        """Public weights to working weights, if they differ."""
        return None

    def directions(self) -> BlockMap | None:
        """Well-conditioned working weights that give the same functions as `embedding`."""
        return self.embedding()

    def baseline(self) -> Array | None:
        """The working row against which the public columns are measured, such as a reference level's."""
        return None

    def compact(self, beyond: int) -> Self:
        """This basis with fewer working columns, if it has over `beyond`. Its prior must be isotropic."""
        return self

    def compacted_ones(self) -> Array | None:
        """If it is compacted: the working weights for public weights that are all 1."""
        return None

    @property
    def lanes(self) -> int:
        """How many entries of a row can be other than zero."""
        return self.width

    @property
    def local(self) -> bool:
        """Whether its columns suit the sparse solver: mostly zero, and independent by default."""
        return False

    @property
    def reach(self) -> int | None:
        """How far apart two columns that matter to one row can be, if its rows are runs of columns."""
        return None

    def order(self, block: Block) -> Array | None:
        """The order of these rows that makes for the fewest cache misses, if it matters."""
        return None

    @property
    def mixed_units(self) -> bool:
        """Whether its columns may each be in units of their own, so that a small one still matters."""
        return type(self).pieces is Basis.pieces and self.width > 1

    @property
    def plain(self) -> On:
        """The input that it passes on as its only column, if that is all it does."""
        return None

    def novel(self, block: Block) -> Novel | None:
        """What these rows would add to the basis, if anything."""
        return None

    def powers(self) -> dict[object, int]:
        """The term as a product of powers of inputs. Those that divide it are its parents."""
        return dict.fromkeys(self.inputs, 1)


def checked_on(on: Any, several: bool = False) -> Any:
    """A valid `on`: None, a column's position, an expression, or with `several` a tuple of those."""
    if on is None or isinstance(on, str):
        return on
    if several and isinstance(on, list | tuple | range) and len(on):
        return tuple(checked_on(one) for one in on)
    return whole_number("on", on, 0, MOST_COLUMNS)


def matrix_of(block: Block, on: On | tuple[On, ...]) -> Array:
    """The inputs named by `on`, as a dense matrix."""
    if isinstance(on, tuple):
        return block.matrix(on)
    values = block.numbers[on]
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return np.asarray(values if values.ndim == 2 else values[:, None])


def same(a: Any, b: Any) -> bool:
    """Equality of values made of dataclasses, arrays and containers."""
    if a is b:
        return True
    if is_dataclass(a) and type(a) is type(b):
        return all(same(getattr(a, field.name), getattr(b, field.name)) for field in fields(a))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return bool(a == b)
