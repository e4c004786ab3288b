"""The whole search: the mean's terms, the target's scale and the noise model, on one sample of rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.data.source import HeldSource
from bayeslin.data.table_source import Reading
from bayeslin.inference.noise.ar1 import AR1
from bayeslin.inference.noise.model import NoiseModel
from bayeslin.inference.noise.varying import Varying, working_rows
from bayeslin.inference.setup import Setup
from bayeslin.selection.auto_columns import Sample
from bayeslin.selection.auto_steps import Found, Stepper, Workshop
from bayeslin.selection.auto_terms import Menu, Term, Terms

# With fewer rows than this, a noise model cannot be told from chance.
_FEWEST_FOR_NOISE = 30
# The log prior odds against a noise model, and against each term of one beyond what it costs a mean.
_NOISE_COST = 1.0
# A scale of the target that trails by this much a row under constant noise is not pursued.
_HOPELESS = 0.25


class Choice(NamedTuple):
    formula: str
    noise: str | None
    terms: list[Term]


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
    workshop, menu, y = Workshop(sample), Menu(sample.columns), sample.block.target
    # A logarithm is a straight line over a narrow range, and a target of two values has no scale.
    logged = sample.positive and y.max() > 1.5 * y.min() and len(np.unique(y)) > 2
    models = []
    for log_target in (False, True)[: 1 + logged]:
        setup = Setup(Sum.of(Intercept()), solver="dense", reading=Reading({}, log_target=log_target))
        models.append(_with_constant_noise(Stepper(workshop, menu, setup, sample.block)))
    bar = max(model.score for model in models) - _HOPELESS * len(y)
    for model in [model for model in models if model.score >= bar]:
        if len(y) >= _FEWEST_FOR_NOISE and not (model.groups or model.mean.state.at_rounding_level):
            models += filter(None, [_with_varying_noise(model), _with_correlated_noise(model, sample)])
    best = _refined(max(models, key=lambda model: model.score))
    return _written(best, sample)


def _with_constant_noise(stepper: Stepper) -> _Model:
    mean = stepper.prune(stepper.fit({term.slot: term for term in stepper.menu.mains()}))
    model = _Model(stepper, stepper.improve(mean, pairs=False, rounds=1), {})
    for group in stepper.menu.large_groups():
        model = _with_group(model, group)
    return replace(model, mean=model.stepper.improve(model.mean, pairs=True, rounds=2))


def _with_group(model: _Model, group: Term) -> _Model:
    """The model with this group of many levels, if that is better. The search goes on with its effects held."""
    stepper, terms = model.stepper, model.mean.terms
    trial = replace(stepper, setup=replace(stepper.setup, solver="auto")).fit(terms | {group.slot: group})
    if trial.score <= model.mean.score:
        return model
    basis = trial.state.setup.basis
    effects = (
        basis.terms[-1].design(stepper.rows(basis)).times(trial.state.factor.weights[1:][basis.columns[-1]])
    )
    effects, y = effects - effects.mean(), stepper.target.target
    rest = y * np.exp(-effects) if stepper.setup.log_target else y - effects
    stepper = replace(stepper, target=replace(stepper.target, y=rest))
    mean = stepper.fit(terms)
    return _Model(stepper, mean, {}, (*model.groups, group), model.extra + trial.score - mean.score)


def _with_noise(model: _Model, noise: NoiseModel, terms: Terms) -> _Model:
    """The same mean, with this noise model learned."""
    basis = model.mean.state.setup.basis
    setup = replace(model.stepper.setup, basis=basis, noise=noise, occam=0.0)
    state = noise.learn(setup, HeldSource(replace(model.stepper, setup=setup).rows(basis)))
    stepper = replace(model.stepper, setup=state.setup)
    cost = _NOISE_COST + sum(term.cost for term in terms.values())
    return _Model(stepper, Found(model.mean.terms, state), terms, extra=-cost)


def _noise_terms(model: _Model) -> Terms:
    """The terms that the evidence finds in the squared residuals."""
    own = model.stepper
    rows, sd = working_rows(model.mean.state, own.rows(model.mean.state.setup.basis))
    setup = Setup(own.setup.basis, noise_sd=sd, solver="dense")
    stepper = Stepper(own.workshop, own.menu, setup, rows)
    return stepper.improve(stepper.fit(model.noise_terms), pairs=False, rounds=2).terms


def _with_varying_noise(model: _Model) -> _Model | None:
    terms = _noise_terms(model)
    if not terms or terms == model.noise_terms:
        return None
    return _with_noise(model, Varying(model.stepper.workshop.basis(terms.values())), terms)


def _with_correlated_noise(model: _Model, sample: Sample) -> _Model | None:
    clock = next((column for column in sample.columns if column.clock), None)
    if clock is None or sample.block.counts is not None:
        return None
    return _with_noise(model, AR1(clock.text), {})


def _refined(model: _Model) -> _Model:
    """Terms chosen again in the light of the noise model, and the other way round."""
    noise = model.stepper.setup.noise
    if noise is None:
        return model
    model = replace(model, mean=model.stepper.improve(model.mean, pairs=True, rounds=2))
    if isinstance(noise, Varying) and (other := _with_varying_noise(model)) and other.score > model.score:
        return other
    return model


def _written(model: _Model, sample: Sample) -> Choice:
    order = {column.text: i for i, column in enumerate(sample.columns)}

    def text(terms: list[Term]) -> str:
        terms = sorted(terms, key=lambda term: (bool(term.needs), order[term.slot[0]], len(term.slot)))
        return " + ".join(term.text for term in terms) or "1"

    setup, terms = model.stepper.setup, [*model.mean.terms.values(), *model.groups]
    target = f"log({sample.target})" if setup.log_target else sample.target
    noise = f"ar1({setup.noise.on})" if isinstance(setup.noise, AR1) else None
    if model.noise_terms:
        noise = f"~ {text([*model.noise_terms.values()])}"
    return Choice(f"{target} ~ {text(terms)}", noise, [*terms, *model.noise_terms.values()])
