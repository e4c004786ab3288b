"""A progress bar for a pass over a file."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 1.0


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with each count of rows. A terminal gets a bar once the pass proves long."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda rows: None
        return
    due = time.monotonic() + _QUIET_SECONDS
    lock = threading.Lock()
    done = 0
    show: Callable[[int], None] | None = None

    def advance(rows: int) -> None:
        nonlocal done, show
        with lock:
            done += rows
            if show is None and time.monotonic() >= due:
                show = stack.enter_context(_bar(total))
            if show is not None:
                show(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading rows", total=total)
        # The total of a text file is an estimate.
        yield lambda done: bar.update(task, completed=done, total=max(total, done + 1))
