"""Changing what is inside a model file, and leaving its zip valid."""

import copy
import json
from pathlib import Path

import numpy as np

import bayeslin as bl
from tests.storage.samples.make import FUNCTIONS, MODELS, NEW

SAMPLES = Path(__file__).with_name("samples") / "v2"
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 7, 30, 4999, 10**6, 4 * 10**7, 2**63, 10**400),
    *(0.0, 0.5, -3.5, 1e-300, 1e300, -1e300, float("nan"), float("inf")),
    *("", "x", "g", "text", "date", "sparse", "log(", "\x1b[2J", "\ud800", "spline", "state"),
    *([], [[]], [0, 0], [1.0, 2.0], [10**9, 10**9], ["x", "z"], {}, {"kind": "intercept"}, {"kind": "flat"}),
    *({"kind": "map", "items": []}, {"kind": "function", "index": 0}, {"kind": "array", "member": "model"}),
]


def unpack(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("model").tobytes()), arrays


def pack(path, header, arrays, write=np.savez):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    write(path, model=np.frombuffer(text, np.uint8), **arrays)
    return path


def slots(node):
    """Every (container, key) in some JSON."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


def _change_json(header, rng):
    places = list(slots(header))
    (node, key), (other, other_key) = (places[i] for i in rng.integers(len(places), size=2))
    way = rng.integers(6)
    if way == 0:
        del node[key]
    elif way == 1:
        node[key] = copy.deepcopy(other[other_key])
    elif way == 2 and isinstance(node[key], int | float):
        node[key] = [not node[key], node[key] + 1, node[key] - 1, -node[key], node[key] * 1000][
            rng.integers(5)
        ]
    else:
        node[key] = copy.deepcopy(ODD_VALUES[rng.integers(len(ODD_VALUES))])


def _changed_array(values, rng):
    poked = values.copy()
    if poked.size:
        odd = [0, -1, 3, 10**6, -(10**9)] + [1e300, -1e300, 1e-300, np.nan] * (values.dtype.kind == "f")
        poked.flat[rng.integers(poked.size)] = odd[rng.integers(len(odd))]
    options = [poked] * 5 + [
        values[1:],
        values[:0],
        values[::-1],
        values.T,
        values.ravel(),
        values[..., None],
    ]
    options += [np.concatenate([values, values]), np.zeros_like(values), values.astype(str), np.float64(1)]
    if values.dtype.kind != "U":
        options += [values.astype(kind) for kind in (int, bool, np.float32, complex, object)]
        options += [values * factor for factor in (-1, 1e150, 1e-150)]
    return options[rng.integers(len(options))]


def mutate(name, path, rng):
    """Write the sample to `path` with one random change: to its bytes, its JSON or an array."""
    way = rng.integers(6)
    if way == 0:
        data = bytearray((SAMPLES / f"{name}.npz").read_bytes())
        # The list of contents is at the end, and no checksum guards it.
        at = (
            rng.integers(len(data) - 300 * rng.integers(2) or 1) if rng.integers(2) else -rng.integers(1, 300)
        )
        data[at : at + rng.integers(3) or None] = rng.bytes(rng.integers(1, 3))
        path.write_bytes(data)
        return
    header, arrays = unpack(SAMPLES / f"{name}.npz")
    if way < 4:
        _change_json(header, rng)
    else:
        member = list(arrays)[rng.integers(len(arrays))]
        arrays[member] = _changed_array(arrays[member], rng)
    pack(path, header, arrays)


def survives(seed, path):
    """Whether a mutated sample still loads and works. Anything but an InputError is raised."""
    rng = np.random.default_rng(seed)
    name = list(MODELS)[rng.integers(len(MODELS))]
    with np.errstate(all="ignore"):
        mutate(name, path, rng)
        try:
            fit = bl.load(path, FUNCTIONS.get(name, ()))
            fit.predict(MODELS[name][1](NEW)[0]).interval()
            str(fit)
        except bl.InputError:
            return False
    return True
