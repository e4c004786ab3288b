"""Names for the array types that every layer uses."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A SciPy sparse array. SciPy is imported late, so its types are not named.
Sparse: TypeAlias = Any

EPSILON = 2.0**-52
