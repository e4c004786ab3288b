"""Terms become bases with names, once the kind of each column is known."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayeslin.bases.basis import Basis
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.combinations import combined
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.group import Group
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.product import Product, product_of
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum
from bayeslin.data.expression import Expression, Token, number_text, quote
from bayeslin.data.table import Kind
from bayeslin.errors import InputError
from bayeslin.formula import limits
from bayeslin.formula.expansion import Slot, Term
from bayeslin.formula.factors import Factor
from bayeslin.formula.values import Period

_TENSOR_K = 7


def require_numbers(expression: Expression, kinds: Mapping[str, Kind], token: Token, user: str) -> None:
    """Refuse an expression that these columns cannot supply. `user` is what needs it."""
    for name in expression.columns:
        if kinds[name] == "text":
            raise token.error(
                f"Column {name!r} holds text, but {user} needs numbers",
                f"Convert it to numbers, or use its levels as a predictor: C({quote(name)}).",
            )
    for name in expression.dates:
        if kinds[name] != "date":
            raise token.error(f"{expression.text} needs dates, but column {name!r} holds {kinds[name]}s")


@dataclass(frozen=True)
class Builder:
    factors: Mapping[str, Factor]  # by their keys in terms
    kinds: Mapping[str, Kind]

    def text(self, term: Term) -> str:
        """The term as a formula would spell it."""
        fixed = ":".join(self.factors[slot.key].text for slot in term if not slot.pooled)
        groups = ":".join(self.factors[slot.key].text for slot in term if slot.pooled)
        if effects := term[0].effects:
            written = ["0"] * (() not in effects) + [self.text(effect) for effect in effects if effect]
            return f"({' + '.join(written)} | {groups})"
        if not groups:
            return fixed
        return f"(0 + {fixed} | {groups})" if fixed else f"(1 | {groups})"

    def written(self, term: Term) -> str:
        """`text`, with two bars where one would read back as a covariance."""
        text = self.text(term)
        several = any(
            not s.pooled and (self._is_categorical(s) or self.factors[s.key].function) for s in term
        )
        return " || ".join(text.rsplit(" | ", 1)) if several and any(slot.pooled for slot in term) else text

    def _group(self, term: Term) -> Group:
        effects = term[0].effects
        own = self.basis([effect for effect in effects if effect], () in effects)
        names = ("1",) * (() in effects) + tuple(self.text(effect) for effect in effects if effect)
        groups = product_of(combined([self._levels(self.factors[slot.key], pooled=True) for slot in term]))
        return Group(Sum(own.terms, names), groups, ":".join(self.factors[slot.key].text for slot in term))

    def basis(self, terms: Sequence[Term], intercept: bool) -> Sum:
        bases: list[Basis] = []
        # Terms that the model can already represent. All the levels of g in x:g add up to x.
        spanned = {frozenset(term) for term in terms}
        if intercept:
            spanned.add(frozenset())
        # A smooth holds its own straight line.
        smooths = (self.factors[slot.key] for slot, *others in terms if not (others or slot.pooled))
        spanned.update(frozenset([Slot(f.inputs[0].text)]) for f in smooths if f.function == "s" and not f.by)
        for term in terms:
            if term[0].effects:
                bases.append(self._group(term))
                continue
            grouped = any(slot.pooled for slot in term)
            margins = {s: frozenset(term) - {s} for s in term if not grouped and self._is_categorical(s)}
            parts = [
                basis
                for slot in sorted(term, key=lambda slot: slot.pooled)
                for basis in self._bases(slot, contrasts=slot in margins and margins[slot] in spanned)
            ]
            parts = combined(parts)
            spanned.update(margins.values())
            shared = any(
                o.name == "shared" and o.value for slot in term for o in self.factors[slot.key].options
            )
            bases.append(parts[0] if len(parts) == 1 else Product(tuple(parts), shared=shared))
        names = self._names(terms)
        return Sum((Intercept(), *bases), ("Intercept", *names)) if intercept else Sum(tuple(bases), names)

    def _names(self, terms: Sequence[Term]) -> tuple[str, ...]:
        """A column alone has its own name, unless another term has that too."""
        columns = [self._column(term) for term in terms]
        texts = [self.text(term) for term in terms]
        taken = Counter(["Intercept", "", *texts])
        return tuple(
            "`Intercept`" if text == "Intercept" else text if column is None or taken[column] else column
            for column, text in zip(columns, texts, strict=True)
        )

    def _column(self, term: Term) -> str | None:
        factor = self.factors[term[0].key]
        return None if len(term) > 1 or term[0].pooled or factor.function else factor.inputs[0].name

    def _kind(self, expression: Expression) -> Kind:
        return "number" if expression.name is None else self.kinds[expression.name]

    def _is_categorical(self, slot: Slot) -> bool:
        factor = self.factors[slot.key]
        return factor.is_levels or (not factor.function and self._kind(factor.inputs[0]) == "text")

    def _levels(self, factor: Factor, pooled: bool = False, contrasts: bool = False) -> Basis:
        on = factor.inputs[0]
        if on.name is None:
            require_numbers(on, self.kinds, factor.token, on.text)
        return Categorical(on=on.text, pooled=pooled, contrasts=contrasts)

    def _bases(self, slot: Slot, contrasts: bool) -> list[Basis]:
        factor = self.factors[slot.key]
        if slot.pooled or self._is_categorical(slot):
            return [self._levels(factor, slot.pooled, contrasts)]
        bases = self._numeric(factor)
        if by := factor.by:
            levels = by.is_levels or self._kind(by.inputs[0]) in ("text", "boolean")
            bases += [self._levels(by)] if levels else self._numeric(by)
        return bases

    def _numeric(self, factor: Factor) -> list[Basis]:
        text = factor.text
        for expression in factor.inputs:
            require_numbers(expression, self.kinds, factor.token, text)
        options = {
            option.name: option.value for option in factor.options if option.name not in ("by", "shared")
        }
        if "period" in options:
            options["period"] = self._period(factor, options["period"])
        try:
            return _CONSTRUCTORS[factor.function](tuple(e.text for e in factor.inputs), **options)
        except InputError as error:
            raise factor.token.error(f"Cannot use {text[:60]}", str(error)) from None

    def _period(self, factor: Factor, period: Period) -> float:
        on = factor.inputs[0]
        dated = self._kind(on) == "date"
        if dated and not period.dated:
            raise factor.token.error(
                f"Column {on.name!r} holds dates, so its period needs a unit",
                f"Write season({on.text}, '{number_text(period.length)}d') for days; "
                "other units are y, mo, w, h, min and s.",
            )
        if period.dated and not dated:
            raise factor.token.error(
                f"{on.text} is not a column of dates, so its period cannot have a unit",
                f"Give a number in its own units, such as season({on.text}, 12) if it counts months.",
            )
        return period.length


def _tensor(on: tuple[str, ...], k: Any = _TENSOR_K, span: Any = None) -> list[Basis]:
    sizes = k if isinstance(k, tuple) else (k,) * len(on)
    if len(sizes) != len(on):
        raise InputError(f"Give one k, or one for each of the {len(on)} columns.")
    if math.prod(sizes) > limits.MAX_SPLINE_COLUMNS:
        raise InputError(f"The product of the k may be {limits.MAX_SPLINE_COLUMNS:,} at most.")
    spans = span if span and isinstance(span[0], tuple) else (span,) * len(on)
    if len(spans) != len(on):
        raise InputError(f"Give one span, or one for each of the {len(on)} columns.")
    return [Spline(size, own, on=text) for size, own, text in zip(sizes, spans, on, strict=True)]


def _polynomial(on: tuple[str, ...], degree: Any = None, raw: bool = False) -> list[Basis]:
    return [Polynomial(degree=degree, on=on[0], raw=raw, constant=False)]


_CONSTRUCTORS: dict[str, Callable[..., list[Basis]]] = {
    "": lambda on: [Linear(on=on[0])],
    "s": lambda on, **options: [Spline(on=on[0], **options)],
    "te": _tensor,
    "rbf": lambda on, **options: [RBF(on=on if len(on) > 1 else on[0], **options)],
    "poly": _polynomial,
    "season": lambda on, **options: [Fourier(on=on[0], **options)],
}
