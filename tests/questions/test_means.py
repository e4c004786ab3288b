"""Means and contrasts over the rows, against predictions for the same rows changed by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests import tables


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        {
            "x": rng.uniform(1, 4, 150),
            "z": rng.normal(size=150),
            "f": rng.choice(["a", "b", "c"], 150, p=[0.6, 0.25, 0.15]),
            "h": rng.choice(["u", "v"], 150, p=[0.7, 0.3]),
            "g": rng.integers(0, 8, 150),
            "k": rng.choice([1, 2, 4], 150),
            "on": rng.random(150) < 0.3,
        }
    )
    mean = np.sin(2 * rows.x) + (rows.f == "b") * rows.z + rng.normal(size=8)[rows.g] + rows.on
    return rows.assign(y=10 + mean + 0.4 * rng.normal(size=150))


def averaged(fit, data, column, values):
    """Averaged rows of the public design matrix."""
    return np.array([fit.design_matrix(data.assign(**{column: value})).mean(axis=0) for value in values])


def assert_is(got, fit, rows):
    assert_allclose(got.mean, rows @ fit.coef.mean, rtol=1e-7, atol=1e-9)
    assert_allclose(got.sd, np.sqrt(np.diag(rows @ fit.coef.cov @ rows.T)), rtol=1e-6)


@pytest.mark.parametrize("solver", ["dense", "sparse", "function"])
@pytest.mark.parametrize(
    ("formula", "column", "values"),
    [
        ("y ~ h * f * z + s(x)", "f", ["a", "b", "c"]),
        ("y ~ f + s(x, by=f)", "f", ["a", "b", "c"]),
        ("y ~ on * z + f", "on", [False, True]),
        ("y ~ C(k) + k:z + I(k > 1):x", "k", [1, 2, 4]),
        ("y ~ log(k) * f + C(k > 2)", "k", [1, 2, 4]),
        ("y ~ x + (z | g)", "g", range(8)),
    ],
)
def test_means_and_pairs_are_averages_over_the_rows(data, formula, column, values, solver):
    fit = bl.fit(formula, data, solver=solver, hyper="laplace")
    rows, got = averaged(fit, data, column, values), bl.means(fit, data, column)
    assert got.names == list(map(str, values))
    assert_is(got, fit, rows)
    earlier, later = np.triu_indices(len(rows), 1)
    pairs = bl.contrasts(fit, data, column, at=list(values))
    assert pairs.names[0] == f"{values[1]} - {values[0]}"
    assert_is(pairs, fit, rows[later] - rows[earlier])


@pytest.mark.parametrize("by", ["h", "k", "on", "g"])
def test_by_splits_the_rows_whether_or_not_the_model_reads_it(data, by):
    fit = bl.fit("y ~ f * z + h + k + on", data)
    got = bl.means(fit, data, "f", by=by)
    assert_is(got, fit, np.vstack([averaged(fit, rows, "f", "abc") for _, rows in data.groupby(by)]))
    assert got.names[1] == f"b | {data[by].min()}"


def test_average_slopes(data):
    fit = bl.fit("y ~ f * log(x) + I(x**2):z", data)
    slopes = (
        fit.design_matrix(data.assign(x=data.x + 1e-5)) - fit.design_matrix(data.assign(x=data.x - 1e-5))
    ) / 2e-5
    assert_is(bl.contrasts(fit, data, "x"), fit, slopes.mean(axis=0)[None])
    assert_is(
        bl.contrasts(fit, data, "x", by="f"), fit, pd.DataFrame(slopes).groupby(data.f).mean().to_numpy()
    )


def test_groups_are_at_their_population_unless_asked_about():
    data = tables.load("lme4/sleepstudy")
    fit = bl.fit("Reaction ~ Days + (Days | Subject)", data)
    assert_allclose(bl.contrasts(fit, data, "Days").interval(), fit.coef["Days"].interval(), rtol=1e-6)
    own = fit.derivative(data[data.Days == 3], "Days")
    assert_allclose(bl.contrasts(fit, data, "Days", by="Subject").interval(), own.interval(), rtol=1e-6)


def test_a_log_target_gives_ratios(data):
    fit, plain = bl.fit("log(y) ~ f + z", data), bl.fit("w ~ f + z", data.assign(w=np.log(data.y)))
    for column in "fz":
        ratios, gaps = bl.contrasts(fit, data, column), bl.contrasts(plain, data, column)
        assert_allclose(ratios.interval(), np.exp(gaps.interval()))
        assert_allclose(ratios.probability_positive, stats.t.cdf(gaps.mean / gaps.scale, 146))
    assert "b / a" in str(bl.contrasts(fit, data, "f"))
    assert "P(>1)" in str(ratios)


def test_counts_files_and_gaps(data, tmp_path):
    fit, copies = bl.fit("y ~ f * z", data, counts="k"), data.loc[data.index.repeat(data.k)]
    want = averaged(fit, copies, "f", "abc")
    assert_is(bl.means(fit, data, "f"), fit, want)
    assert_is(bl.means(fit, data[["f", "z"]], "f", counts=data.k.to_numpy()), fit, want)
    # Long enough for several blocks. Rows that a fit would drop do not count.
    long = pd.concat([*[data] * 250, data.assign(y=np.nan, z=50.0)]).sort_values("f")
    long.to_parquet(tmp_path / "rows.parquet")
    assert_is(bl.means(fit, tmp_path / "rows.parquet", "f"), fit, want)


def test_many_groups_stay_sparse():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(20_000), 3)
    data = {"g": g, "x": rng.normal(size=len(g)), "y": rng.normal(size=20_000)[g] + rng.normal(size=len(g))}
    fit = bl.fit("y ~ x + (1 | g)", data, hyper="laplace")
    want = fit.predict({"g": np.arange(20_000), "x": np.full(20_000, data["x"].mean())}, noise=False)
    assert_allclose(bl.means(fit, data, "g").interval(), want.interval(), atol=1e-8)
    with pytest.raises(bl.InputError, match="199,990,000 pairs"):
        bl.contrasts(fit, data, "g")


def test_values_beyond_the_rows_and_new_levels_widen_as_predictions_do(data):
    fit = bl.fit("y ~ s(x)", data)
    got, want = bl.means(fit, data, "x", at=[2, 6]), fit.predict({"x": [2, 6]}, noise=False)
    assert_allclose(got.interval(), want.interval())
    assert got.extrapolated.tolist() == [False, True]
    fit = bl.fit("y ~ (1 | g)", data)
    assert_allclose(bl.means(fit, data, "g", at=[3, 99]).sd, fit.predict({"g": [3, 99]}, noise=False).sd)


def test_dates_are_named_and_read_in_the_models_zone(data):
    data = data.assign(t=pd.date_range("2024-01-01", periods=150, tz="Asia/Tokyo"))
    fit = bl.fit("y ~ t + C(weekday(t))", data)
    assert bl.means(fit, data, "t").names[0] == "2024-02-07"
    got = bl.means(fit, data, "t", at=["2024-02-01"])
    assert_allclose(got.mean, fit.predict_mean({"t": ["2024-02-01"]}))
    assert len(bl.means(fit, data, "weekday(t)")) == 7


def test_arrays(data):
    x = data[["x", "z", "k"]].to_numpy()
    fit = bl.Model(bl.Intercept() + bl.Linear()).fit(x, data.y)
    assert_allclose(bl.contrasts(fit, x, 1).mean, fit.coef["x1"].mean)
    fit = bl.Model(bl.Categorical(on=2) + bl.Linear(on=0)).fit(x, data.y)
    want = bl.means(bl.fit("y ~ C(k) + x", data), data, "k")
    assert_allclose(bl.means(fit, x, 2, balanced=True).interval(), want.interval())


def test_results_pickle_draw_and_keep_text_as_text(data):
    data = data.assign(f=data.f.replace("a", "<b>\x1b"))
    got = pickle.loads(pickle.dumps(bl.contrasts(bl.fit("y ~ f * z", data), data, "f")))
    assert_allclose(got.sample(4000, rng=0).std(axis=0), got.sd, rtol=0.05)
    assert "\x1b" not in str(got)
    assert "<b>" not in got._repr_html_()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("w", {}, "no column 'w'. Its columns are: 'f', 'x'"),
        ("f", {"by": "f"}, "another column"),
        ("f", {"by": "x"}, "balanced=True"),
        ("f", {"by": "nope"}, "nope"),
        ("f", {"at": ["a", "d"]}, "level 'd'"),
        ("f", {"at": ["a"]}, "nothing to compare"),
        ("x", {"at": [-1, 1]}, r"log\(x\) has no value where x is -1"),
        ("x", {"at": ["low", "high"]}, "low"),
    ],
)
def test_bad_questions(data, column, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.contrasts(bl.fit("y ~ f + log(x)", data), data, column, **options)


def test_says_what_an_empty_cell_leaves_undetermined():
    looms = tables.load("datasets/warpbreaks").query("wool == 'A' or tension != 'H'")
    found = bl.means(bl.fit("breaks ~ wool * tension", looms), looms, "tension", balanced=True)
    assert found.undetermined == ["H"]
    assert "do not determine H" in str(found)
    assert not bl.means(bl.fit("breaks ~ wool + tension", looms), looms, "tension", balanced=True).note


def test_rows_with_gaps_are_averaged_as_they_are_predicted(tmp_path):
    birds = tables.load("palmerpenguins/penguins").dropna(subset="body_mass_g")
    birds.loc[birds.index[::6], "flipper_length_mm"] = np.nan
    fit = bl.fit("body_mass_g ~ flipper_length_mm + sex * species", birds, missing="keep")
    for column, at in [("sex", ["female", "male"]), ("flipper_length_mm", [190, 210])]:
        want = [fit.predict_mean(birds.assign(**{column: value})).mean() for value in at]
        assert bl.means(fit, birds, column, at=at).mean == pytest.approx(want)
    want = [fit.predict_mean(rows.assign(species="Gentoo")).mean() for _, rows in birds.groupby("sex")]
    assert bl.means(fit, birds, "species", by="sex", at=["Gentoo"]).mean == pytest.approx(want)
    page = bl.report(fit, birds, tmp_path / "page.html").read_text("utf-8")
    assert "missing=&#39;keep&#39;" in page


@pytest.mark.parametrize(
    "groups", ["1 | recipe:replicate", "1 | replicate:recipe", "temp | recipe:replicate"]
)
def test_units_within_a_treatment_are_at_their_population_s_mean(groups):
    cake = tables.load("lme4/cake")
    fit = bl.fit(f"angle ~ recipe + temp + ({groups})", cake)
    found = np.array(bl.contrasts(fit, cake, "recipe").interval())[:, 0]
    np.testing.assert_allclose(found, np.ravel(fit.coef["recipe[B]"].interval()))


def test_a_step_has_no_slope():
    teeth = tables.load("datasets/ToothGrowth")
    with pytest.raises(bl.InputError, match=r"no slope along 'dose'.*at="):
        bl.contrasts(bl.fit("len ~ I(dose > 0.7)", teeth), teeth, "dose")


def test_a_slope_that_the_rows_do_not_determine_is_named():
    pups = tables.load("nlme/RatPupWeight")
    assert bl.contrasts(bl.fit("weight ~ Lsize + factor(Litter)", pups), pups, "Lsize").undetermined == [
        "Lsize"
    ]
    assert not bl.contrasts(
        bl.fit("weight ~ Lsize + sex + I(sex == 'Male')", pups), pups, "Lsize"
    ).undetermined
