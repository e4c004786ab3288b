"""Integrals over the hyperparameters: Laplace's approximation, its Gaussian, and weighted points."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.hyper.objective import Evaluation, Objective

# No peak counts as wider than the range of 200 that is searched.
_LEAST_CURVATURE = 2 * math.pi / 200**2
# A variance of θ below this is worth over 200 degrees of freedom, and widens no 95% interval by over 0.6%.
NEGLIGIBLE_VARIANCE = 0.01
# By dimension: the step in sds, the longest step in θ, and how many nats below the top to stop.
# The trapezoid rule converges geometrically, so one dimension is exact to about 1e-9.
_LATTICES = {1: (0.5, 0.4, 26.0), 2: (0.9, 1.0, 13.0), 3: (1.3, 2.0, 9.0)}
_SAMPLES = 512


def _floored(hessian: Array) -> tuple[Array, Array]:
    curvatures, axes = np.linalg.eigh(-hessian)
    return np.maximum(curvatures, _LEAST_CURVATURE), axes


def covariance_of(hessian: Array) -> Array:
    """That of the Gaussian with this Hessian, where a direction that does not curve down counts as wide."""
    curvatures, axes = _floored(hessian)
    return np.asarray((axes / curvatures) @ axes.T)


def log_volume(hessian: Array) -> float:
    """Laplace's correction: the log volume under a peak of height 1."""
    return float(np.log(2 * math.pi / _floored(hessian)[0]).sum()) / 2


class Nodes(NamedTuple):
    """Points that stand for the hyperparameters' posterior, a row each, and probabilities that sum to 1."""

    points: Array
    probabilities: Array


class Doubt(NamedTuple):
    """The entries of the point whose uncertainty can matter to an interval, and their covariance."""

    entries: Array
    covariance: Array

    @staticmethod
    def of(objective: Objective, mode: Evaluation) -> "Doubt":
        entries = objective.learned
        if not len(entries):
            return Doubt(entries, np.empty((0, 0)))
        # A small problem goes straight to the exact Hessian. A large one first learns where that is needed.
        # The estimate takes a solve for each entry, which saves nothing for one or for many.
        stages = [(int(not 1 < len(entries) < 24), 0.5), (2, 1.0)]
        for effort, margin in stages[len(mode.factor.mean) < 200 :]:
            hessian, exact = objective.hessian(mode, entries, effort)
            matters = covariance_of(hessian).diagonal() > max(margin, exact) * NEGLIGIBLE_VARIANCE
            entries, hessian = entries[matters], hessian[np.ix_(matters, matters)]
            if not len(entries):
                return Doubt(entries, hessian)
            if exact:
                break
        covariance = covariance_of(hessian)
        # A scale that may be zero has a long tail toward zero, which flattens its peak but widens no
        # interval. Toward large values, the tail from n coefficients is that of about n − 1 degrees of
        # freedom.
        sizes = np.append(mode.factor.problem.sizes, np.zeros(len(mode.point)))[entries]
        most = np.where(sizes > 0, 2 / np.clip(sizes - 1, 1, 4), 1.0)
        shrinkage = np.sqrt(np.minimum(most / covariance.diagonal(), 1))
        return Doubt(entries, covariance * shrinkage * shrinkage[:, None])

    def _are_scales(self, objective: Objective) -> Array:
        return np.array([objective.hyperparameters[entry].kind == "scale" for entry in self.entries])

    def mean_point(self, objective: Objective, mode: Array) -> Array:
        """The point at which each scale's variance has its mean, taken to be that of an inverse χ².

        That is infinite with two degrees of freedom or fewer, which here count as three.
        """
        point, variances = mode.copy(), np.minimum(self.covariance.diagonal(), 2 / 3)
        point[self.entries] += np.log1p(-variances) * self._are_scales(objective)
        return point

    def nodes(self, objective: Objective, mode: Array, count: int, rng: np.random.Generator) -> Nodes:
        """`count` points spread as this doubt says, with each scale's λ a multiple of a χ²."""
        sds = np.sqrt(self.covariance.diagonal())
        strata = rng.permuted(np.tile(np.arange(count) + 0.5, (len(sds), 1)), axis=1).T / count
        normals = special.ndtri(strata) @ np.linalg.cholesky(self.covariance).T / sds
        skewed = np.log(special.gammaincinv(sds**-2, special.ndtr(normals)) * sds**2)
        points = np.tile(mode, (count, 1))
        points[:, self.entries] += np.where(self._are_scales(objective), skewed, normals * sds)
        return Nodes(np.clip(points, objective.lowest, objective.highest), np.full(count, 1 / count))


