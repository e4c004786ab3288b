"""Orders and bandwidths by evidence. Each trial reads the rows again."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Choice
from bayeslin.bases.sum import Sum
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State

# How many nats below the best a peak may seem to lie and still be polished.
_CONTENDER = 1.0
_LATTICE = 5e-4
# In each round, an interval is halved if it could reach the top. It may rise by a margin in nats plus a
# multiple of the second difference beside it, up to a limit. Wide bumps give spikes of several nats,
# at bandwidths where a few of their shapes happen to fit.
_REFINEMENTS = ((15.0, 0.25, math.inf), (7.0, 0.5, 25.0), (0.0, 1.0, 8.0), (0.0, 1.0, 2.0))


def settle_choices(setup: Setup, survey: Survey, fit: Callable[[Setup], State]) -> Setup:
    """The setup with every choice made, one at a time and twice round if there are several."""
    slots: list[tuple[int, Choice]] = []
    for i, term in enumerate(setup.basis.terms):
        while (choice := term.choice(survey)) is not None:
            slots.append((i, choice))
            term = term.chosen(choice.values[0])

    def with_values(values: list[float]) -> Setup:
        terms = list(setup.basis.terms)
        for (i, _), value in zip(slots, values, strict=True):
            terms[i] = terms[i].chosen(value)
        return replace(setup, basis=Sum(tuple(terms), setup.basis.names))

    values = [
        math.sqrt(c.values[0] * c.values[1]) if c.continuous else c.values[len(c.values) // 2]
        for _, c in slots
    ]
    costs = [0.0] * len(slots)
    # Quadrature would cost a hundred factorisations a trial, and hardly move the choice.
    hyper = "laplace" if setup.hyper == "integrate" else setup.hyper
    searched = set()
    for slot in [*range(len(slots))] * 2:
        if (given := (slot, *values[:slot], *values[slot + 1 :])) in searched:
            continue
        searched.add(given)
        refusals: list[InputError] = []

        def score(value: float, slot: int = slot, refusals: list[InputError] = refusals) -> float:
            try:
                trial = with_values([*values[:slot], value, *values[slot + 1 :]])
                return fit(replace(trial, hyper=hyper)).log_evidence
            except InputError as refusal:
                # A high order can lack a posterior where a lower one has it.
                refusals.append(refusal)
                return -math.inf

        choice = slots[slot][1]
        best, values[slot], costs[slot] = (best_between if choice.continuous else _among)(
            score, choice.values
        )
        if best == -math.inf:
            raise refusals[0]
    names = [choice.name for _, choice in slots]
    chosen = {
        name if names.count(name) == 1 else f"{name} of {setup.basis.names[i]}": value
        for name, (i, _), value in zip(names, slots, values, strict=True)
    }
    return replace(with_values(values), chosen=chosen, occam=0.0 if setup.hyper == "maximise" else sum(costs))


def _among(score: Callable[[float], float], values: tuple[float, ...]) -> tuple[float, float, float]:
    """The best score, its value, and the log of the mean evidence over the best one's."""
    scores = np.array([score(value) for value in values])
    best = float(scores.max())
    cost = math.log(np.exp(scores - best).mean()) if best > -math.inf else 0.0
    return best, values[int(scores.argmax())], cost


def best_between(
    score: Callable[[float], float], limits: tuple[float, ...], step: float = 0.3
) -> tuple[float, float, float]:
    """The same under a prior that is uniform in the logarithm.

    A grid of four times `step` is made finer wherever the top could hide, and each likely peak is polished.
    """
    low, high = math.log(limits[0]), math.log(limits[1])
    # Where steps are many, each trial is large; the evidence is then smooth over most of the range.
    grid = np.linspace(low, high, min(max(math.ceil((high - low) / step / 4), 2), 12) + 1).tolist()
    known = {at: score(math.exp(at)) for at in grid}
    if max(known.values()) == -math.inf:
        return -math.inf, limits[0], 0.0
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
        drop = sides[i + 1] - min(height for height in sides[i : i + 3] if height > -math.inf)
        if sides[i + 1] + drop / 2 > max(known.values()) - _CONTENDER:
            _polish(score, known, grid[i])
    best = max(known, key=known.__getitem__)
    return known[best], math.exp(best), math.log(_area(known) / (high - low))


def _curve(known: dict[float, float]) -> tuple[Array, Array, Array]:
    """The places in order, their scores, and the second derivative at each end of each interval."""
    places, heights = np.array(sorted(known.items())).T
    with np.errstate(invalid="ignore"):
        bends = 2 * np.diff(np.diff(heights) / np.diff(places)) / (places[2:] - places[:-2])
    bends = np.pad(np.where(np.isfinite(bends), bends, 0), 1, "edge")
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
    if not -math.inf < bend < 0:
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
