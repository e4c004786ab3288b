"""The rows that solvers see, once the noise has made them independent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block
from bayeslin.linalg.design import Compressed, Design, Full, Local, Part


class WorkingRows(NamedTuple):
    """Rows whose noise is independent, with variance σ²/precision."""

    # The rows that they are made of, and which of the caller's rows each stands for.
    block: Block
    positions: Array | slice
    y: Array
    precision: Array | None
    counts: Array | None
    # Takes a dense or sparse matrix from the block's rows to the working rows. None if they are the same.
    mix: Callable[[Array | Sparse], Array | Sparse] | None = None
    # With `mix`: which of the block's rows these are, and which of the block's it mixes with the row before.
    links: tuple[Array | slice, Array] | None = None
    # For pseudo-observations, which stand in for rows that are not Gaussian: the log density of each real
    # row less its own, the real target less its own, and its precision over the real row's.
    log_excess: Array | None = None
    shift: Array | None = None
    discount: Array | None = None
    # A basis and its design at the block's rows, if that has been worked out already.
    expanded: tuple[Sum, Design] | None = None

    def design(self, basis: Sum) -> Design:
        design = self.expanded[1] if self.expanded and self.expanded[0] is basis else basis.rows(self.block)
        if self.mix is None:
            return design
        return Design([self._mixed(part) for part in design.parts], len(self.y), self.mix(design.ones()))

    def _mixed(self, part: Part) -> Part:
        assert self.mix is not None
        # Rows of one group share their columns.
        if isinstance(part, Local) and self.links and not (np.diff(part.start) * self.links[1][1:]).any():
            return Local(part.start[self.links[0]], part.offsets, self.mix(part.values), part.width)
        # Few columns are quickest dense, whatever their zeros.
        if part.width <= 64 or isinstance(part, Full):
            return Full(self.mix(part.dense()))
        return Compressed(self.mix(part.sparse()))

    @property
    def log_precisions(self) -> float:
        """Twice what these rows add to the log evidence, apart from their squared residuals."""
        if self.precision is None:
            return 0.0
        logs = np.log(self.precision) + (0 if self.log_excess is None else 2 * self.log_excess)
        return float(logs.sum() if self.counts is None else logs @ self.counts)

    @property
    def total_precision(self) -> Array | None:
        """Each row's precision times its count."""
        if self.precision is None or self.counts is None:
            return self.counts if self.precision is None else self.precision
        return self.precision * self.counts
