"""The whole search on one sample of rows: the mean's terms and the noise, for y and for log y."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.matern import Matern
from bayeslin.bases.sum import Sum
from bayeslin.fitting.kernels import FIRST_ROWS, length_scales
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.setup import Setup
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import variance_scores
from bayeslin.posterior.errors import fitted_values
from bayeslin.priors.stated import Shrink
from bayeslin.selection.automatic.columns import Sample
from bayeslin.selection.automatic.steps import Found, Stepper, TermCache
from bayeslin.selection.automatic.terms import Menu, Term, Terms

# With fewer rows than this, a noise model cannot be told from chance.
_FEWEST_FOR_NOISE = 30
# The log prior odds on each term of the noise's log variance.
_NOISE_LENIENCE = -1.5
# How many columns the mean may have beyond its main effects, and how many the noise may have.
_MOST_ADDED_COLUMNS, _MOST_NOISE_COLUMNS = 160, 80


class Choice(NamedTuple):
    formula: str
    noise: str | list[str] | None


@dataclass(frozen=True, eq=False)
class _Model:
    """A candidate. `stepper` holds its target's scale, and the weights that its noise gives the rows."""

    stepper: Stepper
    mean: Found
    noise_terms: Terms
    # Groups of many levels. Their effects have been taken out of the stepper's target.
    groups: tuple[Term, ...] = ()


def search(sample: Sample) -> Choice:
    raise NotImplementedError


def _additive(sample: Sample, cache: TermCache, log_target: bool, log_inputs: bool) -> _Model:
    menu = Menu(sample.columns).logged() if log_inputs else Menu(sample.columns)
    setup = Setup(Sum.of(Intercept()), Shrink(), None, "laplace", "dense", Noise((LogScale(),) * log_target))
    most_columns = cache.basis(menu.mains()).width + _MOST_ADDED_COLUMNS
    stepper = Stepper(cache, menu, setup, sample.block, most_columns)
    mean = stepper.fit({term.slot: term for term in menu.mains()})
    model = _Model(stepper, stepper.improve(mean, pairs=False, rounds=1), {})
    for group in menu.large_groups(stepper.residuals(model.mean)):
        model = _with_group(model, group)
    return model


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
    coefficients = trial.state.factor.coefficients[1:][basis.columns[-1]]
    effects = basis.terms[-1].design(stepper.rows(basis)).times(coefficients)
    effects, y = effects - effects.mean(), stepper.target.target
    rest = y * np.exp(-effects) if stepper.setup.noise.scale.parts else y - effects
    stepper = replace(stepper, menu=menu, target=replace(stepper.target, y=rest))
    return _Model(stepper, stepper.fit(terms), {}, (*model.groups, group))


def _with_interactions(model: _Model) -> _Model:
    return replace(model, mean=model.stepper.improve(model.mean, pairs=True, rounds=1))


def _with_varying_noise(model: _Model) -> _Model:
    """With the terms that the evidence finds in the sizes of the residuals, and the rows weighted by those."""
    own = model.stepper
    rows, sd = variance_scores(model.mean.state, own.rows(model.mean.state.setup.basis))
    setup = Setup(own.setup.basis, Shrink(), sd, "laplace", "dense")
    stepper = Stepper(own.cache, replace(own.menu, lenience=_NOISE_LENIENCE), setup, rows, _MOST_NOISE_COLUMNS)
    found = stepper.improve(stepper.fit({}), pairs=False, rounds=1)
    if not found.terms:
        return model
    # A score is 2(|residual|/its mean − 1), so the fit gives each row's relative sd.
    sds = np.maximum(1 + fitted_values(found.state, stepper.rows(found.state.setup.basis)) / 2, 0.2)
    weights = (1 if own.target.weights is None else own.target.weights) / sds**2
    own = replace(own, target=replace(own.target, weights=weights))
    return replace(model, stepper=own, mean=own.fit(model.mean.terms), noise_terms=found.terms)


def _kernel(model: _Model):
    stepper = model.stepper
    columns = [c for c in stepper.menu.narrow if c.kind != "date" and not c.text.startswith("is.na(")]
    columns = sorted(columns, key=lambda c: c.kind == "text")
    if len(columns) < 2:
        return None
    text = lambda cs: ", ".join(c.text if c.kind != "text" or c.text in stepper.cache._columns.labels else f"C({c.text})" for c in cs)
    kernel = stepper.cache._basis(Term(f"gp({text(columns)})", ("gp",)))
    rows = stepper.rows(model.mean.state.setup.basis, kernel)
    rows = rows.take(np.sort(np.random.default_rng(0).permutation(rows.n_rows)[:FIRST_ROWS]))
    kernel = kernel.knowing(rows)
    found = length_scales(kernel, model.mean.state, rows)
    points = kernel.points(rows)
    spread = np.array([p.var() if c.kind != "text" else (1 - ((np.bincount(p.astype(int)) / len(p)) ** 2).sum()) / 2 for c, p in zip(columns, points.T)]) / found.values**2
    return found.gain, text([c for c, s in zip(columns, spread) if s > 0.003 * spread.max()]), text(columns)


def _written(model: _Model, sample: Sample, extra: str = "") -> Choice:
    order = {column.text: i for i, column in enumerate(model.stepper.menu.columns)}

    def text(terms: list[Term]) -> str:
        terms = sorted(terms, key=lambda t: (bool(t.needs), order.get(t.slot[0], len(order)), len(t.slot)))
        return " + ".join(term.text for term in terms) or "1"

    setup, terms = model.stepper.setup, [*model.mean.terms.values(), *model.groups]
    target = f"log({sample.target})" if setup.noise.scale.parts else sample.target
    noise = [t for t in model.noise_terms.values() if not t.text.startswith("is.na(")]
    return Choice(f"{target} ~ {text(terms)}{extra}", f"~ {text(noise)}" if noise else None)
