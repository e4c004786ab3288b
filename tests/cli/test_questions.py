"""Each question's command prints what the same call gives in Python."""

import json

import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.cli.tables import MORE, ROWS


@pytest.mark.parametrize("ask", ["means", "contrasts"])
@pytest.mark.parametrize(
    ("words", "column", "options"),
    [
        ([], "g", {}),
        (["--by", "g", "--balanced"], "x", {"by": "g", "balanced": True}),
        (["--at", "0.5", "--at", "1"], "x", {"at": [0.5, 1]}),
    ],
)
def test_means_and_contrasts(run, ask, words, column, options):
    want = getattr(bl, ask)(bl.load("model.npz"), ROWS, column, **options)
    assert run(ask, "model.npz", "data.csv", column, *words) == (0, f"{want}\n", "")
    rows = json.loads(run(ask, "model.npz", "data.csv", column, *words, "--json").out)["rows"]
    assert [row["name"] for row in rows] == want.names
    assert_allclose([[row[end] for row in rows] for end in ("low", "high")], want.interval())


def test_rows_from_a_pipe(run, folder):
    piped = run("means", "model.npz", "-", "g", stdin=(folder / "data.csv").read_bytes())
    assert piped == run("means", "model.npz", "data.csv", "g")


def test_anova(run):
    want = bl.anova(bl.load("model.npz"))
    assert run("anova", "model.npz") == (0, f"{want}\n", "")
    assert json.loads(run("anova", "model.npz", "--json").out)["log_bayes_factors"] == want.log_bayes_factors


def test_anova_asks_for_the_rows_that_it_must_refit(run):
    assert run("fit", "data.csv", "y ~ x + g", "--noise", "t", "-o", "t.npz", "--no-check")[0] == 0
    status, out, err = run("anova", "t.npz")
    assert (status, out) == (2, "")
    assert "bayeslin anova MODEL DATA" in err
    assert run("anova", "t.npz", "data.csv") == (0, f"{bl.anova(bl.load('t.npz'), 'data.csv')}\n", "")


def test_a_program_can_follow_a_remedy(run):
    (first, *_) = json.loads(run("fit", "data.csv", "y ~ x", "--json").out)["checks"]["findings"]
    refit = first["refit"]
    better = bl.fit(refit["formula"], ROWS, noise=refit["noise"], hyper="laplace")
    gain = better.log_evidence - bl.fit("y ~ x", ROWS, hyper="laplace").log_evidence
    assert refit["log_evidence_gain"] == pytest.approx(gain, abs=1e-3)


def test_explain(run):
    terms = json.loads(run("explain", "model.npz", "more.csv", "--json").out)["terms"]
    totals = [sum(share["mean"] for share in row) for row in zip(*terms.values(), strict=True)]
    assert_allclose(totals, bl.load("model.npz").predict_mean(MORE))
    assert len(run("explain", "model.npz", "more.csv").out.splitlines()) == 1 + len(totals)


def test_an_unknown_column(run):
    status, out, err = run("contrasts", "model.npz", "data.csv", "dose")
    assert (status, out) == (2, "")
    assert "no column 'dose'" in err
