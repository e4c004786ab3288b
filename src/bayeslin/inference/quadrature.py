"""Averaging over the hyperparameters, on a lattice that spreads out from their mode."""

import math

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import InputError
from bayeslin.inference.objective import HIGHEST, LOWEST, Objective
from bayeslin.inference.search import Mode
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import System

# By dimension: the step in sds, the longest step in log λ, and how many nats below the top to stop.
# The trapezoid rule converges geometrically, so one dimension is exact to about 1e-9.
_LATTICES = {1: (0.5, 0.4, 26.0), 2: (0.9, 1.0, 13.0), 3: (1.3, 2.0, 9.0)}


def integrate(system: System, objective: Objective, mode: Mode) -> tuple[float, Array, Array]:
    """The log of the objective's integral, the points, and their weights, which sum to 1."""
    free = objective.free
    if len(free) not in _LATTICES:
        raise InputError(
            f"hyper='integrate' handles up to three hyperparameters, and this model has {len(free)}. "
            "Use hyper='laplace', or state some priors."
        )
    sds, longest, depth = _LATTICES[len(free)]
    curvatures, axes = np.linalg.eigh(mode.precision)
    lengths = np.minimum(sds / np.sqrt(np.maximum(curvatures, 1e-12)), longest)
    waiting: list[tuple[int, ...]] = [(0,) * len(free)]
    seen, points, values = set(waiting), [], []
    while waiting:
        index = waiting.pop()
        point = mode.point.copy()
        point[free] += axes @ (lengths * index)
        if not LOWEST <= (point - objective.start).min() <= (point - objective.start).max() <= HIGHEST:
            continue
        try:
            value = objective.value(system.factor(point))
        except Imprecise:
            continue
        if value < mode.value - depth:
            continue
        points.append(point)
        values.append(value)
        for axis in range(len(free)):
            for move in (-1, 1):
                beside = (*index[:axis], index[axis] + move, *index[axis + 1 :])
                if beside not in seen:
                    seen.add(beside)
                    waiting.append(beside)
    weights = np.exp(np.array(values) - max(values))
    total = max(values) + math.log(weights.sum()) + float(np.log(lengths).sum())
    return total, np.array(points), weights / weights.sum()
