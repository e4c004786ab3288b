"""The names, numbers, texts and symbols of which formulas and expressions are made."""

import math
import re
from typing import NamedTuple

from bayeslin.errors import InputError

# Names that stand for numbers, unless the table has such a column.
CONSTANTS = {"pi": math.pi, "TRUE": 1.0, "FALSE": 0.0}
FLAGS = dict.fromkeys(["True", "TRUE", "T"], True) | dict.fromkeys(["False", "FALSE", "F"], False)

# Any character beyond ASCII is a letter here: \w leaves out the marks that Thai or Hindi need.
_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_NAME = re.compile(rf"\.?{_LETTER}(?:[0-9.]|{_LETTER})*+")
_TOKEN = re.compile(
    rf"(?P<name>{_NAME.pattern})"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<quoted>`(?:[^`]|``)*+`)"
    r"""|(?P<string>'[^']*'|"[^"]*")"""
    r"|(?P<symbol>\*\*|//|%%|%in%|[<>=!]=|\S)"
)


_INSTEAD = {
    "%in%": 'In arithmetic, write g == "a" | g == "b".',
    **dict.fromkeys("[:", "Write a number or a column's name. A name with such a symbol needs backticks."),
    "$": "Name the column alone: x, not data$x. A name with a $ in it needs backticks.",
}


class Token(NamedTuple):
    kind: str  # name, quoted (in backticks), number, string or symbol
    value: str  # without its quotes
    start: int
    source: str

    def error(self, problem: str, advice: str = "") -> InputError:
        """An error that says where in the source this token is."""
        low, high = max(self.start - 60, 0), self.start + 60
        excerpt = "…" * (low > 0) + self.source[low:high] + "…" * (high < len(self.source))
        return InputError(f"{problem} (character {self.start + 1} of {excerpt!r}). {advice}".rstrip())

    def unexpected(self) -> InputError:
        advice = "Put a column name with spaces or symbols in backticks: `dose (mg)`."
        if self.kind == "symbol" and self.value in "`'\"":
            return self.error(f"This {self.value} is never closed")
        if self.kind == "symbol":
            advice = _INSTEAD.get(self.value, advice)
        return self.error(f"Unexpected {self.value[:60]!r}", advice)


def tokenize(text: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, value = str(match.lastgroup), match.group()
        if kind == "quoted":
            value = value[1:-1].replace("``", "`")
        elif kind == "string":
            value = value[1:-1]
        tokens.append(Token(kind, value, match.start(), text))
    return tokens


def quote(name: str) -> str:
    """The text of the expression that is just this column."""
    return name if name not in CONSTANTS and _NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def number_text(value: float) -> str:
    """The shortest text that reads back as `value`."""
    return repr(float(value)).removesuffix(".0")


def quote_text(text: str) -> str:
    """Text between quotation marks that it does not hold."""
    return f'"{text}"' if "'" in text else f"'{text}'"
