"""A progress bar for long work, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0


def with_progress(
    items: Iterable[T], label: str, total: float, size: Callable[[T], float], at_once: bool = False
) -> Iterator[T]:
    """The same items, of about `total` size in all. The bar comes `at_once`, or when the work proves long."""
    due, done, items = time.monotonic() + _QUIET_SECONDS * (not at_once), 0.0, iter(items)
    for item in items:
        yield item
        done += size(item)
        if time.monotonic() >= due and sys.stderr is not None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                task = bar.add_task(label, total=total, completed=int(done))
                for later in items:
                    yield later
                    bar.advance(task, size(later))
