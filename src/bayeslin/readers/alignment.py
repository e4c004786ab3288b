"""Pairing values with rows by their pandas index, as pandas itself does."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from bayeslin.errors import InputError

# The tasks of a frame's shuffle, by each of Dask's methods.
_SHUFFLE = re.compile(r"(?:disk|simple|task|p2p)shuffle-|shuffle-transfer-|hash-join-transfer-")


def is_instance(data: Any, module: str, *classes: str) -> bool:
    """`isinstance` for an optional library, which has no instances unless it has been imported."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in classes)


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask.")


def index_of(values: Any) -> Any:
    """The labels of the rows of a pandas or xarray object, or None."""
    if is_instance(values, "xarray", "DataArray") and values.ndim:
        return values.indexes.get(values.dims[0])
    return values.index if is_instance(values, "pandas", "Series", "DataFrame") else None


def aligned(name: str, values: Any, index: Any) -> Any:
    """`values` in the order of the labels `index`. If either has no labels, they pair by position."""
    own = index_of(values)
    if index is None or own is None or own.equals(index):
        return values
    positions = own.get_indexer(index) if own.is_unique else None
    if positions is None or (positions < 0).any():
        cause = "repeats some labels" if positions is None else f"lacks the label {index[positions.argmin()]}"
        raise InputError(
            f"The index of {name} is not that of the other data, and it {cause}, so their rows cannot be "
            "paired. Put them in one frame or, if they are in the same order, pass its .to_numpy()."
        )
    return getattr(values, "iloc", values)[positions]


def shuffles(values: Any) -> frozenset[str]:
    """The names of the shuffles that a Dask collection comes out of. Each may reorder rows on every run."""
    keys = values.__dask_graph__() if is_dask(values) else ()
    return frozenset(filter(_SHUFFLE.match, {str(key[0] if isinstance(key, tuple) else key) for key in keys}))


def require_same_order(named: Mapping[str, Any]) -> None:
    """Refuse to pair values by position if some come out of a shuffle that the others do not share."""
    (first, shared), *others = [(name, shuffles(values)) for name, values in named.items()]
    if other := next((name for name, own in others if own != shared), None):
        raise InputError(
            f"The rows of {first} and {other} cannot be paired: Dask shuffles them (for sort_values, merge "
            "or set_index) and their order can change. Pass columns of one Dask frame, or persist() it first."
        )


def all_aligned(named: Mapping[str, Any], index: Any) -> dict[str, Any]:
    """Several vectors in the order of `index`. With no such order, those that have labels must agree."""
    if any(map(is_dask, named.values())):
        series = [name for name in named if is_instance(named[name], "dask.dataframe", "Series")]
        by_position = {name: v for name, v in named.items() if index is None or name not in series}
        require_same_order({"the data": None, **by_position})
        named = {**named, **{name: named[name].compute() for name in series}}
    labelled = {name: own for name, values in named.items() if (own := index_of(values)) is not None}
    if index is None:
        first = next(iter(labelled), "")
        if other := next((name for name in labelled if not labelled[name].equals(labelled[first])), None):
            raise InputError(
                f"The indexes of {first} and {other} differ, and the rest of the data has none, so the rows "
                "cannot be paired. Put them all in one frame."
            )
    return {name: aligned(name, values, index) for name, values in named.items()}
