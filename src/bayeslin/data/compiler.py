"""Tokens become a postfix program, whose operations are looked up in a fixed table."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.functions import CALENDAR, FUNCTIONS, INSTEAD, OPERATIONS, SUMMARIES
from bayeslin.data.labels import Labels, level_name
from bayeslin.data.tokens import CONSTANTS, FLAGS, Token, number_text, quote, tokenize
from bayeslin.errors import InputError

MAX_TOKENS = 2_000
MAX_DEPTH = 200
MAX_POWER = 100

# What `ast` is given for the operators that Python spells in another way, or ranks in another order than R.
_SYNONYMS = {"^": "**", "%%": "@", "&": "and", "|": "or", "!": "not"}

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_OPERATORS: dict[type[ast.AST], tuple[str, int]] = {
    ast.Or: ("|", _OR),
    ast.And: ("&", _AND),
    ast.Lt: ("<", _COMPARISON),
    ast.LtE: ("<=", _COMPARISON),
    ast.Gt: (">", _COMPARISON),
    ast.GtE: (">=", _COMPARISON),
    ast.Eq: ("==", _COMPARISON),
    ast.NotEq: ("!=", _COMPARISON),
    ast.Add: ("+", _SUM),
    ast.Sub: ("-", _SUM),
    ast.Mult: ("*", _PRODUCT),
    ast.Div: ("/", _PRODUCT),
    ast.FloorDiv: ("//", _PRODUCT),
    ast.Mod: ("%", _PRODUCT),
    ast.MatMult: ("%", _PRODUCT),
    ast.Pow: ("**", _POWER),
}
_SYMBOLS = {"(", ")", ","} | {symbol for symbol, _ in _OPERATORS.values()}
_NO_KEYWORDS = "Compare with ==. The only keywords are log's base=, and scale's center= and scale=."
_NO_VARIABLES = "Write the number itself: a formula cannot read variables."
# Each token takes this many characters of the text given to `ast`, so an offset names its token.
_WIDTH = 4

# One step of a postfix program: push a column, a number, or whether a column has a level or a gap; or apply
# an operation to the stack.
Step: TypeAlias = tuple[Literal["column", "number", "level", "gap", "apply"], Any]
# Gives the count, the mean and the sum of squared deviations of an expression's text, over a table's rows.
Measure: TypeAlias = Callable[[str], tuple[float, float, float]]


def constant(tokens: Sequence[Token]) -> float:
    """The value of arithmetic on numbers alone, such as 365.25/7 or 2*pi."""
    part = Compiler(tokens).compile()
    if part.columns:
        raise tokens[0].error(f"Expected a number, not {part.text}", _NO_VARIABLES)
    value = float(run(part.program, {}))
    if not math.isfinite(value):
        raise tokens[0].error(f"{part.text} is not a finite number")
    return value


def gap_of(column: str) -> str:
    """The expression that is 1 where the column is missing. `run` looks its values up under this text."""
    return f"is.na({quote(column)})"


def is_constant(token: Token) -> bool:
    return token.kind == "name" and token.value in CONSTANTS


def run(program: Sequence[Step], columns: Mapping[str, Array | Labels], zone: str = "UTC") -> Array:
    stack: list[Array] = []
    with np.errstate(all="ignore"):
        for action, value in program:
            if action == "apply":
                apply, n, _ = OPERATIONS[value]
                stack[-n:] = [apply(stack[-1], zone) if value in CALENDAR else apply(*stack[-n:])]
            elif action == "gap":
                stack.append(np.asarray(columns[gap_of(value)]))
            elif action == "level":
                stack.append(_has_level(columns[value[0]], *value))
            else:
                stack.append(np.asarray(columns[value] if action == "column" else value, dtype=np.float64))
    return stack[0]


def _has_level(labels: Array | Labels, name: str, level: str) -> Array:
    if not isinstance(labels, Labels):
        raise InputError(f"Column {name!r} holds no text, so it cannot be compared with {level!r}.")
    return np.append(labels.levels.astype(str) == level, np.nan)[labels.codes]


def _remainder_first(node: ast.expr) -> ast.expr:
    """a*b %% c regrouped as a*(b %% c), since R's %% binds more tightly than * and /."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)):
        return node
    # A left side in parentheses starts after the whole does.
    left = _remainder_first(node.left) if node.left.col_offset == node.col_offset else None
    if not (isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mult | ast.Div | ast.FloorDiv | ast.Mod)):
        return node
    remainder = ast.copy_location(ast.BinOp(left.right, node.op, node.right), node)
    return ast.copy_location(ast.BinOp(left.left, left.op, remainder), node)


