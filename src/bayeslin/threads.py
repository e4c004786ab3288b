"""Work on blocks of rows, shared among threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S", bound=Sequence[Any])

# Each worker holds a few blocks, so these bound the memory of a pass: in all, and in reading ahead.
MOST_WORKERS, _MOST_AHEAD = 8, 3

_shared_limit = threading.Lock()
_this_thread = threading.local()


def _blas() -> Any:
    return _controller("scipy.linalg" in sys.modules)


@cache
def _controller(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is done once, and again when SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


def workers() -> int:
    """As many threads as BLAS may use, so that a limit set for BLAS holds here too."""
    if getattr(_this_thread, "serial", False):
        return 1
    allowed = [library.num_threads for library in _blas().lib_controllers]
    if not allowed:
        # threadpoolctl cannot see Apple's Accelerate, which takes its limit from the environment.
        limits = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
        allowed = [os.cpu_count() or 1, *(int(limit) for limit in limits if limit.isdecimal() and int(limit))]
    return int(min(MOST_WORKERS, *allowed))


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    """BLAS on one thread: for work in our own threads, and for products too small to share.

    Most libraries have one limit for the process, which only one thread at a time may set and restore. MKL
    and those built on OpenMP have a limit for each thread, which every thread must set for itself.
    """
    with ExitStack() as stack:
        if wanted and not getattr(_this_thread, "serial", False):
            if _shared_limit.acquire(blocking=False):
                stack.callback(_shared_limit.release)
                stack.enter_context(_blas().limit(limits=1))
            else:
                for library in _blas().lib_controllers:
                    if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp":
                        stack.callback(library.set_num_threads, library.num_threads)
                        library.set_num_threads(1)
            _this_thread.serial = True
            stack.callback(setattr, _this_thread, "serial", False)
        yield


def thread_map(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on every item, in order, a thread each, with BLAS kept to one thread meanwhile."""
    if len(items) < 2:
        return [work(item) for item in items]
    with serial_blas(), ThreadPoolExecutor(len(items) - 1) as pool:
        others = [pool.submit(serial_blas()(work), item) for item in items[1:]]
        return [work(items[0]), *(other.result() for other in others)]


def map_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with other threads working on the next few items while a result is in use."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    count, items = min(workers(), _MOST_AHEAD), chain(iter(first), items)
    del first
    with ThreadPoolExecutor(count) as pool:
        coming = deque(pool.submit(work, item) for item in islice(items, count))
        while coming:
            coming.extend(pool.submit(work, item) for item in islice(items, 1))
            yield coming.popleft().result()


def divided(items: S, count: int) -> list[S]:
    """From one to `count` consecutive slices of nearly equal length. None is empty, unless `items` is."""
    count = max(1, min(count, len(items)))
    slices: list[Any] = [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
    return slices


def shares(n_rows: int, block_rows: int) -> list[range]:
    """Consecutive ranges of rows, one for each worker that would have a full block to itself."""
    return divided(range(n_rows), min(workers(), n_rows // block_rows) if n_rows >= 2 * block_rows else 1)
