"""The table's own columns at the checked rows: those that trial fits need, and those that the model ignores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks.axes import Axis
from bayeslin.data.expression import quote
from bayeslin.data.labels import Labels
from bayeslin.data.table import Request, Table
from bayeslin.data.zones import utc_offsets
from bayeslin.errors import InputError

# These bound the cost of reading columns that the model does not need.
_MOST_SEARCHED, _MOST_DATES, _MOST_GROUPINGS, _FIRST_ROWS = 200, 4, 12, 1000


@dataclass(frozen=True, eq=False)
class Columns:
    """Reads each column once. Rows are asked for by their positions in the table, among `positions`."""

    table: Table
    positions: Array
    zone: str
    # The columns that are not looked at for dates or groups: the target's, the weights and the counts.
    excluded: frozenset[str]
    _held: dict[str, Array | Labels] = field(default_factory=dict)

    def _read(self, names: Sequence[str]) -> None:
        requests = [Request(name, self.table.kind(name)) for name in names if name not in self._held]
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

    def values(self, names: Sequence[str], positions: Array) -> dict[str, Array | Labels]:
        """Labels for text, and numbers for the rest. Dates count days."""
        self._read(names)
        rows = np.searchsorted(self.positions, positions)
        return {name: self._held[name][rows] for name in names}

    def as_table(self, names: Sequence[str], positions: Array) -> dict[str, Any]:
        """A dict that `bl.fit` reads as it would these rows of the table itself."""
        import pyarrow as pa

        table: dict[str, Any] = {}
        for name, values in self.values(names, positions).items():
            if isinstance(values, Labels):
                codes = pa.array(values.codes, mask=values.codes < 0)
                table[name] = pa.DictionaryArray.from_arrays(codes, values.levels.astype(str), ordered=True)
            elif self.table.kind(name) == "date":
                # By the local clock, which calendar functions read.
                seconds = values * 86_400 + utc_offsets(values, self.zone)
                table[name] = np.round(seconds * 1e6).astype("datetime64[us]")
            elif self.table.kind(name) == "boolean":
                table[name] = pa.array(values == 1, mask=np.isnan(values))
            else:
                table[name] = values
        return table

    @cached_property
    def _dates_and_groupings(self) -> list[str]:
        """The columns of dates, and those of text or whole numbers, which may name groups or count time."""
        dates: list[str] = []
        groupings: list[str] = []
        for name in self.table.names[:_MOST_SEARCHED]:
            # The model does not need these columns, so a value that cannot be read is no reason to stop.
            with suppress(InputError):
                kind = None if name in self.excluded else self.table.kind(name)
                if kind == "date":
                    dates.append(name)
                elif len(groupings) < _MOST_GROUPINGS and (
                    kind == "text" or (kind == "number" and self._starts_whole(name))
                ):
                    groupings.append(name)
        names = dates[:_MOST_DATES] + groupings
        for some in [names, *([name] for name in names)]:
            with suppress(InputError):
                self._read(some)
        return [name for name in names if name in self._held]

    def _starts_whole(self, name: str) -> bool:
        first = next(self.table.chunks([Request(name, "number")], _FIRST_ROWS)).numbers[name]
        return bool(np.isfinite(first).any() and not (first != np.round(first))[np.isfinite(first)].any())

    def axes(self, positions: Array) -> list[Axis]:
        """An axis for each column of dates, text or whole numbers, whether or not the model reads it."""
        axes = []
        for name, values in self.values(self._dates_and_groupings, positions).items():
            if isinstance(values, Labels):
                axes.append(Axis("levels", np.where(values.codes < 0, np.nan, values.codes), quote(name)))
            else:
                kind = self.table.kind(name)
                finite = np.where(np.isfinite(values), values, np.nan)
                axes.append(Axis("date" if kind == "date" else "number", finite, quote(name)))
        return [axis for axis in axes if len(axis.distinct) > 1]
