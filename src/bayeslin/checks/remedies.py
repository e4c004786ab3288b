"""For each symptom: the causes that could lie behind it, each with the change that would remove it.

Nothing is decided here. `diagnosis` tries the changes, and the evidence picks one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin.bases.basis import Basis, factors_of, is_pooled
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
from bayeslin.checks.patterns import best_curve
from bayeslin.checks.recipe import Recipe, Term, ar1_text
from bayeslin.checks.scores import Signal
from bayeslin.checks.symptoms import Symptom
from bayeslin.checks.trials import Case
from bayeslin.data.block import Input
from bayeslin.data.expression import Expression, quote
from bayeslin.fitting.noise import CORRELATION, SCALE, TAILS, VARIANCE, NoiseModel
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.noise.varying import Varying

# The calendar's cycles as a formula spells them, with their names and their lengths in days.
_SEASONS = {"1y": ("yearly", 365.2425), "1w": ("weekly", 7.0), "24h": ("daily", 1.0)}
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
    """For a positive target that varies widely: its logarithm, alone and with those of skewed predictors."""
    y, setup = case.block.target, case.state.setup
    symptom = next((own.kind for own in case.symptoms if own.kind in wording.BRIEFLY), None)
    if not symptom or not 0 < 1.5 * y.min() < y.max() or setup.noise.part(SCALE):
        return
    if any(term.is_offset for term in setup.basis.terms):
        return
    fault = f"The residuals {wording.BRIEFLY[symptom]}, as they do when effects multiply"
    logged = both = case.recipe.with_log_target()
    for term in setup.basis.terms:
        if logged.formula and isinstance(term, Linear) and isinstance(term.on, str):
            x = case.block.vector(term.on)
            if Expression.parse(term.on).name and x.min() > 0 and x.max() > 5 * np.median(x):
                both = both.with_term(Term(f"log({term.on})"), replacing=term.on)
    for formula, recipe in {own.formula: own for own in (logged, both)}.items():
        yield Proposal("transform", fault, f"fit {formula or 'np.log(y) in place of y'}", recipe)


def heavy_tailed_noise(case: Case) -> Iterator[Proposal]:
    """Student-t noise, unless the model has it."""
    if not case.state.setup.noise.part(TAILS):
        change = _noise_change(case, TAILS, Term("t", "bl.HeavyTails()"), HeavyTails())
        yield Proposal("tails", wording.fault(case, Symptom("tails", Signal())), *change)


def _noise_change(case: Case, stage: int, term: Term, part: NoiseModel) -> tuple[str, Recipe]:
    """The words and the recipe for a new part of the noise."""
    recipe = case.recipe.with_noise(stage, term.in_formula, part)
    texts = [f'"{own}"' for own in recipe.noises if isinstance(own, str)]
    if recipe.formula and len(texts) == len(recipe.noise):
        return f"pass noise={texts[0] if len(texts) == 1 else '[' + ', '.join(texts) + ']'}", recipe
    others = set(recipe.noise) - {stage, SCALE}
    spelled = f'"{term.in_formula}"' if recipe.formula else term.in_python
    return f"pass noise={spelled}{' in a list with the present noise model' * bool(others)}", recipe


def _term_change(case: Case, term: Term, replacing: str | None = None) -> tuple[str, Recipe]:
    """The words and the recipe for a new term."""
    new, basis = case.recipe.spelling(term), case.state.setup.basis
    if (
        replacing
        and case.recipe.formula
        and isinstance(old := basis.terms[basis.names.index(replacing)], Linear)
    ):
        # A column's term has the column's bare name, where a formula may need backticks.
        replacing = old.on if old.on == quote(replacing) else replacing
    return f"use {new} in place of {replacing}" if replacing else f"add {new}", case.recipe.with_term(
        term, replacing
    )


def _python(basis: str, axis: Axis, *options: str) -> str:
    return f"bl.{basis}({', '.join([*options, *[f'on={axis.on!r}'] * (axis.on is not None)])})"


def _smooth(axis: Axis, k: int = Spline.k) -> Term:
    options = [f"k={k}"] * (k != Spline.k)
    text = f"s({', '.join([str(axis.on), *options])})"
    return Term(text, _python("Spline", axis, *options), lambda: Spline(k, on=axis.on))


def _line(axis: Axis) -> Term:
    plain = not isinstance(axis.on, str) or Expression.parse(axis.on).name
    return Term(
        str(axis.on) if plain else f"I({axis.on})", _python("Linear", axis), lambda: Linear(on=axis.on)
    )


def _pooled(axis: Axis) -> Term:
    python = _python("Categorical", axis, "pooled=True")
    return Term(f"(1 | {axis.on})", python, lambda: Categorical(on=axis.on, pooled=True))


def _product(text: str, a: Term, b: Term) -> Term:
    first, second = a.basis, b.basis
    assert first is not None
    assert second is not None
    return Term(text, f"{a.in_python} * {b.in_python}", lambda: first() * second())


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
    for text, period in _seasons(case, axis):
        same = {n: t for n, t in present.items() if isinstance(t, Fourier) and math.isclose(t.period, period)}
        old = next(iter(same), None)
        # Harmonics faster than every second row cannot be seen.
        n = min(2 * same[old].n if old else Fourier.n, int(period / np.median(np.diff(axis.distinct)) / 2))
        if old is None or n > same[old].n:
            term = Term(f"season({axis.on}, '{text}'{f', n={n}' * (n != Fourier.n)})")
            cycle = f"Residuals follow a {_SEASONS[text][0]} cycle along {axis.on}"
            yield Proposal("basis" if old else "curve", cycle, *_term_change(case, term, old), (axis,))
    k = max(Spline.k, 10 * math.ceil(best_curve(case.scores, axis).degree / 8))
    if splines := {name: term for name, term in present.items() if isinstance(term, Spline)}:
        name, spline = next(iter(splines.items()))
        if spline.k < min(len(axis.distinct), _MOST_SPLINES):
            for more in {min(max(k, factor * spline.k), _MOST_SPLINES): 0 for factor in (2, 4)}:
                yield Proposal(kind, fault, *_term_change(case, _smooth(axis, more), name))
    elif len(axis.distinct) > 2 or not present:
        lines = [n for n, t in present.items() if isinstance(t, Polynomial | Linear)]
        old = (
            lines[0]
            if lines and (axis.on is not None or case.block.numbers[None].size == len(axis.values))
            else None
        )
        for size in dict.fromkeys([k, 2 * k] if k > Spline.k else [k]):
            yield Proposal(kind, fault, *_term_change(case, _smooth(axis, size), old), (axis,))


def _seasons(case: Case, axis: Axis) -> Iterator[tuple[str, float]]:
    """The cycles that the dates cover at least twice, with several rows in each."""
    if axis.kind == "date" and case.recipe.formula:
        step, span = np.median(np.diff(axis.distinct)), np.ptp(axis.distinct)
        yield from ((text, days) for text, (_, days) in _SEASONS.items() if 3 * step < days < span / 1.9)


def _interactions(case: Case, symptom: Symptom, line: Axis, other: Axis) -> Iterator[Proposal]:
    """A slope for each level, or a product of two predictors: straight, or else smooth."""
    basis, x, by_level = case.state.setup.basis, _line(line), other.kind == "levels"
    both = _terms_of(basis, Input(line.on), Input(other.on, by_level))
    changes = []
    if by_level and not both:
        own = _terms_of(basis, Input(other.on, levels=True))
        fixed = [name for name, term in own.items() if not is_pooled(term)]
        if fixed:
            levels = Term("", _python("Categorical", other), lambda: Categorical(on=other.on))
            factor = fixed[0] if fixed[0].startswith("C(") else other.on
            changes.append(_term_change(case, _product(f"{x.in_formula}:{factor}", x, levels)))
        elif own and case.recipe.formula:
            changes.append(_term_change(case, Term(f"({x.in_formula} | {other.on})"), next(iter(own))))
        else:
            changes.append(
                _term_change(case, _product(f"(0 + {x.in_formula} | {other.on})", x, _pooled(other)))
            )
    elif not by_level:
        if not both:
            z = _line(other)
            changes.append(_term_change(case, _product(f"{x.in_formula}:{z.in_formula}", x, z)))
        smooth = any(isinstance(f, Spline) for term in both.values() for f in factors_of(term))
        if not smooth and min(len(line.distinct), len(other.distinct)) > 2:
            surface = _product(f"te({line.on}, {other.on})", _smooth(line, 7), _smooth(other, 7))
            changes.append(_term_change(case, surface))
    for remedy, recipe in changes:
        yield Proposal("interaction", wording.fault(case, symptom), remedy, recipe, (line, other))


def _group_effects(case: Case, symptom: Symptom, groups: Axis) -> Iterator[Proposal]:
    if not _terms_of(case.state.setup.basis, Input(groups.on, levels=True)):
        fault = wording.fault(case, symptom)
        yield Proposal("groups", fault, *_term_change(case, _pooled(groups)), (groups,))


def _group_lines(case: Case, time: Axis, groups: Axis) -> Iterator[Proposal]:
    """For groups that the model does not read, and so cannot have been tested for slopes."""
    if case.recipe.formula and time.on in case.block.numbers and groups.on not in case.block.labels:
        fault = f"Residuals are correlated within the groups of {groups.on}, which differ along {time.on}"
        term = Term(f"({_line(time).in_formula} | {groups.on})")
        yield Proposal("groups", fault, *_term_change(case, term), (groups,))


def _correlated_noise(case: Case, symptom: Symptom, time: Axis) -> Iterator[Proposal]:
    groups, present = symptom.within, case.state.setup.noise.part(CORRELATION)
    part = AR1(time.on, by=groups.on if groups else None)
    if present and present.inputs == part.inputs:
        return
    if not groups:
        # AR(1) noise can imitate any curve, so along a number the residuals must also behave like it.
        series = Series(case.scores, time)
        unbroken = np.diff(time.distinct).max() < np.ptp(time.distinct) / 4
        plausible = time.kind == "date" or (unbroken and (series.forgetful or series.correlation() < 0))
        if not (plausible and Symptom("correlation", series.run(), time).shows):
            return
    by = [groups.on] if groups else []
    term = Term(ar1_text(time.on, *by), _python("AR1", time, *(f"by={on!r}" for on in by)))
    change = _noise_change(case, CORRELATION, term, part)
    timelike = groups or time.kind == "date" or time.on_grid
    axes, log_odds = (time, groups) if groups else (time,), 0.0 if timelike else _LOG_ODDS_OF_TIME
    if not groups and any(own.within and own.within.on in case.block.labels for own in case.symptoms):
        log_odds += _LOG_ODDS_OF_ONE_SERIES
    yield Proposal("correlation", wording.fault(case, symptom), *change, axes, log_odds)


def _varying_noise(case: Case, symptom: Symptom, axis: Axis) -> Iterator[Proposal]:
    """Noise whose variance follows the axis, beside whatever it follows already."""
    present = case.recipe.noise.get(VARIANCE)
    fitted = case.state.setup.noise.part(VARIANCE)
    known = {on for on, _ in fitted.inputs} if fitted else set()
    axes = [own for own in axis.factors or (axis,) if own.on not in known and own.kind != "fitted"]
    if not axes:
        return
    terms = [
        _pooled(own) if own.kind == "levels" else _smooth(own) if len(own.distinct) > 2 else _line(own)
        for own in axes
    ]
    bases = [term.basis() for term in terms if term.basis]
    text, python = (" + ".join(term[i] for term in terms) for i in (0, 1))  # type: ignore[misc]
    if isinstance(present, Varying):
        if case.recipe.formula:
            return
        bases, python = [present.basis, *bases], f"{present.basis!r} + {python}"
    term = Term(f"{present} + {text}" if isinstance(present, str) else f"~ {text}", f"bl.Varying({python})")
    change = _noise_change(case, VARIANCE, term, Varying(Sum.of(*bases)))
    yield Proposal("spread", wording.fault(case, symptom), *change, tuple(axes))
