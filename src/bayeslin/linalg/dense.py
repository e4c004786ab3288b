"""The dense solver, which factors A itself."""

import math

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper, row_squares, triangle
from bayeslin.linalg.native import times_lower
from bayeslin.linalg.problem import FLAT, Penalty, Problem
from bayeslin.linalg.solver import Factor, Profile, System, require_independent, spectral_profile

# From this size on, finding all eigenvectors costs much more than finding only what is needed of them.
_LARGE = 1000
# From this many multiplications, a product with a triangle repays making it.
_TRIANGULAR_WORK = 2e9


class DenseSystem(System):
    """Works from `matrix` = XᵀWX by Cholesky or, if `precise`, from its triangular root by QR.

    X has the columns [1, φ − origin, t].
    """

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
            flat = np.flatnonzero(problem.scale_index == FLAT)
            # A column's rounding is relative to its size before the origin was subtracted.
            levels = problem.transform.after(np.concatenate([[0], origin]))[flat] * matrix[0, 0]
            norms = np.sqrt(row_squares(half[:, flat].T)) + abs(levels) * (half[1:, flat] != 0).any(axis=0)
            require_independent(problem, half[:, flat], norms, float(matrix[0, 0]) ** 2)
            # Rounding leaves a trace of every direction that the rows lack, which a wide enough prior would
            # use to fit the noise. Rows of pure rounding, a hundred times as large, drown it.
            blur = 100 * EPSILON * np.sqrt(row_squares(half[:, :-1].T)) * (problem.scale_index != FLAT)
            rows = np.eye(len(blur), len(blur) + 1) * blur[:, None]
            self.matrix = triangle(half, rows)
            self.factored = self.matrix if self.split_start is None else triangle(self.factored, rows)

    def factor(self, point: Array) -> "DenseFactor":
        return DenseFactor(self, Penalty(self.problem, point))

    def profile(self, point: Array, scale: int) -> Profile:
        """Eliminate the other coordinates, and diagonalise what is left of the scale's own."""
        penalty, inside = Penalty(self.problem, point), self.problem.scale_index == scale
        (others,), (own,) = (~inside).nonzero(), inside.nonzero()
        order, held = np.concatenate([others, own, [len(inside)]]), len(others)
        constant = float(point[scale]) * len(own) - penalty.log_det[0]
        if self.precise:
            prior = np.pad(penalty.root()[others][:, others], ((0, 0), (0, len(order) - held)))
            upper = triangle(self.matrix[:, order], prior)
            left, singular, _ = np.linalg.svd(upper[held:-1, held:-1])
            log_det = 2 * np.log(abs(upper.diagonal()[:held])).sum() + constant
            return spectral_profile(
                singular**2, (upper[held:-1, -1] @ left) ** 2, log_det, upper[-1, -1] ** 2
            )
        matrix = self.matrix.take(order, 0).take(order, 1)
        upper = cholesky(matrix[:held, :held] + penalty.dense().take(others, 0).take(others, 1))
        half = invert_upper(upper).T @ matrix[:held, held:]
        rest = matrix[held:, held:] - half.T @ half
        eigenvalues, projected = _eigen_projections(rest)
        # Eigenvalues below the rounding of the largest hold no information.
        eigenvalues = np.maximum(eigenvalues, EPSILON * abs(float(eigenvalues[-1])) + 1e-300)
        total = abs(float(rest[-1, -1]))
        # Rounding can have the least eigenvalues explain more than there is. Only their share may give way.
        explained = np.minimum((projected**2 / eigenvalues)[::-1].cumsum(), total)
        rss = max(total - explained[-1], EPSILON * total)
        explained[1:] -= explained[:-1]
        return spectral_profile(
            eigenvalues, explained[::-1], 2 * np.log(upper.diagonal()).sum() + constant, rss
        )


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


def rows_of(design: Design, origin: Array) -> Array:
    """The rows [c, φ − c·origin], in memory of their own."""
    rows = np.empty((design.n_rows, 1 + design.width))
    rows[:, 0] = design.ones()
    design.dense(origin, out=rows[:, 1:])
    return rows


