"""The function-space solver, for more columns than rows. It makes the design a block of columns at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import cholesky, dependent_column, invert_upper, row_squares, triangle
from bayeslin.linalg.solver import FLAT, Factor, Problem, Singular, Spectrum, System

_BLOCK_ENTRIES = 2**19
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

    @property
    def resolution(self) -> float:
        return EPSILON

    def spread(self, columns: Array) -> Array:
        runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
        values = np.hstack([self.design.columns(run[0], run[-1] + 1).dense() for run in runs])
        centred = values - self.origin[columns] - self.offsets[columns]
        return np.asarray(centred * np.sqrt(self.weights / self.weight)[:, None])

    def system(self, problem: Problem) -> System:
        return FunctionSystem(self, problem)


class FunctionSystem(System):
    """One N × N kernel Z̃Z̃ᵀ for each group, or if precise its root. Z̃ is Z less its flat columns' part."""

    def __init__(self, rows: HeldRows, problem: Problem) -> None:
        self.problem, self.rows, self.origin = problem, rows, rows.origin[:-1]
        n_rows, groups = len(rows.y), problem.groups
        self._roots = np.sqrt(rows.weights)[:, None]
        edges = {0, len(groups), *range(0, len(groups), _block_width(n_rows))}
        edges.update((np.flatnonzero(np.diff(groups)) + 1).tolist())
        spans = [slice(low, high) for low, high in pairwise(sorted(edges))]
        self._flat_spans = [span for span in spans if groups[span.start] == FLAT]
        self.spans = [span for span in spans if groups[span.start] != FLAT]
        self.flat = np.flatnonzero(groups == FLAT)

        flat_columns = self.flat_columns(rows.design) * self._roots
        dependent = dependent_column(triangle(flat_columns), np.sqrt(row_squares(flat_columns.T)))
        if dependent is not None:
            raise Singular(int(self.flat[dependent]))
        self.basis, upper = np.linalg.qr(flat_columns)
        self.flat_inverse = invert_upper(upper)
        self.flat_log_det = float(2 * np.log(abs(upper.diagonal())).sum())
        target = (rows.y - rows.origin[-1] - rows.design.times(problem.start, self.origin)) * self._roots[
            :, 0
        ]
        self.flat_target = target @ self.basis
        self.target = target - self.basis @ self.flat_target

        # What the flat columns explain of each other column.
        self.explained = np.zeros((len(self.flat), len(groups)))
        self.kernels = np.zeros((problem.n_groups, n_rows, n_rows))
        for span in self.spans:
            values = self.columns(rows.design, span)
            values *= self._roots
            self.explained[:, span] = self.basis.T @ values
            values -= self.basis @ self.explained[:, span]
            kernel = self.kernels[groups[span.start]]
            kernel[:] = triangle(values.T, kernel) if rows.precise else kernel + values @ values.T

    def columns(self, design: Design, span: slice) -> Array:
        """Those columns of Z, for any rows."""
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
        """Those columns of Z̃."""
        values = self.columns(self.rows.design, span)
        values *= self._roots
        values -= self.basis @ self.explained[:, span]
        return values

    def upper(self, inverse_penalties: Array) -> Array:
        """The root of I + Σ Z̃Z̃ᵀ/λ."""
        identity = np.eye(len(self.target))
        if self.rows.precise:
            return triangle(*(self.kernels * np.sqrt(inverse_penalties)[:, None, None]), identity)
        return cholesky(identity + np.tensordot(inverse_penalties, self.kernels, 1))

    def factor(self, log_penalties: Array) -> "FunctionFactor":
        return FunctionFactor(self, log_penalties)

    def spectrum(self, log_penalties: Array, group: int) -> Spectrum:
        kernel, target, log_det = self.kernels[group], self.target, self.flat_log_det
        if self.problem.n_groups > 1:
            upper = self.upper(np.where(np.arange(len(log_penalties)) == group, 0, np.exp(-log_penalties)))
            inverse = invert_upper(upper)
            kernel = kernel @ inverse if self.rows.precise else inverse.T @ kernel @ inverse
            target, log_det = target @ inverse, log_det + 2 * np.log(abs(upper.diagonal())).sum()
        if self.rows.precise:
            _, singular, right = np.linalg.svd(kernel)
            s, vectors = singular**2, right.T
        else:
            s, vectors = np.linalg.eigh(kernel)
        noise = (len(s) * EPSILON) ** (2 if self.rows.precise else 1) * s.max()
        return Spectrum(np.where(s > noise, s, 0), (target @ vectors) ** 2, log_det, 0.0)


