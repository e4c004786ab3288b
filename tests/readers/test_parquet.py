"""Parquet and Arrow data are read as the frame that was written."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayeslin as bl
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=60),
        "year": np.repeat([2022, 2023, 2024], 20),
        "site": ["1", "a/b c", "north", None] * 15,
        "dose": pd.Categorical([5, 10] * 30),
        "y": RNG.normal(size=60),
    }
)


def assert_same_fit(data, frame=FRAME, formula="y ~ ."):
    fit, expected = bl.fit(formula, data), bl.fit(formula, frame)
    assert sorted(fit.coef.names) == sorted(expected.coef.names)
    assert fit.log_evidence == pytest.approx(expected.log_evidence, rel=1e-8)


@pytest.mark.parametrize("keys", [["year"], ["year", "site"], ["dose"]])
def test_a_hive_folder(tmp_path, keys):
    folder = tmp_path / "run=1"
    pq.write_to_dataset(pa.table(FRAME), folder, partition_cols=keys)
    (folder / "_SUCCESS").touch()
    for data in (folder, folder / "**" / "*.parquet"):
        assert_same_fit(data)


def test_spark_s_last_day(tmp_path):
    times = pa.table({"t": pa.array([datetime(9999, 12, 31), None], pa.timestamp("us"))})
    pq.write_table(times, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "t.parquet", "t") == [2932896, None]


def test_periods(tmp_path):
    frame = pd.DataFrame({"t": pd.PeriodIndex(["1970-02", None], freq="M")})
    frame.to_parquet(path := tmp_path / "t.parquet")
    for data in (frame, path, pa.table(frame)):
        assert (open_table(data).kind("t"), read(data, "t")) == ("date", [31, None])
    # Arrow sees a different type in a process where pandas has not registered its own.
    script = f"from tests.fixtures_tables import read; print(read({str(path)!r}, 't'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[31.0, None]"


@pytest.mark.parametrize("nothing", [None, np.nan])
@pytest.mark.parametrize("name", ["0.parquet", "2.parquet"])
def test_one_file_with_an_empty_column(tmp_path, nothing, name):
    frame = FRAME.assign(code=pd.Categorical(["1", "2", "7", "7"] * 15))
    frame.to_parquet(tmp_path / "1.parquet")
    frame.assign(code=nothing, dose=nothing).to_parquet(tmp_path / name)
    assert_same_fit(tmp_path / "*.parquet", frame)


@pytest.mark.parametrize("name", [None, "id"])
def test_an_index_is_no_predictor(tmp_path, name):
    frame = FRAME.drop(columns="dose").sample(frac=1, random_state=0).rename_axis(name)
    frame.to_parquet(tmp_path / "data.parquet")
    for data in (tmp_path / "data.parquet", pa.table(frame)):
        assert_same_fit(data, frame)


def test_declared_levels(tmp_path):
    arms, order = ["drug", "placebo", None], ("placebo", "unused", "drug")
    ordered = pd.DataFrame({"g": pd.Categorical(arms, order, ordered=True)})
    plain = pd.DataFrame({"g": pd.Categorical(arms, order)})
    ordered.to_parquet(tmp_path / "ordered.parquet")
    plain.to_parquet(tmp_path / "plain.parquet")
    enum = pl.DataFrame({"g": arms}, {"g": pl.Enum(order)})
    files = tmp_path.glob("*.parquet")
    for data in (plain, {"g": plain.g}, enum, enum.to_dict(), pa.table(ordered), pa.table(plain), *files):
        assert open_table(data).declared_levels("g") == order
    for data in ({"g": arms}, enum.cast(pl.Categorical), {"g": pa.array(arms).dictionary_encode()}):
        assert open_table(data).declared_levels("g") is None
