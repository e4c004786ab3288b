"""The search for the best prior scales and noise level, on the statistics alone.

The evidence can have several modes. Wherever the solver gives one scale's whole profile in closed
form, that profile is scanned; Newton steps then polish the best point to rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.inference.objective import HIGHEST, LOWEST, Objective
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper
from bayeslin.linalg.solver import Factor, Spectrum, System

# Peaks are found by steps of 1 in log λ; far out, the objective is a few straight lines that meet at one top.
_GRID = np.concatenate([np.arange(LOWEST, -40, 5), np.arange(-40, 25), np.arange(25, HIGHEST + 1, 5)])
_PLACES = [LOWEST, *_GRID.tolist(), HIGHEST]
_INVERSE_PENALTIES = np.exp(-_GRID)
_SETTLED = 1e-7
# A spectrum that magnifies rounding by less than this needs no factor to confirm it.
_TRUSTED = 1e5
# With more scales than this, scanning each would cost more than the search.
_MOST_SCANNED = 16


class Mode(NamedTuple):
    point: Array
    value: float
    # Minus the Hessian of the objective, over the free groups.
    precision: Array
    # None if the mode was found without one, and is known to be accurate.
    factor: Factor | None


def find_mode(system: System, objective: Objective) -> Mode:
    point = objective.start.copy()
    if not objective.free:
        factor = system.factor(point)
        return Mode(point, objective.value(factor), np.empty((0, 0)), factor)
    if len(objective.free) == 1 and (spectrum := system.spectrum(point, objective.free[0])) is not None:
        return _single(system, objective, spectrum)
    factor = _approach(system, objective, point)
    if len(objective.free) > _MOST_SCANNED and (system.problem.sizes == 1).all():
        factor = _each_alone(system, objective, factor)
    mode = _climb(system, objective, factor)
    for _ in range(4 if len(objective.free) <= _MOST_SCANNED else 0):
        start = _better_start(system, objective, mode)
        if start is None:
            break
        mode = _climb(system, objective, start)
    return mode


def _profile(objective: Objective, spectrum: Spectrum, point: Array, group: int) -> Array:
    """The objective over the grid of one group's log λ."""
    offset = float(objective.start[group])
    ratios = (spectrum.s * math.exp(-offset) if offset else spectrum.s)[:, None] * _INVERSE_PENALTIES
    ratios += 1
    log_det = np.add.reduce(np.log(ratios), initial=spectrum.log_det)
    rss = spectrum.c.dot(np.reciprocal(ratios)) + spectrum.rss
    return np.asarray(objective.along(group, point, _GRID + offset, log_det, rss))


def _single(system: System, objective: Objective, spectrum: Spectrum) -> Mode:
    (group,), point = objective.free, objective.start.copy()
    values = _profile(objective, spectrum, point, group)
    heights = [-math.inf, *values.tolist(), -math.inf]
    # A peak can stand this far above the grid points beside it.
    (near,) = (values >= heights[values.argmax() + 1] - 2 - len(spectrum.s)).nonzero()
    peaks = [i for i in near.tolist() if heights[i] < heights[i + 1] >= heights[i + 2]]
    peaks.sort(key=lambda i: -heights[i + 1])
    value, rho, bend, rss = max([_polish(objective, spectrum, heights[i : i + 3], i) for i in peaks[:3]])
    point[group] = rho
    if spectrum.amplification(math.exp(rho), rss) < _TRUSTED:
        return Mode(point, value, np.array([[-bend]]), None)
    factor = system.factor(point)
    exact = objective.value(factor)
    # Where the factor itself has lost digits, climbing would only follow its rounding.
    if abs(exact - value) > 1e-8 + 1e-12 * abs(value) and factor.amplification() < 100 * _TRUSTED:
        # Columns of very different sizes blur the small eigenvalues, but not the factor.
        return _climb(system, objective, factor)
    return Mode(point, exact, np.array([[-bend]]), factor)


