"""The dense solver, in weight space."""

import math

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import Imprecise, cholesky, dependent_column, invert_upper, row_squares, triangle
from bayeslin.linalg.solver import FLAT, Factor, Problem, Singular, Spectrum, System

# From this size on, finding all eigenvectors costs much more than finding only what is needed of them.
_LARGE = 1000
# From this many multiplications, a product with a triangle repays making it, and importing SciPy.
_TRIANGULAR_WORK = 2e9


class DenseSystem(System):
    """Works from XᵀWX by Cholesky or, if `precise`, from its root by QR."""

    def __init__(self, matrix: Array, precise: bool, origin: Array, problem: Problem) -> None:
        self.problem, self.precise, self.origin = problem, precise, origin
        self.squares = matrix.diagonal()
        half = problem.bordered.after(matrix)
        self.matrix = half if precise else problem.bordered.after(half.T)
        # With the prior mean in the penalty and not in the target, it cannot cancel the target's digits.
        self.split_start = problem.split_start if precise else None
        self.factored = self.matrix
        if self.split_start is not None:
            self.factored = np.column_stack(
                [half[:, :-1], matrix[:, -1] - matrix[:, :-1] @ self.split_start[0]]
            )
        if precise:
            flat = np.flatnonzero(problem.groups == FLAT)
            # A column's rounding is relative to its size before the origin was subtracted.
            levels = problem.transform.after(np.concatenate([[0], origin]))[flat] * matrix[0, 0]
            norms = np.sqrt(row_squares(half[:, flat].T)) + abs(levels) * (half[1:, flat] != 0).any(axis=0)
            if (column := dependent_column(triangle(half[:, flat]), norms)) is not None:
                raise Singular(int(flat[column]))
            # Rounding leaves a trace of every direction that the rows lack, which a wide enough prior would
            # use to fit the noise. Rows of pure rounding, a hundred times as large, drown it.
            blur = 100 * EPSILON * np.sqrt(row_squares(half[:, :-1].T)) * (problem.groups != FLAT)
            rows = np.eye(len(blur), len(blur) + 1) * blur[:, None]
            self.matrix = triangle(half, rows)
            self.factored = self.matrix if self.split_start is None else triangle(self.factored, rows)

    def factor(self, log_penalties: Array) -> "DenseFactor":
        return DenseFactor(self, log_penalties)

    def spectrum(self, log_penalties: Array, group: int) -> Spectrum:
        groups, matrix = self.problem.groups, self.matrix
        if not self.precise and groups.tolist() == [FLAT] + [group] * (len(groups) - 1) and matrix[0, 0]:
            # The commonest model, an intercept and one group, needs only to be centred.
            weight, *squares, total = matrix.diagonal().tolist()
            rest = matrix[1:, 1:] - matrix[1:, :1].dot(matrix[:1, 1:] / weight)
            scaled_only = all(tile.values.ndim == 1 for tile in self.problem.transform.tiles[1:])
            return _spectrum(rest, math.log(weight), (max(squares), total) if scaled_only else None)
        inside = self.problem.groups == group
        (others,) = (~inside).nonzero()
        order = np.concatenate([others, inside.nonzero()[0], [len(inside)]])
        penalties, held = self.problem.penalties(log_penalties)[others], len(others)
        constant = float(log_penalties[group] * (len(inside) - held) - self.problem.sizes @ log_penalties)
        if self.precise:
            upper = triangle(self.matrix[:, order], np.eye(held, len(order)) * np.sqrt(penalties)[:, None])
            left, singular, _ = np.linalg.svd(upper[held:-1, held:-1])
            log_det = 2 * np.log(abs(upper.diagonal()[:held])).sum() + constant
            return Spectrum(singular**2, (upper[held:-1, -1] @ left) ** 2, log_det, upper[-1, -1] ** 2)
        matrix = matrix[order][:, order]
        upper = cholesky(matrix[:held, :held] + np.diag(penalties))
        half = invert_upper(upper).T @ matrix[:held, held:]
        rest = matrix[held:, held:] - half.T @ half
        return _spectrum(rest, 2 * np.log(upper.diagonal()).sum() + constant, None)


def _spectrum(bordered: Array, log_det: float, sizes: tuple[float, float] | None) -> Spectrum:
    """From the sums of squares of the group and the target, with all else eliminated."""
    s, projected = _eigen_projections(bordered)
    # Eigenvalues below the rounding of the largest hold no information.
    s = np.maximum(s, EPSILON * abs(float(s[-1])) + 1e-300)
    slopes, total = projected / s, abs(float(bordered[-1, -1]))
    c, rss = slopes * projected, total - float(slopes.dot(projected))
    if rss < EPSILON * total:
        # Rounding has the least eigenvalues explain more than there is. Only their share may give way.
        c = np.diff(np.minimum(c[::-1].cumsum(), total), prepend=0)[::-1]
        rss = EPSILON * total
    return Spectrum(s, c, log_det, rss, sizes)


