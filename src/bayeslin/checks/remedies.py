"""For each symptom: the causes that could lie behind it, each with the change that would remove it.

Nothing is decided here. `causes` tries the changes, and the evidence picks one.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of, is_pooled, same
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.linear import Linear
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum
from bayeslin.checks import wording
from bayeslin.checks.axes import Axis
from bayeslin.checks.correlation import Series
from bayeslin.checks.literal import Unwritable, literal
from bayeslin.checks.patterns import best_curve
from bayeslin.checks.recipe import NewTerm, Recipe
from bayeslin.checks.scores import Signal
from bayeslin.checks.symptoms import Symptom
from bayeslin.checks.trials import Case
from bayeslin.data.block import Input
from bayeslin.data.durations import CYCLES
from bayeslin.data.expression import Expression, quote
from bayeslin.errors import InputError
from bayeslin.fitting.noise import NoiseModel
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.noise.varying import Varying

_CYCLE_NAMES = {"1y": "yearly", "1w": "weekly", "24h": "daily"}
# The most splines that are tried along one axis, which bounds a trial's cost.
_MOST_SPLINES = 400
# Of unevenly spaced numbers, perhaps one column in a hundred is a time.
_LOG_ODDS_OF_TIME = math.log(0.01)
# Where the model has groups and each is a series, one series through them all is the less likely.
_LOG_ODDS_OF_ONE_SERIES = math.log(0.1)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A possible cause, as a finding would put it, and the model to try."""

    kind: str
    fault: str
    remedy: str
    recipe: Recipe
    # The columns that it is about. Rows that lack them cannot be in its trial.
    axes: tuple[Axis, ...] = ()
    # Its log prior odds against other causes.
    log_odds: float = 0.0


def proposals(case: Case, symptom: Symptom) -> Iterator[Proposal]:
    """The changes to the terms or the noise that might remove a symptom."""
    axis = symptom.axis
    if axis is None:
        return
    if symptom.kind == "spread":
        yield from _varying_noise(case, symptom, axis)
    elif symptom.kind == "groups":
        yield from _group_effects(case, symptom, axis)
    elif axis.factors:
        yield from _interactions(case, symptom, *axis.factors)
    elif symptom.within:
        # Groups that each follow a line of their own look like series, too.
        yield from _correlated_noise(case, symptom, axis)
        yield from _group_lines(case, axis, symptom.within)
    elif axis.kind != "fitted":
        # A curve makes neighbours alike, and noise that wanders makes a curve.
        yield from _curves(case, symptom._replace(kind="curve"), axis)
        yield from _correlated_noise(case, symptom._replace(kind="correlation"), axis)


def logarithms(case: Case) -> Iterator[Proposal]:
    """The logarithm of a positive target: alone, with those of skewed predictors, and in a power law."""
    y, setup = case.block.target, case.state.setup
    symptom = next((own.kind for own in case.symptoms if own.kind in wording.BRIEFLY), None)
    if not symptom or not 0 < 1.5 * y.min() < y.max() or case.state.setup.noise.is_logged:
        return
    if any(term.is_offset for term in setup.basis.terms):
        return
    fault = f"The residuals {wording.BRIEFLY[symptom]}, as they do when effects multiply"
    positive = _positive_lines(case) if case.recipe.formula else {}
    skewed = tuple(on for on, x in positive.items() if x.max() > 5 * np.median(x))
    for logged in dict.fromkeys([(), skewed, tuple(positive)]):
        recipe = case.recipe.with_log_target()
        for on in logged:
            recipe = recipe.with_term(NewTerm(f"log({on})"), replacing=on)
        # Where skewness does not call for a predictor's logarithm, that must earn a nat.
        remedy, log_odds = f"fit {recipe.formula or 'np.log(y) in place of y'}", -len({*logged} - {*skewed})
        yield Proposal("transform", fault, remedy, recipe, log_odds=log_odds)


def _positive_lines(case: Case) -> dict[str, Array]:
    """The columns that enter the model only as a line, and whose logarithm would not be a line too."""
    terms, found = case.state.setup.basis.terms, {}
    readers = Counter(on for term in terms for on, _ in term.inputs)
    for on in (term.on for term in terms if isinstance(term, Linear)):
        if isinstance(on, str) and readers[on] == 1 and Expression.parse(on).name:
            x = case.block.vector(on)
            if 0 < 1.2 * x.min() < x.max() and len(np.unique(x)) > 2:
                found[on] = x
    return found


def heavy_tailed_noise(case: Case) -> Iterator[Proposal]:
    """Student-t noise, unless the model has it."""
    if change := _noise_change(case, HeavyTails()):
        yield Proposal("tails", wording.fault(case, Symptom("tails", Signal())), *change)


