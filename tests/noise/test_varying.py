import numpy as np
import pytest
from scipy import optimize, special, stats

import bayeslin as bl
from bayeslin.fitting import conditioning
from tests import tables


def spread(x):
    return 0.3 * np.exp(1.2 * np.sin(5 * x))


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return {"x": x, "y": 2 + np.sin(6 * x) + spread(x) * rng.standard_normal(n)}


def noise_sds(fit, rows):
    return np.sqrt(fit.predict(rows).sd ** 2 - fit.predict(rows, noise=False).sd ** 2)


@pytest.fixture(scope="module")
def fit():
    return bl.fit("y ~ s(x)", draw(1500), noise="~ s(x)")


def test_recovers_the_spread(fit):
    grid = np.linspace(0.05, 0.95, 19)
    np.testing.assert_allclose(noise_sds(fit, {"x": grid}), spread(grid), rtol=0.2)
    typical = np.exp(np.log(noise_sds(fit, draw(1500))).mean())
    assert fit.noise_sd == pytest.approx(typical, rel=0.01)
    assert "log variance ~ s(x)" in str(fit)


def test_covers_both_quiet_and_noisy_rows(fit):
    new = draw(20_000, seed=1)
    low, high = fit.predict(new).interval(0.95)
    covered = (low < new["y"]) & (new["y"] < high)
    for rows in (spread(new["x"]) < 0.15, spread(new["x"]) > 0.7):
        assert 0.925 < covered[rows].mean() < 0.975


def test_a_log_linear_variance_agrees_with_direct_reml():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 3000)
    y = 1 + 2 * x + 0.4 * np.exp(0.8 * x) * rng.standard_normal(len(x))
    design = np.column_stack([np.ones_like(x), x])

    def deviance(p):
        w = np.exp(-design @ p)
        gram = design.T * w @ design
        r = y - design @ np.linalg.solve(gram, design.T @ (w * y))
        return w @ r**2 - np.log(w).sum() + np.linalg.slogdet(gram)[1]

    best = optimize.minimize(deviance, [0, 0], method="Nelder-Mead").x
    grid = np.array([-0.9, 0, 0.9])
    got = noise_sds(bl.fit("y ~ x", {"x": x, "y": y}, noise="~ x"), {"x": grid})
    np.testing.assert_allclose(got, np.exp((best[0] + best[1] * grid) / 2), rtol=0.01)


@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_the_bayes_factor_agrees_with_quadrature(slope):
    rng = np.random.default_rng(3)
    x = np.linspace(-1, 1, 400)
    x /= x.std()
    data = {"x": x, "y": 3 + 0.7 * np.exp(slope * x / 2) * rng.standard_normal(len(x))}
    # The default prior on one standardised slope is Cauchy, with the sd of the working rows as its scale.
    slopes = np.linspace(-0.5, 1.1, 161)
    given = [bl.fit("y ~ 1", data, weights=np.exp(-b * x)).log_evidence for b in slopes]
    exact = special.logsumexp(given + stats.cauchy.logpdf(slopes, scale=2**0.5), b=0.01)
    assert bl.fit("y ~ 1", data, noise="~ x").log_evidence == pytest.approx(exact, abs=0.5)


def test_constant_noise_wins_when_it_is_true():
    rng = np.random.default_rng(4)
    data = {"x": rng.random(400), "y": rng.standard_normal(400)}
    plain = bl.fit("y ~ x", data).log_evidence
    assert bl.fit("y ~ x", data, noise="~ s(x)").log_evidence < plain - 1
    assert bl.fit("y ~ x", data, noise="~ 1").log_evidence == pytest.approx(plain, abs=0.01)


def test_units_do_not_matter():
    data = draw(300)
    moved = {"x": 1e6 * data["x"] + 1e8, "y": 1e-7 * data["y"] + 1e-4}
    a = bl.fit("y ~ s(x)", data, noise="~ s(x)")
    b = bl.fit("y ~ s(x)", moved, noise="~ s(x)", weights=8.0)
    np.testing.assert_allclose(b.predict(moved).sd, 1e-7 * a.predict(data).sd, rtol=1e-6)
    assert b.log_evidence - a.log_evidence == pytest.approx(299 * np.log(1e7), abs=1e-4)


def test_counts_equal_copies():
    data, counts = draw(200), np.arange(200) % 3
    a = bl.fit("y ~ s(x)", data, noise="~ s(x)", counts=counts)
    b = bl.fit("y ~ s(x)", {k: v.repeat(counts) for k, v in data.items()}, noise="~ s(x)")
    np.testing.assert_allclose(a.predict(data).sd, b.predict(data).sd, rtol=1e-6)
    assert a.log_evidence == pytest.approx(b.log_evidence, abs=1e-5)


