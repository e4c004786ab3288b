"""Files in which a row could be lost or misread without a word."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.readers.output import csv_text
from bayeslin.readers.tables import open_table
from tests.fixtures_tables import read

SIZES = pytest.mark.parametrize("n_rows", [50, 200_000])


@pytest.fixture
def saved(tmp_path):
    def saved(header, lines, name="data.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in [header, *lines]), encoding="utf-8")
        return tmp_path / name

    return saved


@pytest.mark.parametrize("below", [["Source: a survey"], ["Average,2,3", "", "Provisional"]])
def test_a_total_is_found_above_notes(saved, below):
    with pytest.raises(bl.InputError, match=r"line 32 .*'Total'"):
        bl.fit("y ~ x", saved("g,x,y", ["a,2,3"] * 30 + ["Total,60,90", *below]))


@SIZES
def test_a_late_mark_is_read_as_in_a_short_file(saved, n_rows):
    assert read(saved("x,y", ["12,2.25"] * n_rows + ['"1,234",2.25']), "x")[-1] == 1234
    assert read(saved("x\ty", ["12\t2,25"] * n_rows + ["1234,5\t2,25"]), "x")[-1] == 1234.5
    with pytest.raises(bl.InputError, match=r"'1\.234'.*two readings"):
        read(saved("x\ty", ["12\t2,25"] * n_rows + ["1.234\t2,25"]), "x")


def test_each_file_has_its_own_decimal_mark(saved):
    points = saved("x,y", ["1.5,2"], "a.csv")
    assert read([points, saved("x;y", ["2,25;2"], "b.csv")], "x") == [1.5, 2.25]
    with pytest.raises(bl.InputError, match=r"'1,500'.*two readings"):
        read([points, saved("x;y", ["1,500;2"], "b.csv")], "x")


@pytest.mark.parametrize(("first", "second"), [('"', '"'), ('"a big one', 'a pipe of 12"')])
def test_stray_quotes_swallow_no_rows(saved, first, second):
    with pytest.raises(bl.InputError, match=r"Line 3 .*quote"):
        read(saved("x,y,note", ["1,2,", f"2,3,{first}", "3,4,", f"4,5,{second}", "5,6,"]), "x")


def test_a_note_of_several_lines_may_hold_separators(saved):
    assert read(saved("x,y,note", ['1,2,"Dear all,', 'red, 3, blue"', "3,4,"]), "x") == [1, 3]


def test_a_comment_that_may_be_a_row_is_refused(saved):
    with pytest.raises(bl.InputError, match=r"Line 3 .*fields of a row"):
        bl.fit("y ~ x", saved("# id,x,y", ["a,1,2", "# 1,2,4", "b,3,5"]))


def test_notes_that_name_the_target_are_no_header(saved):
    path = saved("Variable,y\nYear,2024\n\ng,x,y", [f"a,{i},{i % 3}" for i in range(30)])
    assert bl.fit("y ~ 1", path).n_rows == 30


def test_a_separator_of_several_bytes(saved):
    path = bl.File(saved("x§g", ['1§"a§b"', "2§c"]), separator="§")
    assert [read(path, "x"), read(path, "g")] == [[1, 2], ["a§b", "c"]]


def test_a_space_after_a_quoted_word_stays(saved):
    assert read(saved("g,y", ['"Big" pipe,1', 'pipe "x",2']), "g") == ["Big pipe", 'pipe "x"']


def test_dates_that_may_start_with_their_year(saved):
    path = saved("t,y", [f"24/01/{day:02},1" for day in range(1, 29)])
    with pytest.raises(bl.InputError, match=r"'t'.*may start with their year"):
        read(path, "t")
    assert read(bl.File(path, dayfirst=True), "t")[0] == np.datetime64("2001-01-24").astype(int)
    assert read(saved("t,y", [f"{day}/01/24,1" for day in range(1, 29)]), "t")[0] == 19723


def test_an_abbreviated_zone_is_named(saved):
    with pytest.raises(bl.InputError, match="CET may name several zones"):
        read(saved("t,y", [f"2024-01-{day:02} 08:00:00 CET,1" for day in range(1, 29)]), "t")


@SIZES
def test_north_america_among_regions(saved, n_rows):
    with pytest.raises(bl.InputError, match="regions"):
        read(saved("g,y", [f"{g},1" for g in ("APAC", "EMEA", "NA") for _ in range(n_rows // 3)]), "g")


def test_a_workbook_with_merged_cells_and_years_for_names(tmp_path):
    rows = pd.DataFrame({"g": list("aaabbb"), "i": range(6), 2020: np.arange(6) / 2})
    rows.set_index(["g", "i"]).to_excel(tmp_path / "data.xlsx")
    assert read(tmp_path / "data.xlsx", "g") == list("aaabbb")
    assert read(tmp_path / "data.xlsx", "2020") == rows[2020].tolist()


def test_a_folder_has_parquet_files_by_any_usual_ending(tmp_path):
    for x, name in enumerate(["a.parquet", "b.parq", "c.PQ", "d.parquet.bak"]):
        pd.DataFrame({"x": [x]}).to_parquet(tmp_path / name)
    assert read(tmp_path, "x") == [0, 1, 2]


def test_long_ids_beside_a_gap_stay_apart():
    rows = {"id": [2**60 + 1, 2**60 + 2, np.nan] * 3, "y": np.arange(9.0)}
    assert bl.fit("y ~ 0 + C(id)", rows).coef.names == [f"C(id)[{2**60 + i}]" for i in (1, 2)]


def copied(data):
    return b"".join(csv_text(open_table(data), lambda rows: {"mean": np.ones(rows.n_rows)})).decode()


def test_output_keeps_zones_and_decimals(tmp_path):
    rows = {"t": [pd.Timestamp("2024-01-07", tz="Europe/Berlin")], "sum": [Decimal("12345678901234567.89")]}
    pd.DataFrame(rows).to_parquet(tmp_path / "data.parquet")
    assert (
        copied(tmp_path / "data.parquet") == "t,sum,mean\n2024-01-07 00:00:00+01:00,12345678901234567.89,1\n"
    )


def test_output_loses_no_column_of_a_later_file(saved):
    with pytest.raises(bl.InputError, match=r"no column 'id' in .*a\.csv"):
        copied([saved("x", ["1"], "a.csv"), saved("x,id", ["2,kept"], "b.csv")])
