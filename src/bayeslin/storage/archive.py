"""The container: a zip of .npy members, one of them JSON. No size that it declares is taken on trust."""

import json
import math
import os
import stat
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from bayeslin.arrays import Array
from bayeslin.errors import InputError
from bayeslin.memory import require_memory

HEADER = "model"
MOST_ARRAYS = 100_000
MOST_JSON_BYTES = 32 * 2**20
MOST_JSON_VALUES = 1_500_000
# Members are written uncompressed. Another tool may have packed them again, but not by more than this.
MOST_EXPANSION = 64 * 2**20


class Damaged(Exception):
    """What is wrong with a model file, as a clause."""


class Foreign(Exception):
    """The file is of some other kind."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Damaged(problem)


@contextmanager
def blaming_the_file(problem: str) -> Iterator[None]:
    """Around code that was not written for bad values, and may raise anything when it meets one."""
    try:
        yield
    except (Damaged, Foreign, ImportError, MemoryError):
        raise
    except Exception as error:
        raise Damaged(f"{problem} ({str(error).rstrip('.') or type(error).__name__})") from error


def _is_within_limits(text: bytes) -> bool:
    return len(text) <= MOST_JSON_BYTES and sum(map(text.count, (b",", b"[", b"{"))) <= MOST_JSON_VALUES


def write_archive(stream: BinaryIO, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    text = json.dumps(header, allow_nan=False).encode()
    if len(arrays) > MOST_ARRAYS or not _is_within_limits(text):
        raise InputError("This model has too many terms for a model file. Join plain columns in Linear().")
    with zipfile.ZipFile(stream, "w") as archive:
        for name, values in {HEADER: np.frombuffer(text, np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, values, version=(1, 0), allow_pickle=False)


@contextmanager
def opened(path: str) -> Iterator[tuple[dict[str, Any], Callable[[str], Array]]]:
    """The JSON, and a function that reads an array. It gives each one once, which bounds the memory."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Foreign
    with open(path, "rb") as stream:
        if stream.read(2) != b"PK":
            raise Foreign
        with blaming_the_file("it is cut short, or its list of contents cannot be read"):
            archive = zipfile.ZipFile(stream)
        members = {member.filename: member for member in archive.infolist()}
        if f"{HEADER}.npy" not in members:
            raise Foreign
        require(len(members) <= MOST_ARRAYS + 1, f"it has over {MOST_ARRAYS:,} arrays")
        total = sum(member.file_size for member in members.values())
        require(
            total <= os.fstat(stream.fileno()).st_size + MOST_EXPANSION,
            f"it declares {total:,} bytes, far more than it has",
        )
        require_memory(total / 4, f"The model in {path!r}", "Open it on a larger machine.")
        require(members[f"{HEADER}.npy"].file_size <= MOST_JSON_BYTES + 128, "its JSON is too long")
        take = partial(_take, archive, members)
        yield _header(take(HEADER)), take


def _header(values: Array) -> dict[str, Any]:
    text = values.tobytes()
    if values.dtype != np.uint8 or not text.lstrip().startswith(b"{"):
        raise Foreign
    require(_is_within_limits(text), f"its JSON has over {MOST_JSON_VALUES:,} values")
    with blaming_the_file("its JSON cannot be read"):
        return dict(json.loads(text))


def _take(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], name: str) -> Array:
    require(f"{name}.npy" in members, f"the array {name!r} is missing, or is used twice")
    member = members.pop(f"{name}.npy")
    # The other methods expand a whole block at once, whatever size was declared.
    require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "its compression is unknown")
    with blaming_the_file(f"the array {name!r} cannot be read"), archive.open(member) as stream:
        require(npy.read_magic(stream) == (1, 0), f"the array {name!r} is not in .npy format 1.0")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        require(
            dtype.kind in "biufU" and dtype.itemsize, f"the array {name!r} holds neither numbers nor text"
        )
        require(
            len(shape) <= 2
            and all(0 <= length < 2**31 for length in shape)
            and math.prod(shape) * dtype.itemsize == member.file_size - stream.tell(),
            f"the array {name!r} declares the shape {shape}, which is not its size",
        )
        stream.seek(0)
        values = npy.read_array(stream, allow_pickle=False)
    values = values.astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "U":
        points = values.ravel().view(np.uint32)
        require(points.max(initial=0) <= sys.maxunicode, f"the array {name!r} is not Unicode")
    return values
