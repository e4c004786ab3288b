"""A data file, or several, with the options that say how it was written."""

import codecs
import glob
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from bayeslin.data.spelling import Spelling
from bayeslin.errors import InputError

PathName: TypeAlias = str | os.PathLike[str]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Scratch:
    """A temporary file that lasts as long as this object."""

    def __init__(self) -> None:
        import tempfile
        import weakref

        descriptor, self.path = tempfile.mkstemp(prefix="bayeslin-")
        os.close(descriptor)
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)


class Stored(NamedTuple):
    """Where a file's bytes are, and how a message refers to it."""

    path: str
    label: str
    # The copy of a pipe, which must outlive its readers.
    spool: Scratch | None = None


@dataclass(frozen=True)
class File:
    """CSV, Parquet or Excel data: a path, a glob, a list of them, or "-" for standard input.

    The options are needed only where the file itself leaves doubt.

    separator: the character between fields. "tab" and "space" are understood.
    encoding: any that Python knows, such as "cp1252" or "utf-16". The default is UTF-8.
    decimal: "." or ",".
    thousands: the mark that groups digits.
    dayfirst: whether 01/02/2024 is the first of February.
    sheet: a workbook's sheet, by name or by position from 1.
    skip: the number of lines above the header.
    na: further spellings of a missing value, such as "-999". Among levels, these replace the usual ones.
    """

    path: PathName | Sequence[PathName]
    _: KW_ONLY
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    dayfirst: bool | None = None
    sheet: str | int | None = None
    skip: int | None = None
    na: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            object.__setattr__(self, "path", tuple(self.path))
        if self.na is not None:
            spellings = [self.na] if isinstance(self.na, str | int | float) else self.na
            object.__setattr__(self, "na", tuple(str(text).strip() for text in spellings))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n\0':
                raise InputError(f"The separator must be one character, such as ';', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, "", ".", ",", " ", "'") or self.thousands == (self.decimal or "none"):
            raise InputError(
                "The thousands mark must be a comma, point, space or apostrophe, and not the decimal mark. "
                f"It is {self.thousands!r}."
            )
        if self.skip is not None and (not isinstance(self.skip, int) or self.skip < 0):
            raise InputError(f"skip is the number of lines above the header, so it cannot be {self.skip!r}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"The encoding {self.encoding!r} is unknown. Try 'cp1252' or 'utf-16'."
            ) from None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that are read, in order. Standard input is not among them."""
        return tuple(Path(name) for name in self._names() if name != "-")

    def spelling(self) -> Spelling:
        decimal = self.decimal or {".": ",", ",": "."}.get(self.thousands or "")
        na = None if self.na is None else tuple(self.na)
        return Spelling(decimal, self.thousands, self.dayfirst, na, in_file=True)

    def stored(self) -> list[Stored]:
        """Regular files with the same bytes. A pipe is copied, once, since a table is read many times."""
        return [
            Stored(os.path.abspath(name), repr(name)) if _is_regular(name) else self._spool(name)
            for name in self._names()
        ]

    def _names(self) -> list[str]:
        patterns = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        if not patterns:
            raise InputError("The list of files is empty. Name at least one.")
        return [name for pattern in patterns for name in _expand(os.fspath(pattern))]

    @cached_property
    def _spools(self) -> dict[str, Scratch]:
        return {}

    def _spool(self, name: str) -> Stored:
        if name not in self._spools:
            from shutil import copyfileobj

            scratch = Scratch()
            with open(scratch.path, "wb") as copy:
                if name == "-":
                    copyfileobj(sys.stdin.buffer, copy)
                else:
                    with open(name, "rb") as pipe:
                        copyfileobj(pipe, copy)
            self._spools[name] = scratch
        return Stored(
            self._spools[name].path, "standard input" if name == "-" else repr(name), self._spools[name]
        )


def _is_regular(name: str) -> bool:
    # Opening /dev/stdin twice may not start from the beginning, even where it leads to a file.
    return name not in ("-", "/dev/stdin") and os.path.isfile(name)


def _expand(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", pattern):
        raise InputError(f"{pattern!r} is a URL, and only local files are read. Download it first.")
    name = pattern if os.path.exists(pattern) else os.path.expanduser(pattern)
    if name == "-":
        return [name]
    if os.path.isdir(name):
        example = os.path.join(pattern, "*.parquet")
        raise InputError(f"{pattern!r} is a folder. Name the files in it, as in {example!r}.")
    # A file that exists is meant literally, even if it is called "data[1].csv".
    names = (
        [name] if os.path.exists(name) else sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
    )
    if not names:
        raise InputError(f"There is no file {pattern[:200]!r}. Check the name and the current folder.")
    return names
