"""Orders and bandwidths by evidence."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bayeslin.bases.basis import Choice
from bayeslin.bases.sum import Sum
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.hyper.scan import NO_POSTERIOR, Scan, best_among, best_between


class _Learned(NamedTuple):
    """A trial's point under the best form of the noise, and what the choice of that form cost."""

    point: Mapping[str, float]
    log_occam: float


def _between(learned: Mapping[float, _Learned], value: float) -> _Learned | None:
    """If the trials on both sides of this value chose the same form of the noise: their average."""
    low = max((own for own in learned if own < value), default=None)
    high = min((own for own in learned if own > value), default=None)
    if low is None or high is None or (a := learned[low]).point.keys() != (b := learned[high]).point.keys():
        return None
    share = math.log(value / low) / math.log(high / low)
    point = {name: at + share * (b.point[name] - at) for name, at in a.point.items()}
    return _Learned(point, a.log_occam + share * (b.log_occam - a.log_occam))


def settle_choices(
    setup: Setup, survey: Survey, fit: Callable[[Setup, Mapping[str, float] | None], State]
) -> tuple[Setup, dict[str, Scan]]:
    """The setup with every choice made, and the scans by name. Several are made in turn, twice round.

    `fit` takes a trial's setup, and a point near its mode if one is known.
    """
    slots: list[tuple[int, Choice]] = []
    for i, term in enumerate(setup.basis.terms):
        while (choice := term.choice(survey)) is not None:
            slots.append((i, choice))
            term = term.chosen(choice.values[0])
    values = [
        math.sqrt(c.values[0] * c.values[1]) if c.continuous else c.values[len(c.values) // 2]
        for _, c in slots
    ]
    refusals: list[InputError] = []

    def with_values(values: list[float]) -> Setup:
        terms = list(setup.basis.terms)
        for (i, _), value in zip(slots, values, strict=True):
            terms[i] = terms[i].chosen(value)
        return replace(setup, basis=Sum(tuple(terms), setup.basis.names))

    def score(slot: int, learned: dict[float, _Learned], value: float) -> float:
        trial = with_values([*values[:slot], value, *values[slot + 1 :]])
        # Integrating would cost a hundred factorisations a trial, and hardly move the choice.
        trial = replace(trial, hyper=setup.quick_hyper, for_evidence=True)
        try:
            if near := _between(learned, value):
                state = fit(trial, near.point).but(log_occam=near.log_occam)
            else:
                state = fit(trial, None)
            searches_noise = state.setup.noise.hyperparameters() and not setup.noise.needs_turns
            if slots[slot][1].continuous and searches_noise:
                learned[value] = _Learned(state.point_by_name, state.log_occam)
            return state.log_evidence
        except InputError as refusal:
            # A high order can lack a posterior where a lower one has it.
            refusals.append(refusal)
            return NO_POSTERIOR

    scans: dict[int, Scan] = {}
    searched = set()
    for slot, (_, choice) in [*enumerate(slots)] * 2:
        if (given := (slot, *values[:slot], *values[slot + 1 :])) not in searched:
            searched.add(given)
            scan = best_between if choice.continuous else best_among
            scans[slot] = scan(partial(score, slot, {}), choice.values)
            if scans[slot].scores.max() == NO_POSTERIOR:
                raise refusals[0]
            values[slot] = scans[slot].best
    names = [choice.name for _, choice in slots]
    names = [
        n if names.count(n) == 1 else f"{n} of {setup.basis.names[i]}"
        for n, (i, _) in zip(names, slots, strict=True)
    ]
    return with_values(values), dict(zip(names, scans.values(), strict=True))
