"""Records of older formats, brought up to the present one. A migrated model predicts as it did."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeslin.data.compiler import only_multiplies
from bayeslin.data.expression import Expression, quote
from bayeslin.data.zones import WITH_OFFSET
from bayeslin.storage.schema import Record

# In format 1, a factor with more levels than this had another default prior.
_FEW_LEVELS = 200


def migrate(state: Any, version: int) -> None:
    """Change the records in place, those within a record before that one."""
    if version == 1:
        for record in list(_records(state)):
            if step := _FROM_VERSION_1.get(record.kind):
                step(record.keys)


def _records(value: Any) -> Iterator[Record]:
    inner = value.keys if isinstance(value, Record) else value
    if isinstance(inner, dict | tuple):
        for item in inner.values() if isinstance(inner, dict) else inner:
            yield from _records(item)
    if isinstance(value, Record):
        yield value


def _product(keys: dict[str, Any]) -> None:
    """All bends had one scale and none went on beyond the data. A factor with many levels was pooled."""
    keys.update(shared=True, widens=False)
    for kind, own in keys["factors"]:
        if kind == "categorical" and len(own["levels"]) > _FEW_LEVELS:
            own["pooled"] = True


def _linear(keys: dict[str, Any]) -> None:
    if isinstance(keys.get("on"), str):
        own = Expression.parse(keys["on"])
        keys["nests"] = only_multiplies(own.program) and own.powers.keys() <= set(map(quote, own.columns))


def _ar1(keys: dict[str, Any]) -> None:
    """Only the last row was kept."""
    keys.update(history=keys.pop("last", None), complete=False, nugget=0.0)
    for key in ("n_rows", "weight"):
        keys.pop(key, None)


def _setup(keys: dict[str, Any]) -> None:
    """The defaults were `Shrink` and "laplace", and one prior for all terms covered groups too."""
    basis, prior = keys["basis"].keys, keys.get("prior")
    terms = {
        name: term
        for name, term in zip(basis["names"], basis["terms"], strict=True)
        if term.kind != "intercept"
    }
    if prior is None:
        prior = Record("shrink", {})
    elif not isinstance(prior, Record):
        named = {"".join(name.replace("`", "").split()) for name in prior}
        if rest := tuple(name for name in terms if "".join(name.replace("`", "").split()) not in named):
            prior[rest] = Record("shrink", {})
    elif any(own.keys.get("pooled") for own in _records(tuple(terms.values()))):
        prior = {tuple(terms): prior}
    parts: tuple[Any, ...] = () if keys.get("noise") is None else (keys["noise"],)
    if keys.get("reading") and keys["reading"].keys.get("log_target"):
        for rows in (own for own in _records(parts) if own.kind == "rows"):
            rows.keys["y"] = np.log(rows.keys["y"])
        parts = (Record("log_scale", {}), *parts)
    keys.update(prior=prior, noise=Record("noise", {"parts": parts}), held=keys.get("held") or None)
    keys.setdefault("hyper", "laplace")


def _state(keys: dict[str, Any]) -> None:
    """What the evidence had chosen was part of the setup."""
    setup = keys["setup"].keys
    points = keys.pop("points", None)
    probabilities = keys.pop("point_weights", None)
    keys.update(log_occam=setup.pop("occam", 0.0), notes=setup.pop("notes", ()))
    keys["chosen"] = {
        name: Record("scan", {"values": np.array([value], float), "scores": np.zeros(1), "continuous": False})
        for name, value in setup.pop("chosen", {}).items()
    }
    if points is not None or probabilities is not None:
        keys["nodes"] = Record("nodes", {"points": points, "probabilities": probabilities})
    ranges = keys["tally"].keys["census"].keys["survey"].keys["ranges"]
    # Times with offsets were levels as they were written.
    for own in (record.keys for record in _records(setup["basis"]) if record.kind == "categorical"):
        if (
            isinstance(own.get("on"), str)
            and own["on"] not in ranges
            and WITH_OFFSET.fullmatch(str(own["levels"][0]))
        ):
            setup["reading"].keys["kinds"][own["on"].strip("`")] = "text"
    # Whether an rbf's span was given or surveyed was not recorded, but a surveyed one is the rows' range.
    for own in (record.keys for record in _records(setup["basis"]) if record.kind == "rbf"):
        ons = own["on"] if isinstance(own.get("on"), tuple) else (own.get("on"),)
        if own.get("span") is not None and all(on in ranges for on in ons):
            seen = np.hstack([np.reshape(ranges[on], (2, -1)) for on in ons]).T
            own["surveyed"] = np.array_equal(seen.ravel(), np.ravel(own["span"]))


_FROM_VERSION_1 = {
    "categorical": lambda keys: keys.update(centred=False),
    "census": lambda keys: keys.update(count_digest=None),
    "product": _product,
    "linear": _linear,
    "ar1": _ar1,
    "setup": _setup,
    "state": _state,
}
