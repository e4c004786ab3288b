"""The search on one sample of rows. It ends with a few candidates, each with its terms and its noise.

One for y and one for log y are found stepwise, and a third leaves the shape to a Gaussian process.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.arrays import Array
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.matern import Matern
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block
from bayeslin.data.expression import Expression
from bayeslin.data.sampler import sample_rows
from bayeslin.fitting.kernels import FIRST_ROWS, length_scales
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.setup import Setup
from bayeslin.noise.heavy_tails import log_bayes_factor
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import variance_scores
from bayeslin.posterior.errors import errors_of, fitted_values
from bayeslin.priors.stated import Shrink
from bayeslin.selection.automatic.columns import Predictor, SearchData
from bayeslin.selection.automatic.steps import Found, Stepper, TermCache
from bayeslin.selection.automatic.terms import Menu, MenuTerm, Selection

# With fewer rows than this, neither a noise model nor a Gaussian process can be told from chance.
_FEWEST_ROWS = 30
# Log prior odds against each term of the noise, against heavy tails, against logging the skewed columns of a
# model of y, against a Gaussian process, and against a column that only that has a use for.
_NOISE_COST, _TAILS_COST, _LOGS_COST, _KERNEL_COST, _KERNEL_COLUMN_COST = 1.5, 2.0, 4.0, 1.0, 5.0
# A row is wild if its residual is this many times the usual sd. Each cut in their weights may show more.
_WILD, _MOST_DISCOUNTS = 8.0, 5
# A Gaussian process passes through rows that have exact copies, so it is not tried if this share are copies.
_MOST_COPIES = 0.25
# A scale of the target is not pursued if it trails the other by this many nats a row.
_HOPELESS = 0.5
# How many columns the mean may have beyond its main effects, and how many the noise may have.
_MOST_ADDED_COLUMNS, _MOST_NOISE_COLUMNS = 160, 80
# A Gaussian process is tried on this many columns with this many centres. One that wins may then get more,
# while its pass over the rows takes no more than this many multiplications.
_KERNEL_COLUMNS, _FIRST_CENTRES, _KERNEL_WORK = 30, 200, 2e11
# It leaves out a column that adds less than this share of what the foremost adds to the distance of two rows.
_SLIGHT = 0.003


class Specification(NamedTuple):
    """A model as `fit` takes it."""

    formula: str
    noise: str | NoiseModel | Sequence[str | NoiseModel] | None
    # The fit to the whole table, if the search has made it already.
    fitted: Posterior | None = None
    # Other models of the same columns, and a costlier form of this one that is worth trying if this one wins.
    rivals: tuple["Specification", ...] = ()
    finer: "Specification | None" = None


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A candidate. `stepper` holds its target's scale, and the weights that its noise gives the rows."""

    stepper: Stepper
    mean: Found
    noise_terms: tuple[MenuTerm, ...] = ()
    heavy_tails: bool = False
    # The factors by which the weights of wild rows have been cut.
    discounts: Array | float = 1.0
    # Groups of many levels, whose effects have been taken out of the stepper's target, and what they add to
    # the score.
    groups: tuple[MenuTerm, ...] = ()
    extra: float = 0.0

    @property
    def score(self) -> float:
        return self.mean.score + self.extra

    @property
    def is_logged(self) -> bool:
        return self.stepper.setup.noise.is_logged

    @property
    def terms(self) -> list[MenuTerm]:
        return [*self.mean.terms.values(), *self.groups]


