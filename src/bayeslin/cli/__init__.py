"""The command line."""

import io
import os
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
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
