"""A Bayes factor for each term: from the fit's statistics where they suffice, and else by refitting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayeslin.api.gaps import for_gaps
from bayeslin.api.model import Posterior
from bayeslin.api.rows import training_rows
from bayeslin.api.written import as_written
from bayeslin.bases.basis import Basis, is_pooled, same
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.product import Product
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum
from bayeslin.checks.residuals import state_of
from bayeslin.data.block import Input
from bayeslin.data.source import HeldSource, Source
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.passes import moved
from bayeslin.fitting.plan import choose_solver, make_plan, rows_in
from bayeslin.fitting.setup import PriorChoice, Setup
from bayeslin.fitting.state import State
from bayeslin.linalg.design import compressed_rows
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import Carry
from bayeslin.priors.defaults import divides
from bayeslin.priors.stated import Prior
from bayeslin.questions.estimates import probability_text
from bayeslin.selection.comparable import require_comparable
from bayeslin.text import Paragraph, Printed, TextTable


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Printed):
    """Every dict is by term, in the model's order."""

    # For the model with the term against the one without it.
    log_bayes_factors: dict[str, float]
    # The terms that contain it, which both of those models lack.
    left_out: dict[str, list[str]]

    @property
    def bayes_factors(self) -> dict[str, float]:
        return {name: math.exp(v) if v < 709 else math.inf for name, v in self.log_bayes_factors.items()}

    @property
    def probabilities(self) -> dict[str, float]:
        """The probability of the model with the term, if the two were equally probable beforehand."""
        return {name: math.exp(-np.logaddexp(0, -value)) for name, value in self.log_bayes_factors.items()}

    def table(self) -> TextTable:
        factors, probabilities = self.bayes_factors, self.probabilities
        rows = [
            [
                name,
                f"{value:.2f}",
                f"{factors[name]:.3g}" if value < 709 else ">1e+307",
                probability_text(probabilities[name]),
                ", ".join(self.left_out[name]),
            ]
            for name, value in self.log_bayes_factors.items()
        ]
        header = ["Term", "log Bayes factor", "Bayes factor", "probability", "tested without"]
        size = 4 + any(self.left_out.values())
        return TextTable(header[:size], [row[:size] for row in rows], (0, 4))

    def paragraphs(self) -> list[Paragraph]:
        return [self.table()]


def anova(
    fit: Posterior, data: Any = None, y: Any = None, *, weights: Any = None, counts: Any = None
) -> Anova:
    """The evidence for each term: the model with it against the model without it.

    A term that others contain, as a:b contains a, is tested with those left out of both models (type II).
    Pooled groups stay in both, unless they are the term.

    Args:
        fit: The fit.
        data, y: The fitted rows: a table, or x and y for a model of arrays. They are needed, and read, only
            if each model must learn heavy tails, the noise's spread, an order or a length scale for itself.
        weights, counts: As they were given to the fit, if they were arrays.

    >>> table = bl.anova(bl.fit("y ~ x * z + (1 | g)", data))
    >>> evidence = table.log_bayes_factors["x:z"]
    >>> print(bl.anova(bl.fit("y ~ x + z", data, noise="t"), data))
    """
    state = state_of(fit)
    size, factors, left_out = len(as_written(state).basis.terms), {}, {}
    # The effect of a column's gaps comes and goes with the terms that read it.
    basis = Sum(state.setup.basis.terms[:size], state.setup.basis.names[:size])
    refit = _to_refit(state, data, y, weights, counts) if needs_refits(state) else None

    @cache
    def without(dropped: frozenset[int]) -> Posterior:
        if refit is not None:
            setup, rows = refit
            return Posterior(conditioning.fit(for_gaps(_reduced(setup, basis, dropped), rows), rows))
        return Posterior(_from_statistics(state, dropped)) if dropped else fit

    if refit is not None and data is not None:
        _require_same_rows(state, without(frozenset()).state)
    plain = {i: term.powers() for i, term in enumerate(basis.terms) if not is_pooled(term)}
    curves = {i for i in plain if isinstance(basis.terms[i], Spline | Polynomial)}

    def contains(j: int, i: int) -> bool:
        is_its_line = j in curves and isinstance(basis.terms[i], Linear) and plain[i] == plain[j]
        return is_its_line or divides(plain[i], plain[j])

    for i in _tested(basis):
        name, larger = basis.names[i], [j for j in plain if i in plain and contains(j, i)]
        try:
            both = without(frozenset(larger)), without(frozenset([*larger, i]))
            require_comparable({"the model with it": both[0], "the model without it": both[1]})
        except InputError as error:
            raise InputError(f"There is no Bayes factor for {name!r}. {error}") from None
        factors[name] = both[0].log_evidence - both[1].log_evidence
        left_out[name] = [basis.names[j] for j in larger]
    return Anova(factors, left_out)


def _tested(basis: Sum) -> list[int]:
    return [i for i, term in enumerate(basis.terms) if term.inputs and not term.is_offset]


def _learned_noise(state: State) -> list[NoiseModel]:
    return [part for part in state.setup.noise.parts if not same(part, part.unfitted(state))]


def needs_refits(state: State) -> bool:
    """Whether a smaller model would have other working rows or columns than the statistics have summed."""
    # If the only term is taken out, whatever was chosen goes with it.
    alone = len(_tested(state.setup.basis)) == 1 and state.setup.held is None
    return bool(_learned_noise(state) or ((state.chosen or state.unchosen) and not alone))


