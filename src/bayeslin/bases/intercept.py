"""The constant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.bases.basis import Basis, Component
from bayeslin.data.block import Block, Input
from bayeslin.linalg.design import Full, Part


@dataclass(frozen=True, eq=False)
class Intercept(Basis):
    """One column of ones. Its prior is flat unless `prior` names it.

    >>> fit = bl.Model(bl.Intercept() + bl.Linear()).fit(x, y)
    """

    @property
    def inputs(self) -> tuple[Input, ...]:
        return ()

    @property
    def width(self) -> int:
        """None of its own: the statistics always hold the constant."""
        return 0

    @property
    def size(self) -> int:
        return 1

    def design(self, block: Block) -> Part:
        return Full(np.empty((block.n_rows, 0)))

    def components(self) -> Sequence[Component]:
        return ()

    def column_names(self, term: str) -> list[str]:
        return [term]
