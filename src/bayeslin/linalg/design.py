"""A block of rows of the design matrix, with each term's columns kept in their natural form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bayeslin.arrays import Array, Sparse


class Part(Protocol):
    """Some adjacent columns of a design."""

    @property
    def width(self) -> int:
        """The number of columns."""

    def dense(self) -> Array:
        """Every entry. The result may be the caller's own data: do not write to it."""

    def sparse(self) -> Sparse:
        """The same in compressed rows."""

    def columns(self, low: int, high: int) -> "Part":
        """Columns `low` to `high` only."""

    def times(self, weights: Array) -> Array:
        """The product with a vector or a matrix."""


def compressed_rows(*arguments: Any, **options: Any) -> Sparse:
    """`scipy.sparse.csr_array`, imported late."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def side_by_side(matrices: Sequence[Sparse]) -> Sparse:
    from scipy.sparse import hstack

    return matrices[0] if len(matrices) == 1 else hstack(matrices, format="csr")


def selection(positions: Array, width: int) -> Sparse:
    """The matrix that takes columns to these positions among `width` new ones."""
    count = len(positions)
    return compressed_rows((np.ones(count), positions, np.arange(count + 1)), shape=(count, width))


@dataclass(frozen=True, slots=True)
class Full:
    """Columns with every entry stored."""

    values: Array

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def dense(self) -> Array:
        return self.values

    def sparse(self) -> Sparse:
        return compressed_rows(self.values)

    def columns(self, low: int, high: int) -> Part:
        return Full(self.values[:, low:high])

    def times(self, weights: Array) -> Array:
        return np.asarray(self.values @ weights)


@dataclass(frozen=True, slots=True)
class Compressed:
    """Columns of a SciPy sparse matrix."""

    values: Sparse

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def dense(self) -> Array:
        return np.asarray(self.values.toarray())

    def sparse(self) -> Sparse:
        return self.values

    def columns(self, low: int, high: int) -> Part:
        return Compressed(self.values[:, low:high])

    def times(self, weights: Array) -> Array:
        return np.asarray(self.values @ weights)


@dataclass(frozen=True, slots=True)
class Local:
    """Row i holds `values[i]` in the columns `start[i] + offsets`, and zero elsewhere."""

    start: Array
    offsets: Array
    values: Array
    width: int

    def dense(self) -> Array:
        return self.written(np.zeros((len(self.start), self.width)))

    def written(self, zeros: Array) -> Array:
        """These zeros, which may be any view with rising strides, after the entries are written into them."""
        down, across = (stride // zeros.itemsize for stride in zeros.strides)
        # One index into the memory is several times quicker than two.
        extent = max((len(zeros) - 1) * down + (self.width - 1) * across + 1, 0)
        flat = as_strided(zeros, (extent,), (zeros.itemsize,))
        firsts = np.arange(len(zeros)) * down + self.start * across
        if self.values.flags.c_contiguous:
            flat[firsts[:, None] + self.offsets * across] = self.values
        else:
            flat[firsts + self.offsets[:, None] * across] = self.values.T
        return zeros

    def sparse(self) -> Sparse:
        rows, nonzeros = self.values.shape
        entries = (self.values.ravel(), (self.start[:, None] + self.offsets).ravel())
        return compressed_rows((*entries, np.arange(rows + 1) * nonzeros), shape=(rows, self.width))

    def columns(self, low: int, high: int) -> Part:
        return Compressed(self.sparse()).columns(low, high)

    def times(self, weights: Array) -> Array:
        if weights.ndim > 1 and len(self.offsets) > 16:
            return np.asarray(self.sparse() @ weights)
        picked = weights[self.start[:, None] + self.offsets]
        return np.asarray(np.einsum("ij,ij...->i...", self.values, picked))


@dataclass(frozen=True, slots=True)
class Deferred:
    """Columns made on demand by `make(low, high)`, for when all at once would be too many."""

    make: Callable[[int, int], Array]
    width: int

    def dense(self) -> Array:
        return self.make(0, self.width)

    def sparse(self) -> Sparse:
        return compressed_rows(self.dense())

    def columns(self, low: int, high: int) -> Part:
        return Full(self.make(low, high))

    def times(self, weights: Array) -> Array:
        edges = [*range(0, self.width, 2048), self.width]
        return np.asarray(sum(self.make(a, b) @ weights[a:b] for a, b in pairwise(edges)))


@dataclass(frozen=True, slots=True)
class Shifted:
    """Columns that are mostly zero, plus a vector that is `common` to all rows, as after centring."""

    own: Part
    common: Array

    @property
    def width(self) -> int:
        return self.own.width

    def dense(self) -> Array:
        return np.asarray(self.own.dense() + self.common)

    def sparse(self) -> Sparse:
        return compressed_rows(self.dense())

    def columns(self, low: int, high: int) -> Part:
        return Shifted(self.own.columns(low, high), self.common[low:high])

    def times(self, weights: Array) -> Array:
        return np.asarray(self.own.times(weights) + self.common @ weights)


def row_products(left: Part, right: Part) -> Part:
    """Every product of a column of `left` with one of `right`; those of `right` change fastest."""
    if isinstance(left, Compressed) or isinstance(right, Compressed):
        return Compressed(sparse_row_products(left.sparse(), right.sparse()))
    a, b = (part if isinstance(part, Local) else _as_local(part) for part in (left, right))
    values = a.values[:, :, None] * b.values[:, None, :]
    values = values.reshape(len(a.start), len(a.offsets) * len(b.offsets))
    if values.shape[1] == a.width * b.width:
        return Full(values)
    offsets = (a.offsets[:, None] * b.width + b.offsets).ravel()
    return Local(a.start * b.width + b.start, offsets, values, a.width * b.width)


def sparse_row_products(left: Sparse, right: Sparse) -> Sparse:
    """`row_products` for compressed rows."""
    counts = np.diff(right.indptr)
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    # Each entry of `left` meets every entry of the same row of `right`.
    a = np.repeat(np.arange(left.nnz), counts[rows])
    b = right.indptr[rows[a]] + np.arange(len(a)) - np.searchsorted(a, a)
    columns = left.indices[a].astype(np.int64) * right.shape[1] + right.indices[b]
    shape = left.shape[0], left.shape[1] * right.shape[1]
    return compressed_rows((left.data[a] * right.data[b], (rows[a], columns)), shape=shape)


def named_products(
    sides: Sequence[tuple[Sparse, Sequence[object]]],
) -> tuple[Sparse, list[str], tuple[Array, ...]]:
    """The products of named columns that some row has: values, names, and which column of each side."""
    products = reduce(sparse_row_products, [values for values, _ in sides])
    products.eliminate_zeros()
    used, columns = np.unique(products.indices, return_inverse=True)
    picks = np.unravel_index(used, [values.shape[1] for values, _ in sides])
    names = [[own[j] for j in at.tolist()] for (_, own), at in zip(sides, picks, strict=True)]
    features = compressed_rows((products.data, columns, products.indptr), (products.shape[0], len(used)))
    return features, list(map(repr, zip(*names, strict=True))), picks


def _as_local(part: Part) -> Local:
    values = part.dense()
    return Local(np.zeros(len(values), np.intp), np.arange(part.width), values, part.width)


class Design:
    """Rows [c, φ]: an entry c for the constant, then the parts side by side.

    For ordinary rows c is 1 and `constant` is None. Other values of c express other linear
    functions of the weights: a coefficient, a difference of two rows, a whitened row.
    """

    __slots__ = ("constant", "n_rows", "parts", "width")

    def __init__(self, parts: Sequence[Part], n_rows: int, constant: Array | None = None) -> None:
        self.parts = parts
        self.n_rows = n_rows
        self.constant = constant
        self.width = sum(part.width for part in parts)

    def ones(self) -> Array:
        """The entries c."""
        return np.ones(self.n_rows) if self.constant is None else self.constant

    def take(self, rows: Array) -> "Design":
        """The rows at these positions."""

        def of(part: Part) -> Part:
            if isinstance(part, Local):
                return Local(part.start[rows], part.offsets, part.values[rows], part.width)
            if isinstance(part, Shifted):
                return Shifted(of(part.own), part.common)
            if isinstance(part, Deferred):
                return Deferred(lambda low, high: part.make(low, high)[rows], part.width)
            return Compressed(part.values[rows]) if isinstance(part, Compressed) else Full(part.dense()[rows])

        constant = None if self.constant is None else self.constant[rows]
        return Design(list(map(of, self.parts)), len(rows), constant)

    def minus(self, other: "Design") -> "Design":
        """The differences of the rows, for designs whose parts are alike in width."""
        parts = [
            Full(a.dense() - b.dense()) if Full in (type(a), type(b)) else Compressed(a.sparse() - b.sparse())
            for a, b in zip(self.parts, other.parts, strict=True)
        ]
        return Design(parts, self.n_rows, self.ones() - other.ones())

    def columns(self, low: int, high: int) -> "Design":
        """Columns `low` to `high` of φ."""
        parts, at = [], 0
        for part in self.parts:
            a, b = max(low - at, 0), min(high - at, part.width)
            if a < b:
                parts.append(part if b - a == part.width else part.columns(a, b))
            at += part.width
        return Design(parts, self.n_rows, self.constant)

    def dense(self, origin: Array | None = None, out: Array | None = None) -> Array:
        """φ − c·origin. Without `out`, the result may be the caller's own data: do not write to it."""
        if out is None and len(self.parts) == 1 and (origin is None or not np.count_nonzero(origin)):
            return self.parts[0].dense()
        parts = [part if isinstance(part, Local) else part.dense() for part in self.parts]
        if out is None:
            # Parts copy fastest into the order in which most of their entries lie.
            by_columns = sum(p.shape[1] for p in parts if not isinstance(p, Local) and p.flags.f_contiguous)
            out = np.empty((self.n_rows, self.width), order="F" if 2 * by_columns > self.width else "C")
        if any(isinstance(part, Local) for part in parts):
            out[:] = 0
        at = 0
        for part, width in zip(parts, [part.width for part in self.parts], strict=True):
            own = slice(at, at := at + width)
            values = out[:, own]
            if isinstance(part, Local):
                part.written(values)
            if origin is not None and np.count_nonzero(origin[own]):
                shift = origin[own] if self.constant is None else np.outer(self.constant, origin[own])
                np.subtract(values if isinstance(part, Local) else part, shift, out=values)
            elif not isinstance(part, Local):
                values[:] = part
        return out

    def sparse(self) -> Sparse:
        """φ in compressed rows."""
        return side_by_side([part.sparse() for part in self.parts])

    def sparse_and_common(self) -> tuple[Sparse, Array | None]:
        """φ as compressed rows, and a vector to add to each of them if any part is `Shifted`."""
        if not any(isinstance(part, Shifted) for part in self.parts):
            return self.sparse(), None
        parts = [p if isinstance(p, Shifted) else Shifted(p, np.zeros(p.width)) for p in self.parts]
        common = np.concatenate([part.common for part in parts])
        return Design([part.own for part in parts], self.n_rows).sparse(), common

    def times(self, weights: Array, origin: Array) -> Array:
        """[c, φ − c·origin] times a vector or matrix whose first row belongs to the constant."""
        ones = self.ones()
        result, at = np.multiply.outer(ones, weights[0]), 0
        for part in self.parts:
            shift, own = origin[at : at + part.width], weights[1 + at : 1 + at + part.width]
            if isinstance(part, Full):
                # Subtracting first keeps the digits of a column that lies far from zero.
                result += Design([part], self.n_rows, self.constant).dense(shift) @ own
            else:
                result += part.times(own) - np.multiply.outer(ones, shift @ own)
            at += part.width
        return np.asarray(result)
