"""Times keep their zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin.data.expression import Expression
from bayeslin.data.zones import local_to_utc

FORMULA = "y ~ I(weekday(t) == 6)"
TIMES = pd.date_range("2024-01-01", periods=364, tz="Europe/Berlin")
BERLIN = pd.DataFrame({"t": TIMES, "y": np.sin(np.arange(364) ** 2) / 100 - 30 * (TIMES.weekday == 6)})


def days(times):
    return times.as_unit("us").asi8 / 86400e6


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


SOURCES = {
    "pandas": lambda folder: BERLIN,
    "polars": lambda folder: pl.from_pandas(BERLIN),
    "arrow": lambda folder: pa.table(BERLIN),
    "datetimes": lambda folder: {
        "t": [time.astimezone(ZoneInfo("Europe/Berlin")) for time in TIMES.to_pydatetime()],
        "y": BERLIN.y.tolist(),
    },
    "text": lambda folder: BERLIN.astype({"t": str}),
    "parquet": lambda folder: saved(BERLIN, folder / "data.parquet"),
    "csv": lambda folder: saved(BERLIN, folder / "data.csv"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_sunday_is_the_zone_s_own(source, tmp_path):
    bl.save(bl.fit(FORMULA + " + t", SOURCES[source](tmp_path)), tmp_path / "model")
    fit = bl.load(tmp_path / "model")
    assert fit.coef.mean[1] == pytest.approx(-30, abs=0.01)
    local = ["2025-07-05 23:30", "2025-07-06 00:00", "2025-07-06 23:30"]
    zoned = pd.DatetimeIndex(local, tz="Europe/Berlin")
    expected = fit.predict({"t": zoned}).mean
    assert_allclose(expected, [0, -30, -30], atol=0.02)
    for times in (local, zoned.tz_localize(None), zoned.tz_convert("Asia/Tokyo"), zoned.astype(str)):
        assert_allclose(fit.predict({"t": times}).mean, expected, atol=1e-12)
    assert_allclose(fit.derivative({"t": local[::2]}, "t").mean, fit.coef.mean[2], rtol=1e-4)


@pytest.mark.parametrize("zone", ["America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "+05:45"])
def test_calendar_functions_agree_with_pandas(zone):
    times = pd.date_range("2011-01-01", "2012-06-01", freq="30min", tz="UTC").tz_convert(zone)
    for name in ("year", "month", "dayofyear", "weekday", "hour"):
        assert_array_equal(
            Expression.parse(f"{name}(t)").evaluate({"t": days(times)}, zone), getattr(times, name)
        )
    first = ~times.tz_localize(None).duplicated()
    assert_array_equal(local_to_utc(days(times.tz_localize(None)), zone)[first], days(times)[first])


def test_times_with_no_zone_are_in_utc():
    fit = bl.fit(FORMULA, BERLIN.assign(t=TIMES.tz_localize(None)))
    assert_allclose(fit.predict({"t": [datetime(2025, 7, 6), "2025-07-06T23:00Z"]}).mean, -30, atol=0.01)


def test_doubt_about_the_calendar_is_refused():
    with pytest.raises(bl.InputError, match="'t' is in Europe/Berlin and 'u' is in Asia/Tokyo"):
        bl.fit("y ~ weekday(t) + hour(u)", BERLIN.assign(u=TIMES.tz_convert("Asia/Tokyo")))
    mixed = {"t": [f"2024-01-0{i}T00:00+0{i}:00" for i in range(1, 8)], "y": [1, 3, 2, 5, 4, 7, 5]}
    with pytest.raises(bl.InputError, match="no one time zone"):
        bl.fit(FORMULA, mixed)
    assert bl.fit("y ~ t", mixed).n_rows == 7
    winter = bl.fit(FORMULA, SOURCES["text"](None)[:60])
    assert_allclose(winter.predict(BERLIN[60:70]).mean, BERLIN.y[60:70], atol=0.02)
    with pytest.raises(bl.InputError, match="summer time"):
        winter.predict({"t": "2024-07-07 00:00+02:00"})
    with pytest.raises(bl.InputError, match="calendar of Europe/Berlin"):
        bl.merge([bl.fit(FORMULA, BERLIN), bl.fit(FORMULA, BERLIN.assign(t=TIMES.tz_convert("UTC")))])


@pytest.mark.parametrize("formula", ["y ~ trend(t)", "y ~ trend(t) + season(t, '1w', n=3, drift=TRUE)"])
def test_days_are_steps_although_the_clocks_change(formula):
    assert bl.fit(formula, BERLIN).state.setup.basis.terms[1].step == 1


@pytest.mark.parametrize("drift", ["", ", drift=TRUE"])
def test_a_daily_cycle_follows_the_clocks(drift, tmp_path):
    times = pd.date_range("2024-03-10", periods=24 * 28, freq="h", tz="Europe/Berlin")
    truth = 10 * np.cos(2 * np.pi * (times.hour - 8) / 24)
    rows = pd.DataFrame({"t": times, "y": truth + np.random.default_rng(0).normal(size=len(times)) / 3})
    winter = rows.t < pd.Timestamp("2024-03-30", tz="UTC")
    bl.save(bl.fit(f"y ~ season(t, '1d', n=2{drift})", rows[winter]), tmp_path / "model.npz")
    assert_allclose(bl.load(tmp_path / "model.npz").predict(rows[~winter]).mean, truth[~winter], atol=0.3)


@pytest.mark.parametrize("source", SOURCES)
def test_a_time_is_one_level_however_it_is_stored(source, tmp_path):
    fit = bl.fit("y ~ (1 | t)", pd.concat([BERLIN, BERLIN.assign(y=BERLIN.y + 0.1)]))
    assert fit.coef.names[1] == "(1 | t)[2024-01-01]"
    assert_allclose(fit.predict(SOURCES[source](tmp_path)).mean, BERLIN.y, atol=0.1)


def test_the_hour_that_occurs_twice_is_two_levels():
    times = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin").repeat(2)
    assert len(bl.fit("y ~ 0 + C(t)", {"t": pd.Series(times), "y": np.arange(10.0)}).coef) == 5


def test_files_in_different_zones_have_no_calendar(tmp_path):
    late = BERLIN[200:].assign(t=BERLIN.t.dt.tz_convert("UTC"))
    paths = [saved(BERLIN[:200], tmp_path / "a.parquet"), saved(late, tmp_path / "b.parquet")]
    with pytest.raises(bl.InputError, match="'t' is in Europe/Berlin and UTC"):
        bl.fit(FORMULA, paths)
    assert bl.fit("y ~ t", paths).n_rows == len(BERLIN)
