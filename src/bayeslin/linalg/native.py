"""Two routines for long blocks of rows that NumPy lacks, and that `scipy.linalg` runs holding the GIL.

They are called through SciPy's Cython BLAS and LAPACK, so that threads can share the rows. SciPy has
its own pool of BLAS threads, which would fight NumPy's, so they serve only while BLAS keeps to one thread.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.factors import triangle
from bayeslin.threads import workers

_PANEL = 16


@cache
def _routine(library: str, name: str) -> Callable[..., None] | None:
    """A Fortran routine that takes integers, floats, letters and arrays. None if its integers are not C's."""
    capsule = import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = name_of(capsule)
    if b"int *, int *," not in signature:
        return None
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * signature.count(b" *"))
    function = prototype(address_of(capsule, signature))

    def call(*arguments: int | float | bytes | Array) -> None:
        function(*map(_pointer, arguments))

    return call


def _pointer(value: int | float | bytes | Array) -> object:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))


def times_lower(rows: Array, lower: Array) -> Array:
    """rows @ lower, for a lower triangle, in half the work of a full product. `rows` may be overwritten."""
    multiply = _routine("blas", "dtrmm") if workers() == 1 else None
    if multiply is None:
        return np.asarray(rows @ lower)
    rows, (count, size) = np.ascontiguousarray(rows, float), rows.shape
    # BLAS sees both transposed: an upper triangle, on the left of a column for each row.
    multiply(b"L", b"U", b"N", b"N", size, count, 1.0, np.ascontiguousarray(lower, float), size, rows, size)
    return rows


def triangle_with(upper: Array, rows: Array) -> Array:
    """`triangle(upper, rows)` for a square upper triangle, by blocked reflections."""
    reflect = _routine("lapack", "dtpqrt") if workers() == 1 else None
    if reflect is None:
        return triangle(rows, upper)
    size, panel = len(upper), min(len(upper), _PANEL * (1 + len(upper) // 500))
    upper, scratch = np.array(upper, float, order="F"), np.empty((2, size * panel))
    step = max(256, 2**15 // size)
    for low in range(0, len(rows), step):
        some = np.array(rows[low : low + step], float, order="F")
        reflect(len(some), size, 0, panel, upper, size, some, len(some), scratch[0], panel, scratch[1], 0)
    return np.ascontiguousarray(upper)