def search(sample: SearchData) -> Specification:
    cache, y = TermCache(sample), sample.block.target
    # A target of two values has no scale or spread to choose, and over a narrow range a logarithm is a line.
    graded = len(np.unique(y)) > 2
    models = [_additive(sample, cache, log_target=False, log_inputs=False)]
    if any(column.log for column in sample.columns):
        logged = _additive(sample, cache, log_target=False, log_inputs=True)
        models = [logged] if logged.score > models[0].score + _LOGS_COST else models
    if graded and sample.positive and y.max() > 1.5 * y.min():
        # A straight line for log y would make y itself grow exponentially along a skewed column's tail.
        models.append(_additive(sample, cache, log_target=True, log_inputs=True))
    first, *others = sorted(models, key=lambda model: -model.score)
    leader = _completed(first, graded)
    used = _columns_of([*leader.terms, *leader.noise_terms])
    kernel = _kernel_columns(first, used)
    used |= {_source(column.text) for column in kernel}

    choices = [_written(leader, sample, used)]
    for other in others:
        hopeless = other.score < first.score - _HOPELESS * len(y)
        # A model of log y needs one of y beside it, for the rows at which it runs wild.
        if not (hopeless and other.is_logged):
            other = _restricted(other, used)
            choices.append(_written(other if hopeless else _completed(other, graded), sample, used))
    if kernel:
        choices.append(_with_kernel(leader, sample, used, kernel))
    return choices[0]._replace(rivals=tuple(choices[1:]))


def _additive(sample: SearchData, cache: TermCache, log_target: bool, log_inputs: bool) -> _Candidate:
    """The best model with no interactions and with constant noise."""
    menu = Menu(sample.columns).logged() if log_inputs else Menu(sample.columns)
    setup = Setup(Sum.of(Intercept()), Shrink(), None, "laplace", "dense", Noise((LogScale(),) * log_target))
    most_columns = cache.basis(menu.mains()).width + _MOST_ADDED_COLUMNS
    stepper = Stepper(cache, menu, setup, sample.block, most_columns)
    model = _without_wild_rows(_Candidate(stepper, stepper.fit({term.slot: term for term in menu.mains()})))
    model = replace(model, mean=model.stepper.improve(model.mean, pairs=False))
    for group in menu.large_groups(model.stepper.residuals(model.mean)):
        model = _with_group(model, group)
    return model


def _without_wild_rows(model: _Candidate) -> _Candidate:
    """With little weight on a few rows that would drown every effect, as Student-t noise would give them."""
    n_rows = model.stepper.target.n_rows
    for _ in range(_MOST_DISCOUNTS):
        stepper, state = model.stepper, model.mean.state
        if state.at_rounding_level or n_rows < _FEWEST_ROWS / 2 + state.edf:
            break
        squares = stepper.residuals(model.mean) ** 2
        usual = float(np.median(squares)) / 0.455
        wild = squares > _WILD**2 * usual
        if not usual or wild.sum() > 1 + n_rows / 50 or squares @ wild < squares.sum() / 2:
            break
        cuts = usual / np.where(wild, squares, usual)
        weights = cuts if stepper.target.weights is None else cuts * stepper.target.weights
        stepper = replace(stepper, target=replace(stepper.target, weights=weights))
        # Picking a row out has its price.
        extra = model.extra - np.count_nonzero(wild & (model.discounts == 1)) * math.log(n_rows)
        model = _Candidate(
            stepper, stepper.fit(model.mean.terms), (), True, model.discounts * cuts, extra=extra
        )
    return model


def _with_group(model: _Candidate, group: MenuTerm) -> _Candidate:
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
    rest = y * np.exp(-effects) if model.is_logged else y - effects
    stepper = replace(stepper, menu=menu, target=replace(stepper.target, y=rest))
    mean = stepper.fit(terms)
    extra = model.extra + trial.score - mean.score
    return replace(model, stepper=stepper, mean=mean, groups=(*model.groups, group), extra=extra)


def _completed(model: _Candidate, graded: bool) -> _Candidate:
    """With interactions, and with the noise that the residuals then show."""
    model = replace(model, mean=model.stepper.improve(model.mean, pairs=True))
    # Held groups leave residuals that are too small where a level has few rows.
    if not graded or model.groups or _is_closed(model):
        return model
    model = _with_varying_noise(model)
    state = model.mean.state
    squares, freedom = errors_of(state, state.at_mode, model.stepper.rows(state.setup.basis)).studentised()
    squares, counts = squares / model.discounts / state.noise_sd**2, freedom * model.stepper.target.each_count
    return replace(model, heavy_tails=log_bayes_factor(squares, counts) > _TAILS_COST)


