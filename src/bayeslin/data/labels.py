"""A column of levels: integer codes into a list of names."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array


@dataclass(frozen=True)
class Labels:
    """Row i has the level `levels[codes[i]]`, or none where its code is -1.

    `levels` holds int64 or str. It may hold levels that no row has, and the same level twice.
    """

    codes: Array
    levels: Array

    @staticmethod
    def of(values: Any) -> "Labels":
        """Labels from a one-dimensional array of anything: 308, 308.0 and " 308" are one level."""
        values = np.asarray(values)
        if values.dtype.kind in "iu" and len(values):
            low, high = int(values.min()), int(values.max())
            if high - low < 16 * len(values) and high < 2**63 - 1:
                return Labels(values.astype(np.int64) - low, np.arange(low, high + 1))
        if values.dtype.kind == "O":
            values = np.array(["" if value is None or value != value else str(value) for value in values])
        levels, codes = np.unique(values, return_inverse=True)
        names = np.array([_name(level) for level in levels.tolist()], dtype=str)
        return Labels(np.where(names[codes] == "", -1, codes), names)

    def __getitem__(self, rows: slice | Array) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def present(self) -> Array:
        """The distinct levels that some row has, in the order of `union`."""
        used = np.zeros(len(self.levels) + 1, bool)
        used[self.codes] = True
        return union(self.levels[used[:-1]])

    def positions(self, levels: Array) -> Array:
        """Each row's position in `levels`, a result of `union`; -1 where its level is not there."""
        if not len(levels):
            return np.full(len(self.codes), -1)
        own, order = self.levels, np.arange(len(levels))
        if own.dtype.kind != levels.dtype.kind:
            own, levels = own.astype(str), levels.astype(str)
            order = np.argsort(levels)
            levels = levels[order]
        at = np.minimum(np.searchsorted(levels, own), len(levels) - 1)
        found: Array = np.append(np.where(levels[at] == own, order[at], -1), -1)[self.codes]
        return found


def union(*lists: Array) -> Array:
    """The distinct levels, sorted: as int64 if all are whole numbers, and otherwise as text."""
    if all(levels.dtype.kind == "i" for levels in lists):
        return np.unique(np.concatenate(lists))
    names = np.unique(np.concatenate([levels.astype(str) for levels in lists]))
    try:
        numbers = names.astype(np.int64)
    except (ValueError, OverflowError):
        return names
    return np.sort(numbers) if (numbers.astype(str) == names).all() else names


def _name(level: object) -> str:
    if level is None or level != level:
        return ""
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return unicodedata.normalize("NFC", str(level)).strip()
