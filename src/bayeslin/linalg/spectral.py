"""The dense solver for many targets on the same rows: with one scale or none, one decomposition serves all.

If E marks the scale's coordinates, there is a W with WᵀZᵀZW = diag(s) and WᵀEW = diag(e), where each e is
0 or 1. So A⁻¹ = W·diag(1/(s + λe))·Wᵀ for every λ, and a target enters only through c = WᵀZᵀt.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.dense import DenseFactor, rows_of
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper, triangle
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.problem import FLAT, Penalty, Problem
from bayeslin.linalg.solver import Profile, System
from bayeslin.linalg.sparse_moments import SparseMoments

_MOST_GRIDS = 64


class Spectrum:
    """W, s and e, for the sums of squares `gram` of the columns [1, φ − origin]."""

    def __init__(self, gram: Array, origin: Array, problem: Problem) -> None:
        self.gram, self.origin, self.problem = gram, origin, problem
        matrix = problem.transform.after(problem.transform.after(gram).T)
        (flat,), (own,) = (problem.scale_index == FLAT).nonzero(), (problem.scale_index != FLAT).nonzero()
        upper = cholesky(matrix[np.ix_(flat, flat)])
        inverse = invert_upper(upper)
        half = inverse.T @ matrix[np.ix_(flat, own)]
        values, vectors = np.linalg.eigh(matrix[np.ix_(own, own)] - half.T @ half)
        self.vectors = np.zeros(matrix.shape)
        self.vectors[flat] = np.hstack([inverse, -inverse @ half @ vectors])
        self.vectors[own, len(flat) :] = vectors
        self.values = np.append(np.ones(len(flat)), np.maximum(values, 0))
        self.n_flat, self.log_det = len(flat), float(2 * np.log(upper.diagonal()).sum())
        self.root, self.squares = problem.transform.times(self.vectors), matrix.diagonal()
        self.squared_vectors, self.squared_root = self.vectors**2, self.root**2
        self._grids: dict[bytes, tuple[Array, Array]] = {}
        self._last: tuple[Design, Array, Array, Array] | None = None

    def serves(self, problem: Problem) -> bool:
        """Whether a problem has these coordinates."""
        ours, theirs = self.problem.transform.tiles, problem.transform.tiles
        return (
            np.array_equal(problem.scale_index, self.problem.scale_index)
            and [tile[:2] for tile in ours] == [tile[:2] for tile in theirs]
            and all(_equal(a.values, b.values) for a, b in zip(ours, theirs, strict=True))
        )

    def on_grid(self, log_penalties: Array) -> tuple[Array, Array]:
        """For each log λ: `Factor.log_det`, and a row of 1/(s + λ). Every target's search starts alike."""
        if (found := self._grids.get(key := log_penalties.tobytes())) is None:
            penalties = np.exp(log_penalties)[:, None]
            variances = 1 / (self.values[self.n_flat :] + penalties)
            found = self.log_det - np.log(variances * penalties).sum(axis=1), variances
            if len(self._grids) < _MOST_GRIDS:
                self._grids[key] = found
        return found

    def rotated(self, design: Design) -> tuple[Array, Array]:
        """The rows along W, and their squares. The last are kept, as every target is asked about the same."""
        last = self._last
        if last is None or last[0] is not design:
            rows = rows_of(design, self.origin)
            if last is None or not np.array_equal(rows, last[1]):
                last = design, rows, (half := rows @ self.root), half**2
            self._last = design, *last[1:]
        return last[2:]


def _equal(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and not (a != b).sum())


class TargetMoments(Moments):
    """One target's sums of squares. Those among the columns are `shared`, and copied only when needed."""

    _shared: Moments
    _column: Array
    _spectra: list[Spectrum]

    def __init__(self, shared: Moments, origin: float, column: Array, spectra: list[Spectrum]) -> None:
        """`column` is the matrix's last. `spectra` is one list for all targets, and holds what is found."""
        offset = column[0] / shared.weight
        variances = np.append(shared.variances[:-1], abs(column[-1] / shared.weight - offset**2))
        vars(self).update(origin=np.append(shared.origin[:-1], origin), precise=False)
        vars(self).update(offsets=np.append(shared.offsets[:-1], offset), variances=variances)
        vars(self).update(_shared=shared, _column=column, _spectra=spectra)

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments, (self.origin, self.matrix, False)

    @cached_property
    def matrix(self) -> Array:
        matrix = self._shared.matrix.copy()
        matrix[-1] = matrix[:, -1] = self._column
        return matrix

    @property
    def weight(self) -> float:
        return self._shared.weight

    @cached_property
    def _covariance(self) -> Array:
        return self._shared._covariance

    def system(self, problem: Problem) -> System:
        if problem.n_hyperparameters > 1:
            return super().system(problem)
        spectrum = next((own for own in self._spectra if own.serves(problem)), None)
        if spectrum is None:
            spectrum = Spectrum(self._shared.matrix[:-1, :-1], self.origin[:-1], problem)
            self._spectra.append(spectrum)
        return SpectralSystem(spectrum, self._column, problem)