def _polish(
    objective: Objective, spectrum: Spectrum, heights: list[float], index: int
) -> tuple[float, float, float, float]:
    """The value, place, curvature and rss of the peak beside a grid point, by bracketed Newton steps."""
    (group,), point, s, c = objective.free, objective.start, spectrum.s, spectrum.c
    low, rho, high = (place + float(point[group]) for place in _PLACES[index : index + 3])
    drop = 2 * heights[1] - heights[0] - heights[2]
    rho += (heights[2] - heights[0]) / (2 * drop) if 0 < drop < math.inf else 0
    ones = s**0
    for _ in range(40):
        # With t = λ/(s + λ), dt/dρ = t − t², so every derivative is made of sums of powers of t.
        penalty = math.exp(rho)
        shrunk = penalty / (s + penalty)
        squared = shrunk * shrunk
        t1, t2, c1, c2 = map(float, (shrunk.dot(ones), shrunk.dot(shrunk), c.dot(shrunk), c.dot(squared)))
        c3 = float(squared.dot(c * shrunk))
        rss = spectrum.rss + c1
        slope, bend = objective.slopes_along(
            group, point, rho, (t1 - len(s), t1 - t2), (rss, c1 - c2, c1 - 3 * c2 + 2 * c3)
        )
        low, high = (rho, high) if slope > 0 else (low, rho)
        step = -slope / bend if bend < 0 else math.inf
        if abs(step) < _SETTLED or abs(slope) < 1e-12 or high - low < _SETTLED:
            break
        # A peak mostly has the shape aρ − b·exp(ρ), for which this step is exact.
        step = math.log1p(step) if step > -0.5 else step
        rho = rho + step if low < rho + step < high else (low + high) / 2
    log_det = spectrum.log_det - float(np.log(shrunk).dot(ones))
    return float(objective.along(group, point, rho, log_det, rss)), rho, bend, rss


def _approach(system: System, objective: Objective, point: Array) -> Factor:
    """A few fixed-point steps in the manner of MacKay, which cover long distances cheaply."""
    factor, free = system.factor(point), objective.free
    for _ in range(8):
        log_det, rss = factor.slopes()
        point = factor.log_penalties.copy()
        prior = objective.prior_slopes(point)[0]
        up = np.maximum(prior, 0) - log_det / 2
        down = (
            np.maximum(-prior, 0) - objective.level.slopes(factor.rss, objective.log_variance(point))[0] * rss
        )
        step = np.clip(np.log(np.maximum(up, 1e-12) / np.maximum(down, 1e-12)), -8, 4)
        if (g := objective.noise_group) in free:
            step[g] = math.log(objective.level.estimate(factor.rss)) - point[g]
        point[free] += step[free]
        try:
            moved = system.factor(_bounded(objective, point))
        except Imprecise:
            break
        if objective.value(moved) <= objective.value(factor):
            break
        factor = moved
        if abs(step[free]).max() < 1:
            break
    return factor


def _each_alone(system: System, objective: Objective, factor: Factor) -> Factor:
    """Newton steps for every scale as if the others stood still, which spares the Hessian while they help."""
    for _ in range(10):
        step = np.zeros(len(factor.log_penalties))
        step[objective.free] = objective.gradient(factor) / np.maximum(
            abs(objective.own_curvatures(factor)), 1e-12
        )
        moved = _uphill(system, objective, factor.log_penalties, _damped(step), objective.value(factor))
        factor = moved or factor
        if moved is None or abs(step).max() < 0.05:
            break
    return factor


def _damped(step: Array) -> Array:
    sizes = abs(step)
    return np.where(sizes > 1, np.sign(step) * np.minimum(1 + np.log(np.maximum(sizes, 1)), 8), step)


def _bounded(objective: Objective, point: Array) -> Array:
    return np.asarray(np.clip(point, objective.start + LOWEST, objective.start + HIGHEST))


