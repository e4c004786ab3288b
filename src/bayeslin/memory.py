"""Refusing, before allocating, what the machine cannot hold."""

import os
from functools import cache
from pathlib import Path

from bayeslin.errors import InputError

# Where the system does not say how much memory it has.
_ASSUMED_BYTES = 16 * 2**30


@cache
def available_bytes() -> int:
    """The machine's memory, or its container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return _ASSUMED_BYTES
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(physical, int(text)) if text.isdigit() else physical


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    """Raise InputError if `n_floats` float64 values would take more than three quarters of memory."""
    if n_floats > 2**24 and 8 * n_floats > 0.75 * available_bytes():
        raise InputError(
            f"{what} would need {8 * n_floats / 1e9:,.0f} GB, and this machine has "
            f"{available_bytes() / 1e9:,.0f} GB. {remedy}"
        )
