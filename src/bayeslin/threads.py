"""Work on blocks of rows, shared among threads."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each worker holds a few blocks, so this bounds the memory of a pass.
MOST_WORKERS = 8


def _blas() -> Any:
    return _controller("scipy.linalg" in sys.modules)


@cache
def _controller(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is done once, and again when SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def workers() -> int:
    """As many threads as BLAS may use, so that a limit set for BLAS holds here too."""
    allowed = [library.num_threads for library in _blas().lib_controllers]
    return int(min(MOST_WORKERS, *(allowed or [os.cpu_count() or 1])))


class _Serial:
    """BLAS on one thread. The setting is global, so the first to enter sets it and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limits.enter_context(_blas().limit(limits=1))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.close()


_SERIAL, _UNCHANGED = _Serial(), nullcontext()


def serial_blas(wanted: bool = True) -> AbstractContextManager[None]:
    """For work in threads of our own, and for many small products, where BLAS's threads only wait."""
    return _SERIAL if wanted else _UNCHANGED


def thread_map(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on every item, in order, a thread each, with BLAS kept to one thread meanwhile."""
    if len(items) < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with serial_blas(), ThreadPoolExecutor(len(items) - 1) as pool:
        others = [pool.submit(work, item) for item in items[1:]]
        return [work(items[0]), *(other.result() for other in others)]


def shares(n_rows: int, block_rows: int) -> list[range]:
    """Consecutive ranges of rows, one for each worker that would have a full block to itself."""
    count = min(workers(), n_rows // block_rows) if n_rows >= 2 * block_rows else 1
    return [range(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