def _eigen_projections(bordered: Array) -> tuple[Array, Array]:
    """For [[G, b], [bᵀ, ·]]: G's eigenvalues, and b's component along each eigenvector."""
    if len(bordered) <= _LARGE:
        values, vectors = np.linalg.eigh(bordered[:-1, :-1])
        return values, bordered[-1, :-1].dot(vectors)
    from scipy.linalg import eigh_tridiagonal, lapack

    # Reducing from the last column leaves b a multiple of the last axis of the tridiagonal form.
    _, diagonal, beside, _, _ = lapack.dsytrd(bordered.T, lwork=64 * len(bordered))
    values, vectors = eigh_tridiagonal(diagonal[:-1], beside[:-1], check_finite=False)
    return values, beside[-1] * vectors[-1]


class DenseFactor(Factor):
    """The triangle U with UᵀU = A."""

    def __init__(self, system: DenseSystem, log_penalties: Array, less: Array | None = None) -> None:
        """`less` is subtracted from the sums of squares: what eliminating other coordinates explains."""
        self._system, self.problem, self.log_penalties = system, system.problem, log_penalties
        self._penalties = self.problem.penalties(log_penalties)
        size = len(self._penalties)
        if system.precise:
            prior = np.eye(size, size + 1)
            if system.split_start is not None:
                prior[:, -1] = system.split_start[1]
            upper = triangle(system.factored, prior * np.sqrt(self._penalties)[:, None])
            self.rss = float(upper[-1, -1] ** 2)
        else:
            matrix = system.matrix.copy() if less is None else system.matrix - less
            matrix.reshape(-1)[: -1 : size + 2] += self._penalties
            # Doubling the corner keeps a perfect fit from stopping the factorisation.
            total = float(system.matrix[-1, -1])
            matrix[-1, -1] += total or 1
            upper = cholesky(matrix)
            self.rss = max(float(upper[-1, -1] ** 2) - (total or 1), 4 * EPSILON * total)
        self.upper, self._projected = upper[:-1, :-1], upper[:-1, -1]
        self.log_det = float(
            2 * np.log(abs(self.upper.diagonal())).sum() - self.problem.sizes @ log_penalties
        )
        if not np.isfinite(self.log_det):
            raise Imprecise

    @cached_property
    def inverse(self) -> Array:
        """U⁻¹."""
        return invert_upper(self.upper)

    @cached_property
    def _solution(self) -> Array:
        if self._system.precise:
            return np.linalg.solve(self.upper, self._projected)
        return np.asarray(self.inverse @ self._projected)

    @cached_property
    def mean(self) -> Array:
        split = self._system.split_start
        return self._solution if split is None else self._solution - split[1]

    @cached_property
    def weights(self) -> Array:
        split = self._system.split_start
        start = self.problem.start if split is None else split[0]
        return np.asarray(start + self.problem.transform.times(self._solution))

    @cached_property
    def _diagonal(self) -> Array:
        return row_squares(self.inverse)

    @cached_property
    def edf(self) -> Array:
        return np.asarray(1 - self._penalties * self._diagonal)

    @cached_property
    def root(self) -> Array:
        """S with SSᵀ the covariance of the weights of x, over σ²."""
        return self.problem.transform.times(self.inverse)

    @cached_property
    def _lower_root(self) -> Array:
        """Another root of the same covariance, square and lower triangular."""
        return np.ascontiguousarray(triangle(self.root.T).T)

    def predict(self, design: Design, origin: Array, n_rows: int = 0) -> tuple[Array, Array]:
        rows = np.empty((design.n_rows, 1 + design.width))
        rows[:, 0] = design.ones()
        design.dense(origin, out=rows[:, 1:])
        means = rows @ self.weights
        if n_rows * design.width**2 > _TRIANGULAR_WORK and n_rows > 10 * design.width >= 480:
            from bayeslin.linalg.native import times_lower

            return means, row_squares(times_lower(rows, self._lower_root))
        return means, row_squares(rows @ self.root)

    def variances(self, design: Design) -> Array:
        return self.predict(design, self._system.origin)[1]

    def covariance(self, design: Design) -> Array:
        half = design.times(self.root, self._system.origin)
        return np.asarray(half @ half.T)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.asarray(self.inverse @ rng.standard_normal((count, len(self.upper))).T)

    def curvatures(self) -> tuple[Array, Array]:
        roots = np.sqrt(self._penalties)
        half = self.inverse * roots[:, None]
        shrinkage = half @ half.T
        pulls, by_group = roots * self.mean, self.problem.by_group
        log_det = np.diag(by_group(shrinkage.diagonal())) - self.problem.by_pair(shrinkage**2)
        shrinkage *= pulls
        shrinkage *= pulls[:, None]
        return log_det, np.diag(by_group(pulls**2)) - 2 * self.problem.by_pair(shrinkage)

    def amplification(self) -> float:
        system = self._system
        if system.precise:
            return 1.0
        # Rounding enters twice: in the sums over rows, and in taking those to the coordinates.
        own, squares = system.matrix.diagonal(), system.squares
        inflation = max(
            (own[:-1] * self._diagonal).max(initial=1), (squares[:-1] * row_squares(self.root)).max()
        )
        explained = own[-1] + squares[-1] + squares[:-1] @ self.weights**2
        return float(max(inflation, explained / self.rss if self.rss else 1))
