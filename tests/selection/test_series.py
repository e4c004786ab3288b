"""`auto` on series and panels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.readers.tables import open_table
from bayeslin.selection.automatic import series_form, series_layout
from bayeslin.selection.automatic.columns import sample_of
from tests import tables


def auto(data, target="y", **options):
    return bl.auto(data, target, quiet=True, **options)


def dates(n, frequency="MS"):
    return pd.date_range("2001-01-01", periods=n, freq=frequency)


def covered(forecast, y):
    low, high = forecast.interval(0.95)
    return np.mean((low < y) & (y < high))


def rmse(forecast, y):
    return np.sqrt(np.mean((forecast.mean - y) ** 2))


@pytest.fixture(scope="module")
def passengers():
    table = tables.load("datasets/AirPassengers")
    return pd.DataFrame({"date": pd.date_range("1949", periods=144, freq="MS"), "y": table.value})


def test_air_passengers_in_any_order(passengers):
    past, future = passengers[:108], passengers[108:]
    fit = auto(past)
    assert fit.formula.startswith("log(y) ~ ")
    assert "trend(date, damping='3y') + season(date, '1y', drift=TRUE)".lower() in fit.formula.lower()
    forecast = fit.predict(future)
    assert np.mean(abs(forecast.mean / future.y - 1)) < 0.12
    for other in auto(past.sample(frac=1, random_state=0)), bl.fit(fit.formula, past, prior=bl.Shrink()):
        assert_allclose(other.predict(future).interval(0.9), forecast.interval(0.9), rtol=1e-5)


@pytest.mark.parametrize("columns", [["when"], ["year", "month"], ["when", "year", "month", "count"]])
def test_years_can_be_the_time(passengers, columns):
    year, month = passengers.date.dt.year, passengers.date.dt.month
    data = passengers.assign(
        year=year, month=month, when=(year + (month - 1) / 12).round(4), count=range(144)
    )
    fit, dated = auto(data[:108][[*columns, "y"]]), auto(passengers[:108])
    assert_allclose(fit.predict(data[108:]).mean, dated.predict(data[108:]).mean, rtol=0.02)


def test_houston_a_year_on():
    data = tables.load("ggplot2/txhousing").query("year >= 2005")
    data = data.assign(date=pd.to_datetime(data[["year", "month"]].assign(day=1)))[["city", "date", "sales"]]
    data = data[data.city.isin(["Houston", "Waco"])]
    fit = auto(data[data.date < "2014-07-15"], "sales")
    assert "| city)" in fit.formula
    forecast = fit.predict({"city": ["Houston"], "date": ["2015-07-01"]})
    assert forecast.mean[0] == pytest.approx(8945, rel=0.1)
    assert covered(forecast, 8945)


def test_an_unbalanced_panel_of_two_columns_with_a_covariate():
    rng = np.random.default_rng(0)
    data = pd.MultiIndex.from_product(
        [[1, 2, 3], list("ab"), dates(36, "QS")], names=["shop", "item", "date"]
    )
    data = data.to_frame(index=False).assign(price=rng.normal(size=216), other=rng.normal(size=216))
    levels = rng.normal(0, 5, (6, 1)) + rng.normal(0, 0.3, (6, 36)).cumsum(axis=1)
    data["y"] = levels.ravel() + data.date.dt.quarter - 2 * data.price + rng.normal(0, 0.3, 216)
    data = data[10:].sample(frac=0.85, random_state=0)
    past, future = data[data.date < "2009"], data[data.date >= "2009"]
    fit = auto(past)
    assert "| item:shop)" in fit.formula
    assert "other" not in fit.formula
    assert fit.coef["price"].mean == pytest.approx(-2, abs=0.1)
    assert rmse(fit.predict(future), future.y) < 1
    assert covered(fit.predict(future), future.y) > 0.8


def test_a_covariate_may_bend_have_gaps_and_be_kept():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"date": dates(150), "x": rng.uniform(-2, 2, 150), "z": rng.normal(size=150)})
    data["y"] = rng.normal(0, 0.2, 150).cumsum() + data.x**2 + rng.normal(0, 0.2, 150)
    data.loc[:100:15, "x"] = np.nan
    fit = auto(data[:140], keep="z")
    assert fit.n_rows == 140
    assert "z" in fit.formula
    assert rmse(fit.predict(data[140:]), data.y[140:]) < 0.8


@pytest.mark.parametrize(("frequency", "period", "text"), [("D", 7, "'1w'"), ("h", 24, "'1d'")])
def test_frequent_rows_get_their_own_season(frequency, period, text):
    rng, t = np.random.default_rng(2), np.arange(120)
    y = 3.0 * (t % period < 2) + rng.normal(0, 0.05, 120).cumsum() + rng.normal(0, 0.2, 120)
    data = pd.DataFrame({"date": dates(120, frequency), "y": y})
    fit = auto(data[:96])
    assert fit.formula.count("season") == fit.formula.count(text) == 1
    assert rmse(fit.predict(data[96:]), y[96:]) < 0.5


def test_steady_growth_goes_on():
    t = np.arange(160)
    data = pd.DataFrame({"date": dates(160), "y": 0.5 * t - 20 + np.sin(1 + t**2)})
    assert rmse(auto(data[:100]).predict(data[100:]), data.y[100:]) < 1.5


@pytest.mark.parametrize("frequency", ["YS", "MS", "D", "250ms"])
@pytest.mark.parametrize("y", [[3, 1, 4, 1, 5, 9, 2, 6], [0, 0, 2, 0, 0, 0, -1, 0], [7] * 8, range(8)])
def test_eight_rows(y, frequency):
    when = dates(10, frequency)
    fit = auto({"date": when[:8], "y": list(y)})
    assert "trend(date" in fit.formula
    low, high = fit.predict({"date": when[8:]}).interval(0.5)
    assert (min(y) - 10 < low).all()
    assert (high < max(y) + 20).all()


def test_a_wild_logarithm_is_not_forecast():
    y = np.exp(np.random.default_rng(3).normal(0, 0.5, 60).cumsum())
    assert auto({"date": dates(60), "y": y}).formula.startswith("y ~")


def test_long_series_are_searched_on_their_end_and_get_fewer_knots(monkeypatch):
    monkeypatch.setattr("bayeslin.selection.automatic.series._TRIAL_ROWS", 90)
    monkeypatch.setattr(series_form, "_MOST_KNOTS", 400)
    monkeypatch.setattr(series_layout, "_HELD_CELLS", 500)
    rng, t = np.random.default_rng(4), np.arange(1010)
    data = pd.DataFrame({"date": dates(1010, "D"), "y": 2.0 * (t % 7 == 3) + rng.normal(0, 0.3, 1010)})
    fit = auto(data[:1000])
    assert fit.n_rows == 1000
    assert "step='5d'" in fit.formula
    assert rmse(fit.predict(data[1000:]), data.y[1000:]) < 0.45


@pytest.mark.parametrize(
    "when",
    [
        dates(10).repeat(20),
        np.arange(1990, 2010).repeat(10),
        np.random.default_rng(0).choice(np.arange(1500, 2200), 200, replace=False),
    ],
)
def test_other_tables_are_no_series(when):
    rng = np.random.default_rng(0)
    data = {
        "when": when,
        "g": rng.choice(list("abc"), 200),
        "x": rng.normal(size=200),
        "y": rng.normal(size=200),
    }
    assert series_layout.layout_of(sample_of(open_table(data), "y", None, None, (), (), True)) is None


@pytest.mark.parametrize("n_rows", [200, 4000])
@pytest.mark.parametrize(("start", "step"), [(1, 1), (1981, 1 / 365)])
def test_a_count_that_is_named_as_a_time_gets_a_trend(start, step, n_rows):
    y = np.random.default_rng(0).normal(size=n_rows).cumsum()
    fit = bl.auto({"time": start + step * np.arange(n_rows), "y": y - y.mean()}, "y", quiet=True)
    assert fit.formula.startswith("y ~ trend(time")


def test_a_run_in_weekly_prices_is_not_carried_on_exponentially():
    prices = tables.load("quantreg/gasprice")
    forecast = bl.auto(prices[:-60], "value", quiet=True).predict(prices[-60:]).mean
    assert forecast.max() < 1.5 * prices.value.max()


def test_a_large_group_of_a_panel_is_not_taken_for_noise():
    cars = tables.load("stevedata/mvprod").dropna()
    fit = bl.auto(cars[cars.year.between(2000, 2016)], "value", quiet=True)
    largest = cars[cars.year == 2017].nlargest(1, "value")
    assert fit.predict(largest).mean == pytest.approx(largest.value, rel=0.2)


def test_iso_weeks_are_dates():
    fit = bl.fit(
        "y ~ week", {"week": ["1991 W06", "1991-W07", "1991W08", "1991 W10"] * 2, "y": [0, 7, 14, 28] * 2}
    )
    assert fit.coef["week"].mean == pytest.approx([1])
