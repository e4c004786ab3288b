"""Terms become bases with names, once the kind of each column is known."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from bayeslin.bases.basis import Basis
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.combinations import combined
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.group import Group
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.matern import Matern
from bayeslin.bases.offset import Offset
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.product import Product, product_of
from bayeslin.bases.rbf import RBF
from bayeslin.bases.sum import Sum
from bayeslin.bases.trend import DriftingFourier, Trend
from bayeslin.caching import cached_property
from bayeslin.data.durations import CYCLES
from bayeslin.data.expression import Expression, Token, number_text, quote
from bayeslin.data.labels import union
from bayeslin.data.table import Kind
from bayeslin.data.zones import is_offset
from bayeslin.errors import InputError
from bayeslin.formula import smooths
from bayeslin.formula.expansion import Slot, Term
from bayeslin.formula.factors import Factor
from bayeslin.formula.rows import ColumnSummaries
from bayeslin.formula.values import Period


def require_numbers(expression: Expression, kinds: Mapping[str, Kind], token: Token, user: str) -> None:
    """Refuse an expression that these columns cannot supply. `user` is what needs it."""
    for name in expression.number_columns:
        if kinds[name] == "text":
            raise token.error(
                f"Column {name!r} holds text, but {user} needs numbers",
                f"Convert it to numbers. For its levels write C({quote(name)}), and for one of them "
                f"I({quote(name)} == 'a').",
            )
    for name in expression.text_columns:
        if kinds[name] != "text":
            raise token.error(
                f"Column {name!r} holds {kinds[name]}s, but {user} compares it with text",
                "Compare it with a number, TRUE or FALSE, without quotes.",
            )
    for name in expression.dates:
        if kinds[name] != "date":
            raise token.error(f"{expression.text} needs dates, but column {name!r} holds {kinds[name]}s")


@dataclass(frozen=True)
class BasisBuilder:
    factors: Mapping[str, Factor]  # by their keys in terms
    kinds: Mapping[str, Kind]
    rows: ColumnSummaries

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
        alone = (self.factors[slot.key] for slot, *others in terms if not (others or slot.pooled))
        spanned.update(frozenset([Slot(f.inputs[0].text)]) for f in alone if f.holds_line)
        for term in terms:
            self._require_offset_alone(term)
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
            shared = any(self._is_shared(self.factors[slot.key]) for slot in term)
            bases.append(parts[0] if len(parts) == 1 else Product(tuple(parts), shared=shared))
        names = self._names(terms)
        return Sum((Intercept(), *bases), ("Intercept", *names)) if intercept else Sum(tuple(bases), names)

    def _is_shared(self, factor: Factor) -> bool:
        """mgcv's id= gives the levels of by= one smoothness. Its links between terms are refused."""
        if (link := factor.option("id")) is None:
            return bool(factor.option("shared"))
        if any(other is not factor and other.option("id") == link for other in self.factors.values()):
            raise factor.token.error("Two terms cannot share a smoothness", "Leave id out.")
        return True

    def _require_offset_alone(self, term: Term) -> None:
        for factor in (self.factors[slot.key] for slot in term):
            if factor.function == "offset" and len(term) > 1:
                raise factor.token.error("An offset is a term of its own", "Write y ~ x + offset(z).")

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

    @cached_property
    def _ordered(self) -> dict[str, Factor]:
        """By its column: a factor that gives ref= or levels=."""
        every = (own for factor in self.factors.values() for own in (factor, factor.by) if own)
        return {own.inputs[0].text: own for own in every if own.is_levels and own.options}

    def _declared_order(self, on: Expression) -> tuple[str, ...] | None:
        """None for sorted levels too, so that such fits merge whichever levels each declares."""
        order = None if on.name is None else self.rows.table.declared_levels(on.name)
        return order if order and union(np.array(order)).astype(str).tolist() != list(order) else None

    def _levels(self, factor: Factor, pooled: bool = False, contrasts: bool = False) -> Basis:
        on = factor.inputs[0]
        if on.name is None:
            require_numbers(on, self.kinds, factor.token, on.text)
        if pooled:
            return Categorical(on=self.rows.frozen(on), pooled=True)
        # An order that is given once holds wherever the formula uses the column.
        factor = factor if factor.options else self._ordered.get(on.text, factor)
        order = factor.option("levels") or self._declared_order(on)
        return Categorical(
            on=self.rows.frozen(on), contrasts=contrasts, order=order, reference=factor.option("ref")
        )

    def _bases(self, slot: Slot, contrasts: bool) -> list[Basis]:
        factor = self.factors[slot.key]
        if slot.pooled or self._is_categorical(slot):
            return [self._levels(factor, slot.pooled, contrasts)]
        if factor.function == "gp":
            return [self._kernel(factor)]
        bases = self._numeric(factor)
        if by := factor.by:
            levels = by.is_levels or self._kind(by.inputs[0]) in ("text", "boolean")
            bases += [self._levels(by)] if levels else self._numeric(by)
        return bases

    def _kernel(self, factor: Factor) -> Matern:
        levels = [part.is_levels or self._kind(part.inputs[0]) == "text" for part in factor.parts]
        for expression in compress(factor.inputs, [not own for own in levels]):
            require_numbers(expression, self.kinds, factor.token, factor.text)
        # A `Matern` has its numbers first.
        order, count = np.argsort(levels, kind="stable").tolist(), levels.count(False)
        on = [self.rows.frozen(factor.inputs[i]) for i in order]
        options = {o.name: o.value for o in factor.options}
        if np.shape(options.get("length_scales", 1)) == (len(order),):
            options["length_scales"] = [options["length_scales"][i] for i in order]
        try:
            return Matern(on=tuple(on[:count]) or None, categorical=tuple(on[count:]), **options)
        except InputError as error:
            raise factor.token.error(f"Cannot use {factor.text[:60]}", str(error)) from None

    def _numeric(self, factor: Factor) -> list[Basis]:
        text = factor.text
        for expression in factor.inputs:
            require_numbers(expression, self.kinds, factor.token, text)
        options = {o.name: o.value for o in factor.options if o.name not in ("by", "shared", "id", "full")}
        for name in options.keys() & {"period", "damping", "step"}:
            options[name] = self._duration(factor, name, options[name])
        if factor.function == "season" and options["period"] <= CYCLES["1w"]:
            options["zone"] = self._clock(factor.inputs[0])
        on = tuple(map(self.rows.frozen, factor.inputs))
        try:
            if factor.function == "ns":
                return smooths.natural(self.rows.quantiles, on, **options)
            return _CONSTRUCTORS[factor.function](on, **options)
        except InputError as error:
            raise factor.token.error(f"Cannot use {text[:60]}", str(error)) from None

    def _clock(self, on: Expression) -> str:
        """The zone of a column of dates, if its clocks may change. Days and weeks follow those clocks."""
        zone = None
        # Times whose offsets belong to no one zone have no clocks to follow.
        with suppress(InputError):
            zone = self.rows.table.zone(on.name) if on.name and self._kind(on) == "date" else None
        return zone if zone and not is_offset(zone) else "UTC"

    def _duration(self, factor: Factor, name: str, period: Period) -> float:
        on = factor.inputs[0]
        dated = self._kind(on) == "date"
        start = f"season({on.text}, " if name == "period" else f"{factor.function}({on.text}, {name}="
        if dated and not period.dated:
            raise factor.token.error(
                f"Column {on.name!r} holds dates, so its {name} needs a unit",
                f"Write {start}'{number_text(period.length)}d') for days; "
                "other units are y, mo, w, h, min and s.",
            )
        if period.dated and not dated:
            raise factor.token.error(
                f"{on.text} is not a column of dates, so its {name} cannot have a unit",
                f"Give a number in its own units, such as {start}12) if it counts months.",
            )
        return period.length


def _season(on: tuple[str, ...], drift: bool = False, **options: Any) -> list[Basis]:
    if "step" in options and not drift:
        raise InputError("step= spaces the knots of a season that drifts. Add drift=TRUE, or leave step out.")
    return [(DriftingFourier if drift else Fourier)(on=on[0], **options)]


def _polynomial(on: tuple[str, ...], degree: Any = None, raw: bool = False) -> list[Basis]:
    return [Polynomial(degree=degree, on=on[0], raw=raw, constant=False)]


_CONSTRUCTORS: dict[str, Callable[..., list[Basis]]] = {
    "": lambda on: [Linear(on=on[0])],
    "offset": lambda on: [Offset(on[0])],
    "s": smooths.smooth,
    "te": smooths.tensor,
    "t2": smooths.tensor,
    "ti": partial(smooths.tensor, pure=True),
    "rbf": lambda on, **options: [RBF(on=on if len(on) > 1 else on[0], **options)],
    "poly": _polynomial,
    "season": _season,
    "trend": lambda on, **options: [Trend(on=on[0], **options)],
}
