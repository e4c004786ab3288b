"""The table's own columns at the checked rows, for trial fits and for what the model ignores."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslin.api.rows import columns_of
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks.axes import Axis
from bayeslin.data.cells import Cells
from bayeslin.data.expression import Expression, quote
from bayeslin.data.labels import Labels
from bayeslin.data.table import Request, Table
from bayeslin.data.table_source import TableSource
from bayeslin.errors import InputError
from bayeslin.readers.arrow import Column, ColumnType, arrow_times
from bayeslin.readers.names import Header
from bayeslin.readers.partition import MemoryPartition
from bayeslin.readers.partitioned import PartitionedTable

# These bound the cost of reading columns that the model does not need.
_MOST_SEARCHED, _MOST_DATES, _MOST_GROUPINGS, _FIRST_ROWS = 200, 4, 12, 1000


@dataclass(frozen=True, eq=False)
class TableColumns:
    """Reads each column once. Rows are asked for by their positions in the table, among `positions`."""

    table: Table
    positions: Array
    zone: str
    # The columns that are not looked at for dates or groups: those that the model reads as they are.
    excluded: frozenset[str]
    _held: dict[str, Array | Labels] = field(default_factory=dict)

    @staticmethod
    def of(source: TableSource, positions: Array) -> "TableColumns":
        plain = [Expression.parse(str(on)).name for on, _ in source.inputs]
        read = map(source.table.resolve, [*columns_of(list(source.roles.values())), *filter(None, plain)])
        return TableColumns(source.table, positions, source.reading.zone, frozenset(read))

    def _read(self, names: Sequence[str]) -> list[str]:
        """Hold these columns, and return their names."""
        wanted = dict.fromkeys(map(self.table.resolve, names))
        requests = [Request(name, self.table.kind(name)) for name in wanted if name not in self._held]
        parts: dict[str, list[Any]] = {name: [] for name, _ in requests}
        start = 0
        for chunk in self.table.chunks(requests, 2**16, self.zone) if requests else ():
            low, high = np.searchsorted(self.positions, [start, start + chunk.n_rows])
            for name, kind in requests:
                column = chunk.labels[name] if kind == "text" else chunk.numbers[name]
                parts[name].append(column[self.positions[low:high] - start])
            start += chunk.n_rows
            if high == len(self.positions):
                break
        for name, kind in requests:
            self._held[name] = Labels.joined(parts[name]) if kind == "text" else np.concatenate(parts[name])
        return list(names)

    def values(self, names: Sequence[str], positions: Array) -> dict[str, Array | Labels]:
        """Labels for text, and numbers for the rest. Dates count days."""
        self._read(names)
        rows = np.searchsorted(self.positions, positions)
        return {name: self._held[self.table.resolve(name)][rows] for name in names}

    def as_table(self, names: Sequence[str], positions: Array) -> PartitionedTable:
        """These rows as a table in memory. Other columns than `names` are read if they are asked for."""
        self._read(names)
        table = self.table

        def column(at: int) -> Column:
            (values,) = self.values([table.names[at]], positions).values()
            if isinstance(values, Labels):
                levels = values.present()
                return Cells(values.positions(levels), levels.astype(str).tolist())
            return arrow_times(values, self.zone) if table.kind(table.names[at]) == "date" else values

        def declared(at: int) -> ColumnType:
            kind = table.kind(table.names[at])
            return ColumnType(
                kind, self.zone if kind == "date" else None, table.declared_levels(table.names[at])
            )

        rows = range(len(positions))
        return PartitionedTable([MemoryPartition(Header(list(table.names)), rows, column, declared=declared)])

    @cached_property
    def _dates_and_groupings(self) -> list[str]:
        """The columns of dates, and those of text or whole numbers, which may name groups or count time."""
        kinds = {}
        for name in self.table.names[:_MOST_SEARCHED]:
            # The model does not need these columns, so a value that cannot be read is no reason to stop.
            with suppress(InputError):
                kinds[name] = None if name in self.excluded else self.table.kind(name)
        whole = _readable(self._whole, [name for name in kinds if kinds[name] == "number"])
        dates = [name for name in kinds if kinds[name] == "date"][:_MOST_DATES]
        groupings = [name for name in kinds if kinds[name] == "text" or name in whole][:_MOST_GROUPINGS]
        return _readable(self._read, dates + groupings)

    def _whole(self, names: Sequence[str]) -> list[str]:
        """Those of these columns whose first rows hold only whole numbers."""
        chunks = self.table.chunks([Request(name, "number") for name in names], _FIRST_ROWS)
        first = next(chunks).numbers
        return [name for name in names if not (abs(first[name] - np.round(first[name])) > 0).any()]

    def axes(self, positions: Array) -> list[Axis]:
        """An axis for each column of dates, text or whole numbers that is not `excluded`."""
        axes = []
        for name, values in self.values(self._dates_and_groupings, positions).items():
            if isinstance(values, Labels):
                axes.append(Axis("levels", np.where(values.codes < 0, np.nan, values.codes), quote(name)))
            else:
                kind = self.table.kind(name)
                finite = np.where(np.isfinite(values), values, np.nan)
                axes.append(Axis("date" if kind == "date" else "number", finite, quote(name)))
        return [axis for axis in axes if len(axis.distinct) > 1]


def _readable(read: Callable[[Sequence[str]], list[str]], names: list[str]) -> list[str]:
    """What `read` returns for all the columns in one pass or, if that fails, for each that can be read."""
    try:
        return read(names) if names else []
    except InputError:
        return [found for name in names for found in _readable(read, [name])] if names[1:] else []