class SpectralSystem(System):
    def __init__(self, spectrum: Spectrum, column: Array, problem: Problem) -> None:
        self.spectrum, self.problem, self.origin = spectrum, problem, spectrum.origin
        cross, self.total, self.gross = column[:-1], float(column[-1]), float(column[-1])
        if problem.start.any():
            # The prior mean moves into the target.
            cross = cross - spectrum.gram @ problem.start
            self.total = abs(self.total - float(problem.start @ (cross + column[:-1])))
        self.projections = cross @ spectrum.root

    def factor(self, point: Array) -> "SpectralFactor":
        return SpectralFactor(self, Penalty(self.problem, point))

    def profile(self, point: Array, scale: int) -> Profile:
        squares, held = self.projections**2, self.spectrum.n_flat

        def at(log_penalties: Array) -> tuple[Array, Array]:
            log_det, variances = self.spectrum.on_grid(log_penalties)
            rss = self.total - squares[:held].sum() - variances @ squares[held:]
            return log_det, np.maximum(rss, 4 * EPSILON * self.total)

        return at


class SpectralFactor(DenseFactor):
    """Its `inverse` is a root of A⁻¹, though no triangle, and is made only for covariances and draws."""

    def __init__(self, system: SpectralSystem, penalty: Penalty) -> None:
        self._system, self._own, self.penalty = system, system, penalty  # type: ignore[assignment]
        self._spectrum = spectrum = system.spectrum
        penalties = np.zeros(len(spectrum.values))
        penalties[spectrum.n_flat :] = penalty.values.sum()
        if not (spectrum.values + penalties > 0).all():
            raise Imprecise
        # Along W: the posterior's variances, the prior's shares of their inverses, and its means.
        self._variances = 1 / (spectrum.values + penalties)
        self._shares, self._means = penalties * self._variances, system.projections * self._variances
        self.rss = max(system.total - float(system.projections @ self._means), 4 * EPSILON * system.total)
        self.log_det = spectrum.log_det - float(np.log(self._shares[spectrum.n_flat :]).sum())

    @cached_property
    def inverse(self) -> Array:
        return np.asarray(self._spectrum.vectors * np.sqrt(self._variances))

    @cached_property
    def upper(self) -> Array:  # type: ignore[override]
        return triangle(np.linalg.inv(self.inverse))

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self._spectrum.vectors @ self._means)

    @cached_property
    def coefficients(self) -> Array:
        return np.asarray(self.problem.start + self.problem.transform.times(self.mean))

    @cached_property
    def inverse_entries(self) -> tuple[Array, Array]:
        return self._spectrum.squared_vectors @ self._variances, np.empty(0)

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        shares, count = self._shares[self._spectrum.n_flat :], len(self.penalty.point)
        rss = self._own.projections @ (self._means * self._shares)
        return np.full(count, np.sum(shares - 1)), np.full(count, rss)

    def curvatures(self) -> tuple[Array, Array, Array]:
        shares, count = self._shares, len(self.penalty.point)
        rss = self._own.projections @ (self._means * shares * (1 - 2 * shares))
        log_det = shares @ (1 - shares)
        return np.full((count, count), log_det), np.full((count, count), rss), np.ones(count, bool)

    def average_information(self, wanted: Array) -> Array:
        information = self._own.projections @ (self._means * self._shares * (1 - self._shares))
        return np.full((len(wanted), len(self.penalty.point)), information)

    def solve(self, right: Array) -> Array:
        vectors = self._spectrum.vectors
        return np.asarray(vectors @ (self._variances[:, None] * (vectors.T @ right)))

    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        half, squares = self._spectrum.rotated(design)
        means = half @ self._means
        if self.problem.start.any():
            means += design.times(self.problem.start, self._spectrum.origin)
        return means, squares @ self._variances

    def prediction_slopes(self, design: Design, wanted: Array) -> tuple[Array, Array]:
        half, squares = self._spectrum.rotated(design)
        slopes = -np.array([half @ (self._means * self._shares), squares @ (self._variances * self._shares)])
        return slopes[0][None][wanted], slopes[1][None][wanted]

    def amplification(self) -> float:
        spectrum, system, squares = self._spectrum, self._own, self._spectrum.gram.diagonal()
        explained = system.total + system.gross + squares @ self.coefficients**2
        # Unlike Cholesky's method, every eigenvalue has the rounding of the largest.
        values, variances = spectrum.values[spectrum.n_flat :], self._variances[spectrum.n_flat :]
        return float(
            max(
                (spectrum.squares * self.inverse_entries[0]).max(initial=1),
                (squares * (spectrum.squared_root @ self._variances)).max(),
                values.max(initial=0) * variances.max(initial=0),
                explained / self.rss if self.rss else 1,
            )
        )


def for_targets(
    sums: Moments | SparseMoments, origins: Array, columns: Array
) -> list[Moments | SparseMoments]:
    """The same rows with other targets: each has an origin, and its sums with [1, φ − origin, itself]."""
    spectra: list[Spectrum] = []
    pairs = zip(origins.tolist(), columns, strict=True)
    if isinstance(sums, Moments):
        return [TargetMoments(sums, origin, column, spectra) for origin, column in pairs]
    inside = np.concatenate([[False], sums.is_sparse, [False]])
    return [
        replace(
            sums,
            border=TargetMoments(sums.border, origin, column[~inside], spectra),
            cross=np.column_stack([sums.cross[:, :-1], column[inside]]),
        )
        for origin, column in pairs
    ]
