"""Simultaneous bands, the terms' shares of a prediction, and R²."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayeslin as bl
from tests import tables


def test_the_band_around_a_whole_line_is_working_and_hotellings():
    rng = np.random.default_rng(0)
    x = rng.normal(size=15)
    fit = bl.fit("y ~ x", {"x": x, "y": 3 + x + 2 * rng.normal(size=15)})
    line = fit.predict({"x": np.append(np.tan(np.linspace(-1.56, 1.56, 200)), np.nan)}, noise=False)
    low, high = line.interval(0.95, simultaneous=True)
    assert_allclose((high - low) / 2, np.sqrt(2 * stats.f.ppf(0.95, 2, 13)) * line.scale, rtol=0.03)
    assert_array_equal(line.interval(0.95, simultaneous=True), (low, high))


def test_a_band_is_never_narrower_than_the_intervals_and_follows_a_log():
    data = tables.load("datasets/cars")
    same = bl.fit("dist ~ speed", data).predict({"speed": [9, 9]}, noise=False)
    assert (same.interval(simultaneous=True)[1] >= same.interval()[1]).all()
    logged, plain = bl.fit("log(dist) ~ speed", data), bl.fit("w ~ speed", data.assign(w=np.log(data.dist)))
    want = np.exp(plain.predict(data).interval(simultaneous=True))
    assert_allclose(logged.predict(data).interval(simultaneous=True), want)


@pytest.mark.parametrize("right", ["s(wt) + C(cyl) * hp + (1 | gear)", "0 + C(cyl) + wt", "1"])
def test_shares_add_up_to_the_function(right):
    data = tables.load("datasets/mtcars")
    fit, new = bl.fit(f"mpg ~ {right}", data), data.assign(wt=data.wt.where(data.index != 2))
    shares = fit.explain(new)
    assert_allclose(sum(share.mean for share in shares.values()), fit.predict(new, noise=False).mean)
    assert shares.names[0] == "Intercept"
    assert "… and 22 more" in str(shares)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sparse"},
        {"solver": "function"},
        {"noise": "~ Days"},
        {"noise": "ar1(Days | Subject)", "solver": "sparse"},
    ],
)
def test_r_squared_is_that_of_the_residuals(options):
    data = tables.load("lme4/sleepstudy").assign(w=lambda rows: 1 + rows.Days % 3)
    fit = bl.fit("Reaction ~ Days + (Days | Subject)", data, weights="w", **options)
    residuals = data.Reaction - fit.predict(data, noise=False).mean
    total = np.cov(data.Reaction, aweights=data.w, ddof=0)
    assert fit.summary().r_squared == pytest.approx(1 - np.average(residuals**2, weights=data.w) / total)


def test_r_squared_is_printed():
    # R's summary(lm(dist ~ speed, cars)).
    assert "R²            0.6511" in str(bl.fit("dist ~ speed", tables.load("datasets/cars")))
    assert "undefined" in str(bl.fit("y ~ x", {"x": np.arange(9), "y": np.full(9, 0.1)}))
