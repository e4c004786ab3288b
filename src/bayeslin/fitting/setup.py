"""Everything that defines a model, apart from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from bayeslin.bases.basis import Basis, is_pooled
from bayeslin.bases.rbf import RBF
from bayeslin.bases.sum import Sum
from bayeslin.bases.wandering import wandering_factor
from bayeslin.caching import cached_property
from bayeslin.data.block import Input
from bayeslin.data.compiler import gap_of
from bayeslin.data.table import Kind
from bayeslin.data.table_source import Reading
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise
from bayeslin.priors.stated import Prior

Hyper: TypeAlias = Literal["auto", "laplace", "maximise", "integrate"]
Solver: TypeAlias = Literal["auto", "dense", "function", "sparse"]
# One prior for all terms but the intercept, groups and trends, or priors by one or more terms' names.
PriorChoice: TypeAlias = Prior | Mapping[str, Prior] | Mapping[str | tuple[str, ...], Prior] | None


def _compact(name: str) -> str:
    return "".join(name.replace("`", "").split())


@dataclass(frozen=True, eq=False)
class Setup:
    basis: Sum
    prior: PriorChoice = None
    noise_sd: float | None = None
    hyper: Hyper = "auto"
    solver: Solver = "auto"
    noise: Noise = field(default_factory=Noise)
    # None for a model of arrays.
    reading: Reading | None = None
    # The names of x's columns, if an array model was given a frame.
    features: tuple[str, ...] | None = None
    # For a stream: the prior's hyperparameters by name, which are then held and not learned again.
    held: dict[str, float] | None = None
    # Whether the default prior is the one for the evidence, and not the one for estimates.
    for_evidence: bool = False

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """What the basis and the noise read, and where that is missing."""
        gaps = (Input(gap_of(column)) for column in self.fillable)
        return tuple(dict.fromkeys((*self.basis.inputs, *self.noise.inputs, *gaps)))

    @cached_property
    def fillable(self) -> list[str]:
        """The columns that a row may lack."""
        fills = self.reading and self.reading.fills
        return fills.columns((*self.basis.inputs, *self.noise.inputs)) if fills else []

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """The kind of each column that it reads, by name. A model of arrays has none."""
        return self.reading.kinds if self.reading else {}

    @property
    def formula(self) -> str | None:
        return self.reading.formula if self.reading else None

    @property
    def zone(self) -> str:
        """The time zone of its calendar."""
        return self.reading.zone if self.reading else "UTC"

    @property
    def quick_hyper(self) -> Hyper:
        """For a fit on the way to another: the same objective, with no averaging over its mode."""
        return "maximise" if self.hyper == "maximise" else "laplace"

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
    def _given(self) -> list[tuple[Prior, list[int]]]:
        """Each prior that the user gave, with the terms that it covers together."""
        if isinstance(self.prior, Prior):
            terms = [(i, term) for i, term in enumerate(self.basis.terms) if not term.is_offset]
            covered = [
                i
                for i, term in terms
                if term.inputs and (self.prior.shrinks or not (is_pooled(term) or wandering_factor(term)))
            ]
            return [(self.prior, covered)] if covered else []
        given = [
            (prior, [self.term_index(name) for name in (key if isinstance(key, tuple) else [key])])
            for key, prior in (self.prior or {}).items()
        ]
        named = [i for _, indices in given for i in indices]
        if len(set(named)) < len(named):
            raise InputError(f"prior names the term {self.basis.names[max(named, key=named.count)]!r} twice.")
        for i in (i for prior, own in given for i in own if not prior.shrinks):
            name, term = self.basis.names[i], self.basis.terms[i]
            if term.is_offset:
                raise InputError(f"{name} has the coefficient 1. For a prior, take it out of offset().")
            if wandering_factor(term):
                raise InputError(f"{name} is defined by its own prior. Leave it out of prior=.")
        return sorted((pair for pair in given if pair[1]), key=lambda pair: pair[1])

    @cached_property
    def stated(self) -> list[tuple[Prior, list[int]]]:
        """Each prior that takes the place of the default, with the terms that it covers together."""
        return [(prior, indices) for prior, indices in self._given if not prior.shrinks]

    @cached_property
    def priors(self) -> list[Prior | None]:
        """Each term's entry in `stated`, or None if it has the default's shape."""
        by_term = {i: prior for prior, indices in self.stated for i in indices}
        return [by_term.get(i) for i in range(len(self.basis.terms))]

    @cached_property
    def shrunk(self) -> set[int]:
        """The terms under `Shrink`."""
        return {i for prior, indices in self._given if prior.shrinks for i in indices}

    @cached_property
    def noise_prior(self) -> tuple[float, float] | None:
        """The shape and scale of σ²'s prior, or None for p(σ) = 1/σ."""
        priors = [self.prior] if isinstance(self.prior, Prior) else [prior for prior, _ in self.stated]
        given = {prior.noise_prior() for prior in priors} - {None}
        if len(given) > 1:
            raise InputError(
                "Two NormalInverseGamma priors disagree on the noise. Give them one shape and scale."
            )
        return given.pop() if given else None

    def compacted(self, beyond: int) -> Sum:
        """The basis, with bumps of over `beyond` columns reduced to fewer where their priors allow."""
        priors = iter(self.priors)

        def reduced(term: Basis) -> Basis:
            isotropic = (prior := next(priors)) is None or prior.isotropic
            return term.compact(beyond) if isinstance(term, RBF) and isotropic else term

        return self.basis.each(reduced)