class DenseFactor(Factor):
    """The triangle U with UᵀU = A."""

    def __init__(self, system: DenseSystem, penalty: Penalty, less: Array | None = None) -> None:
        """`less` is subtracted from the sums of squares: what eliminating other coordinates explains."""
        self._system, self.penalty, size = system, penalty, len(penalty.diagonal)
        if system.precise:
            root = penalty.root()
            centre = np.zeros(size) if system.split_start is None else system.split_start[1]
            upper = triangle(system.factored, np.column_stack([root, root @ centre]))
            self.rss = float(upper[-1, -1] ** 2)
        else:
            matrix = system.matrix.copy() if less is None else system.matrix - less
            np.einsum("ii->i", matrix)[:-1] += penalty.diagonal
            if self.problem.couplings:
                # Cholesky's method reads only the lower triangle.
                matrix[*self.problem.pairs[:2]] += penalty.on_pairs
            # Doubling the corner keeps a perfect fit from stopping the factorisation.
            total = float(system.matrix[-1, -1])
            matrix[-1, -1] += total or 1
            upper = cholesky(matrix)
            self.rss = max(float(upper[-1, -1] ** 2) - (total or 1), 4 * EPSILON * total)
        self.upper, self._projected = upper[:-1, :-1], upper[:-1, -1]
        self.log_det = float(2 * np.log(abs(self.upper.diagonal())).sum()) - penalty.log_det[0]
        if not math.isfinite(self.log_det):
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
    def coefficients(self) -> Array:
        split = self._system.split_start
        start = self.problem.start if split is None else split[0]
        return np.asarray(start + self.problem.transform.times(self._solution))

    @cached_property
    def inverse_entries(self) -> tuple[Array, Array]:
        return row_squares(self.inverse), np.vecdot(*self.inverse.take(self.problem.pairs[:2], axis=0))

    def solve(self, right: Array) -> Array:
        return np.asarray(self.inverse @ (self.inverse.T @ right))

    def _inverse_block(self, coordinates: Array) -> Array:
        rows = self.inverse[coordinates]
        return np.asarray(rows @ rows.T)

    @cached_property
    def root(self) -> Array:
        """S with SSᵀ = Cov(w)/σ², for the coefficients w of x."""
        return self.problem.transform.times(self.inverse)

    @cached_property
    def _lower_root(self) -> Array:
        """Lower triangular L with LLᵀ = Cov(w)/σ². A product with it takes half the work of `root`'s."""
        return np.ascontiguousarray(triangle(self.root.T).T)

    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        rows = rows_of(design, self._system.origin)
        means = rows @ self.coefficients
        if n_rows * design.width**2 > _TRIANGULAR_WORK and n_rows > 10 * design.width >= 480:
            return means, row_squares(times_lower(rows, self._lower_root))
        return means, row_squares(rows @ self.root)

    def _solved_rows(self, design: Design) -> Array:
        rows = rows_of(design, self._system.origin)
        return np.asarray(np.linalg.multi_dot([self.inverse, self.root.T, rows.T]))

    def covariance(self, design: Design) -> Array:
        half = design.times(self.root, self._system.origin)
        return np.asarray(half @ half.T)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.asarray(self.inverse @ rng.standard_normal((count, len(self.inverse))).T)

    def curvatures(self) -> tuple[Array, Array, Array]:
        if not self.problem.couplings:
            return self._curvatures_of(np.ones(self.problem.n_hyperparameters, bool))
        # By the penalty's values, they are −tr(A⁻¹EₖA⁻¹Eₗ) and −2zᵀEₖA⁻¹Eₗz.
        penalty, (rows, columns, _) = self.penalty, self.problem.pairs
        inverse = self.inverse @ self.inverse.T
        i, j = (np.append(np.arange(len(inverse)), own) for own in (rows, columns))
        by_i, by_j = inverse.take(i, 0), inverse.take(j, 0)
        products = (by_i.take(i, 1) * by_j.take(j, 1) + by_i.take(j, 1) * by_j.take(i, 1)) / 2
        traces = penalty.chained(penalty.chained(self._adder @ (self._adder @ products).T).T)
        forces = penalty.forces(self.mean, np.arange(len(traces)))
        log_det, rss = penalty.curvature(self._traces), penalty.curvature(self._squares)
        log_det -= traces + np.diag(penalty.log_det[2])
        return log_det, rss - 2 * forces.T @ (inverse @ forces), np.ones(len(traces), bool)

    def amplification(self) -> float:
        system = self._system
        if system.precise:
            return 1.0
        # Rounding enters twice: in the sums over rows, and in taking those to the coordinates.
        own, squares = system.matrix.diagonal(), system.squares
        inflation = max(
            (own[:-1] * self.inverse_entries[0]).max(initial=1), (squares[:-1] * row_squares(self.root)).max()
        )
        explained = own[-1] + squares[-1] + squares[:-1] @ self.coefficients**2
        return float(max(inflation, explained / self.rss if self.rss else 1))
