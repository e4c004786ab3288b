import gzip
import io
import operator
import os
import subprocess
import sys
import threading
from datetime import datetime
from fractions import Fraction

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bayeslin.data.table import Request
from bayeslin.errors import InputError
from bayeslin.readers.file import File
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read, values_of, write  # noqa: F401

# ruff: noqa: F811

CLEAN = "x,g,t\n1.5,é,2024-01-13\n,b,2024-02-01\n1234,,\n"
SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "doubled returns": "Title\r\r\n" + CLEAN.replace("\n", "\r\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": 'x\n"Saved\ntoday",,\n,,\n' + CLEAN,
    "plain title": "Results, 2024\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "short rows": CLEAN.replace("1234,,", "1234"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "padded": ' X , G , T\n 1.5 , "e\u0301" , 2024-01-13 \n NA , b , 2024-02-01\n1234 , NA , -\n',
    "german": "sep=;\nx;g;t\n1,5;é;13.01.2024\n;b;01.02.2024\n1.234;;\n",
    "american": 'x,g,t\n$1.50,é,1/13/24\n#N/A,b,2/1/24\n"$1,234",,\n',
    "tabs": CLEAN.replace(",", "\t"),
    "single quotes": "'x','g','t'\n'1.5','é','2024-01-13'\n'','b','2024-02-01'\n'1234','',''\n",
    "aligned": "   x  g  t\n 1.5  é  2024-01-13\n  NA  b  2024-02-01\n1234  NA NA\n",
}


def assert_is_clean(data, expect="xgt"):
    table = open_table(data, expect=list(expect))
    assert [table.kind(name) for name in "xgt"] == ["number", "text", "date"]
    assert [read(table, name) for name in "xgt"] == [
        [1.5, None, 1234],
        ["é", "b", None],
        [19735, 19754, None],
    ]


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them(write, form):
    assert_is_clean(write(SAME[form]))


@pytest.mark.parametrize("form", ["clean", "tabs", "german", "plain title"])
def test_the_layout_is_found_with_no_names_to_go_by(write, form):
    assert_is_clean(write(SAME[form]), expect="")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named(write, encoding):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path, "g")
    assert_is_clean(File(path, encoding=encoding))


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ('x,y\n"1,234",1\n', r"line 2 .*'1,234'.*--decimal", {"decimal": ","}, [1.234]),
        ('x,y\n"1,234",1\n', "--decimal", {"thousands": ","}, [1234]),
        ("x;y\n1.234;1\n", "--decimal", {"decimal": "."}, [1.234]),
        ("x,y\n01/02/1970,1\n", r"line 2 .*--dayfirst", {"dayfirst": True}, [31]),
        ("x,y\n01/02/1970,1\n", "--dayfirst", {"dayfirst": False}, [1]),
        ("x,y\nEU,1\nNA,2\n", r"line 3 .*--na", {"na": ""}, ["EU", "NA"]),
        ("x,y\nEU,1\nNA,2\n", "--na", {"na": "NA"}, ["EU", None]),
        ("x,y\n1,1\n-99.0,1\nlost,2\n", "'lost'.*--na", {"na": ["lost", "-99"]}, [1, None, None]),
        ("x,y\n0,0\nx,y\n1,2\n2,3\n", "line 3 ", {"skip": 2}, [1, 2]),
    ],
)
def test_doubt_is_refused_until_an_option_settles_it(write, content, message, options, expected):
    path = write(content)
    with pytest.raises(InputError, match=message):
        read(path, "x")
    assert read(File(path, **options), "x") == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.234;0,5\n", [1234]),
        ("x;y\n1.234;0.5\n", [1.234]),
        ("x,y\n01/02/1970,13/02/1970\n", [31]),
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ('x\n1\n""\n\n3\n', [1, None, 3]),
        ("x,y\nNone,1\nNA,2\n-,3\nMild,4\n", ["None", None, "-", "Mild"]),
        ("x,y\nTRUE,1\nfalse,2\nNA,3\n", [1, 0, None]),
        ("x,y\n2020_1,1\n2020_2,2\n", ["2020_1", "2020_2"]),
        ("x,y\n", []),
        ("x,y\nx,y\n1,2\n2,3\n", [1, 2]),
    ],
)
def test_what_the_file_itself_settles(write, content, expected):
    assert read(write(content), "x") == expected