def _height(objective: Objective, mode: Evaluation, point: Array) -> float:
    at = objective.within_reach(point, mode.point)
    return at.value if at else -math.inf


def tabulate(
    height: Callable[[float], float], step: float = 0.75, depth: float = 10.0
) -> tuple[Array, Array]:
    """A fine grid and the log density on it, for a density whose peak is about 1 wide and at 0."""
    known = {0.0: height(0.0)}
    for sign in (-1, 1):
        place, stride = 0.0, step
        for _ in range(40):
            before, value = known[place], height(place + sign * stride)
            # A cliff is approached by shorter strides, and a long tail is followed by longer ones.
            if not before - depth / 2 <= value < math.inf:
                if (stride := stride / 3) < 1e-3:
                    break
                continue
            known[place := place + sign * stride] = value
            stride *= 1.5 if value > before - 0.7 and abs(place) > 1 else 1
            if value < max(known.values()) - depth:
                break
    places, heights = np.array(sorted(known.items())).T
    grid = np.linspace(places[0], places[-1], 2001)
    return grid, _interpolated(grid, places, heights)


def _interpolated(grid: Array, places: Array, heights: Array) -> Array:
    """By Lagrange's cubic through the four nearest places. SciPy's import adds a quarter to a command."""
    count = min(len(places), 4)
    near = np.clip(np.searchsorted(places, grid) - 2, 0, len(places) - count) + np.arange(count)[:, None]
    total = np.zeros(len(grid))
    for i, own in enumerate(near):
        others = places[np.delete(near, i, axis=0)]
        total += heights[own] * np.prod((grid - others) / (places[own] - others), axis=0)
    return total


def cumulative(log_density: Array) -> Array:
    """The distribution function on an even grid, by the trapezoid rule."""
    density = np.exp(log_density - log_density.max())
    totals = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return np.asarray(totals / totals[-1])


def integrate(objective: Objective, mode: Evaluation) -> tuple[float, Nodes]:
    """The log of the integral over the free hyperparameters, and nodes for averages.

    Up to three are integrated on a lattice, and more by importance sampling.
    """
    # With the noise's entries first, a triangular root moves them along the fewest axes, which saves passes.
    free = objective.free[::-1]
    axes = np.zeros((len(free), len(mode.point)))
    axes[:, free] = root = np.linalg.cholesky(covariance_of(objective.hessian(mode, free)[0])).T
    rule = _lattice if len(free) in _LATTICES else _importance_sample
    points, log_weights = rule(objective, mode, axes)
    total, kept = special.logsumexp(log_weights), log_weights > log_weights.max() - 30
    probabilities = np.exp(log_weights[kept] - total)
    nodes = Nodes(points[kept], probabilities / probabilities.sum())
    return float(total + np.log(root.diagonal()).sum()), nodes


def _lattice(objective: Objective, mode: Evaluation, axes: Array) -> tuple[Array, Array]:
    """The points of a lattice that spreads out from the mode, and the log mass that each stands for."""
    sds, longest, depth = _LATTICES[len(axes)]
    lengths = np.minimum(sds, longest / abs(axes).max(axis=1))
    waiting: list[tuple[int, ...]] = [(0,) * len(axes)]
    seen, points, values = set(waiting), [], []
    while waiting:
        index = waiting.pop()
        point = mode.point + (lengths * index) @ axes
        if (value := _height(objective, mode, point)) < mode.value - depth:
            continue
        points.append(point)
        values.append(value)
        for axis in range(len(axes)):
            beside = {(*index[:axis], index[axis] + move, *index[axis + 1 :]) for move in (-1, 1)} - seen
            seen |= beside
            waiting += sorted(beside)
    return np.array(points), np.array(values) + np.log(lengths).sum()


def _importance_sample(objective: Objective, mode: Evaluation, axes: Array) -> tuple[Array, Array]:
    """Quasi-random points from the product of the densities along the axes, each made a little wider."""
    from scipy.stats import qmc

    uniforms = qmc.Sobol(len(axes), rng=0).random(_SAMPLES).T
    places, log_proposal = np.empty((len(axes), _SAMPLES)), np.zeros(_SAMPLES)

    def along(axis: Array, place: float) -> float:
        return _height(objective, mode, mode.point + place * axis)

    for i, axis in enumerate(axes):
        grid, heights = tabulate(partial(along, axis))
        heights = 0.85 * (heights - heights.max())
        places[i] = np.interp(uniforms[i], cumulative(heights), grid)
        log_proposal += np.interp(places[i], grid, heights) - math.log(np.trapezoid(np.exp(heights), grid))
    points = mode.point + places.T @ axes
    heights = np.array([_height(objective, mode, point) for point in points])
    return points, heights - log_proposal - math.log(_SAMPLES)
