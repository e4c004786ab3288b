import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayeslin as bl
from bayeslin import datasets
from bayeslin.checks import sample
from tests import tables
from tests.checks.faults import followed


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.uniform(0, 1, n), rng.normal(size=n), rng.normal(size=n)
    return {"x": x, "z": z, "g": rng.integers(0, 8, n), "date": np.datetime64("2001-01-01") + np.arange(n)}, e


def carried(e, correlation):
    e = e.copy()
    for i in range(1, len(e)):
        e[i] = correlation * e[i - 1] + np.sqrt(1 - correlation**2) * e[i]
    return e


def steps(d):
    return np.arange(len(d["x"]))


# The rows, the truth, the wrong formula, the kind of finding, its remedy, and that remedy carried out.
FAULTS = {
    "curve": (30, lambda d, e: 4 * (d["x"] - 0.5) ** 2 + 0.1 * e, "y ~ x", "curve", "s(x)", "y ~ s(x)"),
    "sine": (300, lambda d, e: np.sin(6 * d["x"]) + 0.01 * e, "y ~ x", "curve", "s(x)", "y ~ s(x)"),
    "one of two": (300, lambda d, e: d["z"] ** 2 + e, "y ~ x + z", "curve", "s(z)", "y ~ x + s(z)"),
    "degree": (
        *(200, lambda d, e: np.sin(12 * d["x"]) + 0.3 * e),
        *("y ~ poly(x, 2)", "basis", "s(x) in place of poly(x, 2)", "y ~ s(x)"),
    ),
    "knots": (
        *(600, lambda d, e: np.sin(70 * d["x"]) + 0.3 * e),
        *("y ~ s(x)", "basis", "s(x, k=80) in place of s(x)", "y ~ s(x, k=80)"),
    ),
    "product": (
        *(300, lambda d, e: 4 * d["x"] * d["z"] + 0.5 * e),
        *("y ~ x + z", "interaction", "add x:z, or else add te(x, z)", "y ~ x * z"),
    ),
    "slopes": (
        *(300, lambda d, e: d["x"] * d["g"] + 0.3 * e),
        *("y ~ x + (1 | g)", "interaction", "(x | g) in place of (1 | g)", "y ~ (x | g)"),
    ),
    "trend": (300, lambda d, e: steps(d) / 100 + e, "y ~ x", "curve", "add s(date)", "y ~ x + s(date)"),
    "season": (
        *(200, lambda d, e: np.sin(2 * np.pi * steps(d) / 7) + 0.3 * e),
        *("y ~ x", "curve", "season(date, '1w', n=3)", "y ~ x + season(date, '1w', n=3)"),
    ),
    "unused date": (200, lambda d, e: carried(e, 0.7), "y ~ x", "correlation", '"ar1(date)"', "ar1(date)"),
    "alternating": (200, lambda d, e: carried(e, -0.6), "y ~ date", "correlation", "ar1(date)", "ar1(date)"),
    "spread": (200, lambda d, e: np.exp(2 * d["x"]) * e, "y ~ x + z", "spread", '"~ s(x)"', "~ s(x)"),
    "levels": (300, lambda d, e: (1 + 3 * (d["g"] > 5)) * e, "y ~ C(g)", "spread", "(1 | g)", "~ (1 | g)"),
    "product of effects": (
        *(300, lambda d, e: np.exp(2 * d["x"] + d["z"] + 0.3 * e)),
        *("y ~ x + z", "transform", "log(y) ~ x + z", "log(y) ~ x + z"),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_one_fault_gives_one_finding_whose_remedy_clears_it(name):
    n, truth, formula, kind, remedy, mend = FAULTS[name]
    data, e = rows(n)
    data["y"] = truth(data, e)
    (finding,) = bl.check(bl.fit(formula, data), data).findings
    assert finding.kind == kind
    assert remedy in finding.text
    mended = bl.fit(mend, data) if mend.startswith(("y", "log")) else bl.fit(formula, data, noise=mend)
    assert bl.check(mended, data).ok
    trial, kept = followed(finding.refit, data)
    assert bl.check(trial, kept).ok
    gain = trial.log_evidence - bl.fit(formula, data).log_evidence
    assert finding.refit.log_evidence_gain == pytest.approx(gain, abs=1e-3)


def test_two_curves_give_two_findings():
    data, e = rows(500)
    data["y"] = np.sin(7 * data["x"]) + data["z"] ** 2 / 2 + 0.3 * e
    text = str(bl.check(bl.fit("y ~ x + z", data), data))
    assert len(text.splitlines()) == 2
    assert "s(x)" in text
    assert "s(z)" in text


def test_an_outlier_is_named_and_passes_for_nothing_else():
    data, e = rows(50)
    data["y"], worst = data["x"] + 0.1 * e, data["x"].argmax()
    data["y"][worst], data["y"][0] = -20, np.nan
    (finding,) = bl.check(bl.fit("y ~ x", data), data).findings
    assert finding.kind == "outliers"
    assert f"row {worst + 1} " in finding.text


def test_heavy_tails():
    data, _ = rows(2000)
    data["y"] = data["x"] + np.random.default_rng(1).laplace(size=2000)
    assert [finding.kind for finding in bl.check(bl.fit("y ~ x", data), data).findings] == ["tails"]


@pytest.mark.parametrize(("noise_sd", "word"), [(0.1, "narrow"), (0.6, "wide"), (30, "wide")])
def test_a_wrong_noise_level(noise_sd, word):
    data, e = rows(100)
    data["y"] = data["x"] + 0.3 * e
    (finding,) = bl.check(bl.fit("y ~ x", data, noise_sd=noise_sd), data).findings
    assert f"too {word}" in finding.text
    assert "noise_sd=" in finding.text


def test_other_rows_are_held_out():
    (old, e), (new, other) = rows(200), rows(200, seed=1)
    fit = bl.fit("y ~ x", {**old, "y": old["x"] + e})
    alike = bl.check(fit, {**new, "y": new["x"] + other})
    assert alike.ok
    assert "held out" in str(alike)
    assert bl.check(fit, {**new, "y": new["x"] + 2 * other}).findings[0].kind == "calibration"
    (shifted,) = bl.check(fit, {**new, "y": new["x"] + other + 1}).findings
    assert "refit" in shifted.text


def test_remedies_for_arrays_name_bases():
    data, e = rows(300)
    x, line = np.column_stack([steps(data), data["x"]]), bl.Model(bl.Intercept() + bl.Linear())
    for y, remedy in [
        (np.sin(6 * data["x"]) + 0.2 * e, "add bl.Spline(on=1)"),
        (np.exp(2 * data["x"]) * e, "noise=bl.Varying(bl.Intercept() + bl.Spline(on=1))"),
        (carried(e, 0.7), "noise=bl.AR1(on=0)"),
    ]:
        (finding,) = bl.check(line.fit(x, y), x, y).findings
        assert remedy in finding.text
        assert finding.kind not in [left.kind for left in bl.check(finding.refit.model.fit(x, y), x, y)]


def test_the_one_bent_column_among_many_is_found():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 100))
    y = x.sum(axis=1) + x[:, 71] ** 2 / 2 + rng.normal(size=1000)
    (finding,) = bl.check(bl.Model(bl.Intercept() + bl.Linear()).fit(x, y), x, y).findings
    assert "bl.Spline(on=71)" in finding.text


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, -1e8)])
def test_units_do_not_matter(scale, shift):
    data, e = rows(100)
    y = np.sin(6 * data["x"]) + 0.2 * e
    plain, moved = {"x": data["x"], "y": y}, {"x": 1.7e9 + 60 * data["x"], "y": y * scale + shift}
    assert bl.check(bl.fit("y ~ x", moved), moved) == bl.check(bl.fit("y ~ x", plain), plain)


