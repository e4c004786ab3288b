"""Work on blocks of rows, shared among threads."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each worker holds a few blocks, so this bounds the memory of a pass.
MOST_WORKERS = 8

_setting, _UNCHANGED = threading.Lock(), nullcontext()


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


@contextmanager
def _limited() -> Iterator[None]:
    """The limit is global, and only the thread that set it can lift it. So others leave it alone."""
    if not _setting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _setting.release()


def serial_blas(wanted: bool = True) -> AbstractContextManager[None]:
    """BLAS on one thread: for work in our own threads, and for products too small to share."""
    return _limited() if wanted else _UNCHANGED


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
