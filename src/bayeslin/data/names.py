"""Finding a column by name, and a header by the names in it."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

from bayeslin.data.cells import INVISIBLE
from bayeslin.errors import InputError

# The header is looked for in this many rows.
HEAD_ROWS = 100
_MOST_LISTED = 12


def _loosely(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name.translate(INVISIBLE))
    return "".join(name.casefold().split())


class Header:
    """The names of the columns of `owner`, which is how a message refers to the table."""

    def __init__(self, names: Sequence[str], owner: str = "the data") -> None:
        self.names = tuple(names)
        self.owner = owner
        self._exact = _positions(self.names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _positions([_loosely(name) for name in self.names])

    def position(self, name: str) -> int:
        """Where `name` is: spelled exactly so, or else up to spaces, Unicode form and letter case."""
        found = self._exact.get(name) or self._loose.get(_loosely(name))
        if not found:
            raise InputError(f"There is no column {name!r} in {self.owner}. {self._suggestion(name)}")
        if len(found) > 1:
            listed = " and ".join(f"{self.names[i]!r} (column {i + 1})" for i in found[:_MOST_LISTED])
            raise InputError(f"In {self.owner}, {name!r} could be {listed}. Give each a name of its own.")
        return found[0]

    def _suggestion(self, name: str) -> str:
        from difflib import get_close_matches

        near = get_close_matches(_loosely(name), self._loose, n=3)
        guess = " or ".join(repr(self.names[self._loose[key][0]]) for key in near)
        listed = ", ".join(repr(name[:60]) for name in self.names[:_MOST_LISTED]) or "none"
        more = f" and {len(self.names) - _MOST_LISTED} more" * (len(self.names) > _MOST_LISTED)
        return f"Did you mean {guess}? " * bool(near) + f"The columns are {listed}{more}."


def _positions(names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


@lru_cache(maxsize=4)
def _loose_set(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_loosely, names))


def header_score(row: Sequence[str], expect: Sequence[str]) -> tuple[int, int]:
    """How many expected names `row` has, then its width: a title may be a column's name as well."""
    return len(_loose_set(tuple(expect)).intersection(map(_loosely, row))), width(row)


def find_header(rows: Sequence[Sequence[str]], expect: Sequence[str]) -> int:
    """The row with most of the expected names, or else the first that is as wide as rows usually are."""
    scores = [header_score(row, expect) for row in rows]
    if max(scores)[0]:
        return scores.index(max(scores))
    widths = sorted(size for _, size in scores if size) or [0]
    return next(i for i, (_, size) in enumerate(scores) if size >= widths[len(widths) // 2])
