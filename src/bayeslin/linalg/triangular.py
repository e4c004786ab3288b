"""The product with a triangle, which takes half the work of a full one.

NumPy does not offer it, and `scipy.linalg.blas` holds the GIL, so this calls SciPy's Cython BLAS.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from bayeslin.arrays import Array


@cache
def _dtrmm() -> Callable[..., None] | None:
    """None if SciPy's build does not take C ints."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["dtrmm"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = name_of(capsule)
    if b"char *, int *, int *," not in signature:
        return None
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(address_of(capsule, signature))


def times_lower(rows: Array, lower: Array) -> Array:
    """rows @ lower, for float64 in C order. `rows` may be overwritten."""
    multiply = _dtrmm()
    if multiply is None or not (rows.flags.c_contiguous and lower.flags.c_contiguous):
        return np.asarray(rows @ lower)
    count, size = (ctypes.byref(ctypes.c_int(n)) for n in rows.shape)
    one = ctypes.byref(ctypes.c_double(1))
    # BLAS sees both transposed: an upper triangle, on the left of a column for each row.
    multiply(b"L", b"U", b"N", b"N", size, count, one, lower.ctypes.data, size, rows.ctypes.data, size)
    return rows
