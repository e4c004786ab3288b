"""Stepwise choice of terms for one regression: the mean's, or that of the noise's log variance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block
from bayeslin.data.expression import Expression
from bayeslin.data.labels import Labels
from bayeslin.data.source import HeldSource
from bayeslin.fitting.assembly import assemble
from bayeslin.fitting.conditioning import condition
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.passes import gather, survey_of
from bayeslin.fitting.plan import make_plan
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.formula import parse
from bayeslin.priors.scales import SHARED
from bayeslin.priors.stated import Shrink
from bayeslin.selection.automatic.columns import SearchData
from bayeslin.selection.automatic.screen import Additions, Removals, Shape, whitened_residuals
from bayeslin.selection.automatic.terms import Menu, MenuTerm, Selection

# A candidate's prior is standardised on about this many rows.
_SHAPING_ROWS = 600
# Fewer rows than this are given main effects only, since almost any curve would fit them exactly.
_FEWEST_ROWS = 6


class TermCache:
    """Turns terms into bases on the sample's rows, each once."""

    def __init__(self, sample: SearchData) -> None:
        self._table, self._columns = sample.table, sample.block
        self._numbers, self._labels = dict(sample.block.numbers), dict(sample.block.labels)
        self._bases: dict[str, Basis] = {}
        self._shapes: dict[str, Shape] = {}

    def rows(self, like: Block, bases: Iterable[Basis | Noise]) -> Block:
        """The inputs of these bases, with the target and weights of `like`."""
        inputs = dict.fromkeys(wanted for basis in bases for wanted in basis.inputs)
        numbers = {on: self._numbers[on] for on, levels in inputs if not levels}
        labels = {on: self._labels[on] for on, levels in inputs if levels}
        return Block(numbers, labels, like.n_rows, like.y, like.weights, like.counts)

    def _basis(self, term: MenuTerm) -> Basis:
        if term.text not in self._bases:
            # A plain product is coded by contrasts only beside its margins.
            texts = [own.text for own in (*(() if term.rank else term.needs), term)]
            basis = parse(f"~ {' + '.join(texts)}").bind(self._table).basis.terms[-1]
            for on, levels in basis.inputs:
                if levels and on not in self._labels:
                    self._labels[on] = Labels.of(self._numbers[on])
                elif not levels and on not in self._numbers:
                    expression = Expression.parse(str(on))
                    columns = {n: self._columns.vector(Expression.column(n).text) for n in expression.columns}
                    self._numbers[on] = expression.evaluate(columns)
            self._bases[term.text] = basis.cover(
                survey_of(Sum.of(basis), HeldSource(self.rows(self._columns, [basis])))
            )
        return self._bases[term.text]

    def basis(self, terms: Iterable[MenuTerm]) -> Sum:
        """The intercept, and then these terms in order."""
        own = {term.text: self._basis(term) for term in terms}
        return Sum((Intercept(), *own.values()), ("1", *own))

    def shape(self, term: MenuTerm) -> Shape:
        if term.text not in self._shapes:
            basis = self.basis([*(() if term.rank else term.needs), term])
            self._shapes[term.text] = _shape(basis, self.rows(Block({}, {}, self._columns.n_rows), [basis]))
        return self._shapes[term.text]