def test_a_million_rows_are_sampled_and_trivial_faults_pass():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 10**6)
    noise = (1 + 0.1 * x) * rng.standard_t(30, 10**6)
    data = {"x": x, "y": x + 0.3 * x**2 + noise + 0.03 * np.roll(noise, 1)}
    result = bl.check(bl.fit("y ~ x", data), data)
    assert result.ok
    assert result.notes == ("Checked 200,000 rows, in stretches of 100 picked at random from all 1,000,000.",)


@pytest.mark.parametrize("kind", ["csv", "dask"])
def test_a_long_table_is_not_read_to_its_end(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_CHECKED", 5000)
    monkeypatch.setattr(sample, "MOST_READ", 20_000)
    data, e = rows(60_000)
    frame = pd.DataFrame({**data, "y": data["x"] + carried(e, 0.6)})
    if kind == "csv":
        frame.to_csv(table := tmp_path / "rows.csv", index=False)
    else:
        table = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=6)
    result = bl.check(bl.fit("y ~ x", table), table)
    assert "ar1(date)" in result.findings[0].text
    (note,) = result.notes
    assert "the first" in note


def test_an_unused_date_may_have_gaps_or_be_unreadable():
    data, e = rows(200)
    data["y"], data["sent"] = carried(e, 0.8), ["01/02/2024"] * 200
    data["date"][::10], data["x"][5::10] = np.datetime64("NaT"), np.nan
    assert "ar1(date)" in bl.check(bl.fit("y ~ x", data), data).findings[0].text


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x", "y ~ s(x)", "y ~ (1 | x)"])
@pytest.mark.parametrize("n", [2, 3, 5, 40])
@pytest.mark.parametrize("noise_sd", [None, 1])
@pytest.mark.filterwarnings("error")
def test_degenerate_rows(formula, n, noise_sd):
    x = np.arange(n) * 1.0
    for data in ({"x": x, "y": 0 * x}, {"x": x, "y": 2 * x + 1}, {"x": 0 * x, "y": x % 2}):
        fit = bl.fit(formula, data, noise_sd=noise_sd)
        expected = {"target"} if n == 40 and len(set(data["y"])) == 2 else {"calibration"}
        assert {finding.kind for finding in bl.check(fit, data).findings} <= expected
        assert bl.check(fit, {"x": [0.0], "y": data["y"][:1]}).notes
        assert len(bl.loo(fit, data)) == n


