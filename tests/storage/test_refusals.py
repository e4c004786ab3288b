import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

import bayeslin as bl
from tests.storage.editing import SAMPLES, pack, slots, survives, unpack


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def refused(path, cause):
    """Asserts the refusal, and that little was allocated on the way to it."""
    tracemalloc.start()
    try:
        with pytest.raises(bl.InputError, match=cause):
            bl.load(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_missing_file_is_named(path):
    refused(path, r"model\.npz.*No such file")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text(""),
        lambda path: path.write_text("x,y\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps({})),
        lambda path: path.mkdir(),
        lambda path: np.savez(path, x=np.ones(3)),
        lambda path: np.savez(path, model=np.ones(3)),
        lambda path: pack(path, {"format": "other", "version": 1}, {}),
    ],
)
def test_foreign_files(path, write):
    write(path)
    refused(path, "not a bayeslin model file")


def test_a_newer_version(path):
    refused(pack(path, {"format": "bayeslin", "version": 3}, {}), "newer.*version 3.*Upgrade")


def test_a_file_that_is_cut_short_or_has_a_bit_flipped(path):
    data = (SAMPLES / "smooth.npz").read_bytes()
    path.write_bytes(data[:-40])
    refused(path, "damaged.*cut short")
    at = data.index(b"_matrix.npy") + 400
    path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    refused(path, "damaged.*CRC")


def test_objects_are_never_unpickled(path):
    header, arrays = unpack(SAMPLES / "linear.npz")
    refused(pack(path, header, dict.fromkeys(arrays, np.array([{}]))), "neither numbers nor text")


@pytest.mark.parametrize("shape", [(10**5, 10**5), (10**12,), (0, 10**12), (-1,)])
def test_an_array_that_declares_more_than_it_has(path, shape):
    header, arrays = unpack(SAMPLES / "linear.npz")
    name, _ = arrays.popitem()
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(pack(path, header, arrays), "a") as archive:
        archive.writestr(f"{name}.npy", member.getvalue())
    refused(path, "declares the shape")


def test_a_member_that_expands_too_far(path):
    header, arrays = unpack(SAMPLES / "linear.npz")
    arrays[next(iter(arrays))] = np.zeros(10**7)
    refused(pack(path, header, arrays, write=np.savez_compressed), "far more than it has")


@pytest.mark.parametrize(
    ("state", "cause"),
    [(b"[" * 50 + b"]" * 50, "nests"), (b"[" * 10**5, "JSON"), (b"[" + b"[]," * 10**6 + b"0]", "values")],
    ids=["deep", "very deep", "long"],
)
def test_json_past_its_limits(path, state, cause):
    refused(pack(path, b'{"format": "bayeslin", "version": 1, "state": ' + state + b"}", {}), cause)


@pytest.mark.parametrize(
    ("sample", "field", "value", "cause"),
    [
        ("by", "k", 10**9, "k must be"),
        ("by", "k", 400, "shape"),
        ("smooth", "grown", [0, 10**9], "too many knots"),
        ("smooth", "degree", 10**6, "degree must be"),
        ("smooth", "hyper", "other", "wrong type"),
        ("smooth", "kind", "os.system", "newer"),
        ("band", "n", 4 * 10**7, "sparse columns"),
        ("million", "panel", 1, "panels"),
        ("held_rows", "k", 4000, "columns that it declares"),
        ("sparse_rows", "n_columns", 10**12, "columns"),
        ("sparse_rows", "n_rows", 10**12, "rows"),
        ("crossed", "shape", [10**10, 10**10], "sparse"),
    ],
)
def test_declared_sizes_and_names(path, sample, field, value, cause):
    # Only equally spaced knots are counted by k, and those are the older format's.
    header, arrays = unpack(SAMPLES.with_name("v1" if field == "k" else SAMPLES.name) / f"{sample}.npz")
    for node, key in slots(header):
        if key == field:
            node[key] = value
    refused(pack(path, header, arrays), f"damaged.*{cause}")


@pytest.mark.parametrize("value", [-1, 10**6])
@pytest.mark.parametrize(
    ("sample", "field"),
    [("crossed", "indices"), ("crossed", "indptr"), ("sparse_rows", "indices"), ("held_rows", "codes")],
)
def test_indices_out_of_range(path, sample, field, value):
    header, arrays = unpack(SAMPLES / f"{sample}.npz")
    next(values for name, values in arrays.items() if name.endswith(field))[1] = value
    refused(pack(path, header, arrays), "damaged")


def test_mutated_files_raise_nothing_but_input_error(path):
    outcomes = [survives(seed, path) for seed in range(400)]
    assert 0 < sum(outcomes) < len(outcomes) / 2
