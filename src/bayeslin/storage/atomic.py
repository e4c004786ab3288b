"""Writing a file so that a reader, a kill or a full disk never meets half of it."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from bayeslin.errors import InputError

PathName: TypeAlias = str | os.PathLike[str]

# Seconds between attempts to replace a file that is in use: about five in all.
_WAITS = [0.01 * 2**attempt for attempt in range(9)]


class FileError(InputError, OSError):
    """A file that the system would not read or write."""


def checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not a {type(path).__name__}.")
    name = os.path.expanduser(os.fsdecode(path))
    if not name or "\0" in name:
        raise InputError(f"path must be a file's name, not {name!r}.")
    return name


def require_writable(path: PathName) -> None:
    """Raise now what `replacing` would raise after the work is done, as far as that can be known."""
    name = checked_path(path)
    folder = os.path.dirname(os.path.realpath(name))
    if os.path.isdir(name) or name.endswith(os.sep):
        raise FileError(f"Cannot write {name!r}: it is a folder. Name a file in it.")
    if not is_special(name) and not os.path.isdir(folder):
        raise FileError(f"Cannot write {name!r}: there is no folder {folder!r}. Create it first.")
    # A rename would go through even where the file itself is read-only.
    needed = [name] * os.path.exists(name) + [folder] * (not is_special(name))
    for place in needed:
        if not os.access(place, os.W_OK):
            raise FileError(f"Cannot write {name!r}: {place!r} is read-only. Choose another path.")


@contextmanager
def replacing(path: PathName) -> Iterator[BinaryIO]:
    """A stream whose bytes become the file at `path`, or that a link there leads to, if all goes well."""
    name = checked_path(path)
    require_writable(name)
    try:
        with open(name, "wb") if is_special(name) else _renamed_over(os.path.realpath(name)) as stream:
            yield stream
    except (BrokenPipeError, FileError):
        raise
    except OSError as error:
        raise FileError(f"Cannot write {name!r}: {error.strerror or error}.") from error


def is_special(name: str) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return os.path.exists(name) and not os.path.isfile(name)


@contextmanager
def _renamed_over(target: str) -> Iterator[BinaryIO]:
    folder, own = os.path.split(target)
    temporary = os.path.join(folder, f".{own[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            _copy_access(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
    _sync_folder(folder)


def _replace(temporary: str, target: str) -> None:
    """Windows refuses for as long as a reader, or a virus scanner, has either file open."""
    for wait in _WAITS:
        with suppress(PermissionError):
            return os.replace(temporary, target)
        time.sleep(wait)
    return os.replace(temporary, target)


def _copy_access(old: str, new: str) -> None:
    if not os.path.exists(old):
        return
    status = os.stat(old)
    # A member of the file's group may keep the group; only a superuser may keep another's ownership.
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
    os.chmod(new, stat.S_IMODE(status.st_mode))


def _sync_folder(folder: str) -> None:
    """Make the rename last through a power cut, if the system can. The file is saved either way."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
