"""Results on standard output, messages on standard error, and the exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from bayeslin.errors import InputError
from bayeslin.text import printable

BAD_INPUT = 2
# The optional libraries that a command can need, and the extra that has each.
_EXTRAS = {"dask": "dask", "distributed": "dask", "fastexcel": "xlsx"}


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


@contextmanager
def reporting_errors() -> Iterator[None]:
    """What the user can mend becomes one message. A fault of ours keeps its traceback."""
    try:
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
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        _fail(f"This needs the {extra} extra. Install it with: pip install 'bayeslin[{extra}]'")


def _fail(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(BAD_INPUT)


def _drop_unwritten(stream: TextIO) -> None:
    """Otherwise Python tries it again as it exits, and prints the same error."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
