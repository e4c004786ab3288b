import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from tests.cli.tables import FORMULA, MORE, ROWS, write


def record(result):
    assert result.status == 0, result.err
    return json.loads(result.out, parse_constant=pytest.fail)


def columns(text):
    header, *rows = csv.reader(io.StringIO(text))
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def test_version_and_examples(run):
    assert run("--version") == (0, f"bayeslin {bl.__version__}\n", "")
    for command in (
        "fit",
        "predict",
        "update",
        "compare",
        "means",
        "contrasts",
        "anova",
        "explain",
        "show",
        "demo",
    ):
        assert f"  bayeslin {command}" in run(command, "--help").out.partition("Examples:")[2]


def test_fit_prints_the_summary_and_saves(run):
    status, out, err = run("fit", "data.csv", FORMULA, "-o", "new", "--report", "report.html")
    assert status == 0
    assert out.startswith(str(bl.fit(FORMULA, ROWS)))
    assert out.startswith(run("show", "new").out)
    assert "Saved" in err
    assert "data.csv" in Path("report.html").read_text(encoding="utf-8")


def test_fit_prints_findings_unasked(run):
    write("curve.csv", {"x": ROWS["x"], "y": np.sin(4 * ROWS["x"]) + ROWS["z"] / 10})
    findings = record(run("fit", "curve.csv", "y ~ x", "--json"))["checks"]["findings"]
    assert "s(x)" in findings[0]["text"]
    assert "s(x)" in run("fit", "curve.csv", "y ~ x").out
    assert "s(x)" not in run("fit", "curve.csv", "y ~ x", "--no-check").out


def test_a_flat_prior_gives_least_squares(run):
    found = record(run("fit", "data.csv", "y ~ x + z", "--prior", "flat", "--json"))
    design = np.column_stack([np.ones(60), ROWS["x"], ROWS["z"]])
    assert [row["name"] for row in found["coefficients"]] == ["Intercept", "x", "z"]
    assert_allclose([row["mean"] for row in found["coefficients"]], np.linalg.lstsq(design, ROWS["y"])[0])


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        (
            ["--prior", "Normal(0.5, sd=2)", "--noise-sd", "0.3"],
            {"prior": bl.Normal(0.5, 2), "noise_sd": 0.3},
        ),
        (
            ["--prior", "s(x,k=8)=Normal(mean=-1)", "--prior", "g = Normal(sd=[1, 2])"],
            {"prior": {"s(x, k=8)": bl.Normal(-1), "g": bl.Normal(sd=[1, 2])}},
        ),
        (["--noise", "ar1(date)"], {"noise": "ar1(date)"}),
        (["--noise", "~ x"], {"noise": "~ x"}),
        (["--noise", "~ x", "--noise", "t"], {"noise": ["~ x", "t"]}),
        (["--weights", "w", "--hyper", "maximise"], {"weights": "w", "hyper": "maximise"}),
        (["--counts", "w", "--solver", "function"], {"counts": "w", "solver": "function"}),
    ],
)
def test_options_reach_the_fit(run, options, keywords):
    found, fit = (
        record(run("fit", "data.csv", FORMULA, "--json", *options)),
        bl.fit(FORMULA, ROWS, **keywords),
    )
    assert (found["log_evidence"], found["solver"]) == (pytest.approx(fit.log_evidence), fit.solver)


def test_target_lets_the_evidence_choose(run):
    found = record(run("fit", "data.csv", "--target", "y", "--json"))
    assert found["formula"] == bl.auto(ROWS, "y", quiet=True).formula


def test_json_has_null_for_an_infinite_sd(run):
    write("three.csv", {"x": [1, 2, 3], "y": [1, 3, 4]})
    found = record(run("fit", "three.csv", "y ~ x", "--prior", "Flat", "--json"))
    assert [row["sd"] for row in found["coefficients"]] == [None, None]


@pytest.mark.parametrize("data", [["*.csv"], ["data.csv", "more.csv"], ["-", "more.csv"]])
def test_globs_several_files_and_standard_input(run, data):
    found = record(run("fit", *data, FORMULA, "--json", stdin=Path("data.csv").read_bytes()))
    assert found["n_rows"] == 80


def test_file_options(run):
    text = "Müller\nday|y\n01/02/2024|1.000,5\n02/02/2024|2.001,5\n03/02/2024|-9\n04/02/2024|4.003,5\n"
    Path("odd.csv").write_text(text, encoding="cp1252")
    options = ["--separator=|", "--encoding=cp1252", "--decimal=,", "--thousands=.", "--dayfirst", "--skip=1"]
    found = record(run("fit", "odd.csv", "y ~ day", "--prior", "flat", "--json", "--na", "-9", *options))
    assert (found["n_dropped"], found["coefficients"][1]["mean"]) == (1, pytest.approx(1001))
    write("codes.csv", {"g": ["NA", "EU", "NA", "EU"], "y": [1, 2, 3, 5]})
    assert "--na" in run("fit", "codes.csv", "y ~ g").err
    assert record(run("fit", "codes.csv", "y ~ g", "--json", "--na", ""))["n_rows"] == 4