@pytest.mark.parametrize(
    ("early", "late", "ends"),
    [
        ("1,234", "1,5", [1.234, 1.5]),
        ("1,234", "1.5", [1234, 1.5]),
        ("1", "1.5", [1, 1.5]),
        ("NA", "1,5", [None, 1.5]),
        ("01/02/1970", "13/01/1970", [31, 12]),
        ("01/02/1970", "01/13/1970", [1, 12]),
    ],
)
def test_the_last_row_can_settle_the_first(write, early, late, ends):
    values = read(write("x\ty\n" + f"{early}\t0\n" * 10000 + f"{late}\t0\n"), "x")
    assert [values[0], values[-1]] == ends


@pytest.mark.parametrize(
    ("early", "late"),
    [("1.5", "oops"), ("1.5", "1_0"), ("1.5", "+-1"), ("1.5", '"1,5"'), ("1", '"1,234"'),
     ("13/01/2024", "01/14/2024"), ("2024-01-01", "2024-02-30"), ("1", "1,2"), ("1", '"1')],
)  # fmt: skip
def test_a_late_fault_is_named_with_its_line(write, early, late):
    path = write(f'Title\ny,x\n"two\nlines",{early}\n\n' + f"a,{early}\n" * 10000 + f"a,{late}\na,{early}\n")
    with pytest.raises(InputError, match=r"[Ll]ine 10006 of"):
        read(path, "x")


def test_no_row_is_lost_or_repeated_when_a_long_file_turns_irregular(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("x,y\n" + "".join(f"{i},{'a' * 100}\n" for i in range(200000)) + "200000\n")
    assert read(path, "x") == list(range(200001))


def test_floats_are_correctly_rounded(write):
    rng = np.random.default_rng(0)
    texts = [f"{rng.integers(10**18)}.{rng.integers(10**18)}e{rng.integers(-330, 280)}" for _ in range(2000)]
    texts += ["9007199254740993", "9007199254740993.0000000000001", "2.2250738585072011e-308"]
    expected = [float(Fraction(text)) for text in texts]
    assert read(write("x\n" + "\n".join(texts)), "x") == expected
    assert read(write("x\n" + "\n".join(texts).replace(".", ",")), "x") == expected


def test_names_and_paths_are_only_text(write):
    name = "a'); DROP TABLE t; --"
    write("other\n9\n", "it's 1.csv")
    assert read(write(f"{name},b\n1,2\n", "it's [1].csv"), name) == [1]


def test_a_gap_in_aligned_columns_does_not_shift_the_row(write):
    with pytest.raises(InputError, match=r"Line 3 .*write NA"):
        read(write("x y z\n1 2 3\n  5 6\n"), "x")


def test_a_row_of_totals_is_refused(tmp_path):
    path = tmp_path / "sums.csv"
    path.write_text("g,x\na,1\nb,3\nTotal,4\n")
    with pytest.raises(InputError, match=r"line 4 .*'Total'"):
        read(path, "x")
    path.write_text("g,x\na,1\nb,3\nTotal,7\n")
    assert read(path, "x") == [1, 3, 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no header"), (b"\x00\x01", "not a CSV"), (b"PAR1\x15\x00", "Parquet"), (b"PK\x03\x04", "workbook"),
     (gzip.compress(b"x\n" + b"1\n" * 10**5)[:-20], "whole"), ("a,b\n1,2\n", "no column 'x'")],
    ids=range(6),
)  # fmt: skip
def test_unreadable_files(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content), "x")


def test_paths_that_are_no_files(tmp_path):
    for path, message in [
        ("s3://bucket/a.csv", "URL"),
        (tmp_path, "folder"),
        (tmp_path / "*.csv", "no file"),
    ]:
        with pytest.raises(InputError, match=message):
            open_table(path)


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"skip": -1},
        {"encoding": "hex"},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError):
        File("data.csv", **options)