def _to_refit(state: State, data: Any, y: Any, weights: Any, counts: Any) -> tuple[Setup, Source]:
    """The model as it was written, and its rows: the caller's, or else those that its noise holds."""
    setup, learned = state.setup, _learned_noise(state)
    if state.chosen and state.unchosen is None and not learned:
        raise InputError("This model's file does not say which orders or bandwidths were open. Fit it again.")
    written = as_written(state)
    if data is not None:
        return written, training_rows(setup, data, y, weights, counts)
    if len(learned) == 1 and (rows := learned[0].rows) and rows.n_rows == state.tally.census.n_rows:
        # Earlier parts of the noise have acted on these rows already.
        return replace(written, noise=Noise((*learned,)).unfitted(state)), HeldSource(rows)
    what = "noise" if learned else next(iter(state.chosen), "centres")
    raise InputError(
        f"Each model must learn its own {what}, so anova needs the rows that were fitted. Pass them, as in "
        "bl.anova(fit, data) or bayeslin anova MODEL DATA."
    )


def _require_same_rows(state: State, again: State) -> None:
    """Refuse a refit whose targets, total weight or predictors' ranges are not the fit's."""
    old, new = state.tally.census, again.tally.census
    ranges = [(ends, new.survey.ranges.get(on, ends)) for on, ends in old.survey.ranges.items()]
    if not old.has_same_targets(new):
        fault = "targets or counts"
    elif not math.isclose(state.row_statistics.weight, again.row_statistics.weight, rel_tol=1e-9):
        fault = "weights"
    elif not all(np.allclose(*pair, rtol=1e-9, atol=0) for pair in ranges):
        fault = "predictors"
    else:
        return
    raise InputError(
        f"anova needs the rows that the model was fitted to, but these have other {fault}. Pass all of "
        "them, with the same weights= and counts=."
    )


def _from_statistics(state: State, dropped: frozenset[int]) -> State:
    """The posterior of the same rows, with these terms' columns taken out of the statistics."""
    old, tally = state.setup.basis, state.tally
    setup = _reduced(state.setup, old, dropped)
    if tally.sums is not None:
        carries = [
            Carry(term.width, 0, compressed_rows((term.width, 0)))
            if i in dropped
            else Carry(term.width, term.width, np.arange(term.width))
            for i, term in enumerate(old.terms)
        ]
        standard = tally.standard and tally.standard.carried(carries)
        tally = replace(tally, sums=tally.sums.carried(carries), standard=standard)
    n_rows = rows_in([tally])
    plan = make_plan(setup, choose_solver(setup, n_rows, hold_rows=tally.sums is None), n_rows)
    tally = moved(tally, setup.basis, setup, plan)
    try:
        found = State.infer(setup, tally)
    except Imprecise:
        found = State.infer(setup, tally.rooted())
    return found.but(log_occam=0.0 if state.chosen or state.unchosen else state.log_occam)


def _reduced(setup: Setup, placed: Sum, dropped: frozenset[int]) -> Setup:
    """The model without these terms. `placed` is its basis as it was fitted."""
    kept = [i for i in range(len(placed.terms)) if i not in dropped]
    return replace(setup, basis=_basis(setup, placed, kept), prior=_prior(setup, kept)) if dropped else setup


def _basis(setup: Setup, placed: Sum, kept: list[int]) -> Sum:
    """The kept terms, as a formula of them alone would make them."""
    old = setup.basis
    terms, names = [old.terms[i] for i in kept], [old.names[i] for i in kept]
    # A factor that stood in for the intercept leaves the intercept behind.
    gone = [term for i, term in enumerate(placed.terms) if i not in kept and not is_pooled(term)]
    held_constant = any(own.role == "constant" for term in gone for own in term.components())
    if held_constant and all(term.inputs for term in terms):
        terms, names = [Intercept(), *terms], ["Intercept", *names]
    if not terms:
        raise InputError("Without it the model has no terms. Fit it with an intercept.")
    if setup.formula:
        spanned = {frozenset(term.inputs) for term in terms if not is_pooled(term)}
        terms = [_recoded(term, spanned) for term in terms]
    return Sum(tuple(terms), tuple(names))


def _recoded(term: Basis, spanned: set[frozenset[Input]]) -> Basis:
    """In a:b + a:c, c has contrasts only because a:b spans a. Adds the term's own margins to `spanned`."""
    if not isinstance(term, Product) or is_pooled(term):
        return term
    margins = {f: frozenset(term.inputs) - set(f.inputs) for f in term.factors if isinstance(f, Categorical)}
    factors = [
        replace(f, contrasts=False)
        if isinstance(f, Categorical) and f.contrasts and margins[f] not in spanned
        else f
        for f in term.factors
    ]
    spanned.update(margins.values())
    return replace(term, factors=tuple(factors))


def _prior(setup: Setup, kept: list[int]) -> PriorChoice:
    if not isinstance(setup.prior, Mapping):
        return setup.prior
    left: dict[str | tuple[str, ...], Prior] = {}
    for key, prior in setup.prior.items():
        if names := [n for n in (key if isinstance(key, tuple) else [key]) if setup.term_index(n) in kept]:
            left[tuple(names)] = prior
    return left
