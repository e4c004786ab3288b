"""What every basis offers. A new one needs `width` and `design`; the rest has defaults.

A basis has *working* columns, which it chooses for speed and accuracy, and *public* columns, which are
those that its documentation describes. Stated priors and reported coefficients refer to the public ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.checking import whole_number
from bayeslin.data.block import Block, Input, On
from bayeslin.data.survey import Survey
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Part, side_by_side

if TYPE_CHECKING:
    from bayeslin.bases.sum import Sum

MOST_COLUMNS = 50_000_000


class Component(NamedTuple):
    """Directions in a basis's working coefficients that the default prior treats alike.

    The "constant" direction gives f = 1. A "plain" component is an ordinary effect, such as a slope or a
    factor's contrasts. A "penalised" one, such as a smooth's bends or a group's levels, is shrunk by a
    learned scale.
    """

    role: Literal["constant", "plain", "penalised"]
    # A column for each direction. None stands for the working columns themselves.
    directions: Array | None = None
    # Whether each direction is an effect of its own, in its own units.
    each: bool = False
    # A plain effect's typical variance over the rows, as a share of the noise's. Those for slopes and factors
    # are the defaults of Rouder, Morey, Speckman and Province (2012), over their r² = 1/4.
    size: float = 0.5
    # A term's penalised components share a scale if they have the same label.
    label: str = ""
    # Those of one family belong together. Penalised ones, such as the same bends for each level, are
    # standardised together, and plain ones, such as a polynomial's degrees, count as one effect.
    family: Hashable = None
    # Whether it is a product's copy of a simpler term, to be left out if the model has that term already.
    marginal: bool = False


class Levels(NamedTuple):
    """The layout of a term that repeats a few columns for each of many levels.

    Its components then describe one level's columns. `positions` has a row of working columns for each level.
    """

    positions: Array
    # The basis whose columns are the levels, and the one whose columns are repeated.
    factor: "Basis"
    inner: "Basis"
    # For each level, what is added to the label of a penalised component.
    labels: Sequence[str] | None = None


class Choice(NamedTuple):
    """A part of a basis that is left to the evidence: one of `values`, or anything between the two."""

    name: str
    values: tuple[float, ...]
    continuous: bool = False


class Unseen(NamedTuple):
    """Features that no fitted row had, such as a new level. Their coefficients keep their prior."""

    features: Sparse
    # For each feature, a name that is the same whatever other rows are asked for with it.
    keys: list[str]
    # For each feature, which of the term's penalised components it extends, counted level by level.
    components: Array
    # Which rows are extrapolated, if not all that have a feature.
    extrapolated: Array | None = None


class Sparsity(NamedTuple):
    """Hints from which the solver is chosen."""

    # How many entries of a row can be other than zero.
    nonzeros: int
    # Whether the columns suit the sparse solver: mostly zero, with a default prior that keeps them so.
    local: bool = False
    # If each row is one run of columns: how far apart two columns that matter to it can be.
    reach: int | None = None


class Basis(ABC):
    """A family of functions of the inputs. Bases add with + and multiply with *.

    A subclass is a frozen dataclass that gives `width` and `design`.

    >>> model = bl.Model(bl.Intercept() + bl.Spline(on=0) * bl.Categorical(on=1))
    """

    # Whether `cover` must see the ranges or levels of the rows, and whether also their histograms.
    needs_survey = False
    needs_histogram = False
    # Whether it must see the distinct values of its input.
    needs_times = False
    # Whether its coefficient is fixed at 1, so that no prior covers it.
    is_offset = False

    def __add__(self, other: "Basis") -> "Sum":
        from bayeslin.bases.sum import Sum

        return Sum.of(self, other) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: "Basis") -> "Basis":
        from bayeslin.bases.product import multiply

        return multiply(self, other) if isinstance(other, Basis) else NotImplemented

    # Its columns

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
    @abstractmethod
    def width(self) -> int:
        """The number of working columns."""

    @abstractmethod
    def design(self, block: Block) -> Part:
        """The working columns for these rows."""

    def sized(self, first_row: Array | Sparse) -> Self:
        """This basis, knowing the shape of the input array."""
        return self

    def cover(self, survey: Survey) -> Self:
        """This basis, placed on the surveyed rows or grown to reach them."""
        return self

    def carry(self, old: Self) -> Array | Sparse:
        """Where the columns of `old`, from which this grew, have gone. See `linalg.solver.Carry`."""
        return np.arange(old.width)

    def unplaced(self) -> str | None:
        """The argument that it would need to be usable before any data, if one is missing."""
        return None

    def choice(self, survey: Survey) -> Choice | None:
        """What is still left to the evidence."""
        return None

    def chosen(self, value: float) -> Self:
        """This basis with that settled."""
        return self

    # Its default prior

    def components(self) -> Sequence[Component]:
        return (Component("plain", each=True),)

    def unseen(self, block: Block) -> Unseen | None:
        """What these rows would add to the basis, if anything."""
        return None

    def powers(self) -> dict[object, int]:
        """The term as a product of powers of inputs. The terms that divide it are its parents."""
        return dict.fromkeys(self.inputs, 1)

    # Its public columns

    @property
    def size(self) -> int:
        """The number of public columns."""
        return self.width

    def column_names(self, term: str) -> list[str]:
        """The names of the public columns, for a term of this name."""
        return [f"{term}[{i}]" for i in range(self.size)]

    def readout(self) -> BlockMap | None:
        """Working coefficients to public ones, if they differ."""
        return None

    def embedding(self) -> BlockMap | None:
        """Public coefficients to working ones, if they differ."""
        return None

    def directions(self) -> BlockMap | None:
        """Well-conditioned working coefficients that give the same functions as `embedding`."""
        return self.embedding()

    # Hints for the solvers

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(self.width)

    def by_level(self) -> Levels | None:
        """Its layout, if it is to be worked on level by level."""
        return None


def factors_of(term: Basis) -> Sequence[Basis]:
    """The bases that a term multiplies together; the term itself if it is no product."""
    return getattr(term, "factors", (term,))


def is_pooled(term: Basis) -> bool:
    """Whether the term holds groups' departures from their population."""
    return any(getattr(factor, "pooled", False) for factor in factors_of(term))


def with_new_levels(
    factor: Basis, block: Block, values: Sparse, is_new: Array
) -> tuple[Sparse, Sequence[object]]:
    """A factor's columns and their names, followed by those of any new groups. `is_new` marks their rows."""
    names = range(values.shape[1])
    if not (is_pooled(factor) and (new := factor.unseen(block))):
        return values, names
    is_new[new.features.nonzero()[0]] = True
    return side_by_side([values, new.features]), [*names, *(f"new {key}" for key in new.keys)]


def suffixes_of(basis: Basis) -> list[str]:
    """What tells a basis's public columns apart: their names without the term's."""
    if basis.size == 1 and not any(levels for _, levels in basis.inputs):
        return [name[1:-1] if name.startswith("[") else "" for name in basis.column_names("")]
    return [name[1:-1] if name.startswith("[") else name for name in basis.column_names("")]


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
        return all(
            same(getattr(a, field.name), getattr(b, field.name)) for field in fields(a) if field.compare
        )
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return bool(a == b)
