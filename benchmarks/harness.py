"""Timing, peak memory and the table that reports them."""

import compileall
import ctypes
import gc
import os
import platform
import re
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np


def seconds(work, budget=1.5, most=200, warm=True, clock=time.perf_counter, rest=0.2):
    """The best time of as many runs as fit in the budget. Also returns the work's result."""
    result = work() if warm else None
    # Idle BLAS threads spin for a while, and would take a core from whatever runs next.
    time.sleep(rest)
    times = []
    while not times or (len(times) < most and (sum(times) < budget or (warm and len(times) < 2))):
        del result
        start = clock()
        result = work()
        times.append(clock() - start)
    return min(times), result


def _resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_bytes(work):
    """Peak resident memory during the work, above that before it. Linux only; NaN elsewhere."""
    if not Path("/proc/self/clear_refs").exists():
        return float("nan")
    gc.collect()
    # Memory that was freed but kept by the allocator would hide what the work takes.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    work()
    return max(_resident("VmHWM") - before, 0)


def rscript(code, *arguments):
    """The numbers that an R program prints."""
    command = ["Rscript", "-e", code, *map(str, arguments)]
    return np.array(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split(), float)


def process(*command):
    # A checkout may lack the bytecode that an installed copy has, as the peers do.
    compileall.compile_dir(find_spec("bayeslin").submodule_search_locations[0], quiet=1)
    return lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


BAYESLIN = Path(sys.executable).with_name("bayeslin")


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size or unit == "µs":
            return f"{value / size:.3g} {unit}"
    return ""


def megabytes(value):
    return f"{value / 1e6:,.0f} MB"


def difference(ours, theirs, scale):
    """How far two answers are apart, in units of `scale`."""
    return f"{np.sqrt(np.mean((np.asarray(ours) - theirs) ** 2)) / scale:.0e}"


def row(*cells):
    print("| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def hardware():
    from threadpoolctl import threadpool_info

    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, {blas['internal_api']} ({blas.get('architecture')})"
    )


def run(groups):
    """Run the groups named on the command line, or all."""
    for group in groups:
        if len(sys.argv) == 1 or group.__name__ in sys.argv[1:]:
            group()
