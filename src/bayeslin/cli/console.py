"""Results on standard output, messages on standard error, and the exit status."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from bayeslin.errors import InputError
from bayeslin.text import printable

BAD_INPUT = 2


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(message: str) -> None:
    """A message that cannot be delivered does not stop the work."""
    try:
        print(printable_lines(message), file=sys.stderr, flush=True)
    except OSError:
        _drop_unwritten(sys.stderr)


def emit(result: str) -> None:
    print(printable_lines(result), flush=True)


def emit_after_saving(result: str) -> None:
    """`emit` that cannot fail the command, since a second try would add the same rows again."""
    try:
        emit(result)
    except OSError as error:
        _drop_unwritten(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            say(f"The rows were saved, but the summary could not be written: {error.strerror}.")


@contextmanager
def reporting_errors() -> Iterator[None]:
    """What the user can mend becomes one message. A fault of ours keeps its traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            yield
    except BrokenPipeError:
        # The reader has all that it wants, and every file was written before anything was printed.
        _drop_unwritten(sys.stdout)
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _drop_unwritten(sys.stdout)
        _fail(f"{error.strerror or error}{f': {error.filename!r}' if error.filename else ''}.")
    except MemoryError:
        _fail("This needs more memory than is free. Use fewer columns, or a larger machine.")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("dask", "distributed"):
            raise
        _fail("This needs Dask. Install it with: pip install 'dask[dataframe,distributed]'")


def _fail(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(BAD_INPUT)


def _drop_unwritten(stream: TextIO) -> None:
    """Otherwise Python tries it again as it exits, and prints the same error."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
