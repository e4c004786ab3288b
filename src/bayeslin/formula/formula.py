"""A formula as written, and as bound to the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from bayeslin.bases.sum import Sum
from bayeslin.data.expression import Expression, Token, tokenize
from bayeslin.data.table import Kind, Table
from bayeslin.data.tokens import CONSTANTS
from bayeslin.errors import InputError
from bayeslin.formula import limits
from bayeslin.formula.expansion import Expander, Term
from bayeslin.formula.factors import Factor
from bayeslin.formula.grammar import Addition, Parser
from bayeslin.formula.rows import ColumnSummaries
from bayeslin.formula.terms import BasisBuilder, require_numbers
from bayeslin.formula.values import is_symbol


@dataclass(frozen=True)
class BoundFormula:
    text: str  # with `.` written out
    target: str | None  # an expression's text; that of y for log(y); None for "~ x"
    log_target: bool
    basis: Sum
    kinds: dict[str, Kind]  # of every column used, by its name in the expressions


@dataclass(frozen=True)
class Formula:
    text: str
    columns: tuple[str, ...]  # those that it names, the target's first
    left: Expression | None = field(repr=False)
    right: Addition = field(repr=False)
    has_dot: bool = field(repr=False)
    tilde: Token = field(repr=False)

    def bind(self, table: Table, exclude: Sequence[str] = ()) -> BoundFormula:
        """The bases for this table. `.` leaves out the target's columns and those in `exclude`."""
        scope = _Scope(table, self.columns)
        left = self.left.rename(scope.spellings) if self.left else None
        targets = left.columns if left else ()
        dot, left_out = scope.dot([*targets, *exclude], self.tilde) if self.has_dot else ([], frozenset())
        terms = Expander(
            scope.key,
            dot,
            left_out,
            scope.are_plain,
            scope.have_several_columns,
            scope.is_categorical,
            scope.factors,
        ).terms(self.right)
        if not (terms or self.right.intercept):
            raise self.tilde.error("The formula has no terms", "For an intercept alone, write y ~ 1.")

        slots = [own for term in terms for slot in term for own in (*chain(*slot.effects), slot)]
        used = (scope.factors[key] for key in dict.fromkeys(slot.key for slot in slots))
        predictors = {name: f for f in used for expression in f.expressions() for name in expression.columns}
        kinds = {name: table.kind(name) for name in dict.fromkeys([*targets, *predictors])}
        if left:
            require_numbers(left, kinds, self.tilde, "the target")
            # One part of the target is a fair predictor, as in I(after - before) ~ before.
            if all(name in predictors for name in targets):
                raise predictors[targets[0]].token.error(
                    f"The target {left.text} is also on the right-hand side", "Take it out there."
                )

        builder = BasisBuilder(scope.factors, kinds, rows := ColumnSummaries(table))
        text = self.text
        if self.has_dot:
            parts = ["0"] * (not self.right.intercept) + [builder.written(term) for term in terms]
            text = _within_length(f"{left.text if left else ''} ~ {' + '.join(parts) or '1'}".strip())
        logged = left.log_of if left else None
        target = logged or left
        basis = builder.basis(terms, self.right.intercept)
        return BoundFormula(text, rows.frozen(target) if target else None, logged is not None, basis, kinds)


def parse(text: str) -> Formula:
    """Read "y ~ s(x) + g", or a one-sided "~ s(x)". No data are needed."""
    if not isinstance(text, str):
        raise InputError(f"A formula is text such as 'y ~ s(x) + g', not a {type(text).__name__}.")
    return _parse(_within_length(text).strip())


@lru_cache(maxsize=128)
def _parse(text: str) -> Formula:
    tokens = tokenize(text)
    tilde = next((i for i, token in enumerate(tokens) if is_symbol(token, "~")), None)
    if tilde is None:
        raise InputError(
            f"The formula {text[:120]!r} has no ~. Write the target, ~ and the terms: y ~ x + z."
        )
    left = Expression.from_tokens(tokens[:tilde]) if tilde else None
    parser = Parser(tokens, tilde + 1)
    right = parser.parse()
    expressions = ([left] if left else []) + [e for factor in parser.factors for e in factor.expressions()]
    columns = tuple(dict.fromkeys(name for expression in expressions for name in expression.columns))
    return Formula(text, columns, left, right, parser.has_dot, tokens[tilde])


def _within_length(text: str) -> str:
    if len(text) > limits.MAX_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters when written out, and may have "
            f"{limits.MAX_LENGTH:,} at most. Give very many columns to Model(Linear()) as an array."
        )
    return text


class _Scope:
    """Gives each column one spelling and each factor one key, so that duplicates are seen as such."""

    def __init__(self, table: Table, named: Sequence[str]) -> None:
        self._table = table
        # By the table's name for a column, the formula's first.
        self._first: dict[str, str] = {}
        names = [*named, *(name for name in CONSTANTS if name in table.names)]
        self.spellings = {name: self._first.setdefault(table.resolve(name), name) for name in names}
        self.factors: dict[str, Factor] = {}

    def dot(self, without: Sequence[str], token: Token) -> tuple[list[str], frozenset[str]]:
        """The keys of the columns that `.` stands for, and of the rest."""
        unwanted = {self._table.resolve(name) for name in without}
        keys, left_out = [], set()
        for name in self._table.names:
            column = Expression.column(self._first.get(name, name))
            if name in unwanted:
                left_out.add(column.text)
            else:
                keys.append(column.text)
                self.factors[column.text] = Factor("", (column,), token)
        return keys, frozenset(left_out)

    def key(self, factor: Factor) -> str:
        factor = factor.rename(self.spellings)
        on = factor.inputs[0]
        if factor.is_levels:
            key = on.text if self._is_text(on) else f"C({on.text})"
            key += repr(sorted(option[:2] for option in factor.options)) * bool(factor.options)
        elif factor.function:
            options = sorted((o.name, o.text if o.name == "by" else repr(o.value)) for o in factor.options)
            key = f"{factor.function}({[e.text for e in factor.inputs]}, {options})"
        else:
            key = on.text
        self.factors.setdefault(key, factor)
        return key

    def _is_text(self, expression: Expression) -> bool:
        return expression.name is not None and self._table.kind(expression.name) == "text"

    def is_categorical(self, factor: Factor) -> bool:
        return factor.is_levels or (not factor.function and self._is_text(factor.inputs[0]))

    def are_plain(self, term: Term) -> bool:
        """Whether the term's columns are slopes and contrasts, of a number that the formula fixes."""
        return all(self.factors[slot.key].is_plain and not slot.pooled for slot in term)

    def have_several_columns(self, terms: Sequence[Term]) -> bool:
        factors = [self.factors[slot.key] for term in terms for slot in term]
        return len(terms) > 1 or any(factor.function or self.is_categorical(factor) for factor in factors)
