"""The right-hand side of a formula as a tree.

sum      = product, with + or - between; 0 and 1 may stand for a product
product  = nest, with * or / between
nest     = cross %in% cross …
cross    = power : power …
power    = atom [^ number]
atom     = column | call | . | ( sum ) | ( sum | sum ) | ( sum || sum ) | Error( sum )
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from bayeslin.data.expression import Token
from bayeslin.formula import factors, limits, values
from bayeslin.formula.factors import Factor
from bayeslin.formula.values import Tokens, is_symbol


@dataclass(frozen=True)
class Dot:
    """Every column that has no other role."""


@dataclass(frozen=True)
class Addition:
    # Each part comes with its minus sign, if it is taken out.
    parts: tuple[tuple["Node", Token | None], ...]
    intercept: bool


@dataclass(frozen=True)
class Interaction:
    # Between each two parts is one of *, /, %in% and :, and they apply from left to right.
    operators: tuple[Token, ...]
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Power:
    base: "Node"
    order: int


@dataclass(frozen=True)
class Bar:
    effects: Addition
    groups: Addition
    # False for lme4's ||.
    correlated: bool


Node: TypeAlias = Factor | Dot | Addition | Interaction | Power | Bar

_ARITHMETIC = "Outside I(), operators combine terms. For arithmetic, write"


@dataclass
class Parser:
    """Reads from `position`, which follows the ~, to the end of the tokens."""

    tokens: Tokens
    position: int
    factors: list[Factor] = field(default_factory=list)
    has_dot: bool = False
    _depth: int = 0
    _after_bar: bool = False

    def parse(self) -> Addition:
        tree, _ = self._sum()
        # lme4's y ~ 1 | g. With more before the bar, R's packages disagree on what it means.
        if tree == Addition((), True) and self._accept("|"):
            self._after_bar = True
            tree = Addition(((Bar(tree, self._sum()[0], True), None),), True)
        if self.position < len(self.tokens):
            raise self._stray()
        return tree

    def _accept(self, *symbols: str) -> Token | None:
        if self.position < len(self.tokens):
            token = self.tokens[self.position]
            if token.value in symbols and token.kind == "symbol":
                self.position += 1
                return token
        return None

    def _peek(self) -> Token:
        if self.position == len(self.tokens):
            raise self.tokens[-1].error("The formula ends too soon", "For an intercept alone, write y ~ 1.")
        return self.tokens[self.position]

    def _stray(self) -> Exception:
        token = self._peek()
        if is_symbol(token, "|"):
            return token.error("Unexpected '|'", "A group term has its own parentheses and one bar: (1 | g).")
        if is_symbol(token, "~"):
            return token.error("A formula has only one ~")
        if token.kind == "symbol" and token.value in ("<", "<=", ">", ">=", "==", "!="):
            return token.error(f"Unexpected {token.value!r}", f"{_ARITHMETIC} I(x {token.value} 0).")
        return token.unexpected()

    def _sum(self) -> tuple[Addition, Token | None]:
        """The sum, and the last 0 or 1 in it."""
        parts: list[tuple[Node, Token | None]] = []
        intercept, constant = True, None
        while True:
            minus = self._accept("-")
            token = self._peek()
            if token.kind == "number" and token.value in ("0", "1"):
                self.position += 1
                intercept, constant = (token.value == "1") == (minus is None), token
            else:
                parts.append((self._chain(self._nest, "*", "/"), minus))
            if len(parts) > limits.MAX_TERMS:
                raise token.error(f"A formula may have {limits.MAX_TERMS:,} terms at most")
            if self._accept("-"):
                self.position -= 1
            elif not self._accept("+"):
                return Addition(tuple(parts), intercept), constant

    def _chain(self, operand: Callable[[], Node], *symbols: str) -> Node:
        parts, operators = [operand()], []
        while token := self._accept(*symbols):
            if len(parts) == limits.MAX_FACTORS:
                raise token.error(f"An interaction may have {limits.MAX_FACTORS} factors at most")
            operators.append(token)
            parts.append(operand())
        return Interaction(tuple(operators), tuple(parts)) if operators else parts[0]

    def _nest(self) -> Node:
        return self._chain(self._cross, "%in%")

    def _cross(self) -> Node:
        return self._chain(self._power, ":")

    def _power(self) -> Node:
        base = self._atom()
        caret = self._accept("^", "**")
        if caret is None:
            return base
        # R reads x^2 as x, which nobody means.
        if isinstance(base, Factor):
            raise caret.error(
                "A power of one term is that term", f"{_ARITHMETIC} I(x**2), or use poly(x, 2)."
            )
        order = values.whole("The order of interactions", limits.MAX_FACTORS)([self._peek()])
        if order == 0:
            raise caret.error("The order of interactions must be 1 or more")
        self.position += 1
        return Power(base, order)

    def _atom(self) -> Node:
        if bracket := self._accept("("):
            return self._parentheses(bracket)
        if self._accept("."):
            self.has_dot = True
            return Dot()
        token, start = self._peek(), self.position
        if token.kind == "number":
            raise token.error(
                f"The number {token.value[:60]} is not a term",
                f"{_ARITHMETIC} I(2*x). A name such as `2024` needs backticks.",
            )
        if token.kind not in ("name", "quoted"):
            raise self._stray()
        self.position += 1
        if token[:2] == ("name", "Error") and not self._after_bar and (bracket := self._accept("(")):
            # The strata of R's aov are groups.
            self._after_bar = True
            strata = self._parentheses(bracket)
            self._after_bar = False
            return Bar(Addition((), True), Addition(((strata, None),), True), True)
        if token.kind == "name" and self._accept("("):
            arguments, self.position = values.bracketed(self.tokens, start + 1)
            factor = factors.call(self.tokens[start : self.position], arguments)
        else:
            factor = factors.arithmetic([token])
        if self._after_bar and factor.function and not factor.is_levels:
            raise token.error(f"{factor.text} cannot name groups", "After the bar comes a column: (1 | g).")
        self.factors.append(factor)
        return factor

    def _parentheses(self, bracket: Token) -> Node:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise bracket.error(f"Parentheses may nest {limits.MAX_NESTING} deep at most")
        inner, constant = self._sum()
        node: Node = inner
        if not self._after_bar and self._accept("|"):
            correlated = not self._accept("|")
            self._after_bar = True
            groups, constant = self._sum()
            self._after_bar = False
            node = Bar(inner, groups, correlated)
            if not (inner.parts or inner.intercept):
                raise bracket.error("This group term has no effects", "Write (1 | g) or (0 + x | g).")
        elif len(inner.parts) == 1 and inner.parts[0][1] is None:
            node = inner.parts[0][0]
        if not self._accept(")"):
            raise (
                bracket.error("This ( is never closed")
                if self.position == len(self.tokens)
                else self._stray()
            )
        if constant:
            raise constant.error(
                f"{constant.value} has no meaning here",
                "Put it outside the parentheses, or before a bar: (1 | g).",
            )
        self._depth -= 1
        return node