def _noise_change(case: Case, part: NoiseModel) -> tuple[str, Recipe] | None:
    """The words and the recipe for a part of the noise; None if the model has it, or cannot have it."""
    try:
        recipe = case.recipe.with_noise(part)
    except InputError:
        return None
    if same(recipe.noise, case.recipe.noise):
        return None
    if all(isinstance(own, str) for own in recipe.noises):
        texts = ", ".join(f'"{own}"' for own in recipe.noises)
        return f"pass noise={f'[{texts}]' if len(recipe.noises) > 1 else texts}", recipe
    try:
        spelled = f'"{part.text}"' if recipe.formula and part.text else literal(part)
    except Unwritable:
        spelled = f"bl.{part!r}"
    others = len(recipe.noise.shape.parts) > 1
    return f"pass noise={spelled}{' in a list with the present noise model' * others}", recipe


def _term_change(case: Case, term: NewTerm, replacing: str | None = None) -> tuple[str, Recipe]:
    """The words and the recipe for a new term."""
    recipe, basis = case.recipe, case.state.setup.basis
    new = term.text if recipe.formula else literal(term.basis)
    if replacing is None:
        return f"add {new}", recipe.with_term(term)
    old = basis.terms[basis.names.index(replacing)]
    if recipe.formula and isinstance(old, Linear) and old.on == quote(replacing):
        # A column's term has the column's bare name, where a formula may need backticks.
        replacing = quote(replacing)
    return f"use {new} in place of {replacing}", recipe.with_term(term, replacing)


def _smooth(axis: Axis, k: int = Spline.k) -> NewTerm:
    return NewTerm(f"s({axis.on}{f', k={k}' * (k != Spline.k)})", Spline(k, on=axis.on))


def _line(axis: Axis) -> NewTerm:
    plain = not isinstance(axis.on, str) or Expression.parse(axis.on).name
    return NewTerm(str(axis.on) if plain else f"I({axis.on})", Linear(on=axis.on))


def _pooled(axis: Axis) -> NewTerm:
    return NewTerm(f"(1 | {axis.on})", Categorical(on=axis.on, pooled=True))


def _terms_of(basis: Sum, *inputs: Input) -> dict[str, Basis]:
    """The terms that read these inputs and no others, by name."""
    named = zip(basis.names, basis.terms, strict=True)
    return {name: term for name, term in named if set(term.inputs) == set(inputs) and not term.is_offset}


def bends_along(case: Case, axis: Axis) -> bool:
    """Whether the model has a curve along this axis already."""
    factors = [factor for factor in case.state.setup.basis.factors if Input(axis.on) in factor.inputs]
    return any(
        isinstance(factor, Spline | RBF | Fourier) or (isinstance(factor, Polynomial) and factor.width > 2)
        for factor in factors
    )


def _curves(case: Case, symptom: Symptom, axis: Axis) -> Iterator[Proposal]:
    """A cycle of the calendar, a smooth, or a smooth with more splines."""
    kind, fault = "basis" if bends_along(case, axis) else "curve", wording.fault(case, symptom)
    present = _terms_of(case.state.setup.basis, Input(axis.on))
    cycles = {name: term for name, term in present.items() if isinstance(term, Fourier)}
    for text, period in _seasons(case, axis):
        old = next((name for name, cycle in cycles.items() if math.isclose(cycle.period, period)), None)
        # Harmonics faster than every second row cannot be seen.
        n = min(2 * cycles[old].n if old else Fourier.n, int(period / np.median(np.diff(axis.distinct)) / 2))
        if old is None or n > cycles[old].n:
            term = NewTerm(f"season({axis.on}, '{text}'{f', n={n}' * (n != Fourier.n)})")
            cycle = f"Residuals follow a {_CYCLE_NAMES[text]} cycle along {axis.on}"
            yield Proposal("basis" if old else "curve", cycle, *_term_change(case, term, old), (axis,))
    k = max(Spline.k, 10 * math.ceil(best_curve(case.scores, axis).degree / 8))
    if splines := {name: term for name, term in present.items() if isinstance(term, Spline)}:
        name, spline = next(iter(splines.items()))
        if spline.k < min(len(axis.distinct), _MOST_SPLINES):
            for more in {min(max(k, factor * spline.k), _MOST_SPLINES): 0 for factor in (2, 4)}:
                yield Proposal(kind, fault, *_term_change(case, _smooth(axis, more), name))
    elif len(axis.distinct) > 2 or not present:
        lines = [n for n, t in present.items() if isinstance(t, Polynomial | Linear)]
        # A line in all the columns of an array cannot give way to a curve in one of them.
        alone = axis.on is not None or case.block.numbers[None].size == len(axis.values)
        old = lines[0] if lines and alone else None
        for size in dict.fromkeys([k, 2 * k] if k > Spline.k else [k]):
            yield Proposal(kind, fault, *_term_change(case, _smooth(axis, size), old), (axis,))


def _seasons(case: Case, axis: Axis) -> Iterator[tuple[str, float]]:
    """The cycles that the dates cover at least twice, with several rows in each."""
    if axis.kind == "date" and case.recipe.formula:
        step, span = np.median(np.diff(axis.distinct)), np.ptp(axis.distinct)
        yield from ((text, days) for text, days in CYCLES.items() if 3 * step < days < span / 1.9)


