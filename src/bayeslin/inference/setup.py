"""Everything that defines a model, apart from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.caching import cached_property
from bayeslin.data.block import Input
from bayeslin.data.table_source import Reading
from bayeslin.errors import InputError
from bayeslin.inference.priors import Prior

if TYPE_CHECKING:
    from bayeslin.inference.noise.model import NoiseModel

Hyper: TypeAlias = Literal["laplace", "maximise", "integrate"]
Solver: TypeAlias = Literal["auto", "dense", "function", "sparse"]
PriorChoice: TypeAlias = Prior | Mapping[str, Prior] | None


def _compact(name: str) -> str:
    return "".join(name.replace("`", "").split())


@dataclass(frozen=True, eq=False)
class Setup:
    basis: Sum
    prior: PriorChoice = None
    noise_sd: float | None = None
    hyper: Hyper = "laplace"
    solver: Solver = "auto"
    noise: "NoiseModel | None" = None
    # None for a model of arrays.
    reading: Reading | None = None
    # The names of x's columns, if an array model was given a frame.
    features: tuple[str, ...] | None = None
    # Scales that are held and not learned: log λ by name.
    held: dict[str, float] = field(default_factory=dict)
    # Orders and bandwidths that the evidence chose, by name.
    chosen: dict[str, float] = field(default_factory=dict)
    # What those choices and the noise model cost in log evidence. An update leaves it as it is.
    occam: float = 0.0
    # Sentences for the summary about how the model was chosen.
    notes: tuple[str, ...] = ()

    def but(self, **changes: Any) -> "Setup":
        """`dataclasses.replace`, at a fifth of the cost."""
        changed, own = object.__new__(Setup), vars(self)
        vars(changed).update({name: own[name] for name in self.__dataclass_fields__}, **changes)
        return changed

    @property
    def log_target(self) -> bool:
        return self.reading is not None and self.reading.log_target

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """What the basis and the noise model read."""
        if self.noise is None:
            return self.basis.inputs
        return tuple(dict.fromkeys((*self.basis.inputs, *self.noise.inputs)))

    @cached_property
    def priors(self) -> list[Prior | None]:
        """Each term's stated prior, or None for the default."""
        if self.prior is None or isinstance(self.prior, Prior):
            return [self.prior if term.inputs else None for term in self.basis.terms]
        found: list[Prior | None] = [None] * len(self.basis.terms)
        for name, prior in self.prior.items():
            found[self.term_index(name)] = prior
        return found

    def term_index(self, name: str) -> int:
        """The position of the term with this name, whatever its spacing."""
        names = self.basis.names
        matches = [i for i, own in enumerate(names) if own == name]
        matches = matches or [i for i, own in enumerate(names) if _compact(own) == _compact(str(name))]
        if len(matches) != 1:
            shown = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
            raise InputError(f"The model has no term {name!r}. Its terms are {shown}.")
        return matches[0]

    @cached_property
    def stated(self) -> list[tuple[Prior, list[int]]]:
        """Each stated prior, with the terms that it covers together."""
        covered = [(prior, [i]) for i, prior in enumerate(self.priors) if prior is not None]
        if isinstance(self.prior, Prior) and covered:
            return [(self.prior, [i for _, (i,) in covered])]
        return covered

    @cached_property
    def noise_prior(self) -> tuple[float, float] | None:
        """The shape and scale of σ²'s prior, or None for p(σ) = 1/σ."""
        given = {prior.noise_prior() for prior, _ in self.stated} - {None}
        if len(given) > 1:
            raise InputError(
                "Two NormalInverseGamma priors disagree on the noise. Give them one shape and scale."
            )
        return given.pop() if given else None

    def compacted(self, beyond: int) -> Sum:
        """The basis, with terms of over `beyond` columns reduced where their priors allow."""

        if self.basis.width <= beyond:
            return self.basis

        def reduced(term: Basis, prior: Prior | None) -> Basis:
            return term.compact(beyond) if prior is None or prior.isotropic else term

        priors = iter(self.priors)
        return self.basis.each(lambda term: reduced(term, next(priors)))
