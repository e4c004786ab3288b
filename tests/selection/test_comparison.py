import math

import numpy as np
import pytest
from scipy import stats

import bayeslin as bl

RNG = np.random.default_rng(0)
X, Z = np.linspace(1, 3, 40), RNG.normal(size=40)
Y = 5 + X + 0.25 * (X - 2) ** 2 + 0.2 * RNG.normal(size=40)
DATA = {"x": X, "z": Z, "y": Y}
CONJUGATE = bl.NormalInverseGamma(0, 100, 2, 0.1)


def textbook(order):
    return bl.Model(bl.Polynomial(order), bl.Normal(sd=3), noise_sd=0.2).fit(X, Y)


def test_probabilities_follow_the_naive_densities_and_the_prior():
    designs = {order: np.vander(X, order + 1) for order in (1, 2, 3)}
    logs = np.array(
        [stats.multivariate_normal(cov=0.04 * np.eye(40) + 9 * d @ d.T).logpdf(Y) for d in designs.values()]
    )
    found = bl.compare({order: textbook(order) for order in designs}, prior={3: 7, 1: 1, 2: 2})
    expected = np.exp(logs) * [1, 2, 7]
    assert list(found.probabilities.values()) == pytest.approx(expected / expected.sum(), rel=1e-8)
    assert list(found.bayes_factors.values()) == pytest.approx(np.exp(logs - logs.max()), rel=1e-8)
    assert found.best == 1 + expected.argmax()


def test_averaged_predictions_are_a_true_mixture():
    found = bl.compare([textbook(1), textbook(2)])
    new, shares = np.array([2.0, 6.0]), list(found.probabilities.values())
    parts = [stats.norm(p.mean, p.sd) for p in (fit.predict(new) for fit in found.fits.values())]
    mixed = found.predict(new)
    high = mixed.quantile(0.975)
    assert sum(s * p.cdf(high) for s, p in zip(shares, parts, strict=True)) == pytest.approx([0.975] * 2)
    density = sum(s * p.pdf(high) for s, p in zip(shares, parts, strict=True))
    assert mixed.logpdf(high) == pytest.approx(np.log(density))
    assert (mixed.sample(20_000, rng=0) < high).mean(axis=0) == pytest.approx([0.975] * 2, abs=0.005)


def test_a_huge_bayes_factor_gives_probabilities_one_and_zero():
    x = np.linspace(0, 1, 6000)
    data = {"x": x, "y": x + 0.005 * np.random.default_rng(1).normal(size=6000)}
    fits = {"flat": bl.fit("y ~ 1", data), "line": bl.fit("y ~ x", data)}
    found = bl.compare(fits)
    assert found.log_bayes_factors["flat"] < -23_000
    assert found.probabilities == found.bayes_factors == {"flat": 0.0, "line": 1.0}
    assert found.predict({"x": [0.5]}).mean == pytest.approx([0.5], abs=1e-3)
    assert bl.compare(fits, prior=[1, 0]).probabilities == {"flat": 1.0, "line": 0.0}


def test_default_models_all_compare_and_units_do_not_matter():
    def probabilities(y):
        data = {**DATA, "y": y}
        fits = [bl.fit(f, data) for f in ("y ~ x", "y ~ s(x)", "log(y) ~ x", "y ~ x + z")]
        fits += [bl.Model(basis).fit(X[::-1], y[::-1]) for basis in (bl.Polynomial(2), bl.Spline(8))]
        fits += [
            bl.fit("y ~ x", data, **option)
            for option in ({"prior": bl.GPrior()}, {"weights": X}, {"hyper": "integrate"})
        ]
        return list(bl.compare(fits).probabilities.values())

    assert probabilities(1e6 * Y) == pytest.approx(probabilities(Y), rel=1e-5)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"prior": {"x": bl.Flat()}}, {"prior": {"x": bl.Flat()}}),
        ({"prior": {"x": bl.Flat()}}, {"prior": {"x": bl.Flat()}, "weights": X}),
        ({"hyper": "maximise"}, {"hyper": "maximise"}),
        ({"prior": CONJUGATE}, {"noise_sd": 0.2}),
        ({"prior": {"Intercept": bl.Flat()}}, {"solver": "function"}),
    ],
)
def test_shared_or_proper_priors_compare(one, other):
    a, b = bl.fit("y ~ x", DATA, **one), bl.fit("y ~ z + x", DATA, **other)
    odds = math.exp(a.log_evidence - b.log_evidence)
    assert bl.compare({"a": a, "b": b}).probabilities["a"] == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"prior": bl.Flat()}, "flat prior on 'x'"),
        ({"prior": {"Intercept": bl.Normal(sd=9)}}, "flat prior on the intercept"),
        ({"noise_sd": 0.2}, "known noise_sd"),
        ({"prior": CONJUGATE}, "NormalInverseGamma"),
        ({"hyper": "maximise"}, "same hyper"),
        ({"counts": np.full(40, 2)}, "different rows"),
    ],
)
def test_refusals_give_the_reason(options, reason):
    with pytest.raises(bl.InputError, match=reason):
        bl.compare([bl.fit("y ~ x", DATA), bl.fit("y ~ x", DATA, **options)])


def test_other_targets_missing_rows_and_other_flat_columns_are_refused():
    line = bl.fit("y ~ x", DATA)
    with pytest.raises(bl.InputError, match="different targets"):
        bl.compare([line, bl.fit("z ~ x", DATA)])
    with pytest.raises(bl.InputError, match="Missing values"):
        bl.compare([line, bl.fit("y ~ x + z", {**DATA, "z": np.r_[np.nan, Z[1:]]})])
    model = bl.Model(bl.Intercept() + bl.Linear(), bl.Flat())
    for other in (Z, 2 * X):
        with pytest.raises(bl.InputError, match="flat prior"):
            bl.compare([model.fit(X, Y), model.fit(other, Y)])


@pytest.mark.parametrize("prior", [{"a": 1}, [1], [-1, 2], [0, 0], [1, math.nan], "equal"])
def test_bad_priors_are_refused(prior):
    with pytest.raises(bl.InputError, match="prior"):
        bl.compare({"a": textbook(1), "b": textbook(2)}, prior)


def test_names_stay_text():
    found = bl.compare({"<b>\x1b": textbook(1), "b": textbook(2)})
    assert "\x1b" not in str(found)
    assert "&lt;b&gt;" in found._repr_html_()
