"""Series that are an AR(1) process plus independent noise, in time linear in their length.

Rows are in order of series and time, and have variance 1, of which the share κ is independent. With φᵢ the
process's correlation with the row before (0 where a series starts), the differences dᵢ = rᵢ − φᵢrᵢ₋₁ have a
tridiagonal covariance LΔLᵀ. So with D for the differencing, M = L⁻¹D gives independent innovations with the
variances Δ, as a Kalman filter would, and the rows' inverse covariance is MᵀΔ⁻¹M.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.design import compressed_rows, selection
from bayeslin.linalg.factors import Imprecise

# A linear map of the rows of a vector, or of a dense or sparse matrix.
Operator: TypeAlias = Callable[[Array | Sparse], Array | Sparse]

# A row's influence on another is followed until it has fallen by this many nats, to rounding.
_FORGOTTEN = 37.0
# From this many entries, the passes of a search repay loading a compiled recurrence.
_COMPILED_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Chain:
    """φ, κ, the entries of L below its diagonal (the first is 0), and Δ."""

    correlations: Array
    nugget: float
    multipliers: Array
    variances: Array

    @staticmethod
    def of(correlations: Array, nugget: float) -> "Chain":
        variances = (1 - nugget) * (1 - correlations**2) + nugget * (1 + correlations**2)
        multipliers, failed = np.zeros(len(variances)), not variances.all()
        if nugget and len(variances) > 1:
            from scipy.linalg.lapack import dpttrf

            variances, multipliers[1:], failed = dpttrf(variances, -nugget * correlations[1:])
        if failed:
            raise Imprecise
        return Chain(correlations, nugget, multipliers, variances)

    @cached_property
    def _forgetting(self) -> Array:
        return np.cumsum(-np.log(np.clip(abs(self.multipliers), 1e-30, 1)))

    def around(self, rows: Array, ahead: bool) -> tuple[Array, "Chain"]:
        """These sorted rows, with those before them (and `ahead`) that matter, and their chain."""
        if len(rows) == len(self.variances):
            return rows, self
        forgetting, last = self._forgetting, len(self.variances) - 1
        # Of a run of rows, only the ends have anything to add.
        is_run = len(rows) > 2 and rows[-1] - rows[0] == len(rows) - 1
        rows = rows[[0, -1]] if is_run else rows
        low = np.maximum(np.searchsorted(forgetting, forgetting[rows] - _FORGOTTEN) - 1, 0)
        high = rows
        if ahead:
            high = np.searchsorted(forgetting, forgetting[np.minimum(rows + 1, last)] + _FORGOTTEN)
            high = high.clip(0, last)
        low[1:] = high[:-1] + 1 if is_run else np.maximum(low[1:], high[:-1] + 1)
        counts = high + 1 - low
        window = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        joined = np.diff(window, prepend=-2) == 1
        correlations, multipliers = self.correlations[window] * joined, self.multipliers[window] * joined
        return window, Chain(correlations, self.nugget, multipliers, self.variances[window])

    def innovations(self, values: Array | Sparse) -> Array | Sparse:
        """M·values."""
        return recurrence(self.multipliers, values - _lagged(self.correlations, values))

    def standardised(self, pieces: Iterable[Array]) -> Iterator[Array]:
        """The rows of Δ^(−½)·M·values, for dense values that come some rows at a time."""
        low, last, last_innovation = 0, 0.0, 0.0
        for values in pieces:
            own, result = slice(low, low := low + len(values)), np.empty_like(values)
            many = len(self.variances) * values.shape[1] > _COMPILED_ENTRIES
            correlations, multipliers = self.correlations[own, None], self.multipliers[own]
            np.multiply(values[:-1], correlations[1:], out=result[1:])
            result[0] = correlations[0] * last + multipliers[0] * last_innovation
            result = recurrence(multipliers, np.subtract(values, result, out=result), many=many)
            last, last_innovation = values[-1], result[-1].copy()
            result *= self.variances[own, None] ** -0.5
            yield result

    def precision_times(self, values: Array | Sparse) -> Array | Sparse:
        """MᵀΔ⁻¹M·values."""
        weighted = scaled(1 / self.variances, self.innovations(values))
        back = recurrence(self.multipliers, weighted, transposed=True)
        return back - _lagged(self.correlations, back, transposed=True)

    def given_earlier(self, rows: Array | slice) -> tuple[Operator, Array]:
        """The map to each of these rows less its expectation given earlier ones, and their precisions."""
        return lambda values: self.innovations(values)[rows], 1 / self.variances[rows]

    def given_others(self, rows: Array | slice) -> tuple[Operator, Array]:
        """The same, given every other row."""
        precisions = self.precision_entries[0][rows]
        return lambda values: scaled(1 / precisions, self.precision_times(values)[rows]), precisions

    def given_unlisted(self, rows: Array | slice) -> tuple[Operator, Array]:
        """The same, given the later rows and the unlisted ones. The precision matrix is a band."""
        from scipy.linalg import cholesky_banded
        from scipy.linalg.lapack import dtbtrs

        picked = selection(np.arange(len(self.variances))[rows], len(self.variances))
        entries = compressed_rows(picked @ self.precision_times(picked.T.tocsr())).tocoo()
        below = entries.row >= entries.col
        band = np.zeros(((entries.row - entries.col).max() + 1, picked.shape[0]))
        band[(entries.row - entries.col)[below], entries.col[below]] = entries.data[below]
        lower = cholesky_banded(band, lower=True)

        def operator(values: Array | Sparse) -> Array | Sparse:
            right = self.precision_times(values)[rows]
            dense = right.reshape(len(right), -1) if isinstance(right, np.ndarray) else right.toarray()
            found = scaled(1 / lower[0], dtbtrs(lower, dense, uplo="L")[0]).reshape(right.shape)
            return found if isinstance(right, np.ndarray) else compressed_rows(found)

        return operator, lower[0] ** 2

    @cached_property
    def precision_entries(self) -> tuple[Array, Array]:
        """The diagonal of MᵀΔ⁻¹M, and its entries (i, i + 1), with a last of 0."""
        # Below its diagonal, column i of M is −gainᵢ₊₁ times running products of minus the multipliers.
        gains, inverses = np.append(self.correlations + self.multipliers, 0), np.append(1 / self.variances, 0)
        tails = np.append(recurrence(-(self.multipliers**2), inverses[:-1], transposed=True), 0)
        further = np.append((np.append(self.multipliers, 0) * gains * tails)[2:], 0)
        return inverses[:-1] + (gains**2 * tails)[1:], -gains[1:] * (inverses[1:] + further)


def scaled(factors: Array, values: Array | Sparse) -> Array | Sparse:
    """Each row of a vector or of a dense or sparse matrix, times its factor."""
    if isinstance(values, np.ndarray):
        return (values.T * factors).T
    return values.multiply(factors[:, None]).tocsr()


def _lagged(factors: Array, values: Array | Sparse, transposed: bool = False, lag: int = 1) -> Array | Sparse:
    """B·values or Bᵀ·values, where B has factors[i] at (i, i − lag). The first `lag` factors are 0."""

    def rolled(rows: Array | Sparse, by: int) -> Array | Sparse:
        if isinstance(rows, np.ndarray):
            return np.roll(rows, by, axis=0)
        return rows[np.roll(np.arange(len(factors)), by)]

    return rolled(scaled(factors, values), -lag) if transposed else scaled(factors, rolled(values, lag))


def recurrence(
    multipliers: Array, values: Array | Sparse, transposed: bool = False, many: bool = False
) -> Array | Sparse:
    """(I + B)⁻¹·values or its transpose's, where B has the multipliers below its diagonal.

    If the rows are some of `many`, they are a dense matrix, which is overwritten.
    """
    if not multipliers.any():
        return values
    if many:
        from bayeslin.linalg.band import substitute_bidiagonal

        substitute_bidiagonal(multipliers, values.T)
        return values
    if isinstance(values, np.ndarray):
        from scipy.linalg.lapack import dtbtrs

        band = np.ones((2, len(multipliers)), order="F")
        band[1, :-1] = multipliers[1:]
        solved = dtbtrs(band, values.reshape(len(values), -1), uplo="L", trans="NT"[transposed], diag="U")[0]
        return solved.reshape(values.shape)
    # (I + B)⁻¹ = (I − B)(I + B²)(I + B⁴)…, and the powers soon vanish.
    factors, lag = -multipliers, 1
    while factors.any():
        values = values + _lagged(factors, values, transposed, lag)
        factors, lag = factors * np.roll(factors, lag), 2 * lag
        factors[abs(factors) < np.exp(-_FORGOTTEN)] = 0
    return values
