"""Which scale the default prior gives each component of a term."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Component, is_pooled
from bayeslin.hyper.hyperparameter import Hyperparameter, Hyperprior, half_cauchy, inverse_gamma, reference
from bayeslin.linalg.blockmap import Tile
from bayeslin.linalg.problem import FLAT
from bayeslin.priors.coordinates import Builder

# What a term's default prior is for. Plain effects are flat for "estimates" and have a heavy-tailed scale
# each for the "evidence". Under "shrink" they share one scale, which serves for both.
Purpose: TypeAlias = Literal["estimates", "evidence", "shrink"]

# The name of the scale that shrunk effects share.
SHARED = "linear terms"
# Sparse input with more columns than this is like a factor's levels: too thin for a scale each.
_MOST_SPARSE_SCALES = 200


def plain_scale_name(term: str) -> str:
    """The name of the scales that a term's plain effects have for the evidence."""
    return f"{term}, plain"


def is_plain_scale(hyperparameter: Hyperparameter) -> bool:
    return hyperparameter.name.endswith(plain_scale_name(""))


class Scales:
    """Adds a model's standardised components to a builder, each with its scale. `purposes` is by term."""

    def __init__(
        self, builder: Builder, purposes: dict[int, Purpose], components: dict[int, Sequence[Component]]
    ) -> None:
        self.builder, self.purposes = builder, purposes
        count = sum(
            (builder.basis.terms[i].width if own.directions is None else own.directions.shape[1])
            if own.each
            else 1
            for i, purpose in purposes.items()
            for own in components[i]
            if own.role == "plain" and purpose == "shrink"
        )
        # Together the shrunk effects are expected to vary as much as the noise does.
        self._shared = Hyperparameter(SHARED, prior=inverse_gamma(max(count, 1) ** -0.5), unit=builder.unit)
        self._families: dict[tuple[int, object], list[int]] = {}
        self._penalised: dict[str, Hyperparameter] = {}
        # The entries of the scales that plain effects have for the evidence, and those of groups with the
        # coordinates that each governs and those coordinates' mean squares.
        self.plain: list[int] = []
        self.groups: list[tuple[int, Array, Array]] = []

    def add_plain(self, term: int, tiles: Sequence[Tile], count: int, component: Component) -> None:
        builder, purpose = self.builder, self.purposes[term]
        if purpose == "estimates":
            size = builder.unit / math.sqrt(1 if component.each else count or 1)
            builder.add(tiles, np.full(count, FLAT), term, expendable=size)
        elif purpose == "shrink":
            builder.add(tiles, np.full(count, builder.entry(self._shared)), term)
        elif entries := self._families.get((term, component.family)):
            builder.add(tiles, np.resize(entries, count), term)
        elif count:
            thin = builder.basis.terms[term].sparsity.local and count > _MOST_SPARSE_SCALES
            apart, name = component.each and not thin, plain_scale_name(builder.basis.names[term])
            prior = inverse_gamma(math.sqrt(component.size / 4))
            entries = [builder.entry(Hyperparameter(name, prior=prior)) for _ in range(count if apart else 1)]
            self.plain += entries
            if component.family is not None:
                self._families[term, component.family] = entries
            builder.add(tiles, np.resize(entries, count), term)

    def hyperprior(self, term: int, n_levels: int) -> Hyperprior:
        """That of a penalised component's scale."""
        builder = self.builder
        if self.purposes[term] == "estimates" and is_pooled(builder.basis.terms[term]):
            builder.for_estimates = True
            # Below the standard error of one group's mean, the rows cannot tell a spread from none.
            return reference(math.sqrt(min(n_levels / (builder.n_rows or 1), 1)))
        return half_cauchy()

    def penalised(self, term: int, label: str, unit: float) -> int:
        """The entry of the scale for this term's components with this label."""
        basis = self.builder.basis
        name = basis.names[term] + f"[{label}]" * bool(label)
        if name not in self._penalised:
            prior = self.hyperprior(term, basis.terms[term].width)
            self._penalised[name] = Hyperparameter(name, prior=prior, unit=unit)
        return self.builder.entry(self._penalised[name])