def _shape(basis: Sum, rows: Block) -> Shape:
    """The last term's default prior, as the engine itself would state it."""
    rows = replace(rows, y=np.zeros(rows.n_rows)).take(slice(None, None, -(-rows.n_rows // _SHAPING_ROWS)))
    setup = Setup(basis, Shrink(), 1.0, "laplace", "dense")
    tally = gather(setup, HeldSource(rows), make_plan(setup, "dense", 0).by_qr())
    coordinates = assemble(setup, tally).coordinates
    (own,) = (coordinates.terms == len(basis.terms) - 1).nonzero()
    lines = np.array(
        [coordinates.hyperparameters[g].name == SHARED for g in coordinates.problem.scale_index[own]], bool
    )
    directions = coordinates.problem.transform.dense[1:, own[np.argsort(~lines, kind="stable")]]
    return Shape(basis, directions, coordinates.origin[:-1], int(lines.sum()))


class Found(NamedTuple):
    terms: Selection
    state: State

    @property
    def score(self) -> float:
        """The log of evidence times prior odds."""
        return self.state.log_evidence - sum(term.cost for term in self.terms.values())


@dataclass(frozen=True, eq=False)
class Stepper:
    """`setup` gives all but the basis, and `target` the rows' y, weights and counts.

    The search is bounded by `most_columns` and never by the clock, so that it repeats exactly.
    """

    cache: TermCache
    menu: Menu
    setup: Setup
    target: Block
    most_columns: int

    def rows(self, *bases: Basis) -> Block:
        return self.cache.rows(self.target, [*bases, self.setup.noise])

    def fit(self, terms: Selection) -> Found:
        basis = self.cache.basis(terms.values())
        state = condition(replace(self.setup, basis=basis), HeldSource(self.rows(basis)))
        return Found(terms, state)

    def residuals(self, found: Found) -> Array:
        """In units of the noise's sd."""
        state = found.state
        rows, _, residuals = whitened_residuals(state, self.rows(state.setup.basis))
        return np.asarray(residuals[np.argsort(np.arange(len(residuals))[rows.positions])] / state.noise_sd)

    def improve(self, found: Found, pairs: bool) -> Found:
        """Add terms and then remove some, each change confirmed by a whole fit."""
        return self.prune(self.grow(found, pairs))

    def _better(self, found: Found, steps: list[Selection]) -> Found:
        """The fit after all these steps or, if that is worse, after the first alone."""
        for terms in steps[-1:] + steps[:-1][:1]:
            if (trial := self.fit(terms)).score > found.score:
                return trial
        return found

    def grow(self, found: Found, pairs: bool) -> Found:
        if found.state.at_rounding_level or found.state.tally.census.n_rows < _FEWEST_ROWS:
            return found
        terms, steps = found.terms, list[Selection]()
        candidates = list(self.menu.singles())
        if pairs:
            candidates += self.menu.pairs(terms, self.residuals(found))
        candidates = [term for term in candidates if _fits(term, terms)]
        shapes = {term: self.cache.shape(term) for term in candidates}
        screen = Additions(
            found.state, self.rows(found.state.setup.basis, *(s.basis for s in shapes.values()))
        )

        def cost(term: MenuTerm) -> float:
            return term.cost - (terms[term.slot].cost if term.slot in terms else 0)

        # Gains mostly fall as terms are added, so only the leader needs to be scored again.
        gains = {term: screen.offer(shapes[term]).gain - cost(term) for term in candidates}
        while gains := {term: gain for term, gain in gains.items() if gain > 0 and _fits(term, terms)}:
            leader = max(gains, key=gains.__getitem__)
            offer = screen.offer(shapes[leader])
            gains[leader] = offer.gain - cost(leader)
            if gains[leader] <= 0 or gains[leader] < max(gains.values()):
                continue
            del gains[leader]
            trial = {term.slot: term for term in leader.needs} | terms | {leader.slot: leader}
            if self.cache.basis(trial.values()).width <= self.most_columns:
                screen.accept(offer)
                steps.append(terms := trial)
        return self._better(found, steps)

    def prune(self, found: Found) -> Found:
        terms, steps, screen = found.terms, list[Selection](), Removals(found.state)
        places = {slot: i for i, slot in enumerate(terms, 1)}

        def gain(term: MenuTerm) -> float:
            simpler = term.plain.cost if term.plain else 0
            return screen.gain(places[term.slot], term.plain is not None) + term.cost - simpler

        while True:
            needed = {need.slot for term in terms.values() for need in term.needs}
            gains = {term: gain(term) for term in terms.values() if term.plain or term.slot not in needed}
            if max(gains.values(), default=0) <= 0:
                return self._better(found, steps)
            worst = max(gains, key=gains.__getitem__)
            screen.accept(places[worst.slot], worst.plain is not None)
            kept = ((slot, worst.plain if term is worst else term) for slot, term in terms.items())
            steps.append(terms := {slot: term for slot, term in kept if term})


def _fits(term: MenuTerm, terms: Selection) -> bool:
    """Whether the term is a step up in its slot. A finer smooth is tried only once a coarser one is in."""
    present = terms[term.slot].rank if term.slot in terms else -1
    return term.rank > present and (term.rank < 2 or present == 1)
