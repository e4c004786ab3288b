"""Trends and drifting seasons, against the covariances that define them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin.bases.walk import Walk
from bayeslin.bases.wandering import MONTH, usual_step
from bayeslin.linalg.band import BandCholesky

SIGMA = 0.4
SOLVERS = ["dense", "function", "sparse"]


def walk_kernel(times, origin, spacing, persistence=0.0, start=1.0):
    """The covariance of a walk with increments of sd 1, whose sd at the origin is `start`."""
    places = (times - origin) / spacing
    knots = np.arange(np.floor(min(places.min(), 0)), np.ceil(places.max()) + 1)
    steps = knots[1:]
    sums = 1.0 * ((steps > 0) & (steps <= knots[:, None])) - ((steps <= 0) & (steps > knots[:, None]))
    hats = np.maximum(1 - abs(places[:, None] - knots), 0) @ sums
    return hats @ persistence ** abs(steps[:, None] - steps) @ hats.T + start**2


def trend_kernel(times, origin, sds, damping, start=None):
    level = walk_kernel(times, origin, 1, start=1 if start is None else start / sds[0])
    return sds[0] ** 2 * level + sds[1] ** 2 * walk_kernel(times, origin, 1, np.exp(-1 / damping))


def season_kernel(times, origin, pattern, drift, period, n):
    j = np.arange(1, n + 1)
    waves = np.cos(2 * np.pi * (times[:, None] - times)[:, :, None] * j / period) @ j**-2.0 / np.sum(j**-2.0)
    return waves * drift**2 * walk_kernel(times, origin, period, start=pattern / drift)


def kriged(kernel, y, flat):
    """The mean and covariance of the rows after y's, with flat priors on the columns of `flat`."""
    n = len(y)
    inverse = np.linalg.inv(kernel[:n, :n] + SIGMA**2 * np.eye(n))
    weights, spread = kernel[n:, :n] @ inverse, np.linalg.inv(flat[:n].T @ inverse @ flat[:n])
    rest = flat[n:] - weights @ flat[:n]
    mean = weights @ y + rest @ spread @ flat[:n].T @ inverse @ y
    return mean, kernel[n:, n:] - weights @ kernel[:n, n:] + rest @ spread @ rest.T


def simulated(n, rng, level=0.3, slope=0.15, damping=20.0):
    persistence, slopes = np.exp(-1 / damping), [rng.normal()]
    for shock in rng.normal(size=n - 1):
        slopes.append(persistence * slopes[-1] + np.sqrt(1 - persistence**2) * shock)
    return 5 + np.cumsum(slope * np.array(slopes) + level * rng.normal(size=n))


def series(times, seed=0):
    rng = np.random.default_rng(seed)
    path = np.interp(times, np.arange(int(times.max()) + 2), simulated(int(times.max()) + 2, rng))
    y = path + (1 + times / 40) * np.sin(times * np.pi / 3) + SIGMA * rng.normal(size=len(times))
    return pd.DataFrame({"t": times, "y": y, "x": rng.normal(size=len(times))})


def panel(seed=0, n=30):
    parts = [series(np.arange(low, n - low, 1.0), seed + low).assign(g=g) for low, g in enumerate("abc")]
    return pd.concat(parts, ignore_index=True)


def exact(formula, data, **options):
    return bl.fit(formula, data, noise_sd=SIGMA, hyper="laplace", **options)


def agrees(fit, new, mean, covariance):
    found = fit.predict(new, noise=False)
    assert_allclose(found.mean, mean, rtol=1e-6)
    assert_allclose(found.sd, np.sqrt(covariance.diagonal()), rtol=1e-6)
    # Along the covariance's own axes, draws must be independent standard normals.
    white = np.linalg.solve(np.linalg.cholesky(covariance), (found.sample(4000, rng=0) - mean).T)
    assert_allclose(white @ white.T / 4000, np.eye(len(mean)), atol=0.09)


