"""The whole search: the mean's terms, the target's scale and the noise model, on one sample of rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.data.source import HeldSource
from bayeslin.fitting.conditioning import fit_placed
from bayeslin.fitting.noise import CORRELATION, Noise, NoiseModel
from bayeslin.fitting.setup import Setup
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import Varying, variance_scores
from bayeslin.priors.stated import Shrink
from bayeslin.selection.automatic.columns import Sample
from bayeslin.selection.automatic.steps import Found, Stepper, TermCache
from bayeslin.selection.automatic.terms import Menu, Term, Terms

# With fewer rows than this, a noise model cannot be told from chance.
_FEWEST_FOR_NOISE = 30
# Log prior odds: against a noise model, on each term of one, and on logging the skewed columns along with y.
_NOISE_COST, _NOISE_LENIENCE, _LOG_LOG_ODDS = 1.0, -1.0, 4.0
# Up to so many rows, a scale of the target is pursued unless it trails by this much a row.
_FEW_ROWS, _HOPELESS = 1000, 0.25
# How many columns the mean may have beyond its main effects, and how many the noise may have.
_MOST_ADDED_COLUMNS, _MOST_NOISE_COLUMNS = 160, 80


class Choice(NamedTuple):
    formula: str
    noise: str | None


@dataclass(frozen=True, eq=False)
class _Model:
    """A candidate. `stepper` holds its target's scale and its learned noise model."""

    stepper: Stepper
    mean: Found
    noise_terms: Terms
    # Groups of many levels. Their effects have been taken out of the stepper's target.
    groups: tuple[Term, ...] = ()
    # What the score of `mean` leaves out.
    extra: float = 0.0

    @property
    def score(self) -> float:
        return self.mean.score + self.extra


def search(sample: Sample) -> Choice:
    cache, y = TermCache(sample), sample.block.target
    # A target of two values has no scale or spread to choose, and over a narrow range a logarithm is a line.
    graded = len(np.unique(y)) > 2
    logged = graded and sample.positive and y.max() > 1.5 * y.min()
    models = [_on_scale(sample, cache, log_target) for log_target in (False, True)[: 1 + logged]]
    models = [_with_interactions(model) for model in _leading(models)]
    for model in _leading(models) if graded and len(y) >= _FEWEST_FOR_NOISE else ():
        if not (model.groups or model.mean.state.at_rounding_level):
            models += filter(None, [_with_varying_noise(model), _with_correlated_noise(model, sample)])
    best = _refined(max(models, key=lambda model: model.score))
    return _written(best, sample)


def _on_scale(sample: Sample, cache: TermCache, log_target: bool) -> _Model:
    """The best additive model of y or of log y, with the skewed columns as they are or all logged."""
    menu = Menu(sample.columns)
    setup = Setup(Sum.of(Intercept()), Shrink(), None, "laplace", "dense", Noise((LogScale(),) * log_target))
    most_columns = cache.basis(menu.mains()).width + _MOST_ADDED_COLUMNS
    stepper = Stepper(cache, menu, setup, sample.block, most_columns)
    plain = _additive(stepper)
    if not any(column.log for column in sample.columns):
        return plain
    logged = _additive(replace(stepper, menu=menu.logged()))
    # A straight line for log y makes y itself grow exponentially along a skewed column's tail.
    return logged if logged.score - plain.score > _LOG_LOG_ODDS * (-1 if log_target else 1) else plain


def _leading(models: list[_Model]) -> list[_Model]:
    n_rows, best = models[0].stepper.target.n_rows, max(model.score for model in models)
    return [model for model in models if model.score >= best - _HOPELESS * n_rows * (n_rows <= _FEW_ROWS)]


def _rounds(model: _Model) -> int:
    return 2 if model.stepper.target.n_rows <= _FEW_ROWS else 1


def _additive(stepper: Stepper) -> _Model:
    mean = stepper.prune(stepper.fit({term.slot: term for term in stepper.menu.mains()}))
    return _Model(stepper, stepper.improve(mean, pairs=False, rounds=1), {})


def _with_interactions(model: _Model) -> _Model:
    for group in model.stepper.menu.large_groups(model.stepper.residuals(model.mean)):
        model = _with_group(model, group)
    return replace(model, mean=model.stepper.improve(model.mean, pairs=True, rounds=_rounds(model)))


