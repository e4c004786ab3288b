"""One fit under wider or narrower priors and other noise levels, from its statistics alone."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.inference.coefficients import Readout
from bayeslin.inference.objective import Objective
from bayeslin.inference.search import find_mode, log_width
from bayeslin.inference.state import State
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import FLAT, Factor, Problem

# Beyond this magnification of rounding, sums of squares no longer give the evidence to a tenth of a nat.
_MOST_AMPLIFICATION = 1e12


class Response(NamedTuple):
    """The log evidence over scales × noise, and mean coefficients along each. NaN if digits run out."""

    log_evidence: Array
    coef_by_scale: Array
    coef_by_noise: Array


def _widened(problem: Problem, scale: float) -> Problem:
    factors = np.where(problem.groups == FLAT, 1, scale)
    tiles = [tile._replace(values=tile.values * factors[tile.columns]) for tile in problem.transform.tiles]
    return replace(problem, transform=BlockMap(problem.transform.shape, tiles))


def _trusted(factor: Factor) -> Factor:
    if factor.amplification() > _MOST_AMPLIFICATION:
        raise Imprecise
    return factor


def respond(state: State, scales: Array, noise: Array) -> Response:
    """Both sets of multipliers include 1, where the evidence is the fit's own: what it paid stays paid."""
    coordinates, statistics = state.coordinates, state.tally.statistics(state.setup)
    pairs = zip(coordinates.scales, state.mode.tolist(), strict=True)
    setup = replace(state.setup, held={scale.name: at for scale, at in pairs if scale.kind == "learned"})
    objective, readout = Objective(setup, coordinates, statistics, state.tally.census.n_rows), Readout(state)
    # The floor on σ stays the fit's, although no scale is free now.
    objective.level = level = state.machinery.objective.level

    def at_noise(factor: Factor, variance: float) -> float:
        """The part of the log evidence for a known σ that varies."""
        return (
            -(level.count * math.log(variance) + (factor.rss + level.floor) / variance + factor.log_det) / 2
        )

    values = np.full((len(scales), len(noise)), math.nan)
    by_scale, by_noise = (np.full((len(axis), setup.basis.size), math.nan) for axis in (scales, noise))
    for i, scale in enumerate(scales.tolist()):
        try:
            system = statistics.system(_widened(coordinates.problem, scale))
            mode = find_mode(system, objective)
            factor = mode.factor or system.factor(mode.point)
            factor = factor if scale == 1 else _trusted(factor)
        except Imprecise:
            continue
        by_scale[i], variance = readout.apply(factor.weights), objective.noise_variance(factor)
        rest = mode.value + objective.paid * log_width(mode.precision) - at_noise(factor, variance)
        for j, multiple in enumerate(noise.tolist()):
            with suppress(Imprecise):
                moved = factor
                # Only a prior in the data's units changes its ratio to σ.
                if objective.noise_group is not None and multiple != 1:
                    point = factor.log_penalties.copy()
                    point[objective.noise_group] += 2 * math.log(multiple)
                    moved = _trusted(system.factor(point))
                values[i, j] = rest + at_noise(moved, variance * multiple**2)
                if scale == 1:
                    by_noise[j] = readout.apply(moved.weights)
    return Response(state.log_evidence + (values - values[scales == 1, noise == 1]), by_scale, by_noise)
