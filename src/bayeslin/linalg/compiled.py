"""Numba, set up once for every inner loop. Import this module only when a loop is about to run."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, except that a damaged file or a full disk only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class _Notice(event.Listener):  # type: ignore[misc]
    """Tells a terminal, once, why the work has paused. Numba calls it only for a loop that is not cached."""

    is_due = True

    def on_start(self, compilation: Any) -> None:
        ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("bayeslin.")
        if ours and self.is_due and sys.stderr is not None and sys.stderr.isatty():
            self.is_due = False
            print(
                "bayeslin is compiling its inner loops. That takes a few seconds, the first time.",
                file=sys.stderr,
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """`function` in machine code, free of the GIL, with sums that may be reordered for SIMD."""
    dispatcher = numba.njit(
        function, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy"
    )
    # If Numba finds no folder that it may write to, every process compiles for itself. With its JIT
    # disabled, there is nothing to cache.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    result: Callable[P, R] = dispatcher
    return result
