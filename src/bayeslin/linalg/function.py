"""The function-space solver, for more columns than rows. It makes the design a block of columns at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.dense import rows_of
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import cholesky, invert_upper, row_squares, triangle
from bayeslin.linalg.problem import FLAT, Penalty, Problem
from bayeslin.linalg.solver import (
    FEW_COORDINATES,
    Factor,
    Profile,
    System,
    require_independent,
    spectral_profile,
)
from bayeslin.memory import require_memory

_BLOCK_ENTRIES = 2**19
_MOST_KERNELS = 8
# Columns of Z with up to this many entries in all are made at once and kept.
_KEPT_ENTRIES = 2**22
# Up to this many rows, products of whole kernels are cheap enough for an exact Hessian.
_FEW_ROWS = 500
# A variance below this share of its prior has lost too many digits to be had by subtraction.
_CANCELLED = 1e-5


def _block_width(n_rows: int) -> int:
    return max(256, _BLOCK_ENTRIES // max(n_rows, 1))


@dataclass(frozen=True, eq=False)
class HeldRows:
    """The rows themselves, standing in for statistics."""

    design: Design
    y: Array
    weights: Array
    precise: bool

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _columns(self) -> Array:
        """Each column's first value, mean beyond that, and variance."""
        result = np.zeros((3, self.design.width + 1))
        if not len(self.y):
            return result
        shares = self.weights / self.weight
        edges = [*range(0, self.design.width, _block_width(len(self.y))), self.design.width]
        for low, high in pairwise([*edges, edges[-1] + 1]):
            values = self.y[:, None] if low == edges[-1] else self.design.columns(low, high).dense()
            first = values[shares.argmax()]
            values = values - first
            offsets = shares @ values
            result[:, low:high] = first, offsets, shares @ np.square(values, out=values) - offsets**2
        return result

    @property
    def origin(self) -> Array:
        return np.asarray(self._columns[0])

    @property
    def offsets(self) -> Array:
        return np.asarray(self._columns[1])

    @property
    def variances(self) -> Array:
        return np.asarray(np.maximum(self._columns[2], 0))

    resolution = EPSILON

    def spread(self, columns: Array) -> Array:
        runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
        values = np.hstack([self.design.columns(run[0], run[-1] + 1).dense() for run in runs])
        centred = values - self.origin[columns] - self.offsets[columns]
        return np.asarray(centred * np.sqrt(self.weights / self.weight)[:, None])

    def covariances(self, rows: Array, columns: Array) -> Array:
        used = np.union1d(rows, columns)
        spread = self.spread(used).T
        left, right = (spread[np.searchsorted(used, own)] for own in (rows, columns))
        return np.asarray(np.einsum("...n,...n->...", left, right))

    def covariance_times(self, matrix: Array) -> Array:
        shares, step = self.weights[:, None] / self.weight, _block_width(len(self.y))
        values = self.design.times(np.vstack([0 * matrix[0], matrix]), self.origin[:-1])
        values = shares * (values - (shares * values).sum(axis=0))
        edges = range(0, self.design.width, step)
        return np.vstack([self.design.columns(low, low + step).dense().T @ values for low in edges])

    def system(self, problem: Problem) -> System:
        return FunctionSystem(self, problem)