def _is_closed(model: _Candidate) -> bool:
    """Whether the residuals have no more to tell."""
    return model.stepper.target.n_rows < _FEWEST_ROWS or model.mean.state.at_rounding_level


def _with_varying_noise(model: _Candidate) -> _Candidate:
    """With the terms that the evidence finds in the residuals' sizes, and the mean chosen again."""
    own, terms = model.stepper, model.mean.terms
    found, fitted = _noise_terms(own, model.mean, {}, 0.0)
    if not found.terms:
        return model
    # A score is 2(|residual|/its mean − 1), so its fit gives each row's relative sd. The floor is for a fit
    # that overshoots toward zero.
    log_variances = 2 * np.log(np.maximum(1 + fitted / 2, 0.2))
    weights = (1 if own.target.weights is None else own.target.weights) * np.exp(-log_variances)
    own = replace(own, target=replace(own.target, weights=weights))
    mean = own.improve(own.fit(terms), pairs=True)
    found, _ = _noise_terms(own, mean, found.terms, log_variances)
    return replace(model, stepper=own, mean=mean, noise_terms=tuple(found.terms.values()))


def _noise_terms(own: Stepper, mean: Found, start: Selection, known: Array | float) -> tuple[Found, Array]:
    """One scoring step for the log variance, from what the weights hold already; and its fitted values."""
    rows, sd = variance_scores(mean.state, own.rows(mean.state.setup.basis))
    setup = Setup(own.setup.basis, Shrink(), sd, "laplace", "dense")
    menu = replace(own.menu, lenience=-_NOISE_COST, curve_cost=0.0)
    stepper = Stepper(own.cache, menu, setup, replace(rows, y=rows.target + known), _MOST_NOISE_COLUMNS)
    found = stepper.prune(stepper.fit(start)) if start else stepper.improve(stepper.fit({}), pairs=False)
    return found, fitted_values(found.state, stepper.rows(found.state.setup.basis))


def _source(text: str) -> str:
    """The column of the table from which a predictor is computed."""
    return Expression.parse(text).columns[0]


def _columns_of(terms: Iterable[MenuTerm]) -> set[str]:
    return {_source(own.slot[0]) for term in terms for own in (term, *term.needs)}


def _restricted(model: _Candidate, used: set[str]) -> _Candidate:
    """The model without the other columns, so that predictions need none that the printed formula lacks."""
    stepper = model.stepper
    menu = replace(stepper.menu, columns=[c for c in stepper.menu.columns if _source(c.text) in used])
    terms = {slot: term for slot, term in model.mean.terms.items() if _source(slot[0]) in used}
    stepper = replace(stepper, menu=menu)
    groups = tuple(g for g in model.groups if _source(g.slot[0]) in used)
    mean = model.mean if terms == model.mean.terms else stepper.fit(terms)
    return replace(model, stepper=stepper, mean=mean, groups=groups)


def _kernel_columns(model: _Candidate, used: set[str]) -> list[Predictor]:
    """The columns, if any, in which a Gaussian process finds more than this additive model."""
    stepper, state = model.stepper, model.mean.state
    columns = [c for c in stepper.menu.narrow if c.kind != "date" and not c.marks_gaps]
    columns = sorted(columns, key=lambda column: _source(column.text) not in used)[:_KERNEL_COLUMNS]
    if len(columns) < 2 or _is_closed(model) or _share_of_copies(stepper.target, columns) > _MOST_COPIES:
        return []
    # A kernel has its numbers first.
    ordered = sorted(columns, key=lambda column: column.kind == "text")
    kernel = stepper.cache.basis([_kernel_term(ordered)]).terms[-1]
    assert isinstance(kernel, Matern)
    rows = sample_rows([stepper.rows(state.setup.basis, kernel)], FIRST_ROWS).block
    found = length_scales(kernel.knowing(rows), state, rows)
    shares = np.array([column.variance for column in ordered]) / found.values**2
    matter = [column for column, share in zip(ordered, shares, strict=True) if share > _SLIGHT * shares.max()]
    return [
        column
        for column in stepper.menu.columns
        if column in matter
        and found.gain > (_KERNEL_COST if _source(column.text) in used else _KERNEL_COLUMN_COST)
    ]


