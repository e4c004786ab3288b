"""Numba, set up once for every inner loop. Import this module only when a loop is about to run."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """`function` in machine code, free of the GIL, with sums that may be reordered for SIMD."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    result: Callable[P, R]
    try:
        result = numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # Numba found no folder that it may write to, so every process compiles for itself.
        result = numba.njit(**options)(function)
    return result
