import io
import tracemalloc
import warnings
from itertools import pairwise

import numpy as np
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin.checks.residuals import residuals
from bayeslin.display import plots
from tests.display.kinds import BROKEN_MATHS, KINDS, MATHS, SCRIPT, awkward, fitted, table


@pytest.fixture
def ax():
    return Figure().add_subplot()


def curve(ax):
    return next(
        line for line in ax.lines if len(line.get_xdata()) > 2 and line.get_linestyle() == "-"
    ).get_data()


def band_at(collection, x):
    vertices = collection.get_paths()[0].vertices
    own = vertices[vertices[:, 0] == x, 1]
    return own.min(), own.max()


def svg_of(figure):
    text = io.StringIO()
    with pyplot.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(text, format="svg")
    return text.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit_shows_all_its_rows(kind, ax):
    fit, x, y = fitted(kind)
    assert bl.plot(fit, x, y, ax=ax) is ax
    points = np.concatenate([line.get_xydata().ravel() for line in ax.lines if line.get_marker() == "o"])
    assert np.isin(table()["y"][(table()["id"] > 0) | (kind != "integrated")], points).all()
    assert ax.get_xlabel()
    assert ax.get_ylabel()


def test_the_curve_and_bands_are_the_predictions(ax):
    data = table()
    fit = bl.fit("y ~ log(w) + I(w**2)", data)
    bl.plot(fit, data, ax=ax)
    x, y = curve(ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), x[0], x[-1]) == ("w", "y", data["w"].min(), data["w"].max())
    assert_allclose(y, fit.predict(x).mean)
    for collection, noise in zip(ax.collections, (True, False), strict=True):
        assert_allclose(band_at(collection, x[9]), np.ravel(fit.predict(x[9:10], noise=noise).interval()))


def test_dates_get_a_date_axis(ax):
    fit, data, _ = fitted("season")
    bl.plot(fit, data, ax=ax)
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert curve(ax)[0][0] == data["date"][0]


def test_an_effect_s_plot_is_the_effect(ax):
    fit, data, _ = fitted("smooth")
    x, y = curve(plots.plot_effect(fit, "s(x)", data, ax=ax))
    assert_allclose(y, fit.effect("s(x)", x).mean)
    assert_allclose(band_at(ax.collections[0], x[5]), np.ravel(fit.effect("s(x)", x[5:6]).interval()))
    partial = data["y"] - fit.effect(["Intercept", "z"], data).mean
    assert_allclose(ax.lines[0].get_ydata(), partial, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("season", ["date", "date, within the year"]),
        ("growing season", ["date", "date, within the year"]),
        ("by", ["x"]),
        ("by boolean", ["x"]),
        ("surface", ["x", "effect on y"]),
        ("groups", ["x", "x", "effect on y"]),
        ("three-way", ["I(z/w)", "x", "z", "effect on y"]),
        ("arrays", ["x0", "x1"]),
    ],
)
def test_interactions_share_a_panel_with_their_main_effects(kind, labels):
    figure = plots.plot_effects(*fitted(kind))
    assert sorted(filter(None, (own.get_xlabel() for own in figure.axes))) == sorted(labels)
    pyplot.close(figure)


def test_one_outlying_residual_does_not_flatten_an_effect(ax):
    x = np.linspace(0, 1, 2000)
    data = {"x": x, "y": 3 * x + np.sin(np.arange(2000) ** 2) + 100 * (np.arange(2000) == 900)}
    plots.plot_effect(bl.fit("y ~ x", data), "x", data, ax=ax)
    assert np.ptp(ax.get_ylim()) < 7
    assert [line.get_xdata().tolist() for line in ax.lines if line.get_marker() == "^"] == [[x[900]]]


@pytest.mark.parametrize("width", [2.5, 3.2, 4.3])
@pytest.mark.parametrize("x", [np.linspace(-0.22, 0.19, 50), np.linspace(1e5, 9e5, 50), table(50)["date"]])
def test_tick_labels_do_not_overlap(x, width):
    data, figure = {"x": x, "y": table(50)["y"]}, Figure((width, 3), layout="constrained")
    ax = plots.plot(bl.fit("y ~ x", data), data, ax=figure.add_subplot())
    figure.savefig(io.BytesIO())
    low, high = ax.get_xlim()
    boxes = [own.get_window_extent() for own in ax.get_xticklabels() if low <= own.get_position()[0] <= high]
    assert len(boxes) > 1
    assert all(a.x1 < b.x0 for a, b in pairwise(boxes))


def test_a_changing_season_shows_its_first_and_last_cycles(ax):
    t = np.arange(0.5, 40)
    data = {"t": t, "y": t * np.sin(2 * np.pi * t / 8) + np.cos(t**2)}
    fit, terms = bl.fit("y ~ t*season(t, 8, n=1)", data), ["season(t, 8, n=1)", "t:season(t, 8, n=1)"]
    plots.plot_effect(fit, terms, data, ax=ax)
    for line, start in zip(ax.lines[:2], (8, 24), strict=True):
        assert_allclose(line.get_ydata(), fit.effect(terms, start + line.get_xdata()).mean, atol=1e-9)


def test_a_boolean_s_curves_include_its_main_effect(ax):
    fit, data, _ = fitted("by boolean")
    bl.plot(fit, data, ax=ax)
    for line, level in zip(ax.lines[1::2], (False, True), strict=True):
        x, y = line.get_data()
        assert_allclose(y, fit.predict({"x": x, "b": np.full(len(x), level)}).mean)


