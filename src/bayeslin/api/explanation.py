"""Predictions taken apart into the effects of their terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.api.effects import effect_at, gap_effect, rows_for
from bayeslin.arrays import Array
from bayeslin.data.compiler import gap_of
from bayeslin.fitting.state import State
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.gaps import new_gaps
from bayeslin.text import Paragraph, Printed, TextTable

_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Printed, Mapping[str, Distribution]):
    """Each term's effect, by name. They add up to the function, on the scale on which y is modelled."""

    shares: dict[str, Distribution]

    @staticmethod
    def of(state: State, x: Any) -> "Explanation":
        basis, block = state.setup.basis, rows_for(state, x)
        terms = {name: [i] for i, name in enumerate(basis.names)}
        if all(term.inputs for term in basis.terms):
            terms = {"Intercept": [], **terms}
        gaps = {gap_of(column): gap_effect(state, column, block) for column in new_gaps(state, block)}
        return Explanation({name: effect_at(state, own, block) for name, own in terms.items()} | gaps)

    def __getitem__(self, name: str) -> Distribution:
        return self.shares[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.shares)

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def names(self) -> list[str]:
        return list(self.shares)

    @property
    def mean(self) -> Array:
        """The shares' means, of shape (rows, terms)."""
        return np.column_stack([share.mean for share in self.shares.values()])

    def paragraphs(self, most: int = _MOST_SHOWN) -> list[Paragraph]:
        means = self.mean
        rows = [[str(i), *(f"{v:.5g}" for v in (*own, own.sum()))] for i, own in enumerate(means[:most])]
        if len(means) > most:
            rows.append([f"… and {len(means) - most:,} more", *[""] * (len(self) + 1)])
        return [TextTable(["row", *self.shares, "total"], rows)]