def _differenced(system: System, objective: Objective, factor: Factor, central: bool) -> Array:
    """The Hessian from differences of the gradient."""
    step, columns = 5e-4, []
    for group in objective.free:
        move = step * np.eye(1, len(factor.log_penalties), group)[0]
        below = system.factor(factor.log_penalties - move) if central else factor
        above = objective.gradient(system.factor(factor.log_penalties + move))
        columns.append((above - objective.gradient(below)) / (step * (1 + central)))
    return np.asarray((np.array(columns) + np.array(columns).T) / 2)


def _newton_step(precision: Array, gradient: Array) -> Array:
    """Uphill even where the surface is not concave, and shortened where it is nearly a plane."""
    try:
        half = invert_upper(cholesky(precision))
        step = half @ (gradient @ half)
    except Imprecise:
        values, vectors = np.linalg.eigh(precision)
        step = vectors @ (gradient @ vectors / np.maximum(abs(values), 1e-12))
    damped = _damped(step)
    return np.asarray(damped if damped @ gradient > 0 else step / max(abs(step).max(), 1))


def _climb(system: System, objective: Objective, factor: Factor) -> Mode:
    value, free, last = objective.value(factor), objective.free, math.inf
    precision = np.empty((0, 0))
    for _ in range(200):
        point, gradient, exact = factor.log_penalties, objective.gradient(factor), objective.hessian(factor)
        if exact is not None:
            precision = -exact
        elif last > 0.02:
            precision = -_differenced(system, objective, factor, central=False)
        place = (point - objective.start)[free]
        # Scales that are at a bound, or so small that they no longer matter, stay where they are.
        moving = np.where(gradient > 0, place < HIGHEST, place > LOWEST)
        moving &= (abs(gradient) > 1e-10) | (precision.diagonal() > 1e-6)
        if not moving.any():
            break
        step = np.zeros(len(point))
        step[np.array(free)[moving]] = _newton_step(precision[moving][:, moving], gradient[moving])
        size = float(abs(step).max())
        # Small steps that have stopped shrinking are following rounding.
        if size < _SETTLED or last / 2 < size < 1e-4:
            break
        moved = _uphill(system, objective, point, step, value)
        if moved is None:
            break
        factor, value, last = moved, objective.value(moved), size
    if exact is None and objective.paid:
        precision = -_differenced(system, objective, factor, central=True)
    return Mode(factor.log_penalties, value, precision, factor)


def _uphill(system: System, objective: Objective, point: Array, step: Array, value: float) -> Factor | None:
    for halvings in range(8):
        try:
            moved = system.factor(_bounded(objective, point + step / 2**halvings))
        except Imprecise:
            continue
        # Close to the top, the gain is smaller than the rounding of the value.
        if objective.value(moved) >= value - 1e-13 * abs(value) or abs(step).max() < 1e-2:
            return moved
    return None


def _better_start(system: System, objective: Objective, mode: Mode) -> Factor | None:
    """A higher point that moving one scale alone can reach, if there is one."""
    for group in objective.free:
        point = mode.point.copy()
        try:
            spectrum = system.spectrum(point, group)
            if spectrum is None:
                return None
            best = _GRID[_profile(objective, spectrum, point, group).argmax()] + objective.start[group]
            if abs(best - point[group]) > 1:
                point[group] = best
                if objective.value(factor := system.factor(point)) > mode.value + 1e-6:
                    return factor
        except Imprecise:
            continue
    return None


def log_width(precision: Array) -> float:
    """Laplace's correction: the log volume under a peak of height 1, no wider than the range searched."""
    least = 2 * math.pi / (HIGHEST - LOWEST) ** 2
    curvatures = precision.diagonal() if len(precision) < 2 else np.linalg.eigvalsh(precision)
    return sum(math.log(2 * math.pi / max(curvature, least)) for curvature in curvatures.tolist()) / 2
