"""What a fit found, in sentences for someone who has not seen the model."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bayeslin.api.summary import name_of, target_name
from bayeslin.arrays import Array
from bayeslin.bases.basis import factors_of, is_pooled
from bayeslin.bases.group import Group
from bayeslin.display.curves import MOST_LEVELS, resolution
from bayeslin.display.effects import cycle_ticks, outer_cycles, phases_of
from bayeslin.display.panels import Panel
from bayeslin.display.sample import Sample, Variable
from bayeslin.display.style import LEVEL
from bayeslin.errors import InputError
from bayeslin.posterior.exponentiated import Exponentiated
from bayeslin.posterior.hyperparameters import distribution_of, values_of
from bayeslin.questions.averages import Averages
from bayeslin.questions.estimates import Estimates
from bayeslin.questions.means import contrasts_of
from bayeslin.questions.population import FEW_VALUES, ColumnValues

_WHEN = {"year": "is in", "week": "is a", "day": "is in the hour from"}


def number(value: float, doubt: float | None = None) -> str:
    """To the second digit of its doubt, or else to three digits."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    size = math.floor(math.log10(abs(value)))
    last = max(math.floor(math.log10(doubt)) - 1, size - 6) if doubt and doubt < math.inf else size - 2
    last = min(last, size)
    text = f"{round(value, -last):,.{max(-last, 0)}f}" if -5 < size < 12 else f"{value:.{size - last}e}"
    return text.replace("-", "−")


