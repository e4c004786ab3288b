"""Arithmetic on named columns. The text is parsed and looked up in a fixed table, and never run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.compiler import Compiler, Measure, Step, constant, is_constant, run
from bayeslin.data.functions import CALENDAR, SUMMARIES
from bayeslin.data.labels import Labels
from bayeslin.data.tokens import CONSTANTS, Token, number_text, quote, tokenize
from bayeslin.errors import InputError

__all__ = ["Expression", "Token", "constant", "number_text", "quote", "tokenize"]


@dataclass(frozen=True)
class Expression:
    """A number for each row, computed from columns. Two expressions with one text are equal."""

    text: str
    columns: tuple[str, ...] = field(compare=False, repr=False)
    # Its degree in each factor, by that one's text: (x - 1)*log(z)**2 has 1 in x, and 2 in log(z).
    powers: dict[str, int] = field(compare=False, repr=False)
    program: tuple[Step, ...] = field(compare=False, repr=False)

    @staticmethod
    @lru_cache(maxsize=16_384)
    def parse(text: str) -> "Expression":
        tokens = tokenize(text)
        if not tokens:
            raise InputError("The expression is empty. Name a column.")
        return Expression.from_tokens(tokens)

    @staticmethod
    def from_tokens(tokens: Sequence[Token]) -> "Expression":
        if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
            return Expression.column(tokens[0].value)
        part = Compiler(tokens).compile()
        if not part.columns and any(map(is_constant, tokens)):
            # With no other column beside it, as in log(pi), pi can only be a column.
            part = Compiler([t._replace(kind="quoted") if is_constant(t) else t for t in tokens]).compile()
        if not part.columns:
            raise tokens[0].error(f"{part.text} uses no column", "A name such as `2024` needs backticks.")
        return Expression(part.text, part.columns, part.powers, part.program)

    @staticmethod
    def column(name: str) -> "Expression":
        return Expression(quote(name), (name,), {quote(name): 1}, (("column", name),))

    @property
    def name(self) -> str | None:
        """The column, if the expression is nothing more."""
        return self.columns[0] if self.program[0][0] == "column" and len(self.program) == 1 else None

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns that are compared with text, as in g == "a". `evaluate` needs their `Labels`."""
        return tuple(dict.fromkeys(value[0] for action, value in self.program if action == "level"))

    @property
    def number_columns(self) -> tuple[str, ...]:
        """The columns that are used as numbers."""
        return tuple(dict.fromkeys(value for action, value in self.program if action == "column"))

    @property
    def gap_columns(self) -> tuple[str, ...]:
        """The columns that are given to is.na()."""
        return tuple(value for action, value in self.program if action == "gap")

    @property
    def dates(self) -> tuple[str, ...]:
        """The columns that are given as they are to year(), month() and the like."""
        pairs = zip(self.program, self.program[1:], strict=False)
        return tuple(a[1] for a, b in pairs if a[0] == "column" and b[0] == "apply" and b[1] in CALENDAR)

    @property
    def uses_calendar(self) -> bool:
        """Whether its value depends on the time zone."""
        return any(action == "apply" and value in CALENDAR for action, value in self.program)

    @property
    def log_of(self) -> "Expression | None":
        """y, if the expression is log(y)."""
        return (
            Expression.parse(self.text.removeprefix("log")) if self.program[-1] == ("apply", "log") else None
        )

    def rename(self, names: Mapping[str, str]) -> "Expression":
        """The same arithmetic on other columns. With "pi" among the keys, the constant is a column too."""
        hidden = any(name in names and name in self.text for name in CONSTANTS)
        if all(names.get(c, c) == c for c in self.columns) and not hidden:
            return self
        tokens = tokenize(self.text)
        for i, token in enumerate(tokens):
            called = i + 1 < len(tokens) and tokens[i + 1][:2] in (("symbol", "("), ("symbol", "="))
            if token.kind in ("name", "quoted") and token.value in names and not called:
                tokens[i] = token._replace(kind="quoted", value=names[token.value])
        return Expression.from_tokens(tokens)

    def frozen(self, measure: Measure) -> "Expression":
        """With numbers for what mean(), sd() and scale() take from all the rows."""
        if not any(action == "apply" and value in SUMMARIES for action, value in self.program):
            return self
        return Expression.parse(Compiler(tokenize(self.text), measure).compile().text)

    def evaluate(self, columns: Mapping[str, Array | Labels], zone: str = "UTC") -> Array:
        """The value in each row. NaN and inf pass through silently, and a bare column is not copied.

        Calendar functions, such as weekday(), read the clocks of `zone`.
        """
        if (name := self.name) is not None:
            return np.asarray(columns[name], dtype=np.float64)
        return run(self.program, columns, zone)