@pytest.mark.parametrize(("basis", "text"), [(bl.Spline(), "~ s(x)"), (bl.Linear(), "~ x")])
def test_arrays_equal_formulas(basis, text):
    data = draw(300)
    a = bl.Model(bl.Intercept() + bl.Spline(), noise=bl.Varying(basis)).fit(data["x"], data["y"])
    b = bl.fit("y ~ s(x)", data, noise=text)
    np.testing.assert_allclose(a.predict(data["x"]).sd, b.predict(data).sd, rtol=1e-6)


def test_update_and_merge_hold_the_log_variance():
    old, new = draw(1500), draw(300, seed=5)
    fit = bl.fit("y ~ s(x)", old, noise="~ s(x)", hyper="maximise")
    updated = fit.update(new)
    batch = fit.model.fit({k: np.append(old[k], new[k]) for k in old})
    for other in (batch, bl.merge([fit, fit.model.fit(new)])):
        np.testing.assert_allclose(updated.predict(new).mean, other.predict(new).mean, atol=1e-6)
    np.testing.assert_allclose(noise_sds(updated, new) / updated.noise_sd, noise_sds(fit, new) / fit.noise_sd)


def test_the_density_of_one_row_is_its_prediction(fit):
    row = {"x": [0.3], "y": [2.4]}
    assert fit.log_density(row) == pytest.approx(fit.predict(row).logpdf(2.4)[0])


def test_extrapolation_is_tame(fit):
    inside, outside = noise_sds(fit, draw(1500)), noise_sds(fit, {"x": [-50, -1, 2, 50]})
    assert (outside > 0.999 * inside.min()).all()
    assert (outside < 1.7 * inside.max()).all()


def test_a_saved_fit_holds_no_rows(fit, tmp_path):
    bl.save(fit, tmp_path / "fit.npz")
    new = draw(20, seed=6)
    np.testing.assert_allclose(bl.load(tmp_path / "fit.npz").predict(new).sd, fit.predict(new).sd)
    assert fit.state.setup.noise.parts[0].fitted.tally.rows is None


def test_many_rows_are_streamed_to_the_same_answer(fit, monkeypatch):
    monkeypatch.setattr(conditioning, "SAMPLE_ROWS", 400)
    streamed, grid = bl.fit("y ~ s(x)", draw(1500), noise="~ s(x)"), {"x": np.linspace(0.05, 0.95, 10)}
    np.testing.assert_allclose(streamed.predict(grid).sd, fit.predict(grid).sd, rtol=0.03)
    assert streamed.log_evidence == pytest.approx(fit.log_evidence, abs=1)


def test_an_outlier_does_not_take_over():
    rng = np.random.default_rng(7)
    x, y = np.linspace(0, 1, 500), rng.standard_normal(500)
    y[250] = 12
    sds = noise_sds(bl.fit("y ~ x", {"x": x, "y": y}, noise="~ s(x)"), {"x": x})
    assert sds.max() < 1.5 * sds.min()


def test_a_rating_is_never_surer_than_its_rounding():
    rng = np.random.default_rng(8)
    x = rng.standard_normal(500)
    data = {"x": x, "y": np.clip(np.round(4 + x + 0.5 * rng.standard_normal(500)), 1, 5)}
    assert noise_sds(bl.fit("y ~ s(x)", data, noise="~ s(x)"), data).min() > 0.25


@pytest.mark.parametrize("y", [np.ones(30), 2 * np.arange(30.0)])
def test_exact_rows_still_fit(y):
    data = {"x": np.arange(30.0), "y": y}
    prediction = bl.fit("y ~ x", data, noise="~ s(x)").predict(data)
    np.testing.assert_allclose(prediction.mean, y, atol=1e-8)
    assert prediction.sd.max() < 1e-6


def test_text_is_not_a_basis():
    with pytest.raises(bl.InputError, match="needs a basis"):
        bl.Varying("~ s(x)")


def test_mcycle_prefers_varying_noise():
    data = tables.load("MASS/mcycle")
    plain, mended = (bl.fit("accel ~ s(times)", data, noise=noise) for noise in (None, "~ s(times)"))
    assert mended.log_evidence > plain.log_evidence + 20


def test_a_flexible_variance_under_strong_correlation_does_not_run_away():
    chicks, formula, serial = (
        tables.load("datasets/ChickWeight"),
        "weight ~ Time*C(Diet)",
        "ar1(Time | Chick)",
    )
    both = bl.fit(formula, chicks, noise=[serial, "~ s(Time)"])
    assert both.log_evidence > bl.fit(formula, chicks, noise=[serial, "~ Time"]).log_evidence - 5
    assert both.predict(chicks).sd.max() < 3 * chicks["weight"].std()
