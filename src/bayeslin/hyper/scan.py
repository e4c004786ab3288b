"""The best value of one hyperparameter that changes the columns themselves, such as an order or a bandwidth.

Each trial reads the rows again, and the evidence can have many sharp peaks, so this scans the whole range
with as few trials as it can.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array

# The score of a value at which there is no posterior. It is finite so that a model file can hold it.
NO_POSTERIOR = -1e100
# How many nats below the best a peak may seem to lie and still be polished.
_CONTENDER = 1.0
_LATTICE = 5e-4
# In each round, an interval is halved if it could reach the top. It may rise by a margin in nats plus a
# multiple of the second difference beside it, up to a limit. Wide bumps give spikes of several nats,
# at bandwidths where a few of their shapes happen to fit.
_REFINEMENTS = ((15.0, 0.25, math.inf), (7.0, 0.5, 25.0), (0.0, 1.0, 8.0), (0.0, 1.0, 2.0))


@dataclass(frozen=True, eq=False)
class Scan:
    """The values that were tried, in order, with the log evidence of each."""

    values: Array
    scores: Array
    # Whether the prior is uniform in the logarithm between the first value and the last, or only on the
    # values.
    continuous: bool

    @property
    def best(self) -> float:
        return float(self.values[self.scores.argmax()])

    @property
    def log_occam(self) -> float:
        """The log of the mean evidence under the prior over the best evidence: what the choice costs."""
        if not self.continuous or len(self.values) < 3:
            return math.log(np.exp(self.scores - self.scores.max()).mean())
        places = np.log(self.values)
        return math.log(_area(dict(zip(places, self.scores, strict=True))) / np.ptp(places))


def best_among(score: Callable[[float], float], values: tuple[float, ...]) -> Scan:
    return Scan(np.array(values, float), np.array([score(value) for value in values]), False)


def best_between(score: Callable[[float], float], limits: tuple[float, ...]) -> Scan:
    """A grid in the logarithm is made finer wherever the top could hide, and each likely peak is polished."""
    low, high = math.log(limits[0]), math.log(limits[1])
    # Where steps are many, each trial is large; the evidence is then smooth over most of the range.
    grid = np.linspace(low, high, min(max(math.ceil((high - low) / 1.2), 2), 12) + 1).tolist()
    known = {at: score(math.exp(at)) for at in grid}
    if max(known.values()) == NO_POSTERIOR:
        return Scan(np.array(limits), np.full(2, NO_POSTERIOR), True)
    for halvings, (margin, roughness, most) in enumerate(_REFINEMENTS):
        places, heights, bends = _curve(known)
        widths = np.diff(places)
        rise = np.minimum(margin + roughness * abs(bends).max(axis=0) * widths**2, most)
        unsure = np.maximum(heights[:-1], heights[1:]) + rise > heights.max()
        unsure &= widths > 0.75 * (grid[1] - grid[0]) / 2**halvings
        known |= {at: score(math.exp(at)) for at in (places[:-1] + widths / 2)[unsure].tolist()}

    grid = sorted(known)
    sides = [-math.inf, *map(known.__getitem__, grid), -math.inf]
    peaks = [i for i in range(len(grid)) if sides[i] < sides[i + 1] >= sides[i + 2]]
    for i in sorted(peaks, key=lambda i: -sides[i + 1])[:4]:
        # The peak beside a grid point can be higher where the sides are steeper.
        top = sides[i + 1]
        drop = top - min(height for height in sides[i : i + 3] if height > NO_POSTERIOR or height == top)
        if top + drop / 2 > max(known.values()) - _CONTENDER:
            _polish(score, known, grid[i])
    places, scores, _ = _curve(known)
    return Scan(np.array([math.exp(place) for place in places]), scores, True)


def _curve(known: dict[float, float]) -> tuple[Array, Array, Array]:
    """The places in order, their scores, and the second derivative at each end of each interval."""
    places, heights = np.array(sorted(known.items())).T
    bends = 2 * np.diff(np.diff(heights) / np.diff(places)) / (places[2:] - places[:-2])
    bends = np.pad(np.where(abs(bends) < -NO_POSTERIOR / 1e10, bends, 0), 1, "edge")
    return places, heights, np.array([bends[:-1], bends[1:]])


def _area(known: dict[float, float]) -> float:
    """The area under exp(score − top). An interval bends as its gentler end does, so as not to overshoot."""
    places, heights, (left, right) = _curve(known)
    heights, widths = np.maximum(heights - heights.max(), -1e9), np.diff(places)
    bends = np.where(abs(left) < abs(right), left, right) * (left * right > 0)
    t = (np.arange(64)[:, None] + 0.5) / 64
    between = (1 - t) * heights[:-1] + t * heights[1:] - bends * widths**2 * t * (1 - t) / 2
    # The floor stands for a top that is too sharp for these points.
    return max(float(np.exp(np.minimum(between, 0)).mean(axis=0) @ widths), float(widths.min()) / 1000)


def _parabola(known: dict[float, float], a: float, b: float, c: float) -> tuple[float, float, float]:
    """For the parabola through three points: where its top is, its bend, and its gain over b."""
    left, right = (known[b] - known[a]) / (b - a), (known[c] - known[b]) / (c - b)
    bend = 2 * (right - left) / (c - a)
    if not NO_POSTERIOR / 1e10 < bend < 0:
        return b, 0.0, 0.0
    top = (a + b) / 2 - left / bend
    return top, bend, -bend * (top - b) ** 2 / 2


def _polish(score: Callable[[float], float], known: dict[float, float], best: float) -> None:
    """Add points about `best` to `known`, until the peak there is found to a hundredth of a nat."""
    for trial in range(12):
        places = sorted(known)
        at = places.index(best)
        a, c = places[max(at - 1, 0)], places[min(at + 1, len(places) - 1)]
        top, _, gain = _parabola(known, a, best, c) if a < best < c else (best, 0.0, 0.0)
        drop = known[best] - min(known[a], known[c])
        if drop < 0.02 or (gain < 0.003 and (trial > 3 or drop < 0.5)):
            return
        if abs(top - best) < (c - a) / 50 or trial % 3 == 2:
            top = best + 0.38 * (c - best if c - best > best - a else a - best)
        # On a lattice, rounding in the scores does not move the result, so no choice of units does.
        top = best + _LATTICE * round((top - best) / _LATTICE)
        if min(abs(top - place) for place in places) < _LATTICE / 2:
            return
        known[top] = score(math.exp(top))
        best = top if known[top] > known[best] else best
