import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayeslin.errors import InputError
from bayeslin.readers.output import csv_text, frame_kind, frame_like
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read, write  # noqa: F401

# ruff: noqa: F811


def third(table):
    return {"mean": np.array(read(table, "x", "number"), dtype=float) / 3}


def written(data):
    text = b"".join(csv_text(open_table(data, expect=["x"]), third)).decode()
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize("source", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_results_are_of_the_callers_kind(source):
    data = source({"x": [1, 2]})
    for like in (data, frame_kind(data)):
        result = frame_like(like, {"mean": np.array([3.0, 4.0])})
        assert (type(result), read(result, "mean")) == (type(data), [3, 4])


def test_pandas_keeps_its_index_and_a_file_gives_a_dict():
    data = pd.DataFrame({"x": [1, 2]}, index=["a", "b"])
    assert list(frame_like(data, {"mean": np.ones(2)}).index) == ["a", "b"]
    assert list(frame_like(data, {"mean": np.ones(1)}).index) == [0]
    assert type(frame_like("data.csv", {"mean": np.ones(1)})) is dict


def test_input_is_copied_as_written(write):
    path = write('x;mean;note\n-1,50;007;"a ""b"";\nc"\nNA;;\n')
    assert written(path) == [
        ["x", "input_mean", "note", "mean"],
        ["-1,50", "007", 'a "b";\nc', "-0.5"],
        ["NA", "", "", ""],
    ]
    assert written(write("x,y\n")) == [["x", "y", "mean"]]


def test_text_never_becomes_a_formula():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-1\n-2"]
    rows = written({"=h": [*formulas, "-2.5e3"], "x": -3})
    assert [row[0] for row in rows] == ["'=h", *("'" + text for text in formulas), "-2.5e3"]
    assert rows[1][1:] == ["-3", "-1"]
    assert written({"g": ["-1\n-2"], "x": 0})[1][0] == "'-1\n-2"


def test_batches_keep_full_precision_and_the_whole_files_decimal_mark(write, monkeypatch):
    monkeypatch.setattr("bayeslin.readers.output._BATCH_CELLS", 24000)
    rows = written(write("x\ty\n0,5\ta\n" + "1,234\ta\n" * 13000))
    assert [float(row[2]) for row in rows[1:]] == [0.5 / 3] + [1.234 / 3] * 13000
    with pytest.raises(InputError, match="line 13002 "):
        written(write("x,y\n" + "1,a\n" * 13000 + "oops,a\n"))
