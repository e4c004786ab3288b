"""A factor is what `:` multiplies: a column, arithmetic on columns, or a call such as s(x, k=20)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bayeslin.data.expression import Expression, Token
from bayeslin.data.functions import FUNCTIONS
from bayeslin.formula import limits, values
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

    @property
    def text(self) -> str:
        if not self.function:
            return self.inputs[0].text
        arguments = [expression.text for expression in self.inputs] + [o.text for o in self.options]
        return f"{self.function}({', '.join(arguments)})"

    @property
    def is_levels(self) -> bool:
        return self.function in _LEVELS

    @property
    def is_plain(self) -> bool:
        """Whether it is a slope, a factor, or a polynomial of a given degree."""
        fixed_degree = any(
            option.name == "degree" and isinstance(option.value, int) for option in self.options
        )
        return not self.function or self.is_levels or fixed_degree

    def expressions(self) -> Iterator[Expression]:
        yield from self.inputs
        if self.by:
            yield from self.by.inputs

    def rename(self, names: Mapping[str, str]) -> "Factor":
        if all(expression.rename(names) is expression for expression in self.expressions()):
            return self
        by = self.by.rename(names) if self.by else None
        options = tuple(_by_option(by) if by and o.name == "by" else o for o in self.options)
        return replace(self, inputs=tuple(e.rename(names) for e in self.inputs), options=options, by=by)


class _Signature(NamedTuple):
    usage: str
    keywords: dict[str, Reader]
    n_inputs: range = range(1, 2)
    # The keyword that the argument after the input stands for.
    positional: str | None = None


def _by(tokens: Tokens) -> Factor:
    if tokens[0].kind == "name" and tokens[0].value in _LEVELS and len(tokens) > 1:
        arguments, end = values.bracketed(tokens, 1) if is_symbol(tokens[1], "(") else ([], 0)
        if len(arguments) == 1 and end == len(tokens):
            return Factor(tokens[0].value, (Expression.from_tokens(arguments[0]),), tokens[0])
    return arithmetic(tokens)


def _by_option(by: Factor) -> Option:
    return Option("by", None, f"by={by.text}")


_LEVELS = ("C", "factor", "as.factor")
_K = values.whole("k", limits.MAX_SPLINE_COLUMNS)
_SIGNATURES = {
    "s": _Signature(
        "s(x, k=20)",
        {
            "k": _K,
            "by": _by,
            "span": values.pair,
            "knots": values.several(values.number),
            "shared": values.flag,
        },
    ),
    "te": _Signature(
        "te(x, z, k=7)",
        {"k": values.one_or_several(_K), "by": _by, "span": values.pairs, "shared": values.flag},
        range(2, 5),
    ),
    "rbf": _Signature(
        "rbf(x, n=100)",
        {
            "n": values.whole("n", limits.MAX_CENTRES),
            "bandwidth": values.one_or_several(values.number),
            "span": values.pairs,
            "by": _by,
            "shared": values.flag,
        },
        range(1, limits.MAX_TERMS),
    ),
    "poly": _Signature(
        "poly(x, 3)",
        {"degree": values.one_or_several(values.whole("The degree", limits.MAX_DEGREE)), "raw": values.flag},
        positional="degree",
    ),
    "season": _Signature(
        "season(x, 12) or season(date, '1y')",
        {
            "period": values.period,
            "n": values.whole("n", limits.MAX_HARMONICS),
            "by": _by,
            "shared": values.flag,
        },
        positional="period",
    ),
    **{name: _Signature(f"{name}(g)", {}) for name in _LEVELS},
}

# What people bring from R, mgcv and patsy.
_FOREIGN_FUNCTIONS = {
    **dict.fromkeys(["bs", "ns", "cr", "lo"], "For a spline, write s(x)."),
    **dict.fromkeys(["ti", "t2"], "For a smooth of two columns, write te(x, z)."),
    **dict.fromkeys(["scale", "center", "standardize"], "Write x: default priors do not depend on units."),
    "offset": "Subtract the offset from the target: I(y - z) ~ x.",
    "Q": "Put the column's name in backticks.",
    "c": "For the levels of g, write C(g).",
}
_FOREIGN_KEYWORDS = {
    "bs": "s(x) is always a penalised cubic B-spline, so leave bs out. "
    "For bs='cc' write season(x, period), for bs='re' (1 | g), and for bs='gp' rbf(x).",
    **dict.fromkeys(["sp", "fx", "df"], "Smoothness is learned; k= sets the number of columns."),
}


def arithmetic(tokens: Tokens) -> Factor:
    return Factor("", (Expression.from_tokens(tokens),), tokens[0])


def call(tokens: Tokens, arguments: list[Tokens]) -> Factor:
    """The factor for a function's name and its bracket, whose items are `arguments`."""
    head = tokens[0]
    if head.value in FUNCTIONS:
        return arithmetic(tokens)
    if head.value not in _SIGNATURES:
        known = f"Terms are made with {', '.join(_SIGNATURES)}, and arithmetic with {', '.join(FUNCTIONS)}."
        advice = _FOREIGN_FUNCTIONS.get(head.value, f"{known} A name such as `dose (mg)` needs backticks.")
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
    return Factor(head.value, tuple(map(Expression.from_tokens, inputs)), head, tuple(options), by)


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
                raise first.error(f"{head.value}() has no {name[:60]}=", _FOREIGN_KEYWORDS.get(name, known))
            if name in given or len(argument) == 2:
                raise first.error(f"{name}= needs exactly one value")
            given[name] = (f"{name}=", argument[2:])
        elif inputs and signature.positional and not given:
            given[signature.positional] = ("", argument)
        elif given or (inputs and len(argument) == 1 and first.kind == "number"):
            raise first.error("This argument needs a keyword", usage)
        else:
            inputs.append(argument)
    if head.value == "s" and len(inputs) > 1:
        raise head.error("s() smooths one column", "For several together, write te(x, z) or rbf(x, z).")
    if len(inputs) not in signature.n_inputs:
        raise head.error(f"{head.value}() has the wrong number of columns, {len(inputs)}", usage)
    if head.value == "season" and "period" not in given:
        raise head.error("season() needs a period", usage)
    return inputs, given
