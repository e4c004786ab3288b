"""What all tables share: names, kinds, and settling how each column of text is spelled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import dropwhile, islice
from typing import TypeVar

from bayeslin.data.cells import Cells, Raw
from bayeslin.data.names import Header
from bayeslin.data.reading import Locate, Reading
from bayeslin.data.spelling import Spelling, judge_kind, settle_decimal, settle_order
from bayeslin.data.table import Chunk, Kind, Request

T = TypeVar("T")

# The rows from which a column's kind is judged.
SAMPLE_ROWS = 4096
# Values converted at a time, over all columns. This bounds the memory of a pass.
BATCH_CELLS = 2**20


def batch_rows(rows: int, n_columns: int, cells: int = BATCH_CELLS) -> int:
    """As many whole chunks as make a batch."""
    return rows * max(1, cells // (rows * max(1, n_columns)))


class BaseTable(ABC):
    """A `Table`, given a way to read its columns as they are stored."""

    def __init__(self, header: Header, spelling: Spelling) -> None:
        self.header = header
        self.spelling = spelling
        self._kinds: dict[int, Kind] = {}
        self._spellings: dict[tuple[int, bool], Spelling] = {}

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @abstractmethod
    def stored_kind(self, position: int) -> Kind | None:
        """The kind that a column's type declares; None for plain text."""

    @abstractmethod
    def stretches(self, position: int) -> Iterator[Raw]:
        """A sample of a column, which is cheap, and then all of it."""

    @abstractmethod
    def batches(self, rows: int) -> Iterator[tuple[int, list[Raw], Locate]]:
        """Every column as it is stored, a batch at a time: its size, its columns and where its rows are."""

    @abstractmethod
    def chunks(self, requests: Sequence[Request], rows: int) -> Iterator[Chunk]: ...

    @abstractmethod
    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
    ) -> T: ...

    @cached_property
    def names(self) -> tuple[str, ...]:
        # A column with no name holds row numbers, or follows a trailing separator.
        return tuple(name for name in self.header.names if name)

    def resolve(self, name: str) -> str:
        return self.header.names[self.header.position(name)]

    def kind(self, name: str) -> Kind:
        position = self.header.position(name)
        if position not in self._kinds:
            self._kinds[position] = self.stored_kind(position) or judge_kind(
                self._texts(position), self.spelling
            )
        return self._kinds[position]

    def readings(self, requests: Sequence[Request]) -> list[Reading]:
        """The requests, with each column's spelling settled over the whole table."""
        found = [(request, self.header.position(request.name)) for request in requests]
        return [
            Reading(key, self.header.names[at], kind, self.settled(at, kind)) for (key, kind), at in found
        ]

    def settled(self, position: int, kind: Kind) -> Spelling:
        if kind == "text" or self.stored_kind(position) not in (None, "text"):
            return self.spelling
        key = (position, kind == "date")
        if key not in self._spellings:
            settle = settle_order if kind == "date" else settle_decimal
            self._spellings[key] = settle(self.spelling, self._texts(position), lambda: self._neighbours)
        return self._spellings[key]

    def _texts(self, position: int) -> Iterator[Cells]:
        """The column's stretches, from the first that has a value."""
        texts = map(Cells.of, self.stretches(position))
        return dropwhile(lambda cells: all(map(self.spelling.is_missing, cells.texts)), texts)

    @cached_property
    def _neighbours(self) -> list[Cells]:
        """Samples of a file's numbers and dates, which one program wrote. A frame's tell nothing."""
        if not self.spelling.in_file:
            return []
        plain = [at for at in range(len(self.header.names)) if self.stored_kind(at) is None]
        samples = [Cells.of(raw) for at in plain for raw in islice(self.stretches(at), 1)]
        return [cells for cells in samples if judge_kind([cells], self.spelling) != "text"]
