"""What a fit under AR(1) noise with no nugget says of one, short of the search that takes many passes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.data.source import HeldSource
from bayeslin.fitting.conditioning import condition
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Tally
from bayeslin.noise.series_sums import SeriesSums
from bayeslin.posterior.errors import fitted_values

# From this many entries in the design, a pass over the residuals alone saves most of one over the rows.
_MANY_ENTRIES = 2**16


def rough_log_factor(fit: State) -> float | None:
    """By a score test, where the rows are enough for it, no two are close in time, and it finds no nugget."""
    plain: Any = fit.setup.noise.last
    replay = fit.assembly.replay
    assert isinstance(replay, SeriesSums)
    gaps = replay.gaps[replay.gaps < np.inf]
    squares = plain.over(gaps) ** 2
    # Half the information that long series would give, after three rows of each for its own line.
    spare = len(gaps) - 3 * (len(replay.gaps) - len(gaps))
    if spare < 1000 or gaps.min() < plain.step / 2:
        return None
    information = spare / 2 * float(np.mean((squares / (1 - squares)) ** 2))
    if information < 100:
        # Σρ² is the squared z of the correlation. Where there is none, a nugget changes nothing.
        return 0.0 if squares.sum() < 9 else None
    step = 0.01 / math.sqrt(information)
    slope = (_height(fit, replay.tally(replace(plain, nugget=step))) - _height(fit, fit.tally)) / step
    score = slope / math.sqrt(information)
    log_factor = score**2 / 2 + special.log_ndtr(score) + math.log(2 * math.pi / information) / 2
    return float(log_factor) if score < 2 and log_factor < 0 else None


def _height(fit: State, tally: Tally) -> float:
    """The log evidence of a tally at the fit's prior scales, up to a constant."""
    objective, system = fit.objective, tally.statistics(fit.setup).system(fit.coordinates.problem)
    factor = system.factor(fit.mode[: objective.n_penalty])
    misfit = objective.level.value(factor.rss, objective.log_variance(fit.mode))
    return float(misfit + (tally.census.log_precisions - factor.log_det) / 2)


def mode_for_residuals(fit: State, part: NoiseModel) -> dict[str, float]:
    """The part's most probable hyperparameters for the fit's residuals, if those can stand for the noise.

    They cannot where a term reads the time or the series, since a long memory might take that term's place.
    """
    rows, basis = fit.setup.noise.last.rows, fit.setup.basis
    if rows is None or basis.width < 6 or rows.n_rows * basis.width < _MANY_ENTRIES:
        return {}
    if rows.n_rows < 100 * fit.edf or {own.on for own in part.inputs} & {own.on for own in basis.inputs}:
        return {}
    residuals = HeldSource(replace(rows, y=rows.target - fitted_values(fit, rows)))
    return condition(Setup(Sum.of(Intercept()), noise=Noise((part,))), residuals, trial=True).point_by_name
