"""Finding a column by its name."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from bayeslin.caching import cached_property
from bayeslin.data.cells import INVISIBLE
from bayeslin.errors import InputError

_MOST_LISTED = 12


def is_value(text: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a name."""
    return re.fullmatch(r"\W*\d[\d\WeETZ]*", text) is not None


def loosely(name: str) -> str:
    """The name up to spaces, Unicode form and letter case."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name.translate(INVISIBLE))
    return "".join(name.casefold().split())


class Header:
    """The names of the columns of `owner`, which is how a message refers to the table.

    `variables` leaves out those that label the rows: any in `index`, and any with no name of its own.
    """

    def __init__(self, names: Sequence[str], owner: str = "the data", index: Sequence[str] = ()) -> None:
        self.names, self.owner = tuple(names), owner
        self.variables = tuple(
            n for n in names if n and n not in index and not n.startswith("__index_level_")
        )
        self._exact = _positions(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._exact or loosely(name) in self._loose

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _positions([loosely(name) for name in self.names])

    def position(self, name: str) -> int:
        """Where `name` is: spelled exactly so, or else up to spaces, Unicode form and letter case."""
        found = self._exact.get(name) or self._loose.get(loosely(name))
        if not found:
            raise InputError(f"There is no column {name!r} in {self.owner}. {self._suggestion(name)}")
        if len(found) > 1:
            listed = " and ".join(f"{self.names[i]!r} (column {i + 1})" for i in found[:_MOST_LISTED])
            raise InputError(f"In {self.owner}, {name!r} could be {listed}. Give each a name of its own.")
        return found[0]

    def _suggestion(self, name: str) -> str:
        near = get_close_matches(loosely(name), self._loose, n=3)
        # Years and other whole numbers can be names, unless there are few others.
        values = [name for name in self.names if is_value(name)]
        if not near and (2 * len(values) > len(self.names) or not all(map(str.isdecimal, values))):
            row = ", ".join(name[:60] for name in self.names[:_MOST_LISTED])
            return f"There seems to be no header, since the columns are called {row!r}. Add a row of names."
        guess = " or ".join(repr(self.names[self._loose[key][0]]) for key in near)
        listed = ", ".join(repr(name[:60]) for name in self.names[:_MOST_LISTED]) or "none"
        more = f" and {len(self.names) - _MOST_LISTED} more" * (len(self.names) > _MOST_LISTED)
        return f"Did you mean {guess}? " * bool(near) + f"The columns are {listed}{more}."


def _positions(names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions
