import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


def table(n, seed=0, **shares):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.standard_normal((n, 2)), columns=["x", "z"])
    rows["z"] += 0.7 * rows.x
    rows["g"], rows["t"] = rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2]), np.arange(n)
    rows["y"] = 3 * rows.x + rows.z + rows.g.map({"a": 0, "b": 3, "c": -2}) + 0.3 * rng.standard_normal(n)
    return rows.assign(**{name: rows[name].mask(rng.random(n) < share) for name, share in shares.items()})


def covered(fit, rows):
    low, high = fit.predict(rows).interval()
    return np.mean((low < rows.y) & (rows.y < high))


def keep(formula, rows, **options):
    return bl.fit(formula, rows, missing="keep", **options)


def test_without_gaps_it_is_the_plain_fit():
    rows = table(100)
    kept, plain = keep("y ~ s(x) + z + g", rows), bl.fit("y ~ s(x) + z + g", rows)
    assert (kept.coef.names, kept.log_evidence) == (plain.coef.names, pytest.approx(plain.log_evidence))
    np.testing.assert_allclose(kept.predict(rows).sd, plain.predict(rows).sd)


@pytest.mark.parametrize(
    "formula", ["y ~ x + z + g", "y ~ s(x) + z + (1 | g)", "y ~ x*z + x*g", "y ~ gp(x, z, g)"]
)
def test_rows_with_and_without_gaps_are_each_covered(formula):
    fit = keep(formula, table(600, x=0.25, g=0.1))
    assert (fit.n_rows, fit.n_dropped) == (600, 0)
    assert fit.noise_sd == pytest.approx(0.3, rel=0.2)
    for shares in ({}, {"x": 1}, {"g": 1}, {"x": 1, "g": 1}):
        assert 0.92 < covered(fit, table(1500, 1, **shares)) < 0.995


def test_gaps_do_not_bias_the_other_slopes():
    # Without a noise level for the gaps, z takes over much of the missing x's effect.
    assert keep("y ~ x + z + g", table(2000, x=0.4)).coef["z"].mean == pytest.approx(1, abs=0.05)


def test_a_gap_that_tells_something_has_its_effect():
    rows = table(500)
    rows["x"] = rows.x.mask(rows.x > 1)
    fit = keep("y ~ x + z + g", rows)
    gaps = rows[rows.x.isna()]
    assert np.mean(gaps.y - fit.predict(gaps).mean) == pytest.approx(0, abs=0.01)
    assert fit.coef["is.na(x)"].mean > 4


@pytest.mark.parametrize("share", [0, 0.005])
@pytest.mark.parametrize("column", ["x", "g"])
def test_a_gap_seldom_or_never_seen_widens_the_interval(column, share):
    fit, new = keep("y ~ s(x) + z + g", table(400, 2, **{column: share})), table(2000, 1, **{column: 1})
    assert covered(fit, new) > 0.92
    prediction = fit.predict(new[:5])
    np.testing.assert_allclose(prediction.sample(4000, rng=0).std(axis=0), prediction.sd, rtol=0.1)
    if not share:
        assert np.mean(new.y - fit.predict(new).mean) == pytest.approx(0, abs=0.3)
        assert prediction.extrapolated.all()
        assert (fit.predict(new[:5], noise=False).sd > 1).all()


@pytest.mark.parametrize("options", [{}, {"noise": "t"}, {"noise": "ar1(t)"}, {"solver": "sparse"}])
def test_an_update_can_bring_the_first_gaps(options):
    rows = table(600, x=0.3).assign(x=lambda own: own.x.where(own.t >= 300, table(600).x))
    fit = keep("y ~ x + z + (1 | g)", rows[:300], **options).update(rows[300:])
    assert (fit.n_rows, fit.n_dropped) == (600, 0)
    assert fit.coef["z"].mean == pytest.approx(1, abs=0.06)
    assert fit.noise_sd == pytest.approx(0.3, rel=0.2)
    assert covered(fit, table(1000, 1, x=1).assign(t=10**4)) > 0.92


def test_saves_streams_and_merges(tmp_path):
    fit, new = keep("y ~ s(x) + z + g", table(300, x=0.2, g=0.1)), table(40, 1, x=0.3, g=0.3)
    bl.save(fit, tmp_path / "gaps.npz")
    lacking = new.assign(z=np.nan)
    np.testing.assert_allclose(bl.load(tmp_path / "gaps.npz").predict(lacking).sd, fit.predict(lacking).sd)
    updated = fit.update(new)
    np.testing.assert_allclose(bl.merge([fit, fit.model.fit(new)]).coef.mean, updated.coef.mean, atol=1e-4)
    stream = fit.online()
    for row in new.to_dict("records"):
        stream.learn(row)
    assert stream.n_rows == 340
    assert stream.predict({"x": None, "z": 0, "g": "a"}).sd > 2
    with pytest.raises(bl.InputError, match="'z' is missing in this row and in no fitted one"):
        stream.learn({"x": 0, "z": None, "g": "a", "y": 1})


def test_a_file_gives_the_frames_fit(tmp_path):
    rows = table(200, x=0.2, g=0.2).assign(
        k=lambda own: (own.t % 3).mask(own.t < 9), b=lambda own: own.t % 2 == 0
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    formula = "y ~ log(x + 9) + g + C(k) + C(b) + is.na(x):z"
    np.testing.assert_allclose(keep(formula, tmp_path / "rows.csv").coef.mean, keep(formula, rows).coef.mean)


def test_a_row_still_needs_its_target_and_its_time():
    rows = table(100, x=0.2)
    rows.loc[:2, "y"], rows.loc[10:11, "t"] = np.nan, np.nan
    assert keep("y ~ x + t", rows, noise="ar1(t)").n_dropped == 5


@pytest.mark.parametrize(
    ("formula", "missing", "message"),
    [
        ("y ~ x", "fill", "'drop', 'keep'"),
        ("y ~ is.na(x)", "drop", "missing='keep'"),
        ("y ~ z", "keep", "'z' is empty"),
    ],
)
def test_refusals(formula, missing, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit(formula, table(20, z=1), missing=missing)


@pytest.mark.parametrize("n_gaps", [2, 3, 6])
def test_intervals_cover_after_only_a_few_gaps(n_gaps):
    rng, covered = np.random.default_rng(n_gaps), []
    for _ in range(80):
        x, z, e = rng.standard_normal((3, 100))
        y, z = x + 3 * z + 0.3 * e, np.where(np.arange(100) < 60 - n_gaps, z, np.nan)
        fit = bl.fit("y ~ x + z", {"x": x[:60], "z": z[:60], "y": y[:60]}, missing="keep")
        low, high = fit.predict({"x": x[60:], "z": z[60:]}).interval()
        covered.append((low < y[60:]) & (y[60:] < high))
    assert 0.92 < np.mean(covered) < 0.985


def test_a_new_gap_is_in_the_explanation_and_in_drawn_functions():
    x, z, e = np.random.default_rng(0).standard_normal((3, 200))
    fit = bl.fit("y ~ x + z", {"x": x, "z": np.exp(z), "y": x + 3 * np.exp(z) + e}, missing="keep")
    new = {"x": [0, 0], "z": [None, 1]}
    function = fit.predict(new, noise=False)
    np.testing.assert_allclose(fit.explain(new).mean.sum(axis=1), function.mean)
    np.testing.assert_allclose(fit.sample_functions(4000, rng=0)(new).std(axis=0), function.sd, rtol=0.05)
