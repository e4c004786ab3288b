"""A formula's tree becomes a list of distinct terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

from bayeslin.data.expression import Token
from bayeslin.errors import InputError
from bayeslin.formula import limits
from bayeslin.formula.factors import Factor
from bayeslin.formula.grammar import Addition, Bar, Dot, Interaction, Node, Power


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
    # Whether a factor has levels.
    is_categorical: Callable[[Factor], bool]
    factors: Mapping[str, Factor]
    _formed: int = 0
    _after_bar: bool = False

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
            case Factor("s", parts=parts) if parts:
                return self._add({}, [self._random_effect(node)])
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
            case Interaction(operators, operands):
                terms = self._expand(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    others = self._expand(operand)
                    if operator.value == "/" and not self._after_bar:
                        self._require_levels(operator, [*terms.values(), *others.values()])
                    terms = self._combine(operator.value, terms, others)
                return terms
            case Power(base, order):
                terms = first = self._expand(base)
                for _ in range(order - 1):
                    terms = self._combine("*", terms, first)
                return terms
            case Bar(effects, groups, correlated):
                left: list[Term] = [()] if effects.intercept else []
                left += self._expand(effects).values()
                self._after_bar = True
                right = [tuple(Slot(s.key, True) for s in term) for term in self._expand(groups).values()]
                self._after_bar = False
                joint = tuple(term for term in left if correlated and self.are_plain(term))
                if not self.have_several_columns(joint):
                    return self._add({}, _products(left, right))
                terms = self._add({}, [(first._replace(effects=joint), *rest) for first, *rest in right])
                return self._add(terms, _products([term for term in left if term not in joint], right))

    def _random_effect(self, factor: Factor) -> Term:
        """mgcv's s(x, g, bs="re") is (0 + x | g). A column alone names groups, whatever it holds."""
        parts = [*factor.parts, *filter(None, [factor.by])]
        pooled = [self.is_categorical(part) for part in parts]
        pooled[0] |= len(factor.parts) == 1
        if not any(pooled):
            raise factor.token.error(
                f"No column of {factor.text} holds text, so the groups are in doubt",
                "Write (1 | a:b) or (0 + x | g).",
            )
        return tuple(dict.fromkeys(Slot(self.key(p), own) for p, own in zip(parts, pooled, strict=True)))

    def _require_levels(self, slash: Token, terms: Sequence[Term]) -> None:
        """R nests numbers too, but whoever writes x/z of those means their ratio."""
        if not any(self.is_categorical(self.factors[slot.key]) for term in terms for slot in term):
            raise slash.error(
                "This / stands between numbers",
                "For their ratio, write I(a/b). For levels of b within those of a, write C(a)/C(b).",
            )

    def _combine(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        if operator == "/":
            return self._add(dict(left), _products([_everything(left)], list(right.values())))
        if operator == "%in%":
            return self._add({}, _products(left.values(), [_everything(right)]))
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


def _everything(terms: _Terms) -> Term:
    return tuple(dict.fromkeys(slot for term in terms.values() for slot in term))


def _products(left: Iterable[Term], right: Sequence[Term]) -> Iterable[Term]:
    return (tuple(dict.fromkeys(a + b)) for a in left for b in right)
