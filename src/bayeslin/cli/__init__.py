"""The command line."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    if arguments is None:
        # The process is ours, and short. Searching the libraries' objects for garbage takes a tenth of it.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed, as by >&-.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from bayeslin.cli.app import app

        # On Windows, Typer would otherwise expand the * in a formula as a glob.
        app(arguments, prog_name="bayeslin", windows_expand_args=False)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