def _interactions(case: Case, symptom: Symptom, line: Axis, other: Axis) -> Iterator[Proposal]:
    for change in (_slopes if other.kind == "levels" else _products)(case, line, other):
        yield Proposal("interaction", wording.fault(case, symptom), *change, (line, other))


def _slopes(case: Case, line: Axis, levels: Axis) -> Iterator[tuple[str, Recipe]]:
    """A slope for each level: fixed if the levels' own effects are, and otherwise pooled."""
    basis, x, by = case.state.setup.basis, _line(line).text, Input(levels.on, levels=True)
    if _terms_of(basis, Input(line.on), by):
        return
    own = _terms_of(basis, by)
    fixed = [name for name, term in own.items() if not is_pooled(term)]
    slopes = Linear(on=line.on) * Categorical(on=levels.on, pooled=not fixed)
    if fixed:
        yield _term_change(
            case, NewTerm(f"{x}:{fixed[0] if fixed[0].startswith('C(') else levels.on}", slopes)
        )
    elif own and case.recipe.formula:
        yield _term_change(case, NewTerm(f"({x} | {levels.on})"), next(iter(own)))
    else:
        yield _term_change(case, NewTerm(f"(0 + {x} | {levels.on})", slopes))


def _products(case: Case, a: Axis, b: Axis) -> Iterator[tuple[str, Recipe]]:
    """The product of two predictors, and a smooth surface in them."""
    both = _terms_of(case.state.setup.basis, Input(a.on), Input(b.on))
    if not both:
        yield _term_change(
            case, NewTerm(f"{_line(a).text}:{_line(b).text}", Linear(on=a.on) * Linear(on=b.on))
        )
    smooth = any(isinstance(factor, Spline) for term in both.values() for factor in factors_of(term))
    if not smooth and min(len(a.distinct), len(b.distinct)) > 2:
        yield _term_change(case, NewTerm(f"te({a.on}, {b.on})", Spline(7, on=a.on) * Spline(7, on=b.on)))


def _group_effects(case: Case, symptom: Symptom, groups: Axis) -> Iterator[Proposal]:
    if not _terms_of(case.state.setup.basis, Input(groups.on, levels=True)):
        fault = wording.fault(case, symptom)
        yield Proposal("groups", fault, *_term_change(case, _pooled(groups)), (groups,))


def _group_lines(case: Case, time: Axis, groups: Axis) -> Iterator[Proposal]:
    """For groups that the model does not read, and so cannot have been tested for slopes."""
    if case.recipe.formula and time.on in case.block.numbers and groups.on not in case.block.labels:
        fault = f"Residuals are correlated within the groups of {groups.on}, which differ along {time.on}"
        term = NewTerm(f"({_line(time).text} | {groups.on})")
        yield Proposal("groups", fault, *_term_change(case, term), (groups,))


def _correlated_noise(case: Case, symptom: Symptom, time: Axis) -> Iterator[Proposal]:
    groups = symptom.within
    if not (change := _noise_change(case, AR1(time.on, by=groups.on if groups else None))):
        return
    if not groups:
        # AR(1) noise can imitate any curve, so along a number the residuals must also behave like it.
        series = Series(case.scores, time)
        unbroken = np.diff(time.distinct).max() < np.ptp(time.distinct) / 4
        plausible = time.kind == "date" or (unbroken and (series.forgetful or series.correlation() < 0))
        if not (plausible and Symptom("correlation", series.run(), time).shows):
            return
    timelike = groups or time.kind == "date" or time.on_grid
    axes, log_odds = (time, groups) if groups else (time,), 0.0 if timelike else _LOG_ODDS_OF_TIME
    if not groups and any(own.within and own.within.on in case.block.labels for own in case.symptoms):
        log_odds += _LOG_ODDS_OF_ONE_SERIES
    yield Proposal("correlation", wording.fault(case, symptom), *change, axes, log_odds)


def _varying_noise(case: Case, symptom: Symptom, axis: Axis) -> Iterator[Proposal]:
    """Noise whose variance follows the axis, beside whatever it follows already."""
    noise = case.recipe.noise
    known = {on for on, _ in Varying.inputs_of(noise)}
    axes = [own for own in axis.factors or (axis,) if own.on not in known and own.kind != "fitted"]
    if not axes:
        return
    terms = [
        _pooled(own) if own.kind == "levels" else _smooth(own) if len(own.distinct) > 2 else _line(own)
        for own in axes
    ]
    text = f"~ {' + '.join(term.text for term in terms)}" if case.recipe.formula else None
    part = Varying(Sum.of(*(term.basis for term in terms if term.basis)), text).added_to(noise)
    # A formula's smooths and groups are only made from its text.
    if bool(part.text) == bool(text) and (change := _noise_change(case, part)):
        yield Proposal("spread", wording.fault(case, symptom), *change, tuple(axes))
