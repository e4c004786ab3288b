"""A progress bar for a pass over a file."""

import sys
import time
from collections.abc import Iterator

from bayeslin.readers.partition import Batch

_QUIET_SECONDS = 1.0


def with_progress(batches: Iterator[Batch], n_rows: int) -> Iterator[Batch]:
    """The same batches, of about `n_rows` in all. A terminal gets a bar once the pass proves long."""
    due, done = time.monotonic() + _QUIET_SECONDS, 0
    for batch in batches:
        yield batch
        done += batch.n_rows
        if time.monotonic() >= due and sys.stderr is not None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                task = bar.add_task("Reading rows", total=n_rows, completed=done)
                for later in batches:
                    yield later
                    bar.advance(task, later.n_rows)
