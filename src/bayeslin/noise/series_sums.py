"""The statistics of rows in time series, for each correlation that a search tries.

With no nugget, a row depends only on the one before it. For rows r of unit variance, and the correlation φ
between each and its predecessor r′, the whitened rows have the sums of squares

    Σ r² + Σ φ/(1 − φ²)·(r − r′)² − Σ φ/(1 + φ)·(r² + r′²).

φ follows from the gap in time. So where the gaps take few values, a few fixed sums serve every correlation.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.data.block import Block
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.plan import Plan
from bayeslin.fitting.replay import Replay
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.linalg.chain import scaled
from bayeslin.linalg.factors import triangle
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments, combination

# Each length of gap takes two sets of sums. That takes this many rows to repay, and at most this much room.
_ROWS_A_LENGTH, _FIXED_ENTRIES = 200, 2**24
# Dense rows are whitened this many entries at a time, which stay in cache, and up to this many are kept.
_PIECE_ENTRIES, _KEPT_ENTRIES = 2**16, 2**22


class SeriesSums(Replay):
    """For an `AR1` part with these `rows`. `gaps` has each one's time since the last, or ∞ if it is first."""

    def __init__(self, replay: Replay, rows: Block, gaps: Array) -> None:
        super().__init__(replay.setup, replay.original)
        self.rows, self.gaps, self._origin = rows, gaps, self.original.statistics(self.setup).origin
        self._n_entries = rows.n_rows * (len(self._origin) + 1)
        self._log_weights = 0.0 if rows.weights is None else float(np.log(rows.weights).sum())

    def sums(self, part: Any) -> tuple[Moments | SparseMoments, float]:
        is_dense = isinstance(self.original.sums, Moments)
        few = is_dense and self._n_entries <= _PIECE_ENTRIES
        if not (few or part.nugget or self.plan.precise) and self._lengths is not None:
            return self._from_fixed_sums(part.over(self._lengths[0]), list(map(len, self._lengths[1])))
        if not is_dense:
            return super().sums(part)
        series, size = part.chain(self.gaps), len(self._origin) + 1
        matrix, precise = np.zeros((size, size)), self.plan.precise
        for white in series.standardised(self._kept if self._n_entries <= _KEPT_ENTRIES else self._pieces()):
            matrix = triangle(white, matrix) if precise else matrix + white.T.dot(white)
        return Moments(self._origin, matrix, precise), self._log_weights - np.log(series.variances).sum()

    def _pieces(self) -> Iterator[Array]:
        """The rows [1, φ − origin, y − origin], each times the root of its weight."""
        size = len(self._origin) + 1
        for rows in self.rows.split(max(_PIECE_ENTRIES // size, 4 * size)):
            values = np.empty((rows.n_rows, size), order="F")
            values[:, 0], values[:, -1] = 1, rows.target - self._origin[-1]
            self.setup.basis.rows(rows).dense(self._origin[:-1], out=values[:, 1:-1])
            yield values if rows.weights is None else scaled(np.sqrt(rows.weights), values)

    @cached_property
    def _kept(self) -> list[Array]:
        return list(self._pieces())

    @cached_property
    def _lengths(self) -> tuple[Array, list[Array]] | None:
        """If the gaps have few lengths: those, and the rows that have each. The commonest is first."""
        if not 0 < self.gaps.min() < np.inf:
            return None
        # Gaps that differ only by the rounding of the times count as one.
        rounded = (self.gaps / self.gaps.min()).astype(np.float32)
        kinds = np.unique(rounded[rounded < np.inf])
        room = _FIXED_ENTRIES / len(self._origin) / max(self.plan.row_entries, 1)
        if len(kinds) > max(min(self.rows.n_rows / _ROWS_A_LENGTH, room / 2, 256), 4):
            return None
        members = sorted((np.flatnonzero(rounded == kind) for kind in kinds), key=len, reverse=True)
        return np.array([self.gaps[own].mean() for own in members]), members

    def _from_fixed_sums(
        self, correlations: Array, counts: list[int]
    ) -> tuple[Moments | SparseMoments, float]:
        variances, shares = 1 - correlations**2, correlations / (1 + correlations)
        # Each row has two ends. Those at the commonest gap are not summed: they are all, less the others.
        multiples = [1 - 2 * shares[0], shares[0], *(shares[0] - shares[1:]), *(correlations / variances)]
        return combination(multiples, self._fixed_sums), self._log_weights - np.log(variances) @ counts

    @cached_property
    def _fixed_sums(self) -> list[Moments | SparseMoments]:
        """Σ r², then that of the ends of series and of all gaps but the commonest, then each Σ (r − r′)²."""
        assert self._lengths is not None
        members, plan = self._lengths[1], self.plan.unmixed(self.setup, self.rows.n_rows)
        # The row before a series' first is the last of another, or of all.
        firsts = np.flatnonzero(self.gaps == np.inf)
        ends = (self.rows.take(np.append(own, own - 1)) for own in (firsts, *members[1:]))
        plain = (Noise().working_rows(block, plan.design_rows) for block in chain([self.rows], ends))
        squares = [self._summed(plan, rows) for rows in plain]
        return squares + [self._summed(self.plan, self._differences(own)) for own in members]

    def _summed(self, plan: Plan, pieces: Iterable[WorkingRows]) -> Moments | SparseMoments:
        builder = plan.builder(self.setup.basis.width, self._origin)
        assert builder is not None
        for rows in pieces:
            builder.add(rows.design(self.setup.basis), rows.y, rows.total_precision)
        return builder.build()

    def _differences(self, members: Array) -> Iterator[WorkingRows]:
        """r − r′ for these rows."""
        for low in range(0, len(members), size := self.plan.design_rows):
            # The window has each row after its predecessor, which is added unless it is there already.
            some = members[low : low + size]
            later = np.cumsum(1 + (np.diff(some, prepend=-2) > 1)) - 1
            window, linked = np.empty(later[-1] + 1, int), np.zeros(later[-1] + 1, bool)
            window[later - 1], window[later], linked[later] = some - 1, some, True
            rows = self.rows.take(run(window))
            mix = partial(_difference, run(later), run(later - 1), rows.weights)
            yield WorkingRows(rows, slice(None), mix(rows.target), None, None, mix, (run(later), linked))


def _difference(
    later: Array | slice, earlier: Array | slice, weights: Array | None, values: Array | Sparse
) -> Array | Sparse:
    values = values if weights is None else scaled(np.sqrt(weights), values)
    return values[later] - values[earlier]


def run(rows: Array) -> Array | slice:
    """The same rows as a slice if they are consecutive, which spares a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows
