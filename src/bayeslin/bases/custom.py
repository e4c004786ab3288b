"""Columns from a function that the user writes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Basis, matrix_of
from bayeslin.checking import as_floats
from bayeslin.data.block import Block
from bayeslin.data.source import LARGEST
from bayeslin.errors import InputError
from bayeslin.linalg.design import Full, Part


@dataclass(frozen=True, eq=False)
class Custom(Basis):
    """The columns that a function of your own makes of x.

    Args:
        function: Takes a block of rows of x, shaped as x was, and returns (rows,) or (rows, columns).
            Each row's result must depend on that row alone.

    >>> fit = bl.Model(bl.Intercept() + bl.Custom(np.tanh)).fit(x, y)
    """

    function: Callable[[Array], Any]
    n_columns: int | None = field(default=None, kw_only=True, repr=False)
    n_arguments: int | None = field(default=None, kw_only=True, repr=False)
    takes_vector: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom needs a function of x, not {self.function!r}.")

    def sized(self, first_row: Array | Sparse) -> Self:
        if self.n_columns is not None:
            return self
        row = as_floats("x", first_row if isinstance(first_row, np.ndarray) else first_row.toarray())
        # Two rows tell a vector of rows from a vector of columns.
        columns = self._evaluate(np.concatenate([row, row]))
        return replace(self, n_columns=columns.shape[1], n_arguments=row[0].size, takes_vector=row.ndim == 1)

    @property
    def n_inputs(self) -> int | None:
        return self.n_arguments

    @property
    def width(self) -> int:
        return self.n_columns or 1

    def _evaluate(self, x: Array) -> Array:
        values = as_floats("The result of Custom's function", self.function(x))
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != len(x) or self.n_columns not in (None, values.shape[1]):
            raise InputError(
                f"Custom's function gave the shape {values.shape} for {len(x)} rows. "
                "It must give one row for each, always with the same columns."
            )
        return values

    def design(self, block: Block) -> Part:
        x = matrix_of(block, None)
        values = self._evaluate(x[:, 0] if self.takes_vector else x)
        if not (usable := abs(values) < LARGEST).all():
            row, column = np.argwhere(~usable)[0]
            raise InputError(
                f"Custom's function gave {values[row, column]} in column {column} for x = {x[row]}."
            )
        return Full(values)

    def powers(self) -> dict[object, int]:
        return {id(self): 1}
