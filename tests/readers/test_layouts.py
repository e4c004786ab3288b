"""Files as people save them give the clean file's rows, or a message that names the cause, at any size."""

import csv
import gzip
import io
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.data.table import Request
from bayeslin.readers import csv_file
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read, values_of

SIZES = pytest.mark.parametrize("n_rows", [50, 200_000])
# Fifty rows, which a long file repeats.
ROWS = [
    (1000.25 * i - 3000, ["north", "south, east", 'é "x"'][i % 3], datetime(2024, 1, 13) + timedelta(i))
    for i in range(50)
]
EXPECTED = {
    "x": [x for x, _, _ in ROWS],
    "g": [g for _, g, _ in ROWS],
    "t": [19735 + i for i in range(50)],
}


def quoted(text, quote='"'):
    return quote + text.replace(quote, 2 * quote) + quote


def text(n_rows, sep=",", end="\n", head=None, tail="", x=str, g=quoted, t="{:%Y-%m-%d}".format, after=""):
    body = "".join(sep.join([x(a), g(b), t(c)]) + after + end for a, b, c in ROWS)
    return (head or sep.join("xgt")) + end + body * (n_rows // 50) + tail


VARIANTS = {
    "clean": {},
    "windows": {"head": "\ufeffx,g,t", "end": "\r\n"},
    "old mac": {"end": "\r"},
    "doubled returns": {"end": "\r\r\n"},
    "blank rows": {"end": "\n,,\n \n", "tail": "\n\n"},
    "titles": {"head": 'Report on x\n"Saved\ntoday",2024\n\nx,g,t'},
    "tabs": {"sep": "\t"},
    "bars": {"sep": "|"},
    "aligned": {"sep": "   ", "x": "{:10}".format},
    "spaces before quotes": {"sep": ", "},
    "spaces around quotes": {"sep": " , "},
    "single quotes": {"head": "'x','g','t'", "g": lambda g: quoted(g, "'")},
    "all quoted": {"x": lambda x: quoted(str(x)), "t": '"{:%Y-%m-%d}"'.format},
    "trailing separators": {"after": ","},
    "short rows": {"head": "x,g,t,note"},
    "lines within a value": {"head": "x,g,t,note", "after": ',"one\n2,b,\r\n""three"""'},
    "inches": {"head": "x,g,t,note", "after": ',5" nail'},
    "full-width digits": {"x": lambda x: "".join(chr(ord(digit) + 0xFEE0) for digit in str(x))},
    "german": {"sep": ";", "x": lambda x: str(x).replace(".", ","), "t": "{:%d.%m.%Y}".format},
    "american": {"x": '"${:,.2f}"'.format, "t": "{:%m/%d/%Y}".format},
    "end of the day": {"t": lambda t: f"{t - timedelta(1):%Y-%m-%d} 24:00:00"},
    "offsets": {"t": "{:%Y-%m-%d}T05:30:00+05:30".format},
    "header in a comment": {"sep": " ", "head": "# a fit of x on g and t\n# x g t", "tail": "# the end\n"},
    "header in a comment, with commas": {"head": "# x,g,t"},
    "header in a comment, with tabs": {"sep": "\t", "head": "#\tx\tg\tt"},
}


def assert_clean(data, n_rows):
    table = open_table(data, expect=list("xgt"))
    assert [table.kind(name) for name in "xgt"] == ["number", "text", "date"]
    for name, expected in EXPECTED.items():
        assert values_of(table.chunks([Request(name, table.kind(name))], 2**16)) == expected * (n_rows // 50)


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "data.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data.csv"

    return saved


@SIZES
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_rows(saved, variant, n_rows):
    assert_clean(saved(text(n_rows, **VARIANTS[variant])), n_rows)


@SIZES
def test_compressed_and_encoded_text(saved, n_rows):
    assert_clean(saved(gzip.compress(text(n_rows).encode(), 1)), n_rows)
    for encoding in ("utf-16", "cp1252"):
        assert_clean(bl.File(saved(text(n_rows).encode(encoding)), encoding=encoding), n_rows)


@SIZES
def test_a_workbook_gives_the_same_rows(tmp_path, n_rows):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [["Title"], [], list("xgt"), *ROWS * (n_rows // 50)]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert_clean(tmp_path / "book.xlsx", n_rows)


@pytest.mark.parametrize("block", [1, 7, 100])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_block_may_end_anywhere(saved, monkeypatch, block, end):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", block)
    rng, stream = np.random.default_rng(0), io.StringIO()
    notes = ["".join(rng.choice(list('a ,"\n'), rng.integers(6))) for _ in range(150)]
    csv.writer(stream, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [["note", "x"], *zip(notes, range(150), strict=True)]
    )
    batches = list(open_table(saved(stream.getvalue()), expect=["x"]).batches([0], 100))
    assert [note for batch in batches for note in batch.columns[0].to_pylist()] == notes
    with pytest.raises(bl.InputError, match=f"line {152 + ''.join(notes).count(chr(10))} "):
        read(saved(stream.getvalue() + "a,oops"), "x")


@SIZES
def test_a_long_cell_in_an_unused_column(saved, n_rows):
    content = text(n_rows, head="x,g,t,note", after=",")
    assert_clean(saved(content.replace("-13,\n", f"-13,{'a' * 200_000}\n", 1)), n_rows)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_numpy_s_savetxt(tmp_path, delimiter):
    rows, path = np.random.default_rng(0).normal(size=(20, 3)), tmp_path / "data.txt"
    np.savetxt(path, rows[:, :2], delimiter=delimiter, header=f"x{delimiter}y")
    assert bl.fit("y ~ .", path).coef.names[1:] == ["x"]
    assert (read(path, "x"), read(path, "y")) == (rows[:, 0].tolist(), rows[:, 1].tolist())
    np.savetxt(path, rows, delimiter=delimiter, header=f"x{delimiter}y")
    with pytest.raises(bl.InputError, match="3 fields, but the header has 2"):
        bl.fit("y ~ x", path)


def test_a_column_may_be_called_by_a_number_sign(saved):
    assert read(saved("#,x\n1,5\n2,6\n"), "x") == [5, 6]
    assert read(saved("# of cars,x\n1,5\n2,6\n"), "# of cars") == [1, 2]


@SIZES
@pytest.mark.parametrize(
    ("head", "tail", "cause"),
    [
        ("x,y\nm,kg\n", "", "line 2 .* units"),
        ("x,y\n-,(1/s)\n", "", "line 2 .* units"),
        ("", "", "no header"),
        ("x,y\n1\n1,2\nx,y\n", "", "second header at line 4"),
        ("x,y\n", "1,2\0\n", "NUL"),
        ("x,y\n", "x,y\n1,2\n", "second header .* stacked"),
        ("x,y\n", "\nTable 2\ny,x\n1,2\n", "second header .* stacked"),
        ("x,y\n", "\nheight,weight\n1,2\n", "second header .* stacked"),
        ("x,y\n", "\nx,y,z\n1,2,3\n", "second table"),
        ("x,y\n", '1,"2\n3,4\n5,"6"\n', "never closed"),
    ],
)
def test_the_cause_is_named(saved, head, tail, cause, n_rows):
    path = saved(head + "1.5,2\n3,4.5\n" * (n_rows // 2) + tail)
    with pytest.raises(bl.InputError, match=cause):
        bl.fit("y ~ x", path)


@SIZES
def test_a_total_is_refused_at_any_size(saved, n_rows):
    path = saved("g,x\n" + "a level with a long name,2\n" * n_rows + f"Total,{2 * n_rows}\n\n")
    with pytest.raises(bl.InputError, match=f"line {n_rows + 2} .*'Total'"):
        read(path, "x")


@pytest.mark.parametrize("gap", ["NA", '""', "#N/A", " NA ", "none"])
def test_rare_gaps_among_many_numbers(saved, gap):
    path = saved("x,y\n" + ("1.5,a\n" * 999 + f"{gap},b\n") * 3)
    assert read(path, "x") == ([1.5] * 999 + [None]) * 3


def test_many_short_columns(saved):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 40))).add_prefix("x")
    frame.iloc[3, 5] = np.nan
    assert bl.fit("x0 ~ .", saved(frame.to_csv(na_rep="NA"))).log_evidence == pytest.approx(
        bl.fit("x0 ~ .", frame).log_evidence, rel=1e-12
    )
    with pytest.raises(bl.InputError, match=r"'x5' .* line 5 "):
        bl.fit("x0 ~ .", saved(frame.to_csv(na_rep="oops")))


def test_durations_in_a_workbook_are_days(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = [[timedelta(hours=36), time(6), date(1900, 1, 5)], [timedelta(days=2000), 1.5, date(1970, 1, 2)]]
    for row in [["wait", "clock", "day"], *rows]:
        book.active.append(row)
    book.active["B3"].number_format = "h:mm"
    book.save(path)
    assert (read(path, "wait"), read(path, "clock")) == ([1.5, 2000], [0.25, 1.5])
    assert (open_table(path).kind("wait"), read(path, "day")) == ("number", [-25563, 1])


def test_a_spreadsheet_s_errors_are_missing(saved):
    path = saved("x,g\n1,a\n#DIV/0!,#REF!\n#VALUE!,b\n")
    assert (read(path, "x"), read(path, "g")) == ([1, None, None], ["a", None, "b"])


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ s(x) + gap", "y ~ x + C(gap)", "gap ~ x"])
@pytest.mark.parametrize("n_rows", [9, 100_000])
def test_an_empty_column_is_named(saved, formula, n_rows):
    frame = pd.DataFrame({"x": np.arange(n_rows), "gap": np.nan, "y": np.arange(n_rows) % 3})
    for data in (frame, saved(frame.to_csv(index=False))):
        with pytest.raises(bl.InputError, match="'gap' is empty"):
            bl.fit(formula, data)


def test_two_spellings_of_a_level_are_named():
    with pytest.warns(UserWarning, match="'North' and 'north' are two levels"):
        bl.fit("y ~ g", {"g": ["north"] * 5 + ["North"] + ["south"] * 4, "y": np.arange(10)})