@pytest.mark.parametrize("twin", ["north", "North.", "Ｎｏｒｔｈ"])
def test_levels_that_look_like_one_get_a_warning(run, twin):
    write("sites.csv", {"site": ["North", "South", twin, "South"], "y": [1, 2, 3, 5]})
    assert f"'North' and {twin!r} are two levels" in run("fit", "sites.csv", "y ~ site").err


def test_sheet(run):
    pd = pytest.importorskip("pandas")
    with pd.ExcelWriter("book.xlsx") as book:
        for name, rows in (("first", ROWS), ("second", MORE)):
            pd.DataFrame(rows).to_excel(book, sheet_name=name, index=False)
    for sheet in ("second", "2"):
        assert record(run("fit", "book.xlsx", "y ~ x", "--sheet", sheet, "--json"))["n_rows"] == 20


@pytest.mark.parametrize(
    ("options", "level", "noise"), [([], 0.95, True), (["--level", "0.5", "--no-noise"], 0.5, False)]
)
def test_predict(run, options, level, noise):
    out = run("predict", "model.npz", "more.csv", *options).out
    found, expected = columns(out), bl.load("model.npz").predict(MORE, noise=noise)
    assert list(found) == [*MORE, "mean", "sd", "low", "high"]
    assert_array_equal(
        np.array(list(found.values())[-4:], float), [expected.mean, expected.sd, *expected.interval(level)]
    )
    assert run("predict", "model.npz", "more.csv", "-o", "out.csv", *options).out == ""
    assert Path("out.csv").read_text(encoding="utf-8") == out


def test_predict_keeps_incomplete_rows_and_tells_of_extrapolation(run):
    status, out, err = run("predict", "model.npz", "-", stdin=b"x,g,note\n1,a,=1+1\n,a,\n3,a,\n")
    assert status == 0
    assert [bool(mean) for mean in columns(out)["mean"]] == [True, False, True]
    assert columns(out)["note"][0] == "'=1+1"
    assert "No prediction for 1 of 3" in err
    assert "Extrapolated for 1 of 3" in err


def test_a_late_error_in_predict_leaves_the_old_output(run, folder):
    Path("long.csv").write_text("x,g\n" + "1,a\n" * 70_000 + "1,unseen\n")
    Path("out.csv").write_text("old")
    before = set(folder.iterdir())
    status, _, err = run("predict", "model.npz", "long.csv", "-o", "out.csv")
    assert (status, Path("out.csv").read_text(), set(folder.iterdir())) == (2, "old", before)
    assert "unseen" in err


def test_update(run):
    old, expected = Path("model.npz").read_bytes(), bl.load("model.npz").update(MORE)
    assert record(run("update", "model.npz", "more.csv", "-o", "new.npz", "--json"))["n_rows"] == 80
    assert Path("model.npz").read_bytes() == old
    assert run("update", "model.npz", "more.csv").status == 0
    for path in ("model.npz", "new.npz"):
        assert bl.load(path).log_evidence == pytest.approx(expected.log_evidence)


def test_compare(run):
    formulas = ["y ~ x", "y ~ x + z"]
    found = record(
        run("compare", "data.csv", *formulas, "--json", "--model-prior", "3", "--model-prior", "1")
    )
    odds = np.exp(bl.fit(formulas[1], ROWS).log_evidence - bl.fit(formulas[0], ROWS).log_evidence) / 3
    assert found["probabilities"][formulas[1]] == pytest.approx(odds / (1 + odds))
    assert "y ~ x + z" in run("compare", "-", *formulas, stdin=Path("data.csv").read_bytes()).out


def test_scheduler(run, cluster):
    done = cluster.scheduler.n_tasks
    found = record(run("fit", "*.csv", "y ~ x", "--json", "--scheduler", cluster.scheduler_address))
    assert cluster.scheduler.n_tasks > done
    assert found["log_evidence"] == pytest.approx(bl.fit("y ~ x", "*.csv").log_evidence)


def test_demo(run):
    status, out, err = run("demo")
    assert status == 0
    assert "2,225 used" in out
    assert "nothing wrong" in out
    assert Path("bayeslin-demo.png").read_bytes().startswith(b"\x89PNG")
    assert "<html" in Path("bayeslin-demo.html").read_text(encoding="utf-8")
    assert "bayeslin-demo.png" in err
    assert "bayeslin-demo.html" in err


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "$x_1$ [red]", "a\x1b[2Jb"])
def test_a_column_name_stays_text(run, name):
    write("named.csv", {name: ROWS["x"], "y": ROWS["y"]})
    shown = name.replace("\x1b", "\\x1b")
    assert shown in run("fit", "named.csv", f"y ~ `{name}`").out
    assert shown in run("fit", "named.csv", "y ~ absent").err
