"""Each term's Bayes factor, against a comparison of two models that are fitted afresh."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from tests import tables


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"x": rng.uniform(0, 3, 120), "z": rng.normal(size=120), "t": np.arange(120)})
    rows = rows.assign(a=rng.choice(list("pqr"), 120), b=rng.choice(list("uv"), 120), g=rows.t % 10)
    mean = np.sin(2 * rows.x) + 0.3 * rows.z + 0.5 * (rows.a == "q") + rng.normal(size=10)[rows.g]
    return rows.assign(y=9 + mean + 0.5 * rng.normal(size=120), w=rng.uniform(0.5, 2, 120))


MIXED = {"z": ("z + (z | g)", "(z | g)"), "(z | g)": ("z + (z | g)", "z")}


@pytest.mark.parametrize(
    ("right", "options", "pairs"),
    [
        (
            "a * b + z",
            {"weights": "w"},
            {"a": ("a + b + z", "b + z"), "z": ("a * b + z", "a * b"), "a:b": ("a * b + z", "a + b + z")},
        ),
        (
            "s(x) + z + I(z**2)",
            {},
            {"s(x)": ("s(x) + z + I(z**2)", "z + I(z**2)"), "z": ("s(x) + z", "s(x)")},
        ),
        ("z + (z | g)", {}, MIXED),
        ("z + (z | g)", {"solver": "sparse"}, MIXED),
        ("z + (z | g)", {"solver": "function"}, MIXED),
        ("0 + a + b", {}, {"a": ("0 + a + b", "0 + b")}),
        ("x:a + x:b", {}, {"x:a": ("x:a + x:b", "x:b")}),
        ("z + poly(x)", {}, {"poly(x)": ("z + poly(x)", "z")}),
        ("z + x", {"noise": "ar1(t)"}, {"z": ("z + x", "x")}),
        ("z + x", {"prior": bl.GPrior()}, {"z": ("z + x", "x")}),
        ("z", {"hyper": "integrate"}, {"z": ("z", "1")}),
    ],
)
def test_equals_compare(data, right, options, pairs):
    found = bl.anova(bl.fit(f"log(y) ~ {right}", data, **options)).log_bayes_factors
    for term, sides in pairs.items():
        first, second = bl.compare(
            [bl.fit(f"log(y) ~ {s}", data, **options) for s in sides]
        ).log_evidences.values()
        assert found[term] == pytest.approx(first - second, abs=1e-4)


def test_a_dropped_term_takes_its_prior_with_it(data):
    prior = {"z": bl.Normal(sd=0.5)}
    fit = bl.fit("y ~ z + x", data, prior=prior)
    want = fit.log_evidence - bl.fit("y ~ x", data).log_evidence
    assert bl.anova(fit).log_bayes_factors["z"] == pytest.approx(want, abs=1e-4)
    with pytest.raises(bl.InputError, match=r"no Bayes factor for 'z'.*flat"):
        bl.anova(bl.fit("y ~ z + x", data, prior={"z": bl.Flat()}))


def test_needs_no_rows_and_is_near_bayesfactor(tmp_path):
    bl.save(bl.fit("len ~ supp * C(dose)", tables.load("datasets/ToothGrowth")), tmp_path / "fit.npz")
    table = bl.anova(bl.load(tmp_path / "fit.npz"))
    assert table.left_out == {"supp": ["supp:C(dose)"], "C(dose)": ["supp:C(dose)"], "supp:C(dose)": []}
    # R's BayesFactor, whose priors are nearly the same.
    assert table.bayes_factors["supp"] == pytest.approx(57.7, rel=0.15)
    assert table.bayes_factors["supp:C(dose)"] == pytest.approx(2.68, rel=0.15)
    assert "tested without" in str(table)


def test_says_when_the_noise_was_held(data):
    assert "approximate" in str(bl.anova(bl.fit("y ~ z", data, noise="t")))
    assert not bl.anova(bl.fit("log(y) ~ z", data, noise="ar1(t)")).note
