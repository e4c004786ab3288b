"""Orders and bandwidths by evidence. Each trial reads the rows again."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslin.bases.basis import Choice
from bayeslin.bases.sum import Sum
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State

# How many nats below the best a peak may seem to lie and still be polished.
_CONTENDER = 3.0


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
    for slot in [*range(len(slots))] * min(len(slots), 2):
        refusals: list[InputError] = []

        def score(value: float, slot: int = slot, refusals: list[InputError] = refusals) -> float:
            try:
                return fit(with_values([*values[:slot], value, *values[slot + 1 :]])).log_evidence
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
    """The same under a prior that is uniform in the logarithm: scan a grid, then polish each likely peak."""
    low, high = math.log(limits[0]), math.log(limits[1])
    # Where steps are many, each trial is large; the evidence is then smooth over most of the range.
    grid = np.linspace(low, high, min(math.ceil((high - low) / step), 36) + 1).tolist()
    known = {at: score(math.exp(at)) for at in grid}
    heights = [-math.inf, *known.values(), -math.inf]
    top = max(heights)
    if top == -math.inf:
        return top, limits[0], 0.0

    def promise(i: int) -> float:
        """A generous guess at the peak beside a grid point: it is higher where the sides are steeper."""
        sides = [height for height in (heights[i], heights[i + 2]) if height > -math.inf]
        return heights[i + 1] + (heights[i + 1] - min(sides, default=top)) / 2

    peaks = [i for i in range(len(grid)) if heights[i] < heights[i + 1] >= heights[i + 2]]
    for i in sorted(peaks, key=lambda i: -heights[i + 1])[:4]:
        if promise(i) > max(known.values()) - _CONTENDER:
            _polish(score, known, grid[i])
    places = sorted(known)
    scores = np.array([known[at] for at in places])
    best = int(scores.argmax())
    area = np.trapezoid(np.exp(scores - scores[best]), places)
    if (
        0 < best < len(places) - 1
        and (bend := _parabola(known, *places[best - 1 : best + 2])[1]) < -1 / step**2
    ):
        # A peak narrower than the grid is better measured by its curvature.
        area = math.sqrt(2 * math.pi / -bend)
    return float(scores[best]), math.exp(places[best]), math.log(area / (high - low))


def _parabola(known: dict[float, float], a: float, b: float, c: float) -> tuple[float, float, float]:
    """The place of the top of the parabola through three points, its second derivative, and its gain over b."""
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
        known[top] = score(math.exp(top))
        best = top if known[top] > known[best] else best