def _share_of_copies(target: Block, columns: list[Predictor]) -> float:
    """The share of the distinct inputs that occur more than once, each time with the same target."""
    inputs = np.column_stack([column.values for column in columns])
    places = np.unique(inputs, axis=0, return_inverse=True)[1].ravel()
    pairs = np.unique(np.column_stack([places, target.target]), axis=0)
    repeated, agree = np.bincount(places, target.counts) > 1, np.bincount(pairs[:, 0].astype(int)) == 1
    # Any inputs with different targets show that there is noise.
    return float(repeated.mean()) if agree.all() else 0.0


def _kernel_term(columns: Iterable[Predictor], centres: int = Matern.n) -> MenuTerm:
    texts = [f"C({c.text})" if c.kind == "text" and c.is_coded else c.text for c in columns]
    return MenuTerm(f"gp({', '.join(texts)}{f', n={centres}' * (centres != Matern.n)})", ("gp",))


def _with_kernel(
    model: _Candidate, sample: SearchData, used: set[str], columns: list[Predictor]
) -> Specification:
    """Main effects and a Gaussian process, in place of the model's curves and interactions."""
    kept = {slot: term for slot, term in model.mean.terms.items() if len(slot) > 1 and not term.needs}
    model = replace(model, mean=model.mean._replace(terms=kept))
    most = min(Matern.n, int(round((_KERNEL_WORK / max(sample.table.n_rows, 1)) ** 0.5, -2)))
    # The finer one's noise is left plain: much of what the search saw of it was lack of fit.
    finer = _written(
        replace(model, noise_terms=(), heavy_tails=model.heavy_tails and np.ndim(model.discounts) > 0),
        sample,
        used,
        _kernel_term(columns, max(most, _FIRST_CENTRES)),
    )
    first = _written(model, sample, used, _kernel_term(columns, _FIRST_CENTRES))
    return first._replace(finer=finer)


def _written(model: _Candidate, sample: SearchData, used: set[str], *kernel: MenuTerm) -> Specification:
    """Every candidate reads all the `used` columns, so that any of them can be the one that is printed."""
    menu = model.stepper.menu
    order = {column.text: i for i, column in enumerate(menu.columns)}
    marks = {column.text for column in menu.columns if column.marks_gaps}

    def text(terms: Iterable[MenuTerm]) -> str:
        ordered = sorted(terms, key=lambda t: (bool(t.needs), order.get(t.slot[0], len(order)), len(t.slot)))
        return " + ".join(term.text for term in ordered) or "1"

    lacking = used - _columns_of([*model.terms, *model.noise_terms * (not kernel)])
    terms = [
        *model.terms,
        *(menu.main(c) for c in menu.columns if _source(c.text) in lacking and not c.marks_gaps),
    ]
    # missing="keep" gives the gaps of any column that is read an effect and a noise level.
    read = _columns_of(term for term in terms if term.text not in marks)
    terms = [term for term in terms if term.text not in marks or _source(term.text) not in read]
    varying = [term for term in model.noise_terms if term.text not in marks]
    noise = ["t"] * model.heavy_tails + [f"~ {text(varying)}"] * bool(varying)
    target = f"log({sample.target})" if model.is_logged else sample.target
    return Specification(
        f"{target} ~ {text([*terms, *kernel])}", noise[0] if len(noise) == 1 else noise or None
    )
