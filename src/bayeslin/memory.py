"""Refusing, before allocating, what the machine cannot hold."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from bayeslin.errors import InputError

# Where Linux keeps a container's limit, which psutil does not read: under cgroup v2, and under v1.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def available_bytes() -> int:
    """The machine's memory, or its container's limit if that is lower."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for path in _CGROUP_LIMITS:
        # With no limit, the file is absent or says "max".
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    """Raise InputError if `n_floats` float64 values would take more than three quarters of memory."""
    if n_floats > 2**24 and 8 * n_floats > 0.75 * available_bytes():
        raise InputError(
            f"{what} would need {8 * n_floats / 1e9:,.0f} GB, and this machine has "
            f"{available_bytes() / 1e9:,.0f} GB. {remedy}"
        )


def require_room_for_draws(copies: int, count: int, n_rows: int) -> None:
    """`copies` is how many arrays of that shape are held at once."""
    require_memory(copies * count * n_rows, f"{count:,} draws at {n_rows:,} rows", "Ask for fewer.")
