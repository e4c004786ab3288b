"""The terms that `auto` may choose from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations
from typing import TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.data.durations import CYCLES
from bayeslin.data.expression import Expression, number_text
from bayeslin.selection.automatic.columns import Predictor, ranks_of

# Groups past this many levels in all are left to the sparse solver, and take no part in interactions.
_MOST_LEVELS = 200
_MOST_INTERACTION_COLUMNS = 150
# Of the pairs whose score test reaches this many sds, the best so many have their evidence worked out.
_LEAST_PROMISE, _MOST_PAIRS = 2.0, 10
# The log prior odds against reading numbers as the codes of groups, and against gaps that tell of the target.
_CODES_COST, _GAPS_COST = 6.0, 2.0
# Those against a column that must be kept, which no evidence could outweigh.
_KEPT_COST = -1e6

Slot: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class MenuTerm:
    """A model has at most one term in each slot, and a term of higher rank replaces a simpler one."""

    text: str
    slot: Slot
    # The log of its prior odds against, which keeps many candidates from yielding false finds.
    cost: float = 0.0
    # What is left of it without its bends.
    plain: "MenuTerm | None" = None
    # 0 for a plain effect, 1 for a smooth or a group, and 2 for a finer smooth.
    rank: int = 0
    # The main effects that must be in a model with it.
    needs: tuple["MenuTerm", ...] = ()


Selection: TypeAlias = dict[Slot, MenuTerm]


def _crowding(n_columns: int) -> float:
    """The log prior odds against each column, which rise once there are many."""
    return math.log(max(1, n_columns / 10))


def search_dof(n_columns: int, n_left_out: int) -> float:
    """The degrees of freedom that choosing among useless columns spends, judged by how many were left out.

    A column stays if |z| is over about t. That costs E[z²; |z| > t] − P(|z| > t) = 2tφ(t) for each.
    """
    t = math.sqrt(2 * (1 + _crowding(n_columns)))
    return n_left_out / math.erf(t / math.sqrt(2)) * t * math.sqrt(2 / math.pi) * math.exp(-t * t / 2)


def _may_be_coded(column: Predictor) -> bool:
    """Whether a column of numbers may really be the codes of groups."""
    values = column.values
    whole = column.kind == "number" and bool((values == np.rint(values)).all())
    return whole and 3 <= column.distinct <= len(values) / 2


def _logged(column: Predictor) -> Predictor:
    if column.log is None:
        return column
    expression = Expression.parse(column.log)
    return replace(
        column, text=expression.text, values=expression.evaluate({expression.columns[0]: column.values})
    )


def _group(column: Predictor, cost: float) -> MenuTerm:
    return MenuTerm(f"(1 | {column.text})", (column.text, "levels"), cost, rank=1)


def _is_pooled(column: Predictor) -> bool:
    return column.kind == "text" and (column.distinct > 2 or column.is_coded)


def _bends(column: Predictor) -> bool:
    """A date gets no spline, which would carry its last bend into the future."""
    return column.kind == "number" and column.distinct > 2


@dataclass(frozen=True, eq=False)
class Menu:
    columns: Sequence[Predictor]
    # The log prior odds on a column's simplest term.
    lenience: float = 0.25
    # Those against a curve. Without them, one table of pure noise in four would get one.
    curve_cost: float = 2.0

    def logged(self) -> "Menu":
        """With skewed columns replaced by their logarithms."""
        return replace(self, columns=[_logged(column) for column in self.columns])

    def main(self, column: Predictor) -> MenuTerm:
        """A column's simplest term. A doubtful one is kept, since its prior shrinks it anyway."""
        usual = _crowding(len(self.columns)) - self.lenience + _GAPS_COST * column.marks_gaps
        cost = _KEPT_COST if column.kept else usual
        return _group(column, cost) if _is_pooled(column) else MenuTerm(column.text, (column.text,), cost)

    @cached_property
    def narrow(self) -> list[Predictor]:
        """The columns for the dense solver: all but the largest groups."""
        groups = sorted(filter(_is_pooled, self.columns), key=lambda column: column.distinct)
        totals = accumulate(group.distinct for group in groups)
        large = [g for g, total in zip(groups, totals, strict=True) if total > _MOST_LEVELS]
        return [column for column in self.columns if column.distinct > 1 and column not in large]

    def mains(self) -> list[MenuTerm]:
        return [self.main(column) for column in self.narrow]

    def large_groups(self, residuals: Array) -> Iterator[MenuTerm]:
        """Groups of many levels whose residuals differ by more than chance would make them."""
        for column in self.columns:
            codes = column.distinct > _MOST_LEVELS and _may_be_coded(column)
            if codes or (_is_pooled(column) and column not in self.narrow):
                cost = _CODES_COST * codes
                if _clustering(column, residuals) > 1 + cost / 2 or (column.kept and not codes):
                    yield _group(column, _KEPT_COST if column.kept else cost)

    def singles(self) -> Iterator[MenuTerm]:
        """Every term of one column."""
        for column in self.narrow:
            x, main = column.text, self.main(column)
            yield main
            if _bends(column):
                size = "" if column.distinct >= 17 else f", k={column.distinct + 2}"
                smooth = MenuTerm(f"s({x}{size})", main.slot, main.cost + self.curve_cost, main, rank=1)
                yield smooth
                if column.distinct >= 100:
                    yield replace(smooth, text=f"s({x}, k=50)", cost=smooth.cost + 3, rank=2)
            if _may_be_coded(column) and column.distinct <= _MOST_LEVELS:
                yield _group(column, _crowding(len(self.columns)) + _CODES_COST)
            if column.kind == "date":
                times = np.unique(column.values)
                for period, days in CYCLES.items():
                    if np.median(np.diff(times)) < days / 3 and times[-1] - times[0] >= 1.5 * days:
                        size = ", n=3" * (period == "1w")
                        yield MenuTerm(f"season({x}, '{period}'{size})", (x, period), rank=1)

    def pairs(self, terms: Selection, residuals: Array) -> Iterator[MenuTerm]:
        """The interactions of the most promising pairs of columns."""
        columns = [column for column in self.narrow if column.kind != "date"]
        if not (pairs := list(combinations(range(len(columns)), 2))):
            return
        cost, promise = math.log(2 * len(pairs)), _promise(columns, residuals)
        pairs = sorted(sorted(pairs, key=lambda pair: -promise[pair])[:_MOST_PAIRS])
        pairs = [pair for pair in pairs if promise[pair] > _LEAST_PROMISE]
        for i, j in pairs:
            a, b = columns[i], columns[j]
            # Codes that the model has taken for groups interact as groups.
            a, b = (replace(c, kind="text") if (c.text, "levels") in terms else c for c in (a, b))
            yield from self._interactions(a, b, cost)
            if (a.kind, b.kind) != (columns[i].kind, columns[j].kind):
                yield from self._interactions(columns[i], columns[j], cost)

    def _interactions(self, a: Predictor, b: Predictor, cost: float) -> Iterator[MenuTerm]:
        a, b = sorted((a, b), key=lambda column: (_is_pooled(column), not _bends(column)))
        x, z, needs = a.text, b.text, (self.main(a), self.main(b))
        if not _is_pooled(b):
            product = MenuTerm(f"{x}:{z}", (x, z, "pair"), cost, needs=needs)
            yield product
            curved = replace(product, plain=product, rank=1)
            if _bends(b):
                yield replace(curved, text=f"te({x}, {z}, k=5)")
                if min(a.distinct, b.distinct) >= 10:
                    yield replace(curved, text=f"te({x}, {z}, k=9)", cost=cost + 3, rank=2)
            elif _bends(a):
                yield replace(curved, text=f"s({x}, k=10, by={z if b.kind == 'text' else f'C({z})'})")
            return
        slot = (x, z, "by group")
        if not _bends(a):
            if a.distinct * b.distinct <= _MOST_INTERACTION_COLUMNS:
                yield MenuTerm(f"(1 | {x}:{z})", slot, cost, rank=1, needs=needs)
            return
        # Slopes are independent of intercepts, so they must pivot in the midst of the data.
        pivot = _round_middle(a.values)
        centred = f"I({x} {'-+'[int(pivot < 0)]} {number_text(abs(pivot))})" if pivot else x
        yield MenuTerm(f"(0 + {centred} | {z})", slot, cost, rank=1, needs=needs)
        if 6 * b.distinct <= _MOST_INTERACTION_COLUMNS:
            yield MenuTerm(f"(0 + s({x}, k=6) | {z})", (x, z, "curves"), cost, rank=1, needs=needs)


