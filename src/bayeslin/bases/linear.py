"""The inputs as they are."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Basis, Sparsity, checked_on, matrix_of
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, On
from bayeslin.data.expression import Expression
from bayeslin.linalg.design import Compressed, Full, Part


@dataclass(frozen=True, eq=False)
class Linear(Basis):
    """The columns of x as they are, dense or SciPy sparse.

    Args:
        on: The columns to take, by position in an array or by name in a table. By default all.
        n_columns: How many columns x has, for use before any rows have been seen.

    >>> fit = bl.Model(bl.Intercept() + bl.Linear()).fit(x, y)
    """

    on: On | tuple[On, ...] = None
    n_columns: int | None = field(default=None, kw_only=True, repr=False)
    is_sparse: bool = field(default=False, kw_only=True, repr=False)

    # False in files of format 1, unless it is a product of columns: nothing else contained simpler terms.
    nests: bool = field(default=True, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        settle(self, on=checked_on(self.on, several=True))

    def sized(self, first_row: Array | Sparse) -> Self:
        if self.on is not None or self.n_columns is not None:
            return self
        n_columns = first_row.shape[1] if first_row.ndim == 2 else 1
        return type(self)(n_columns=n_columns, is_sparse=not isinstance(first_row, np.ndarray))

    @property
    def n_inputs(self) -> int | None:
        return self.n_columns

    @property
    def width(self) -> int:
        return len(self.on) if isinstance(self.on, tuple) else self.n_columns or 1

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(self.width, self.is_sparse)

    def design(self, block: Block) -> Part:
        if self.on is None and not isinstance(block.numbers[None], np.ndarray):
            return Compressed(block.numbers[None])
        return Full(matrix_of(block, self.on))

    def column_names(self, term: str) -> list[str]:
        if self.on is None:
            return ["x"] if self.width == 1 else [f"x{i}" for i in range(self.width)]
        if isinstance(self.on, str):
            return [term]
        return [f"x{on}" if isinstance(on, int) else str(on) for on, _ in self.inputs]

    def powers(self) -> dict[object, int]:
        powers = Expression.parse(self.on).powers if isinstance(self.on, str) and self.nests else {}
        return {Input(text): power for text, power in powers.items()} or super().powers()