class FunctionFactor(Factor):
    """The triangle U with UᵀU = I + Z̃Λ⁻¹Z̃ᵀ."""

    def __init__(self, system: FunctionSystem, log_penalties: Array) -> None:
        self._system, self.problem, self.log_penalties = system, system.problem, log_penalties
        self._prior = np.exp(-log_penalties)
        self._upper = system.upper(self._prior)
        self._inverse = invert_upper(self._upper)
        self.log_det = system.flat_log_det + float(2 * np.log(abs(self._upper.diagonal())).sum())
        self.rss = float(np.sum((system.target @ self._inverse) ** 2))

    def _blocks(self) -> Iterator[tuple[slice, Array, float]]:
        """Each span of coordinates, with its columns of Z̃ and its prior variance."""
        for span in self._system.spans:
            yield span, self._system.training(span), self._prior[self.problem.groups[span.start]]

    def _solve(self, right: Array) -> Array:
        return np.asarray(self._inverse @ (self._inverse.T @ right))

    def _fitted(self, target: Array, flat_target: Array) -> Array:
        """The minimiser for these targets, refined once if the kernel is ill-conditioned."""
        system = self._system
        z = np.zeros((len(self.problem.groups), *target.shape[1:]))
        for _ in range(3 if system.rows.precise else 1):
            dual = self._solve(target)
            target = target - dual
            for span, values, prior in self._blocks():
                step = prior * (values.T @ dual)
                z[span] += step
                target -= values @ step
        z[system.flat] = system.flat_inverse @ (flat_target - system.explained @ z)
        return z

    @cached_property
    def mean(self) -> Array:
        return self._fitted(self._system.target, self._system.flat_target)

    @cached_property
    def edf(self) -> Array:
        result = np.ones(len(self.problem.groups))
        for span, values, prior in self._blocks():
            result[span] = prior * row_squares(values.T @ self._inverse)
        return result

    def slopes(self) -> tuple[Array, Array]:
        kernels, dual = self._system.kernels, self._solve(self._system.target)
        if self._system.rows.precise:
            traces, energy = ((kernels @ self._inverse) ** 2).sum(axis=(1, 2)), row_squares(kernels @ dual)
        else:
            traces, energy = np.tensordot(kernels, self._inverse @ self._inverse.T), kernels @ dual @ dual
        return -self._prior * traces, self._prior * energy

    def _posterior(self, design: Design, joint: bool) -> Array:
        system = self._system

        def squares(half: Array) -> Array:
            return np.asarray(half @ half.T) if joint else row_squares(half)

        def sweep(dual: Array | None) -> tuple[Array, Array]:
            """‖Λ^-½(φ̃ − Z̃ᵀβ)‖² and Z̃Λ⁻¹(φ̃ − Z̃ᵀβ), where β is `dual`."""
            total, cross = (
                squares(np.empty((design.n_rows, 0))),
                np.zeros((len(system.target), design.n_rows)),
            )
            for span in system.spans:
                own = system.columns(design, span) - flat @ system.explained[:, span]
                if dual is None and not own.any():
                    continue
                values, prior = system.training(span), self._prior[self.problem.groups[span.start]]
                if dual is not None:
                    own -= dual.T @ values
                total += prior * squares(own)
                cross += prior * (values @ own.T)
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

    def variances(self, design: Design) -> Array:
        return self._posterior(design, joint=False)

    def covariance(self, design: Design) -> Array:
        return self._posterior(design, joint=True)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        # Matheron's rule: a draw from the prior, less the fit to what that draw would have shown.
        system, size = self._system, len(self.problem.groups)
        normals = rng.standard_normal((count, size + len(system.target))).T
        z, seen = np.zeros((size, count)), normals[size:].copy()
        for span, values, prior in self._blocks():
            z[span] = np.sqrt(prior) * normals[span]
            seen += values @ z[span]
        return np.asarray(z - self._fitted(seen, system.explained @ z + normals[system.flat]))

    def amplification(self) -> float:
        if self._system.rows.precise or not len(self._upper):
            return 1.0
        # The constant direction has been projected out of the kernel, so its variance does not count.
        inverse = self._inverse - self._system.basis @ (self._system.basis.T @ self._inverse)
        return float((row_squares(self._upper.T) * row_squares(inverse)).max())
