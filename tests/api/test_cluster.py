"""Fits on a real cluster of worker processes equal those in memory."""

import os
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayeslin as bl
from bayeslin.readers.dask_arrays import DaskArraySource
from bayeslin.readers.dask_frames import DaskTable

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture
def client(cluster):
    with cluster.get_client() as current:
        yield current


@pytest.fixture
def rows_stay_on_workers(monkeypatch):
    """Only this process is patched, so the workers still read their own rows."""

    def refuse(*_):
        pytest.fail("rows were fetched to the client")

    for owner, name in [(DaskTable, "chunks"), (DaskArraySource, "blocks")]:
        monkeypatch.setattr(owner, name, refuse)


def table(n_rows):
    """Sorted, so that no partition has every level or the whole range."""
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.uniform(0, 10, n_rows)), rng.normal(size=n_rows)
    group = (30 * x + rng.integers(0, 9, n_rows)).astype(int)
    y = np.sin(x) + z + rng.normal(size=400)[group] + 0.3 * rng.normal(size=n_rows)
    kind, w = np.where(x < 2, "low", rng.choice(["mid", "high"], n_rows)), rng.uniform(1, 2, n_rows)
    return pd.DataFrame({"x": x, "z": np.where(z > 2.5, np.nan, z), "kind": kind, "g": group, "w": w, "y": y})


def partitioned(frame, shares):
    edges = (np.cumsum([0, *shares]) / sum(shares) * len(frame)).round().astype(int)
    parts = [dask.delayed(frame[a:b]) for a, b in pairwise(edges)]
    return dd.from_delayed(parts, meta=frame[:0])


def assert_same(fit, expected, new):
    assert (fit.solver, fit.n_rows, fit.n_dropped) == (expected.solver, expected.n_rows, expected.n_dropped)
    assert_allclose(fit.log_evidence, expected.log_evidence, rtol=1e-8)
    got, wanted = fit.predict(new), expected.predict(new)
    assert_allclose([got.mean, got.sd], [wanted.mean, wanted.sd], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "solver"), [("y ~ s(x) + z + kind", "dense"), ("y ~ x + z + (1 | g)", "sparse")]
)
def test_partitions_return_statistics_and_predictions(client, rows_stay_on_workers, formula, solver):
    frame = table(140_000)
    fit = partial(bl.fit, formula, weights="w", solver=solver)
    expected, spread = fit(frame), partitioned(frame, [0, 5, 0.0001, 0, 3, 9, 0])
    assert_same(fit(spread), expected, frame[::5000])
    got, wanted = expected.predict(spread), expected.predict(frame)
    assert_allclose([got.mean, got.sd], [wanted.mean, wanted.sd], rtol=1e-9, atol=1e-9)
    assert_array_equal(got.extrapolated, wanted.extrapolated)


@pytest.mark.parametrize(
    ("formula", "solver"),
    [("y ~ s(x) + kind", "dense"), ("y ~ z + (1 | g)", "sparse"), ("y ~ x + z + kind", "function")],
)
def test_memory_files_and_frames_agree(client, tmp_path, formula, solver):
    frame = table(300)
    for number, part in enumerate([frame[:7], frame[7:200], frame[200:]]):
        part.to_csv(tmp_path / f"{number}.csv", index=False)
        part.to_parquet(tmp_path / f"{number}.parquet")
    frame.to_csv(tmp_path / "whole.txt", index=False)
    csv, parquet = str(tmp_path / "*.csv"), str(tmp_path / "*.parquet")
    expected = bl.fit(formula, frame, solver=solver)
    frames = [dd.read_csv(csv), dd.read_parquet(parquet), partitioned(frame, [0, 1, 0, 2])]
    for data in [tmp_path / "whole.txt", csv, parquet, *frames]:
        assert_same(bl.fit(formula, data, solver=solver), expected, frame[::9])


