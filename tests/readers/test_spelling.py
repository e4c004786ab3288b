from datetime import datetime

import pytest

from bayeslin.readers.dates import days_since_epoch, parse_date
from bayeslin.readers.numerals import parse_number
from bayeslin.readers.tables import open_table


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("\u22121,5E-3", ",", -0.0015),
        ("-$1,200", ".", -1200),
        ("(3.5)", ".", -3.5),
        ("1,5 €", ",", 1.5),
        ("1.1%", ".", 0.011),
        (" .5 ", ".", 0.5),
        ("－１２．５", ".", -12.5),
        *(
            (text, ".", None)
            for text in ["1,5", "0,123", "1.2.3", "1_0", "+-1", "1 2", "1,234 567", "$", "2-3", "10²"]
        ),
        ("1.5", ",", None),
    ],
)
def test_numbers(text, decimal, value):
    assert parse_number(text, decimal) == value


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        *(
            (text, (2024, 3, 1))
            for text in [
                "2024-03-01",
                "2024/3/1",
                "01/03/2024",
                "1.3.24",
                "01-Mar-24",
                "1st March 2024",
                "March 2024",
                "2024-03",
                "Friday, March 1, 2024",
                "03/2024",
            ]
        ),
        ("2024Q3", (2024, 7, 1)),
        ("2024-03-01T12:00:00+02:00", (2024, 3, 1, 10)),
        ("2024-03-01 12:00:00 UTC", (2024, 3, 1, 12)),
        ("1/3/2024 12:30 AM", (2024, 3, 1, 0, 30)),
        ("1/3/99 6:00:30 pm -0100", (1999, 3, 1, 19, 0, 30)),
    ],
)
def test_dates(text, moment):
    assert (
        days_since_epoch(parse_date(text, dayfirst=True), "UTC")
        == (datetime(*moment) - datetime(1970, 1, 1)).total_seconds() / 86400
    )


@pytest.mark.parametrize("text", ["2024-02-30", "1/13/2024", "1/3/58", "today", "2024", "1 Marble 2024"])
def test_what_is_no_certain_date(text):
    assert parse_date(text, dayfirst=True) is None


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2.5", "NA", "oops"], "number"),
        (["1,5", "2,5"], "number"),
        (["<LOD"] * 50 + ["0.1", "0.2", "0.3"], "number"),
        (["pending"] * 5000 + [str(i) for i in range(20000)], "number"),
        ([f"{i} kg" for i in range(30)], "number"),
        (["10 mg", "20 mg"], "text"),
        ([f"id{i}" for i in range(30)], "text"),
        (["a", "b", "3"], "text"),
        (["TRUE", "false", ""], "boolean"),
        (["2024-01-01", "2024-01-02", "soon"], "date"),
        (["01/02/2024", "01/03/2024"], "date"),
        ([None] * 20000 + ["a"], "text"),
    ],
)
def test_kinds_of_text(values, kind):
    assert open_table({"x": values}).kind("x") == kind