class FunctionSystem(System):
    """One N × N kernel Z̃Z̃ᵀ for each scale, or if precise its root. Z̃ is Z less its flat columns' part.

    Some coordinates have no kernel, and are added anew to each factor: a coupling's, whose kernel would
    change with its correlations, and those of small scales when there are too many for a kernel each.
    """

    def __init__(self, rows: HeldRows, problem: Problem) -> None:
        self.problem, self.rows, self.origin = problem, rows, rows.origin[:-1]
        n_rows, scales = len(rows.y), problem.scale_index
        self._roots = np.sqrt(rows.weights)[:, None]
        self._last: tuple[Design, Array] | None = None
        self._training: dict[int, Array] = {}
        affordable = (problem.sizes > FEW_COORDINATES) | (len(problem.sizes) <= _MOST_KERNELS)
        self.has_kernel = problem.uncoupled & affordable
        # For each coordinate: its kernel's number, or -1 if it is flat, or -2 if it has none.
        self._kernel_index = np.append(np.where(self.has_kernel, np.cumsum(self.has_kernel) - 1, -2), FLAT)
        kinds = self._kernel_index[scales]
        edges = {0, len(scales), *(np.flatnonzero(np.diff(kinds)) + 1).tolist()}
        edges.update(at for at in range(0, len(scales), _block_width(n_rows)) if kinds[at] != -2)
        spans = [slice(low, high) for low, high in pairwise(sorted(edges))]
        self.direct = [span for span in spans if kinds[span.start] == -2]
        self._flat_spans = [span for span in spans if scales[span.start] == FLAT]
        self.spans = [span for span in spans if scales[span.start] != FLAT]
        self.flat = np.flatnonzero(scales == FLAT)

        flat_columns = self.flat_columns(rows.design) * self._roots
        require_independent(problem, flat_columns, np.sqrt(row_squares(flat_columns.T)), rows.weight)
        self.basis, upper = np.linalg.qr(flat_columns)
        self.flat_inverse = invert_upper(upper)
        self.flat_log_det = float(2 * np.log(abs(upper.diagonal())).sum())
        target = rows.y - rows.origin[-1] - rows.design.times(problem.start, self.origin)
        target *= self._roots[:, 0]
        self.flat_target = target @ self.basis
        self.target = target - self.basis @ self.flat_target

        # What the flat columns explain of each other column.
        self.explained = np.zeros((len(self.flat), len(scales)))
        require_memory((6 + self.has_kernel.sum()) * n_rows**2, "The function solver", "Use another.")
        self.kernels = np.zeros((self.has_kernel.sum(), n_rows, n_rows))
        for span in self.spans:
            values = self.columns(rows.design, span)
            values *= self._roots
            self.explained[:, span] = self.basis.T @ values
            values -= self.basis @ self.explained[:, span]
            if self.keeps(rows.design):
                self._training[span.start] = values
            if span not in self.direct:
                kernel = self.kernels[kinds[span.start]]
                kernel[:] = triangle(values.T, kernel) if rows.precise else kernel + values @ values.T

    def keeps(self, design: Design) -> bool:
        """Whether all the columns of Z are few enough to hold, for these rows."""
        return design.n_rows * max(self.problem.transform.shape) <= _KEPT_ENTRIES

    def columns(self, design: Design, span: slice) -> Array:
        """Those columns of Z, for any rows."""
        if self.keeps(design):
            if (last := self._last) is None or last[0] is not design:
                self._last = last = design, self.problem.transform.after(rows_of(design, self.origin))
            return last[1][:, span].copy()
        transform = self.problem.transform.columns(span.start, span.stop)
        result = np.zeros((design.n_rows, span.stop - span.start))
        for tile in transform.rows(0, 1).tiles:
            result[:, tile.columns] += np.outer(design.ones(), tile.values)
        for tile in transform.rows(1, transform.shape[0]).tiles:
            values = design.columns(tile.rows.start, tile.rows.stop).dense(self.origin[tile.rows])
            result[:, tile.columns] += values * tile.values if tile.values.ndim == 1 else values @ tile.values
        return result

    def flat_columns(self, design: Design) -> Array:
        parts = [self.columns(design, span) for span in self._flat_spans]
        return np.hstack([np.empty((design.n_rows, 0)), *parts])

    def training(self, span: slice) -> Array:
        """Those columns of Z̃. Do not write to them."""
        if span.start in self._training:
            return self._training[span.start]
        values = self.columns(self.rows.design, span)
        values *= self._roots
        values -= self.basis @ self.explained[:, span]
        return values

    def upper(self, penalty: Penalty, without: int | None = None) -> Array:
        """The triangular root of I + Z̃P⁻¹Z̃ᵀ, optionally without the coordinates of one scale."""
        variances, identity = np.exp(-penalty.point), np.eye(len(self.target))
        if without is not None:
            variances[without] = 0
        variances = variances[self.has_kernel]
        direct = [penalty.coloured(self.training(span), span).T for span in self.direct]
        if self.rows.precise:
            return triangle(*(self.kernels * np.sqrt(variances)[:, None, None]), *direct, identity)
        return cholesky(identity + np.tensordot(variances, self.kernels, 1) + sum(c.T @ c for c in direct))

    def factor(self, point: Array) -> "FunctionFactor":
        return FunctionFactor(self, Penalty(self.problem, point))

    def profile(self, point: Array, scale: int) -> Profile | None:
        if not self.has_kernel[scale]:
            return super().profile(point, scale)
        kernel, target, log_det = self.kernels[self._kernel_index[scale]], self.target, self.flat_log_det
        if self.problem.n_hyperparameters > 1:
            upper = self.upper(Penalty(self.problem, point), without=scale)
            inverse = invert_upper(upper)
            kernel = kernel @ inverse if self.rows.precise else inverse.T @ kernel @ inverse
            target, log_det = target @ inverse, log_det + 2 * np.log(abs(upper.diagonal())).sum()
        if self.rows.precise:
            _, singular, right = np.linalg.svd(kernel)
            eigenvalues, vectors = singular**2, right.T
        else:
            eigenvalues, vectors = np.linalg.eigh(kernel)
        rounding = (len(eigenvalues) * EPSILON) ** (2 if self.rows.precise else 1) * eigenvalues.max()
        return spectral_profile(eigenvalues * (eigenvalues > rounding), (target @ vectors) ** 2, log_det, 0.0)


