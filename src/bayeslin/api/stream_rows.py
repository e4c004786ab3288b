"""One row as a block. Plain values take a short cut; anything else is read, and refused, as a fit would."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin.api.rows import columns_of, input_rows, require_features, table_for, training_rows
from bayeslin.arrays import Array
from bayeslin.bases.linear import Linear
from bayeslin.data.block import Block, On
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression
from bayeslin.data.labels import Labels, level_name
from bayeslin.data.source import LARGEST, as_rows, read_all
from bayeslin.data.table import Request
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.readers.tables import is_table

NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_FIRST = np.zeros(1, np.intp)
# How many levels a reader remembers the look-up of.
_MOST_REMEMBERED = 10_000


def first_row(row: Any) -> Any:
    """The row in a form from which a basis can learn its width: a vector is one row, and not one column."""
    if is_table(row) and not isinstance(row, Mapping):
        return row
    if isinstance(row, Mapping):
        raise InputError("This model reads arrays, so a row is a list of numbers. For dicts, use a formula.")
    rows = as_rows(row)
    return rows[None] if rows.ndim == 1 and np.ndim(row) else rows


def input_shapes(setup: Setup, ranges: Mapping[On, tuple[Array, Array]]) -> dict[On, tuple[int, ...]]:
    """The shape of one row of each numeric input."""
    whole = ranges[None][0].shape if None in ranges else (_n_inputs(setup) or 1,)
    return {on: whole if on is None else () for on, levels in setup.inputs if not levels}


def _n_inputs(setup: Setup) -> int:
    return max(term.n_inputs or 0 for term in setup.basis.terms)


class RowReader:
    """Reads rows for a setup that knows the width of its input."""

    def __init__(self, setup: Setup) -> None:
        self._setup, reading = setup, setup.reading
        self._n_inputs = _n_inputs(setup)
        terms = [term for term in setup.basis.terms if term.width]
        linear = setup.noise.is_plain and all(type(term) is Linear for term in terms)
        self._plan = [(on, levels, Expression.parse(str(on))) for on, levels in setup.inputs if reading]
        self._numeric = [name for name, kind in reading.kinds.items() if kind == "number"] if reading else []
        self._remembered: dict[tuple[type, Any], Labels] = {}
        # Whether the working columns are the whole input array, or these entries of a dict.
        self.is_whole = linear and [term.inputs for term in terms] == [((None, False),)]
        self.names: list[str] | None = None
        names = [expression.name for _, _, expression in self._plan]
        if linear and reading and len(names) == setup.basis.width and set(names) <= set(self._numeric):
            self.names = [str(name) for name in names]
        self._has_roles = reading is not None and bool(reading.weights or reading.counts)
        self.target = Expression.parse(reading.target).name if reading and reading.target else None

    @property
    def is_plain(self) -> bool:
        """Whether the inputs are the working columns."""
        return self.is_whole or self.names is not None

    @property
    def is_direct(self) -> bool:
        """Whether, moreover, the target is modelled as it is and no column holds weights."""
        return self.is_plain and not (self._has_roles or self._setup.noise.parts)

    def to_predict(self, row: Any, weights: Any, noise: bool) -> Block | None:
        """None if there are several rows."""
        if weights is None and (block := self._quickly(row, None)) is not None:
            return block
        source = input_rows(self._setup, self._as_one(row), weights, noise)
        return read_all(source) if source.n_rows == 1 else None

    def to_learn(self, row: Any, y: Any, weights: Any, counts: Any) -> Block:
        """The block is empty if the row has a weight or count of zero."""
        target: Any = row.get(self.target) if y is None and type(row) is dict else y
        usable = (
            is_usable(target)
            and (target > 0 or not self._setup.noise.is_logged)
            and weights is counts is None
        )
        if usable and (block := self._quickly(row, np.array([target], float))) is not None:
            return block
        source = training_rows(self._setup, self._as_one(row), y, weights, counts)
        if source.n_rows != 1:
            raise InputError(
                f"learn takes one row, not {source.n_rows:,}. Loop over them, or use fit.update(rows)."
            )
        block = read_all(source)
        if block.n_dropped:
            raise InputError(f"{self._gap(row)} is missing (NaN) in this row, so the row was not learned.")
        for column in self._setup.fillable:
            if block.vector(gap_of(column)).any() and gap_of(column) not in self._setup.basis.names:
                raise InputError(
                    f"{column!r} is missing in this row and in no fitted one, so the row was not learned. "
                    "A stream cannot add an effect for it: use fit.update(rows)."
                )
        return block

    def _gap(self, row: Any) -> str:
        setup, table = self._setup, table_for(self._setup, self._as_one(row))
        assert setup.reading is not None
        for name in columns_of([on for on, _ in setup.inputs]):
            if next(iter(table.chunks([Request(name, "text")], 1))).labels[name].codes[0] < 0:
                return repr(name)
        return "The target, weight or count"

    def _as_one(self, row: Any) -> Any:
        """A vector is one row, unless the model reads a single column."""
        setup = self._setup
        if setup.reading is not None:
            return dict(row) if _is_record(row) else row
        if setup.features and _is_record(row):
            require_features(setup, list(dict(row)))
            row = [row[name] for name in setup.features]
        single = self._n_inputs == 1 or any(on is None and levels for on, levels in setup.inputs)
        rows = first_row(row)
        return rows[0] if single and isinstance(rows, np.ndarray) and np.ndim(row) == 1 else rows

    def _quickly(self, row: Any, y: Array | None) -> Block | None:
        if self._has_roles or self._setup.fillable:
            return None
        if self._setup.reading is None:
            return self._of_number(row, y) if type(row) in NUMBER_TYPES else None
        if type(row) is not dict:
            return None
        columns = {name: np.array([v], float) for name in self._numeric if is_usable(v := row.get(name))}
        numbers: dict[On, Array] = {}
        labels: dict[On, Labels] = {}
        for on, levels, expression in self._plan:
            if levels:
                if (level := self._level(row.get(expression.name))) is None:
                    return None
                labels[on] = level
            elif all(name in columns for name in expression.columns):
                numbers[on] = expression.evaluate(columns)
                if not is_usable(numbers[on][0]):
                    return None
            else:
                return None
        return Block(numbers, labels, 1, y, known_ranges={on: (v[0], v[0]) for on, v in numbers.items()})

    def _of_number(self, value: float, y: Array | None) -> Block | None:
        if self._n_inputs != 1 or self._setup.inputs != ((None, False),) or not is_usable(value):
            return None
        values = np.array([[value]], float)
        return Block({None: values}, {}, 1, y, known_ranges={None: (values[0], values[0])})

    def _level(self, value: Any) -> Labels | None:
        """The same object for the same level, which so keeps its place among the model's levels."""
        if not (isinstance(value, str) or type(value) in (int, np.int64)):
            return None
        key = type(value), value
        if key not in self._remembered:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = Labels.named(_FIRST, [level_name(str(value))])
        found = self._remembered[key]
        return found if found.codes[0] >= 0 else None


def is_usable(value: Any) -> bool:
    """Whether it is a plain number that a fit would take."""
    return type(value) in NUMBER_TYPES and bool(abs(value if type(value) is int else float(value)) < LARGEST)


def _is_record(row: Any) -> bool:
    """A dict, or a row of a pandas frame: a series with the columns as its index."""
    is_series = hasattr(row, "keys") and getattr(row, "ndim", 0) == 1
    return isinstance(row, Mapping) or (is_series and all(isinstance(key, str) for key in row.index))
