"""The search for the hyperparameters' most probable values.

Fixed-point steps cover the distance, and Newton's method polishes the result. The objective can have
several modes, so each scale's whole profile is then scanned, and the climb is repeated from any other peak.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.hyper.objective import Evaluation, Objective
from bayeslin.linalg.factors import Imprecise

# Peaks are found by steps of 1 in log λ; far out, the objective is a few straight lines that meet at one top.
_GRID = np.concatenate([np.arange(-140, -40, 5), np.arange(-40, 25), np.arange(25, 61, 5)])
_FINER = np.linspace(0, 1, 65)
# The climb ends when Newton's method expects to gain less than this many nats, a millionth of an sd from the
# top.
SETTLED = 1e-12
# If it can go no further while it expects to gain more than this, it has not converged.
_STALLED = 1e-2
_MOST_STEPS, _MOST_RESTARTS = 200, 30
# Another peak is climbed if it is at most this many nats lower while the other hyperparameters stand still.
_CONTENDER = 2.0
# From this many coordinates, walks are climbed faster by estimates of the Hessian than by exact ones.
_LONG_WALK = 500


class Mode(NamedTuple):
    at: Evaluation
    converged: bool = True


def find_mode(objective: Objective, climb: bool = False, settled: float = SETTLED) -> Mode:
    """The highest point or, with `climb`, the top of the peak on which the objective's start lies.

    The result may lie about `settled` nats below that.
    """
    free, point = objective.free, objective.start
    if not len(free):
        return Mode(objective.at(point))
    if climb:
        return _climb(objective, objective.at(point), settled)
    alone = len(free) == 1 and free[0] < objective.n_penalty
    if alone and (profile := objective.system(point).profile(point[: objective.n_penalty], free[0])):
        point = point.copy()
        top, point[free] = _highest(partial(objective.along, free[0], point, profile), point[free[0]])
        at = objective.at(point)
        # Where the factor gives another height, the profile has lost digits or left something out.
        agrees = abs(at.value - top) < 1e-8 + 1e-14 * abs(top)
        return Mode(at) if agrees else _climb(objective, at, settled, polished=True)
    trials = [(entry, value) for entry in free.tolist() for value in objective.hyperparameters[entry].trials]
    starts = [objective.moved(point, entry, value - point[entry]) for entry, value in trials]
    best = max((_approach(objective, at) for at in starts or [objective.at(point)]), key=lambda at: at.value)
    mode, tried = _climb(objective, best, settled), set[tuple[int, int]]()
    for _ in range(_MOST_RESTARTS):
        others = (_climb(objective, start, settled) for start in _other_peaks(objective, mode.at, tried))
        height = mode.at.value + 1e-6 + settled
        if (better := next((other for other in others if other.at.value > height), None)) is None:
            break
        mode = better
    return mode


def _peaks(heights: Array) -> Array:
    """The positions of the local maxima, the highest first."""
    padded = np.concatenate([[-math.inf], heights, [-math.inf]])
    (peaks,) = ((padded[:-2] < heights) & (heights >= padded[2:])).nonzero()
    return np.asarray(peaks[(-heights[peaks]).argsort(kind="stable")])


def _highest(function: Callable[[Array], Array], centre: float) -> tuple[float, float]:
    """The height and place of the top of a function that is cheap on a whole grid.

    Its highest peaks are each found by two finer grids, and then by a parabola.
    """
    grid, found = _GRID + centre, []
    for peak in _peaks(function(grid))[:3].tolist():
        places = grid
        for _ in range(2):
            low, high = places[max(peak - 1, 0)], places[min(peak + 1, len(places) - 1)]
            heights = function(places := low + (high - low) * _FINER)
            peak = int(heights.argmax())
        below, top, above = heights.take([peak - 1, peak, peak + 1], mode="clip").tolist()
        bend = 2 * top - below - above
        shift = (above - below) / (2 * bend) if 0 < peak < len(places) - 1 and bend > 0 else 0.0
        found.append((top + bend * shift**2 / 2, float(places[peak] + shift * (places[1] - places[0]))))
    return max(found)


def _other_peaks(objective: Objective, at: Evaluation, tried: set[tuple[int, int]]) -> Iterator[Evaluation]:
    """Points from which to climb again, that moving one scale alone can reach. The highest come first."""
    problem, found = at.factor.problem, []
    for entry in objective.free[objective.free < objective.n_penalty].tolist():
        # A single coefficient gives its scale a single mode, near enough.
        is_scanned = problem.uncoupled[entry] and problem.sizes[entry] > 1
        if not is_scanned or objective.hyperparameters[entry].of_walk:
            continue
        if (profile := at.factor.profile(entry)) is None:
            continue
        values = np.append(objective.lowest[entry] - _GRID[0] + _GRID, at.point[entry])
        heights = objective.along(entry, at.point, profile, values)
        for peak in _peaks(heights[:-1])[:2].tolist():
            # On a plateau, rounding makes peaks. A real one is higher, or lies beyond a valley.
            between = heights[:-1][(values[:-1] - values[peak]) * (values[:-1] - values[-1]) < 0]
            gain, valley = heights[peak] - heights[-1], heights[peak] - between.min(initial=math.inf)
            if (gain > 0.01 or (gain > -_CONTENDER and valley > 0.05)) and (entry, peak) not in tried:
                found.append((gain, entry, peak, values[peak]))
    for gain, entry, peak, value in sorted(found, reverse=True):
        tried.add((entry, peak))
        with suppress(Imprecise):
            start = objective.moved(at.point, entry, value - at.point[entry])
            if start.value > at.value + min(gain, 0) - _CONTENDER:
                yield start


def _approach(objective: Objective, at: Evaluation) -> Evaluation:
    """Fixed-point steps for the scales, in the manner of MacKay, which cover long distances cheaply."""
    size = objective.n_penalty
    moving = np.bincount(objective.free, minlength=size)[:size] * at.factor.problem.sizes > 0
    # With many scales a Hessian costs many of these steps, so they go on for longer.
    most_steps, enough = (8, 1.0) if moving.sum() <= 16 else (30, 0.1)
    for _ in range(most_steps if moving.any() else 0):
        (log_det, rss), prior = at.factor.slopes, objective.prior_gradient(at.point)[:size]
        by_rss = objective.level.slopes(at.factor.rss, objective.log_variance(at.point))[0]
        up, down = np.maximum(prior, 0) - log_det / 2, np.maximum(-prior, 0) - by_rss * rss
        step = np.zeros(len(at.point))
        step[:size] = np.clip(np.log(np.maximum(up, 1e-12) / np.maximum(down, 1e-12)), -8, 4) * moving
        if (i := objective.absolute) is not None and moving[i]:
            step[i] = math.log(objective.level.estimate(at.factor.rss)) - at.point[i]
        if (moved := _uphill(objective, at, step, tries=1)) is None:
            break
        at = moved
        if abs(step).max() < enough:
            break
    return at


def _newton_step(precision: Array, gradient: Array) -> Array:
    """Uphill even where the surface is not concave, and shortened where it is nearly a plane."""
    try:
        np.linalg.cholesky(precision)
        step = np.linalg.solve(precision, gradient)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        step = vectors @ (gradient @ vectors / np.maximum(abs(values), 1e-12))
    if (sizes := abs(step)).max() <= 1:
        return np.asarray(step)
    damped = np.where(sizes > 1, np.sign(step) * np.minimum(1 + np.log(np.maximum(sizes, 1)), 8), step)
    return np.asarray(damped if damped @ gradient > 0 else step / sizes.max())


def _climb(objective: Objective, at: Evaluation, settled: float, polished: bool = False) -> Mode:
    """Newton's method. After a short step, the last Hessian is brought up to date by the rule of BFGS."""
    free, last, short = objective.free, np.full(len(objective.free), math.inf), 0.0
    # Beside a walk, a Hessian costs several factorisations, and a long series' rounding hides any finer gain.
    settled, near = (max(settled, 1e-8), 0.5) if objective.has_walks else (settled, 0.02)
    cheap = not objective.has_walks or len(at.factor.problem.scale_index) < _LONG_WALK
    precision, gradient, gain = np.empty((0, 0)), np.empty(0), math.inf
    for number in range(_MOST_STEPS):
        before, gradient = gradient, objective.gradient(at, free)
        if abs(last).max() > short or (before - gradient) @ last <= 0:
            hessian, exact = objective.hessian(at, free, effort=int((number > 0 or not polished) and cheap))
            # An estimate has more to gain by the rule. For the noise, the gradient has paid for the Hessian.
            precision, short = -hessian, 0.3 if not exact else near * (free[-1] < objective.n_penalty)
            short *= number > 0 or not polished
        else:
            expected, found = precision @ last, before - gradient
            precision += np.outer(found, found) / (found @ last)
            precision -= np.outer(expected, expected) / (expected @ last)
        # Entries that are at a bound, or so far out that they no longer matter, stay where they are.
        can_rise, can_fall = at.point < objective.highest, at.point > objective.lowest
        moving = np.where(gradient > 0, can_rise[free], can_fall[free])
        moving &= (abs(gradient) > 1e-10) | (precision.diagonal() > 1e-6)
        if not moving.any():
            return Mode(at)
        step = np.zeros(len(at.point))
        step[free[moving]] = _newton_step(precision[moving][:, moving], gradient[moving])
        last_gain, gain, size = gain, float(step[free] @ gradient), abs(step).max()
        # Small steps that have stopped shrinking are following rounding.
        if gain < settled or (abs(last).max() / 2 < size < 1e-4 and gain < 1e-7):
            return Mode(at)
        if (moved := _uphill(objective, at, step, tries=8)) is None:
            return Mode(at, gain < _STALLED)
        # The noise's derivatives are differences. Small steps that miss their gain follow the error of those.
        if free[-1] >= objective.n_penalty and moved.value - at.value < gain / 8 and gain < _STALLED / 10:
            return Mode(moved)
        # The gains are falling so fast that the next need not be worked out.
        if number and gain * max(gain / last_gain, 1e-4) < settled and size < 0.1:
            return Mode(moved)
        at, last = moved, (moved.point - at.point)[free]
    return Mode(at, gain < _STALLED)


def _uphill(objective: Objective, at: Evaluation, step: Array, tries: int) -> Evaluation | None:
    """The first of the step and its halves that does not lead down."""
    for halvings in range(tries):
        with suppress(Imprecise):
            moved = objective.at((at.point + step / 2**halvings).clip(objective.lowest, objective.highest))
            # Close to the top, the gain is smaller than the rounding of the value.
            if moved.value >= at.value - 1e-13 * abs(at.value) or abs(step).max() < 1e-3:
                return moved
    return None
