"""A formula's tree becomes a list of distinct terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

from bayeslin.data.expression import Token
from bayeslin.errors import InputError
from bayeslin.formula import limits
from bayeslin.formula.factors import Factor
from bayeslin.formula.grammar import Addition, Dot, Group, Interaction, Node, Power


class Slot(NamedTuple):
    """A factor in a term: a key that is the same however it is spelled, and whether it follows a bar."""

    key: str
    pooled: bool = False
    # For the first group of (a + b | g): the effects that share a covariance, with () for the intercept.
    effects: tuple["Term", ...] = ()


Term: TypeAlias = tuple[Slot, ...]
# Keyed by the set of factors, since a:b is b:a. The first spelling is kept.
_Terms: TypeAlias = dict[frozenset[Slot], Term]


@dataclass
class Expander:
    key: Callable[[Factor], str]
    # The keys that `.` stands for, and those that it leaves out.
    dot: Sequence[str]
    left_out: frozenset[str]
    # Whether a term has no smooth in it, and whether some terms have more than one column between them.
    are_plain: Callable[[Term], bool]
    have_several_columns: Callable[[Sequence[Term]], bool]
    _formed: int = 0

    def terms(self, tree: Addition) -> list[Term]:
        """The terms in the order written, except that each follows those that it contains."""
        terms = self._expand(tree)
        position = {factors: i for i, factors in enumerate(terms)}
        sizes = {len(factors) for factors in terms}

        def place(term: Term) -> tuple[int, int]:
            within = (frozenset(c) for size in sizes for c in combinations(term, size))
            return max(position.get(factors, 0) for factors in within), len(term)

        return sorted(terms.values(), key=place) if len(sizes) > 1 else list(terms.values())

    def _expand(self, node: Node) -> _Terms:
        match node:
            case Factor():
                return self._add({}, [(Slot(self.key(node)),)])
            case Dot():
                return self._add({}, [(Slot(key),) for key in self.dot])
            case Addition(parts):
                terms: _Terms = {}
                for part, minus in parts:
                    if minus:
                        self._remove(terms, self._expand(part), minus)
                    else:
                        self._add(terms, self._expand(part).values())
                return terms
            case Interaction(operator, operands):
                terms = self._expand(operands[0])
                for operand in operands[1:]:
                    terms = self._combine(operator, terms, self._expand(operand))
                return terms
            case Power(base, order):
                terms = first = self._expand(base)
                for _ in range(order - 1):
                    terms = self._combine("*", terms, first)
                return terms
            case Group(effects, groups, correlated):
                left: list[Term] = [()] if effects.intercept else []
                left += self._expand(effects).values()
                right = [tuple(Slot(s.key, True) for s in term) for term in self._expand(groups).values()]
                joint = tuple(term for term in left if correlated and self.are_plain(term))
                if not self.have_several_columns(joint):
                    return self._add({}, _products(left, right))
                terms = self._add({}, [(first._replace(effects=joint), *rest) for first, *rest in right])
                return self._add(terms, _products([term for term in left if term not in joint], right))

    def _combine(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        if operator == "/":
            everything = tuple(dict.fromkeys(slot for term in left.values() for slot in term))
            return self._add(dict(left), _products([everything], list(right.values())))
        terms = self._add(dict(left), right.values()) if operator == "*" else {}
        return self._add(terms, _products(left.values(), list(right.values())))

    def _add(self, terms: _Terms, new: Iterable[Term]) -> _Terms:
        for term in new:
            terms.setdefault(frozenset(term), term)
            self._formed += 1
            if len(term) > limits.MAX_FACTORS:
                raise InputError(f"An interaction may have {limits.MAX_FACTORS} factors at most.")
            if len(terms) > limits.MAX_TERMS or self._formed > limits.MAX_EXPANSION:
                raise InputError(
                    f"The formula expands too far: it may have {limits.MAX_TERMS:,} terms, and form "
                    f"{limits.MAX_EXPANSION:,} on the way. Use fewer interactions, or give very many "
                    "columns to Model(Linear()) as an array."
                )
        return terms

    def _remove(self, terms: _Terms, unwanted: _Terms, minus: Token) -> None:
        found = [terms.pop(factors) for factors in unwanted if factors in terms]
        # R ignores this, but it is a misspelt term, a difference or a hyphenated name.
        if not found and not all(any(s.key in self.left_out for s in term) for term in unwanted):
            raise minus.error(
                "This - takes out a term that is not there",
                "For a difference, write I(a - b). A name such as `a-b` needs backticks.",
            )


def _products(left: Iterable[Term], right: Sequence[Term]) -> Iterable[Term]:
    return (tuple(dict.fromkeys(a + b)) for a in left for b in right)
