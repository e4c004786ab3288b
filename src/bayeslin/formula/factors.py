"""A factor is what `:` multiplies: a column, arithmetic on columns, or a call such as s(x, k=20)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bayeslin.bases.matern import MOST_CENTRES
from bayeslin.data.expression import Expression, Token
from bayeslin.data.functions import FUNCTIONS
from bayeslin.formula import foreign, limits, values
from bayeslin.formula.values import Reader, Tokens, is_symbol


class Option(NamedTuple):
    name: str
    value: Any
    text: str  # as it appears in the term's name: "k=20", or "3" when given by position


@dataclass(frozen=True)
class Factor:
    function: str  # empty for a column or arithmetic
    inputs: tuple[Expression, ...]
    token: Token
    options: tuple[Option, ...] = ()
    by: "Factor | None" = None
    # For gp() and s(x, g, bs="re"): its inputs, each as a factor of its own.
    parts: tuple["Factor", ...] = ()

    def option(self, name: str) -> Any:
        """Its value, or None if it is not given."""
        return next((option.value for option in self.options if option.name == name), None)

    @property
    def text(self) -> str:
        if not self.function:
            return self.inputs[0].text
        arguments = [own.text for own in (*(self.parts or self.inputs), *self.options)]
        return f"{self.function}({', '.join(arguments)})"

    @property
    def is_levels(self) -> bool:
        return self.function in _LEVELS

    @property
    def is_plain(self) -> bool:
        """Whether it is a slope, a factor, or a curve of a given degree with no penalty."""
        return self.function in ("", "ns") or self.is_levels or isinstance(self.option("degree"), int)

    @property
    def holds_line(self) -> bool:
        """Whether it is a curve in one column that can be any straight line."""
        is_curve = self.function in ("s", "te", "ti", "t2", "ns") and len(self.inputs) == 1
        return is_curve and not self.by and self.option("bs") not in foreign.CYCLIC and self.option("m") != 1

    def expressions(self) -> Iterator[Expression]:
        yield from self.inputs
        if self.by:
            yield from self.by.inputs

    def rename(self, names: Mapping[str, str]) -> "Factor":
        if all(expression.rename(names) is expression for expression in self.expressions()):
            return self
        by = self.by.rename(names) if self.by else None
        options = tuple(_by_option(by) if by and o.name == "by" else o for o in self.options)
        inputs = tuple(e.rename(names) for e in self.inputs)
        parts = tuple(p.rename(names) for p in self.parts)
        return replace(self, inputs=inputs, options=options, by=by, parts=parts)


class _Signature(NamedTuple):
    usage: str
    keywords: dict[str, Reader]
    n_inputs: range = range(1, 2)
    # The keyword that the argument after the input stands for.
    positional: str | None = None


def _column_or_levels(tokens: Tokens) -> Factor:
    if tokens[0].kind == "name" and tokens[0].value in (*_LEVELS, *foreign.FUNCTIONS) and len(tokens) > 1:
        arguments, end = values.bracketed(tokens, 1) if is_symbol(tokens[1], "(") else ([], 0)
        if end == len(tokens):
            return call(tokens, arguments)
    return arithmetic(tokens)


def _basis_name(tokens: Tokens) -> str:
    first = tokens[0]
    if len(tokens) > 1 or first.kind != "string":
        raise first.error("bs= needs a name in quotes", "Write bs='cr', or leave it out.")
    if first.value not in foreign.BASES:
        advice = foreign.OTHER_BASES.get(first.value, "Leave bs out for a cubic spline: s(x), or te(x, z).")
        raise first.error(f"There is no bs={first.value[:60]!r}", advice)
    return first.value


def _penalty_order(tokens: Tokens) -> int:
    order = values.one_or_several(values.number)(tokens)
    if order not in (1, 2, (2, 2)):
        raise tokens[0].error(
            "m is the derivative that is penalised", "Write m=1, or leave m out for the second."
        )
    return 1 if order == 1 else 2


def _quoted_level(tokens: Tokens) -> str:
    # R counts levels by a bare number, which is easily taken for the level of that name.
    if tokens[0].kind == "number":
        raise tokens[0].error("relevel() needs the level's name", "Put it in quotes: relevel(g, ref='2').")
    return values.level(tokens)


def _by_option(by: Factor) -> Option:
    return Option("by", None, f"by={by.text}")


_LEVELS = ("C", "factor", "as.factor", "relevel")
_K = values.whole("k", limits.MAX_SPLINE_COLUMNS)
_SMOOTH: dict[str, Reader] = {
    "k": values.one_or_several(_K),
    "by": _column_or_levels,
    "span": values.pairs,
    "shared": values.flag,
    "bs": values.one_or_several(_basis_name),
    "id": values.level,
    "fx": values.flag,
    "m": _penalty_order,
}
# mgcv's t2(full=TRUE) gives each set of margins a smoothness of its own, as every product has here.
_TENSOR = {**_SMOOTH, "d": values.several(values.whole("d", 4)), "full": values.flag}
_SIGNATURES = {
    "s": _Signature("s(x, k=20)", {**_SMOOTH, "k": _K, "knots": values.several(values.number)}, range(1, 5)),
    **{name: _Signature(f"{name}(x, z, k=7)", _TENSOR, range(1, 5)) for name in ("te", "ti", "t2")},
    "ns": _Signature(
        "ns(x, df=4)",
        {
            "df": values.whole("df", limits.MAX_DEGREE),
            "knots": values.one_or_several(values.number),
            "Boundary.knots": values.pair,
        },
        positional="df",
    ),
    "rbf": _Signature(
        "rbf(x, n=100)",
        {
            "n": values.whole("n", limits.MAX_CENTRES),
            "bandwidth": values.one_or_several(values.number),
            "span": values.pairs,
            "by": _column_or_levels,
            "shared": values.flag,
        },
        range(1, limits.MAX_TERMS),
    ),
    "gp": _Signature(
        "gp(a, b, g)",
        {"n": values.whole("n", MOST_CENTRES), "length_scales": values.one_or_several(values.number)},
        range(1, limits.MAX_TERMS),
    ),
    "poly": _Signature(
        "poly(x, 3), or poly(x, 2)*poly(z, 2) for two columns",
        {"degree": values.one_or_several(values.whole("The degree", limits.MAX_DEGREE)), "raw": values.flag},
        positional="degree",
    ),
    "season": _Signature(
        "season(x, 12) or season(date, '1y')",
        {
            "period": values.period,
            "n": values.whole("n", limits.MAX_HARMONICS),
            "drift": values.flag,
            "step": values.period,
            "by": _column_or_levels,
            "shared": values.flag,
        },
        positional="period",
    ),
    "trend": _Signature(
        "trend(t) or trend(date, damping='3y')",
        {"damping": values.period, "step": values.period, "by": _column_or_levels, "shared": values.flag},
    ),
    "offset": _Signature("offset(z)", {}),
    **{
        name: _Signature(
            f"{name}(g) or C(g, ref='b')", {"ref": values.level, "levels": values.several(values.level)}
        )
        for name in ("C", "factor", "as.factor")
    },
    "relevel": _Signature("relevel(g, ref='b')", {"ref": _quoted_level}, positional="ref"),
}


def arithmetic(tokens: Tokens) -> Factor:
    return Factor("", (Expression.from_tokens(tokens),), tokens[0])


def call(tokens: Tokens, arguments: list[Tokens]) -> Factor:
    """The factor for a function's name and its bracket, whose items are `arguments`."""
    head = tokens[0]
    if head.value in FUNCTIONS or head.value in ("dummy", "is.na"):
        return arithmetic(tokens)
    if head.value not in _SIGNATURES:
        known = f"Terms are made with {', '.join(_SIGNATURES)}, and arithmetic with {', '.join(FUNCTIONS)}."
        advice = foreign.FUNCTIONS.get(head.value, f"{known} A name such as `dose (mg)` needs backticks.")
        raise head.error(f"Unknown function {head.value[:60]}()", advice)
    signature = _SIGNATURES[head.value]
    inputs, given = _sort_arguments(head, signature, arguments)
    options, by = [], None
    for name, (prefix, argument) in given.items():
        value = signature.keywords[name](argument)
        if name == "by":
            by = value
        options.append(
            _by_option(value) if name == "by" else Option(name, value, prefix + values.tidy(argument))
        )
    factor = Factor(head.value, (), head, tuple(options), by)
    kinds = factor.option("bs")
    if kinds == "re" or (isinstance(kinds, tuple) and "re" in kinds):
        if head.value != "s" or kinds != "re":
            raise head.error("Only s() takes bs='re'", "Write s(x, by=g, shared=TRUE), or (x | g).")
        parts = tuple(map(_column_or_levels, inputs))
        return replace(factor, inputs=tuple(part.inputs[0] for part in parts), parts=parts)
    if head.value == "gp":
        parts = tuple(map(_column_or_levels, inputs))
        return replace(factor, inputs=tuple(part.inputs[0] for part in parts), parts=parts)
    if factor.is_levels:
        # relevel(factor(g), "b") is relevel(g, "b"), with any order that the inner call gives.
        inner = _column_or_levels(inputs[0])
        kept = [o for o in inner.options if o.name not in given]
        named = [
            o._replace(text=f"ref={values.tidy(given['ref'][1])}") if o.name == "ref" else o for o in options
        ]
        return Factor("C" if kept else head.value, inner.inputs, head, (*named, *kept))
    return replace(factor, inputs=tuple(map(Expression.from_tokens, inputs)))


