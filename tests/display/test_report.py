import base64
import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.api.effects import centres
from bayeslin.display import wording
from bayeslin.display.answers import answers, evidence
from bayeslin.display.panels import panels_of
from bayeslin.display.reproduction import recipe
from bayeslin.display.sample import Sample
from tests import tables
from tests.display.kinds import KINDS, MATHS, SCRIPT, awkward, fitted, table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = """headless disable-gpu disable-quic no-first-run disable-sync
disable-background-networking disable-component-update"""
# It shows the page at a phone's width and a desktop's, and writes what it measures into its own body.
HARNESS = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<iframe src="page.html" width="320" height="600"></iframe><iframe src="page.html" width="1200"></iframe>
<script>
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth
      || [...page.body.querySelectorAll("*")].some(e => e.clientWidth && e.scrollWidth > e.clientWidth + 1),
    images: [...page.images].map(image => image.naturalWidth > 0),
    scripts: page.scripts.length,
    text: page.body.innerText,
  }));
  document.body.textContent = JSON.stringify(found);
};
</script>"""


def browse(folder):
    """What the browser finds in the folder's page.html, what it logs, and what else it asks for."""
    requests = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.add(self.path)

    (folder / "index.html").write_text(HARNESS)
    flags = [*FLAGS.split(), "enable-logging=stderr", "dump-dom", f"user-data-dir={folder / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        command = [CHROMIUM, *(f"--{flag}" for flag in flags), f"http://127.0.0.1:{server.server_port}/"]
        try:
            run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search("<body>(.*)</body>", run.stdout, re.DOTALL)[1]))
    return (
        found,
        [line for line in run.stderr.splitlines() if ":CONSOLE" in line],
        requests - {"/", "/page.html"},
    )


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_report_in_a_browser(tmp_path):
    page = bl.report(*awkward(), tmp_path / "page.html").read_text("utf-8")
    views, console, requests = browse(tmp_path)
    # The page forbids itself other hosts, so an attempt to reach one would show in the console.
    assert "default-src 'none'" in page
    assert (console, requests) == ([], set())
    for view in views:
        assert (view["overflow"], view["scripts"], view["images"]) == (False, 0, [True] * 6)
        assert SCRIPT in view["text"]
        assert f"A model of {MATHS}" in view["text"]
    drawings = "".join(base64.b64decode(found).decode() for found in re.findall('base64,([^"]+)', page))
    assert f"effect on {MATHS}" in drawings
    assert html.escape(SCRIPT) in drawings


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_browser_notices_a_bad_page(tmp_path):
    (tmp_path / "page.html").write_text('<p style="width:500px"><img src="a.png"><script>oops()</script>')
    (phone, desktop), console, requests = browse(tmp_path)
    assert (phone["overflow"], desktop["overflow"], phone["images"], requests) == (
        True,
        False,
        [False],
        {"/a.png"},
    )
    assert "oops" in "".join(console)