def overview(sample: Sample) -> str:
    """How much the model explains, and how closely it predicts."""
    state, block, name = sample.state, sample.block, target_name(sample.state)
    y, weights, n_rows = state.setup.noise.modelled(block), block.total_weights, state.tally.census.n_rows
    total = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    sentences = []
    if np.ptp(y) and n_rows - state.edf >= 1 and state.setup.basis.inputs:
        # A fit always hugs its own rows, so its degrees of freedom are paid for, as in an adjusted R².
        penalty = (n_rows - 1) / (n_rows - state.edf) if sample.is_fitted else 1
        share = 1 - np.average(sample.residuals**2, weights=weights) / total * penalty
        amount = (
            "over 99.9%" if share > 0.999 else f"{share:.{int(share > 0.98)}%}" if share >= 0.005 else "none"
        )
        sentences.append(f"The model accounts for {amount} of the variation in {target_name(state, True)}.")
    prediction = sample.predict(block.take(slice(None, None, block.n_rows // 500 + 1)), noise=True)
    low, high = (prediction.log if isinstance(prediction, Exponentiated) else prediction).interval(LEVEL)
    half = float(np.median(high - low)) / 2
    within = (
        f"a factor of {number(_exp(half), half / 3)}" if state.setup.noise.is_logged else f"±{number(half)}"
    )
    sentences.append(f"A typical new value of {name} lies within {within} of its prediction, 19 times in 20.")
    return " ".join(sentences)


def _exp(value: float) -> float:
    return math.exp(value) if value < 700 else math.inf


def findings(panels: Sequence[Panel]) -> list[str]:
    """A sentence or two for each variable of these panels, in their order."""
    found: dict[object, str] = {}
    # An offset was given, and not found.
    for panel in (panel for panel in panels if not all(term.is_offset for term in panel.bases)):
        if panel.pooled and (sentence := _spread_of_groups(panel)):
            found[panel] = sentence
            continue
        for variable in (own for own in panel.variables if not own.marks_gaps):
            if (key := (variable, panel.period if variable.names is None else None)) not in found:
                # An expression may have no value for some rows, once another of its columns has been moved.
                with suppress(InputError):
                    found[key] = _finding(panel, variable)
    return list(found.values())


def _spread_of_groups(panel: Panel) -> str:
    """The learned sd between groups: of their slope if they have one, and else of their level."""
    state, (term,) = panel.sample.state, panel.bases
    key, name = term.effect_terms()[-1] if isinstance(term, Group) else panel.title, target_name(state, True)
    if key not in values_of(state) or state.at_rounding_level:
        return ""
    groups = " and ".join(name_of(str(f.inputs[0].on)) for f in factors_of(term) if is_pooled(f))
    low, high = (float(end[0]) for end in distribution_of(state, key).interval(LEVEL))
    size, low_text, high_text = (
        number(value, (high - low) / 2) for value in (values_of(state)[key], low, high)
    )
    if isinstance(term, Group):
        name = f"The effect of {term.effect_names()[-1]} on {name}"
    elif panel.numbers:
        name = f"The effect of {panel.numbers[0].name} on {name}"
    groups = groups if state.setup.reading else " and ".join(group.name for group in panel.groups)
    return f"{name} differs by {groups}, with an sd of {size} (95% interval {low_text} to {high_text})."


def _candidates(panel: Panel, variable: Variable) -> Array:
    """The values among which to look for the highest and lowest effect."""
    if variable.names is not None:
        return variable.grid(0)
    if panel.period and not panel.drifts:
        # Between the phases that rows have, such as the months of a year, a cycle is only a guess.
        by_phase = variable.values[np.argsort(variable.values % panel.period)]
        return by_phase[:: len(by_phase) // 500 + 1]
    if panel.period:
        return outer_cycles(variable, panel.period, np.arange(168) / 168)[1]
    # A long tail should not set the headline, but a series is read from its start to its end.
    values = variable.values[variable.known]
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    lopsided = max(high - middle, middle - low) > 3 * min(high - middle, middle - low)
    tails = [] if variable.dated else [0.25] * bool(lopsided) + [0.1, 0.05]
    ends = [np.quantile(values, [tail, 1 - tail], method="nearest") for tail in tails]
    low, high = next((pair for pair in ends if pair[0] < pair[1]), (variable.low, variable.high))
    if len(distinct := np.unique(values)) <= FEW_VALUES and not variable.dated:
        return np.union1d(distinct[(low <= distinct) & (distinct <= high)], [low, high])
    grid = np.linspace(low, high, resolution(panel.bases, variable))
    return np.unique(grid.round()) if (distinct == distinct.round()).all() else grid


def _place(panel: Panel, variable: Variable, value: float) -> str:
    if not panel.period or variable.names is not None:
        return f"{variable.name} is {variable.text(value)}"
    phase = float(phases_of(variable, np.array(value), panel.period))
    if ticks := cycle_ticks(variable, panel.period):
        cycle, starts, names = ticks
        # Years differ in length, so a month is read from the calendar.
        month = variable.dates(np.array(value)).astype("M8[M]").astype(int) % 12
        part = month if cycle == "year" else np.searchsorted(starts, phase, "right") - 1
        return f"{variable.name} {_WHEN[cycle]} {names[part]}"
    return f"{variable.name} is {number(round(phase, 8))} into its cycle"


def _contrast(panel: Panel, variable: Variable, values: Array, by: Variable | None = None) -> Estimates:
    """The panel's terms at the second value less the same at the first, averaged over the rows."""
    population = panel.sample.population
    if variable.levels is not None:
        axis = population.axis(variable.on, variable.levels[values])
    else:
        axis = ColumnValues(
            variable.name, variable.on, list(map(variable.text, values)), numbers=1.0 * values
        )
    groups = None if by is None else population.present(population.axis(by.on))
    return contrasts_of(Averages(population, axis, groups, False, only=panel.terms))


def _changes(found: Estimates) -> Array:
    """The estimates and their intervals' ends, a row for each; ratios as changes in percent."""
    values = np.column_stack([found.estimate, *found.interval(LEVEL)])
    return 100 * (values - 1) if found.is_logged else values


def _finding(panel: Panel, variable: Variable) -> str:
    """The main contrast: from end to end if the effect runs one way, else from trough to peak."""
    subject, name = variable.name, target_name(panel.sample.state)
    if variable.low == variable.high:
        return f"{subject} is the same in every row, so the data say nothing of its effect."
    values = _candidates(panel, variable)
    means = _profile(panel, variable, values)
    top, bottom = int(np.nanargmax(means)), int(np.nanargmin(means))
    if means[top] == means[bottom]:
        return f"The data show no effect of {subject}."
    along = variable.names is None and not panel.period
    if steady := along and abs(means[-1] - means[0]) > 0.85 * (means[top] - means[bottom]):
        top, bottom = -1, 0
    ends, unit = values[[bottom, top]], "%" * panel.sample.state.setup.noise.is_logged
    ((mean, low, high),) = _changes(_contrast(panel, variable, ends)).tolist()
    if (clear := low > 0 or high < 0) and mean < 0:
        low, high = -high, -low
    size = number(abs(mean), high - low) + unit
    interval = " to ".join(number(value, high - low) + unit for value in (low, high))
    first, last = map(variable.text, ends)
    if not clear:
        where = (
            f"from {first} to {last}, the change" if steady or len(means) == 2 else "the largest difference"
        )
        text = f"No clear effect of {subject}: {where} in {name} could be anything from {interval}."
    elif steady:
        verb = "rises" if mean > 0 else "falls"
        text = f"As {subject} goes from {first} to {last}, {name} {verb} by {size} (95% interval {interval})"
        text += ", with ups and downs on the way." if abs(np.diff(means)).sum() > 1.5 * np.ptp(means) else "."
    else:
        first, last = (_place(panel, variable, end) for end in ends)
        way = "higher" if mean > 0 else "lower"
        text = f"{size} {way} (95% interval {interval}) when {last} than when {first}."
        if len(means) == 2:
            text = f"{name} is {text}"
        elif panel.period and variable.names is None:
            when = "In the last one, it" if panel.drifts else "It"
            text = f"{name} goes through cycles with {subject}. {when} is {text}"
        elif along:
            text = f"{name} varies with {subject}. From trough to peak, it is {text}"
        else:
            text = f"{name} differs by {subject}. At most, it is {text}"
    return text + _by_group(panel, variable, ends, unit)


def _profile(panel: Panel, variable: Variable, values: Array) -> Array:
    """The effect at these values, averaged over some rows' values of the panel's other variables."""
    others = [own for own in panel.variables if own is not variable]
    count = max(1, min(len(variable.values), 200, 2**16 // len(values))) if others else 1
    rows = np.linspace(0, len(variable.values) - 1, count).astype(int)
    given = {own: np.tile(own.values[rows], len(values)) for own in others}
    return np.asarray(
        panel.means({variable: np.repeat(values, count), **given}).reshape(-1, count).mean(axis=1)
    )


def _by_group(panel: Panel, variable: Variable, ends: Array, unit: str) -> str:
    """How the same contrast differs between the levels of a factor that it interacts with."""
    by = next((own for own in panel.groups if own is not variable and own.levels is not None), None)
    if by is None or len(by.names or ()) > MOST_LEVELS:
        return ""
    population, changes = panel.sample.population, _changes(_contrast(panel, variable, ends, by))
    names = population.present(population.axis(by.on)).texts
    if len(changes) < 2:
        return ""
    low, high = (
        f"{number(changes[i, 0], changes[i, 2] - changes[i, 1])}{unit} where {by.name} is {names[i]}"
        for i in (int(changes[:, 0].argmin()), int(changes[:, 0].argmax()))
    )
    return f" The estimate runs from {low} to {high}."
