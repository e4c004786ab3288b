"""What every kind of table offers: named columns, read in chunks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from bayeslin.arrays import Array
from bayeslin.data.labels import Labels

T = TypeVar("T")

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]


Location: TypeAlias = Literal["memory", "files", "cluster"]


class Request(NamedTuple):
    """A column, and the kind to read it as."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the requested columns.

    Numbers, booleans (0 and 1) and dates (days since 1970-01-01, UTC) are float64, NaN where missing.
    Any column can be requested as text, and then comes as labels.
    """

    numbers: dict[str, Array]
    labels: dict[str, Labels]
    n_rows: int
    # Names a row of this chunk for a message: "row 14", or "line 15 of 'sales.csv'".
    locate: Callable[[int], str]


class Table(Protocol):
    """A frame, a file or a Dask frame. It can be read any number of times."""

    @property
    def names(self) -> tuple[str, ...]:
        """The columns, in order."""

    @property
    def n_rows(self) -> int:
        """The number of rows, or an estimate where counting would take a pass."""

    @property
    def location(self) -> Location:
        """On a cluster, `reduce` runs on Dask's workers."""

    def resolve(self, name: str) -> str:
        """The table's own spelling of `name`, or an InputError that lists the nearest columns."""

    def kind(self, name: str) -> Kind:
        """What the column holds."""

    def declared_levels(self, name: str) -> tuple[str, ...] | None:
        """The levels in the order that the column's type declares, if it does. Some may be unused."""

    def zone(self, name: str) -> str | None:
        """The time zone of a column of dates, or None if its times name none."""

    def chunks(self, requests: Sequence[Request], rows: int, zone: str = "UTC") -> Iterator[Chunk]:
        """Every row in order, about `rows` at a time, keyed by the names as requested.

        Times that name no zone are taken to be in `zone`.
        """

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
        zone: str = "UTC",
    ) -> T:
        """`fold` over one or more shares of the chunks, and `merge` over the results.

        `fold` accepts an empty share, and both functions can be pickled. With `threads` false, a
        process runs one `fold` at a time, because each holds much memory or uses threads itself.
        """