def findings(fit, data, y=None):
    sample = Sample.of(fit, data, y)
    return wording.overview(sample), *wording.findings(panels_of(sample, centres(fit.state)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit_is_put_in_words_and_code(kind, tmp_path, monkeypatch):
    fit, x, y = fitted(kind)
    assert not re.search(r"\b(nan|inf)\b", " ".join(findings(fit, x, y)))
    sample = Sample.of(fit, x, y)
    assert not re.search(
        r"\bnan\b",
        str([*answers(sample, panels_of(sample, centres(fit.state))), evidence(fit, x, y, None, None)]),
    )
    monkeypatch.chdir(tmp_path)
    advice, code = recipe(fit.state, x, y, None, None)
    if kind == "custom":
        assert "bl.save(fit, 'model.npz')" in advice
        bl.save(fit, "model.npz")
    names = {"data": x, "x": x, "y": y, "functions": [np.sin]}
    exec(code, names)
    again, expected = names["fit"].predict(x), fit.predict(x)
    assert_allclose([again.mean, again.sd], [expected.mean, expected.sd], 1e-6)


def test_the_finding_gives_the_fit_s_own_numbers():
    x = np.repeat([0.0, 1, 2], 20)
    data = {"dose": x, "idle": np.tile([0.0, 1], 30), "y": 5 - 3 * x + np.tile([-1, -1, 1, 1], 15)}
    fit = bl.fit("y ~ dose + idle", data, prior=bl.Flat())
    # The residual variance is 60/57, and the slope's standard error its root over √40.
    assert findings(fit, data) == (
        "The model accounts for 85% of the variation in y. A typical new value of y lies within ±2.11 of its "
        "prediction, 19 times in 20.",
        "As dose goes from 0 to 2, y falls by 6.0 (95% interval 5.4 to 6.6).",
        "No clear effect of idle: from 0 to 1, the change in y could be anything from −0.5 to 0.5.",
    )


def test_findings_are_the_contrasts_and_keep_out_of_long_tails():
    data = tables.load("MASS/Boston")
    fit = bl.fit("medv ~ crim * C(chas)", data)
    _, slope, level = findings(fit, data)
    ends = np.quantile(data.crim, [0.25, 0.75], method="nearest")
    fall = -bl.contrasts(fit, data, "crim", at=ends).mean[0]
    assert slope.startswith(f"As crim goes from {ends[0]:.3g} to {ends[1]:.3g}, medv ")
    assert f" {fall:.2f} " in slope
    assert "where chas is 1" in slope
    assert level.startswith(f"medv is {bl.contrasts(fit, data, 'chas').mean[0]:.1f} higher")


def test_groups_are_described_by_their_sd():
    data = tables.load("lme4/sleepstudy")
    sentence = findings(bl.fit("Reaction ~ Days + (Days | Subject)", data), data)[2]
    assert sentence.startswith("The effect of Days on Reaction differs by Subject, with an sd of 5.9 ")


def test_hours_are_those_of_the_data_s_zone():
    t = pd.date_range("2024-03-01", periods=240, freq="h", tz="Asia/Tokyo")
    data = pd.DataFrame({"t": t, "y": 9 * np.cos((t.hour - 15.5) * np.pi / 12) + np.sin(np.arange(240) ** 2)})
    fit = bl.fit("y ~ season(t, '1d', n=1)", data)
    assert re.search("from 15:00 than .* from 03:00", findings(fit, data)[1])
    assert bl.plot(fit, data, ax=Figure().add_subplot()).lines[0].get_xdata()[0] == np.datetime64(
        "2024-03-01"
    )


def test_the_code_in_a_file_s_report_runs_alone(tmp_path):
    pd.DataFrame(table()).to_csv(tmp_path / "it's.csv", sep=";", decimal=",", index=False)
    data = bl.File(tmp_path / "it's.csv", decimal=",")
    fit = bl.fit("y ~ x + g", data, prior={"x": bl.Normal(1, sd=0.1)}, weights="w")
    page, names = bl.report(fit, data, tmp_path / "out.html").read_text("utf-8"), {}
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Finding",
        "Effects",
        "Checks",
        "Priors",
        "How to reproduce it",
    ]
    assert "bl.Normal(mean=1.0, sd=0.1)</td>" in page
    exec(html.unescape(re.search("<pre><code>(.*)</code></pre>", page, re.DOTALL)[1]), names)
    assert names["fit"].log_evidence == pytest.approx(fit.log_evidence, abs=1e-9)


@pytest.mark.parametrize(("x", "y"), [([0, 1], [1, 3]), ([0, 1, 2, 3], [2, 2, 2, 2])])
def test_a_degenerate_fit_still_has_a_report(x, y, tmp_path):
    fit = bl.Model(bl.Intercept() + bl.Linear()).fit(x, y)
    page = bl.report(fit, x, y, tmp_path / "out.html").read_text("utf-8")
    assert f"Rows: {len(x)} used" in page
    assert not re.search(r"\bnan\b", re.sub('base64,[^"]+', "", page))


def test_the_report_never_overwrites_its_data(tmp_path):
    path, link = tmp_path / "data.csv", tmp_path / "link.html"
    path.write_text(text := "x,y\n0,1\n1,3\n2,4\n3,8\n")
    link.symlink_to(path)
    fit = bl.fit("y ~ x", path)
    for data, out in ((path, path), (str(tmp_path / "*.csv"), link), (bl.File([path]), str(path))):
        with pytest.raises(bl.InputError, match="the data itself"):
            bl.report(fit, data, out)
    assert path.read_text() == text


def test_means_are_over_more_rows_than_are_drawn(tmp_path):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=8000), "g": rng.choice(["a", "b"], 8000)}
    data["y"] = 100 * data["x"] + (data["g"] == "b") + rng.normal(size=8000)
    fit = bl.fit("y ~ x + g", data)
    page = bl.report(fit, data, tmp_path / "page.html").read_text("utf-8")
    assert all(f">{row[1]}<" in page for row in bl.means(fit, data, "g").table().rows)


def test_a_cycle_is_quoted_at_months_that_have_rows():
    months = np.arange("2000-01", "2012-01", dtype="M8[M]")
    month = np.arange(len(months)) % 12
    y = 5.0 * (month == 4) - 5.0 * (month == 0) + 0.01 * np.random.default_rng(0).normal(size=len(month))
    data = {"day": months.astype("M8[D]"), "y": y}
    fit = bl.fit("y ~ season(day, '1y')", data)
    (sentence,) = wording.findings(panels_of(Sample.of(fit, data), centres(fit.state)))
    assert "when day is in May than when day is in January" in sentence
    assert float(re.search(r"It is ([\d.]+) higher", sentence)[1]) == pytest.approx(10, abs=0.2)
