"""The values of options such as k=20, span=(0, 1) and '1y', read from their tokens."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from bayeslin.data.durations import UNITS
from bayeslin.data.expression import constant
from bayeslin.data.labels import level_name
from bayeslin.data.tokens import FLAGS, Token, number_text, quote_text

Tokens: TypeAlias = Sequence[Token]
Reader: TypeAlias = Callable[[Tokens], Any]

_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
_UNIT_NAMES = ("year", "month", "week", "day", "hour", "minute", "second")
_DAYS = {
    spelling: days
    for name, (unit, days) in zip(_UNIT_NAMES, UNITS.items(), strict=True)
    for spelling in (unit, name, f"{name}s")
}
_DURATION = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]+)")


class Period(NamedTuple):
    length: float
    # Whether it was written with a unit of time, so that `length` is in days.
    dated: bool


def is_symbol(token: Token, symbol: str) -> bool:
    return token.value == symbol and token.kind == "symbol"


def bracketed(tokens: Tokens, start: int) -> tuple[list[Tokens], int]:
    """The comma-separated items in the bracket that opens at `start`, and the position after it."""
    items: list[Tokens] = []
    depth, first = 0, start + 1
    for i in range(start, len(tokens)):
        token = tokens[i]
        if token.kind != "symbol":
            continue
        depth += _BRACKETS.get(token.value, 0)
        if depth == 0:
            if tokens[start].value + token.value not in ("()", "[]"):
                raise token.unexpected()
            return [*items, tokens[first:i]] if first < i else items, i + 1
        if depth == 1 and token.value == ",":
            if first == i:
                raise token.error("A value is missing before this comma")
            items.append(tokens[first:i])
            first = i + 1
    raise tokens[start].error(f"This {tokens[start].value} is never closed")


def tidy(tokens: Tokens) -> str:
    """The text of a value that has been read, spaced and quoted in one way."""

    def spell(token: Token) -> str:
        if token.kind == "string":
            return quote_text(token.value)
        return str(FLAGS.get(token.value, ", " if token.value == "," else token.value))

    return "".join(map(spell, tokens))


def flag(tokens: Tokens) -> bool:
    if len(tokens) > 1 or tokens[0].kind != "name" or tokens[0].value not in FLAGS:
        raise tokens[0].error("Expected True or False")
    return FLAGS[tokens[0].value]


def number(tokens: Tokens) -> float:
    if tokens[0].kind == "string":
        raise tokens[0].error(f"Expected a number, not the text {tokens[0].value[:60]!r}")
    return constant(tokens)


def level(tokens: Tokens) -> str:
    """The name of a level, written as text, a number, TRUE or FALSE."""
    first = tokens[0]
    if len(tokens) == 1 and first.kind == "string":
        return level_name(first.value)
    if first.kind in ("name", "quoted") and first.value not in FLAGS:
        raise first.error("Expected a level", f"Put it in quotes: {quote_text(first.value[:60])}.")
    return str(flag(tokens)) if first.kind == "name" else number_text(number(tokens))


def whole(what: str, most: int) -> Reader:
    def read(tokens: Tokens) -> int:
        value = number(tokens)
        if not value.is_integer() or value < 0:
            raise tokens[0].error(f"{what} must be a whole number, not {value:g}")
        if value > most:
            raise tokens[0].error(f"{what} may be {most:,} at most, not {value:.12g}")
        return int(value)

    return read


def _items(tokens: Tokens) -> list[Tokens] | None:
    """The items of [a, b], (a, b) or R's c(a, b); None for anything else."""
    start = int(len(tokens) > 1 and tokens[0][:2] == ("name", "c"))
    if not (is_symbol(tokens[start], "(") or is_symbol(tokens[start], "[")):
        return None
    items, end = bracketed(tokens, start)
    only_grouping = len(items) == 1 and is_symbol(tokens[0], "(")
    return items if items and end == len(tokens) and not only_grouping else None


def several(item: Reader) -> Reader:
    def read(tokens: Tokens) -> tuple[Any, ...]:
        items = _items(tokens)
        if items is None:
            raise tokens[0].error("Expected a list, such as [0, 10]")
        return tuple(map(item, items))

    return read


def one_or_several(item: Reader) -> Reader:
    return lambda tokens: item(tokens) if _items(tokens) is None else several(item)(tokens)


def pair(tokens: Tokens) -> tuple[float, float]:
    items = _items(tokens)
    if items is None or len(items) != 2:
        raise tokens[0].error("Expected two numbers, such as (0, 10)")
    return number(items[0]), number(items[1])


def pairs(tokens: Tokens) -> Any:
    """One pair, or a list of them."""
    items = _items(tokens)
    return several(pair)(tokens) if items and _items(items[0]) else pair(tokens)


def period(tokens: Tokens) -> Period:
    if len(tokens) == 1 and tokens[0].kind == "string":
        match = _DURATION.fullmatch(tokens[0].value.strip().lower())
        if match and match[2] in _DAYS:
            return Period(float(match[1]) * _DAYS[match[2]], True)
    elif not (len(tokens) == 2 and tokens[0].kind == "number" and tokens[1].kind == "name"):
        return Period(number(tokens), False)
    raise tokens[0].error(
        f"Cannot read the period {tidy(tokens)[:60]}",
        "Write a number and one of the units y, mo, w, d, h, min or s, in quotes: '1y', '30min'.",
    )
