"""A column of levels: integer codes into a list of names."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.cells import INVISIBLE, Cells, mask_of
from bayeslin.errors import InputError

# A whole number with a zero fraction, or a date at midnight.
_PADDED = re.compile(r"(0|-?[1-9]\d*)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00(?::00(?:\.0+)?)?")


@dataclass(frozen=True)
class Labels:
    """Row i has the level `levels[codes[i]]`, or none where its code is -1.

    `levels` holds int64 or str. It may hold levels that no row has, and the same level twice.
    """

    codes: Array
    levels: Array
    # Slices of one column share their levels, so they share the look-up that `positions` makes.
    _lookups: dict[int, tuple[Array, Array]] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def of(values: Any) -> "Labels":
        """Labels from a one-dimensional array of anything: 308, 308.0 and " 308" are one level."""
        missing = mask_of(values)
        values = np.asarray(values)
        if values.dtype.kind == "f":
            missing = np.isnan(values) if missing is None else missing | np.isnan(values)
        if missing is not None and missing.any():
            rest = Labels.of(values[~missing])
            codes = np.full(len(values), -1)
            codes[~missing] = rest.codes
            return Labels(codes, rest.levels)
        if len(values) and _are_whole(values):
            return _of_integers(values.astype(np.int64, copy=False))
        cells = Cells.of(values)
        return Labels.named(cells.codes, [level_name(text) for text in cells.texts])

    @staticmethod
    def named(codes: Array, names: list[str]) -> "Labels":
        """Labels from codes into results of `level_name`, where an empty name is no level."""
        if "" in names:
            kept = np.array([name != "" for name in names])
            codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
            names = [name for name in names if name]
        return Labels(codes, np.array(names, dtype=str))

    @staticmethod
    def joined(parts: Sequence["Labels"]) -> "Labels":
        """The rows of several, in turn."""
        levels = union(*(part.present() for part in parts))
        return Labels(np.concatenate([part.positions(levels) for part in parts]), levels)

    def __getitem__(self, rows: slice | Array) -> "Labels":
        return Labels(self.codes[rows], self.levels, self._lookups)

    def present(self) -> Array:
        """The distinct levels that some row has, in the order of `union`."""
        used = np.zeros(len(self.levels) + 1, bool)
        used[self.codes] = True
        return union(self.levels[used[:-1]])

    def positions(self, levels: Array) -> Array:
        """Each row's position in `levels`, a result of `union`; -1 where its level is not there."""
        if not len(levels):
            return np.full(len(self.codes), -1)
        # The entry keeps `levels` alive, so its id cannot pass to another array.
        entry = self._lookups.get(id(levels))
        if entry is None or entry[0] is not levels:
            if len(self._lookups) >= 4:
                self._lookups.clear()
            entry = self._lookups[id(levels)] = (levels, self._look_up(levels))
        found: Array = entry[1][self.codes]
        return found

    def _look_up(self, levels: Array) -> Array:
        own, order = self.levels, np.arange(len(levels))
        if own.dtype.kind != levels.dtype.kind:
            own, levels = own.astype(str), levels.astype(str)
            order = np.argsort(levels)
            levels = levels[order]
        at = np.minimum(np.searchsorted(levels, own), len(levels) - 1)
        return np.append(np.where(levels[at] == own, order[at], -1), -1)


def union(*lists: Array) -> Array:
    """The distinct levels, sorted: as int64 if all are whole numbers, and otherwise as text."""
    if all(levels.dtype.kind == "i" for levels in lists):
        return _distinct(lists)
    names = _distinct([levels.astype(str) for levels in lists])
    try:
        numbers = names.astype(np.int64)
    except (ValueError, OverflowError):
        return names
    return np.sort(numbers) if (numbers.astype(str) == names).all() else names


def _distinct(lists: Sequence[Array]) -> Array:
    """The lists are mostly sorted already, which a stable sort makes use of and `np.unique` does not."""
    every = np.sort(np.concatenate(lists), kind="stable")
    return np.concatenate([every[:1], every[1:][every[1:] != every[:-1]]])


def joint_codes(positions: Sequence[Array], sizes: Sequence[int]) -> Array:
    """One code for each row's positions in several lists of levels, or -1 if any is -1."""
    if math.prod(sizes) >= 2**63:
        raise InputError("These groups have too many levels to combine. Leave out the coarsest of them.")
    codes = np.ravel_multi_index(tuple(positions), sizes, mode="clip")
    return np.where(np.minimum.reduce(positions) < 0, -1, codes)


def distinct(columns: Sequence[Labels]) -> tuple[list[Labels], Array]:
    """The different rows of several columns of labels, and which of them each row is."""
    columns = [Labels.joined([own]) for own in columns]
    codes = joint_codes([own.codes for own in columns], [len(own.levels) for own in columns])
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    return [own[first] for own in columns], which


def level_name(text: str) -> str:
    """One spelling for each level, whichever program wrote it. It never depends on other rows."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(INVISIBLE))
    text = " ".join(text.split())
    if text.endswith("0") and (padded := _PADDED.fullmatch(text)):
        return padded[1] or padded[2]
    return text.title() if len(text) in (4, 5) and text.lower() in ("true", "false") else text


def _are_whole(values: Array) -> bool:
    if values.dtype.kind == "f":
        return bool((np.rint(values) == values).all()) and float(np.abs(values).max()) < 2**63
    return values.dtype.kind == "i" or (values.dtype.kind == "u" and int(values.max()) < 2**63)


def _of_integers(values: Array) -> Labels:
    low, high = int(values.min()), int(values.max())
    if high - low > 4 * len(values):
        levels, codes = np.unique(values, return_inverse=True)
        return Labels(codes, levels)
    return Labels(values - low, np.arange(high - low + 1) + low)