def test_names_are_drawn_as_they_are():
    fit, data = awkward()
    figures = [plots.plot_effects(fit, data), plots.plot_coefficients(fit).figure, bl.plot(fit, data).figure]
    effects, coefficients, whole = map(svg_of, figures)
    for drawing in (effects, coefficients, whole):
        assert MATHS in drawing
    for drawing in (effects, coefficients):
        assert SCRIPT.replace("<", "&lt;").replace(">", "&gt;") in drawing
    assert BROKEN_MATHS in effects
    pyplot.close("all")


def test_a_million_rows_are_sampled_evenly_in_bounded_memory(ax):
    x = np.linspace(0, 1, 10**6)
    y = x + np.random.default_rng(0).normal(size=len(x))
    fit = bl.Model(bl.Polynomial(1)).fit(x, y)
    fit.predict([0.5]).interval()
    tracemalloc.start()
    bl.plot(fit, x, y, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes + y.nbytes
    assert stats.kstest(ax.lines[0].get_xdata(), "uniform").pvalue > 0.01
    assert ax.get_legend().get_texts()[0].get_text() == "5,000 of 1,000,000 rows"


def test_drawn_curves_are_the_sampled_functions(ax):
    model, x = bl.Model(bl.Polynomial(2), prior=bl.Normal(sd=2), noise_sd=0.5), np.linspace(0, 1, 9)
    for source in (model, model.fit(x, x**2)):
        ax.clear()
        plots.plot_draws(source, x, n=3, rng=1, ax=ax)
        assert_allclose([line.get_ydata() for line in ax.lines], source.sample_functions(3, 1)(x))
    with pytest.raises(bl.InputError, match="one numeric column varies"):
        plots.plot_draws(*fitted("smooth")[:2], ax=ax)


def test_the_regions_of_two_weights_hold_what_they_claim(ax):
    fit = bl.fit("y ~ x + z", {name: values[:9] for name, values in table().items()}, prior=bl.Flat())
    plots.plot_weights(fit, ("x", "Intercept"), ax=ax)
    draws = fit.coef.sample(20_000, rng=0)[:, [1, 0]]
    shares = [patch.get_path().contains_points(draws).mean() for patch in ax.patches]
    assert_allclose(shares, [0.95, 0.8, 0.5], atol=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "Intercept")


def test_learning_starts_from_the_prior_and_ends_at_the_fit(ax):
    model, data = bl.Model(bl.Polynomial(1), prior=bl.Normal(1, sd=3), noise_sd=2), table()
    plots.plot_learning(model, data["z"], data["y"], ax=ax)
    for patch, coef in ((ax.patches[0], model.coef), (ax.patches[-1], model.fit(data["z"], data["y"]).coef)):
        reach = (patch.get_xy().max(axis=0) - coef.mean) / coef.sd
        assert_allclose(reach, stats.chi2.ppf(0.95, 2) ** 0.5, 1e-3)


def test_evidence_is_drawn_from_each_kind_of_result(ax):
    data = table()
    fits = {order: bl.Model(bl.Polynomial(order)).fit(data["x"], data["y"]) for order in (2, 0, 1)}
    x, y = curve(plots.plot_evidence(fits, xlabel="order", ax=ax))
    assert_allclose(y, [fits[order].log_evidence for order in x])
    ax.clear()
    plots.plot_evidence(bl.compare({"line": fits[1], "curve": fits[2]}), ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert dict(zip(names, ax.lines[0].get_xdata(), strict=True))["line"] == fits[1].log_evidence
    ax.clear()
    result = bl.sensitivity({"line": fits[1], "curve": fits[2]})
    plots.plot_evidence(result, ax=ax)
    assert_allclose(ax.lines[1].get_data(), [result.scales, result.log_evidence["curve"]])


def test_checks_show_the_residuals_in_order_of_time():
    order = np.random.default_rng(0).permutation(160)
    data = {name: values[order] for name, values in table().items()}
    fit, axes = bl.fit("y ~ date", data), Figure().subplots(1, 3)
    plots.plot_checks(fit, data, ax=axes)
    found = residuals(fit, data)
    assert_allclose(axes[0].lines[0].get_data(), [found.fitted, found.standardised])
    series = found.standardised[np.argsort(order)] - found.standardised.mean()
    expected = np.correlate(series, series, "full")[160:190] / (series @ series)
    assert_allclose(axes[1].lines[0].get_ydata(), expected)
    assert_allclose(axes[2].lines[1].get_ydata()[80], 100 * np.mean((found.pit > 0.1) & (found.pit < 0.9)))


def test_bad_requests_leave_no_figure_open():
    fit, data, _ = fitted("smooth")
    before = pyplot.get_fignums()
    for call, message in [
        (lambda: bl.plot(data, fit), "must be a fit"),
        (lambda: bl.plot(fit, {"x": [np.nan], "z": [1], "y": [1]}), "no complete rows"),
        (lambda: plots.plot_effects(*fitted("sparse array")), "plot_coefficients"),
        (lambda: plots.plot_weights(fit, (1, 1)), "two different weights"),
        (lambda: plots.plot_evidence(fit), "a dict of fits"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            call()
    assert pyplot.get_fignums() == before


def test_lags_run_within_each_series(ax):
    rng = np.random.default_rng(0)
    # Every series has the same shocks, so rows of one time are alike, and neighbours in a series are not.
    y = np.repeat(rng.normal(size=200), 5) + 0.1 * rng.normal(size=1000)
    data = {"t": np.arange(1000) // 5, "g": np.arange(1000) % 5, "y": y}
    plots.plot_correlation(bl.fit("y ~ 1", data, noise="ar1(t | g)"), data, ax=ax)
    assert abs(ax.lines[0].get_ydata()[0]) < 0.2
