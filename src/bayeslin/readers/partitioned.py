"""The table that every kind of data becomes: partitions in turn, read by one set of conventions."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, dropwhile
from typing import Any, TypeVar

from bayeslin.caching import cached_property
from bayeslin.data.labels import level_name
from bayeslin.data.table import Chunk, Kind, Location, Request
from bayeslin.data.zones import zone_of_offsets
from bayeslin.errors import InputError
from bayeslin.progress import with_progress
from bayeslin.readers.arrow import Column, ColumnType
from bayeslin.readers.converter import Converter, convert_batch
from bayeslin.readers.partition import SAMPLE_ROWS, Batch, Partition
from bayeslin.readers.spelling import (
    Spelling,
    decimal_evidence,
    has_values,
    judge_kind,
    settle_decimal,
    settle_order,
    zoned_times,
)
from bayeslin.threads import divided, thread_map, workers

T = TypeVar("T")

# Values that are converted at a time, over all columns. This bounds the memory of a pass.
BATCH_CELLS = 2**20
# Text is slow to convert and a fit reads it several times, so up to 128 MB of converted values are kept.
KEPT_CELLS = 2**24


class PartitionedTable:
    """A `Table` of the rows of `partitions`. The first names the columns; others may order them freely.

    `index` is the pandas index of the rows, if they have one. If these rows are part of a larger table,
    `inherited(position, kind)` gives the spelling that was settled for the whole.
    """

    kept_cells = KEPT_CELLS

    def __init__(
        self,
        partitions: Sequence[Partition],
        spelling: Spelling = Spelling(),  # noqa: B008
        index: Any = None,
        inherited: Callable[[int, Kind], Spelling | None] = lambda position, kind: None,
    ) -> None:
        self.partitions, self.header = partitions, partitions[0].header
        self.spelling, self.index, self._inherited = spelling, index, inherited
        self._types: dict[int, ColumnType] = {}
        self._kinds: dict[int, Kind] = {}
        self._spellings: dict[tuple[int, bool], Spelling] = {}
        self._kept: tuple[dict[Converter, int], list[Batch]] = {}, []

    @property
    def names(self) -> tuple[str, ...]:
        return self.header.variables

    @property
    def location(self) -> Location:
        return "files" if self.spelling.in_file else "memory"

    @property
    def n_rows(self) -> int:
        return sum(partition.n_rows for partition in self.partitions)

    def resolve(self, name: str) -> str:
        return self.header.names[self.header.position(name)]

    def kind(self, name: str) -> Kind:
        at = self.header.position(name)
        if at not in self._kinds:
            self._kinds[at] = self._type(at).kind or judge_kind(self._values(at), self.spelling)
        return self._kinds[at]

    def declared_levels(self, name: str) -> tuple[str, ...] | None:
        levels = self._type(self.header.position(name)).levels
        return levels and tuple(dict.fromkeys(filter(None, map(level_name, levels))))

    def zone(self, name: str) -> str | None:
        at = self.header.position(name)
        zones = {own.zone for own in self._types_by_partition(at)} - {None}
        if len(zones) > 1:
            raise InputError(
                f"Column {name!r} is in {' and '.join(sorted(map(str, zones)))} in different files, so its "
                "calendar is in doubt. Convert them to one zone."
            )
        if (declared := self._type(at)).zone or declared.kind not in (None, "text"):
            return declared.zone
        times: list[datetime] = []
        for column in self._values(at):
            times += zoned_times(column, self.spelling_of(at, "date"))
            if not times:
                return None
        if times and not (zone := zone_of_offsets(times)):
            raise InputError(
                f"The times in column {name!r} have offsets from UTC that belong to no one time zone, so "
                "their calendar is in doubt. Convert them to one zone, or remove the offsets."
            )
        return zone if times else None

    def chunks(self, requests: Sequence[Request], rows: int, zone: str = "UTC") -> Iterator[Chunk]:
        return chunks_of(self._shares(self.converters(requests, zone), rows, 1)[0], requests, rows)

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
        zone: str = "UTC",
    ) -> T:
        count = min(workers(), self.n_rows // rows) if threads and self.n_rows >= 2 * rows else 1
        shares = self._shares(self.converters(requests, zone), rows, count)
        return functools.reduce(merge, thread_map(lambda s: fold(chunks_of(s, requests, rows)), shares))

    def converters(self, requests: Sequence[Request], zone: str = "UTC") -> list[Converter]:
        """A converter for each request, with its column's spelling settled over the whole table."""
        found = [(self.header.position(name), kind) for name, kind in requests]
        return [
            Converter(self.header.names[at], kind, self.spelling_of(at, kind), zone) for at, kind in found
        ]

    def spelling_of(self, position: int, kind: Kind) -> Spelling:
        if kind == "text" or self._type(position).kind not in (None, "text"):
            return self.spelling
        if (key := (position, kind == "date")) not in self._spellings:
            self._spellings[key] = self._inherited(position, kind) or self._settled(position, kind)
        return self._spellings[key]

    def _settled(self, position: int, kind: Kind) -> Spelling:
        name, values = self.header.names[position], self._values(position)
        if kind == "date":
            return settle_order(name, self.spelling, values, lambda: self._neighbours)
        if len({partition.separator for partition in self.partitions} - {""}) < 2:
            return settle_decimal(self.spelling, values, lambda: self._marks_beside)
        # Other programs wrote these files. Unless they agree, each value must show its own decimal mark.
        files = (
            PartitionedTable([p], self.spelling._replace(semicolons=p.separator == ";"))
            for p in self.partitions
        )
        found = {file.spelling_of(file.header.position(name), kind).decimal for file in files}
        return self.spelling._replace(decimal=found.pop() if len(found) == 1 else None)

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        """The columns at these positions, as they are stored."""
        for partition in self.partitions:
            batches = partition.batches([self._position_in(partition, at) for at in positions], rows)
            yield from _lengthened(batches, rows) if partition.separator else batches

    def _position_in(self, partition: Partition, position: int) -> int:
        same = partition.header is self.header or partition.header.names == self.header.names
        return position if same else partition.header.position(self.header.names[position])

    def _types_by_partition(self, position: int) -> list[ColumnType]:
        having = [p for p in self.partitions if self.header.names[position] in p.header]
        return [p.column_type(self._position_in(p, position)) for p in having]

    def _type(self, position: int) -> ColumnType:
        """The partitions' common type. One in which the column is empty may have stored it as any type."""
        if position not in self._types:
            found = self._types_by_partition(position)
            kinds = {each.kind for each in found}
            self._types[position] = ColumnType(
                "text" if "text" in kinds else kinds.pop() if len(kinds) == 1 else None,
                next((each.zone for each in found if each.zone), None),
                tuple(level for each in found for level in each.levels or ()) or None,
            )
        return self._types[position]

    def _values(self, position: int) -> Iterator[Column]:
        """A sample of a column, and then all of it in batches, starting from the first that has a value."""
        rest = (batch.columns[0] for batch in self.batches([position], 64 * SAMPLE_ROWS))
        columns = chain([self.partitions[0].sample(position)], rest)
        return dropwhile(lambda column: not has_values(column, self.spelling), columns)

    @cached_property
    def _neighbours(self) -> list[Column]:
        """Samples of a file's numbers and dates, which one program wrote. A frame's columns tell nothing."""
        positions = range(len(self.header.names) if self.spelling.in_file else 0)
        samples = [self.partitions[0].sample(at) for at in positions if self._type(at).kind is None]
        return [sample for sample in samples if judge_kind([sample], self.spelling) != "text"]

    @cached_property
    def _marks_beside(self) -> set[str]:
        return {mark for column in self._neighbours if (mark := decimal_evidence(column)[0])}

    def _shares(self, converters: list[Converter], rows: int, count: int) -> Sequence[Iterable[Batch]]:
        """The converted rows, in at most `count` consecutive shares."""
        if (kept := self._kept_batches(converters)) is not None:
            return divided([part for batch in kept for part in batch.split(rows)], count)
        parts = [part for partition in self.partitions for part in partition.split(count)]
        shares = [converted(share, converters, rows) for share in divided(parts, count)]
        # The shares advance together, so the first one's progress is that of all.
        return [self._shown(shares[0], self.n_rows // len(shares)), *shares[1:]]

    def _kept_batches(self, converters: list[Converter]) -> list[Batch] | None:
        """All the converted rows, if they involve text and are few enough to keep."""
        places, batches = self._kept
        if converters and all(converter in places for converter in converters):
            order = [places[converter] for converter in converters]
            return [batch._replace(columns=[batch.columns[at] for at in order]) for batch in batches]
        stored = (self._type(self.header.position(converter.name)).kind for converter in converters)
        of_text = any(c.kind == "text" for c in converters) or any(kind in (None, "text") for kind in stored)
        if not of_text or self.n_rows * len(converters) > self.kept_cells:
            return None
        self._kept, batches, room = ({}, []), [], self.kept_cells // len(converters)
        for batch in self._shown(converted(self.partitions, converters, SAMPLE_ROWS), self.n_rows):
            batches.append(batch)
            if (room := room - batch.n_rows) < 0:  # The number of rows was only an estimate.
                self.kept_cells = 0
                return None
        self._kept = {converter: at for at, converter in enumerate(converters)}, batches
        return batches

    def _shown(self, batches: Iterator[Batch], n_rows: int) -> Iterator[Batch]:
        shown = with_progress(batches, "Reading rows", n_rows, lambda batch: batch.n_rows)
        return shown if self.spelling.in_file else batches


def converted(partitions: Sequence[Partition], converters: list[Converter], rows: int) -> Iterator[Batch]:
    """The partitions' rows as numbers and labels."""
    size = rows * max(1, BATCH_CELLS // (rows * max(1, len(converters))))
    for partition in partitions:
        positions = [partition.header.position(converter.name) for converter in converters]
        yield from partition.converted(positions, size, partial(convert_batch, converters))


def _lengthened(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Batches joined until they have `rows` rows. A block of text may have too few to be worth a step."""
    waiting: list[Batch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(each.n_rows for each in waiting) >= rows:
            yield Batch.joined(waiting)
            waiting = []
    if waiting:
        yield Batch.joined(waiting)


def chunks_of(batches: Iterable[Batch], requests: Sequence[Request], rows: int) -> Iterator[Chunk]:
    least = min(rows, max(SAMPLE_ROWS, BATCH_CELLS // max(1, 2 * len(requests)))) // 2
    for batch in _lengthened(batches, least):
        for n_rows, columns, locate in batch.split(rows):
            named = list(zip(requests, columns, strict=True))
            numbers = {name: column for (name, kind), column in named if kind != "text"}
            labels = {name: column for (name, kind), column in named if kind == "text"}
            yield Chunk(numbers, labels, n_rows, locate)