class _Compiled(NamedTuple):
    """A compiled subexpression. `powers` is empty for a constant."""

    text: str
    precedence: int
    program: tuple[Step, ...]
    powers: dict[str, int]

    @property
    def columns(self) -> tuple[str, ...]:
        names = (
            v[0] if action == "level" else v
            for action, v in self.program
            if action in ("column", "level", "gap")
        )
        return tuple(dict.fromkeys(names))

    def binding(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than `precedence`."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def _number(value: float) -> _Compiled:
    return _Compiled(number_text(value), _SIGN if value < 0 else _ATOM, (("number", float(value)),), {})


def _powers(operation: str, parts: Sequence[_Compiled]) -> dict[str, int] | None:
    """The result's degree in each of its factors, by their text. None if it is a factor of its own."""
    first, last = parts[0].powers, parts[-1].powers
    if not any(part.powers for part in parts) or operation in ("I", "negate", "scale", "scale by"):
        return first
    if (operation == "/" and not last) or (operation in ("+", "-") and not (first and last)):
        return first or last
    if operation == "*":
        return {name: first.get(name, 0) + last.get(name, 0) for name in first | last}
    if operation == "**" and not last:
        exponent = float(run(parts[-1].program, {}))
        if exponent > 0 and exponent.is_integer():
            return {name: power * int(exponent) for name, power in first.items()}
    return None


def only_multiplies(program: Sequence[Step]) -> bool:
    """Whether its steps are only products, quotients and powers."""
    return all(step[1] in ("I", "negate", "*", "/", "**") for step in program if step[0] == "apply")


@dataclass(frozen=True)
class Compiler:
    """`ast` sees only the shape of the text, with `_` for every name and number.

    So keywords and dots in names mean nothing to it, and it cannot fold two Unicode names into one.
    """

    tokens: Sequence[Token]
    measure: Measure | None = None

    def compile(self) -> _Compiled:
        if len(self.tokens) > MAX_TOKENS:
            raise self.tokens[0].error(
                f"An expression may hold {MAX_TOKENS:,} names, numbers and operators at most",
                "Compute it as a column of the table.",
            )
        shape = "".join(self._shape(token).ljust(_WIDTH) for token in self.tokens)
        try:
            return self._part(ast.parse(shape, mode="eval").body, 0)
        except SyntaxError as error:
            raise self._syntax_error(error) from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None

    def _shape(self, token: Token) -> str:
        if token.kind != "symbol":
            return "_"
        if token.value not in _SYMBOLS and token.value not in _SYNONYMS and token.value != "=":
            raise token.unexpected()
        return _SYNONYMS.get(token.value, token.value)

    def _syntax_error(self, error: SyntaxError) -> InputError:
        index = ((error.offset or 0) - 1) // _WIDTH
        if equals := next((token for token in self.tokens if token[:2] == ("symbol", "=")), None):
            return equals.error("Unexpected '='", _NO_KEYWORDS)
        if not 0 <= index < len(self.tokens):
            return self.tokens[-1].error("The expression ends too soon")
        if "too many nested" in error.msg:
            return self._too_deep()
        if "never closed" in error.msg:
            return self.tokens[index].error("This ( is never closed")
        # For two operands in a row, Python points at the first; the second is the surprise.
        if "comma" in error.msg:
            operands = [token.kind != "symbol" for token in self.tokens]
            later = range(index + 1, len(operands))
            index = next((i for i in later if operands[i] and operands[i - 1]), index)
        return self.tokens[index].unexpected()

    def _too_deep(self) -> InputError:
        return self.tokens[0].error(
            f"An expression may nest or chain {MAX_DEPTH} operations at most",
            "Compute it as a column of the table.",
        )

    def _part(self, node: ast.expr, depth: int) -> _Compiled:
        if depth > MAX_DEPTH:
            raise self._too_deep()
        token = self._token(node)
        match _remainder_first(node):
            case ast.Name():
                return self._operand(token)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._part(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                part = self._part(operand, depth + 1)
                return self._apply(token, "negate", [part], "-" + part.binding(_SIGN), _SIGN)
            case ast.UnaryOp(ast.Not(), operand):
                part = self._part(operand, depth + 1)
                return self._apply(token, "!", [part], "!" + part.binding(_ATOM), _NOT)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]) if any(
                map(self._is_text, [left, right])
            ):
                return self._level_test(left, right, isinstance(op, ast.Eq))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._binary(token, op, self._part(left, depth + 1), self._part(right, depth + 1))
            case ast.BoolOp(op, operands):
                return reduce(partial(self._binary, token, op), (self._part(o, depth + 1) for o in operands))
            case ast.Compare():
                raise token.error("Comparisons cannot be chained", "Join them with &, as in 0 < x & x < 1.")
            case ast.Call(ast.Name(), [column, level], []) if token.value == "dummy" and self._is_text(level):
                test = self._level_test(column, level, True)
                return self._apply(token, "I", [test], f"I({test.text})", _ATOM)
            case ast.Call(ast.Name(), [ast.Name() as column], []) if token[:2] == ("name", "is.na"):
                name = self._token(column).value
                return _Compiled(gap_of(name), _ATOM, (("gap", name),), {gap_of(name): 1})
            case ast.Call(ast.Name(), [values, *rest], keywords) if token[:2] == ("name", "scale"):
                given = dict(zip(("center", "scale", "more"), rest, strict=False))
                given |= {self._token(keyword).value: keyword.value for keyword in keywords}
                return self._scale(token, self._part(values, depth + 1), given, depth + 1)
            case ast.Call(ast.Name(), arguments, keywords) if token.kind == "name":
                if token.value not in FUNCTIONS:
                    advice = INSTEAD.get(token.value, f"Arithmetic has {', '.join(FUNCTIONS)}.")
                    raise token.error(f"Unknown function {token.value[:60]}()", advice)
                # Missing values are always left out of a mean, so R's na.rm= changes nothing.
                keywords = [
                    k for k in keywords if token.value not in SUMMARIES or self._token(k).value != "na.rm"
                ]
                if keywords and [token.value, *(self._token(k).value for k in keywords)] != ["log", "base"]:
                    raise self._token(keywords[0]).error("Unexpected '='", _NO_KEYWORDS)
                nodes = [*arguments, *(keyword.value for keyword in keywords)]
                return self._call(token, [self._part(argument, depth + 1) for argument in nodes])
        raise token.error("This is not arithmetic on columns", "Is an operator missing, or a comma astray?")

    def _token(self, node: ast.expr | ast.keyword) -> Token:
        return self.tokens[node.col_offset // _WIDTH]

    def _is_text(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._token(node).kind == "string"

    def _level_test(self, left: ast.expr, right: ast.expr, equal: bool) -> _Compiled:
        column, text = (right, left) if self._is_text(left) else (left, right)
        name, level = self._token(column), level_name(self._token(text).value)
        if not isinstance(column, ast.Name) or name.kind not in ("name", "quoted"):
            raise name.error("Only a column can be compared with text", 'Write it as in g == "a".')
        mark = "'" if '"' in level else '"'
        program: tuple[Step, ...] = (("level", (name.value, level)),)
        written = f"{quote(name.value)} {'==' if equal else '!='} {mark}{level}{mark}"
        return _Compiled(written, _COMPARISON, program if equal else (*program, ("apply", "!")), {written: 1})

    def _binary(self, token: Token, operator: ast.AST, a: _Compiled, b: _Compiled) -> _Compiled:
        symbol, level = _OPERATORS[type(operator)]
        sides = {_POWER: (_ATOM, _SIGN), _COMPARISON: (_SUM, _SUM)}.get(level, (level, level + 1))
        joint = f" {symbol} " if level <= _SUM else symbol
        return self._apply(token, symbol, [a, b], a.binding(sides[0]) + joint + b.binding(sides[1]), level)

    def _operand(self, token: Token) -> _Compiled:
        if token.kind == "string":
            raise token.error(
                f"Arithmetic cannot use the text {token.value[:60]!r}",
                'Quote a column name with backticks. Compare a column with text as in g == "a".',
            )
        if is_constant(token):
            return _Compiled(token.value, _ATOM, (("number", CONSTANTS[token.value]),), {})
        if token.kind != "number":
            return _Compiled(quote(token.value), _ATOM, (("column", token.value),), {quote(token.value): 1})
        value = float(token.value)
        if math.isinf(value):
            raise token.error("This number is too large for a float")
        return _number(value)

    def _call(self, token: Token, parts: list[_Compiled]) -> _Compiled:
        name, text = token.value, f"{token.value}({', '.join(part.text for part in parts)})"
        if name == "log" and len(parts) == 2:
            return self._apply(token, "log to a base", parts, text, _ATOM)
        if FUNCTIONS[name].folds and len(parts) > 2:
            return reduce(lambda a, b: self._apply(token, name, [a, b], text, _ATOM), parts)
        if len(parts) != FUNCTIONS[name].n_arguments:
            wanted = ("one argument", "two arguments", "three arguments")[FUNCTIONS[name].n_arguments - 1]
            raise token.error(f"{name}() takes {wanted}, not {len(parts)}")
        if name in SUMMARIES and self.measure:
            count, mean, squares = self.measure(parts[0].text)
            return _number(mean if name == "mean" else math.sqrt(squares / max(count - 1, 1)))
        return self._apply(token, name, parts, text, _ATOM)

    def _scale(self, token: Token, values: _Compiled, given: dict[str, ast.expr], depth: int) -> _Compiled:
        """As in R, `center` and `scale` are each TRUE to take it from the rows, FALSE, or a number."""
        if given.keys() - {"center", "scale"}:
            raise token.error("scale() takes a column, center= and scale=")
        known: dict[str, _Compiled] = {}
        for name, node in given.items():
            flag = FLAGS.get(self._token(node).value) if isinstance(node, ast.Name) else None
            if not flag:
                off = _number(name == "scale")._replace(text="FALSE")
                known[name] = self._part(node, depth) if flag is None else off
        if len(known) < 2 and self.measure:
            count, mean, squares = self.measure(values.text)
            centre = constant(tokenize(known.setdefault("center", _number(mean)).text))
            sd = math.sqrt((squares + count * (mean - centre) ** 2) / max(count - 1, 1))
            if "scale" not in known and sd <= 1e-14 * abs(mean):
                raise token.error(f"{values.text} does not vary, so it cannot be scaled", "Leave it out.")
            known.setdefault("scale", _number(sd))
        options = [f", {name}={known[name].text}" for name in ("center", "scale") if name in known]
        text = f"scale({values.text}{''.join(options)})"
        if len(known) < 2:
            return self._apply(token, "scale", [values], text, _ATOM)
        return self._apply(token, "scale by", [values, known["center"], known["scale"]], text, _ATOM)

    def _apply(
        self, token: Token, operation: str, parts: list[_Compiled], text: str, level: int
    ) -> _Compiled:
        program, powers = sum((part.program for part in parts), ()), _powers(operation, parts)
        if powers is None:
            powers = {text: 1}
        if max(powers.values(), default=0) > MAX_POWER and only_multiplies(program):
            raise token.error(f"A column may be raised to the power {MAX_POWER} at most")
        return _Compiled(text, level, (*program, ("apply", operation)), powers)
