"""Bases side by side: the terms of a model."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.combinations import Combinations
from bayeslin.bases.linear import Linear
from bayeslin.caching import cached_property
from bayeslin.data.block import Block, Input, On
from bayeslin.data.labels import Labels
from bayeslin.linalg.design import Design, Full, Part
from bayeslin.linalg.solver import Carry


@dataclass(frozen=True, eq=False)
class Sum(Basis):
    """Named terms. A model works on these one by one, so a sum is never itself a term."""

    terms: tuple[Basis, ...]
    names: tuple[str, ...]

    @staticmethod
    def of(*bases: Basis) -> "Sum":
        """Terms are named for their kind, and numbered from the second of a kind: Spline, Spline 2."""
        if len(bases) == 1 and isinstance(bases[0], Sum):
            return bases[0]
        terms = tuple(
            term for basis in bases for term in (basis.terms if isinstance(basis, Sum) else [basis])
        )
        seen: dict[str, int] = {}
        names = []
        for title in ["*".join(type(factor).__name__ for factor in factors_of(term)) for term in terms]:
            seen[title] = number = seen.get(title, 0) + 1
            names.append(title if number == 1 else f"{title} {number}")
        return Sum(terms, tuple(names))

    def each(self, change: Callable[[Basis], Basis]) -> "Sum":
        """The sum with `change` made to every term."""
        terms = tuple(map(change, self.terms))
        return self if all(map(operator.is_, terms, self.terms)) else Sum(terms, self.names)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(wanted for term in self.terms for wanted in term.inputs))

    @cached_property
    def columns(self) -> list[slice]:
        """Each term's working columns."""
        return [slice(a, b) for a, b in pairwise(accumulate([term.width for term in self.terms], initial=0))]

    @cached_property
    def public_columns(self) -> list[slice]:
        return [slice(a, b) for a, b in pairwise(accumulate([term.size for term in self.terms], initial=0))]

    @cached_property
    def width(self) -> int:
        return int(self.columns[-1].stop)

    @property
    def size(self) -> int:
        return int(self.public_columns[-1].stop)

    @cached_property
    def nonzeros(self) -> int:
        return sum(term.sparsity.nonzeros for term in self.terms)

    def rows(self, block: Block) -> Design:
        """The working columns of every term."""
        parts: list[Part] = []
        for one in self._makers:
            parts += map(Full, block.matrices(one)) if isinstance(one, tuple) else [one.design(block)]
        return Design(parts, block.n_rows)

    @cached_property
    def _makers(self) -> list[Basis | tuple[On, ...]]:
        """The terms that have columns, with each run of single inputs as one."""
        makers: list[Basis | tuple[On, ...]] = []
        for single, run in groupby([term for term in self.terms if term.width], _is_one_input):
            terms = list(run)
            makers += [tuple(term.inputs[0].on for term in terms)] if single else terms
        return makers

    def design(self, block: Block) -> Part:
        return Full(self.rows(block).dense())

    def public_rows(self, block: Block) -> Array:
        """The public columns of every term: the design matrix as the manual describes it."""
        matrix = np.ones((block.n_rows, self.size))
        for term, columns in zip(self.terms, self.public_columns, strict=True):
            if term.inputs:
                working, embedding = term.design(block).dense(), term.embedding()
                matrix[:, columns] = working if embedding is None else embedding.after(working)
        return matrix

    def public_names(self) -> list[str]:
        return [
            name
            for term, title in zip(self.terms, self.names, strict=True)
            for name in term.column_names(title)
        ]

    @property
    def factors(self) -> list[Basis]:
        """Every basis of which the terms are made."""
        return [factor for term in self.terms for factor in factors_of(term)]

    def known_levels(self) -> dict[On, Array]:
        """The levels for which it has columns."""
        factors = [own for factor in self.factors for own in getattr(factor, "margins", [factor])]
        return {f.on: f.levels for f in factors if isinstance(f, Categorical) and f.levels is not None}

    def known_combinations(self) -> dict[tuple[On, ...], list[Labels]]:
        """The same for inputs whose levels make groups together."""
        return {f.on: f.known for f in self.factors if isinstance(f, Combinations)}

    def level_order(self, on: On, levels: Array) -> Array:
        """The positions of these levels of an input, in the order of their columns."""
        factors = [f for f in self.factors if isinstance(f, Categorical) and f.on == on]
        factor = min(factors, key=lambda own: own.pooled, default=None)
        if factor is None or factor.width != len(levels):
            return np.arange(len(levels))
        return Labels(np.arange(len(levels)), factor.ordered_levels).positions(levels)

    def carries(self, old: "Sum") -> list[Carry]:
        """How each term's columns follow from those of `old`, from which this grew."""
        return [Carry(a.width, b.width, b.carry(a)) for a, b in zip(old.terms, self.terms, strict=True)]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


def _is_one_input(term: Basis) -> bool:
    return type(term) is Linear and isinstance(term.on, int | str)
