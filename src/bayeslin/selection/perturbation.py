"""One fit under wider or narrower priors and other noise levels, from its statistics alone."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.fitting.state import State
from bayeslin.hyper.integration import log_volume
from bayeslin.hyper.objective import Evaluation, Objective
from bayeslin.hyper.search import find_mode
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.problem import FLAT
from bayeslin.posterior.coefficients import Readout
from bayeslin.priors.scales import is_plain_scale

# Beyond this magnification of rounding, sums of squares no longer give the evidence to a tenth of a nat.
_MOST_AMPLIFICATION = 1e12


class Response(NamedTuple):
    """The log evidence over scales × noise, and mean coefficients along each. NaN if digits run out."""

    log_evidence: Array
    coef_by_scale: Array
    coef_by_noise: Array


def respond(state: State, scales: Array, noise: Array) -> Response:
    """The evidence moves with the prior that gives it, and the coefficients with the one that gives them.

    Both sets of multipliers include 1, where the evidence is the fit's own.
    """
    own = _moved(state, scales, noise)
    values = (
        own.log_evidence
        if state.for_evidence is state
        else _moved(state.for_evidence, scales, noise).log_evidence
    )
    return own._replace(log_evidence=state.log_evidence + (values - values[scales == 1, noise == 1]))


def _widened(state: State, scale: float) -> Objective:
    """The objective with every proper prior's sd times `scale`, and what was learned held.

    σ is learned again, and so are the plain effects' scales, for which this widens the Cauchy prior itself.
    """
    problem, old = state.coordinates.problem, state.objective
    transform = problem.transform.scaled(np.where(problem.scale_index == FLAT, 1, scale))
    system = state.tally.statistics(state.setup).system(replace(problem, transform=transform))
    held = [
        entry
        for entry in old.learned.tolist()
        if entry != old.absolute and not is_plain_scale(old.hyperparameters[entry])
    ]
    return Objective(
        old.hyperparameters, lambda _: (system, 0.0), old.level, state.mode, held, use_priors=old.use_priors
    )


def _trusted(at: Evaluation) -> Evaluation:
    if at.factor.amplification() > _MOST_AMPLIFICATION:
        raise Imprecise
    return at


def _moved(state: State, scales: Array, noise: Array) -> Response:
    """The log evidence here is up to a constant."""
    level, readout = state.objective.level, Readout(state)

    def at_noise(at: Evaluation, variance: float) -> float:
        """The part of the log evidence for a known σ that varies."""
        return (
            -(level.count * math.log(variance) + (at.factor.rss + level.floor) / variance + at.factor.log_det)
            / 2
        )

    values = np.full((len(scales), len(noise)), math.nan)
    by_scale, by_noise = (np.full((len(axis), state.setup.basis.size), math.nan) for axis in (scales, noise))
    for i, scale in enumerate(scales.tolist()):
        try:
            objective = _widened(state, scale)
            best = find_mode(objective).at
            best = best if scale == 1 else _trusted(best)
        except Imprecise:
            continue
        by_scale[i], variance = readout.apply(best.factor.coefficients), objective.noise_variance(best)
        rest = best.value - at_noise(best, variance)
        if objective.use_priors and len(objective.free):
            rest += log_volume(objective.hessian(best, objective.free)[0])
        for j, multiple in enumerate(noise.tolist()):
            with suppress(Imprecise):
                moved = best
                # Only a prior in the data's units changes its ratio to σ.
                if objective.absolute is not None and multiple != 1:
                    moved = _trusted(objective.moved(best.point, objective.absolute, 2 * math.log(multiple)))
                values[i, j] = rest + at_noise(moved, variance * multiple**2)
                if scale == 1:
                    by_noise[j] = readout.apply(moved.factor.coefficients)
    return Response(values, by_scale, by_noise)
