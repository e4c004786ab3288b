"""A data file, or several, with the options that say how it was written."""

import codecs
import glob
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from shutil import copyfileobj
from typing import TypeAlias

from bayeslin.caching import cached_property
from bayeslin.errors import InputError

PathName: TypeAlias = str | os.PathLike[str]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class LocalFile:
    """A regular file with the bytes of the file or pipe `name`, and the `label` that messages give it.

    A table is read many times, so a pipe is copied to a temporary file, which lasts as long as this object.
    """

    def __init__(self, name: str) -> None:
        self.path, self.label = os.path.abspath(name), "standard input" if name == "-" else repr(name)
        # Opening /dev/stdin twice may not start from the beginning, even where it leads to a file.
        self.is_copy = name in ("-", "/dev/stdin") or not os.path.isfile(name)
        if self.is_copy:
            descriptor, self.path = tempfile.mkstemp(prefix="bayeslin-")
            weakref.finalize(self, Path(self.path).unlink, missing_ok=True)
            with (
                open(descriptor, "wb") as copy,
                nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as pipe,
            ):
                copyfileobj(pipe, copy)


@dataclass(frozen=True)
class File:
    """CSV, Parquet or Excel data, with options for where the file itself leaves doubt.

    path: a file, a glob, a folder of Parquet files, a list of these, or "-" for standard input.
    separator: the character between fields. "tab" and "space" are understood.
    encoding: any that Python knows, such as "cp1252" or "utf-16". The default is UTF-8.
    decimal: "." or ",".
    thousands: the mark that groups digits.
    dayfirst: whether 01/02/2024 is the first of February.
    sheet: a workbook's sheet, by name or by position from 1.
    skip: the number of lines above the header.
    na: further spellings of a missing value, such as "-999". Among levels, these replace the usual ones.

    >>> _ = open("sales.csv", "w").write("day;sales\\n1;2,5\\n2;3,1\\n3;2,9")
    >>> bl.fit("sales ~ 1", bl.File("sales.csv", separator=";", decimal=","))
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

    def local_files(self) -> list[LocalFile]:
        """The files to read. Each pipe is copied only once, however often this is called."""
        files = {name: self._copies.get(name) or LocalFile(name) for name in self._names()}
        self._copies.update({name: local for name, local in files.items() if local.is_copy})
        return [files[name] for name in self._names()]

    def _names(self) -> list[str]:
        patterns = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        if not patterns:
            raise InputError("The list of files is empty. Name at least one.")
        return [name for pattern in patterns for name in _expand(os.fspath(pattern))]

    @cached_property
    def _copies(self) -> dict[str, LocalFile]:
        return {}


def _expand(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", pattern):
        raise InputError(f"{pattern!r} is a URL, and only local files are read. Download it first.")
    name = pattern if os.path.exists(pattern) else os.path.expanduser(pattern)
    if name == "-":
        return [name]
    if os.path.isdir(name):
        # Spark and Hive keep their own notes in files that start with _ or a dot.
        found = glob.glob(os.path.join(glob.escape(name), "**", "[!_]*"), recursive=True)
        found = [path for path in found if path.lower().endswith((".parquet", ".parq", ".pq"))]
        names = [path for path in found if os.path.isfile(path) and f"{os.sep}_" not in path[len(name) :]]
        if not names:
            example = os.path.join(pattern, "*.csv")
            raise InputError(f"{pattern!r} is a folder with no Parquet files. Name its files: {example!r}.")
        return sorted(names)
    # A file that exists is meant literally, even if it is called "data[1].csv".
    if os.path.exists(name):
        return [name]
    names = sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
    if not names:
        raise InputError(f"There is no file {pattern[:200]!r}. Check the name and the current folder.")
    return names