class FunctionFactor(Factor):
    """The triangle U with UᵀU = I + Z̃P⁻¹Z̃ᵀ. Below, R is the root of P⁻¹ that `Penalty.coloured` applies."""

    def __init__(self, system: FunctionSystem, penalty: Penalty) -> None:
        self._system, self.penalty = system, penalty
        self._upper = system.upper(penalty)
        self._inverse = invert_upper(self._upper)
        self.log_det = system.flat_log_det + float(2 * np.log(abs(self._upper.diagonal())).sum())
        self.rss = float(np.sum((system.target @ self._inverse) ** 2))

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        """Each span of coordinates, with its columns of Z̃."""
        return ((span, self._system.training(span)) for span in self._system.spans)

    def _solve(self, right: Array) -> Array:
        return np.asarray(self._inverse @ (self._inverse.T @ right))

    def _fitted(self, target: Array, flat_target: Array) -> Array:
        """The minimiser for these targets, refined once if the kernel is ill-conditioned."""
        system = self._system
        z = np.zeros((len(self.problem.scale_index), *target.shape[1:]))
        for _ in range(3 if system.rows.precise else 1):
            dual = self._solve(target)
            target = target - dual
            for span, values in self._blocks():
                step = self.penalty.inverse_times(values.T @ dual, span)
                z[span] += step
                target -= values @ step
        z[system.flat] = system.flat_inverse @ (flat_target - system.explained @ z)
        return z

    @cached_property
    def mean(self) -> Array:
        return self._fitted(self._system.target, self._system.flat_target)

    def solve(self, right: Array) -> Array:
        system, z = self._system, np.zeros(right.shape)
        through_flat = system.flat_inverse.T @ right[system.flat]
        seen = np.zeros((len(system.target), right.shape[1]))
        for span, values in self._blocks():
            z[span] = self.penalty.inverse_times(
                right[span] - system.explained[:, span].T @ through_flat, span
            )
            seen += values @ z[span]
        return np.asarray(z - self._fitted(seen, system.explained @ z - through_flat))

    @cached_property
    def inverse_entries(self) -> tuple[Array, Array]:
        return self._entries(self._system.spans)

    def _entries(self, spans: list[slice]) -> tuple[Array, Array]:
        """`inverse_entries` within these spans, and zero elsewhere."""
        problem, (rows, columns, _) = self.problem, self.problem.pairs
        diagonal, on_pairs = np.zeros(len(problem.scale_index)), np.zeros(len(rows))
        for span in spans:
            learned = self.penalty.inverse_times(self._system.training(span).T @ self._inverse, span)
            diagonal[span] = np.exp(-self.penalty.point)[problem.scale_index[span]] - row_squares(learned)
            if (inside := (span.start <= rows) & (rows < span.stop)).any():
                covariance = self.penalty.inverse_times(np.eye(len(learned)), span) - learned @ learned.T
                on_pairs[inside] = covariance[rows[inside] - span.start, columns[inside] - span.start]
        return diagonal, on_pairs

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        system, penalty = self._system, self.penalty
        log_det, rss = np.zeros((2, len(penalty.point)))
        if system.direct:
            log_det = penalty.chained(self.problem.totals(*self._entries(system.direct))) - penalty.log_det[1]
            rss = penalty.chained(self._squares)
        # Kernels spare a pass over the columns.
        kernels, dual, own = system.kernels, self._solve(system.target), system.has_kernel
        if system.rows.precise:
            traces, squares = ((kernels @ self._inverse) ** 2).sum(axis=(1, 2)), row_squares(kernels @ dual)
        else:
            traces, squares = np.tensordot(kernels, self._precision), kernels @ dual @ dual
        log_det[own], rss[own] = -traces / penalty.values[own], squares / penalty.values[own]
        return log_det, rss

    @cached_property
    def _precision(self) -> Array:
        """(UᵀU)⁻¹."""
        return np.asarray(self._inverse @ self._inverse.T)

    def curvatures(self) -> tuple[Array, Array, Array] | None:
        system, own = self._system, self._system.has_kernel
        if system.direct or system.rows.precise or not (own.any() and 0 < len(system.target) <= _FEW_ROWS):
            return super().curvatures()
        variances, among = 1 / self.penalty.values[own], np.ix_(own, own)
        shares, forces = system.kernels @ self._precision, system.kernels @ self._solve(system.target)
        log_det, rss = (-np.diag(slopes) for slopes in self.slopes)
        traces = shares.reshape(len(shares), -1) @ shares.mT.reshape(len(shares), -1).T
        log_det[among] -= traces * variances * variances[:, None]
        rss[among] += 2 * forces @ self._precision @ forces.T * variances * variances[:, None]
        return log_det, rss, own

    def _solved_rows(self, design: Design) -> Array | None:
        system = self._system
        if not (system.keeps(design) and system.keeps(system.rows.design)):
            return None
        return self.solve(system.columns(design, slice(None)).T)

    def profile(self, scale: int) -> Profile | None:
        has_kernel = self._system.has_kernel[scale]
        return self._system.profile(self.penalty.point, scale) if has_kernel else super().profile(scale)

    def _posterior(self, design: Design, joint: bool) -> Array:
        system = self._system

        def squares(half: Array) -> Array:
            return np.asarray(half @ half.T) if joint else row_squares(half)

        def sweep(dual: Array | None) -> tuple[Array, Array]:
            """‖Rᵀ(φ̃ − Z̃ᵀβ)‖² and Z̃P⁻¹(φ̃ − Z̃ᵀβ), where β is `dual`."""
            total = squares(np.empty((design.n_rows, 0)))
            cross = np.zeros((len(system.target), design.n_rows))
            for span in system.spans:
                own = system.columns(design, span) - flat @ system.explained[:, span]
                if dual is None and not own.any():
                    continue
                values = system.training(span)
                if dual is not None:
                    own -= dual.T @ values
                total += squares(self.penalty.coloured(own, span))
                cross += values @ self.penalty.inverse_times(own.T, span)
            return total, cross

        flat = system.flat_columns(design) @ system.flat_inverse
        before, cross = sweep(None)
        after = before - squares(cross.T @ self._inverse)
        if ((after < _CANCELLED * before).diagonal() if joint else after < _CANCELLED * before).any():
            # The variance is the minimum over β of a sum of squares, which cannot cancel.
            dual = self._solve(cross)
            for _ in range(2):
                dual += self._solve(sweep(dual)[1] - dual)
            after = sweep(dual)[0] + squares(dual.T)
        return np.asarray(after + squares(flat))

    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        return design.times(self.coefficients, self._system.origin), self._posterior(design, joint=False)

    def covariance(self, design: Design) -> Array:
        return self._posterior(design, joint=True)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        # Matheron's rule: a draw from the prior, less the fit to what that draw would have shown.
        system, size = self._system, len(self.problem.scale_index)
        normals = rng.standard_normal((count, size + len(system.target))).T
        z, seen = np.zeros((size, count)), normals[size:].copy()
        for span, values in self._blocks():
            z[span] = self.penalty.coloured(normals[span].T, span, transposed=True).T
            seen += values @ z[span]
        return np.asarray(z - self._fitted(seen, system.explained @ z + normals[system.flat]))

    def amplification(self) -> float:
        if self._system.rows.precise or not len(self._upper):
            return 1.0
        # The constant direction has been projected out of the kernel, so its variance does not count.
        inverse = self._inverse - self._system.basis @ (self._system.basis.T @ self._inverse)
        return float((row_squares(self._upper.T) * row_squares(inverse)).max())
