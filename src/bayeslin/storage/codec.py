"""Values to JSON and arrays, and back. What comes back has the type that its field declares."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.errors import InputError
from bayeslin.storage.archive import blaming_the_file, require
from bayeslin.storage.schema import KINDS, SCHEMA, Record, fields_of

MOST_DEPTH = 32
_MISFIT = object()


@dataclass
class Encoder:
    """Collects what JSON cannot hold: arrays by name, and the functions of Custom bases."""

    arrays: dict[str, Array] = field(default_factory=dict)
    functions: list[Callable[..., Any]] = field(default_factory=list)

    def encode(self, value: Any, name: str = "") -> Any:
        if isinstance(value, np.generic | np.ndarray):
            if not value.ndim:
                return value.item()
            member = f"{len(self.arrays)}_{name}"
            self.arrays[member] = np.asarray(value)
            return {"kind": "array", "member": member}
        if value is None or isinstance(value, str | int | float):
            return value
        if kind := KINDS.get(type(value)):
            # A key that names a property, such as the evidence, is written as that gives it.
            own = {
                key: getattr(value, key if hasattr(value, key) else name)
                for key, (name, _) in fields_of(kind).items()
            }
            return {"kind": kind, **{key: self.encode(item, key) for key, item in own.items()}}
        if isinstance(value, tuple | list):
            return [self.encode(item, name) for item in value]
        if isinstance(value, Mapping):
            return {"kind": "map", "items": self.encode(list(value.items()), name)}
        if hasattr(value, "tocsr"):
            matrix = value.tocsr()
            parts = {
                part: self.encode(getattr(matrix, part), part)
                for part in ("shape", "data", "indices", "indptr")
            }
            return {"kind": "sparse", **parts}
        if name == "function":
            if value not in self.functions:
                self.functions.append(value)
            return {"kind": "function", "index": self.functions.index(value)}
        raise InputError(
            f"This model cannot be saved: a file holds no code, and {type(value).__name__} is not one of "
            "bayeslin's own classes. For a basis of your own, use bl.Custom(function)."
        )


@dataclass(frozen=True)
class Decoder:
    take_array: Callable[[str], Array]
    functions: Sequence[Callable[..., Any]]

    def decode(self, node: Any, depth: int = 0) -> Any:
        """JSON as tuples, dicts, arrays and records."""
        if not isinstance(node, list | dict):
            require(not isinstance(node, float) or math.isfinite(node), "a number is not finite")
            return node
        require(depth < MOST_DEPTH, f"its JSON nests over {MOST_DEPTH} deep")
        if isinstance(node, list):
            return tuple(self.decode(item, depth + 1) for item in node)
        kind = node.get("kind")
        require(isinstance(kind, str), "a value does not say what kind it is")
        parts = {name: self.decode(part, depth + 1) for name, part in node.items() if name != "kind"}
        with blaming_the_file(f"a value of the kind {kind!r} is not valid"):
            match kind:
                case "array":
                    values = self.take_array(parts["member"])
                    require(values.dtype.kind != "f" or np.isfinite(values).all(), "a number is not finite")
                    return values
                case "map":
                    return dict(parts["items"])
                case "sparse":
                    return _sparse(**parts)
                case "function":
                    return self.functions[parts["index"]]
        return Record(str(kind), parts)


def build(value: Any) -> Any:
    """The value with each record of the present format made into its class."""
    if isinstance(value, dict):
        return {key: build(item) for key, item in value.items()}
    if not isinstance(value, Record):
        return tuple(map(build, value)) if isinstance(value, tuple) else value
    kind, arguments = value.kind, {}
    require(kind in SCHEMA, f"it holds a {kind!r}, which only a newer bayeslin could have written")
    for key, item in build(value.keys).items():
        require(
            key in fields_of(kind), f"its {kind} has {key!r}, which only a newer bayeslin could have written"
        )
        name, hint = fields_of(kind)[key]
        arguments[name] = _as_declared(item, hint)
        require(arguments[name] is not _MISFIT, f"its {kind} has the wrong type of value for {key!r}")
    # The constructor checks its arguments as it does a caller's.
    with blaming_the_file(f"a value of the kind {kind!r} is not valid"):
        return SCHEMA[kind][0](**arguments)


def _sparse(shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Sparse:
    from scipy.sparse import csr_array

    require(
        data.dtype == float and indices.dtype.kind == indptr.dtype.kind == "i", "a matrix has wrong types"
    )
    # SciPy's own check of the order of indptr is skipped when the last entry is zero.
    require((indptr[1:] >= indptr[:-1]).all(), "a sparse matrix has rows of negative length")
    matrix = csr_array((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _as_declared(value: Any, hint: Any) -> Any:
    """The value as this type, or _MISFIT. JSON writes floats and arrays of no dimensions as bare numbers."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return value
    if origin in (Union, UnionType):
        options = (_as_declared(value, option) for option in arguments)
        return next((option for option in options if option is not _MISFIT), _MISFIT)
    if origin is Literal:
        return value if isinstance(value, str) and value in arguments else _MISFIT
    if hint is bool:
        return bool(value) if type(value) in (bool, int) else _MISFIT
    if hint is int:
        return value if type(value) is int and 0 <= value < 2**64 else _MISFIT
    if hint is float:
        return float(value) if type(value) in (int, float) else _MISFIT
    if hint == Array:
        return np.asarray(value) if type(value) in (float, np.ndarray) else _MISFIT
    if origin in (dict, Mapping) and isinstance(value, dict):
        items = _as_declared(tuple(value.items()), Sequence[tuple[*arguments]])  # type: ignore[valid-type]
        return items if items is _MISFIT else dict(items)
    if origin in (tuple, Sequence) and arguments:
        if not isinstance(value, tuple):
            return _MISFIT
        each = arguments[:1] * len(value) if origin is Sequence or ... in arguments else arguments
        items = tuple(map(_as_declared, value, each))
        return items if len(each) == len(value) and all(item is not _MISFIT for item in items) else _MISFIT
    return value if isinstance(value, origin) else _MISFIT
