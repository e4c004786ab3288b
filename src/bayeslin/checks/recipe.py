"""A model as it was written, and the changes that a remedy can make to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from bayeslin.api.model import Model
from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.data.expression import tokenize
from bayeslin.fitting.noise import CORRELATION, SCALE, TAILS, VARIANCE, NoiseModel
from bayeslin.fitting.setup import PriorChoice, Setup
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import Varying


class Term(NamedTuple):
    """A term in both of the ways in which models are written. Only one of them need be valid."""

    in_formula: str
    in_python: str = ""
    basis: Callable[[], Basis] | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """What is needed to fit a model afresh, with σ learned. It has either a formula or a basis."""

    formula: str | None
    basis: Sum
    # By stage: text such as "ar1(t)", or a noise model that has learned nothing yet.
    noise: Mapping[int, str | NoiseModel]
    prior: PriorChoice = None

    @staticmethod
    def of(setup: Setup) -> "Recipe":
        """The recipe of a fit. Stated priors are left out: they could not cover new terms."""
        formula = setup.reading.formula if setup.reading else None
        parts = (setup.noise.shape if formula else setup.noise).parts
        noise = {part.stage: _unfitted(part, as_text=bool(formula)) for part in parts}
        kept = not setup.stated and not isinstance(setup.prior, Mapping)
        return Recipe(formula, setup.basis, noise, setup.prior if kept else None)

    @property
    def noises(self) -> tuple[str | NoiseModel, ...]:
        return tuple(self.noise[stage] for stage in sorted(self.noise))

    @property
    def model(self) -> Model:
        """For a recipe without a formula."""
        parts = [part for part in self.noises if isinstance(part, NoiseModel)]
        return Model(self.basis, self.prior, noise=parts)

    def spelling(self, term: Term) -> str:
        return term.in_formula if self.formula else term.in_python

    def with_term(self, term: Term, replacing: str | None = None) -> "Recipe":
        """With one more term, perhaps in place of the one that has the name `replacing`."""
        if self.formula:
            return replace(self, formula=_rewritten(self.formula, term.in_formula, replacing))
        assert term.basis is not None
        kept = [
            own for name, own in zip(self.basis.names, self.basis.terms, strict=True) if name != replacing
        ]
        return replace(self, basis=Sum.of(*kept, term.basis()))

    def with_noise(self, stage: int, text: str, part: NoiseModel) -> "Recipe":
        """With this noise model, in place of any of the same stage."""
        return replace(self, noise={**self.noise, stage: text if self.formula else part})

    def with_log_target(self) -> "Recipe":
        if not self.formula:
            return self.with_noise(SCALE, "", LogScale())
        tilde = next(token.start for token in tokenize(self.formula) if token[:2] == ("symbol", "~"))
        return replace(self, formula=f"log({self.formula[:tilde].strip()}) {self.formula[tilde:]}")


def ar1_text(time: object, *groups: object) -> str:
    return f"ar1({time}{' | ' * bool(groups)}{':'.join(map(str, groups))})"


def _unfitted(part: NoiseModel, as_text: bool) -> str | NoiseModel:
    """A noise model as it would be written before a fit."""
    if part.stage == CORRELATION:
        time, *groups = (on for on, _ in part.inputs)
        return ar1_text(time, *groups) if as_text else AR1(time, by=tuple(groups) or None)
    if part.stage == VARIANCE and isinstance(part, Varying):
        return part.formula if as_text and part.formula else Varying(part.basis)
    if part.stage == TAILS:
        return "t" if as_text else HeavyTails()
    return part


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
            return f"{formula[: start + 1]} {new} {formula[end:]}".strip()
    return f"{formula} - {old} + {new}"
