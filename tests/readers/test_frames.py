import operator
import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayeslin.data.table import Request
from bayeslin.errors import InputError
from bayeslin.readers.tables import is_table, open_table
from tests.fixtures_tables import read, values_of

COLUMNS = {
    "real": ([1.5, None, -np.inf], "number", [1.5, None, -np.inf]),
    "whole": ([308, None, 7], "number", [308, None, 7]),
    "money": ([Decimal("0.10"), None, Decimal("2.30")], "number", [0.1, None, 2.3]),
    "flag": ([True, None, False], "boolean", [1, None, 0]),
    "day": ([date(1970, 1, 2), None, date(1969, 12, 31)], "date", [1, None, -1]),
    "zoned": ([datetime(1970, 1, 2, 6, tzinfo=UTC), None, None], "date", [1.25, None, None]),
    "wait": ([timedelta(hours=36), None, timedelta(0)], "number", [1.5, None, 0]),
    "group": (["NA", None, " b "], "text", ["NA", None, "b"]),
    "digits": (["1.5", "NA", None], "number", [1.5, None, None]),
}
DATA = {name: values for name, (values, _, _) in COLUMNS.items()}
SOURCES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame({name: pd.array(values) for name, values in data.items()}),
    "pandas on arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "polars series": lambda data: pl.DataFrame(data).to_dict(),
    "arrow": pa.table,
    "arrow in chunks": lambda data: pa.concat_tables([pa.table(data)[:1], pa.table(data)[1:]]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_columns(source):
    data = SOURCES[source](DATA)
    assert is_table(data)
    table = open_table(data)
    assert open_table(table) is table
    assert (table.names, table.n_rows) == (tuple(COLUMNS), 3)
    for name, (_, kind, expected) in COLUMNS.items():
        assert (table.kind(name), read(table, name, rows=2)) == (kind, expected), name
    assert read(table, "whole", "text") == ["308", None, "7"]
    assert read(table, "flag", "text") == ["True", None, "False"]
    assert read(table, "day", "text") == ["1970-01-02", None, "1969-12-31"]
    assert read(table, "flag", "number") == [1, None, 0]
    for name, kind in [("real", "date"), ("day", "number"), ("group", "number")]:
        with pytest.raises(InputError, match=f"'{name}' should hold"):
            read(table, name, kind)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", ["number", "boolean", "date", "text"])
def test_a_column_of_nothing_reads_as_any_kind(source, kind):
    assert read(SOURCES[source]({"x": [None, None]}), "x", kind) == [None, None]


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"g": pd.Categorical([2, None, 1], categories=[1, 2, 3])}),
        {"g": pd.Categorical([2, None, 1])},
        pl.DataFrame({"g": pl.Series(["2", None, "1"], dtype=pl.Enum(["1", "2"]))}),
        pl.concat(
            [pl.DataFrame({"g": g}, {"g": pl.Categorical}) for g in (["2", None], ["1"])], rechunk=False
        ),
        pa.table({"g": pa.array([2, None, 1]).dictionary_encode()}),
    ],
)
def test_categories_are_levels_even_if_they_are_numbers(data):
    assert read(data, "g") == ["2", None, "1"]


def test_arrow_string_views():
    assert read(pa.table({"g": pa.array(["a", None, "b"], pa.string_view())}), "g") == ["a", None, "b"]


def test_time_zones_and_periods():
    noon = datetime(1970, 1, 2, 12, tzinfo=timezone(timedelta(hours=6)))
    for source in (dict, pd.DataFrame, pa.table):
        assert read(source({"t": [noon]}), "t") == [1.25]
    assert read(pd.DataFrame({"t": pd.period_range("1970-01", periods=2, freq="M")}), "t") == [0, 31]
    assert read({"t": np.array(["1970-02", "NaT"], dtype="M8[M]")}, "t") == [31, None]


def test_dicts():
    assert read({"x": 2, "g": "a"}, "g") == ["a"]
    assert read({"x": [1, 2], "g": "a"}, "g") == ["a", "a"]
    assert read({"x": np.ma.masked_equal([1, 2], 2)}, "x") == [1, None]
    assert read({"g": ["a", np.nan]}, "g") == ["a", None]
    assert read(np.array([(1.0, 2)], dtype=[("x", float), ("y", int)]), "y") == [2]
    with pytest.raises(InputError, match="'x' has 2, 'y' has 3"):
        open_table({"x": [1, 2], "y": [1, 2, 3]})
    with pytest.raises(InputError, match=r"'x' has shape \(2, 2\)"):
        read({"x": np.eye(2)}, "x")


@pytest.mark.parametrize("data", [np.eye(2), [1.0], ["a", "b"], [], None, pd.Series([1.0]), pl.Series([1.0])])
def test_arrays_are_no_tables(data):
    assert not is_table(data)
    with pytest.raises(InputError, match="named columns"):
        open_table(data)


def test_names():
    table = open_table(pd.DataFrame([range(7)], columns=["x", "X", " Do\u0308se  mg", 5, "d", "d", "Age"]))
    assert [table.resolve(name) for name in ("X", "döse mg", "5")] == ["X", " Do\u0308se  mg", "5"]
    assert read(table, "AGE") == [6]
    with pytest.raises(InputError, match=r"column 5.*column 6"):
        table.resolve("d")
    with pytest.raises(InputError, match="Did you mean 'Age'"):
        table.resolve("agee")


def test_a_bad_value_is_named_with_its_row_and_the_remedy():
    with pytest.raises(InputError, match=r"row 3 has 'about 3'.*C\(`my x`\)"):
        read({"my x": ["1", "2", "about 3", "4", "x"]}, "my x")
    with pytest.raises(InputError, match="row 2 has more than 1000 characters"):
        read({"g": ["a", "b" * 2000]}, "g")


@pytest.mark.parametrize(
    "source", [dict, lambda data: pd.DataFrame(data, copy=False), pl.DataFrame, pa.table]
)
def test_float_columns_are_not_copied(source):
    x = np.arange(10.0)
    chunk = next(open_table(source({"x": x})).chunks([Request("x", "number")], 4))
    assert np.shares_memory(chunk.numbers["x"], x)


def test_conversion_takes_bounded_memory():
    table = open_table({"x": np.ones(2 * 10**7, np.int8)})
    tracemalloc.start()
    total = sum(chunk.numbers["x"].sum() for chunk in table.chunks([Request("x", "number")], 2**16))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 2 * 10**7
    assert peak < 32e6


@pytest.mark.parametrize("source", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("kept", [0, 2**22])
def test_reduce_sees_every_row_once_and_in_order(source, kept, monkeypatch):
    monkeypatch.setattr("bayeslin.readers.partitioned.workers", lambda: 3)
    monkeypatch.setattr("bayeslin.readers.partitioned.PartitionedTable.kept_cells", kept)
    levels = [f"g{i % 97}" for i in range(10001)]
    table = open_table(source({"g": levels}))
    assert table.reduce([Request("g", table.kind("g"))], 64, values_of, operator.add, True) == levels
