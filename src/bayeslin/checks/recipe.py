"""A model as it was written, and the changes that a remedy can make to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from bayeslin.api.model import Model
from bayeslin.api.written import as_written
from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.data.expression import tokenize
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.setup import PriorChoice
from bayeslin.fitting.state import State
from bayeslin.noise.log_scale import LogScale


class NewTerm(NamedTuple):
    """A term as a formula spells it, and its basis unless only a formula can have it."""

    text: str
    basis: Basis | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """What is needed to fit a model afresh, with σ learned: its formula if it has one, and else its basis."""

    formula: str | None
    basis: Sum
    noise: Noise
    prior: PriorChoice = None

    @staticmethod
    def of(state: State) -> "Recipe":
        """The recipe of a fit. Stated priors are left out: they could not cover new terms."""
        setup = as_written(state)
        noise = setup.noise.shape if setup.formula else setup.noise
        kept = not setup.stated and not isinstance(setup.prior, Mapping)
        return Recipe(setup.formula, state.setup.basis, noise, setup.prior if kept else None)

    @property
    def noises(self) -> tuple[str | NoiseModel, ...]:
        """The argument `noise=`: for a formula, as text where it can be."""
        return tuple((self.formula and part.text) or part for part in self.noise.parts)

    @property
    def model(self) -> Model:
        """For a recipe without a formula."""
        return Model(self.basis, self.prior, noise=self.noise.parts)

    def with_term(self, term: NewTerm, replacing: str | None = None) -> "Recipe":
        """With one more term, perhaps in place of the one that has the name `replacing`."""
        if self.formula:
            return replace(self, formula=_rewritten(self.formula, term.text, replacing))
        assert term.basis is not None
        named = zip(self.basis.names, self.basis.terms, strict=True)
        return replace(self, basis=Sum.of(*(own for name, own in named if name != replacing), term.basis))

    def with_noise(self, part: NoiseModel) -> "Recipe":
        """With this noise model, in place of any that does the same job. May raise `InputError`."""
        return replace(self, noise=self.noise.with_part(part))

    def with_log_target(self) -> "Recipe":
        if not self.formula:
            return self.with_noise(LogScale())
        tilde = next(token.start for token in tokenize(self.formula) if token[:2] == ("symbol", "~"))
        return replace(self, formula=f"log({self.formula[:tilde].strip()}) {self.formula[tilde:]}")


def _rewritten(formula: str, new: str, old: str | None) -> str:
    """The formula with `new` where `old` stands between plus signs; otherwise at its end, after `- old`."""
    if old is None:
        return f"{formula} + {new}"
    depth, cuts = 0, []
    for token in tokenize(formula):
        if token.kind == "symbol":
            depth += (token.value == "(") - (token.value == ")")
            cuts += [token.start] * (depth == 0 and token.value in ("~", "+"))
    for start, end in zip(cuts, [*cuts[1:], len(formula)], strict=True):
        if "".join(formula[start + 1 : end].split()) == "".join(old.split()):
            return f"{formula[:start].rstrip()} {formula[start]} {new} {formula[end:]}".strip()
    return f"{formula} - {old} + {new}"
