import os
import sys
from pathlib import Path

import pytest

import bayeslin as bl
from tests.cli.tables import ROWS

FIT = ["fit", "data.csv", "y ~ x"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", ".", "y ~ x"], "folder"),
        (["fit", "-", "y ~ x"], "standard input"),
        (["fit", "model.npz", "y ~ x"], "model.npz"),
        (["fit", "data.csv"], "--target"),
        (["fit", "data.csv", "y", "~", "x"], "in quotes"),
        (["fit", "data.csv", "y ~ s("], "never closed"),
        (["fit", "data.csv", "--target", "y", "--noise-sd", "1"], "--noise-sd"),
        ([*FIT, "--target", "y"], "either"),
        ([*FIT, "--hyper", "other"], "laplace"),
        ([*FIT, "--noise-sd", "nan"], "positive"),
        ([*FIT, "--noise-sd", "one"], "--noise-sd"),
        ([*FIT, "--prior", "Cauchy"], "Normal"),
        ([*FIT, "--prior", "Normal(sd=open('ran', 'w'))"], "numbers"),
        ([*FIT, "--prior", "Normal(width=1)"], "width"),
        ([*FIT, "--prior", "Flat", "--prior", "x=Flat"], "once"),
        ([*FIT, "--prior", "z=Flat"], "no term 'z'"),
        ([*FIT, "-o", "absent/model.npz"], "no folder"),
        ([*FIT, "-o", "."], "is a folder"),
        ([*FIT, "-o", "-"], "standard output"),
        ([*FIT, "-o", "same", "--report", "./same"], "another output"),
        (["predict", "absent.npz", "more.csv"], "absent.npz"),
        (["predict", "more.csv", "model.npz"], "not a bayeslin model"),
        (["predict", "model.npz", "more.csv", "--level", "95"], "0.95"),
        (["predict", "model.npz", "more.csv", "-o", "model.npz"], "overwrite the model"),
        (["update", "absent.npz", "more.csv"], "absent.npz"),
        (["compare", "data.csv", "y ~ x"], "two or more"),
        (["compare", "data.csv", "y ~ x", "z ~ x"], "cannot be compared"),
        (["show", "data.csv"], "not a bayeslin model"),
        (["unknown"], "unknown"),
    ],
)
def test_bad_input_gets_status_2_and_a_message(run, folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert cause in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("output", ["data.csv", "./data.csv", "soft", "hard"])
@pytest.mark.parametrize(
    "command",
    [
        [*FIT, "-o"],
        ["fit", "d*.csv", "y ~ x", "--report"],
        ["predict", "model.npz", "data.csv", "-o"],
        ["update", "model.npz", "more.csv", "data.csv", "-o"],
    ],
)
def test_an_output_that_is_an_input_is_refused(run, command, output):
    os.symlink("data.csv", "soft"), os.link("data.csv", "hard")
    before = Path("data.csv").read_bytes()
    status, _, err = run(*command, output)
    assert (status, Path("data.csv").read_bytes()) == (2, before)
    assert "overwrite the data file 'data.csv'" in err


def test_a_bad_row_leaves_the_model_as_it_was(run):
    before = Path("model.npz").read_bytes()
    status, _, err = run("update", "model.npz", "-", stdin=b"x,g,y\n1,a,2\n1,a,inf\n")
    assert (status, Path("model.npz").read_bytes()) == (2, before)
    assert "line 3" in err


def test_a_model_of_arrays_shows_but_reads_no_table(run):
    bl.save(bl.Model(bl.Linear()).fit(ROWS["x"], ROWS["y"]), "arrays.npz")
    assert run("show", "arrays.npz").status == 0
    assert "fitted to arrays" in run("predict", "arrays.npz", "more.csv").err


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("distributed", [*FIT, "--scheduler", "unused"], "'dask[dataframe,distributed]'"),
        ("python_calamine", ["fit", "b.xlsx", "y ~ x"], "python-calamine"),
    ],
)
def test_a_missing_extra_is_named(run, monkeypatch, module, arguments, extra):
    Path("b.xlsx").write_bytes(b"PK\x03\x04")
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = run(*arguments)
    assert status == 2
    assert f"pip install {extra}" in err