def test_several_files_are_matched_by_name(write, tmp_path):
    paths = [write("x,y\n1,a\n", "1.csv"), write("x,y\n", "2.csv"), write("Y;X\nb;2\n", "3.csv")]
    assert File(tmp_path / "*.csv").paths == tuple(paths)
    assert read(tmp_path / "*.csv", "x") == [1, 2]
    assert read([str(path) for path in paths[::-1]], "y") == ["b", "a"]
    with pytest.raises(InputError, match=r"no column 'x' in .*4\.csv"):
        read([*paths, write("y\nc\n", "4.csv")], "x")


@pytest.mark.usefixtures("write")
def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    file = File("-")
    assert file.paths == ()
    assert_is_clean(file)
    assert_is_clean(file)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert_is_clean(tmp_path / "pipe")


def test_parquet(tmp_path, monkeypatch):
    path = tmp_path / "data.parquet"
    days = [datetime(2024, 1, 13), datetime(2024, 2, 1), None]
    pq.write_table(
        pa.table({"x": [1.5, None, 1234], "g": ["é", "b", None], "t": days}), path, row_group_size=2
    )
    assert_is_clean(path)
    pq.write_table(pa.table({"a.b": [1, 2], "g": ["NA", "EU"]}), path)
    assert (read(path, "a.b"), read(path, "g")) == ([1, 2], ["NA", "EU"])
    assert sum(chunk.n_rows for chunk in open_table(path).chunks([], 10)) == 2

    monkeypatch.setattr("bayeslin.readers.partitioned.workers", lambda: 3)
    monkeypatch.setattr("bayeslin.readers.partitioned.PartitionedTable.kept_cells", 0)
    pq.write_table(pa.table({"x": [*map(str, range(999)), "oops"]}), path, row_group_size=70)
    table = open_table(path)
    assert table.reduce([Request("x", "text")], 32, values_of, operator.add, True)[:-1] == [
        *map(str, range(999))
    ]
    with pytest.raises(InputError, match="row 1000 of"):
        table.reduce([Request("x", "number")], 32, values_of, operator.add, True)


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes on x"])
    rows = [[], ["Title"], ["x", "g", "t", "mixed", "id"], [1.5, "é", datetime(2024, 1, 13), 1.234, "007"]]
    rows += [["NA", "b", "2024-02-01", 1e-12 / 3, 7], [], [1234, None, None, "2,5", "oops"]]
    sheet = book.create_sheet("data")
    for row in rows:
        sheet.append(row)
    book.save(path)
    assert_is_clean(path)
    assert read(path, "mixed") == [1.234, float(f"{1e-12 / 3:.16g}"), 2.5]
    assert read(path, "id", "text") == ["007", "7", "oops"]
    with pytest.raises(InputError, match="row 7 of sheet 'data'"):
        read(path, "id")

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read(path, "x")
    assert_is_clean(File(path, sheet="data"))
    assert_is_clean(File(path, sheet=2, skip=2))


def test_a_long_pass_shows_progress_only_on_a_terminal(tmp_path, monkeypatch):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": [1.0]}), path)
    monkeypatch.setattr("bayeslin.progress._QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    for terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", stream)
        read(path, "x")
        assert ("Reading rows" in stream.getvalue()) == terminal


def test_a_small_file_imports_no_frame_library(tmp_path):
    (tmp_path / "data.csv").write_bytes(CLEAN.encode())
    script = (
        "import sys; from bayeslin.readers.tables import open_table; from bayeslin.data.table import Request;"
        "list(open_table('data.csv', expect=['x']).chunks([Request('x', 'number')], 9));"
        "print({'pandas', 'narwhals'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_the_command_line_loads_no_compiler_for_one_smooth(tmp_path):
    x = np.linspace(0, 1, 60_000)
    np.savetxt(tmp_path / "data.txt", np.column_stack([x, x + np.sin(1e6 * x**2)]), "%.6f", header="x y")
    script = (
        "import atexit, sys; from bayeslin.cli import main;"
        "atexit.register(lambda: print('numba' in sys.modules));"
        "main(['fit', 'data.txt', 'y ~ s(x)', '--no-check'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()[-1] == b"False"
