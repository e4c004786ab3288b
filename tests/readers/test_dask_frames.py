import operator
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayeslin.data.source import MappedSource
from bayeslin.data.table import Request
from bayeslin.data.table_source import Reading, TableSource
from bayeslin.errors import InputError
from bayeslin.readers.dask_frames import fold_on_workers, on_cluster
from bayeslin.readers.file import File
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read, values_of

FRAME = pd.DataFrame(
    {"x": np.arange(20.0), "g": list("abcd") * 5, "t": ["01/02/1970"] * 19 + ["13/01/1970"]},
    index=range(5, 25),
)
DAYS = [31] * 19 + [12]


def gather(table, name):
    return table.reduce([Request(name, table.kind(name))], 3, values_of, operator.add, False)


def processes(table):
    return table.reduce([], 3, lambda chunks: {os.getpid()}, operator.or_, True)


def test_tree_merge_keeps_order_and_is_shallow():
    with dask.config.set(scheduler="sync"):
        merged = fold_on_workers([[digit] for digit in "01234"], iter, "".join, "({}{})".format, True)
    assert merged == "(((01)(23))4)"


def test_frames_fold_on_the_workers(cluster):
    frame = dd.from_pandas(FRAME, npartitions=5)
    with cluster.get_client():
        table = open_table(frame)
        assert gather(table, "t") == read(table, "t") == DAYS
        assert gather(table, "g") == list(FRAME.g)
        assert gather(open_table(frame[frame.x > 16]), "x") == [17, 18, 19]
        assert os.getpid() not in processes(table)
        with pytest.raises(InputError, match=r"row 1 of partition \d has"):
            table.reduce([Request("g", "number")], 3, values_of, operator.add, True)


def test_a_source_says_whether_it_is_on_a_cluster():
    for data, expected in [(FRAME, False), (dd.from_pandas(FRAME, npartitions=2), True)]:
        source = TableSource(open_table(data), [], Reading({}))
        assert (
            source.location == "cluster",
            MappedSource(source, lambda block: block).location == "cluster",
        ) == (
            expected,
            expected,
        )


def test_counting_and_mapping_are_lazy(monkeypatch):
    monkeypatch.setattr("bayeslin.readers.dask_frames._COUNTED_ROWS", 10)
    loaded = []

    def load(i):
        loaded.append(i)
        return FRAME[4 * i : 4 * i + 4]

    def days(part):
        return {"day": np.array(read(part, "t", "date")), "late": np.array(read(part, "x")) // 10}

    with dask.config.set(scheduler="sync"):
        table = open_table(dd.from_map(load, range(5), meta=FRAME[:0]))
        assert (table.n_rows, loaded) == (20, [0])
        assert open_table(table.frame[table.frame.x > 4]).n_rows == 15
        result = table.map(days, ["day", "late"], [Request("t", "date")]).compute()
    pd.testing.assert_frame_equal(result, pd.DataFrame({"day": np.array(DAYS, float), "late": FRAME.x // 10}))


def test_workers_read_files_by_one_convention(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("bayeslin.readers.dask_frames.TASK_ROWS", 4)
    FRAME[:10].to_csv(tmp_path / "a.csv")
    FRAME[10:].to_csv(tmp_path / "b.csv", sep=";")
    FRAME.to_parquet(tmp_path / "all.parquet", row_group_size=3)
    with cluster.get_client():
        for pattern in ("*.csv", "*.parquet"):
            table = on_cluster(File(tmp_path / pattern), expect=["x"])
            assert table.names == ("x", "g", "t")
            assert (gather(table, "x"), gather(table, "t")) == (list(FRAME.x), DAYS)
            assert os.getpid() not in processes(table)