@pytest.mark.parametrize(("shape", "density"), [((40, 3000), None), ((600, 1200), 0.002), ((200, 5), 0.5)])
def test_wide_and_sparse_inputs(shape, density):
    rng = np.random.default_rng(0)
    x = sparse.random_array(shape, density=density, rng=rng).tocsr() if density else rng.normal(size=shape)
    y = x @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    assert bl.check(bl.Model(bl.Intercept() + bl.Linear()).fit(x, y), x, y).ok


def test_names_stay_text():
    data, e = rows(60)
    data = {"<b>\x1b": data["x"], "y": np.sin(6 * data["x"]) + 0.1 * e}
    result = bl.check(bl.fit("y ~ .", data), data)
    assert "s(`<b>\\x1b`)" in str(result)
    assert "<b>" not in result._repr_html_()


def test_checks_import_nothing_slow():
    script = (
        "import sys, numpy as np, bayeslin as bl; x = np.linspace(0, 1, 99)\n"
        "data = {'x': x, 'y': 2 + np.sin(6 * x) + x * np.sin(np.arange(99) ** 2) / 3}\n"
        "assert not bl.check(bl.fit('y ~ x', data), data).ok\n"
        "assert not {'scipy.stats', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_mcycle_has_unequal_spread():
    data = tables.load("MASS/mcycle")
    (finding,) = bl.check(bl.fit("accel ~ s(times)", data), data).findings
    assert 'noise="~ s(times)"' in finding.text
    assert bl.check(bl.fit("accel ~ s(times)", data, noise="~ s(times)"), data).ok


def test_co2_is_correlated():
    path, formula = datasets.co2_path(), "co2 ~ s(date) + season(date, '1y')"
    (finding,) = bl.check(bl.fit(formula, path), path).findings
    assert 'noise="ar1(date)"' in finding.text
    assert "correlated" not in str(bl.check(bl.fit(formula, path, noise="ar1(date)"), path))


def test_a_top_bracket_is_no_code():
    births = tables.load("wooldridge/bwght")
    assert "code" not in [
        finding.kind for finding in bl.check(bl.fit("bwght ~ cigs + faminc", births), births)
    ]
