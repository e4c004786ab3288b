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
    return rows.assign(y=9 + mean + 0.5 * rng.normal(size=120), w=rng.uniform(0.5, 2, 120)).assign(
        gappy=rows.x.where(rows.t % 7 > 0)
    )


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
        ("poly(x)", {}, {"poly(x)": ("poly(x)", "1")}),
        ("gp(x)", {}, {"gp(x)": ("gp(x)", "1")}),
        ("z + x", {"noise": "ar1(t)"}, {"z": ("z + x", "x")}),
        ("z + x", {"noise": bl.AR1("t", nugget=0)}, {"z": ("z + x", "x"), "x": ("z + x", "z")}),
        ("z + x", {"prior": bl.GPrior()}, {"z": ("z + x", "x")}),
        ("z", {"hyper": "integrate"}, {"z": ("z", "1")}),
    ],
)
def test_equals_compare(data, right, options, pairs):
    found = bl.anova(bl.fit(f"log(y) ~ {right}", data, **options))
    assert_equals_compare(found.log_bayes_factors, data, options, pairs)


@pytest.mark.parametrize(
    ("term", "options"),
    [
        ("x", {"noise": "t"}),
        ("x", {"noise": bl.HeavyTails(4), "weights": "w"}),
        ("x", {"noise": "~ s(x)"}),
        ("x", {"noise": ["~ x", "ar1(t)"]}),
        ("poly(x)", {}),
        ("rbf(x, n=10)", {}),
        ("gp(x)", {}),
        ("gappy", {"missing": "keep"}),
    ],
)
def test_refits_where_the_statistics_do_not_suffice(data, term, options, tmp_path):
    both = f"z + {term}"
    bl.save(bl.fit(f"log(y) ~ {both}", data, **options), tmp_path / "fit.npz")
    fit = bl.load(tmp_path / "fit.npz")
    with pytest.raises(bl.InputError, match=r"bl\.anova\(fit, data\)"):
        bl.anova(fit)
    found = bl.anova(fit, data).log_bayes_factors
    assert_equals_compare(found, data, options, {"z": (both, term), term: (both, "z")})


def assert_equals_compare(found, data, options, pairs):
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


def test_refits_arrays_and_only_the_fitted_rows(data):
    x, y, w = data[["x", "z"]].to_numpy(), data.y.to_numpy(), data.w.to_numpy()
    curve = bl.Intercept() + bl.Polynomial(range(1, 5), on=0)
    fit, without = (
        bl.Model(basis, noise=bl.HeavyTails()).fit(x, y, weights=w)
        for basis in (curve + bl.Linear(on=1), curve)
    )
    found = bl.anova(fit, x, y, weights=w).log_bayes_factors["Linear"]
    assert found == pytest.approx(fit.log_evidence - without.log_evidence, abs=1e-4)
    for fault, rows, weights in [
        ("weights", (x, y), None),
        ("targets", (x, y + 1), w),
        ("predictors", (x**2, y), w),
    ]:
        with pytest.raises(bl.InputError, match=f"other {fault}"):
            bl.anova(fit, *rows, weights=weights)


@pytest.mark.parametrize(
    "noise",
    [bl.AR1("t"), bl.AR1("t", nugget=0), bl.AR1("t", nugget=0.2), bl.HeavyTails(), bl.HeavyTails(5)],
    ids=repr,
)
def test_what_was_stated_of_the_noise_stays_stated(data, noise, tmp_path):
    bl.save(bl.fit("y ~ z", data[:100], noise=noise).update(data[100:]), tmp_path / "fit.npz")
    state = bl.load(tmp_path / "fit.npz").state
    assert repr(state.setup.noise.unfitted(state).parts) == repr((noise,))


@pytest.mark.parametrize("unit", [1, 1e4])
def test_the_square_of_a_logarithm_contains_it_in_any_units(unit):
    jobs = tables.load("carData/Prestige")
    stored = bl.anova(bl.fit("prestige ~ u + I(u^2)", jobs.assign(u=np.log(jobs.income))))
    found = bl.anova(bl.fit("prestige ~ log(u) + I(log(u)^2)", jobs.assign(u=jobs.income / unit)))
    assert list(found.log_bayes_factors.values()) == pytest.approx(list(stored.log_bayes_factors.values()))


def test_a_smooth_contains_its_line():
    found = bl.anova(bl.fit("prestige ~ education + s(education)", tables.load("carData/Prestige")))
    assert found.left_out == {"education": ["s(education)"], "s(education)": []}