@pytest.mark.parametrize(
    ("basis", "solver"),
    [
        (bl.Intercept() + bl.Linear(), "dense"),
        (bl.Intercept() + bl.Spline(on=0) + bl.Linear(on=1), "dense"),
        (bl.Intercept() + bl.Linear(on=1) + bl.Categorical(on=2, pooled=True), "sparse"),
        (bl.Intercept() + bl.Linear(), "function"),
    ],
)
def test_arrays_in_any_chunks(client, rows_stay_on_workers, basis, solver):
    frame = table(320).dropna()[:300]
    x, y, w = frame[["x", "z", "g"]].to_numpy(), frame["y"].to_numpy(), frame["w"].to_numpy()
    model, spread = bl.Model(basis, solver=solver), da.from_array(x, chunks=((0, 1, 199, 0, 100), (1, 2)))
    expected = model.fit(x, y, weights=w, counts=2)
    assert_same(model.fit(spread, da.from_array(y, chunks=70), weights=w, counts=2), expected, x)
    assert_allclose(expected.predict(spread).mean, expected.predict(x).mean)


def test_arrays_of_unknown_length_frames_and_sparse_chunks(client, rows_stay_on_workers):
    frame, model = table(200).dropna(), bl.Model(bl.Intercept() + bl.Linear())
    x, y = frame[["x", "z"]].to_numpy(), frame["y"].to_numpy()
    expected, spread, lazy = model.fit(x, y), partitioned(frame, [0, 1, 2]), da.from_array(x, chunks=(80, 2))
    assert_same(model.fit(spread[["x", "z"]].values, y), expected, x)
    named = model.fit(spread[["x", "z"]], spread["y"])
    assert_same(named, expected, x)
    assert_allclose(named.predict_mean(spread[["z", "x"]]), expected.predict_mean(x))
    assert_same(model.fit(lazy.map_blocks(sparse.csr_array), y), expected, x)
    assert_same(model.fit(x[:50], y[:50]).update(lazy[50:], da.from_array(y[50:, None])), expected, x)


def test_bad_arrays_are_refused_by_row(client):
    x, model = np.arange(20.0), bl.Model(bl.Linear())
    with pytest.raises(bl.InputError, match="NaN in row 13"):
        model.fit(da.from_array(np.where(x == 13, np.nan, x), chunks=6), x)
    for y in (x[1:], da.from_array(x[1:]), 1.0):
        with pytest.raises(bl.InputError, match="each of the 20 rows"):
            model.fit(da.from_array(x, chunks=6), y)


def test_joint_draws_read_the_chunks_in_order(client):
    x = np.linspace(0, 1, 20)
    functions = bl.Model(bl.Polynomial(2)).fit(x, np.sin(9 * x)).sample_functions(3, rng=0)
    assert_allclose(functions(da.from_array(x, chunks=6)), functions(x))


def test_a_worker_that_dies_midway_changes_nothing(client, tmp_path):
    frame, mark, parent = table(4000), tmp_path / "died", os.getpid()
    x, y = frame[["x", "w"]].to_numpy(), frame["y"].to_numpy()

    def dying(part, number):
        if number == 5 and os.getpid() != parent and not mark.exists():
            mark.touch()
            os._exit(1)
        return part

    model = bl.Model(bl.Intercept() + bl.Linear())
    chunks = da.from_array(x, chunks=(400, 2))
    chunks = chunks.map_blocks(lambda part, block_id=None: dying(part, block_id[0]), meta=x[:0])
    assert_same(model.fit(chunks, y), model.fit(x, y), x)
    mark.unlink()
    client.wait_for_workers(2, timeout=60)

    parts = [dask.delayed(dying)(frame[400 * i : 400 * i + 400], i) for i in range(10)]
    fit = bl.fit("y ~ x + z", dd.from_delayed(parts, meta=frame[:0]))
    assert mark.exists()
    assert_same(fit, bl.fit("y ~ x + z", frame), frame)
    client.wait_for_workers(2, timeout=60)