def _round_middle(values: Array) -> float:
    """The median, to the nearest power of ten below the values' sd."""
    digits = -math.floor(math.log10(values.std()))
    return round(float(np.median(values)), digits) + 0.0


def _clustering(column: Predictor, residuals: Array) -> float:
    """A standardised score test: the sum of the products of residuals that share a level, over its sd."""
    codes, squares = np.unique(column.values, return_inverse=True)[1], residuals**2
    products = (np.bincount(codes, residuals) ** 2).sum() - squares.sum()
    variance = 2 * ((np.bincount(codes, squares) ** 2).sum() - squares @ squares)
    return float(products / math.sqrt(variance)) if variance > 0 else 0.0


def _promise(columns: Sequence[Predictor], residuals: Array) -> Array:
    """For each pair of columns, a standardised score test of simple products against the residuals."""
    features, owners = [], []
    for i, column in enumerate(columns):
        _, codes, sizes = np.unique(column.values, return_inverse=True, return_counts=True)
        if _bends(column):
            ranks = ranks_of(column.values)
            own = [ranks, ranks**2]
        else:
            own = [codes == level for level in np.argsort(-sizes, kind="stable")[: min(len(sizes) - 1, 6)]]
        features += own
        owners += [i] * len(own)
    values = np.array(features, float)
    values -= values.mean(axis=1, keepdims=True)
    squares = values**2
    scores = ((values * residuals) @ values.T) ** 2 / ((squares * residuals**2) @ squares.T + 1e-300)
    members = (np.array(owners)[:, None] == np.arange(len(columns))).astype(float)
    counts = np.outer(members.sum(axis=0), members.sum(axis=0))
    return np.asarray((members.T @ scores @ members - counts) / np.sqrt(counts))
