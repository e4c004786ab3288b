"""Orders and bandwidths by evidence."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bayeslin.bases.basis import Choice
from bayeslin.bases.sum import Sum
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.hyper.scan import NO_POSTERIOR, Scan, best_among, best_between


def settle_choices(
    setup: Setup, survey: Survey, fit: Callable[[Setup], State]
) -> tuple[Setup, dict[str, Scan]]:
    """The setup with every choice made, and the scans by name. Several are made in turn, twice round."""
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

    def score(slot: int, value: float) -> float:
        trial = with_values([*values[:slot], value, *values[slot + 1 :]])
        # Integrating would cost a hundred factorisations a trial, and hardly move the choice.
        trial = replace(
            trial, hyper="maximise" if setup.hyper == "maximise" else "laplace", for_evidence=True
        )
        try:
            return fit(trial).log_evidence
        except InputError as refusal:
            # A high order can lack a posterior where a lower one has it.
            refusals.append(refusal)
            return NO_POSTERIOR

    scans: dict[int, Scan] = {}
    searched = set()
    for slot, (_, choice) in [*enumerate(slots)] * 2:
        if (given := (slot, *values[:slot], *values[slot + 1 :])) not in searched:
            searched.add(given)
            scans[slot] = (best_between if choice.continuous else best_among)(
                partial(score, slot), choice.values
            )
            if scans[slot].scores.max() == NO_POSTERIOR:
                raise refusals[0]
            values[slot] = scans[slot].best
    names = [choice.name for _, choice in slots]
    names = [
        n if names.count(n) == 1 else f"{n} of {setup.basis.names[i]}"
        for n, (i, _) in zip(names, slots, strict=True)
    ]
    return with_values(values), dict(zip(names, scans.values(), strict=True))