def _with_group(model: _Model, group: Term) -> _Model:
    """The model with this group of many levels, if that is better. Its effects are then held."""
    stepper, name = model.stepper, group.slot[0]
    # If the column holds codes, then a curve in them means nothing.
    terms = {slot: term for slot, term in model.mean.terms.items() if slot[0] != name}
    menu = replace(stepper.menu, columns=[column for column in stepper.menu.columns if column.text != name])
    trial = replace(stepper, setup=replace(stepper.setup, solver="auto")).fit(terms | {group.slot: group})
    if trial.score <= model.mean.score:
        return model
    basis = trial.state.setup.basis
    effects = (
        basis.terms[-1]
        .design(stepper.rows(basis))
        .times(trial.state.factor.coefficients[1:][basis.columns[-1]])
    )
    effects, y = effects - effects.mean(), stepper.target.target
    rest = y * np.exp(-effects) if stepper.setup.noise.scale.parts else y - effects
    stepper = replace(stepper, menu=menu, target=replace(stepper.target, y=rest))
    mean = stepper.fit(terms)
    return _Model(stepper, mean, {}, (*model.groups, group), model.extra + trial.score - mean.score)


def _with_noise(model: _Model, noise: NoiseModel, terms: Terms) -> _Model:
    """The same mean, with this noise model learned."""
    basis = model.mean.state.setup.basis
    setup = replace(
        model.stepper.setup, basis=basis, noise=Noise.of(noise, *model.stepper.setup.noise.scale.parts)
    )
    state = fit_placed(setup, HeldSource(replace(model.stepper, setup=setup).rows(basis)))
    # Later steps hold the noise as it is here, and pay for it what this fit did.
    setup = replace(state.setup, noise=state.setup.noise.frozen())
    stepper = replace(model.stepper, setup=setup, log_occam=0.0)
    stepper = replace(
        stepper, log_occam=state.log_evidence - stepper.fit(model.mean.terms).state.log_evidence
    )
    cost = _NOISE_COST + sum(term.cost for term in terms.values())
    return _Model(stepper, Found(model.mean.terms, state), terms, extra=-cost)


def _noise_terms(model: _Model) -> Terms:
    """The terms that the evidence finds in the squared residuals."""
    own = model.stepper
    rows, sd = variance_scores(model.mean.state, own.rows(model.mean.state.setup.basis))
    setup = Setup(own.setup.basis, Shrink(), sd, "laplace", "dense")
    stepper = Stepper(
        own.cache, replace(own.menu, lenience=_NOISE_LENIENCE), setup, rows, _MOST_NOISE_COLUMNS
    )
    return stepper.improve(stepper.fit(model.noise_terms), pairs=False, rounds=2).terms


def _with_varying_noise(model: _Model) -> _Model | None:
    terms = _noise_terms(model)
    if not terms:
        return None
    return _with_noise(model, Varying(model.stepper.cache.basis(terms.values())), terms)


def _with_correlated_noise(model: _Model, sample: Sample) -> _Model | None:
    clock = next((column for column in sample.columns if column.clock), None)
    if clock is None or sample.block.counts is not None:
        return None
    return _with_noise(model, AR1(clock.text), {})


def _refined(model: _Model) -> _Model:
    """Terms chosen again in the light of the noise model, and the other way round."""
    model = replace(model, mean=model.stepper.improve(model.mean, pairs=True, rounds=_rounds(model)))
    return replace(model, noise_terms=_noise_terms(model)) if model.noise_terms else model


def _written(model: _Model, sample: Sample) -> Choice:
    order = {column.text: i for i, column in enumerate(model.stepper.menu.columns)}

    def text(terms: list[Term]) -> str:
        terms = sorted(terms, key=lambda t: (bool(t.needs), order.get(t.slot[0], len(order)), len(t.slot)))
        return " + ".join(term.text for term in terms) or "1"

    setup, terms = model.stepper.setup, [*model.mean.terms.values(), *model.groups]
    target = f"log({sample.target})" if setup.noise.scale.parts else sample.target
    noise = f"ar1({part.inputs[0].on})" if (part := setup.noise.part(CORRELATION)) else None
    if model.noise_terms:
        noise = f"~ {text([*model.noise_terms.values()])}"
    return Choice(f"{target} ~ {text(terms)}", noise)
