"""The files that a command reads, and the guard on those that it writes."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from bayeslin.cli.options import FileOptions
from bayeslin.errors import InputError
from bayeslin.fitting.plan import last_fits
from bayeslin.readers.dask_frames import on_cluster
from bayeslin.readers.file import File
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.readers.tables import open_table

_CONNECT_SECONDS = 10


def data_file(paths: Sequence[str], options: FileOptions) -> File:
    if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError(
            "The data is -, but nothing is piped to standard input. Pipe a table, or name a file."
        )
    return File(paths[0] if len(paths) == 1 else paths, **options._replace(na=options.na or None)._asdict())


@contextmanager
def opened(file: File, expect: Sequence[str], scheduler: str | None) -> Iterator[PartitionedTable]:
    """The file as a table, whose passes a Dask cluster makes if a scheduler is named."""
    if scheduler is None:
        with last_fits():
            yield open_table(file, expect=expect)
        return
    from distributed import Client

    table = on_cluster(file, expect=expect)
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). Give the address that it printed."
        ) from None
    with client:
        yield table


def check_outputs(outputs: Sequence[str | None], data: File, model: str | None = None) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy an input."""
    taken = {_identity(path): f"the data file {str(path)!r}" for path in data.paths}
    if "-" in (data.path if isinstance(data.path, tuple) else [data.path]):
        taken[_identity(0)] = "the data on standard input"
    if model is not None:
        taken[_identity(os.path.expanduser(model))] = f"the model file {model!r}"
    taken.pop(None, None)
    if clash := taken.get(_identity(1)):
        raise InputError(f"Standard output goes to {clash}. Send it elsewhere.")
    for output in outputs:
        if output is None:
            continue
        from bayeslin.storage.atomic import checked_path, require_writable

        if output == "-":
            raise InputError("A model or a report cannot go to standard output. Name a file.")
        name = checked_path(output)
        identity = _identity(name) or os.path.realpath(name)
        if identity in taken:
            raise InputError(f"The output {output!r} would overwrite {taken[identity]}. Choose another path.")
        require_writable(name)
        taken[identity] = "another output"


def _identity(file: int | str | os.PathLike[str]) -> object:
    """What every name and link of a regular file shares; None for anything else."""
    with suppress(OSError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