def _sort_arguments(
    head: Token, signature: _Signature, arguments: list[Tokens]
) -> tuple[list[Tokens], dict[str, tuple[str, Tokens]]]:
    """The inputs, and for each option its written prefix ("k=") and its value's tokens."""
    inputs: list[Tokens] = []
    given: dict[str, tuple[str, Tokens]] = {}
    usage = f"Write it as {signature.usage}."
    for argument in arguments:
        first = argument[0]
        if len(argument) > 1 and first.kind == "name" and is_symbol(argument[1], "="):
            name = first.value
            if name not in signature.keywords:
                known = f"It takes {', '.join(signature.keywords)}." if signature.keywords else usage
                raise first.error(f"{head.value}() has no {name[:60]}=", foreign.KEYWORDS.get(name, known))
            if name in given or len(argument) == 2:
                raise first.error(f"{name}= needs exactly one value")
            given[name] = (f"{name}=", argument[2:])
            if name == "bs":
                # Advice on a basis that is not here matters more than that on its options.
                signature.keywords[name](argument[2:])
        elif inputs and signature.positional and not given:
            if head.value == "poly" and len(argument) == 1 and first.kind in ("name", "quoted"):
                raise first.error(f"The degree must be a number, not {first.value[:60]}", usage)
            given[signature.positional] = ("", argument)
        elif given or (inputs and len(argument) == 1 and first.kind == "number"):
            raise first.error("This argument needs a keyword", usage)
        else:
            inputs.append(argument)
    if len(inputs) not in signature.n_inputs:
        raise head.error(f"{head.value}() has the wrong number of columns, {len(inputs)}", usage)
    if head.value == "season" and "period" not in given:
        raise head.error("season() needs a period", usage)
    if head.value == "relevel" and "ref" not in given:
        raise head.error("relevel() needs a level", usage)
    return inputs, given
