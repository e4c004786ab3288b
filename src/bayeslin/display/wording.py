"""What a fit found, in sentences for someone who has not seen the model."""

import math
from collections.abc import Mapping

import numpy as np

from bayeslin.api.effects import difference_at
from bayeslin.api.summary import is_logged, target_name
from bayeslin.arrays import Array
from bayeslin.display.curves import resolution
from bayeslin.display.effects import combinations, cycle_start, cycle_ticks, outer_cycles
from bayeslin.display.panels import Panel
from bayeslin.display.sample import Sample, Variable
from bayeslin.display.style import LEVEL
from bayeslin.posterior.distribution import Exponentiated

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
    within = f"a factor of {number(_exp(half), half / 3)}" if is_logged(state) else f"±{number(half)}"
    sentences.append(f"A typical new value of {name} lies within {within} of its prediction, 19 times in 20.")
    return " ".join(sentences)


def _exp(value: float) -> float:
    return math.exp(value) if value < 700 else math.inf


def _candidates(panel: Panel) -> dict[Variable, Array]:
    """The places among which to look for the highest and lowest effect."""
    if not panel.numbers:
        return dict(zip(panel.groups, combinations(panel).T, strict=True))
    if len(panel.variables) > 1:
        return {variable: variable.values for variable in panel.variables}
    (variable,) = panel.numbers
    if panel.period:
        return {variable: outer_cycles(variable, panel.period)[1] + np.arange(168) / 168 * panel.period}
    # A few far-out rows should not set the headline, but a series is read from its start to its end.
    low, high = np.quantile(variable.values, [0.05, 0.95], method="nearest")
    if variable.dated or low == high:
        low, high = variable.low, variable.high
    return {variable: np.linspace(low, high, resolution(panel.bases, variable))}


def _place(panel: Panel, given: Mapping[Variable, Array], row: int) -> str:
    def one(variable: Variable, value: float) -> str:
        if not panel.period or variable.names is not None:
            return f"{variable.name} is {variable.text(value)}"
        start = cycle_start(variable, panel.period)
        phase = (value - start) % panel.period + start
        if ticks := cycle_ticks(variable, panel.period):
            return (
                f"{variable.name} {_WHEN[ticks[0]]} {ticks[2][np.searchsorted(ticks[1], phase, 'right') - 1]}"
            )
        return f"{variable.name} is {number(phase)} into its cycle"

    return " and ".join(one(variable, values[row]) for variable, values in given.items())


def finding(panel: Panel) -> str:
    """The panel's main contrast: from end to end if the effect runs one way, else from trough to peak."""
    given, state = _candidates(panel), panel.sample.state
    means, name = panel.means(given), target_name(state)
    subject = " and ".join(variable.name for variable in panel.variables)
    top, bottom = int(np.nanargmax(means)), int(np.nanargmin(means))
    if all(variable.low == variable.high for variable in panel.variables):
        return f"{subject} is the same in every row, so the data say nothing of its effect."
    if means[top] == means[bottom]:
        return f"The data show no effect of {subject}."
    along = len(panel.variables) == len(panel.numbers) == 1 and not panel.period
    steady = along and abs(means[-1] - means[0]) > 0.85 * (means[top] - means[bottom])
    if steady:
        top, bottom = -1, 0
    ends = (
        panel.rows({variable: values[[row]] for variable, values in given.items()}) for row in (top, bottom)
    )
    gap = difference_at(state, panel.terms, *ends)
    mean, low, high = (float(values[0]) for values in (gap.mean, *gap.interval(LEVEL)))
    if is_logged(state):
        mean, low, high = (100 * (_exp(value) - 1) for value in (mean, low, high))
    unit, clear = "%" * is_logged(state), low > 0 or high < 0
    if clear and mean < 0:
        low, high = -high, -low
    size, interval = (
        number(abs(mean), high - low),
        " to ".join(number(v, high - low) + unit for v in (low, high)),
    )
    if not clear:
        where = "the largest difference"
        if steady:
            where = "from {} to {}, the change".format(*_ends(panel, given))
        return f"No clear effect of {subject}: {where} in {name} could be anything from {interval}."
    size, interval = size + unit, f"(95% interval {interval})"
    if steady:
        first, last = _ends(panel, given)
        verb = "rises" if mean > 0 else "falls"
        return f"As {subject} goes from {first} to {last}, {name} {verb} by {size} {interval}."
    gap_text = (
        f"{size} higher {interval} when {_place(panel, given, top)} than when {_place(panel, given, bottom)}"
    )
    if len(means) == 2:
        return f"{name} is {gap_text}."
    if panel.pooled and panel.numbers:
        lead = f"The effect of {panel.numbers[0].name} differs by {panel.groups[0].name}"
        return f"{lead}. At the extremes, this makes {name} {gap_text}."
    if panel.period and not panel.groups:
        when = "In the last one, it" if panel.drifts else "It"
        return f"{name} goes through cycles with {subject}. {when} is {gap_text}."
    verb = "varies with" if panel.numbers else "differs by"
    return f"{name} {verb} {subject}. At the extremes, it is {gap_text}."


def _ends(panel: Panel, given: Mapping[Variable, Array]) -> list[str]:
    (variable,) = panel.numbers
    return [variable.text(value) for value in given[variable][[0, -1]]]