TIMES = {
    "even": np.arange(60.0),
    "gaps and repeats": np.r_[np.arange(20.0), np.arange(35.0, 60), 3, 3, 40][::-1],
    "uneven": np.r_[0, np.random.default_rng(1).uniform(0, 59, 70)],
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_forecasts_are_those_of_the_gaussian_process(times, solver):
    data = series(times)
    fit = exact("y ~ x + trend(t, damping=20, step=1) + season(t, 6, n=2, drift=TRUE)", data, solver=solver)
    new = pd.DataFrame({"t": [-40, -2.5, 10.3, 27, 60, 61, 62.5, 75, 400, 401], "x": np.arange(10.0)})
    level, slope, drift, pattern = fit.hyperparameters.values()
    t = np.r_[data.t, new.t]
    kernel = trend_kernel(t, 0, (level, slope), 20) + season_kernel(t, 0, pattern, drift, 6, 2)
    agrees(fit, new, *kriged(kernel, data.y.values, np.column_stack([t**0, np.r_[data.x, new.x]])))


@pytest.mark.parametrize("solver", SOLVERS)
def test_pooled_trends_with_old_and_new_groups(solver):
    data = panel()
    fit = exact("y ~ trend(t, damping=20) + (0 + trend(t, damping=9) | g)", data, solver=solver)
    new = pd.DataFrame({"t": [29, 35, 35, -3, 0, 12.5, 35, 36, 35], "g": list("ccayyyyyz")})
    level, slope, own_level, start, own_slope = fit.hyperparameters.values()
    t, g = np.r_[data.t, new.t], np.r_[data.g, new.g]
    kernel = trend_kernel(t, 0, (level, slope), 20)
    kernel += (g[:, None] == g) * trend_kernel(t, 0, (own_level, own_slope), 9, start)
    agrees(fit, new, *kriged(kernel, data.y.values, t[:, None] ** 0))


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_level_of_by_has_its_own_scales(solver):
    data = panel()
    fit = exact("y ~ g + trend(t, by=g, damping=20)", data, solver=solver)
    new = pd.DataFrame({"t": [29, 35, 35, -3], "g": list("ccab")})
    t, g = np.r_[data.t, new.t], np.r_[data.g, new.g]
    sds, columns = np.reshape(list(fit.hyperparameters.values()), (3, 2)), 1.0 * (g[:, None] == list("abc"))
    kernel = sum(
        np.outer(at, at) * trend_kernel(t, 0, own, 20) for at, own in zip(columns.T, sds, strict=True)
    )
    agrees(fit, new, *kriged(kernel, data.y.values, columns))
    assert len(exact("y ~ g + trend(t, by=g, damping=20, shared=TRUE)", data).hyperparameters) == 2


def test_a_slope_that_wanders_ignores_its_units():
    data = series(np.arange(80.0))
    data["y"] = data.x * data.y + 0.3 * np.sin(data.t**2)
    formula, new = "y ~ x + trend(t, by=x, damping=20)", pd.DataFrame({"t": [3, 90], "x": [1.0, -2]})
    fit = exact(formula, data)
    t, x = np.r_[data.t, new.t], np.r_[data.x, new.x]
    kernel = np.outer(x, x) * trend_kernel(t, 0, list(fit.hyperparameters.values()), 20)
    agrees(fit, new, *kriged(kernel, data.y.values, np.column_stack([t**0, x])))
    other = exact(formula, data.assign(x=1e6 * data.x)).predict(new.assign(x=1e6 * new.x))
    assert_allclose(other.interval(0.9), fit.predict(new).interval(0.9), rtol=1e-5)


@pytest.mark.parametrize("persistence", [0.0, 0.6, 0.999])
def test_any_horizon_takes_few_features(persistence):
    steps = np.array([1, 2, 3, 64, 65, 1000, 10**6])
    walk = Walk("", 0.0, 1.0, 0, 1, persistence, 1.0)
    features, _ = walk.unseen(1.0 + steps, np.zeros(len(steps), bool))
    responses = (1 - persistence ** np.arange(1, 10**6 + 1)) / (1 - persistence)
    assert_allclose(features.power(2).sum(axis=1), (1 - persistence**2) * np.cumsum(responses**2)[steps - 1])
    assert np.diff(features.indptr).max() < 90


def test_solvers_agree_on_the_evidence_and_on_doubt_about_the_scales():
    data, new = panel(), {"t": [5, 40], "g": ["a", "new"], "x": [1, 2]}
    formula = "y ~ trend(t, damping=20) + (x | g) + (0 + season(t, 6, n=1, drift=TRUE) | g)"
    first, *others = (bl.fit(formula, data, solver=solver) for solver in SOLVERS)
    for other in others:
        assert other.log_evidence == pytest.approx(first.log_evidence, abs=1e-3)
        assert_allclose(other.predict(new).interval(0.95), first.predict(new).interval(0.95), rtol=1e-3)


@pytest.mark.parametrize("first", [slice(0, 30), slice(200, 230), slice(0, 450)])
def test_updates_equal_a_refit(first):
    data = series(np.arange(600.0))
    formula, new = "y ~ trend(t, damping=20) + season(t, 6, n=2, drift=TRUE)", {"t": [-9, 300, 600, 650]}
    part = data[first.start - first.start % 6 : first.stop]
    rest = data.drop(part.index)
    fit, whole = bl.fit(formula, part).update(rest[:100]).update(rest[100:]), bl.fit(formula, data)
    assert_allclose(fit.predict(new).interval(0.95), whole.predict(new).interval(0.95), rtol=1e-5)
    assert fit.log_evidence == pytest.approx(whole.log_evidence, abs=1e-4)


def test_a_stream_adds_knots():
    data = series(np.arange(50.0))
    fit = exact("y ~ trend(t, damping=20)", data[:40])
    stream = fit.online()
    for i in range(40, 50):
        stream.learn(data[i : i + 1])
    t = np.r_[data.t, 55]
    kernel = trend_kernel(t, 0, list(fit.hyperparameters.values()), 20)
    mean, variance = kriged(kernel, data.y.values, t[:, None] ** 0)
    found = stream.predict({"t": [55]}, noise=False)
    assert_allclose([np.ravel(found.mean), np.ravel(found.sd) ** 2], [mean, variance[0]], rtol=1e-6)


def test_forecasts_cover():
    rng, t, inside, in_band = np.random.default_rng(0), np.arange(100.0), [], []
    for run in range(60):
        path = simulated(100, rng, *[(0.3, 0.15, 20), (0.05, 0.3, 200), (0.6, 0.02, 5)][run % 3])
        y = path + SIGMA * rng.normal(size=100)
        fit = bl.Model(bl.Intercept() + bl.Trend()).fit(t[10:80], y[10:80])
        low, high = fit.predict(t[[0, 80, 85, 99]]).interval(0.9)
        inside.append((low < y[[0, 80, 85, 99]]) & (y[[0, 80, 85, 99]] < high))
        if run < 15:
            low, high = fit.predict(t[80:], noise=False).interval(0.9, simultaneous=True)
            in_band.append(((low < path[80:]) & (path[80:] < high)).all())
    low, high = np.array(stats.binom(60, 0.9).interval(0.99)) / 60
    assert ((low <= np.mean(inside, axis=0)) & (np.mean(inside, axis=0) <= high)).all()
    assert sum(in_band) >= stats.binom(15, 0.9).ppf(0.005)


def test_a_long_series_is_the_kalman_filter_at_a_cost_linear_in_its_length(monkeypatch):
    entries, original = [], BandCholesky.__init__

    def counting(self, gram, *others):
        entries[-1] += gram.size
        original(self, gram, *others)

    monkeypatch.setattr(BandCholesky, "__init__", counting)
    for n in (1000, 10_000, 100_000):
        rng = np.random.default_rng(n)
        y = simulated(n, rng) + SIGMA * rng.normal(size=n)
        entries.append(0)
        fit = exact("y ~ trend(t, damping=20)", {"t": np.arange(n), "y": y})
    assert 0 < entries[2] < 15 * entries[1] < 15**2 * entries[0]

    (level, slope), persistence = fit.hyperparameters.values(), np.exp(-1 / 20)
    move = np.array([[1, persistence], [0, persistence]])
    shocks = slope**2 * (1 - persistence**2) + np.diag([level**2, 0])
    mean, covariance = np.array([y[-500], 0]), np.eye(2)
    for value in y[-500:]:
        gain = covariance[0] / (covariance[0, 0] + SIGMA**2)
        mean = move @ (mean + gain * (value - mean[0]))
        covariance = move @ (covariance - np.outer(gain, covariance[0])) @ move.T + shocks
    found = fit.predict({"t": [n]}, noise=False)
    assert_allclose([found.mean[0], found.sd[0] ** 2], [mean[0], covariance[0, 0]], rtol=1e-7)


@pytest.mark.parametrize(
    ("frequency", "step"),
    [
        ("MS", MONTH),
        ("ME", MONTH),
        ("QS", 3 * MONTH),
        ("YS", 12 * MONTH),
        ("B", 1),
        ("30D", 30),
        ("h", 1 / 24),
    ],
)
def test_the_step_of_a_calendar(frequency, step):
    dates = pd.date_range("2001-01-01", periods=40, freq=frequency).delete([5, 6, 20])
    assert usual_step(dates.values.astype("M8[s]").astype(float) / 86400) == pytest.approx(step, rel=1e-9)


def test_the_units_of_time_do_not_matter():
    data = series(np.arange(50.0))
    fit, other = bl.fit("y ~ trend(t)", data), bl.fit("y ~ trend(t)", data.assign(t=1.7e9 + 60 * data.t))
    assert_allclose(other.predict({"t": [1.7e9 + 3600]}).sd, fit.predict({"t": [60]}).sd, rtol=1e-6)


@pytest.mark.parametrize("n", [30, 500])
def test_it_saves_and_answers_questions(n, tmp_path):
    data = panel(n=n)
    formula = "y ~ x + trend(t, damping=20) + season(t, 6, n=1, drift=TRUE) + (trend(t, damping=20) | g)"
    fit, new = bl.fit(formula, data), data[-3:].assign(t=n + 5)
    bl.save(fit, tmp_path / "model.npz")
    assert_allclose(bl.load(tmp_path / "model.npz").predict(new).sd, fit.predict(new).sd)
    assert_allclose(bl.contrasts(fit, data, "x").mean, fit.coef["x"].mean)
    assert len(str(fit.summary()).splitlines()) < 40
    assert "trend(t" in str(fit.explain(new))


def test_a_stated_prior_leaves_the_trend_alone():
    data, formula = series(np.arange(30.0)), "y ~ x + trend(t, damping=20)"
    whole, named = (bl.fit(formula, data, prior=own) for own in (bl.Normal(sd=1), {"x": bl.Normal(sd=1)}))
    assert whole.log_evidence == named.log_evidence
    with pytest.raises(bl.InputError, match="its own prior"):
        bl.fit(formula, data, prior={"trend(t, damping=20)": bl.Normal(sd=1)})


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("trend(t, damping='3y')", "cannot have a unit"),
        ("trend(t, step=0)", "step must be"),
        ("trend(t, step=1e-9)", "longer step="),
        ("season(t, 6, step=12)", "drift=TRUE"),
        ("trend(t):trend(x)", "cannot be multiplied"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit(f"y ~ {term}", series(np.arange(20.0)))
