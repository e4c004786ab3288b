"""A Bayes factor for each term, from the fit's statistics alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.api.summary import Table
from bayeslin.bases.basis import Basis, factors_of, is_pooled
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.product import Product
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Input
from bayeslin.data.source import HeldSource
from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import fit_placed
from bayeslin.fitting.noise import CORRELATION, Noise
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
from bayeslin.questions.means import state_of
from bayeslin.selection.comparable import require_comparable
from bayeslin.text import format_table, html_table

_HELD_NOISE = (
    "These are approximate, and tend to be too large: every model has the row weights that this fit's noise "
    "learned. For exact values, fit both models and compare them."
)


@dataclass(frozen=True, eq=False, repr=False)
class Anova:
    """Every dict is by term, in the model's order."""

    # For the model with the term against the one without it.
    log_bayes_factors: dict[str, float]
    # The terms that contain it, which both of those models lack.
    left_out: dict[str, list[str]]
    # Why the values are approximate, if they are.
    note: str = ""

    @property
    def bayes_factors(self) -> dict[str, float]:
        return {name: math.exp(v) if v < 709 else math.inf for name, v in self.log_bayes_factors.items()}

    @property
    def probabilities(self) -> dict[str, float]:
        """The probability of the model with the term, if the two were equally probable beforehand."""
        return {name: math.exp(-np.logaddexp(0, -value)) for name, value in self.log_bayes_factors.items()}

    def table(self) -> Table:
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
        return Table(header[:size], [row[:size] for row in rows], (0, 4))

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [format_table(*self.table()), self.note]))

    def _repr_html_(self) -> str:
        return html_table(*self.table()) + f"<p>{self.note}</p>" * bool(self.note)


def anova(fit: Posterior) -> Anova:
    """The evidence for each term: the model with it against the model without it. No rows are read.

    A term that others contain, as a:b contains a, is tested with those left out of both models (type II).
    Pooled groups stay in both, unless they are the term.

    Args:
        fit: The fit.

    >>> table = bl.anova(bl.fit("y ~ x * z + (1 | g)", data))
    >>> evidence = table.log_bayes_factors["x:z"]
    """
    state = state_of(fit)
    basis, factors, left_out = state.setup.basis, {}, {}

    @cache
    def without(dropped: frozenset[int]) -> Posterior:
        return Posterior(_without(state, dropped)) if dropped or state.setup.noise.is_correlated else fit

    plain = {i: term.powers() for i, term in enumerate(basis.terms) if not is_pooled(term)}
    for i, (name, term) in enumerate(zip(basis.names, basis.terms, strict=True)):
        if term.inputs and not term.is_offset:
            larger = [j for j in plain if i in plain and divides(plain[i], plain[j])]
            try:
                both = without(frozenset(larger)), without(frozenset([*larger, i]))
                require_comparable({"the model with it": both[0], "the model without it": both[1]})
            except InputError as error:
                raise InputError(f"There is no Bayes factor for {name!r}. {error}") from None
            factors[name] = both[0].log_evidence - both[1].log_evidence
            left_out[name] = [basis.names[j] for j in larger]
    held = any(part.stage != CORRELATION for part in state.setup.noise.shape.parts)
    return Anova(factors, left_out, _HELD_NOISE * held)


def _without(state: State, dropped: frozenset[int]) -> State:
    """The posterior of the same rows, with these terms' columns taken out of the statistics."""
    old, tally = state.setup.basis, state.tally
    kept = [i for i in range(len(old.terms)) if i not in dropped]
    setup = replace(state.setup, basis=_basis(state.setup, kept), prior=_prior(state.setup, kept))
    if (part := setup.noise.part(CORRELATION)) and part.rows is not None and setup.held is None:
        # Correlated noise holds its rows, so its form is chosen again. They are on the modelled scale.
        found = fit_placed(replace(setup, noise=Noise((part.reopened(),))), HeldSource(part.rows))
        return found.but(log_occam=found.log_occam - _cost_of_choices(state, dropped))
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
    return found.but(log_occam=state.log_occam - _cost_of_choices(state, dropped))


def _cost_of_choices(state: State, terms: frozenset[int]) -> float:
    """What the orders and bandwidths of these terms have added to the log evidence."""
    basis, total = state.setup.basis, 0.0
    for name, scan in state.chosen.items() if state.setup.hyper != "maximise" else ():
        kind, _, owner = name.partition(" of ")
        field = {"order": "degree"}.get(kind, kind)
        total += scan.log_occam * any(
            basis.names[i] == owner
            if owner
            else any(np.array_equal(getattr(f, field, ()), scan.best) for f in factors_of(basis.terms[i]))
            for i in terms
        )
    return total


def _basis(setup: Setup, kept: list[int]) -> Sum:
    """The kept terms, as a formula of them alone would make them."""
    old = setup.basis
    terms, names = [old.terms[i] for i in kept], [old.names[i] for i in kept]
    # A factor that stood in for the intercept leaves the intercept behind.
    gone = [term for i, term in enumerate(old.terms) if i not in kept and not is_pooled(term)]
    held_constant = any(own.role == "constant" for term in gone for own in term.components())
    if held_constant and all(term.inputs for term in terms):
        terms, names = [Intercept(), *terms], ["Intercept", *names]
    if not terms:
        raise InputError("Without it the model has no terms. Fit it with an intercept.")
    if setup.reading and setup.reading.formula:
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
